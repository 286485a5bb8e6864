"""A verdict on a result, with its reasons in plain words.

It rests on the estimated error of the amplitudes. The other findings are faults that are not errors
of amplitude, or that would leave no trace in any data that could be held out.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from distalign.breathing.state import BreathingState, Joined
from distalign.data.verdicts import DOUBTFUL, FAILED, GOOD, VERDICTS, Finding
from distalign.screening.reasons import REPORTED, LeftOut
from distalign.stacking.error import error_mm
from distalign.stacking.measures import Measures

# Shares of a breath. The first lies between a tenth, which is good, and a fifth, which never is.
GOOD_ERROR, _FAILED_ERROR = 0.13, 0.2
# Empirical, from the verdicts on phantoms. `docs/quality.md` lists them.
_FAILED_BREATH_MM, _LEAST_BREATH_MM = 1, 3
_LEAST_COMPLETENESS, _MOST_SPOILT, _LEAST_SIGNAL_CORRELATION = 0.8, 0.25, 0.6
_LEAST_RIGHT_SHARE = 0.4  # of the left dome's motion
_MOST_CREEP, _FEW_BREATHS, _SEPARATED = 0.1, 1.25, 0.5


def assess(
    state: BreathingState, measures: Measures, volumes: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """The stored `quality`, of the volumes that have these variables."""
    error, completeness = error_mm(state, volumes["source"]), 1 - float(volumes["missing"].mean())
    findings = [*_of_the_scan(state), *_of_the_state(state, error), *_of_the_signal(state)]
    if "bin" in volumes and completeness < _LEAST_COMPLETENESS:
        reason = f"{1 - completeness:.0%} of the bins' slices were never seen; use fewer bins"
        findings.append((DOUBTFUL, reason))
    findings.sort(key=lambda finding: VERDICTS.index(finding[0]))

    scale, signal, share = state.scale, state.signal, state.variance_share
    counts = np.bincount(state.left_out.ravel(), minlength=len(LeftOut)).tolist()
    values = {
        "error_mm": error if _shows_motion(state) else None,
        "breath_mm": state.breath_mm,
        "period_s": state.period_s,
        "right_dome_mm": scale.breath_mm(scale.domes.right),
        "left_dome_mm": scale.breath_mm(scale.domes.left),
        "frames": sum(counts) - counts[LeftOut.ABSENT],
        "frames_left_out": sum(counts[why] for why in REPORTED),
        "left_out": {why.word: counts[why] for why in REPORTED if counts[why]},
        "movements": [movement.record() for movement in state.events.movements],
        "dead_slices": state.dead,
        "signal_correlation": signal.correlation if signal and signal.covered else None,
        "signal_offset_s": signal.offset_s if signal and signal.certain else None,
        "moving_slices": int((~state.still).sum()),
        "confidence": float(share @ np.nanmean(state.confidence, axis=1)),
        **asdict(measures),
        **asdict(state.diagnostics),
        "completeness": completeness,
    }
    in_time = state.linked and not state.navigator
    time = "links slices" if in_time else "gives direction" if state.timed else "not used"
    return {
        "verdict": findings[0][0] if findings else GOOD,
        "reasons": [reason for _, reason in findings],
        "not_checked": list(_not_checked(state, measures)),
        "motion": "head-foot" if scale.head_foot else "in-plane",
        "time": time,
        **(
            {}
            if state.navigator is None
            else {"navigator": "used" if state.navigator else "not used"}
        ),
        **({"shared_scale": state.joined} if state.joined else {}),
        **{name: round(v, 3) if isinstance(v, float) else v for name, v in values.items()},
    }


def _of_the_scan(state: BreathingState) -> Iterator[Finding]:
    events = state.events
    if not events.covered:
        moved = f"moved by {', and by '.join(map(str, events.movements))}"
        if all(movement.seen for movement in events.movements):
            yield FAILED, f"the patient {moved}, and no posture covers all slices"
        else:
            yield DOUBTFUL, f"neighbouring slices do not line up: the patient seems to have {moved}"
    if events.enhancement is not None:
        remedy = "exclude the frames of the uptake and before it"
        yield DOUBTFUL, f"the contrast changes during the scan, so volumes may mix it; {remedy}"
    if state.dead:
        yield DOUBTFUL, f"slice(s) {_listed(state.dead)} are blank or frozen inside the body"
    spoilt = np.isin(state.left_out, (LeftOut.ARTEFACT, LeftOut.BLANK)).sum()
    if (share := spoilt / (spoilt + state.valid.sum())) > _MOST_SPOILT:
        yield DOUBTFUL, f"{share:.0%} of the frames have artefacts, so some may have been missed"


def _shows_motion(state: BreathingState) -> bool:
    return bool((~state.still).sum() > 1 and state.breath_mm >= _FAILED_BREATH_MM)


def _of_the_state(state: BreathingState, error: float) -> Iterator[Finding]:
    signs = state.diagnostics
    if not _shows_motion(state):
        yield FAILED, "no motion stands out from the noise in two slices or more"
        return
    if state.breath_mm < _LEAST_BREATH_MM:
        yield DOUBTFUL, f"the motion is only {state.breath_mm:.1f} mm, and may not be breathing"
    if (share := error / state.breath_mm) > GOOD_ERROR:
        reason = f"the slices of a volume are about {error:.1f} mm apart, {share:.0%} of a breath"
        cause = next(_causes(state), "")
        # The estimate is made for breathing, and is too gloomy about a heart's single beat.
        failed = share > _FAILED_ERROR and state.scale.head_foot
        yield FAILED if failed else DOUBTFUL, reason + f": {cause}" * bool(cause)
    right, left = state.scale.domes.right, state.scale.domes.left
    if left is not None and (right or 0) < _LEAST_RIGHT_SHARE * left:
        yield DOUBTFUL, "mostly the left side moves, which may be the heart's beat in a held breath"
    if not (state.linked or state.scale.head_foot):
        yield DOUBTFUL, "nothing moves from head to foot to show which way each slice is going"
    if state.joined == Joined.CONTRARY:
        yield DOUBTFUL, "it inhales where another stack's pictures say that it exhales"
    if not state.linked and signs.creep > _MOST_CREEP:
        yield DOUBTFUL, "the amplitude drifts in every slice, so later slices may be shifted"


def _causes(state: BreathingState) -> Iterator[str]:
    """What may explain a large error, the likeliest first."""
    signs = state.diagnostics
    if signs.separation > _SEPARATED:
        yield "the embedding tells slices apart instead of breathing states"
    if signs.breaths_per_slice < _FEW_BREATHS:
        yield "each slice saw hardly one breath"
    if signs.mirrored_slices:
        yield f"slice(s) {_listed(signs.mirrored_slices)} exhale while the others inhale"
    if signs.lockstep > 1:
        yield "the scan seems to have kept step with the breath, so slices saw different parts"
    if state.still.mean() > 0.5:
        yield "most slices show more noise than motion"


def _of_the_signal(state: BreathingState) -> Iterator[Finding]:
    signal = state.signal
    if signal and not signal.certain and signal.correlation < _LEAST_SIGNAL_CORRELATION:
        yield DOUBTFUL, "the breathing signal fits the images at no offset; is it this scan's?"


def _not_checked(state: BreathingState, measures: Measures) -> Iterator[str]:
    """Each check that could not be made, and why."""
    domes = state.scale.domes
    if not _shows_motion(state):
        yield "the error: there is no motion to measure it by"
    if not state.events.screened:
        yield "artefacts, posture and contrast: the slices have too few frames"
    if domes.greater is None:
        yield "the diaphragm: no dome was found, so `breath_mm` is the motion of other anatomy"
    elif domes.right is None or domes.left is None:
        yield "each dome's excursion: the stack does not show both"
    if measures.diaphragm_correlation is None:
        yield "the left dome against the right: it needs sagittal slices with a clear edge in both"
    if measures.smoothness is None:
        yield "the diaphragm from slice to slice: no two neighbours show its edge clearly"
    if state.period_s is None:
        yield "the period: " + (
            "no rhythm stands out" if state.timed else "there are no usable times"
        )
    if state.navigator is False:
        yield "the navigator: it does not follow the slices or cover them all, so it was not used"
    if state.joined == Joined.BY_BREATHS:
        yield "its state against the other stacks': they do not show the same moving anatomy"
    if state.signal and not state.signal.certain:
        yield "the signal's offset: none stands out, so the signal was not used"


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers))
