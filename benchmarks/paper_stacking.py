"""Sections 3.2, 3.3 and 4: slice stacking, on eight phantom volunteers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import wilcoxon

import distalign
from benchmarks.accuracy import FIRST_SEED
from benchmarks.paper_figures import against_weight, figure
from benchmarks.tables import show
from distalign.phantoms import Dropouts, Phantom, Spikes, torso
from distalign.phantoms.scoring import squared_differences

Setting = tuple[str, float]  # the method, and C

VOLUNTEERS = dict.fromkeys("ABCD", "gated") | dict.fromkeys("EFGH", "interleaved")
PROPOSED: Setting = ("wks", 2)
COMPARED: tuple[Setting, ...] = (
    *((method, c) for method in ("rw", "hks", "wks") for c in (1, 2)),
    ("auto", 2),
)
MAX_WEIGHTS = (1, 1.5, 2, 4, 10, 100)


@dataclass(frozen=True)
class Stacked:
    """What the figures need of one volunteer, stacked with one setting."""

    state: np.ndarray  # (slice, frame, component)
    weight: np.ndarray  # (slice,)
    errors: np.ndarray  # (frame,)
    diaphragm_correlation: float | None


Cohort = dict[str, dict[Setting, Stacked]]


def redraw(folder: Path) -> None:
    """Figs. 5, 6, 7 and 11, and Table 1."""
    cohort: Cohort = {}
    imperfect: Cohort = {}
    by_weight = [("wks", c) for c in MAX_WEIGHTS]
    for number, (name, protocol) in enumerate(VOLUNTEERS.items()):
        scan = partial(torso, 24, 40, 96, seed=FIRST_SEED + number, protocol=protocol)
        cohort[name] = _stacked(phantom := scan(), [*COMPARED, *by_weight])
        spoilt = scan(noise=0.2, deep_breaths=1, mishaps=[Spikes(), Dropouts()])
        imperfect[name] = _stacked(spoilt, by_weight)
    _weights_and_embedding(cohort[name][PROPOSED], phantom, name, folder)
    _errors_by_method(cohort, folder)
    _errors_by_weight(cohort, imperfect, folder)
    _diaphragm_table(cohort)


def _stacked(phantom: Phantom, settings: list[Setting]) -> dict[Setting, Stacked]:
    costs, done = _costs(phantom), {}
    for method, c in dict.fromkeys(settings):
        result = distalign.stack(phantom.dataset, method=method, max_weight=c)
        state = result["state"].values
        done[method, c] = Stacked(
            state,
            result["weight"].values,
            _volume_errors(state, phantom.references, costs),
            result.attrs["quality"]["diaphragm_correlation"],
        )
    return done


def _costs(phantom: Phantom) -> np.ndarray:
    """(slice, reference, i, j): frame j's squared error at the instant of the reference's i."""
    instants = phantom.time[phantom.references]
    return np.array(
        [
            squared_differences(
                phantom.render(number, instants), phantom.render(number, own)
            ).reshape(*instants.shape, -1)
            for number, own in enumerate(phantom.time)
        ]
    )


def _volume_errors(state: np.ndarray, references: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Section 3.2: each (frame,) volume's mean squared error, as a median over reference slices."""
    apart = np.array([[cdist(state[n], own) for n in references] for own in state])
    nearest = np.nan_to_num(apart, nan=np.inf).argmin(axis=-1)
    chosen = np.take_along_axis(costs, nearest[..., None], axis=-1)[..., 0].mean(axis=0)
    return np.nanmedian(np.where(np.isnan(state[references, :, 0]), np.nan, chosen), axis=0)


def _weights_and_embedding(stacked: Stacked, phantom: Phantom, name: str, folder: Path) -> None:
    with figure(folder, 5, f"weights from motion, volunteer {name}") as axes:
        left_mm = (phantom.affine[0, 2] * np.arange(len(stacked.weight))) + phantom.affine[0, 3]
        axes.plot(left_mm, stacked.weight, "o-")
        axes.set(xlabel="sagittal slice, mm from the volunteer's right to left", ylabel="weight")
    with figure(folder, 6, f"weighted WKS embedding, volunteer {name}") as axes:
        points = axes.scatter(*stacked.state.reshape(-1, 2).T, c=phantom.depth.ravel(), s=6)
        axes.figure.colorbar(points, label="true depth, mm")
        axes.set(xlabel="component 1", ylabel="component 2")


def _errors_by_method(cohort: Cohort, folder: Path) -> None:
    errors = {one: np.array([own[one].errors for own in cohort.values()]) for one in COMPARED}
    with figure(folder, 7, "error of each stacked volume") as axes:
        axes.boxplot(
            [own.ravel() for own in errors.values()],
            tick_labels=[_label(one).replace(", ", "\n") for one in errors],
            sym=".",
        )
        axes.set(yscale="log", ylabel="mean squared error")
    rows = []
    for setting, own in errors.items():
        gain = own - errors[PROPOSED]
        # One volunteer's volumes are not independent, so the paper's test flatters any difference.
        means = gain.mean(axis=1)
        cells = {
            "weighted WKS is better in": f"{(means > 0).sum()} of {len(means)}",
            "p, by volume": _p(gain.ravel()),
            "p, by volunteer": _p(means),
        }
        rows.append(
            {"Fig. 7": _label(setting), "median": float(np.median(own)), "mean": float(own.mean())}
            | (dict.fromkeys(cells, "") if setting == PROPOSED else cells)
        )
    show(rows, digits=1)


def _errors_by_weight(cohort: Cohort, imperfect: Cohort, folder: Path) -> None:
    with figure(folder, 11, "WKS error against the greatest weight") as axes:
        against_weight(axes, MAX_WEIGHTS, _relative(cohort), "relative error")
        axes.legend()
    rows = []
    for name, own in (("clean scans", cohort), ("imperfect scans", imperfect)):
        errors = dict(zip(map(str, MAX_WEIGHTS), _relative(own).mean(axis=0), strict=True))
        rows.append({"Fig. 11: relative error at C": name, **errors})
    show(rows, digits=3)


def _relative(cohort: Cohort) -> np.ndarray:
    """(volunteer, weight) mean error, over that with no weighting."""
    means = np.array(
        [[own["wks", c].errors.mean() for c in MAX_WEIGHTS] for own in cohort.values()]
    )
    return means.astype(float) / means[:, :1]


def _diaphragm_table(cohort: Cohort) -> None:
    found = [[own[one].diaphragm_correlation for one in COMPARED] for own in cohort.values()]
    values = np.array(found, float)  # NaN where no diaphragm was found
    names = [f"{name}, {protocol}" for name, protocol in VOLUNTEERS.items()]
    show(
        [
            {"Table 1": name, **dict(zip(map(_label, COMPARED), row, strict=True))}
            for name, row in zip([*names, "mean"], [*values, values.mean(axis=0)], strict=True)
        ],
        digits=3,
    )


def _label(setting: Setting) -> str:
    method, c = setting
    return method if method == "auto" else f"{method}, C = {c:g}"


def _p(differences: np.ndarray) -> str:
    """Of the two-tailed Wilcoxon signed-rank test."""
    p = wilcoxon(differences.astype(float)).pvalue if differences.any() else 1
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
