"""Whether `align` knows when it is wrong: `python -m benchmarks.alignment_verdicts`.

Each seed draws a scene and, for a third of them, a fault. A broken alignment must not be `good`
for the dataset at fault, and a sound one should be `good` for all. With `--data`, real liver cines
(Gulamhussene et al., University of Magdeburg) and COIL-20 (Nene, Nayar and Murase) are among the
scenes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import distalign
from benchmarks.draws import seeds_and_data
from benchmarks.tables import show
from distalign.phantoms import pet_mr
from distalign.phantoms.breathing import Breathing, Breaths

Random = np.random.Generator


@dataclass(frozen=True)
class Case:
    """Datasets and how they are paired. A fault is always the last dataset's."""

    datasets: list[np.ndarray]
    times: list[np.ndarray] | None  # None if descriptors are to find the pairs
    by_time: bool = False  # or else by a table that is made from the times
    weights: list[float] | None = None
    share_paired: float = 1.0
    options: dict[str, Any] = field(default_factory=dict)

    def keywords(self) -> dict[str, Any]:
        if self.times is None or self.by_time:
            return {"times": self.times, "weights": self.weights, **self.options}
        pairs = {}
        for m, second in enumerate(self.times):
            for n, first in enumerate(self.times[:m]):
                apart = np.abs(first[:, None] - second)
                rows = np.flatnonzero(apart.min(axis=1) <= np.median(np.diff(second)) / 2)
                some = np.random.default_rng(0).permutation(rows)
                some = some[: round(self.share_paired * len(rows))]
                pairs[n, m] = np.c_[some, apart.argmin(axis=1)[some]]
        return {"pairs": pairs, "weights": self.weights, **self.options}


def view(state: np.ndarray, random: Random, noise: float, features: int = 32) -> np.ndarray:
    """A random curve through (sample, feature) space, for a state of about 0 to 1."""
    phases = state[:, None] * random.uniform(1, 4, features) + random.uniform(0, 7, features)
    return np.sin(phases) + noise * random.standard_normal(phases.shape)


def _breathing(random: Random) -> dict[str, Any]:
    kind = random.integers(5)
    return {
        "depth_mm": random.uniform(13, 22),
        "period_s": random.uniform(3.2, 5.5),
        "irregularity": random.uniform(0.4, 1.6),
        "symmetric": kind == 0,
        "dwell_at_inhale": kind == 1,
        "hysteresis": random.uniform(0, 1.5),
        "drift_mm": random.choice([0, 0, 4]),
        "deep_breaths": int(random.choice([0, 0, 2])),
    }


def pet(random: Random, counts: tuple[float, ...] = (2500, 5000, 20_000)) -> Case:
    scan = pet_mr(
        counts=random.choice(counts), seed=int(random.integers(2**31)), **_breathing(random)
    )
    return Case([scan.mr, scan.pet], scan.times, by_time=random.random() < 0.5)


def pet_with_slower_mr(random: Random) -> Case:
    case, step = pet(random, (5000, 20_000)), int(random.integers(2, 4))
    assert case.times
    times = [case.times[0][::step], case.times[1]]
    return Case([case.datasets[0][::step], case.datasets[1]], times, by_time=True)


def pet_with_weights(random: Random) -> Case:
    return replace(pet(random), weights=[float(random.choice([1, 10, 100])), 1])


def pet_with_decay(random: Random) -> Case:
    """The tracer loses up to 40% of its activity during the scan."""
    case = pet(random)
    left = random.uniform(0.6, 1) ** np.linspace(0, 1, len(case.datasets[-1]))
    return _with_last(case, random.binomial(case.datasets[-1].T, left).T)


def sensors(random: Random, count: int = 2) -> Case:
    """Sensors of one breath, each with its own rate, noise and number of channels."""
    breaths = Breaths(Breathing(**_breathing(random)), 200, random)
    times = [np.arange(random.uniform(0, 5), 200, random.uniform(0.1, 0.5)) for _ in range(count)]
    datasets = []
    for seconds in times:
        state, channels = breaths.depth(seconds) / 25, int(random.choice([1, 8, 32, 200]))
        if channels == 1:
            datasets.append(state + random.normal(0, 0.02, len(state)))
        else:
            datasets.append(
                view(state, random, random.uniform(0.005, 0.08) * channels**0.5, channels)
            )
    return Case(datasets, times, by_time=True)


def unordered(random: Random) -> Case:
    """Views of states that come in no order, of which a part is paired."""
    state = random.beta(*random.uniform(1, 3, 2), int(random.integers(100, 1000)))
    datasets = [view(state, random, random.uniform(0.02, 0.4)) for _ in range(2)]
    times = [np.arange(len(state), dtype=float)] * 2
    return Case(datasets, times, share_paired=random.uniform(0.5, 1))


