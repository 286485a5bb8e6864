"""A folder of images as one subject's patches."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from distalign.data.digests import digest, last_change
from distalign.data.patches import Batch, Patch, Patches, check_grid
from distalign.errors import DataError
from distalign.formats.files import naming, stamp
from distalign.formats.itk_file import ITK_SUFFIXES, data_file_of
from distalign.formats.ultrasound.images import Image, image_name, open_image
from distalign.formats.ultrasound.placing import (
    Grid,
    corners,
    footprint,
    grid_around,
    on_grid,
    shift_onto,
)
from distalign.formats.ultrasound.rigid_table import RigidTable
from distalign.formats.ultrasound.sector import scan_sector

MASK_FOLDERS = ("mask", "masks")
_MASK_MARK = re.compile(r"^mask([-_.]|(?=\d)|$)|[-_.]mask$", re.IGNORECASE)
_BATCH = 8
_MASKING_BYTES = 20  # for a pixel: its value, and the labels and masks that find the sector
_OFF_PLANE = 0.25  # pixels


def is_mask(path: Path) -> bool:
    named = _MASK_MARK.search(image_name(path) or "")
    return bool(named) or path.parent.name.lower() in MASK_FOLDERS


def open_folder(files: Sequence[Path], table: RigidTable | None, spacing: float | None) -> Patches:
    """The patches in these images of one folder, from their headers."""
    check_grid(len(files), (1,))
    images = [open_image(file) for file in files]
    masks = _masks(images)
    read = [image.path for image in (*images, *masks) if image]
    read += [data_file_of(path) for path in read if path.suffix.lower() in ITK_SUFFIXES]
    transforms = table.transforms(files) if table else np.tile(np.eye(4), (len(files), 1, 1))
    used = np.isfinite(transforms[:, 0, 0]).tolist()
    images = [
        replace(one, affine=matrix @ one.affine) if known else one
        for one, matrix, known in zip(images, transforms, used, strict=True)
    ]
    grid = _common_grid(images, spacing)
    moved = sum(shift_onto(grid, image.shape, image.affine) is None for image in images)
    notes = [
        f"Patches are placed by {'a table of transforms' if table else 'their own headers'}; "
        f"{moved} of {len(images)} are resampled.",
        "Masks are given." if masks[0] else "Masks are taken from each image's scan sector.",
        *sorted({note for image in images for note in image.notes}),
    ]
    each = tuple(zip(images, masks, used, strict=True))
    runs = [range(n, min(n + _BATCH, len(each))) for n in range(0, len(each), _BATCH)]
    reading = _MASKING_BYTES * max(math.prod(image.shape) for image in images)
    return Patches(
        count=len(images),
        shape=grid.shape,
        affine=grid.affine,
        batches=[Batch(run, _Loader(each[run.start : run.stop], grid)) for run in runs],
        notes=tuple(notes),
        fingerprint=digest(
            [(path.name, stamp(path)) for path in read],
            [image.affine.tolist() for image in images],
            used,
            spacing,
        ),
        touched=last_change(*read),
        footprint=footprint(((image.shape, image.affine) for image in images), grid, reading),
        interpolated=bool(moved),
        transforms=transforms,
    )


@dataclass(frozen=True)
class _Loader:
    images: tuple[tuple[Image, Image | None, bool], ...]  # each with its mask, and if it is used
    grid: Grid

    def __call__(self) -> Iterator[Patch]:
        for image, given, used in self.images:
            values = image.pixels()
            mask = (given.pixels() > 0) & np.isfinite(values) if given else scan_sector(values)
            yield on_grid(values, mask & used, image.affine, self.grid)


def _masks(images: Sequence[Image]) -> list[Image | None]:
    """Each image's own mask, else the folder's `mask.*`; or None for all."""
    folder = images[0].path.parent
    within = [one for one in folder.iterdir() if one.name.lower() in MASK_FOLDERS and one.is_dir()]
    named: dict[str, Path] = {}
    for file in sorted(file for one in (folder, *within) for file in one.iterdir()):
        if (name := image_name(file)) and is_mask(file) and not name.startswith("."):
            other = named.setdefault(_MASK_MARK.sub("", name).casefold(), file)
            if other != file:
                raise DataError(f"{file} and {other} are masks of the same image: keep one")
    if not named:
        return [None] * len(images)
    masks: list[Image | None] = []
    for image in images:
        name = image_name(image.path) or ""
        if not (path := named.get(name.casefold(), named.get(""))):
            raise DataError(
                f"{image.path} has no mask, but its folder has masks: add {name + '_mask'!r}"
            )
        mask = open_image(path)
        own = Grid(image.shape, image.affine)
        # One mask for all describes the probe's pixels, wherever each header puts them.
        placed = path == named.get("") or shift_onto(own, mask.shape, mask.affine) == (
            (0,) * len(mask.shape)
        )
        if mask.shape != image.shape or not placed:
            raise DataError(f"{path} is not on the grid of {image.path}: resample it")
        masks.append(mask)
    return masks


def _common_grid(images: Sequence[Image], spacing: float | None) -> Grid:
    """The first image's lattice, extended to hold them all."""
    first, axes = images[0], len(images[0].shape)
    lattice = first.affine.copy()
    steps = np.linalg.norm(lattice[:3, :axes], axis=0)
    normal = np.cross(lattice[:3, 0], lattice[:3, 1])
    normal /= np.linalg.norm(normal)
    points = [corners(image.shape, image.affine) for image in images]
    for image, outline in zip(images, points, strict=True):
        if len(image.shape) != axes:
            raise DataError(f"{image.path} is {len(image.shape)}D but {first.path} is {axes}D")
        off = np.abs((outline - lattice[:3, 3]) @ normal).max()
        if axes == 2 and off > _OFF_PLANE * steps.min():
            raise DataError(
                f"{image.path} lies {off:.3g} mm off the plane of {first.path}: 2D patches "
                "share one plane; save tracked frames as a .igs.mha sweep"
            )
    if spacing:
        lattice[:3, :axes] *= spacing / steps
    with naming(first.path.parent):
        return grid_around(np.concatenate(points), lattice, axes)
