"""Writing a subject as a draft, which no reader sees until the ledger puts it in place."""

from __future__ import annotations

import json
import math
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from distalign.data.schema import Schema, placeholder
from distalign.errors import DataError
from distalign.store.chunks import Metadata, encoded, metadata_of
from distalign.store.claim import Claim
from distalign.store.commits import DRAFTS
from distalign.store.integrity import check_chunks
from distalign.store.location import METADATA, Location

CHUNK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class SubjectWriter:
    """Writes one subject. Tasks share it, and no two of them write to one chunk.

    After a worker is lost any task may run again, so no method undoes what another has written.
    """

    claim: Claim
    schema: Schema
    name: str
    draft: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def group(self) -> Location:
        return self.claim.store / DRAFTS / self.draft

    def of_stack(self, stack: str) -> SubjectWriter:
        """The writer of one of its stacks."""
        return replace(self, draft=f"{self.draft}/{stack}") if stack else self

    def reserve(
        self, name: str, shape: tuple[int, ...], dtype: np.dtype, chunks: tuple[int, ...] = ()
    ) -> None:
        """Create a variable of pixels, to be filled by slice, or else in the given chunks."""
        variable = self.schema.variables[name]
        dims = variable.dims_for(len(shape))
        if not chunks:
            pictures = max(1, CHUNK_BYTES // (math.prod(shape[-2:]) * dtype.itemsize))
            steps = zip(dims[:-2], shape, strict=False)
            chunks = (*(1 if dim == "slice" else min(n, pictures) for dim, n in steps), *shape[-2:])
        empty = xr.Variable(dims, placeholder(shape, dtype), variable.attributes)
        self._describe(name, metadata_of(empty, chunks))

    def fill_slice(self, name: str, number: int, pixels: np.ndarray) -> None:
        """Write slice `number` of a reserved variable."""
        axis = self.schema.variables[name].dims.index("slice")
        region = (*[slice(None)] * axis, slice(number, number + 1))
        self.fill(name, region, np.expand_dims(pixels, axis))

    def fill(self, name: str, region: tuple[slice, ...], pixels: np.ndarray) -> None:
        """Write a region of a reserved variable that is made of whole chunks."""
        self.claim.check()
        array = json.loads((self.group / name / METADATA).read())
        self._write(name, array, [side.start or 0 for side in region], pixels)

    def finish(self, result: xr.Dataset, filled: Collection[str] = ()) -> None:
        """Write all of a result but the `filled` variables, and mark it complete if it is."""

        def write(name: str) -> None:
            variable = result.variables[name]
            self._describe(name, array := metadata_of(variable, variable.shape))
            self._write(name, array, (), variable.values)

        self.group.each(write, [str(name) for name in result.variables if name not in filled])
        try:
            check_chunks(self.group, filled)
        except DataError:
            raise InterruptedError("part of it went missing while it was being written") from None
        # xarray tells coordinates from variables by this attribute, and then drops it.
        coordinates = {"coordinates": " ".join(map(str, result.coords))} if result.coords else {}
        self.mark({**result.attrs, **coordinates})

    def mark(self, attributes: Mapping[str, Any]) -> None:
        """Make the draft a group."""
        self.claim.check()
        self.group.write_group(dict(attributes))

    def _describe(self, name: str, array: Metadata) -> None:
        (self.group / name / METADATA).write(json.dumps(array).encode())

    def _write(self, name: str, array: Metadata, corner: Sequence[int], values: np.ndarray) -> None:
        corner = [*corner, *[0] * (values.ndim - len(corner))]
        for key, content in encoded(array, corner, values):
            (self.group / name / key).write(content)
