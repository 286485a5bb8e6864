"""A modelled subject as xarray."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from distalign.breathing.state import BreathingState
from distalign.data.stack import Stack
from distalign.data.subject import LONE_STACK
from distalign.engine.outcome import Outcome
from distalign.engine.recording import Record, summary
from distalign.modelling.fit import Model
from distalign.stacking.solution import plan_volumes
from distalign.store.reading import tree_of
from distalign.store.writing import SubjectWriter
from distalign.verbs.model.preview import preview
from distalign.verbs.model.quality import assess
from distalign.verbs.model.schema import MODELS, OF_THE_STATE
from distalign.verbs.subject_result import overall_quality


def outcome_of(
    record: Record,
    stacks: Mapping[str, Stack],
    states: Sequence[BreathingState],
    model: Model,
    writer: SubjectWriter | None,
) -> Outcome:
    """Store the result or hand it back. Several stacks are children of the group that holds it."""
    known = record.attributes(state.checksums for state in states)
    variables = {}
    attributes: dict[str, dict[str, Any]] = {}
    for (name, stack), state, own in zip(stacks.items(), states, model.coefficients, strict=True):
        of_the_state = {key: getattr(state, key) for key in (*OF_THE_STATE, "valid")}
        variables[name] = stack.frame_variables() | of_the_state | {"coefficient": own.astype("f4")}
        acquired = {"shape": list(stack.shape), "quality": plan_volumes(state, stack).quality}
        attributes[name] = known | stack.attributes() | acquired

    qualities = {name: own["quality"] for name, own in attributes.items()}
    pictures, side_mm = preview(model)
    size = " x ".join(map(str, model.grid.shape[::-1]))
    whole = attributes.pop(LONE_STACK, known | {"stacks": list(stacks), "notes": []}) | {
        "quality": assess(
            model, qualities.get(LONE_STACK) or overall_quality(qualities), len(stacks)
        ),
        "preview_mm": side_mm,
        "summary": f"an image of {size} voxels of {model.grid.spacing:.2g} mm, and its motion",
    }
    arrays = {
        "midposition": model.midposition,
        "motion": np.ascontiguousarray(model.motion.modes[..., ::-1].transpose(3, 4, 0, 1, 2)),
        "preview": pictures,
    }
    subject = MODELS.dataset(arrays | variables.pop(LONE_STACK, {}), whole)
    subject["midposition"].attrs["affine"] = model.grid.affine.tolist()
    subject["motion"].attrs["affine"] = model.motion.grid.affine.tolist()
    children = {k: MODELS.dataset(variables[k], attributes[k] | {"stack": k}) for k in variables}
    return _handed_over(subject, children, writer)


def _handed_over(
    subject: xr.Dataset, children: Mapping[str, xr.Dataset], writer: SubjectWriter | None
) -> Outcome:
    if writer is None:
        return summary(subject.attrs, value=tree_of(subject, children) if children else subject)
    for name, child in children.items():
        writer.of_stack(name).finish(child)
    writer.finish(subject)
    return summary(subject.attrs)
