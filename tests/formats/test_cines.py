import io
import pickle

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space
from scipy import ndimage

import distalign
from distalign.errors import DataError, UsageError
from distalign.formats.ultrasound.patch_files import find_patch_sets

ROW, COL = np.indices((120, 160))
RADIUS, ANGLE = np.hypot(ROW, COL - 80), np.degrees(np.arctan2(COL - 80, ROW))
FAN = (RADIUS > 24) & (RADIUS < 96) & (abs(ANGLE) < 40)
CORE = ndimage.binary_erosion(FAN, iterations=6)
BOX = np.s_[8:118, 10:150]
SEPIA = np.array([1.0, 0.75, 0.4])
LUMA = np.array([0.299, 0.587, 0.114])


def screens(count=12):
    """Speckle in a curved probe's fan, with a name, a frame counter and a scrolling trace."""
    rng = np.random.default_rng(0)
    speckle = ndimage.gaussian_filter(rng.normal(size=(count, *FAN.shape)), (0, 1.5, 1.5))
    frames = np.where(FAN, np.clip(80 + 250 * speckle, 0, 220), 0).astype(np.uint8)
    frames[:, 12:22, 14:56:3] = 255
    for n, frame in enumerate(frames):
        frame[12:20, 130:140] = 255 * rng.integers(0, 2, (8, 10))
        frame[(110 + 4 * np.sin(COL[0] / 6 + n)).astype(int), COL[0]] = 255
    return frames


def region(x=(10, 149), y=(8, 117), cm=(0.03, 0.03), form=1, content=1, units=3):
    item = Dataset()
    item.RegionSpatialFormat, item.RegionDataType = form, content
    item.RegionLocationMinX0, item.RegionLocationMaxX1 = x
    item.RegionLocationMinY0, item.RegionLocationMaxY1 = y
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = cm
    return item


def write(path, frames=None, regions=None, syntax=uid.ExplicitVRLittleEndian, bare=False, **fields):
    frames = screens() if frames is None else frames
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.Modality = uid.UltrasoundMultiFrameImageStorage, "US"
    file.PatientName, file.FrameTime, file.FrameIncrementPointer = "Jones^Ada", 33, "FrameTime"
    colours = "RGB" if frames.ndim == 4 else "MONOCHROME2"
    file.set_pixel_data(frames, colours, 8 * frames.itemsize)
    file.SequenceOfUltrasoundRegions = [region()] if regions is None else regions
    if syntax == uid.RLELossless:
        file.compress(syntax)
    elif syntax.is_compressed:
        file.PixelData = encapsulate([jpeg(frame) for frame in frames], has_bot=False)
        file.PhotometricInterpretation = "YBR_FULL_422" if frames.ndim == 4 else colours
    file.file_meta.TransferSyntaxUID = syntax
    file.update(fields)
    if bare:
        del file.file_meta
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=not bare, implicit_vr=syntax.is_implicit_VR)
    return path


def jpeg(frame):
    Image.fromarray(frame).save(stream := io.BytesIO(), "JPEG", quality=90, subsampling="4:2:2")
    return stream.getvalue()


def opened(path, **options):
    ((_, _, open_),) = find_patch_sets([path], **options)
    return open_()


def read(patches):
    """(frame, row, col), with NaN outside each mask, as a worker would read them."""
    values = np.full((patches.count, *patches.shape), np.nan)
    for batch in patches.batches:
        for number, patch in pickle.loads(pickle.dumps(batch)).cropped(patches.shape):
            values[number][patch.box] = patch.values
    return values


def assert_echoes(values, truth, error=0.0):
    """The fan, to within the two pixels at which it is found, and nothing else."""
    used = np.isfinite(values)
    assert used[:, CORE[BOX]].all()
    assert not used[:, ~ndimage.binary_dilation(FAN, iterations=2)[BOX]].any()
    assert np.nanmean(abs(values - truth[:, *BOX])) <= error


