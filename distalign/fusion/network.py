"""The convolutional beta-VAE and its loss (section 2.2), in 2D and 3D. The layers are ours."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

_STRIDE = 8  # pixels along each side of a cell of the decoder's first map
_POOL = 4  # the encoder only has to recognise a pose, for which a coarse view is enough


def masked_error(patches: Tensor, pictures: Tensor, mask: Tensor) -> Tensor:
    """Eq. 3's first term for each patch, divided by its area, so that beta suits any size."""
    squares = ((patches - pictures) * mask).square().flatten(1).sum(dim=1)
    return squares / mask.flatten(1).sum(dim=1).clamp(min=1)


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Eq. 3's KL for each patch: from its (patch, component) normal to the standard one."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=1)


def encoder_view(patches: Tensor, mask: Tensor) -> Tensor:
    """(patch, 2, ...): the pooled patch and its mask, which tells dark from unseen."""
    pool = nn.functional.avg_pool2d if patches.ndim == 3 else nn.functional.avg_pool3d
    padding = [n for side in patches.shape[:0:-1] for n in (0, -side % _POOL)]
    return pool(nn.functional.pad(torch.stack([patches, mask], dim=1), padding), _POOL)


def _conv(ndim: int, inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return (nn.Conv2d if ndim == 2 else nn.Conv3d)(inputs, outputs, 3, stride, padding=1)


def _unfolded(maps: Tensor, factor: int) -> Tensor:
    """Channels traded for resolution: a pixel shuffle in any number of dimensions."""
    batch, _, *sides = maps.shape
    ndim = len(sides)
    order = [axis for n in range(ndim) for axis in (2 + ndim + n, 2 + n)]
    split = maps.reshape(batch, -1, *[factor] * ndim, *sides).permute(0, 1, *order)
    return split.reshape(batch, -1, *[side * factor for side in sides])


class Encoder(nn.Module):
    """f_phi: from `encoder_view` to the mean and log-variance of a place."""

    def __init__(self, shape: tuple[int, ...], components: int) -> None:
        super().__init__()
        cells = math.prod(-(-side // (4 * _POOL)) for side in shape)
        self.layers = nn.Sequential(
            *(_conv(len(shape), 2, 16, 2), nn.LeakyReLU(0.1)),
            *(_conv(len(shape), 16, 16, 2), nn.LeakyReLU(0.1)),
            *(nn.Flatten(), nn.Linear(16 * cells, 64), nn.LeakyReLU(0.1)),
            nn.Linear(64, 2 * components),
        )

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.layers(view).chunk(2, dim=1)
        # Wide at the start, the samples would teach the decoder to ignore them.
        return mean, (log_variance - 4).clamp(max=10)


class Decoder(nn.Module):
    """F_theta: from places to pictures of `shape`."""

    def __init__(self, shape: tuple[int, ...], components: int) -> None:
        super().__init__()
        self.shape, ndim = shape, len(shape)
        cells = [-(-side // _STRIDE) for side in shape]
        self.first = nn.Sequential(
            *(nn.Linear(components, 32), nn.LeakyReLU(0.1)),
            *(nn.Linear(32, 12 * math.prod(cells)), nn.LeakyReLU(0.1)),
            nn.Unflatten(1, (12, *cells)),
            *(_conv(ndim, 12, 8 * 2**ndim), nn.LeakyReLU(0.1)),
        )
        self.last = _conv(ndim, 8, 4**ndim)

    def forward(self, places: Tensor) -> Tensor:
        pictures = _unfolded(self.last(_unfolded(self.first(places), 2)), 4)[:, 0]
        return pictures[(slice(None), *map(slice, self.shape))]
