import csv
import json

import dask.array
import nibabel as nib
import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect
from scipy.stats import spearmanr

import distalign
from benchmarks.volunteers import volunteer
from distalign.cluster.connect import local_cluster
from distalign.cluster.form import read
from distalign.cluster.roots import Roots
from distalign.data.geometry import LPS_TO_RAS
from distalign.errors import DataError
from distalign.phantoms import pet_mr
from distalign.verbs.align import plan, tasks
from tests.forking import forked_workers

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
    page.goto((tmp_path / "out.html").as_uri() + "#subject=pet")
    expect(page.locator("h3")).to_have_text(["Signal", "Held-out error", "Common space"])

    assert cli(*command)[1].count("earlier run") == 2
    assert cli(*command, "--weights", 2, 1)[0] == 2
    with forked_workers(), local_cluster(1) as client:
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


def save_clock(path, seconds):
    start = np.datetime64("2019-07-23T23:59:41.000")
    stamps = start + np.rint(1000 * seconds).astype("m8[ms]")
    path.write_text("\n".join(["AcquisitionTime", *map(str, stamps)]))


@pytest.fixture(scope="module")
def scan():
    return pet_mr(120, 30, counts=20_000, seed=4, dwell_at_inhale=True)


@pytest.fixture
def timed(scan, tmp_path):
    """A command that pairs an MR in NIfTI with a PET by their clocks."""
    # With its contrast inverted, only the affine can tell which way is inhaling.
    nib.save(
        nib.Nifti1Image(-scan.mr.T.astype("f4"), LPS_TO_RAS @ scan.affine), tmp_path / "mr.nii"
    )
    np.save(tmp_path / "pet.npy", scan.pet)
    for name, seconds in zip(("mr", "pet"), scan.times, strict=True):
        save_clock(tmp_path / f"{name}-clock.csv", seconds)
    return "align mr.nii pet.npy --times mr-clock.csv pet-clock.csv --bins 4"


def test_times_give_gates_and_a_wrong_clock_is_noticed_on_resuming(
    run, timed, scan, page, tmp_path
):
    status, said = run(f"{timed} -o out.zarr")
    assert (status, "in mr, the organs then move towards the feet" in said) == (0, True)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))[120:]
    assert [int(row["sample"]) for row in rows if row["paired"] == "0"] == scan.gap.tolist()
    np.testing.assert_allclose([float(row["time_s"]) for row in rows], 0.64 * np.arange(150))
    assert spearmanr([int(row["gate"]) for row in rows], scan.depth)[0] < -0.85
    records = "".join(path.read_text() for path in tmp_path.glob("out.zarr/**/zarr.json"))
    assert not any(word in records for word in ("2019", "23:59", "-clock", tmp_path.name))
    assert run(f"{timed} -o out.zarr")[1].count("earlier run") == 2

    save_clock(tmp_path / "pet-clock.csv", scan.times[1] + 1.9)
    status, said = run(f"{timed} -o out.zarr")
    assert (status, "at a lag of +3 samples (+1.9 s)" in said) == (1, True)
    quality = json.loads((tmp_path / "out.zarr/pet/zarr.json").read_text())["attributes"]["quality"]
    assert (quality["verdict"], quality["lag_samples"], quality["lag_s"]) == ("failed", 3, 1.9)
    page.goto((tmp_path / "out.html").as_uri() + "#subject=pet")
    expect(page.locator("h3")).to_contain_text(["Held-out error", "Gates"])
    expect(page.locator(".figures")).to_contain_text("1.9 s")


def test_times_that_cannot_be_used(run, timed, scan, tmp_path):
    before = (tmp_path / "pet-clock.csv").read_bytes()
    for line, message in [
        (f"{timed} -o pet-clock.zarr", "would change its input"),
        (f"{timed} -o out.zarr --pairs paired", "not both"),
        ("align mr.nii pet.npy -o out.zarr --times mr-clock.csv", "times for 1 of 2"),
    ]:
        status, said = run(line)
        assert (status, message in said) == (2, True)
    assert (tmp_path / "pet-clock.csv").read_bytes() == before
    save_clock(tmp_path / "pet-clock.csv", scan.times[1][1:])
    assert "150 samples but 149 times" in run(f"{timed} -o out.zarr")[1]
    np.savetxt(tmp_path / "pet-clock.csv", scan.times[1] + 1, header="0", comments="")
    np.savetxt(tmp_path / "s.txt", scan.times[0] + 1)
    said = run("align mr.nii pet.npy -o out.zarr --times s.txt pet-clock.csv")[1]
    assert "no heading that is a number" in said
    save_clock(tmp_path / "pet-clock.csv", scan.times[1] + 600)
    status, said = run(f"{timed} -o out.zarr")
    assert (status, "do not overlap" in said, "600 s later" in said) == (2, True, True)


def test_the_jobs_page_takes_times(timed, tmp_path):
    fields = {"command": "align", "input": "mr.nii\npet.npy", "output": "out.zarr", "set.bins": "4"}
    roots = Roots.of([str(tmp_path)], tmp_path.with_name("records"))
    order = read(fields | {"set.times": "mr-clock.csv\npet-clock.csv"}).checked(roots)
    assert order.values["times"] == [str(tmp_path / f"{one}-clock.csv") for one in ("mr", "pet")]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Three phantoms, and their results beside those of one that shows only noise."""
    phantoms = {f"v{seed}": volunteer(seed) for seed in range(3)}
    subjects = {name: one.dataset for name, one in phantoms.items()}
    small = subjects["v0"].isel(slice=slice(4))
    noise = np.random.default_rng(0).normal(size=small["image"].shape)
    subjects["flat"] = small.assign(image=small["image"].copy(data=noise))
    store = tmp_path_factory.mktemp("cohort") / "results.zarr"
    return phantoms, store, distalign.stack(subjects, store)


def test_volunteers_share_one_rising_coordinate(cohort, cli, tmp_path):
    phantoms, store, stacked = cohort
    status, _, err = cli("align", store, "-o", tmp_path / "aligned.zarr")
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
def three(cohort):
    phantoms, _, stacked = cohort
    results = {
        name: xr.Dataset(stacked[name].data_vars, attrs=stacked[name].attrs).compute()
        for name in phantoms
    }
    results["v2"].attrs["quality"] = {"verdict": "doubtful", "reasons": ["it coughed"]}
    return results


def test_a_volunteers_own_doubts_are_handed_back(three):
    assert "it coughed" in distalign.align(three).doubts[2]


def test_a_volunteer_whose_state_is_noise_is_blamed(three):
    state = three["v1"]["state"]
    noise = state.copy(data=np.random.default_rng(0).normal(size=state.shape))
    result = distalign.align(three | {"v1": three["v1"].assign(state=noise)}, bins=3)
    assert result.verdicts == ["good", "failed", "doubtful"]
    assert result.held_out_errors[0] < 0.05 < 0.9 < result.held_out_errors[1]
    assert spearmanr(result.gates[0], result.embeddings[0][:, 0])[0] < -0.9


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
