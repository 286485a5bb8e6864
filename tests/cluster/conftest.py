import pytest


@pytest.fixture(scope="module")
def root(tmp_path_factory, phantom):
    """A folder whose cohort has a sound subject, and one with a single frame."""
    folder = tmp_path_factory.mktemp("root")
    for name, one in {"sound": phantom.dataset, "short": phantom.dataset.isel(frame=[0])}.items():
        one.to_zarr(folder / "cohort.zarr", group=name, mode="a", consolidated=False)
    return folder
