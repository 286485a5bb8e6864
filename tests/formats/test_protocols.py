"""Real sites' DICOM: kinds of image, clocks, navigators and examinations."""

import shutil
import struct

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import generate_uid

from distalign.errors import DataError
from distalign.formats.mr.rhythm import in_rhythm
from distalign.formats.mr.survey import survey
from tests.formats.dicom_files import edit, oblique_affine, pixels, write_enhanced, write_series

AFFINE = oblique_affine()
IMAGE = np.random.default_rng(0).integers(1, 4000, (6, 8, 10, 12)).astype("u2")
SLICE, FRAME = np.indices(IMAGE.shape[:2])
IN_TURN = 0.25 * (np.argsort([0, 2, 4, 1, 3, 5])[SLICE] + 6 * FRAME)
ONE_BY_ONE = 0.25 * (8 * SLICE + FRAME)
ONE_STUDY = {"StudyInstanceUID": "1.2", "FrameOfReferenceUID": "1.3"}


def scans(folder):
    return [one.scan for one in survey([folder]).found]


def only(folder, image=IMAGE, times=IN_TURN, affine=AFFINE):
    (scan,) = scans(folder)
    np.testing.assert_array_equal(pixels(scan), image)
    np.testing.assert_allclose(scan.affine, affine, atol=1e-4)
    if times is None:
        assert scan.time is None
    else:
        np.testing.assert_allclose(scan.time, times - times.min(), atol=2e-3)
    return scan


def add_private(paths, group, owner, offset, vr, value):
    """After another owner's block, so that it is not the first."""
    for index, path in np.ndenumerate(paths):
        file = pydicom.dcmread(path)
        file.private_block(group, "SOMEONE ELSE", create=True).add_new(offset, "LO", str(index))
        file.private_block(group, owner, create=True).add_new(offset, vr, value(*index))
        file.save_as(path)


@pytest.mark.parametrize(
    ("field", "values", "series_per"),
    [
        ("DiffusionBValue", (0.0, 400.0), None),
        ("DiffusionBValue", (0.0, 400.0), "frame"),
        ("InversionTime", (100, 900), "slice"),
        ("ImageComments", ("a", "b"), None),
        ("ImageComments", ("a", "b"), "frame"),
    ],
)
def test_kinds_of_image_that_take_turns_are_scans_of_their_own(tmp_path, field, values, series_per):
    write_series(
        tmp_path,
        IMAGE,
        AFFINE,
        IN_TURN,
        series_per=series_per,
        **{field: lambda s, t: values[t % 2]},
    )
    found = survey([tmp_path]).found
    assert len({one.origin.key for one in found}) == 2
    got = sorted(pixels(one.scan).tolist() for one in found)
    assert got == sorted(IMAGE[:, k::2].tolist() for k in (0, 1))


def test_fields_that_differ_between_slices_or_keep_count_split_nothing(tmp_path):
    fields = {"FlipAngle": lambda s, t: 50 + s, "ImageComments": lambda s, t: f"TTC {t} s"}
    assert (
        only(write_series(tmp_path, IMAGE, AFFINE, IN_TURN, **fields)[0, 0].parent).thickness_mm
        == 8
    )


def test_a_series_for_a_map_is_refused_as_one(tmp_path):
    write_series(tmp_path, IMAGE, AFFINE, IN_TURN, InversionTime=lambda s, t: 100 * t)
    (error,) = scans(tmp_path)
    assert "differ in inversion time" in str(error)


@pytest.mark.parametrize("told", [True, False])
def test_two_coils_are_split_if_a_field_tells_them_apart_and_else_refused(tmp_path, told):
    paths = write_series(tmp_path, IMAGE, AFFINE, IN_TURN[:, :4].repeat(2, axis=1))
    if told:
        add_private(paths, 0x21, "SIEMENS MR SDI 02", 0x4F, "LO", lambda s, t: f"B{t % 2}")
        assert [one.shape[:2] for one in scans(tmp_path)] == [(6, 4)] * 2
    else:
        assert "at the same time" in str(*scans(tmp_path))


def test_a_copy_under_a_new_uid_counts_once(tmp_path):
    paths = write_series(tmp_path, IMAGE, AFFINE, IN_TURN)
    edit(shutil.copy(paths[2, 3], tmp_path / "z"), SOPInstanceUID="1.9", InstanceNumber=99)
    assert "1 image(s) are there twice, and count once." in only(tmp_path).notes


