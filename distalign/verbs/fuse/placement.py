"""Where a subject's patches belong, and the grid that they are fused on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from distalign.data.geometry import from_coarse
from distalign.data.patches import Patch, check_grid
from distalign.fusion.registration import rigid
from distalign.fusion.registration.groupwise import Registration, register
from distalign.fusion.registration.resampling import reach, resampled
from distalign.verbs.fuse.slabs import Slabs


@dataclass(frozen=True)
class Placement:
    """A registration, and a grid on the lattice that the patches were given on."""

    slabs: Slabs
    given_affine: np.ndarray
    first: np.ndarray  # the grid's first pixel, on that lattice
    registration: Registration

    @classmethod
    def as_given(cls, count: int, slabs: Slabs, affine: np.ndarray) -> Placement:
        axes = len(slabs.shape)
        return cls(slabs, affine, np.zeros(axes, int), Registration.none(count, axes))

    @property
    def basis(self) -> np.ndarray:
        """(3, axis): the steps in mm along ([depth,] row, col)."""
        return self.given_affine[:3, : len(self.first)][:, ::-1]

    @property
    def affine(self) -> np.ndarray:
        return rigid.translation(self.basis @ self.first) @ self.given_affine

    def registered(
        self, coarse: Mapping[int, Patch], factor: int, layers: int, cine: bool = False
    ) -> Placement:
        """The grid stays, unless the patches came with no positions."""
        count = len(self.registration.matrices)
        found = register(coarse, count, factor, self.basis, cine)
        if not found.from_nothing:
            return replace(self, registration=found)
        matrices = found.matrices @ from_coarse(*[factor] * len(self.first))
        boxes = np.array([reach(coarse[k], matrices[k]) for k in coarse if not found.unplaced[k]])
        first = boxes[:, 0].min(axis=0)
        shape = tuple((boxes[:, 1].max(axis=0) - first).tolist())
        check_grid(count, shape)
        return Placement(Slabs.holding(layers, shape), self.given_affine, first, found)

    def changes(self, numbers: Iterable[int]) -> bool:
        """Whether any of these patches is not as it was given."""
        return self.registration.from_nothing or bool(self.registration.moved[list(numbers)].any())

    def placed(self, patches: Iterable[tuple[int, Patch]]) -> Iterator[tuple[int, Patch]]:
        """Those that have a place on the grid, in that place."""
        to_grid = rigid.translation(-self.first) @ self.registration.matrices
        for number, patch in patches:
            if self.changes([number]):
                patch = resampled(patch, to_grid[number], self.slabs.shape)
            if patch.mask.any() and not self.registration.unplaced[number]:
                yield number, patch

    def transforms(self) -> np.ndarray:
        """(patch, 4, 4): each correction in mm."""
        matrices, axes = self.registration.matrices, len(self.first)
        normal = np.linalg.svd(self.basis)[0][:, axes:]  # of a 2D grid, along which nothing moves
        to_mm = rigid.translation(self.given_affine[:3, 3])
        to_mm[:3, :3] = np.c_[self.basis, normal]
        # As changes, so that a patch which stays gets exactly the identity.
        changes, own = np.zeros((len(matrices), 4, 4)), np.array([*range(axes), 3])
        changes[:, own[:, None], own] = matrices - np.eye(axes + 1)
        return np.eye(4) + to_mm @ changes @ np.linalg.inv(to_mm)