def in_colour(frames, tint=(1, 1, 1)):
    return np.rint(frames[..., None] * np.array(tint)).astype(np.uint8)


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"syntax": uid.RLELossless},
        {"syntax": uid.DeflatedExplicitVRLittleEndian},
        {"syntax": uid.ImplicitVRLittleEndian, "bare": True},
    ],
)
def test_frames_come_in_order_without_text_or_traces(tmp_path, how):
    frames = screens(20)
    patches = opened(write(tmp_path / "IM1", frames, **how))
    assert len(patches.batches) > 1
    assert_echoes(read(patches), frames)


def test_every_colour_space_gives_the_same_echoes(tmp_path):
    grey = screens()
    ybr = convert_color_space(in_colour(grey), "RGB", "YBR_FULL")
    halved = np.stack([grey[..., ::2], grey[..., 1::2], ybr[..., ::2, 1], ybr[..., ::2, 2]], -1)
    palette = {"PhotometricInterpretation": "PALETTE COLOR"}
    for colour in ("Red", "Green", "Blue"):
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"{colour}PaletteColorLookupTableData"] = (
            np.arange(255, -1, -1, dtype="<u2") * 257
        ).tobytes()
    ways = [
        (255 - grey, {"PhotometricInterpretation": "MONOCHROME1"}),
        (255 - grey, palette),
        (in_colour(grey), {}),
        (ybr, {"PhotometricInterpretation": "YBR_FULL"}),
        (ybr, {"PhotometricInterpretation": "YBR_FULL_422", "PixelData": halved.tobytes()}),
    ]
    for n, (stored, fields) in enumerate(ways):
        assert_echoes(read(opened(write(tmp_path / f"{n}.dcm", stored, **fields))), grey)
    deep = grey.astype(np.uint16) * 200
    assert_echoes(read(opened(write(tmp_path / "deep.dcm", deep))), deep)


@pytest.mark.parametrize("tint", [(1, 1, 1), SEPIA, (0.4, 0.7, 1)])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
def test_doppler_is_masked_and_a_tint_is_not(tmp_path, tint, syntax):
    frames = in_colour(screens(), tint)
    truth = frames @ LUMA
    flow = np.zeros(truth.shape, bool)
    flow[::2, 50:80, 60:100] = True
    for n, colour in enumerate([(200, 0, 0), (0, 0, 160), (255, 220, 0), (0, 220, 220)]):
        frames[::2, 50:80, 60 + 10 * n : 70 + 10 * n] = colour
    regions = [region(), region((55, 105), (45, 85), content=2)]
    values = read(opened(write(tmp_path / "a", frames, regions, syntax)))
    assert np.isnan(values[flow[:, *BOX]]).all()
    assert_echoes(values[1::2], truth[1::2], error=3 if syntax.is_compressed else 1e-3)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
def test_text_on_the_sector_is_masked(tmp_path, syntax):
    frames = screens()
    frames[:, 60:70, 60:100:4] = frames[:, 60, 60:100] = 255
    values = read(opened(write(tmp_path / "a", frames, syntax=syntax)))
    assert np.isnan(values[:, 52:62, 50:90]).all()
    assert np.isfinite(values[:, 30:45, 60:80]).all()


def test_still_bone_is_not_taken_for_text(tmp_path):
    still = np.where(FAN, np.where(abs(RADIUS - 60) < 2, 220, 50), 0)
    noise = np.random.default_rng(0).normal(0, 3, (40, *FAN.shape))
    frames = (still + FAN * noise).astype(np.uint8)
    assert_echoes(read(opened(write(tmp_path / "a", frames))), frames)


