import csv

import dask.array
import numpy as np
import pytest
import xarray as xr
from scipy.stats import spearmanr

import distalign
from benchmarks.volunteers import volunteer
from distalign.cluster.connect import local_cluster
from distalign.errors import DataError
from distalign.verbs.align import plan, tasks

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")

DEPTH = np.random.default_rng(0).random(120) ** 2


def view(shape, seed, noise=0.02):
    rng = np.random.default_rng(seed)
    waves = np.sin(
        DEPTH[:, None] * rng.normal(0, 1.5, np.prod(shape)) + rng.uniform(0, 6, np.prod(shape))
    )
    return (waves + rng.normal(0, noise, waves.shape)).reshape(-1, *shape)


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "=mr.npy", view((4, 5), 1)[:100])
    xr.Dataset({"counts": (("t", "bin"), view((30,), 2, 0.3))}).to_zarr(
        tmp_path / "pet.zarr", consolidated=False
    )
    return tmp_path / "=mr.npy", tmp_path / "pet.zarr"


def test_any_kind_of_array_will_do():
    plain = [view((4, 5), 1), view((30,), 2), view((2, 3, 4), 3)]
    mixed = [plain[0], dask.array.from_array(plain[1], 40), xr.DataArray(plain[2])]
    first, second = (distalign.align(one, pairs="paired") for one in (plain, mixed))
    np.testing.assert_allclose(first.embeddings, second.embeddings)
    assert all(abs(spearmanr(own[:, 0], DEPTH)[0]) > 0.97 for own in first.embeddings)
    placed = first.place(1, view((30,), 2)[:9])
    np.testing.assert_allclose(placed[:, 0], first.embeddings[1][:9, 0], atol=0.3)
    with pytest.raises(distalign.DataError, match="new samples"):
        first.place(1, plain[0])


def test_files_give_a_store_a_table_and_a_plot(cli, files, page, tmp_path):
    command = ("align", *files, "-o", tmp_path / "out.zarr", "--pairs", "paired")
    status, out, _ = cli(*command)
    assert (status, "120 samples, 100 linked" in out) == (0, True)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert {row["dataset"] for row in rows} == {"'=mr", "pet"}
    gap = [float(row["component_1"]) for row in rows if row["paired"] == "0"]
    assert abs(np.corrcoef(gap, DEPTH[100:])[0, 1]) > 0.9
    stored = xr.open_datatree(tmp_path / "out.zarr", consolidated=False).load()
    np.testing.assert_allclose(stored["pet"]["embedding"][100:, 0], gap, rtol=1e-5)
    page.goto((tmp_path / "out.html").as_uri())
    assert page.locator("h3").all_inner_texts() == ["Signal", "Held-out error", "Common space"]

    assert cli(*command)[1].count("earlier run") == 2
    assert cli(*command, "--weights", 2, 1)[0] == 2
    with local_cluster(1) as client:
        assert cli(*command, "--overwrite", "--scheduler", client.scheduler.address)[0] == 0
    xr.testing.assert_identical(xr.open_datatree(tmp_path / "out.zarr", consolidated=False), stored)
    np.save(files[0], view((4, 5), 1)[:90])
    assert "90 linked" in cli(*command)[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--weights", 1), "1 weights for 2"),
        (("--weights", 1, 0), "above 0"),
        (("--pairs", "breathing"), "needs a results store"),
    ],
)
def test_wrong_use(cli, files, tmp_path, options, message):
    status, _, err = cli("align", *files, "-o", tmp_path / "out.zarr", *options)
    assert (status, message in err) == (2, True)


def test_volunteers_share_one_rising_coordinate(cli, tmp_path):
    phantoms = {f"v{seed}": volunteer(seed) for seed in range(5)}
    subjects = {name: one.dataset for name, one in phantoms.items()}
    noise = np.random.default_rng(0).normal(size=subjects["v0"]["image"].shape)
    subjects["flat"] = subjects["v0"].assign(image=subjects["v0"]["image"].copy(data=noise))
    stacked = distalign.stack(subjects, tmp_path / "results.zarr")
    status, _, err = cli("align", tmp_path / "results.zarr", "-o", tmp_path / "aligned.zarr")
    assert (status, "flat: error: its stacking failed" in err) == (1, True)
    aligned = xr.open_datatree(tmp_path / "aligned.zarr", consolidated=False)
    for name, phantom in phantoms.items():
        depth = phantom.depth[stacked[name].attrs["reference_slice"]]
        assert spearmanr(aligned[name]["embedding"][:, 0], depth)[0] > 0.93
        shallow, deep = aligned[name]["volume_at"].values[[2, 8]]
        assert (depth < depth[shallow]).mean() < 0.4 < 0.6 < (depth < depth[deep]).mean()
    with pytest.warns(UserWarning, match="flat is left out"):
        in_memory = distalign.align(stacked)
    np.testing.assert_allclose(
        in_memory.embeddings[0], aligned[in_memory.names[0]]["embedding"], atol=1e-4
    )


@pytest.fixture(scope="module")
def three():
    stacked = distalign.stack({f"v{seed}": volunteer(seed).dataset for seed in range(3)})
    results = {
        name: xr.Dataset(stacked[name].data_vars, attrs=stacked[name].attrs) for name in stacked
    }
    results["v2"].attrs["quality"] = {"verdict": "doubtful", "reasons": ["it coughed"]}
    return results


def test_a_volunteers_own_doubts_are_handed_back(three):
    assert "it coughed" in distalign.align(three).doubts[2]


def test_weights_and_doubts_stay_with_their_names_when_one_fails_late(three, monkeypatch):
    whole, variables = distalign.align(three), tasks.volunteer_variables

    def failing(load, *rest):
        if load()["state"].equals(three["v0"]["state"]):
            raise DataError("it is damaged")
        return variables(load, *rest)

    monkeypatch.setattr(tasks, "volunteer_variables", failing)
    with pytest.warns(UserWarning, match="v0 is left out"):
        rest = distalign.align(three)
    assert (rest.names, rest.doubts) == (["v1", "v2"], whole.doubts[1:])
    np.testing.assert_array_equal(rest.weights, whole.weights[1:])


def test_a_run_that_stored_nothing_does_not_block_the_next_table(cli, files, tmp_path, monkeypatch):
    def failing(*_):
        raise DataError("it cannot be written")

    command = ("align", *files, "-o", tmp_path / "aligned.zarr")
    with monkeypatch.context() as patch:
        patch.setattr(plan, "_draft", failing)
        assert cli(*command)[0] == 1
    cli(*command)
    assert len((tmp_path / "aligned.csv").read_text().splitlines()) > 100