def test_a_coarse_clock_and_numbers_that_start_again_give_the_order_together(tmp_path):
    write_series(tmp_path, IMAGE, AFFINE, ONE_BY_ONE // 1, InstanceNumber=lambda s, t: t % 4)
    only(tmp_path, times=None)


def test_trigger_times_that_start_again_at_each_heartbeat_are_no_order(tmp_path):
    write_series(tmp_path, IMAGE, AFFINE, TriggerTime=lambda s, t: 250 * t % 830)
    only(tmp_path, times=None)


@pytest.mark.parametrize("times", [IN_TURN, ONE_BY_ONE])
def test_trigger_times_that_run_through_the_scan_are_its_clock(tmp_path, times):
    write_series(tmp_path, IMAGE, AFFINE, TriggerTime=lambda s, t: 20 + 1000 * times[s, t])
    only(tmp_path, times=times)


def test_trigger_times_that_start_again_for_each_slice_are_not(tmp_path):
    write_series(tmp_path, IMAGE, AFFINE, TriggerTime=lambda s, t: 500 * t + 3 * s)
    only(tmp_path, times=None)


@pytest.mark.parametrize("wrong", [0 * SLICE[:, 0], 13 - 2.1 * SLICE[:, 0], IN_TURN[:, 0] + 2.1])
def test_a_first_volume_that_breaks_the_rhythm_is_repaired(tmp_path, wrong):
    paths, stated = write_series(tmp_path, IMAGE, AFFINE), np.c_[wrong, IN_TURN[:, 1:]]
    add_private(paths, 0x21, "SIEMENS MR SDI 02", 0x04, "DS", lambda s, t: f"{stated[s, t]:.4f}")
    assert "1 volume(s) broke" in str(only(tmp_path).notes)


@given(st.integers(0, 1000), st.integers(0, 2))
def test_pauses_and_jitter_are_kept_as_they_are(seed, pauses):
    rng = np.random.default_rng(seed)
    times = IN_TURN + rng.uniform(-0.003, 0.003, IN_TURN.shape)
    for start in rng.uniform(0, IN_TURN.max(), pauses):
        times = times + rng.uniform(0.5, 40) * (start < IN_TURN)
    for own in (times, np.cumsum(rng.uniform(0.7, 1.1, IN_TURN.size)).reshape(8, 6).T):
        np.testing.assert_array_equal(in_rhythm(own)[0], own)


def test_philips_series_are_brought_to_one_scale(tmp_path):
    stored = IMAGE * (1 + SLICE % 2)[..., None, None].astype("u2")
    paths = write_series(tmp_path, stored, AFFINE, ONE_BY_ONE, series_per="slice")
    add_private(
        paths, 0x2005, "Philips MR Imaging DD 001", 0x0E, "FL", lambda s, t: 0.5 * (1 + s % 2)
    )
    only(tmp_path, 2 * IMAGE, ONE_BY_ONE)


@pytest.mark.parametrize(
    "renewed", ["SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"]
)
def test_uids_that_were_renewed_file_by_file_still_make_one_scan(tmp_path, renewed):
    times = IN_TURN + 40 * (FRAME > 0)
    write_series(tmp_path, IMAGE, AFFINE, times, **{renewed: lambda s, t: generate_uid()})
    only(tmp_path, times=times)


def test_a_patient_for_each_file_is_one_refusal(tmp_path):
    write_series(tmp_path, IMAGE, AFFINE, IN_TURN, PatientID=lambda s, t: f"{s} {t}")
    assert "another patient" in str(*scans(tmp_path))


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_a_preamble_and_with_padding_are_read(tmp_path, implicit):
    for path in write_series(tmp_path / "a", IMAGE, AFFINE, IN_TURN).ravel():
        file = pydicom.dcmread(path)
        del file.file_meta
        file.preamble, file.PixelData = None, file.PixelData + bytes(64)
        file.save_as(tmp_path / path.stem, implicit_vr=implicit, little_endian=True)
    shutil.rmtree(tmp_path / "a")
    (tmp_path / "other").write_bytes(struct.pack("<4H", 8, 5, 0, 0) * 99)
    only(tmp_path)


def test_a_united_imaging_grid_need_not_be_square(tmp_path):
    grid = IMAGE.reshape(2, 3, 8, 10, 12).transpose(2, 0, 3, 1, 4).reshape(1, 8, 20, 36)
    kind = ["ORIGINAL", "PRIMARY", "M", "VFRAME"]
    paths = write_series(tmp_path, grid, AFFINE, ImageType=kind, ImagePositionPatient=None)

    def item(s, t):
        own = pydicom.Dataset()
        own.ImagePositionPatient = (AFFINE @ [0, 0, s, 1])[:3].round(5).tolist()
        own.AcquisitionTime = f"1000{IN_TURN[s, t]:06.3f}"
        return own

    add_private(
        paths, 0x65, "Image Private Header", 0x51, "SQ", lambda _, t: [item(s, t) for s in range(6)]
    )
    only(tmp_path)


def moved(slices):
    return AFFINE + np.outer(AFFINE[:, 2], [0, 0, 0, slices])


PLACES = {
    "on": moved(2),
    "between": moved(2.4),
    "beyond": moved(6),
    "across": AFFINE[:, [1, 2, 0, 3]],
}


@pytest.mark.parametrize(
    ("layout", "timed", "place"),
    [
        (layout, timed, place)
        for layout, timed, apart in [
            ("all", True, "between"),
            ("all", False, "across"),
            ("slices", True, "beyond"),
            ("slices", False, "between"),
            ("own", True, "across"),
            ("own for each", True, "beyond"),
        ]
        for place in ("on", apart)  # on a slice, only the layout can tell it from the data
    ],
)
def test_a_navigator_stays_with_its_stack(tmp_path, layout, timed, place):
    """With a series for each slice, each starts and ends with the navigator."""
    where, each = PLACES[place], layout in ("slices", "own for each")
    turns = (17 * SLICE + 2 * FRAME if each else 2 * (SLICE + 6 * FRAME)) + 1
    between = np.unique([turns - 1, turns + 1])[None]
    navigator = np.random.default_rng(1).integers(1, 4000, (*between.shape, 10, 12)).astype("u2")
    for name, image, affine, own in (("a", IMAGE, AFFINE, turns), ("b", navigator, where, between)):
        series = 1 + each * (own // 17) + 50 * (name == "b" and "own" in layout)
        write_series(
            tmp_path / name, image, affine, 0.2 * own * timed, **ONE_STUDY,
            SeriesNumber=lambda s, t, series=series: int(series[s, t]),
            SeriesInstanceUID=lambda s, t, series=series: f"1.4.{series[s, t]}",
            InstanceNumber=lambda s, t, own=own: int(own[s, t]),
        )  # fmt: skip
    found = only(tmp_path, times=0.2 * turns if timed else None).navigator
    np.testing.assert_array_equal(found.load(), navigator)
    np.testing.assert_allclose(found.place, np.searchsorted(between[0], turns) - 0.5, atol=1e-4)
    np.testing.assert_allclose(found.affine[:, [0, 1, 3]], where[:, [0, 1, 3]], atol=1e-4)


def test_a_navigator_after_every_third_slice_in_an_enhanced_file(tmp_path):
    order = SLICE + 6 * FRAME
    turns, between = order + order // 3 + 1, 4 * np.arange(17)[None]
    data = write_series(tmp_path / "a", IMAGE, AFFINE, 0.2 * turns)
    navigator = write_series(
        tmp_path / "b", IMAGE.reshape(1, -1, 10, 12)[:, :17], moved(1), 0.2 * between
    )
    write_enhanced(tmp_path / "one.dcm", [*data.ravel(), *navigator.ravel()])
    found = only(tmp_path / "one.dcm", times=0.2 * turns).navigator
    np.testing.assert_allclose(found.place, turns / 4, atol=1e-4)


def examined(folder, *stacks):
    for number, (affine, start, fields) in enumerate(stacks, 1):
        image = IMAGE[: fields.pop("slices", 6)]
        own = ONE_STUDY | {"SeriesNumber": number} | fields
        write_series(
            folder / str(number), image, affine, IN_TURN, start=f"2020-01-01T{start}", **own
        )
    return scans(folder)


AXIAL = np.diag([2.0, 2, 4, 1])
CORONAL = np.array([[2.0, 0, 0, 0], [0, 0, 4, 0], [0, -2, 0, 20], [0, 0, 0, 1]])


def test_stacks_of_one_examination_are_one_subject_on_one_clock(tmp_path):
    station = AXIAL + np.outer([0, 0, 20, 0], [0, 0, 0, 1])
    lone = (AFFINE, "00:05", {"slices": 1})
    (subject,) = examined(
        tmp_path, (AXIAL, "23:58", {}), (CORONAL, "00:01", {}), (station, "00:03", {}), lone
    )
    starts = {name: one.time.min() for name, one in subject.stacks.items()}
    assert starts == {"axial-1": 0, "axial-2": 300, "coronal": 180}


@pytest.mark.parametrize(
    "second",
    [
        (AXIAL + np.outer([1, 0, 3, 0], [0, 0, 0, 1]), "10:02", {}),
        (CORONAL, "11:00", {}),
        (CORONAL, "10:02", {"EchoTime": 90}),
        (CORONAL, "10:02", {"FrameOfReferenceUID": "1.5"}),
    ],
    ids=["a repeat", "an hour later", "another contrast", "positioned again"],
)
def test_other_stacks_stay_apart(tmp_path, second):
    assert [one.shape[:2] for one in examined(tmp_path, (AXIAL, "10:00", {}), second)] == [
        (6, 8)
    ] * 2


def test_a_damaged_stack_fails_alone(tmp_path):
    examined(tmp_path, (AXIAL, "10:00", {}), (CORONAL, "10:02", {}))
    edit(tmp_path / "2/001-3.dcm", ImagePositionPatient=[9, 8, 20])
    sound, error = scans(tmp_path)
    assert (sound.shape[:2], isinstance(error, DataError)) == ((6, 8), True)


def navigated(folder, each=False, start="2020-01-01T10:00", first_series=1, **of_the_navigator):
    """A navigator on slice 2, in the data's series. Gives the frames' times, and all files."""
    turns = (17 * SLICE + 2 * FRAME if each else 2 * (SLICE + 6 * FRAME)) + 1
    between, files = np.unique([turns - 1, turns + 1])[None], {}
    blank = np.zeros((*between.shape, 10, 12), "u2")
    for name, image, affine, own in (("a", IMAGE, AFFINE, turns), ("b", blank, moved(2), between)):
        series = first_series + each * (own // 17)
        fields = ONE_STUDY | {"EchoTime": 1.5} | (of_the_navigator if name == "b" else {})
        fields["SeriesNumber"] = lambda s, t, series=series: int(series[s, t])
        fields["SeriesInstanceUID"] = lambda s, t, series=series: f"1.4.{series[s, t]}"
        fields["InstanceNumber"] = lambda s, t, own=own: int(own[s, t])
        paths = write_series(folder / name, image, affine, 0.2 * own, start=start, **fields)
        files |= dict(zip(own.ravel().tolist(), paths.ravel(), strict=True))
    return 0.2 * turns, files


@pytest.mark.parametrize(
    ("each", "lost"), [(False, [4]), (False, [6, 8]), (True, [34]), (True, [38])]
)
def test_a_lost_file_does_not_swap_a_navigator_with_the_slice_that_it_lies_on(tmp_path, each, lost):
    times, files = navigated(tmp_path, each)
    for turn in lost:
        files[turn].unlink()
    only(tmp_path, times=times)


@pytest.mark.parametrize("echo", [1.1, 3])
def test_a_navigator_may_have_another_echo_time(tmp_path, echo):
    assert only(tmp_path, times=navigated(tmp_path, EchoTime=echo)[0]).navigator


def test_a_navigator_belongs_to_its_own_scan_among_others(tmp_path):
    navigated(tmp_path / "1", each=True)
    write_series(
        tmp_path / "2",
        IMAGE,
        AFFINE,
        IN_TURN,
        start="2020-01-01T10:05",
        SeriesNumber=20,
        **ONE_STUDY,
    )
    write_series(tmp_path / "3", IMAGE[:, :2], CORONAL, SeriesNumber=30, **ONE_STUDY)
    first, second, _ = scans(tmp_path)
    assert (bool(first.navigator), second.navigator) == (True, None)
    np.testing.assert_array_equal([pixels(first), pixels(second)], [IMAGE] * 2)


@pytest.mark.parametrize(
    "fields",
    [
        {"FlipAngle": lambda s, t: ("60", "60.0", "58", None)[t % 4]},
        {"ImageComments": lambda s, t: f"block {t // 4}"},
        {"SequenceName": lambda s, t: f"tfi2d1_{t}"},
    ],
)
def test_harmless_changes_split_nothing(tmp_path, fields):
    write_series(tmp_path, IMAGE, AFFINE, IN_TURN, **fields)
    only(tmp_path)


def test_a_change_of_pace_is_no_fault():
    times = IN_TURN + np.cumsum([0, 0, 0, 3, 3, 3, 2.5, 3])
    assert in_rhythm(times)[1] == 0