def few_pairs(random: Random) -> Case:
    state = random.beta(1, 2, 300)
    datasets = [view(state, random, 0.03) for _ in range(2)]
    return Case(datasets, [np.arange(300.0)] * 2, share_paired=random.integers(12, 30) / 300)


def unpaired(random: Random) -> Case:
    """Skewed curves, whose two ends descriptors can tell apart."""
    sizes = random.integers(300, 900, 2)
    evens = [(np.arange(size) + random.random(size)) / size for size in sizes]
    states = [random.permutation(0.3 * own + 0.7 * own**3) for own in evens]
    return Case([view(own, random, random.uniform(0.01, 0.05)) for own in states], None)


def liver(data: Path, random: Random) -> Case:
    """The front half of a real cine, and counts drawn from its back half."""
    cine = np.load(random.choice(sorted(map(str, data.glob("liver_cine/*.npz")))))
    frames, seconds = cine["frames"][6:], cine["time_s"][6:]  # the first are not yet steady
    front, back = np.array_split(frames[:, ::2, ::2], 2, axis=2)[:: random.choice([-1, 1])]
    counts = random.poisson(back / back[0].sum() * random.choice([2e4, 1e5, 1e6]))
    seen = np.abs(np.arange(len(frames)) - random.integers(50, 400)) > 25
    return Case([front[seen], counts], [seconds[seen], seconds], by_time=random.random() < 0.5)


def coil(data: Path, random: Random) -> Case:
    images = np.load(data / "coil20/duck_cat_pig.npz")["images"] / 255
    clean, other = images[random.permutation(3)[:2]]
    noisy = other + random.uniform(0, 1) * random.standard_normal(other.shape)
    return Case([clean, noisy], [np.arange(72.0)] * 2, options={"neighbors": 4})


def _with_last(case: Case, samples: np.ndarray) -> Case:
    return replace(case, datasets=[*case.datasets[:-1], samples])


def _with_clock(case: Case, error: Callable[[np.ndarray], np.ndarray]) -> Case:
    """`error` gives the seconds that the last clock is off, from the share of the scan done."""
    assert case.times
    seconds = case.times[-1]
    wrong = seconds + error((seconds - seconds[0]) / np.ptp(seconds))
    return replace(case, times=[*case.times[:-1], wrong])


def shuffled(share: float, case: Case, random: Random) -> Case:
    order = np.arange(len(case.datasets[-1]))
    some = random.permutation(order)[: round(share * len(order))]
    order[some] = np.roll(some, 1)
    return _with_last(case, case.datasets[-1][order])


def clock_off(case: Case, random: Random) -> Case:
    seconds = random.choice([-1, 1]) * np.exp(random.uniform(np.log(0.6), np.log(20)))
    return _with_clock(case, lambda done: seconds + 0 * done)


def clock_jumps(case: Case, random: Random) -> Case:
    when, seconds = random.uniform(0.25, 0.75), random.uniform(0.7, 6)
    return _with_clock(case, lambda done: seconds * (done > when))


def clock_drifts(case: Case, random: Random) -> Case:
    when, seconds = random.choice([0, 0.5]), random.choice([-1, 1]) * random.uniform(2, 8)
    return _with_clock(case, lambda done: seconds * np.maximum(done - when, 0) / (1 - when))


def reversed_order(case: Case, _: Random) -> Case:
    return _with_last(case, case.datasets[-1][::-1])


def noise(case: Case, random: Random) -> Case:
    return _with_last(case, random.standard_normal(case.datasets[-1].shape))


def another_subject(case: Case, random: Random) -> Case:
    count = len(case.datasets[-1])
    assert case.times
    breaths = Breaths(Breathing(**_breathing(random)), np.ptp(case.times[-1]), random)
    return _with_last(case, view(breaths.depth(case.times[-1])[:count] / 25, random, 0.1))


def under_a_drift(case: Case, random: Random) -> Case:
    """A wrong clock or another subject, where a drift is the main variation of every dataset."""
    case = (clock_off, another_subject)[random.integers(2)](case, random)
    assert case.times
    datasets = []
    for samples, seconds in zip(case.datasets, case.times, strict=True):
        size = random.uniform(3, 10) * samples.std(axis=0) * random.normal(size=samples.shape[1:])
        datasets.append(samples + np.multiply.outer((seconds - seconds[0]) / np.ptp(seconds), size))
    return replace(case, datasets=datasets)


