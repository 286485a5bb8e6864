"""Turn the frames of each acquisition into a scan."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from distalign.errors import DataError
from distalign.formats.dicom.clock import timeline
from distalign.formats.dicom.grouping import SAME_PLACE_MM, Stack, acquisitions
from distalign.formats.dicom.headers import Frame
from distalign.formats.dicom.pixels import UNSCALED, SliceLoader
from distalign.formats.dicom.selection import grouped, select
from distalign.formats.found import Found, LeftOut
from distalign.scan import Block, Scan, check_size, digest


def find_scans(frames: list[Frame]) -> tuple[list[Found], list[LeftOut]]:
    """The scans that these frames make, and the files that are part of none."""
    wanted, unwanted = select(frames)
    stacks, strays = acquisitions(wanted)
    stacks.sort(key=lambda stack: (stack.frames[0].series_number or 0, _key(stack)))
    return [_found(stack) for stack in stacks], unwanted + strays


def _found(stack: Stack) -> Found:
    where = Path(os.path.commonpath(list({frame.path.parent for frame in stack.frames})))
    scan: Scan | DataError
    try:
        scan = _assemble(stack)
    except DataError as error:
        scan = DataError(f"{where}: {error}")
    return Found(None, where, _key(stack), scan)


def _key(stack: Stack) -> str:
    first = stack.frames[0]  # of the earliest series, which files added to the scan seldom change
    grid = [round(value, 2) + 0.0 for value in first.orientation + first.pixel_mm]  # no -0.0
    series = first.study, first.series, first.series_number
    return digest(series, first.image_type, first.shape, grid)


def _assemble(stack: Stack) -> Scan:
    if stack.doubt:
        raise DataError(stack.doubt)
    for frame in stack.frames:
        if frame.fault:
            raise DataError(f"{frame.path} {frame.fault}")
    slices = stack.slices
    shape = (len(slices), max(map(len, slices)), *stack.frames[0].shape)
    check_size(shape)
    affine, geometry_notes = _affine(stack)
    order = timeline(slices)

    rescaled = any(frame.rescale != UNSCALED for frame in stack.frames)
    dtype = np.dtype("float32") if rescaled else np.result_type(*{f.dtype for f in stack.frames})
    valid = np.zeros(shape[:2], bool)
    time = np.full(shape[:2], np.nan)
    instance = np.full(shape[:2], "", object)
    blocks = []
    for index, (frames, places) in enumerate(zip(slices, order.places, strict=True)):
        valid[index, places] = True
        instance[index, places] = [frame.uid for frame in frames]
        if order.seconds:
            time[index, places] = order.seconds[index]
        files = tuple((int(i), str(f.path), f.rescale) for i, f in zip(places, frames, strict=True))
        blocks.append(Block(range(index, index + 1), SliceLoader(shape[1:], dtype, files)))

    notes = [*stack.notes, *geometry_notes, *order.notes, *_missing(valid)]
    if rescaled:
        notes.append("Values are rescaled by each frame's own slope and intercept.")
    return Scan(
        shape=shape,
        dtype=dtype,
        affine=affine,
        blocks=blocks,
        valid=valid,
        time=time if order.seconds else None,
        instance=instance.astype(str),
        notes=tuple(notes),
        fingerprint=digest(sorted((frame.uid, frame.stamp) for frame in stack.frames)),
    )


def _affine(stack: Stack) -> tuple[np.ndarray, list[str]]:
    """`[col, row, slice, 1]` to LPS mm, having checked that it puts every frame where it was."""
    first, positions = stack.frames[0], stack.positions
    directions = np.reshape(first.orientation, (2, 3))
    if not np.allclose(directions @ directions.T, np.eye(2), atol=0.01) or min(first.pixel_mm) <= 0:
        raise DataError(f"{first.path} has an impossible ImageOrientationPatient or PixelSpacing")

    notes = []
    if len(positions) > 1:
        step = (positions[-1] - positions[0]) / (len(positions) - 1)
    else:
        step = stack.normal * (first.slice_mm or 1.0)
        if not first.slice_mm:
            notes.append("The only slice states no thickness; 1 mm stands in for it.")
    _check_even(stack, step)
    if (sideways := np.linalg.norm(np.cross(step, stack.normal))) > SAME_PLACE_MM:
        notes.append(f"Each slice lies {sideways:.2f} mm to the side of the last: a sheared grid.")
    if first.slice_mm and (apart := step @ stack.normal) > 1.9 * first.slice_mm:
        notes.append(
            f"Slices are evenly {apart:.2f} mm apart, but their headers give a spacing or "
            f"thickness of {first.slice_mm:.2f} mm: slices between them may be missing."
        )

    affine = np.eye(4)
    row_mm, col_mm = first.pixel_mm
    affine[:3] = np.transpose([directions[0] * col_mm, directions[1] * row_mm, step, positions[0]])
    return affine, notes


def _check_even(stack: Stack, step: np.ndarray) -> None:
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
        if off.max() > 2 * SAME_PLACE_MM:
            raise DataError(
                f"{frames[off.argmax()].path.name}, in slice {index}, lies {off.max():.2f} mm out "
                "of line with the stack. Slices are never shifted: import only those that line up"
            )


def _missing(valid: np.ndarray) -> list[str]:
    short = np.flatnonzero(~valid.all(axis=1))
    return [
        f"Missing from slice {_runs(np.array(alike))}: frame "
        f"{_runs(np.flatnonzero(~valid[alike[0]]))} of {valid.shape[1]}, counting from 0."
        for alike in grouped(short, lambda index: valid[index].tobytes())
    ]


def _runs(numbers: np.ndarray) -> str:
    """As in "2, 5-9"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
