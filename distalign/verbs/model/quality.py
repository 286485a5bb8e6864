"""A verdict on a model: that on each stack's breathing state, and its own findings."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from distalign.data.geometry import spacing
from distalign.data.stack import Stack
from distalign.data.verdicts import DOUBTFUL, FAILED, Finding, worst
from distalign.modelling.held_out import TISSUE
from distalign.modelling.model import Model
from distalign.motion.appearance import tissue_level

# Empirical, from phantoms, a real chest and two real livers. `docs/model.md` lists them.
_MOST_UNEXPLAINED, _FAILED_UNEXPLAINED, _MOST_FOLDED, _MOST_MISMATCH = 0.4, 0.8, 0.002, 0.08
_MOST_SHIFT_MM, _MOST_SPACING_MM = 5, 15


def assess(
    model: Model, of_the_states: Mapping[str, Any], stacks: Collection[Stack]
) -> dict[str, Any]:
    """The stored `quality`, from that which stacking would have."""
    folded, held_out = _folded(model), model.held_out
    findings = list(_findings(model, folded, stacks))
    verdicts = [of_the_states["verdict"], *(verdict for verdict, _ in findings)]
    unexplained = held_out.unexplained
    return {
        **of_the_states,
        "verdict": worst(verdicts),
        "reasons": [*of_the_states["reasons"], *(reason for _, reason in findings)],
        "unexplained": None if unexplained is None else round(unexplained, 3),
        "unexplained_by_slice": held_out.by_slice,
        "mismatch": round(held_out.mismatch, 3),
        "folded": round(folded, 5),
        "shift_mm": round(_shift_mm(model), 2),
    }


def _findings(model: Model, folded: float, stacks: Collection[Stack]) -> Iterator[Finding]:
    share = model.held_out.unexplained
    if share is None:
        yield DOUBTFUL, "the motion could not be checked: too few frames, or none that change"
    elif share > _MOST_UNEXPLAINED:
        reason = f"the model leaves {share:.0%} of the change in held-out frames unexplained"
        yield FAILED if share > _FAILED_UNEXPLAINED else DOUBTFUL, reason
    if (apart := min(spacing(stack.affine)[0] for stack in stacks)) > _MOST_SPACING_MM:
        yield DOUBTFUL, f"the slices are {apart:.0f} mm apart, so much of the image is interpolated"
    if folded > _MOST_FOLDED:
        yield DOUBTFUL, f"the motion folds {folded:.1%} of the tissue"
    if len(stacks) > 1 and model.held_out.mismatch > _MOST_MISMATCH:
        yield DOUBTFUL, "the stacks do not show one anatomy: they differ in posture or contrast"
    if (shift := _shift_mm(model)) > _MOST_SHIFT_MM:
        yield DOUBTFUL, f"the patient moved by {shift:.0f} mm between stacks"


def _shift_mm(model: Model) -> float:
    return float(np.linalg.norm(model.shifts, axis=1).max())


def _folded(model: Model) -> float:
    """The share of the tissue whose volume would vanish in an ordinary breath."""
    image = np.abs(model.grid.resampled(model.midposition, model.motion.grid))
    tissue = image >= TISSUE * tissue_level(image)
    return float((model.motion.least_jacobian()[tissue] <= 0).mean())
