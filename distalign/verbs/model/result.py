"""A modelled subject as xarray."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from distalign.breathing.state import BreathingState
from distalign.data.digests import checksum, digest
from distalign.data.stack import Stack
from distalign.data.subject import LONE_STACK
from distalign.engine.outcome import Outcome
from distalign.engine.recording import Record, summary
from distalign.modelling.model import Model
from distalign.stacking.bins import Bins, bin_centres
from distalign.stacking.solution import plan_volumes
from distalign.store.reading import tree_of
from distalign.store.writing import SubjectWriter
from distalign.verbs.model.quality import assess
from distalign.verbs.model.schema import MODELS, OF_THE_STATE
from distalign.verbs.subject_result import notes_of, overall_quality


def outcome_of(
    record: Record,
    stacks: Mapping[str, Stack],
    states: Sequence[BreathingState],
    bins: Sequence[Bins],
    model: Model,
    writer: SubjectWriter | None,
) -> Outcome:
    """Store the result or hand it back. Several stacks are children of the group that holds it."""
    known = record.attributes(state.checksums for state in states)
    variables = {}
    attributes: dict[str, dict[str, Any]] = {}
    for place, (name, stack) in enumerate(stacks.items()):
        state, own = states[place], model.coefficients[place]
        of_the_state = {key: getattr(state, key) for key in (*OF_THE_STATE, "valid")}
        variables[name] = (
            stack.frame_variables()
            | of_the_state
            | {"coefficient": own.astype("f4"), "bin": bins[place].of_frame}
        )
        acquired = {"shape": list(stack.shape), "quality": plan_volumes(state, stack).quality}
        acquired["shift_mm"] = model.shifts[place, ::-1].round(2).tolist()
        attributes[name] = known | stack.attributes() | acquired

    qualities = {name: own["quality"] for name, own in attributes.items()}
    size = " x ".join(map(str, model.grid.shape[::-1]))
    of_several = known | {"stacks": list(stacks), "notes": notes_of(attributes)}
    of_the_states = qualities.get(LONE_STACK) or overall_quality(qualities)
    whole = attributes.pop(LONE_STACK, of_several) | {
        "quality": assess(model, of_the_states, stacks.values()),
        "image_shape": list(model.grid.shape),
        "digest": digest(
            checksum(model.midposition), checksum(model.motion.modes), known["settings"]
        ),
        "summary": f"an image of {size} voxels of {model.grid.spacing:.2g} mm, and its motion",
    }
    arrays = {
        "midposition": model.midposition,
        "motion": np.ascontiguousarray(model.motion.modes[..., ::-1].transpose(3, 4, 0, 1, 2)),
        "residual": model.held_out.residual,
        **_of_the_bins(states, bins, model),
    }
    subject = MODELS.dataset(arrays | variables.pop(LONE_STACK, {}), whole)
    subject["midposition"].attrs["affine"] = model.grid.affine.tolist()
    for name in ("motion", "residual"):
        subject[name].attrs["affine"] = model.motion.grid.affine.tolist()
    children = {k: MODELS.dataset(variables[k], attributes[k] | {"stack": k}) for k in variables}
    return _handed_over(subject, children, writer)


def _of_the_bins(
    states: Sequence[BreathingState], bins: Sequence[Bins], model: Model
) -> dict[str, np.ndarray]:
    """Each bin is at the mean of its frames, of all stacks."""

    def joint(values: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([own[state.valid] for own, state in zip(values, states, strict=True)])

    sorting = replace(bins[0], of_frame=joint(own.of_frame for own in bins))
    amplitudes = joint(state.amplitude for state in states)
    coefficients, levels = bin_centres(sorting, joint(model.coefficients), amplitudes)
    return {
        "bin_coefficient": coefficients.astype("f4"),
        "volume_amplitude": levels,
        "volume_direction": sorting.direction.astype(np.int8),
    }


def _handed_over(
    subject: xr.Dataset, children: Mapping[str, xr.Dataset], writer: SubjectWriter | None
) -> Outcome:
    if writer is None:
        return summary(subject.attrs, value=tree_of(subject, children) if children else subject)
    for name, child in children.items():
        writer.of_stack(name).finish(child)
    writer.finish(subject)
    return summary(subject.attrs)
