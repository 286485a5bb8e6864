"""Writing a store so that no reader can take half a subject for a whole one.

A subject's arrays are written first and its group's metadata last. Until then, neither we nor
plain xarray see the subject at all.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from distalign.errors import UsageError
from distalign.store.layout import FORMAT_VERSION, VARIABLES
from distalign.store.location import Location
from distalign.store.reading import check_version

_CHUNK_BYTES = 16 * 2**20


def open_output(
    store: Location, kind: str, settings: dict[str, Any], replaceable: Collection[str]
) -> None:
    """Create a store of this kind, or accept one that we made. Anything else is left alone.

    All subjects of a store share its settings. So new settings are accepted only if every
    subject that it holds is `replaceable`, and those are deleted.
    """
    wanted = {"distalign": kind, "format_version": FORMAT_VERSION, "settings": settings}
    if store.exists():
        found = store.attributes() or {}
        if found.get("distalign") != kind:
            raise UsageError(
                f"{store} exists and is not a distalign {kind} store; choose another output"
            )
        check_version(found, store)
        earlier = found["settings"]
        changed = [name for name in settings if earlier.get(name) != settings[name]]
        if not changed:
            return
        names = store.folders()
        if kept := [n for n in names if n not in replaceable and (store / n).attributes()]:
            was = ", ".join(f"{name} = {earlier.get(name)}" for name in changed)
            raise UsageError(
                f"{store} holds results made with other settings ({was}), such as {kept[0]}; "
                "choose another output, or redo all of its subjects with --overwrite"
            )
        for name in names:
            SubjectWriter(store / name).clear()
    store.write_group(wanted)


@dataclass(frozen=True)
class SubjectWriter:
    """Writes one subject. Tasks share it, and no two of them write to one chunk."""

    group: Location

    def clear(self) -> None:
        """Delete the subject, its mark of completion first."""
        self.group.withdraw_group()
        self.group.remove()

    def begin(self, variables: Mapping[str, np.ndarray]) -> None:
        """Clear what an earlier run left, and write the variables that are small."""
        self.clear()
        self.put(variables)

    def put(self, variables: Mapping[str, np.ndarray]) -> None:
        """Write whole variables, each as one chunk."""
        for name, values in variables.items():
            self._create(name, values.shape, values.dtype, values.shape)[...] = values

    def reserve(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        """Create a variable of pixels, to be filled one slice at a time."""
        pictures = max(1, _CHUNK_BYTES // (shape[-2] * shape[-1] * dtype.itemsize))
        chunks = tuple(
            length if dim in ("row", "col") else 1 if dim == "slice" else min(length, pictures)
            for dim, length in zip(VARIABLES[name].dims, shape, strict=True)
        )
        self._create(name, shape, dtype, chunks)

    def fill(self, name: str, number: int, pixels: np.ndarray) -> None:
        """Write slice `number` of a reserved variable."""
        array = zarr.open_array((self.group / name).zarr_store(), mode="r+", zarr_format=3)
        axis = VARIABLES[name].dims.index("slice")
        region = (*[slice(None)] * axis, slice(number, number + 1))
        array.with_config({"write_empty_chunks": True})[region] = np.expand_dims(pixels, axis)

    def finish(self, attributes: Mapping[str, Any]) -> None:
        """Mark the subject complete."""
        self.group.write_group({**attributes, "format_version": FORMAT_VERSION, "complete": True})

    def _create(
        self, name: str, shape: tuple[int, ...], dtype: np.dtype, chunks: tuple[int, ...]
    ) -> zarr.Array:
        text = dtype.kind in "UOT"
        return zarr.create_array(
            (self.group / name).zarr_store(),  # its own root, or Zarr would create the group too
            shape=shape,
            dtype=str if text else dtype.newbyteorder("="),
            chunks=chunks,
            compressors=[BloscCodec(cname="lz4", clevel=5), Crc32cCodec()],
            fill_value=_conspicuous(dtype),
            dimension_names=VARIABLES[name].dims,
            attributes={"long_name": VARIABLES[name].meaning},
            config={"write_empty_chunks": True},
            overwrite=True,  # a task may run twice
        )


def _conspicuous(dtype: np.dtype) -> Any:
    """What other readers see in place of a lost chunk; zeros would pass for air."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).max
    return np.nan if dtype.kind == "f" else None
