from functools import cache

import numpy as np
import pytest

import distalign
from benchmarks.population import kind, varied
from distalign.breathing import rank
from distalign.phantoms import torso

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")


def quality(timed=True, method="auto", **options):
    subject = torso(**{"slices": 12, "frames": 30, "size": 64, "seed": 31, **options}).dataset
    return distalign.stack(subject.drop_vars([] if timed else "time"), method=method).quality


@cache
def usual_quality():
    return quality()


def test_a_good_result_has_a_level_diaphragm():
    found = usual_quality()
    assert (found["verdict"], found["reasons"]) == ("good", [])
    assert found["diaphragm_correlation"] > 0.9
    assert found["smoothness"] > 0.9


def test_the_estimated_error_is_mostly_within_a_factor_of_two_of_the_true_one():
    ratios = []
    for seed in (seed for seed in range(3000, 3020) if kind(seed) == "clean"):
        options = varied(seed) | {"size": 64, "frames": 30}
        options["slices"] = 8 + options["slices"] // 4
        dropped = [] if options.pop("timed") else "time"
        phantom = torso(**options)
        result = distalign.stack(phantom.dataset.drop_vars(dropped))
        ratios.append(result.attrs["quality"]["error_mm"] / phantom.spread_mm(result["source"]))
    assert np.mean(np.abs(np.log2(ratios)) < 1) > 0.8
    assert 0.8 < np.median(ratios) < 1.5


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"protocol": "sequential", "frames": 8}, "hardly one breath"),
        ({"slices": 20, "period_s": 3.6, "irregularity": 0.3, "frames": 40}, "kept step"),
        ({"slices": 20, "period_s": 3.6, "irregularity": 0.3, "timed": False}, "mm apart"),
        ({"slices": 30, "period_s": 5.4, "irregularity": 0.4, "protocol": "odd-even"}, "mm apart"),
        (
            {"protocol": "sequential", "drift_mm": 40, "depth_mm": 6, "frames": 70, "timed": False},
            "drifts",
        ),
        ({"protocol": "sequential", "drift_mm": 40, "depth_mm": 5, "frames": 44}, "mm apart"),
        ({"depth_mm": 0, "heartbeat": 2, "orientation": "coronal", "slices": 24}, "heart's beat"),
    ],
)
def test_hopeless_scans_are_not_good_and_say_why(options, reason):
    found = quality(**options)
    assert found["verdict"] != "good"
    assert reason in " ".join(found["reasons"])


def test_with_no_motion_there_is_no_error_to_measure():
    found = quality(depth_mm=0, heartbeat=0)
    assert (found["verdict"], found["error_mm"]) == ("failed", None)
    assert "no motion" in found["reasons"][0]


def test_checks_that_could_not_be_made_are_listed():
    assert usual_quality()["not_checked"] == []
    found = quality(timed=False, orientation="axial")
    assert (found["period_s"], found["diaphragm_correlation"]) == (None, None)
    assert all(what in " ".join(found["not_checked"]) for what in ("the period", "the left dome"))


def test_mirrored_slices_are_named(monkeypatch):
    honest = rank.embed
    monkeypatch.setattr(
        rank, "embed", lambda slices: [1 - s if n < 6 else s for n, s in enumerate(honest(slices))]
    )
    found = quality(method="rank")
    assert found["verdict"] == "failed"
    assert found["diaphragm_correlation"] < -0.8
    assert set(found["mirrored_slices"]) <= set(range(6))
    assert len(found["mirrored_slices"]) >= 3


def test_a_failed_subject_sets_the_status_and_keeps_its_results(
    cli, subject, write_cohort, tmp_path
):
    noise = np.random.default_rng(0).normal(100, 5, subject["image"].shape)
    cohort = write_cohort({"noise": subject.assign(image=subject["image"].copy(data=noise))})
    for _ in range(2):
        status, out, _ = cli("stack", cohort, "-o", tmp_path / "results.zarr")
        assert (status, out[:13]) == (1, "noise: failed")
    assert (tmp_path / "results.zarr/noise/volumes").exists()
