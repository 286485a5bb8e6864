"""A stacked subject as xarray, whether its pixels are in a store or made on demand."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from distalign.data.schema import placeholder
from distalign.data.stack import Stack
from distalign.engine.outcome import Outcome
from distalign.engine.recording import Record
from distalign.engine.thread_limits import single_threaded
from distalign.reporting.layers import picture_type
from distalign.stacking.solution import Solution
from distalign.store.writing import SubjectWriter
from distalign.verbs.stack.preview import Preview
from distalign.verbs.stack.schema import PROJECTIONS, RESULTS
from distalign.verbs.subject_result import subject_outcome

Pixels = dict[str, Any]  # NumPy or Dask arrays, by variable


def outcome_of(
    record: Record,
    stacks: Mapping[str, Stack],
    solutions: Sequence[Solution],
    pixels: Sequence[Pixels],
    writer: SubjectWriter | None,
) -> Outcome:
    """Build the result of each stack, and store them or hand them back."""
    results = dict(zip(stacks, map(_result, stacks.values(), solutions, pixels), strict=True))
    attributes = record.attributes(solution.checksums for solution in solutions)
    return subject_outcome(RESULTS, attributes, results, writer, ("volumes", *PROJECTIONS))


def _result(stack: Stack, solution: Solution, pixels: Pixels) -> xr.Dataset:
    """Pictures that are not among the `pixels` have been written already."""
    pictures = solution.volumes.pictures(stack.shape, stack.dtype)
    written = {name: placeholder(*form) for name, form in pictures.items()}
    volumes, slices = solution.variables["source"].shape
    made = "bins" if "bin" in solution.variables else "volumes"
    compensated = solution.volumes.compensate
    attributes = {
        "reference_slice": solution.reference,
        "cut": asdict(solution.cut),
        "previewed": asdict(_preview(solution, stack.shape)),
        "quality": solution.quality,
        "compensated": compensated,
        "summary": f"{volumes} {'motion-compensated ' * compensated}{made} of {slices} slices",
    }
    variables = written | pixels | stack.frame_variables() | solution.variables
    return RESULTS.dataset(variables, stack.attributes() | attributes)


def _preview(solution: Solution, shape: tuple[int, ...]) -> Preview:
    return Preview.of(solution.variables, solution.reference, shape[-2:])


def rendered_slice(solution: Solution, number: int, pixels: np.ndarray) -> tuple[Pixels, Pixels]:
    """Slice `number` of every picture, and of the small variables that are cut from them."""
    pictures, profiles = solution.render(number, pixels)
    valid = solution.variables["valid"][number]
    preview = _preview(solution, pixels.shape).of_slice(pictures["volumes"], pixels, valid)
    return pictures, profiles | {"preview": preview}


def lazy_pixels(stack: Stack, solution: Solution) -> Pixels:
    """Dask arrays. `volumes` has a chunk for each slice of each volume, which is made alone."""
    import dask.array as da  # which a run into a store need not wait for
    from dask import delayed

    renderers, rendered = [], []
    for block in stack.blocks:
        read = delayed(block.load, name="read", pure=False)()
        for place, number in enumerate(block.slices):
            renderer = delayed(single_threaded)(_renderer, solution, number, read[place])
            renderers.append(da.from_delayed(renderer, (1,), object))
            rendered.append(delayed(single_threaded)(_others, solution, number, read[place]))

    slices, frames, rows, cols = stack.shape
    count = len(solution.volumes.targets)
    along = rows if solution.cut.line == "col" else cols
    forms = solution.volumes.pictures(stack.shape, stack.dtype) | {
        "profile": ((slices, frames, along), stack.dtype),
        "volume_profile": ((slices, count, along), stack.dtype),
        "preview": (_preview(solution, stack.shape).shape, picture_type(stack.dtype)),
    }
    pixels = {
        name: da.stack([da.from_delayed(one[name], shape[1:], dtype) for one in rendered])
        for name, (shape, dtype) in forms.items()
        if name != "volumes"
    }
    pixels["volumes"] = da.blockwise(
        _picture,
        "vsrc",
        *(da.arange(count, chunks=1), "v"),
        *(da.concatenate(renderers), "s"),
        new_axes={"r": rows, "c": cols},
        align_arrays=False,
        meta=np.empty((0,) * 4, stack.dtype),
    )
    return pixels


def _renderer(solution: Solution, number: int, pixels: np.ndarray) -> np.ndarray:
    return np.array([solution.renderer(number, pixels)], object)


def _picture(volumes: np.ndarray, renderers: Sequence[Callable[..., np.ndarray]]) -> np.ndarray:
    return single_threaded(renderers[0], volumes)[:, None]


def _others(solution: Solution, number: int, pixels: np.ndarray) -> Pixels:
    pictures, small = rendered_slice(solution, number, pixels)
    return {name: one for name, one in (pictures | small).items() if name != "volumes"}
