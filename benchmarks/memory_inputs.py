"""The inputs of `benchmarks.memory`. Each writer leaves one file or folder in the given folder.

They import what they need when called, since a process's peak memory starts at its parent's.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Shape = tuple[int, ...]
STORES = ("store", "untimed store", "patches")
_DRAWN_SIDE = 64  # larger pictures are enlarged from this, which is far quicker than drawing them


def described(command: str, shape: Shape) -> str:
    if command != "fuse":
        return "{} x {} x {}²".format(*shape)
    return f"{shape[0]} of side {shape[1]} on {' x '.join(map(str, shape[2:]))}"


def _enlarged(pictures: np.ndarray, grid: Shape) -> np.ndarray:
    own = pictures.shape[-len(grid) :]
    return pictures[
        (..., *np.ix_(*(np.arange(n) * m // n for n, m in zip(grid, own, strict=True))))
    ]


def _torso(shape: Shape, dtype: str) -> Any:
    from distalign.phantoms import torso

    slices, frames, side = shape
    drawn = torso(slices, frames, min(side, _DRAWN_SIDE)).dataset
    image = _enlarged(drawn["image"].values, (side, side)).astype(dtype, order="C")
    random = np.random.default_rng(0)
    for own in image:  # or it would compress as no scan does
        own += (8 * random.random(own.shape, np.float32)).astype(dtype)
    affine = np.array(drawn.attrs["affine"])
    affine[:3, :2] *= drawn.sizes["row"] / side
    subject = drawn[["time"]].assign(image=(drawn["image"].dims, image))
    return subject.assign_attrs(affine=affine.tolist())


def _store(folder: Path, shape: Shape, dtype: str, timed: bool = True) -> None:
    subject = _torso(shape, dtype)
    subject["image"].encoding["chunks"] = (1, *subject["image"].shape[1:])
    subject = subject if timed else subject.drop_vars("time")
    subject.to_zarr(folder / "cohort.zarr", group="torso", consolidated=False)


def _nifti(folder: Path, shape: Shape, dtype: str, suffix: str) -> None:
    import nibabel as nib

    from distalign.data.geometry import LPS_TO_RAS

    subject = _torso(shape, dtype)
    voxels = subject["image"].values.transpose(3, 2, 0, 1)
    affine = LPS_TO_RAS @ np.array(subject.attrs["affine"])
    nib.save(nib.Nifti1Image(voxels, affine), folder / f"torso{suffix}")


def _dicom(folder: Path, shape: Shape, dtype: str) -> None:
    from tests.formats.dicom_files import write_series

    subject = _torso(shape, dtype)
    affine = np.array(subject.attrs["affine"])
    write_series(folder / "torso", subject["image"].values, affine, subject["time"].values)


def _windows(shape: Shape, dtype: str) -> Any:
    """Each patch's box and noisy pixels: a window on one of the fetus's poses."""
    from distalign.phantoms import kicking_fetus

    count, window, *grid = shape
    fetus = kicking_fetus(len(grid), seed=9000)
    poses = _enlarged(fetus.whole[np.unique(fetus.pose, return_index=True)[1]], tuple(grid))
    random = np.random.default_rng(0)
    for _ in range(count):
        box = tuple(slice(a, a + window) for a in random.integers(np.subtract(grid, window) + 1))
        pixels = poses[random.integers(len(poses))][box]
        yield box, np.clip(pixels + random.normal(30, 5, pixels.shape), 1, 255).astype(dtype)


def _patches(folder: Path, shape: Shape, dtype: str) -> None:
    import xarray as xr

    values = np.zeros((shape[0], *shape[2:]), dtype)
    for patch, (box, pixels) in zip(values, _windows(shape, dtype), strict=True):
        patch[box] = pixels
    dims = ("patch", *("depth", "row", "col")[1 - values.ndim :])
    subject = xr.Dataset({"patches": (dims, values), "mask": (dims, values > 0)})
    chunks = {name: {"chunks": (1, *shape[2:])} for name in subject}
    subject.to_zarr(folder / "patches.zarr", group="fetus", consolidated=False, encoding=chunks)


def _images(folder: Path, shape: Shape, dtype: str) -> None:
    import nibabel as nib

    (folder / "fetus").mkdir()
    for number, (box, pixels) in enumerate(_windows(shape, dtype)):
        affine = np.eye(4)
        affine[: len(box), 3] = [side.start for side in box[::-1]]
        nib.save(nib.Nifti1Image(pixels.T, affine), folder / "fetus" / f"{number}.nii")


def _sweep(folder: Path, shape: Shape, dtype: str) -> None:
    """Frames of 0.25 mm pixels, from a probe that slides and tilts a little."""
    import SimpleITK as sitk

    # One picture that slides, since frames that agree on nothing would make the command fail.
    _, picture = next(iter(_windows(shape, dtype)))
    image = sitk.GetImageFromArray(np.stack([np.roll(picture, k, 1) for k in range(shape[0])]))
    for frame, tilt in enumerate(np.linspace(-0.2, 0.2, shape[0])):
        pose = np.diag([0.25, 0.25 * np.cos(tilt), 1, 1])
        pose[2, 1], pose[2, 3] = 0.25 * np.sin(tilt), 0.25 * frame
        field = f"Seq_Frame{frame:04}_ImageToReferenceTransform"
        image.SetMetaData(field, " ".join(map(str, pose.ravel())))
    sitk.WriteImage(image, folder / "sweep.igs.mha")


WRITERS: dict[str, Callable[[Path, Shape, str], None]] = {
    "store": _store,
    "untimed store": partial(_store, timed=False),
    ".nii": partial(_nifti, suffix=".nii"),
    ".nii.gz": partial(_nifti, suffix=".nii.gz"),
    "DICOM": _dicom,
    "patches": _patches,
    "images": _images,
    "sweep": _sweep,
}