@pytest.mark.parametrize(
    ("regions", "fields", "step", "words"),
    [
        ([region(cm=(0.02, 0.05))], {}, (0.2, 0.5), "from the ultrasound region"),
        ([region(cm=(0.02, -0.05))], {}, (0.2, 0.5), "from the ultrasound region"),
        ([region((0, 160), (0, 120))], {}, (0.3, 0.3), "from the ultrasound region"),
        ([region()], {"PixelSpacing": [0.6, 0.6]}, (0.3, 0.3), "PixelSpacing disagrees"),
        ([], {"PixelSpacing": [0.5, 0.2]}, (0.2, 0.5), "from PixelSpacing"),
        ([region(units=0)], {"PixelSpacing": [0.5, 0.2]}, (0.2, 0.5), "from PixelSpacing"),
        ([region(cm=(0, 0))], {}, (1, 1), "in pixels"),
        ([], {"PixelSpacing": [1, 1]}, (1, 1), "in pixels"),
        ([], {"PixelAspectRatio": [3, 2]}, (1, 1.5), "in pixels"),
        ([region((20, 299), (16, 235))], {"PixelSpacing": [0.3, 0.3]}, (1, 1), "resized"),
    ],
)
def test_the_pixel_size_and_where_it_is_from(tmp_path, regions, fields, step, words):
    path = write(tmp_path / "a", screens(2), regions, **fields)
    patches = opened(path)
    np.testing.assert_allclose(patches.affine[:3, :3], np.diag([*step, 1]))
    assert words in " ".join(patches.notes)
    if step[0] == 1:
        with pytest.raises(DataError, match="leave out --spacing"):
            opened(path, spacing=0.5)


@pytest.mark.parametrize("spacing", [None, 0.4])
def test_a_target_is_at_its_place_in_mm(tmp_path, spacing):
    frames = screens() // 4
    frames[:, 60:76, 70:86] += 150
    path = write(tmp_path / "a", frames, [region(cm=(0.02, 0.05))])
    patches = opened(path, spacing=spacing)
    rows, columns = np.nonzero(read(patches).mean(0) > 95)
    mm = (patches.affine[:2, :2] @ [columns, rows]).T + patches.affine[:2, 3]
    np.testing.assert_allclose(mm.mean(0), (77.5 * 0.2, 67.5 * 0.5), atol=0.2)
    assert len(mm) * np.linalg.det(patches.affine) == pytest.approx(3.2 * 8, rel=0.06)


def test_one_view_is_read_with_its_own_pixel_size(tmp_path):
    one = screens()
    frames = np.concatenate([one, one[::-1]], axis=2)
    frames[:, 106:] = np.random.default_rng(0).integers(0, 255, frames[:, 106:].shape)
    spectrum = region((0, 319), (106, 119), (0.01, 2), form=3, content=3, units=4)
    regions = [spectrum, region((170, 300), cm=(0.06, 0.06)), region()]
    patches = opened(write(tmp_path / "a", frames, regions))
    assert patches.affine[0, 0] == pytest.approx(0.3)
    assert "2 2D views" in " ".join(patches.notes)
    assert_echoes(read(patches), one)


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"SOPClassUID": uid.EnhancedUSVolumeStorage}, "Enhanced US Volume"),
        ({"SOPClassUID": "1.2.3.4"}, "kind of DICOM"),
        ({"syntax": uid.MPEG4HP41}, "compression is not read"),
        ({"PhotometricInterpretation": "HSV"}, "colour space"),
        ({"FrameIncrementPointer": "SliceLocationVector"}, "not a series in time"),
        ({"NumberOfFrames": 6}, "more pixels than"),
        ({"NumberOfFrames": 13}, "cut short"),
        ({"NumberOfFrames": 5001}, "past the limit"),
        ({"Rows": 60000, "Columns": 60000}, "past the limit"),
        ({"regions": [region(form=2)]}, "only M-mode"),
        ({"regions": [region(), region(cm=(0.06, 0.06))]}, "contradict"),
        ({"regions": [region(), region(y=(120, 239), form=3)]}, "cannot be told apart"),
    ],
)
def test_what_cannot_be_read_is_refused_from_the_header(tmp_path, how, words):
    with pytest.raises(DataError, match=words):
        opened(write(tmp_path / "a", **how))


