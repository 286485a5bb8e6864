"""Which points and masks belong to which subject, and the picture that they were drawn on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from distalign.data.structure import MOST_MASKS, Structure
from distalign.engine.outcome import Listener
from distalign.errors import DataError, UsageError
from distalign.exports.dicom_study import uid_in
from distalign.formats.structures.masks import SUFFIXES, read_masks, stem_of
from distalign.formats.structures.rtstruct import StructureSet, read_structure_set
from distalign.verbs.model.exports import MIDPOSITION, bin_names, in_grid
from distalign.verbs.model.stored import StoredModel
from distalign.verbs.track.settings import TrackSettings

_SAME_SLICE = 0.02  # of the step between slices

Points = Mapping[str | None, list[Structure]]  # by subject, or under None for the only one


@dataclass(frozen=True)
class Given:
    """What the user gave for one subject."""

    points: Sequence[Structure]
    mask: Path | None


@dataclass(frozen=True)
class Drawing:
    """The same once it has been read."""

    structures: list[Structure]
    drawn_on: str  # the name of a picture of the model
    structure_set: StructureSet | None
    on_our_series: bool


def given_to_each(
    subjects: Collection[str], points: Points, mask: str | None, listener: Listener
) -> dict[str, Given]:
    """Only those subjects that have something to follow. One anatomy's marks never serve two."""
    if not points and mask is None:
        raise UsageError("give points or a mask to follow")
    first = next(iter(subjects))
    choice = f"there are {len(subjects)} subjects; name one with --subjects, or "
    if None in points and len(subjects) > 1:
        raise UsageError(choice + "give the points a column `subject`")
    if "" in points:
        raise UsageError("a point has no subject; fill in that column in every row")
    named: dict[str, list[Structure]] = {}
    for name, own in points.items():
        named.setdefault((name or first).casefold(), []).extend(own)
    masks: dict[str, Path] = {}
    if mask and Path(mask).is_dir():
        masks = _files_in(Path(mask))
    elif mask and len(subjects) > 1:
        raise UsageError(choice + f"give a folder with a mask for each, such as {first}.nii.gz")
    elif mask:
        masks = {first.casefold(): Path(mask).absolute()}
    each = {
        name: Given(named.get(name.casefold(), ()), masks.get(name.casefold())) for name in subjects
    }
    if absent := [name for name, own in each.items() if not (own.points or own.mask)]:
        if len(absent) == len(each):
            raise UsageError(f"no points or masks are named after a subject, such as {first}")
        listener.noted(f"nothing was given to follow in {', '.join(absent)}")
    return {name: own for name, own in each.items() if name not in absent}


def _files_in(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.absolute().iterdir()):
        is_mask = path.name.lower().endswith((*SUFFIXES, ".dcm"))
        if is_mask and (other := files.setdefault(stem_of(path).casefold(), path)) != path:
            raise UsageError(f"{other} and {path} are named after one subject; keep one")
    return files


def drawing_of(given: Given, model: StoredModel, settings: TrackSettings) -> Drawing:
    """Read a subject's mask."""
    masks, drawn_on, file, ours = [], settings.drawn_on, None, False
    if given.mask and given.mask.name.lower().endswith(SUFFIXES):
        every = _with_own_names(read_masks(given.mask))
        names = _chosen([one.name for one in every], settings.structures)
        masks = [one for one in every if one.name in names]
    elif given.mask:
        file = read_structure_set(given.mask)
        referred, grids = _referred_picture(file, model)
        if not (referred or drawn_on):
            raise DataError(
                f"{file.path} was not drawn on a series of this model, as it is now. If it is of "
                "this scan and lies in its coordinates, say which state it shows with --drawn-on"
            )
        if referred and drawn_on not in (None, referred):
            raise DataError(f"{file.path} was drawn on {referred}, and not on {drawn_on}")
        masks = file.structures(_chosen(list(file.contours), settings.structures), grids)
        drawn_on, ours = referred or drawn_on, bool(referred)
    if (drawn_on := drawn_on or MIDPOSITION) not in (MIDPOSITION, *bin_names(model)):
        raise DataError(f"it has no {drawn_on}: its bins run from 0 to {len(model.bins) - 1}")
    if drawn_on != MIDPOSITION:
        masks = [_in_the_models_posture(one, model) for one in masks]
    return Drawing(_with_own_names([*masks, *given.points]), drawn_on, file, ours)


def _in_the_models_posture(mask: Structure, model: StoredModel) -> Structure:
    """A mask on a stack's own slices moves as that stack did."""
    for name, stack in model.stacks.items():
        index = (np.linalg.inv(stack.attrs["affine"]) @ mask.affine)[2]
        if np.allclose(np.abs(index), [0, 0, 1, abs(np.rint(index[3]))], 0, _SAME_SLICE):
            return replace(mask, affine=model.shift(name) @ mask.affine)
    return mask


def coefficients_of(picture: str, model: StoredModel) -> np.ndarray:
    return dict(zip(bin_names(model), model.bins, strict=True)).get(picture, 0 * model.bins[0])


def _chosen(names: list[str], asked: list[str] | None) -> list[str]:
    wanted = {name.casefold() for name in asked or names}
    if unknown := wanted - {name.casefold() for name in names}:
        raise DataError(f"its mask has no structure {min(unknown)!r}; it has {', '.join(names)}")
    if len(wanted) > MOST_MASKS:
        raise DataError(f"its structures are past the limit of {MOST_MASKS}; name some of them")
    return [name for name in names if name.casefold() in wanted]


def _referred_picture(
    file: StructureSet, model: StoredModel
) -> tuple[str | None, list[np.ndarray]]:
    """Which of the model's it is, if any, and the affines that its series may have."""
    grids = {name: np.array(stack.attrs["affine"]) for name, stack in model.stacks.items()}
    for picture in (MIDPOSITION, *bin_names(model)):
        for stack in (None, *model.stacks):
            if uid_in(file.study, model.digest, in_grid(stack, picture)) in file.series:
                return picture, [model.grid.affine if stack is None else grids[stack]]
    return None, list(grids.values())


def _with_own_names(structures: Sequence[Structure]) -> list[Structure]:
    """A name that is used again gets a number."""
    seen, named = Counter[str](), []
    for one in structures:
        name = one.name
        while seen[name]:
            seen[one.name] += 1
            name = f"{one.name} {seen[one.name]}"
        seen[name] += 1
        named.append(replace(one, name=name))
    return named
