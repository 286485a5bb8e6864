"""Small files that claim to be huge are refused before memory of that size is asked for."""

import errno
import gzip
import re
import shutil
import subprocess
import sys
import tracemalloc
import zlib
from contextlib import contextmanager
from pathlib import Path

import dask.array
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK  # noqa: F401  # so that its import is not counted
import xarray as xr
import zarr
from pydicom.uid import RLELossless

import distalign
from distalign.errors import DataError, UsageError
from distalign.formats import nifti_file
from distalign.formats.mr.dicom import pixels as dicom_pixels
from distalign.formats.mr.survey import survey
from distalign.formats.tables import numbers as number_tables
from distalign.formats.tables.samples import read_pairs, read_samples
from distalign.formats.ultrasound.images import open_image
from distalign.formats.ultrasound.patch_folders import open_folder
from distalign.formats.ultrasound.sweeps import open_sweep
from tests.formats.dicom_files import edit, write_series

TOO_LARGE = [(2_000_000, 40), (1000, 2**21)]
NIBABEL = Path(nib.__file__).parent


@contextmanager
def in_little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def padded(path, header, size):
    """A file of that size, which takes no room on the disk."""
    with path.open("wb") as file:
        file.write(header)
        file.truncate(size)
    return path


def nifti_header(shape, dtype="u1"):
    header = nib.Nifti2Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_sform(np.eye(4), 1)
    header["vox_offset"] = 544
    return header.binaryblock + bytes(4)


def metaimage(path, size, fields=""):
    header = (
        f"ObjectType = Image\nNDims = {len(size)}\nDimSize = {' '.join(map(str, size))}\n"
        f"BinaryData = True\nElementType = MET_UCHAR\n{fields}ElementDataFile = LOCAL\n"
    )
    return padded(path, header.encode(), len(header) + np.prod(size))


def refused_by_align(dataset, message="the limits are"):
    other = np.random.default_rng(0).random((50, 3))
    align = distalign.align  # it is imported on first use, which is not to be counted
    with in_little_memory(), pytest.raises(DataError, match=message):
        align([dataset, other])


@pytest.mark.parametrize("shape", TOO_LARGE)
def test_align_asks_zarr_and_lazy_arrays_for_their_size(tmp_path, shape):
    stored = zarr.create_array(tmp_path / "a.zarr", shape=shape, dtype="u1")
    lazy = dask.array.ones(shape, dtype="u1")
    for dataset in (tmp_path / "a.zarr", stored, lazy, xr.DataArray(lazy)):
        refused_by_align(dataset)


def test_align_asks_for_the_type_too(tmp_path):
    refused_by_align(dask.array.zeros((1000, 3), dtype="S100000"), "not real numbers")


@pytest.mark.parametrize("shape", TOO_LARGE)
def test_align_asks_npy_and_nifti_headers(tmp_path, shape):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "u1", shape)
    refused_by_align(tmp_path / "a.npy")
    refused_by_align(padded(tmp_path / "a.nii", nifti_header(shape[::-1]), 544 + np.prod(shape)))


@pytest.mark.parametrize(
    ("limit", "separator"), [("MOST_SAMPLES", ","), *(("MOST_VALUES", mark) for mark in ", ;")]
)
def test_a_table_is_counted_before_it_is_held(tmp_path, monkeypatch, limit, separator):
    monkeypatch.setattr(number_tables, limit, 5000)
    table = tmp_path / "a.csv"
    table.write_text((separator.join(["11", "22", "33"]) + "\n") * 4000 * 100)
    with in_little_memory(), pytest.raises(DataError, match="past the limits"):
        read_samples(table)
    with in_little_memory(), pytest.raises(UsageError, match="past the limits"):
        read_pairs(table, 3)


def test_a_table_at_the_limit_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(number_tables, "MOST_SAMPLES", 5000)
    (tmp_path / "a.csv").write_text("Stack 1\na,b\n" + "1.5,2\n,\n\n# 3\n" * 5000)
    assert read_samples(tmp_path / "a.csv").shape == (5000, 2)


def test_a_large_file_that_is_no_table_is_not_held(tmp_path):
    with in_little_memory(), pytest.raises(DataError, match="not a table"):
        read_samples(padded(tmp_path / "a.csv", b"", 2**28))


def test_one_wide_cell_does_not_widen_all_pairs(tmp_path):
    (tmp_path / "a.csv").write_text("5,6\n" * 2000 + "7," + "x" * 20_000)
    with in_little_memory(), pytest.raises(UsageError, match="not a sample number"):
        read_pairs(tmp_path / "a.csv", 2)


@pytest.mark.parametrize("size", [(4, 4, 2, 20_000), (4, 4, 2000, 8), (4096, 4096, 2, 200)])
def test_scans_are_refused_from_their_headers(tmp_path, size):
    padded(tmp_path / "a.nii", nifti_header(size), 544 + np.prod(size))
    metaimage(tmp_path / "b.mha", size)
    sizes = " ".join(map(str, size))
    nrrd = f"NRRD0004\ntype: uchar\ndimension: 4\nsizes: {sizes}\nencoding: gzip\n\n"
    (tmp_path / "c.nrrd").write_bytes(nrrd.encode() + gzip.compress(bytes(100)))
    with in_little_memory():
        found = survey([tmp_path]).found
    assert ["past the limit" in str(one.scan) for one in found] == [True] * 3


