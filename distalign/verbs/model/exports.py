"""What a model exports: its image, any bin or instant rendered from it, and their fields."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from distalign.data.digests import concealed_uids
from distalign.data.subject import LONE_STACK
from distalign.exports.content import Content, Request, file_name, write_pictures
from distalign.exports.picture import Label, Picture
from distalign.modelling.profile import profile_kernel, through_profile
from distalign.modelling.rendering import Deformation
from distalign.store.members import Member
from distalign.verbs.model.stored import StoredModel, variable_of

if TYPE_CHECKING:
    from distalign.exports.dicom_study import Study

MIDPOSITION = "midposition"
_FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class _State:
    name: str  # of its files
    title: str
    coefficients: np.ndarray
    phase: float | None = None


class Modelled(Content):
    """One subject's model. Its `affine` and instances are those of its first stack."""

    formats = (*Content.formats, "dicom")
    options = ("grid", "times")

    @classmethod
    def of(cls, member: Member) -> dict[str, Modelled]:
        return {LONE_STACK: cls(StoredModel.of(member))}

    def __init__(self, model: StoredModel) -> None:
        self._first: xr.Dataset = next(iter(model.stacks.values()))
        super().__init__(self._first)
        self.model, self.result = model, model.whole
        self.quality = model.whole.attrs["quality"]

    def instances(self, format: str) -> np.ndarray:
        if "instance" not in self._first:
            return super().instances(format)
        return concealed_uids(variable_of(self._first, "instance")).T

    def record(self) -> dict[str, Any]:
        bins = dict(zip(bin_names(self.model), self.model.bin_titles, strict=True))
        return super().record() | {"affine": self.model.grid.affine.tolist(), "bins": bins}

    def remarks(self) -> list[str]:
        return [*super().remarks(), "all pixels are computed"]

    @classmethod
    def write(cls, folder: Path, contents: Mapping[str, Modelled], request: Request) -> None:
        content, times = contents[LONE_STACK], request.options.get("times", ())
        pictures = content.pictures(request.options.get("grid") == "acquired", times)
        if request.format == "dicom":
            study = study_for(content.model, request.patient, request.originals.get(LONE_STACK))
            _write_series(folder / "dicom", pictures, study)
            return
        write_pictures(folder, pictures, request.format, request.split)
        if request.format != "ome-zarr":
            fields = folder / f"fields-{request.format}"
            fields.mkdir()
            write_pictures(fields, content.fields(times), request.format)

    def pictures(self, acquired: bool = False, times: Sequence[float] = ()) -> Iterator[Picture]:
        """The mid-position image, and the bins and instants in its grid or in each stack's."""
        model, sequences = self.model, self._sequences(times)
        yield Picture.of(
            MIDPOSITION, self.label("mid-position"), model.midposition, model.grid.affine
        )
        for stack in model.stacks if acquired else [None]:
            for name, states in sequences.items():
                yield self._rendered(name, states, stack)

    def fields(self, times: Sequence[float]) -> Iterator[Picture]:
        """Both of each state. As in ITK, one that resamples A onto B points from B to A."""
        middle = _State(MIDPOSITION, "mid-position", np.zeros_like(self.model.bins[0]))
        for states in self._sequences(times).values():
            for state in states:
                one = Deformation(self.model.motion, state.coefficients)
                for a, b, field in ((middle, state, one.backward), (state, middle, one.forward)):
                    name, label = f"{a.name}_to_{b.name}", self.label(f"{a.title} to {b.title}")
                    yield Picture.of(name, label, field()[..., ::-1], one.grid.affine)

    def label(self, title: str) -> Label:
        return computed(title, self.quality)

    def _sequences(self, times: Sequence[float]) -> dict[str, list[_State]]:
        model = self.model
        bins = list(map(_State, bin_names(model), model.bin_titles, model.bins, model.bin_phases))
        rounded = dict.fromkeys(round(time, 3) for time in times)
        instants = [_State(f"instant-{t:08.3f}s", f"at {t:g} s", model.at(t)) for t in rounded]
        return {"bins": bins} | ({"instants": instants} if instants else {})

    def _rendered(self, name: str, states: Sequence[_State], stack: str | None) -> Picture:
        """In a stack's grid, the image has its posture and its slice profile."""
        model = self.model
        image, shape, affine = model.midposition, model.grid.shape, model.grid.affine
        stated = affine
        if stack is not None:
            stated = np.array(model.stacks[stack].attrs["affine"])
            header = model.acquired(stack)
            image = through_profile(image, profile_kernel(header, model.grid.spacing))
            shape, affine = (header.shape[0], *header.shape[2:]), header.affine

        def runs() -> Iterator[np.ndarray]:
            for state in states:
                deformation = Deformation(model.motion, state.coefficients)
                yield deformation.rendered(model.grid, image, shape, affine)[None]

        items = tuple(
            (in_grid(stack, one.name), replace(self.label(one.title), phase=one.phase))
            for one in states
        )
        label = self.label(f"{len(states)} {name}")
        return Picture(
            in_grid(stack, name), label, (len(states), *shape), _FLOAT, stated, runs, items
        )


def bin_names(model: StoredModel) -> list[str]:
    return [f"bin-{number:02}" for number in range(len(model.bins))]


def in_grid(stack: str | None, name: str) -> str:
    """The name of a picture in a stack's acquired grid, or for None in the model's."""
    return name if stack is None else file_name(stack, f"acquired_{name}")


def computed(title: str, quality: Mapping[str, Any]) -> Label:
    """The label of anything that a model gives."""
    verdict = quality["verdict"]
    return Label(title, (*[verdict.upper()] * (verdict != "good"), "computed"))


def study_for(model: StoredModel, patient: str, file: Path | None) -> Study:
    """The study of a model's series: that of this DICOM file, or else an anonymous one.

    The series' UIDs follow from the study and the model, so that structures can refer to them.
    """
    from distalign.exports.dicom_originals import study_of  # pydicom is slow to import
    from distalign.exports.dicom_study import Study

    study = study_of(file, model.digest) if file else Study.anonymous(patient, model.digest)
    return study.of_computed_images(model.digest)


def _write_series(folder: Path, pictures: Iterator[Picture], study: Study) -> None:
    from distalign.exports.dicom import Storage, write_dicom

    earlier, storage = 0, None
    for picture in pictures:
        # Interpolation makes no new extremes, so the mid-position's scale serves all.
        storage = storage or Storage.of(picture)
        write_dicom(folder, picture, study, earlier, storage=storage)
        earlier += len(picture.items) or 1


CONTENT = Modelled
