"""Which way round the pictures are."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import distalign
from distalign.phantoms import torso
from distalign.reporting.planes import patient_space
from distalign.verbs.stack.cut_view import cut_view

pytestmark = pytest.mark.filterwarnings("ignore:.*(doubtful|failed|error)")

TOWARDS = dict(zip("LPHRAF", np.r_[np.eye(3), -np.eye(3)], strict=True))


@given(st.integers(0, 10**6), st.sampled_from([1, -1]))
def test_the_letters_and_titles_are_true_of_any_orientation(seed, handedness):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(rng=seed).as_matrix() * [1, 2, 8 * handedness]
    space = patient_space((5, 6, 7), affine, "abc")
    steps = (affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)).T[::-1]
    for step, backwards, (start, end) in zip(steps, space["reversed"], space["ends"], strict=True):
        onwards = -step if backwards else step
        assert TOWARDS[end[0]] @ onwards == pytest.approx(np.abs(step).max())
        assert TOWARDS[start[0]] @ onwards == pytest.approx(-np.abs(step).max())
    assert sorted(plane["normal"] for plane in space["planes"]) == [0, 1, 2]
    for plane in space["planes"]:
        tilt = np.degrees(np.arccos(np.abs(steps[plane["normal"]]).max()))
        assert plane["title"].startswith("Oblique") == (tilt > 30)


@pytest.mark.parametrize(
    ("orientation", "sides"), [("sagittal", "HFRL"), ("coronal", "HFAP"), ("axial", "HFRL")]
)
@pytest.mark.parametrize("upside_down", [False, True])
def test_the_cut_is_upright_and_its_sides_are_true(orientation, sides, upside_down):
    subject = torso(8, 8, 48, orientation=orientation, upside_down=upside_down).dataset
    result = distalign.stack(subject).compute()
    cut, affine = result.attrs["cut"], np.array(result.attrs["affine"])
    number, along = np.mgrid[:8, :48]
    fixed = np.full_like(along, cut["index"])
    index = [fixed, along] if cut["line"] == "col" else [along, fixed]
    place = np.tensordot(affine[:3], [*index, number, np.ones_like(number)], 1)
    seen = []
    for coordinate in (-place[2], place["RA".index(sides[2])]):
        result["volume_profile"] = result["volume_profile"].copy(
            data=np.repeat(coordinate[:, None], 8, 1)
        )
        seen.append(cut_view(result))
    assert "".join(seen[0].sides) == sides
    down, across = np.diff(seen[0].after[0], axis=0), np.diff(seen[1].after[0], axis=1)
    assert seen[0].size_mm == pytest.approx(
        (down.mean() * (len(down) + 1), across.mean() * (across.shape[1] + 1))
    )