def another_shape(case: Case, random: Random) -> Case:
    """A skewed loop, sheet or cloud in place of a curve."""
    skewed = random.beta(1, 2.5, (len(case.datasets[-1]), 5))
    even = (np.arange(len(skewed)) + 0.5) / len(skewed)
    angle = 2 * np.pi * (0.3 * even + 0.7 * even**3)  # with a gap in it, a loop would be a curve
    shapes = [np.c_[np.cos(angle), np.sin(angle)], skewed[:, :2], skewed]
    points = shapes[random.integers(len(shapes))]
    return _with_last(case, points @ np.linalg.qr(random.normal(size=(32, points.shape[1])))[0].T)


Scene, Fault = Callable[[Random], Case], Callable[[Case, Random], Case]

ANY_PAIRS: dict[str, Fault] = {
    "all shuffled": partial(shuffled, 1),
    "half shuffled": partial(shuffled, 1 / 2),
    "a third shuffled": partial(shuffled, 1 / 3),
    "noise": noise,
}
IN_TIME: dict[str, Fault] = ANY_PAIRS | {
    "clock off": clock_off,
    "clock jumps": clock_jumps,
    "clock drifts": clock_drifts,
    "reversed": reversed_order,
    "another subject": another_subject,
    "under a drift": under_a_drift,
}


def scenes(data: Path | None) -> dict[str, tuple[Scene, dict[str, Fault]]]:
    """Each scene, and the faults that break it."""
    simulated: dict[str, tuple[Scene, dict[str, Fault]]] = {
        "PET-MR": (pet, IN_TIME),
        "PET-MR, 2500 counts": (partial(pet, counts=(2500,)), IN_TIME),
        "PET-MR, slower MR": (pet_with_slower_mr, IN_TIME),
        "PET-MR, decaying": (pet_with_decay, IN_TIME),
        "PET-MR, weights given": (pet_with_weights, IN_TIME),
        "two sensors": (sensors, IN_TIME),
        "three sensors": (partial(sensors, count=3), IN_TIME),
        "unordered views": (unordered, ANY_PAIRS | {"reversed": reversed_order}),
        # Of so few pairs, a partial shuffle may spoil none.
        "12 to 29 pairs": (few_pairs, {"all shuffled": partial(shuffled, 1), "noise": noise}),
        "descriptors": (unpaired, {"noise": noise, "another shape": another_shape}),
    }
    if data is None:
        return simulated
    # On a turntable, any lag or a reversal is as true a pairing as the first.
    real = {
        "liver cine": (partial(liver, data), IN_TIME),
        "COIL-20": (partial(coil, data), ANY_PAIRS),
    }
    return {**simulated, **real}


def drawn(seed: int, data: Path | None = None) -> tuple[str, str | None, Case]:
    """A scene's name, its fault's if it has one, and the case."""
    random, known = np.random.default_rng(seed), scenes(data)
    name = list(known)[seed // 3 % len(known)]
    scene, faults = known[name]
    if seed % 3:
        return name, None, scene(random)
    fault = str(random.choice(list(faults)))
    return name, fault, faults[fault](scene(random), random)


def main() -> None:
    seeds, data = seeds_and_data(__doc__, first=500_000, cases=288)
    sound: dict[str, Counter[str]] = {}
    broken: dict[str, Counter[str]] = {}
    bystanders: Counter[str] = Counter()
    for seed in seeds:
        scene, fault, case = drawn(seed, data)
        try:
            result = distalign.align(case.datasets, **case.keywords())
        except distalign.DataError as error:
            verdicts, reasons = ["failed"] * len(case.datasets), [str(error)]
        else:
            verdicts, reasons = result.verdicts, sum(result.doubts, [])  # noqa: RUF017
        worst = min(verdicts, key=("failed", "doubtful", "good").index)
        verdict = verdicts[-1] if fault else worst
        (broken if fault else sound).setdefault(fault or scene, Counter())[verdict] += 1
        if fault and len(verdicts) > 2:
            bystanders.update(verdicts[:-1])
        if (verdict == "good") == bool(fault):
            print(f"seed {seed}, {scene}, {fault or 'sound'}: {verdict} {reasons[:1]}", flush=True)
    for title, counts in (("sound", sound), ("broken", broken)):
        counts["all"] = sum(counts.values(), Counter())
        show([_row(title, name, own) for name, own in counts.items()])
    show([_row("beside a broken dataset", "sound datasets", bystanders)])


def _row(title: str, name: str, counts: Counter[str]) -> dict[str, Any]:
    return {title: name} | {verdict: counts[verdict] for verdict in ("good", "doubtful", "failed")}


if __name__ == "__main__":
    main()
