"""What a stacking result exports: its pictures, what must be said of them, and its frames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from distalign.data.digests import concealed_uids
from distalign.data.schema import numbers_along
from distalign.errors import DataError
from distalign.exports.content import Content, Request, file_name, values_of, volume_runs
from distalign.exports.picture import Label, Picture
from distalign.exports.table import write_table
from distalign.screening.reasons import LeftOut
from distalign.stacking.bins import bin_phases, bin_title
from distalign.verbs.stack.schema import PROJECTIONS, RESULTS

_COLUMNS = {
    "time_s": "time",
    "depth_mm": "amplitude",
    "direction": "direction",
    "bin": "bin",
    "confidence": "confidence",
    "instance": "instance",
    "valid": "valid",
}


class Stacked(Content):
    """One stack's volumes and frames."""

    formats = (*Content.formats, "dicom", "csv")

    def __init__(self, result: xr.Dataset) -> None:
        super().__init__(result)
        self._numbers, frames = numbers_along(result, "volume"), numbers_along(result, "frame")
        if not np.array_equal(frames, np.arange(len(frames))):
            raise DataError("it is a selection of frames, which `source` no longer describes")
        self._source, self._missing = self._values("source"), self._values("missing")
        self._binned, self._verdict = "bin" in result, self.quality["verdict"]
        # Older stores have no distances, and left a slice blank in a bin that it never saw.
        self._apart_mm = self._values("missing_mm") if "missing_mm" in result else None
        self._blank = bool((self._source < 0).any())

    @classmethod
    def write(cls, folder: Path, contents: Mapping[str, Stacked], request: Request) -> None:
        if request.format == "csv":
            for stack, content in contents.items():
                write_table(folder / file_name(stack, "frames.csv"), content.frames(request.uids))
        elif request.format == "dicom":
            _write_series(folder, contents, request)
        else:
            super().write(folder, contents, request)

    def pictures(self) -> list[Picture]:
        """The volumes, and with bins the projections."""
        count = len(self._source)
        kind = f"{self.result.attrs['settings']['bin_by']} bins" if self._binned else "volumes"
        whole = Label(f"{count} {kind}", self._cautions(self._missing))
        # A slice's projections lack the state of a bin that it never saw.
        cautions = self._cautions(self._missing.max(axis=0), "incomplete")
        return [self._picture("volumes", whole, self._items)] + [
            self._picture(name, Label(name.replace("_", "-"), cautions))
            for name in PROJECTIONS
            if name in self.result
        ]

    def instances(self, format: str) -> np.ndarray:
        return self._frame_instances.T if format == "csv" else self._source_instances

    @cached_property
    def _frame_instances(self) -> np.ndarray:
        """The (slice, frame) instances; empty text where there is none."""
        if "instance" not in self.result:
            return np.full((self.result.sizes["slice"], self.result.sizes["frame"]), "")
        return concealed_uids(self._values("instance"))  # format 1 holds the UIDs themselves

    @cached_property
    def _source_instances(self) -> np.ndarray:
        every = self._frame_instances
        return np.where(self._source < 0, "", every[np.arange(len(every)), self._source])

    def about_image(self, uids: Mapping[str, str], volume: int, number: int) -> tuple[str, str]:
        """The source instance of one slice of one volume, and a warning if it is missing."""
        source = uids.get(self._source_instances[volume, number], "")
        if not self._missing[volume, number]:
            return source, ""
        warning = f"MISSING: this slice never saw this breathing state, and {self._stand_in}"
        if self._apart_mm is not None:
            warning += f"; its nearest frame is {self._apart_mm[volume, number]:.1f} mm away"
        return source, warning

    def frames(self, uids: Mapping[str, str]) -> dict[str, np.ndarray]:
        """A table with a row for each frame. What is not known is NaN."""
        slices, frames = np.meshgrid(self.result["slice"], self.result["frame"], indexing="ij")
        table = {"slice": slices, "frame": frames}
        for column, name in _COLUMNS.items():
            known = name in self.result
            table[column] = self._values(name) if known else np.full(slices.shape, np.nan)
        table["instance"] = np.vectorize(lambda one: uids.get(one, one), [object])(
            self._frame_instances
        )
        table["verdict"] = np.full(slices.shape, self._verdict)
        words = np.array(["" if why == LeftOut.KEPT else why.word for why in LeftOut])
        older = np.where(table["valid"], LeftOut.KEPT, LeftOut.ABSENT)
        table["left_out"] = words[self._values("left_out") if "left_out" in self.result else older]
        return {column: values.ravel() for column, values in table.items()}

    def record(self) -> dict[str, Any]:
        gaps = {volume: row for volume, row in enumerate(self._missing) if row.any()}
        record = super().record() | {
            "compensated": self.result.attrs["compensated"],
            "reference_slice": self.result.attrs["reference_slice"],
            "volumes": [str(label) for _, label in self._items],
            "missing": {str(volume): np.flatnonzero(row).tolist() for volume, row in gaps.items()},
            "missing_means": f"by volume, each slice that never saw the state: it {self._stand_in}",
        }
        if self._apart_mm is not None:
            apart = self._apart_mm.astype(float).round(2)
            record["missing_mm"] = {str(k): apart[k, row].tolist() for k, row in gaps.items()}
        return record

    def remarks(self) -> list[str]:
        remarks = super().remarks()
        if self.result.attrs["compensated"]:
            remarks.append("motion-compensated, so pixels are computed")
        if count := self._missing.sum():
            share = f"{count} of {self._missing.size} stacked slices"
            remarks.append(f"{share} are missing their state: each {self._stand_in}")
            if self._apart_mm is not None:
                farthest = self._apart_mm[self._missing].max()
                remarks.append(f"their nearest frames are up to {farthest:.1f} mm away")
        return remarks

    @property
    def _stand_in(self) -> str:
        if self._blank:
            return "is filled with zeros"
        if self.result.attrs["compensated"]:
            return "is computed from frames of other states"
        return "is taken from the nearest state"

    @cached_property
    def _items(self) -> tuple[tuple[str, Label], ...]:
        if self._binned:
            by, count = (self.result.attrs["settings"][key] for key in ("bin_by", "bins"))
            directed = bool(self._values("volume_direction").any())
            phases = bin_phases(self._numbers.tolist(), count, by, directed)
            labels = [Label(bin_title(phase, by), phase=phase) for phase in phases]
            names = [f"bin-{k:02}" for k in self._numbers]
        else:
            labels = [Label(f"volume {k}") for k in self._numbers]
            names = [f"volume-{k:04}" for k in self._numbers]
        return tuple(
            (name, replace(label, cautions=self._cautions(missing)))
            for name, label, missing in zip(names, labels, self._missing, strict=True)
        )

    def _cautions(self, missing: np.ndarray, word: str = "") -> tuple[str, ...]:
        word = word or ("missing" if self._blank else "filled in")
        said = {
            self._verdict.upper(): self._verdict != "good",
            f"{missing.sum()} slices {word}": missing.any(),
            "compensated": self.result.attrs["compensated"],
        }
        return tuple(text for text, true in said.items() if true)

    def _picture(
        self, name: str, label: Label, items: tuple[tuple[str, Label], ...] = ()
    ) -> Picture:
        pixels = self.result[name].variable
        together = pixels.encoding.get("preferred_chunks", {}).get("volume")
        if pixels.dims != (dims := RESULTS.variables[name].dims):
            pixels = pixels.transpose(*dims)
        # No format here holds half-precision floats.
        dtype = np.dtype("f4" if pixels.dtype == "f2" else pixels.dtype).newbyteorder("<")
        runs = partial(volume_runs, pixels, dtype, together or len(pixels))
        return Picture(name, label, pixels.shape, dtype, self.affine, runs, items)

    def _values(self, name: str) -> np.ndarray:
        return values_of(self.result[name].variable.transpose(*RESULTS.variables[name].dims))


def _write_series(folder: Path, contents: Mapping[str, Stacked], request: Request) -> None:
    """All of a subject's stacks go into one study, as series numbered one after another."""
    from distalign.exports.dicom import write_dicom  # pydicom is slow to import
    from distalign.exports.dicom_originals import study_of
    from distalign.exports.dicom_study import Study

    anonymous, earlier = Study.anonymous(request.patient), 0
    for stack, content in contents.items():
        study = study_of(request.originals[stack]) if request.originals else anonymous
        for picture in content.pictures():
            about = partial(content.about_image, request.uids) if picture.items else None
            write_dicom(folder / file_name(stack, "dicom"), picture, study, earlier, about)
            earlier += len(picture.items) or 1


CONTENT = Stacked
