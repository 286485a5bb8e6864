"""Files of samples to align, and of the pairs between them."""

from __future__ import annotations

import math
from itertools import combinations
from pathlib import Path
from typing import BinaryIO

import numpy as np

from distalign.data.geometry import LPS_TO_RAS
from distalign.data.samples import check_dataset
from distalign.errors import DataError, UsageError
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.files import naming
from distalign.formats.nifti_file import NIFTI_SUFFIXES, is_nifti, open_nifti
from distalign.formats.tables.numbers import read_numbers

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_LARGEST_SAMPLE = 2**31
_NO_SAMPLE = ("", "na", "nan")
_COLUMN_NUMBERS = "starts a row that is data, or the columns' numbers; add a header of names"


def read_samples(path: Path) -> np.ndarray:
    """The (sample, ...) numbers in a .npy, NIfTI or delimited text file."""
    readers = {(".npy",): _npy, NIFTI_SUFFIXES: _nifti, TEXT_SUFFIXES: _text}
    read = next((one for ends, one in readers.items() if path.name.lower().endswith(ends)), None)
    if read is None:
        known = ", ".join(end for ends in readers for end in ends)
        raise UsageError(f"{path} is not a kind of dataset that can be read: use Zarr, {known}")
    try:
        samples = read(path)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error}") from error
    if samples.ndim == 0 or samples.size == 0:
        raise DataError(
            f"{path} holds {samples.dtype} of shape {samples.shape}; save an array of real numbers"
        )
    return samples


def voxel_steps(path: Path) -> np.ndarray | None:
    """The (axis, 3) LPS mm from voxel to voxel of a NIfTI's samples, if it is really oriented."""
    if not is_nifti(path):
        return None
    with naming(path):
        file = open_nifti(path)
    try:
        affine = file.to_ras([])
    except DataError:  # alignment itself needs no orientation
        return None
    # The identity is what people give when they save an array that has no geometry.
    if np.allclose(affine[:3, :3], np.eye(3)) or not np.isfinite(affine).all():
        return None
    steps = np.zeros((max(3, len(file.proxy.shape)), 3))
    steps[:3] = (LPS_TO_RAS @ affine)[:3, :3].T
    return steps


def read_pairs(path: Path, datasets: int) -> dict[tuple[int, int], np.ndarray]:
    """The (pair, 2) sample numbers that link each two datasets.

    The file has a column for each dataset and a row for each state. A cell is blank where the
    dataset has no sample of that state.
    """
    try:
        table = read_numbers(path, whole=True)
    except (OSError, DataError) as error:
        raise UsageError(f"cannot read the pairs: {error}") from error
    values = table.values
    if values.shape[1] != datasets:
        raise UsageError(f"{path} fills {values.shape[1]} column(s) for {datasets} datasets")
    # Not as an array of strings, in which every cell would be as wide as the widest.
    given = np.array([[cell.lower() not in _NO_SAMPLE for cell in row] for row in table.cells])
    usable = (values >= 0) & (values < _LARGEST_SAMPLE) & (values == np.floor(values))
    try:
        table.refuse(given & ~usable, "is not a sample number: use whole numbers from 0")
        if table.starts_with_column_numbers():
            # A true first pair is unlikely to name a sample that a later row names again.
            table.refuse((values[1:] == values[0]).any(axis=0, keepdims=True), _COLUMN_NUMBERS)
    except DataError as error:
        raise UsageError(str(error)) from error
    pairs = {
        (n, m): values[both][:, [n, m]].astype(np.int64)
        for n, m in combinations(range(datasets), 2)
        if (both := given[:, n] & given[:, m]).any()
    }
    if not pairs:
        raise UsageError(f"{path} has no row with samples of two datasets")
    return pairs


def _npy(path: Path) -> np.ndarray:
    with naming(path), path.open("rb") as file:
        try:
            _check_npy_header(file, path.stat().st_size)
            file.seek(0)
            return np.lib.format.read_array(file)
        except DataError:
            raise
        except Exception as error:  # NumPy has no one error for a malformed file
            raise_if_out_of_memory(error)
            raise DataError(f"this is not a whole .npy file of plain numbers ({error})") from error


def _check_npy_header(file: BinaryIO, file_bytes: int) -> None:
    npy = np.lib.format
    # Version 3 differs from 2 only in how the fields of records are named.
    oldest = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if oldest else npy.read_array_header_2_0)(file)
    check_dataset(shape, dtype)
    if (needed := file.tell() + math.prod(shape) * dtype.itemsize) > file_bytes:
        raise ValueError(f"it is cut short: its header describes {needed:,} bytes")


def _nifti(path: Path) -> np.ndarray:
    with naming(path):
        file = open_nifti(path)
        check_dataset(file.proxy.shape[::-1], file.proxy.dtype)
        file.check_length()
    return np.array(np.moveaxis(file.voxels(), -1, 0), order="C")


def _text(path: Path) -> np.ndarray:
    table = read_numbers(path)
    values = table.values
    table.refuse(~np.isfinite(values), "is not a finite number; correct it, or remove the column")
    if table.starts_with_column_numbers() and values.shape[1] > 1:
        # Among values that are written with decimals, a bare 0, 1, 2 ... can only be a header.
        if not any(cell.lstrip("-").isdigit() for cell in table.cells[1]):
            return values[1:]
        table.refuse(values[:1] == 0, _COLUMN_NUMBERS)
    return values
