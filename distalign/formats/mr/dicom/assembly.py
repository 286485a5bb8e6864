"""Turn the frames of each acquisition into a scan."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from distalign.data.digests import concealed_uid, digest, last_change
from distalign.data.navigator import Navigator
from distalign.data.origin import Origin
from distalign.data.stack import MAX_FRAMES, MAX_SLICE_PIXELS, Stack, check_size
from distalign.data.subject import Subject
from distalign.errors import DataError
from distalign.formats.found import Found, LeftOut, Packed
from distalign.formats.mr.dicom.clock import timeline
from distalign.formats.mr.dicom.examinations import examinations, stack_names
from distalign.formats.mr.dicom.frame import Frame
from distalign.formats.mr.dicom.grouping import Acquisition, acquisitions
from distalign.formats.mr.dicom.instants import without_copies
from distalign.formats.mr.dicom.pixels import Source, blocks_of
from distalign.formats.mr.dicom.readings import across_midnight
from distalign.formats.mr.dicom.selection import select
from distalign.formats.mr.gaps import missing_notes
from distalign.formats.mr.placement import IN_LINE_MM, SAME_PLACE_MM
from distalign.formats.mr.scaling import on_one_scale

_ORTHONORMAL = 0.01  # direction cosines are rounded
_SKIPPED_SLICE = 1.9  # of the stated spacing: a step so long has room for another slice


def find_scans(
    frames: list[Frame], damaged: Sequence[Path] = ()
) -> tuple[list[Found], list[LeftOut]]:
    """The scans that these frames make, and the files that are part of none.

    `damaged` are files whose headers cannot say which scan they belong to.
    """
    wanted, unwanted = select(frames)
    stacks, strays = acquisitions(wanted)
    stacks.sort(key=lambda stack: (stack.frames[0].series_number or 0, _key(stack)))
    alone = [_found(stack, damaged) for stack in stacks]
    sound = {
        stack: one for stack, one in zip(stacks, alone, strict=True) if isinstance(one.scan, Stack)
    }
    scans = [one for stack, one in zip(stacks, alone, strict=True) if stack not in sound]
    scans += [
        _as_one_subject(own, [sound[stack] for stack in own]) for own in examinations(list(sound))
    ]
    return scans, unwanted + strays


def _found(stack: Acquisition, damaged: Sequence[Path]) -> Found:
    where = Path(os.path.commonpath(list({frame.path.parent for frame in stack.frames})))
    nearby = sum(path.is_relative_to(where) for path in damaged)
    return Found.of(None, where, _origin(stack, str(where)), lambda: _assemble(stack, nearby))


def _as_one_subject(stacks: list[Acquisition], alone: list[Found]) -> Found:
    """One subject on one clock, which is known as its first stack was, or else as any other."""
    if len(alone) == 1:
        return alone[0]
    clock = [np.array([frame.acquired_s for frame in own.frames], float) for own in stacks]
    starts = np.split(across_midnight(np.concatenate(clock)), np.cumsum(list(map(len, clock)))[:-1])
    note = f"Joined {len(stacks)} stacks of one examination, which share a frame of reference."
    named = {}
    for name, one, seconds in zip(stack_names(stacks), alone, starts, strict=True):
        stack = one.scan
        assert isinstance(stack, Stack)
        time = None if stack.time is None else stack.time + np.nan_to_num(seconds.min())
        named[name] = replace(stack, time=time, notes=(note, *stack.notes))
    traits = tuple(trait for one in alone for trait in one.origin.traits)
    where = Path(os.path.commonpath([one.where for one in alone]))
    return Found(None, where, replace(alone[0].origin, traits=traits), Packed(Subject.of(named)))


def _origin(stack: Acquisition, folder: str) -> Origin:
    """Neither its folder nor its UIDs alone tell a scan: both are used again for other patients."""
    first, key = stack.frames[0], _key(stack)
    content = _pixel_sample(stack.slices[len(stack.slices) // 2][0])
    kind = first.image_type, first.shape, _grid(first), *stack.kind
    shared = [
        (folder, key),
        content and (key, content),  # moved
        content and (folder, content),  # anonymised again
        first.series and (folder, first.series, kind),  # the patient's details corrected
        (folder, first.study, first.protocol, kind),  # series added or taken away
    ]
    return Origin(key, tuple(digest(*facts) for facts in shared if facts), content)


def _pixel_sample(frame: Frame) -> str:
    """A digest of the end of a frame's file, where the pixels are; empty if they are blank."""
    with suppress(OSError), frame.path.open("rb") as file:
        file.seek(-min(frame.shape[0] * frame.shape[1], frame.stamp[0]), os.SEEK_END)
        end = file.read()
        if end.strip(end[-2:]):
            return digest(end)
    return ""


