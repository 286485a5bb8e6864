"""Zarr reads what we encode."""

import json

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from zarr.buffer import cpu
from zarr.storage import MemoryStore

from distalign.store.chunks import chunk_keys, encoded, is_intact, metadata_of

TYPES = st.sampled_from(["?", "u1", "i2", ">i2", "i8", "f2", "f4", ">f8", "U5"])


@given(st.data(), TYPES, arrays.array_shapes(max_dims=4))
def test_zarr_reads_any_array_in_any_chunks(data, dtype, shape):
    values = data.draw(arrays.arrays(dtype, shape)).T
    chunks = [data.draw(st.integers(1, side)) for side in values.shape]
    array = metadata_of(xr.Variable(list("abcd"[: values.ndim]), values), chunks)
    files = dict(encoded(array, [0] * values.ndim, values))
    assert sorted(files) == sorted(chunk_keys(array))
    assert all(is_intact(one) and not is_intact(b"\xff" + one[1:]) for one in files.values())
    files["zarr.json"] = json.dumps(array).encode()
    store = MemoryStore({key: cpu.Buffer.from_bytes(one) for key, one in files.items()})
    read = zarr.open_array(store, mode="r")[...]
    np.testing.assert_equal(read.tolist(), values.tolist())


@pytest.mark.parametrize(("start", "length"), [(1, 4), (0, 3), (4, 5)])
def test_a_region_that_cuts_a_chunk_is_refused(start, length):
    array = metadata_of(xr.Variable("a", np.zeros(10)), [4])
    with pytest.raises(ValueError, match="whole chunks"):
        list(encoded(array, [start], np.zeros(length)))


def test_an_empty_or_zeroed_chunk_is_not_intact():
    assert not any(map(is_intact, (b"", bytes(4), bytes(64))))
