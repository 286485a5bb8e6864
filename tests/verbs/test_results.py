"""Results are at home in xarray, and the same in memory as in a store."""

import doctest
import inspect
from typing import Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback

import distalign
from distalign import phantoms
from distalign.phantoms import kicking_fetus, torso
from distalign.stacking.volumes import Volumes
from distalign.verbs.table import VERBS

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed)")

FUNCTIONS = {
    name: getattr(distalign, "import_scans" if name == "import" else name) for name in VERBS
}
OPTIONS = [
    {},
    {"bins": 4},
    {"bins": 4, "compensate": True},
    {"compensate": True},
    {"method": "wks"},
]


@pytest.fixture(scope="module")
def phantom():
    return torso(slices=4, frames=20, size=32)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_stacked_results_are_identical_in_memory_and_stored(subject, tmp_path, options):
    held = distalign.stack(subject, **options).compute()
    returned = distalign.stack(subject, tmp_path / "r.zarr", **options)
    plain = xr.open_zarr(tmp_path / "r.zarr", group="subject", consolidated=False)
    for stored in (returned, plain):
        xr.testing.assert_identical(stored.compute(), held)
        assert dict(stored.dtypes) == dict(held.dtypes)
    assert all({"units", "long_name"} <= one.attrs.keys() for one in held.variables.values())


def test_fused_results_are_identical_in_memory_and_stored(tmp_path):
    patches = kicking_fetus(patches=16, size=32, window=20, poses=2).dataset
    held = distalign.fuse(patches)
    xr.testing.assert_identical(distalign.fuse(patches, tmp_path / "f.zarr").compute(), held)
    assert all({"units", "long_name"} <= one.attrs.keys() for one in held.variables.values())


def test_coordinates_say_where_a_selection_came_from():
    phantom = torso(slices=6, frames=16, size=32, orientation="coronal", upside_down=True)
    part = distalign.stack(phantom.dataset)["volumes"].sel(volume=3, slice=4, row=10, col=20)
    assert (part["volume"], part["slice"], part["row"], part["col"]) == (3, 4, 10, 20)
    axes = phantom.affine[:3, :3] / np.linalg.norm(phantom.affine[:3, :3], axis=0)
    place = axes @ [float(part[f"{dim}_mm"]) for dim in ("col", "row", "slice")]
    np.testing.assert_allclose(place, (phantom.affine @ [20, 10, 4, 1])[:3], atol=1e-9)


@pytest.mark.parametrize("compensate", [False, True])
def test_one_lazy_volume_makes_only_its_own_pixels(subject, monkeypatch, compensate):
    volumes, made = distalign.stack(subject, compensate=compensate)["volumes"], []
    renderer = Volumes.renderer

    def counting(*arguments):
        render = renderer(*arguments)
        return lambda which: made.append(pictures := render(which)) or pictures

    monkeypatch.setattr(Volumes, "renderer", counting)
    one = volumes.isel(volume=7).values
    assert sum(pictures.size for pictures in made) == one.size
    np.testing.assert_array_equal(one, volumes.values[7])


def test_no_pixel_is_made_until_it_is_asked_for(subject, tmp_path):
    for output in (None, tmp_path / "r.zarr"):
        result, tasks = distalign.stack(subject, output, bins=4), []
        with Callback(pretask=lambda key, *_, tasks=tasks: tasks.append(key)):
            repr(result.sel(volume=1)[["volumes", "average"]].max("slice"))
        assert (tasks, bool(result["volumes"].chunks)) == ([], True)


@pytest.mark.parametrize("name", VERBS)
def test_a_functions_keywords_are_its_verbs_settings(name):
    function, options = FUNCTIONS[name], VERBS[name].options()
    parameters = inspect.signature(function).parameters.values()
    keywords = {one.name: one.default for one in parameters if one.kind == one.KEYWORD_ONLY}
    only_on_the_command_line = {"dry_run", *(("overwrite", "pair_file") if name == "align" else ())}
    assert keywords == {k: v for k, (_, v) in options.items() if k not in only_on_the_command_line}
    for key, hint in get_type_hints(function).items():
        assert key == "return" or key in function.__doc__
        if get_origin(hint) is Literal:
            assert get_args(hint) == options[key][0].choices


@pytest.mark.parametrize(
    "function",
    [*FUNCTIONS.values(), phantoms.torso, phantoms.kicking_fetus, phantoms.pet_mr],
    ids=lambda function: function.__name__,
)
def test_every_public_function_has_an_example_that_runs(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    globals_ = vars(inspect.getmodule(function)).copy()
    example = doctest.DocTestParser().get_doctest(function.__doc__, globals_, "example", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)
