"""The result of a subject, from those of its stacks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import xarray as xr

from distalign.data.schema import Schema
from distalign.data.subject import LONE_STACK
from distalign.data.verdicts import worst
from distalign.engine.outcome import Outcome
from distalign.engine.recording import summary
from distalign.store.reading import tree_of
from distalign.store.writing import SubjectWriter

Figures = list[Any]  # one for each stack; None where it was not measured


def _greatest(figures: Figures) -> float | None:
    return None if None in figures else max(figures)


def _total(figures: Figures) -> int | None:
    return None if None in figures else sum(figures)


def _mean(figures: Figures) -> float | None:
    known = [one for one in figures if one is not None]
    return round(fmean(known), 3) if known else None


# The figures of `quality` in the cohort's table, and how a subject's follow from its stacks'.
FIGURES: dict[str, Callable[[Figures], float | None]] = {
    "error_mm": _greatest,
    "breath_mm": _mean,
    "period_s": _mean,
    "right_dome_mm": _mean,
    "left_dome_mm": _mean,
    "frames": _total,
    "frames_left_out": _total,
    "signal_correlation": _mean,
    "signal_offset_s": _mean,  # the stacks' times share one zero
}


def subject_outcome(
    schema: Schema,
    record: dict[str, Any],
    stacks: Mapping[str, xr.Dataset],
    writer: SubjectWriter | None,
    filled: tuple[str, ...] = (),
) -> Outcome:
    """Finish the subject's draft, in which tasks have `filled` some variables, or hand it back.

    A lone stack is the subject itself. Several become the children of a group that sums them up.
    """
    stacks = {
        name: one.assign_attrs(record, **({"stack": name} if name else {}))
        for name, one in stacks.items()
    }
    lone = stacks.get(LONE_STACK)
    attributes = _summed_up(schema, record, stacks) if lone is None else lone.attrs
    if writer is None:
        return summary(attributes, value=tree_of(attributes, stacks) if lone is None else lone)
    for name, result in stacks.items():
        writer.of_stack(name).finish(result, [one for one in filled if one in result])
    if lone is None:
        writer.mark(attributes)
    return summary(attributes)


def overall_quality(stacks: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The worst verdict of several stacks, all their reasons, and the table's figures."""
    return {
        "verdict": worst(one["verdict"] for one in stacks.values()),
        "reasons": [f"{name}: {why}" for name, one in stacks.items() for why in one["reasons"]],
        **{key: of([one.get(key) for one in stacks.values()]) for key, of in FIGURES.items()},
    }


def notes_of(stacks: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Those of several stacks, from their attributes."""
    return [f"{name}: {note}" for name, one in stacks.items() for note in one["notes"]]


def _summed_up(
    schema: Schema, record: dict[str, Any], stacks: Mapping[str, xr.Dataset]
) -> dict[str, Any]:
    each = "; ".join(f"{name}: {one.attrs['summary']}" for name, one in stacks.items())
    own: dict[str, Any] = {"stacks": list(stacks), "summary": f"{len(stacks)} stacks ({each})"}
    if judged := {k: one.attrs["quality"] for k, one in stacks.items() if "quality" in one.attrs}:
        own["quality"] = overall_quality(judged)
        own["notes"] = notes_of({name: one.attrs for name, one in stacks.items()})
    return schema.attributes(record | own, [])