def _grid(frame: Frame) -> list[float]:
    return [round(value, 2) + 0.0 for value in frame.orientation + frame.pixel_mm]  # no -0.0


def _key(stack: Acquisition) -> str:
    first = stack.frames[0]  # of the earliest series, which files added to the scan seldom change
    series = first.study, *first.series_key
    return digest(series, first.image_type, first.shape, _grid(first), *stack.kind)


def _assemble(stack: Acquisition, damaged: int) -> Stack:
    if stack.doubt:
        raise DataError(stack.doubt)
    every = [*stack.frames, *(stack.navigator.frames if stack.navigator else ())]
    for frame in every:
        if frame.fault:
            raise DataError(f"{frame.path} {frame.fault}")
    if len({frame.patient for frame in every}) > 1:
        raise DataError(
            "each of its files names another patient, so it is not safe to join them: "
            "anonymise the scan again, with one ID for all its files"
        )
    check_size((len(stack.slices), max(map(len, stack.slices)), *stack.frames[0].shape))
    slices = list(map(without_copies, stack.slices))
    shape = (len(slices), max(map(len, slices)), *stack.frames[0].shape)
    affine, geometry_notes = _affine(stack)
    order = timeline(slices)
    sources, dtype, value_notes = _sources(slices, order.places)

    def by_frame(value: Callable[[Frame], Any], absent: Any) -> np.ndarray:
        grid = np.full(shape[:2], absent, object)
        for row, frames, places in zip(grid, slices, order.places, strict=True):
            row[places] = list(map(value, frames))
        return grid.astype(type(absent))

    valid, time = by_frame(lambda _: True, False), np.full(shape[:2], np.nan)
    for row, places, seconds in zip(time, order.places, order.seconds or (), strict=False):
        row[places] = seconds
    notes = [*stack.notes, *geometry_notes, *order.notes, *missing_notes(valid)]
    if copies := len(stack.frames) - valid.sum():
        notes.append(f"{copies} image(s) are there twice, and count once.")
    if damaged:
        notes.append(
            f"{damaged} damaged file(s) lie among this scan's: any frames in them are missing."
        )
    navigator = None
    if navigated := stack.navigator:
        place = by_frame(lambda frame: navigated.places.get(id(frame), np.nan), np.nan)
        navigator = _navigator(navigated.frames, place)
        notes.append(
            f"{len(navigated.frames):,} images of one place, between the others, are a navigator."
        )
        if navigator is None:
            notes.append(f"It is past the limit of {MAX_FRAMES:,} frames, and is not used.")
    return Stack(
        shape=shape,
        dtype=dtype,
        affine=affine,
        blocks=blocks_of(sources, shape[1:], dtype),
        valid=valid,
        time=time if order.seconds else None,
        instance=by_frame(lambda frame: concealed_uid(frame.uid), ""),
        thickness_mm=stack.frames[0].thickness_mm,
        navigator=navigator,
        notes=(*notes, *value_notes),
        fingerprint=digest(sorted((frame.uid, frame.stamp) for frame in every), damaged),
        touched=last_change(*{frame.path for frame in every}),
    )