def test_an_enlarged_or_frozen_cine_is_refused(tmp_path):
    enlarged = ndimage.zoom(screens(), (1, 1.5, 1.5), order=0)
    with pytest.raises(DataError, match="pixel size cannot be trusted"):
        read(opened(write(tmp_path / "a", enlarged)))
    with pytest.raises(DataError, match="blank or frozen"):
        read(opened(write(tmp_path / "b", screens(1).repeat(4, 0))))


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
@pytest.mark.parametrize("kept", [0, 140, 500, 20000])
def test_a_file_cut_short_fails_alone(tmp_path, syntax, kept):
    whole = write(tmp_path / "a.dcm", screens(8), syntax=syntax)
    (tmp_path / "b.dcm").write_bytes(whole.read_bytes()[:kept])
    good, bad = find_patch_sets([tmp_path])
    assert good[2]().count == 8
    with pytest.raises(DataError, match=r"b\.dcm.*cut short"):
        bad[2]()


def test_a_frame_that_cannot_be_decoded_names_its_file(tmp_path):
    frames = [jpeg(frame) for frame in screens()]
    frames[5] = frames[5][:900]
    path = write(tmp_path / "a", syntax=uid.JPEGBaseline8Bit, PixelData=encapsulate(frames))
    with pytest.raises(DataError, match="cannot read the pixels of"):
        read(opened(path))


def test_an_export_is_fused_without_naming_the_patient(tmp_path):
    export, frames = tmp_path / "Jones", screens()
    write(export / "DICOMDIR", SOPClassUID=uid.MediaStorageDirectoryStorage, Modality="")
    write(export / "S1" / "SR1", SOPClassUID=uid.ComprehensiveSRStorage, Modality="SR")
    write(export / "S1" / "IM0", frames[0], SOPClassUID=uid.UltrasoundImageStorage)
    (export / "README").write_text("Jones")
    left_out = "1 single-frame ultrasound image and 2 other DICOM files"
    with pytest.raises(UsageError, match=left_out):
        find_patch_sets([export])
    write(export / "S1" / "IM1", frames)
    write(export / "S2" / "Jones.DCM", frames)
    results = distalign.fuse(export, tmp_path / "out.zarr", method="average")
    assert len(results.children) == 2
    for result in results.children.values():
        assert left_out in " ".join(result.attrs["notes"])
        fused = result["fused"].values[0]
        np.testing.assert_allclose(fused[CORE[BOX]], frames.mean(0)[CORE], atol=1e-3)
        assert np.nanmax(fused) < 150
    for file in (tmp_path / "out.zarr").rglob("*"):
        assert "Jones" not in str(file)
        assert file.is_dir() or b"Jones" not in file.read_bytes()


def test_dicom_kept_with_patches_is_read_only_when_named(tmp_path):
    nib.save(nib.Nifti1Image(np.ones((4, 4), np.float32), np.eye(4)), tmp_path / "p1.nii")
    cine = write(tmp_path / "dicom" / "IM1")
    assert opened(tmp_path).count == 1
    assert len(find_patch_sets([tmp_path, cine])) == 2


def test_a_real_echocardiogram(public_data):
    patches = opened(public_data / "ultrasound" / "pydicom_echo_cine")
    assert (patches.count, patches.shape) == (120, (384, 512))
    # The depth scale on its screen runs from row 41 to row 414, and is labelled 19 cm.
    assert (414 - 41) * patches.affine[1, 1] == pytest.approx(190, abs=1)
    used = np.zeros((480, 640), bool)
    for _, patch in patches.batches[-1].cropped(patches.shape):
        used[31:415, 84:596][patch.box] |= patch.mask
    row, col = np.indices(used.shape)
    radius, angle = np.hypot(row - 20, col - 340), np.degrees(np.arctan2(col - 340, row - 20))
    assert used[(radius > 60) & (radius < 370) & (abs(angle) < 40)].all()
    probe_dot, depth_label, ticks = used[33:48, 373:388], used[395:, 570:], used[:280, 585:]
    assert not any(part.any() for part in (probe_dot, depth_label, ticks))
