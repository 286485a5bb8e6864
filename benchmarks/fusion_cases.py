"""Patches with a known truth: kicking fetuses, still scenes, and windows of real cines.

Cines: pydicom-data's echocardiogram (MIT), livers by Gulamhussene et al., and Sunnybrook's hearts.
"""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
import xarray as xr
from scipy import ndimage
from scipy.spatial.transform import Rotation

import distalign
from distalign.data.patches import bounds
from distalign.data.schema import PICTURE_DIMS
from distalign.phantoms import KickingFetus, kicking_fetus
from distalign.phantoms.misplacing import misplaced


@dataclass(frozen=True)
class Scene:
    """Each is (patch, [depth,] row, col), but for the (patch, 4, 4) true transforms."""

    values: np.ndarray
    mask: np.ndarray
    whole: np.ndarray
    transforms: np.ndarray

    @classmethod
    def of(
        cls,
        whole: np.ndarray,
        share: float,
        seed: int,
        shift: float = 0,
        degrees: float = 0,
        noise: float = 0,
    ) -> Scene:
        """One window of each picture, whose sides are this share of the picture's."""
        rng, shape = np.random.default_rng(seed), np.array(whole.shape[1:])
        size, mask = (share * shape).astype(int), np.zeros(whole.shape, bool)
        # Windows pile up against the edges, which would otherwise hardly be seen.
        starts = rng.integers(-size // 3, shape - size + size // 3, (len(whole), len(shape)))
        for window, start in zip(mask, starts.clip(0, shape - size), strict=True):
            window[tuple(map(slice, start, start + size))] = True
        values, transforms = misplaced(whole, mask, shift, degrees, rng)
        values[mask] += rng.normal(0, noise, mask.sum())
        return cls(values, mask, whole, transforms)

    @classmethod
    def of_fetus(cls, fetus: KickingFetus) -> Scene:
        values, mask = (fetus.dataset[name].values for name in ("patches", "mask"))
        return cls(values, mask, fetus.whole, fetus.transforms)

    @property
    def dataset(self) -> xr.Dataset:
        dims = ("patch", *PICTURE_DIMS[1 - self.mask.ndim :])
        return xr.Dataset({"patches": (dims, self.values), "mask": (dims, self.mask)})

    def fused(self, **options: Any) -> xr.Dataset:
        return distalign.fuse(self.dataset, **options)

    def without_positions(self) -> Scene:
        """Each window as a whole picture of its own. The transforms still lead to the truth."""
        boxes, transforms = [bounds(window) for window in self.mask], self.transforms.copy()
        for box, transform in zip(boxes, transforms, strict=True):
            transform[:3, 3] += transform[:3, : len(box)] @ [side.start for side in box][::-1]
        values = np.array([one[box] for one, box in zip(self.values, boxes, strict=True)])
        return Scene(values, np.ones(values.shape, bool), self.whole, transforms)

    def unseen_error(self, fused: np.ndarray) -> float:
        """The RMS error of each patch's picture outside that patch, once speckle is smoothed."""
        outside = ~self.mask & self.mask.any(axis=0)
        widths = (0, *[1.0] * (fused.ndim - 1))
        error = ndimage.gaussian_filter((fused - self.whole) * outside, widths)
        return float(np.sqrt((error**2).sum() / outside.sum()))

    def distances(self, transforms: np.ndarray) -> np.ndarray:
        """(patch,): the RMS distance in pixels between its true place and this one."""
        found = []
        for window, error in zip(self.mask, transforms - self.transforms, strict=True):
            points = np.argwhere(window)[::17, ::-1]
            apart = points @ error[:3, : window.ndim].T + error[:3, 3]
            found.append(np.sqrt((apart**2).sum(axis=1).mean()))
        return np.array(found)


def fetus_scene(ndim: int, **options: Any) -> Scene:
    return Scene.of_fetus(kicking_fetus(ndim, **options))


@dataclass(frozen=True)
class SweptScene:
    """A tracked sweep, as a scene of (frame, row, col) pictures with (frame, 4, 4) poses."""

    values: np.ndarray
    poses: np.ndarray

    @classmethod
    def through(cls, volume: np.ndarray, rng: np.random.Generator, noise: float) -> SweptScene:
        """Tilted frames at uneven steps of up to 3 voxels, each of which is 0.5 mm."""
        places = 12 + np.cumsum(rng.uniform(0.3, 1, 150) * rng.uniform(0.6, 3))
        places = places[places < len(volume) - 12]
        tilts = rng.uniform(-0.1, 0.1, 3) + 0.06 * np.sin(places / 9)[:, None]
        poses = np.tile(np.eye(4), (len(places), 1, 1))
        poses[:, :3, :3] = Rotation.from_rotvec(tilts).as_matrix()
        poses[:, :3, 3] = np.c_[np.full((len(places), 2), 10), places]
        pixels = np.indices(np.subtract(volume.shape[1:], 20))[::-1]
        points = np.tensordot(poses[:, :3, :2], pixels, 1) + poses[:, :3, 3, None, None]
        frames = ndimage.map_coordinates(volume, points.swapaxes(0, 1)[::-1], mode="nearest")
        frames += rng.normal(0, noise, frames.shape)
        return cls(frames, np.diag([0.5, 0.5, 0.5, 1]) @ poses)

    def write(self, path: Path) -> None:
        image = sitk.GetImageFromArray(self.values)
        for k, pose in enumerate(self.poses):
            numbers = " ".join(map(str, pose.ravel()))
            image.SetMetaData(f"Seq_Frame{k:04}_ImageToReferenceTransform", numbers)
        sitk.WriteImage(image, path)

    def fused(self, **options: Any) -> xr.Dataset:
        with tempfile.TemporaryDirectory() as folder:
            self.write(Path(folder, "sweep.igs.mha"))
            (subject,) = distalign.fuse(folder, **options).children.values()
        return subject.to_dataset()


def texture(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A still picture with detail at several sizes, in about the range of 8 bits."""
    layers = [ndimage.gaussian_filter(rng.normal(size=shape), width) for width in (1.2, 3, 7)]
    return (120 + 22 * sum(one / one.std() for one in layers)).astype(np.float32)


@cache
def cines(data: Path) -> dict[str, np.ndarray]:
    """(frame, row, col) parts of real cines, from a folder of public data."""
    echo = pydicom.dcmread(data / "ultrasound/pydicom_echo_cine/color3d_jpeg_baseline.dcm")
    frames = echo.pixel_array[:, 90:410, 180:500, 0]
    found = {"echo": frames.reshape(len(frames), 160, 2, 160, 2).mean(axis=(2, 4))}
    for path in sorted(data.glob("liver_cine/*.npz")):
        found[f"liver {path.stem}"] = np.load(path)["frames"][6:286, 30:158, 6:134]
    return {name: frames.astype(np.float32) for name, frames in found.items()}