def test_a_par_file_that_claims_millions_of_slices(tmp_path):
    sample = NIBABEL / "tests/data/phantom_EPI_asc_CLEAR_2_1.PAR"
    shutil.copy(sample.with_suffix(".REC"), tmp_path / "a.REC")
    claim = re.sub(r"(slices/locations\s*:\s*)\d+", r"\g<1>3000000", sample.read_text())
    (tmp_path / "a.PAR").write_text(claim)
    with in_little_memory():
        assert "past the limit" in str(survey([tmp_path]).found[0].scan)


def test_a_compressed_dicom_file_that_claims_too_many_frames(tmp_path):
    (path,) = write_series(tmp_path, np.ones((1, 1, 8, 8), "u2"), np.eye(4)).flat
    dataset = pydicom.dcmread(path)
    dataset.compress(RLELossless)
    dataset.save_as(path)
    edit(path, NumberOfFrames=50_000)
    with in_little_memory():
        result = survey([tmp_path])
    assert "past the limit" in str(result.found[0].scan)


@pytest.mark.filterwarnings("ignore")
def test_a_mosaic_that_claims_too_many_tiles(tmp_path, monkeypatch):
    from nibabel.nicom import csareader

    packed = NIBABEL / "nicom/tests/data/siemens_dwi_0.dcm.gz"
    (tmp_path / "a").write_bytes(gzip.decompress(packed.read_bytes()))
    monkeypatch.setattr(csareader, "get_n_mosaic", lambda _: 448**2)
    with in_little_memory(), pytest.raises(UsageError, match="past the limit"):
        survey([tmp_path])


POSE = "Seq_Frame0000_ImageToReferenceTransform = 1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1\n"


@pytest.mark.parametrize("size", [(1, 1, 1_000_000), (2048, 2048, 1000)])
def test_a_sweep_is_refused_before_its_frames_are_listed(tmp_path, size):
    with in_little_memory(), pytest.raises(DataError, match="past the limit"):
        open_sweep(metaimage(tmp_path / "a.igs.mha", size, POSE), None, None)


def test_a_sweep_may_hold_more_pixels_than_a_grid(tmp_path):
    assert open_sweep(metaimage(tmp_path / "a.igs.mha", (640, 480, 500), POSE), None, None).count


@pytest.mark.parametrize("spacing", [1e-2, 1e-9])
def test_a_fine_spacing_is_refused_before_its_grid_is_made(tmp_path, spacing):
    image = metaimage(tmp_path / "a.mha", (300, 300))
    sweep = metaimage(tmp_path / "a.igs.mha", (300, 300, 2), POSE)
    with in_little_memory():
        with pytest.raises(DataError, match="past the limit"):
            open_folder([image], None, spacing)
        with pytest.raises(DataError, match="past the limit"):
            open_sweep(sweep, None, spacing)


def test_what_follows_a_patch_in_its_gzip_is_checked_but_not_held(tmp_path):
    path, content = tmp_path / "a.nii.gz", gzip.compress(nifti_header((8, 8)) + bytes(2**26), 1)
    path.write_bytes(content)
    with in_little_memory():
        assert open_image(path).pixels().shape == (8, 8)
    path.write_bytes(content[:-8] + zlib.crc32(b"other").to_bytes(4, "little") + content[-4:])
    with pytest.raises(DataError, match="damaged"):
        open_image(path).pixels()


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "Cannot allocate")])
def test_lack_of_memory_is_not_called_damage(tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    nib.save(nib.Nifti1Image(np.ones((4, 4, 2, 6), "u1"), np.eye(4)), tmp_path / "a.nii")
    write_series(tmp_path / "dicom", np.ones((2, 4, 8, 8), "u2"), np.eye(4))
    nib.save(nib.Nifti1Image(np.ones((4, 4), "u1"), np.eye(4)), tmp_path / "b.nii")
    readers = [one.scan.blocks[0].load for one in survey([tmp_path]).found]
    readers += [open_image(tmp_path / "b.nii").pixels, lambda: read_samples(tmp_path / "a.nii")]
    monkeypatch.setattr(nifti_file, "array_from_file", fail)
    monkeypatch.setattr(dicom_pixels, "_images", fail)
    assert len(readers) == 4
    for read in readers:
        with pytest.raises(MemoryError):
            read()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce RLIMIT_AS")
def test_nor_is_it_when_itk_runs_out(tmp_path):
    code = (
        "import resource, sys, pathlib, SimpleITK\n"
        "from distalign.formats.itk_file import read_image\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))\n"
        "read_image(pathlib.Path(sys.argv[1]))"
    )
    path = metaimage(tmp_path / "a.mha", (2048, 2048, 32, 64))
    said = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stderr
    assert said.splitlines()[-1].startswith("MemoryError")
