"""What a result exports. Each verb that can be exported has a subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from distalign.data.schema import selected_affine
from distalign.exports.picture import Picture
from distalign.store.integrity import check_not_filled_in
from distalign.store.location import Location
from distalign.store.members import Member
from distalign.store.reading import loaded, reading

_RUN_BYTES = 2**28  # a chunk whose volumes need more than this is decoded more than once


@dataclass(frozen=True)
class Request:
    """What one subject is to be exported as. No patient's field is in it, so it can travel."""

    format: str
    split: bool
    patient: str  # the name of an anonymous DICOM export
    uids: Mapping[str, str]  # each concealed instance as its original has it, if those were given
    originals: Mapping[str, Path]  # for DICOM: one of them for each stack
    options: Mapping[str, Any]  # those of `Content.options` that were given


class Content(ABC):
    """The result of one stack, or of one fusion. Pixels are read only when a writer asks."""

    formats: ClassVar[tuple[str, ...]] = ("nifti", "nrrd", "ome-zarr")
    options: ClassVar[tuple[str, ...]] = ()  # the settings that only this kind of result takes

    @classmethod
    def of(cls, member: Member) -> Mapping[str, Content]:
        """The content of each of a subject's stacks."""
        return {name: cls(result) for name, result in member.stacks().items()}

    def __init__(self, result: xr.Dataset) -> None:
        self.result, self.quality = result, result.attrs["quality"]
        self.affine = selected_affine(result)

    @abstractmethod
    def pictures(self) -> Iterable[Picture]:
        """Everything that has pixels."""

    def instances(self, format: str) -> np.ndarray:
        """The (..., slice) concealed DICOM instances that this format refers to."""
        return np.empty((0, 0), str)

    def record(self) -> dict[str, Any]:
        """What a reader of the export needs in order to judge it."""
        said = {key: self.result.attrs[key] for key in ("summary", "quality", "settings")}
        return said | {"affine": self.affine.tolist()}

    def remarks(self) -> list[str]:
        """The same for the closing line."""
        return [f"verdict: {self.quality['verdict']}", *self.quality.get("reasons", ())]

    @classmethod
    def write(cls, folder: Path, contents: Mapping[str, Any], request: Request) -> None:
        """Write the content of each of a subject's stacks."""
        for stack, content in contents.items():
            write_pictures(folder, content.pictures(), request.format, request.split, stack)


def write_pictures(
    folder: Path, pictures: Iterable[Picture], format: str, split: bool = False, stack: str = ""
) -> None:
    """In any format but DICOM."""
    write = _writer(format)
    for picture in pictures:
        for part in picture.split() if split else [picture]:
            write(folder, replace(part, name=file_name(stack, part.name)))


def file_name(stack: str, name: str) -> str:
    return f"{stack}_{name}" if stack else name


def _writer(format: str) -> Callable[[Path, Picture], None]:
    """Each is imported on demand, since their libraries are slow to load."""
    if format == "nifti":
        from distalign.exports.nifti import write_nifti

        return write_nifti
    if format == "nrrd":
        from distalign.exports.nrrd import write_nrrd

        return write_nrrd
    return _write_ome


def _write_ome(folder: Path, picture: Picture) -> None:
    from distalign.store.ome import write_ome

    write_ome(
        Location.of(folder / f"{picture.name}.ome.zarr"),
        picture.runs(),
        picture.shape,
        picture.dtype,
        picture.affine,
        name=f"distalign {picture.label}",
        attributes={"volumes": [str(label) for _, label in picture.items]},
    )


def volume_runs(pixels: xr.Variable, dtype: np.dtype, together: int) -> Iterator[np.ndarray]:
    """A few volumes at a time, never across the border of a chunk of `together` volumes."""
    if pixels.ndim == 3:
        yield np.ascontiguousarray(values_of(pixels), dtype)[None]
        return
    most = max(1, _RUN_BYTES * len(pixels) // pixels.nbytes)
    for first in range(0, len(pixels), together):
        end = min(first + together, len(pixels))
        for start in range(first, end, most):
            yield np.ascontiguousarray(values_of(pixels[start : min(start + most, end)]), dtype)


def values_of(variable: xr.Variable) -> np.ndarray:
    """A variable's values, which are an error and not a picture if part of them is lost."""
    with reading():
        values = loaded(variable).values
    if "row" in variable.dims and "chunks" in variable.encoding:  # it may be open in plain xarray
        check_not_filled_in(values)
    return values