def _sources(
    slices: list[list[Frame]], places: Sequence[Iterable[int]]
) -> tuple[list[list[Source]], np.dtype, list[str]]:
    """Where each frame's pixels are and how they are scaled; their type; and notes."""
    frames = [frame for own in slices for frame in own]
    stated = np.array([(*frame.rescale, frame.scale_slope or np.nan) for frame in frames])
    rescales, notes = on_one_scale(*stated.T)
    dtype = np.dtype("float32") if notes else np.result_type(*{frame.dtype for frame in frames})
    remaining = map(tuple, rescales.tolist())
    sources = [
        [
            Source(str(f.path), f.index, f.tile, next(remaining), int(at))
            for at, f in zip(where, own, strict=True)
        ]
        for own, where in zip(slices, places, strict=True)
    ]
    return sources, dtype, notes


def _navigator(frames: list[Frame], place: np.ndarray) -> Navigator | None:
    shape = (len(frames), *frames[0].shape)
    if shape[0] > MAX_FRAMES or math.prod(shape) > MAX_SLICE_PIXELS:
        return None
    sources, dtype, _ = _sources([frames], [range(shape[0])])
    (block,) = blocks_of(sources, shape, dtype)
    return Navigator(shape, dtype, _affine(Acquisition(frames[:1]))[0], place, block.load)


def _affine(stack: Acquisition) -> tuple[np.ndarray, list[str]]:
    """`[col, row, slice, 1]` to LPS mm, having checked that it puts every frame where it was."""
    first, positions = stack.frames[0], stack.positions
    directions = np.reshape(first.orientation, (2, 3))
    orthonormal = np.allclose(directions @ directions.T, np.eye(2), atol=_ORTHONORMAL)
    if not orthonormal or min(first.pixel_mm) <= 0:
        raise DataError(f"{first.path} has an impossible ImageOrientationPatient or PixelSpacing")

    notes = []
    if len({frame.placed for frame in stack.frames}) > 1:
        raise DataError(f"only some frames of {first.path} have a position: export it again")
    if not first.placed:
        notes.append(
            "Geometry is unknown: the frames have no positions, so they are taken as one slice, "
            "and the affine is a stand-in. Do not measure on it."
        )
    if len(positions) > 1:
        step = (positions[-1] - positions[0]) / (len(positions) - 1)
    else:
        step = stack.normal * (first.slice_mm or 1.0)
        if not first.slice_mm:
            notes.append("The only slice states no thickness; 1 mm stands in for it.")
    _check_even(stack, step)
    if (sideways := np.linalg.norm(np.cross(step, stack.normal))) > SAME_PLACE_MM:
        notes.append(f"Each slice lies {sideways:.2f} mm to the side of the last: a sheared grid.")
    if first.slice_mm and (apart := step @ stack.normal) > _SKIPPED_SLICE * first.slice_mm:
        notes.append(
            f"Slices are evenly {apart:.2f} mm apart, but their headers give a spacing or "
            f"thickness of {first.slice_mm:.2f} mm: slices between them may be missing."
        )

    affine = np.eye(4)
    row_mm, col_mm = first.pixel_mm
    affine[:3] = np.transpose([directions[0] * col_mm, directions[1] * row_mm, step, positions[0]])
    return affine, notes


def _check_even(stack: Acquisition, step: np.ndarray) -> None:
    expected = stack.positions[0] + np.arange(len(stack.slices))[:, None] * step
    if np.abs((stack.positions - expected) @ stack.normal).max() > SAME_PLACE_MM:
        steps = np.diff(stack.positions @ stack.normal)
        usual = np.sort(steps)[(len(steps) - 1) // 2]
        worst = int(np.abs(steps - usual).argmax())
        raise DataError(
            f"there is a gap or uneven step: slices {worst} and {worst + 1} are "
            f"{steps[worst]:.2f} mm apart, and others {usual:.2f} mm. Slices are never respaced: "
            "add the missing files, or import an evenly spaced run of slices"
        )
    for index, frames in enumerate(stack.slices):
        off = np.linalg.norm([frame.position for frame in frames] - expected[index], axis=1)
        if off.max() > IN_LINE_MM:
            raise DataError(
                f"{frames[off.argmax()].path}, in slice {index}, lies {off.max():.2f} mm out "
                "of line with the stack. Slices are never shifted: import only those that line up"
            )
