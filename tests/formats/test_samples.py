import nibabel as nib
import numpy as np
import pytest

from distalign.errors import DataError, UsageError
from distalign.formats.tables.samples import read_pairs, read_samples
from tests.scans import flip_a_bit


def written(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    return folder / "table.csv"


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3,4.25",
        "\ufeff1.5,-2\r\n\r\n3,4.25\r\n",
        "a;b\n1,5;-2\n;\n3;4,25\n",
        "Stack 3, day 2\n\na\tb\n1,5\t-2\t\n3\t4,25\t\n",
        "# a b\n 1.5   -2\n 3 4.25\n",
        "1,5 -2\n3 4,25\n",
        "a, b,\n1.5, -2,\n3, 4.25,\n",
        '"a","b"\n"1,5","-2"\n"3","4,25"\n',
        ",0,1\n0,1.5,-2\n1,3,4.25\n",
        "0,1\n1.5,-2.0\n3.0,4.25\n",
        '"","V1","V2"\n"1",1.5,-2\n"2",3,4.25\n',
        '"V1" "V2"\n"1" 1.5 -2\n"2" 3 4.25\n',
    ],
)
def test_spellings_of_one_table_agree(tmp_path, text):
    assert read_samples(written(tmp_path, text)).tolist() == [[1.5, -2], [3, 4.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("1.5,x\n3,4\n", "line 1: 'x'"),
        ("a,b,c\n1,2,3\n\n3,,4\n", "line 4: a blank"),
        ("1,2,3\n4,5\n", "line 2: it ends after 2"),
        ("a,b\n#DIV/0!,2\n3,4\n", "line 2: '#DIV/0!'"),
        ("a,b\n1,2\n#N/A,4\n", "line 3: '#N/A'"),
        ("1,5\n2,25\n", "decimal comma"),
        ("1,234\t5\n2\t3\n", "'1,234' may mark decimals or thousands"),
        ("0,1,2\n5,6,7\n", "add a header"),
    ],
)
def test_unclear_tables_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        read_samples(written(tmp_path, text))


def test_the_sample_is_first_in_npy_and_last_in_nifti(tmp_path):
    samples = np.arange(120, dtype="int16").reshape(5, 2, 3, 4)
    np.save(tmp_path / "a.npy", samples)
    nib.save(nib.Nifti1Image(np.moveaxis(samples, 0, -1), np.eye(4)), tmp_path / "a.nii.gz")
    for name in ("a.npy", "a.nii.gz"):
        np.testing.assert_array_equal(read_samples(tmp_path / name), samples)


def test_a_nifti_file_with_a_wrong_checksum_is_refused(tmp_path):
    values = np.random.default_rng(0).integers(0, 255, (40, 40, 30), np.uint8)
    nib.save(nib.Nifti1Image(values, np.eye(4)), path := tmp_path / "a.nii.gz")
    flip_a_bit(path)
    with pytest.raises(DataError, match="damaged"):
        read_samples(path)


def test_pickles_and_absurd_headers_are_refused(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}, {}]))
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(file, header)
    nifti = nib.Nifti1Header()
    nifti.set_data_shape((30000,) * 4)
    (tmp_path / "huge.nii").write_bytes(nifti.binaryblock + bytes(4))
    for name in ("pickle.npy", "huge.npy", "huge.nii"):
        with pytest.raises(DataError, match=name):
            read_samples(tmp_path / name)


@pytest.mark.parametrize("text", ["0,5,\n1,,7\n2,6,8\n", ",a,b,c\n0,0,5.0,\n1,1,NA,7\n2,2,6,8\n"])
def test_pairs_skip_blanks(tmp_path, text):
    pairs = {key: one.tolist() for key, one in read_pairs(written(tmp_path, text), 3).items()}
    assert pairs == {(0, 1): [[0, 5], [2, 6]], (0, 2): [[1, 7], [2, 8]], (1, 2): [[6, 8]]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0\n1,-1\n", "line 2: '-1'"),
        ("0,0\n1,1.5\n", "line 2: '1.5'"),
        ("0,0,0\n", "3 column"),
        ("0,1\n0,0\n1,1\n", "add a header"),
    ],
)
def test_wrong_pairs_are_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_pairs(written(tmp_path, text), 2)
