"""What a fused subject exports: its three maps, its transforms, and what must be said of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from distalign.data.schema import numbers_along
from distalign.errors import DataError
from distalign.exports.content import Content, Request, values_of, volume_runs
from distalign.exports.picture import Label, Picture
from distalign.exports.table import write_table
from distalign.verbs.fuse.schema import FUSED, MAPS

_FLOAT = np.dtype("<f4")


class Fused(Content):
    """One subject's fused pictures."""

    formats = (*Content.formats, "csv")

    @classmethod
    def write(cls, folder: Path, contents: Mapping[str, Fused], request: Request) -> None:
        if request.format == "csv":
            (content,) = contents.values()
            write_table(folder / "transforms.csv", content.transforms())
        else:
            super().write(folder, contents, request)

    def transforms(self) -> dict[str, np.ndarray]:
        """The columns of a table that `--transforms` reads."""
        if "transform" not in self.result:
            raise DataError("it was fused by a release that stored no transforms; fuse it again")
        matrices = values_of(self.result["transform"].variable)
        entries = {f"m{a + 1}{b + 1}": matrices[:, a, b] for a, b in np.ndindex(3, 4)}
        left_out = np.isnan(matrices[:, 0, 0])
        return {"patch": numbers_along(self.result, "patch"), "left_out": left_out, **entries}

    def pictures(self) -> Iterator[Picture]:
        """Each map, as a sequence of poses. A 2D picture is a volume of one slice."""
        verdict, poses = self.quality["verdict"], numbers_along(self.result, "pose")
        cautions = () if verdict == "good" else (verdict.upper(),)
        for name in MAPS:
            pixels = self.result[name].variable
            together = pixels.encoding.get("preferred_chunks", {}).get("pose")
            if pixels.dims != (dims := FUSED.variables[name].dims_for(pixels.ndim)):
                pixels = pixels.transpose(*dims)
            count = len(pixels)
            shape = (count, *[1] * (4 - pixels.ndim), *pixels.shape[1:])
            items = tuple((f"{name}-{k:04}", Label(f"{name}, pose {k}", cautions)) for k in poses)
            runs = partial(_runs, pixels, together or count)
            label = Label(f"{name}, {count} poses", cautions)
            yield Picture(name, label, shape, _FLOAT, self.affine, runs, items)

    def record(self) -> dict[str, Any]:
        return super().record() | {
            "pose_of": values_of(self.result["pose_of"].variable).tolist(),
            "meanings": {name: FUSED.variables[name].long_name for name in MAPS},
        }


def _runs(pixels: xr.Variable, together: int) -> Iterator[np.ndarray]:
    if pixels.ndim == 4:
        yield from volume_runs(pixels, _FLOAT, together)
        return
    for first in range(0, len(pixels), together):
        # It takes (pose, row, col) for one volume, whose slices are here the poses.
        for run in volume_runs(pixels[first : first + together], _FLOAT, together):
            yield run[0][:, None]


CONTENT = Fused
