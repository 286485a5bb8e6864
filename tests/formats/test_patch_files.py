import pickle
import re

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from distalign.errors import DataError
from distalign.formats.ultrasound.patch_files import find_patch_sets
from distalign.formats.ultrasound.sector import scan_sector

SLOPE = np.array([1.0, 2.0, 3.0])
CALIBRATION = """<PlusConfiguration><CoordinateDefinitions>
<Transform From="Image" To="Probe" Matrix="0.5 0 0 0  0 0.5 0 0  0 0 0.5 0  0 0 0 1"/>
</CoordinateDefinitions><VolumeReconstruction OutputSpacing="0.5 0.5 1" {}/></PlusConfiguration>"""


def opened(path, **options):
    ((_, _, open_),) = find_patch_sets([path], **options)
    return open_()


def loaded(patches):
    loads = (pickle.loads(pickle.dumps(batch.load)) for batch in patches.batches)
    return [one.dense() for load in loads for one in load()]


def average(patches):
    total, hits = np.zeros(patches.shape), np.zeros(patches.shape)
    for patch in loaded(patches):
        box = tuple(slice(a, a + n) for a, n in zip(patch.start, patch.mask.shape, strict=True))
        total[box] += np.where(patch.mask, patch.values, 0)
        hits[box] += patch.mask
    return total / np.maximum(hits, 1), hits > 0


def ramp(shape, affine):
    """A linear function of position, which interpolation keeps exactly."""
    index = np.moveaxis(np.indices(shape)[::-1], 0, -1)
    return 500 + (index @ affine[:3, : len(shape)].T + affine[:3, 3]) @ SLOPE


def rigid(angles, shift):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    matrix[:3, 3] = shift
    return matrix


def write(path, values, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    affine, n = np.eye(4) if affine is None else affine, values.ndim
    if ".nii" in path.name:
        return nib.save(nib.Nifti1Image(values.T, np.diag([-1, -1, 1, 1]) @ affine), path)
    image = sitk.GetImageFromArray(values)
    image.SetDirection(affine[:n, :n].ravel().tolist())
    image.SetOrigin(affine[:n, 3].tolist())
    return sitk.WriteImage(image, path)


def assert_is_ramp(patches):
    mean, hit = average(patches)
    error = np.abs(mean - ramp(patches.shape, patches.affine))[hit]
    assert np.median(error) < 1e-3
    assert error.max() < 0.5  # a tenth of a pixel at a mask's edge; the outside would cost hundreds


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize(("shape", "angles"), [((9, 10, 11), (10, 20, 30)), ((12, 14), (0, 0, 30))])
def test_headers_place_patches(tmp_path, suffix, shape, angles):
    for n, pose in enumerate([rigid((0, 0, 5), (1, 2, 0)), rigid(angles, (6, -3, 0))]):
        write(tmp_path / f"p{n}{suffix}", ramp(shape, pose), pose)
    assert_is_ramp(opened(tmp_path))
    assert_is_ramp(opened(tmp_path, spacing=0.7))


@pytest.mark.parametrize("layout", ["matrix", "angles"])
def test_a_table_places_patches(tmp_path, layout):
    motions = [((0, 0, 0), (0, 0, 0)), ((10, 20, 30), (4.5, -3, 2))]
    names = [f"m{row}{col}" for row in "123" for col in "1234"]
    names = names if layout == "matrix" else ["Rx (deg)", "Ry", "Rz", "Tx [mm]", "Ty", "Tz"]
    lines = ["Registration", "", ";".join(["File", *names])]
    for n, motion in enumerate(motions):
        write(tmp_path / f"p{n}.mha", ramp((9, 10, 11), rigid(*motion)))
        cells = np.ravel(rigid(*motion)[:3] if layout == "matrix" else motion)
        lines.append(";".join([f"p{n}.mha", *(str(cell).replace(".", ",") for cell in cells)]))
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert_is_ramp(opened(tmp_path, transforms=str(tmp_path / "t.csv")))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,tx,ty,tz\nother,0,0,0", "no row for .*a.mha"),
        ("file,tx,ty,tz\na,0,0,0\na.mha,0,0,1", "keep one"),
        ("file,tx,ty,tz\na,1,5,0,0", "decimal points"),
        ("file,tx,ty,tz\na,1,,0", "line 2: ty"),
        ("file,tx,ty,tz,yaw\na,1,0,0,9", "not a transform"),
        (f"file,{','.join(f'm{n}' for n in range(12))}\na,2,0,0,0,0,1,0,0,0,0,1,0", "not rigid"),
    ],
)
def test_wrong_tables_are_refused(tmp_path, table, message):
    write(tmp_path / "a.mha", np.ones((4, 4, 4)))
    (tmp_path / "t.csv").write_text(table)
    with pytest.raises(DataError, match=message):
        opened(tmp_path, transforms=str(tmp_path / "t.csv"))


@pytest.mark.parametrize("masks", ["p{}_mask.nii", "masks/p{}.nrrd"])
def test_a_shared_grid_is_cropped_to_masks_and_not_resampled(tmp_path, masks):
    values, pose = np.random.default_rng(0).random((6, 7, 8), np.float32), rigid((5, 6, 7), 3)
    mask = np.zeros(values.shape, np.uint8)
    mask[1:3, 2:5, 3:7] = 1
    for n in (10, 2):
        write(tmp_path / f"p{n}.mha", values, pose)
        write(tmp_path / masks.format(n), mask * (n == 2), pose)
    first, empty = loaded(opened(tmp_path))
    assert first.start == (1, 2, 3)
    np.testing.assert_array_equal(first.values, values[1:3, 2:5, 3:7])
    assert not empty.mask.any()
    write(tmp_path / masks.format(2), mask)
    with pytest.raises(DataError, match="not on the grid"):
        opened(tmp_path)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_damaged_file_stops_only_its_subject(tmp_path, suffix, kept):
    for person in ("Jones", "Smith"):
        write(tmp_path / person / f"a{suffix}", np.random.default_rng(0).random((9, 9, 9)))
    bad = tmp_path / "Smith" / f"a{suffix}"
    bad.write_bytes(bad.read_bytes()[: int(kept * bad.stat().st_size)])
    jones, smith = find_patch_sets([tmp_path])
    assert jones[0].key != smith[0].key
    assert len(loaded(jones[2]())) == 1
    with pytest.raises(DataError, match=re.escape(str(bad))):
        loaded(smith[2]())


@pytest.mark.parametrize("background", [0, 16])
def test_the_sector_keeps_shadows_and_drops_text(background):
    row, col = np.mgrid[10:170, -110:110]
    radius, angle = np.hypot(row, col), np.degrees(np.arctan2(col, row))
    fan = (radius > 45) & (radius < 160) & (abs(angle) < 40)
    dark = (np.hypot(row - 90, col + 20) < 12) | ((radius > 100) & (abs(angle - 15) < 4))
    image = np.where(fan & ~dark, 120, background).astype(np.uint8)
    image[5:14, 5:40:3] = image[150:156, 200:210] = 255
    image[2:58, 172:218] = 90  # a panel
    sector = scan_sector(image)
    assert sector[dark & fan & (radius < 158)].all()
    assert (sector != fan).sum() < 0.005 * fan.sum()


def test_a_3d_sector_keeps_its_dark_inside():
    depth, row, col = np.mgrid[1:41, -30:30, -30:30]
    cone = (np.hypot(row, col) < 0.6 * depth + 3) & (depth < 38)
    shadow = (np.hypot(row, col - 4) < 4) & (depth > 20)
    sector = scan_sector(np.where(cone & ~shadow, 90.0, 0))
    assert sector[cone & shadow].all()
    assert (sector != cone).sum() < 0.03 * cone.sum()


def write_sweep(path, *, invalid=(), reference=True, orientation="MF", clip=""):
    """Frames 1 mm apart under a reference that drifts. Returns the volume that they sample."""
    frames = np.random.default_rng(0).integers(1, 255, (5, 12, 14), np.uint8)
    fields = {"UltrasoundImageOrientation": orientation}
    for n in range(len(frames)):
        drift = rigid((n, 20, 3 * n), (n, 5, 7))
        poses = {"Probe": drift @ rigid((0, 0, 0), (3, 4, n)), "Reference": drift}
        for tool in list(poses)[: 1 + reference]:
            key = f"Seq_Frame{n:04}_{tool}ToTrackerTransform"
            fields[key] = " ".join(map(str, poses[tool].ravel()))
            fields[f"{key}Status"] = "INVALID" if n in invalid else "OK"
    if path.suffix == ".mha":
        lines = ["ObjectType = Image", "NDims = 3", "DimSize = 14 12 5", "ElementType = MET_UCHAR"]
        lines += [f"{key} = {text}" for key, text in fields.items()] + ["ElementDataFile = LOCAL"]
    else:
        lines = ["NRRD0004", "type: uint8", "dimension: 3", "sizes: 14 12 5", "encoding: raw"]
        lines += ["kinds: domain domain list", *(f"{k}:={v}" for k, v in fields.items()), ""]
    stored = frames[:, :, ::-1] if orientation == "UF" else frames
    path.write_bytes("\n".join([*lines, ""]).encode() + stored.tobytes())
    path.with_name("setup.xml").write_text(CALIBRATION.format(clip))
    return frames


@pytest.mark.parametrize("suffix", [".igs.mha", ".igs.nrrd"])
@pytest.mark.parametrize("orientation", ["MF", "UF"])
def test_a_sweep_is_compounded_in_place(tmp_path, suffix, orientation):
    clip = 'ClipRectangleOrigin="2 1" ClipRectangleSize="10 8"'
    frames = write_sweep(tmp_path / f"a{suffix}", invalid=[2], orientation=orientation, clip=clip)
    patches = opened(tmp_path)
    frames[2] = 0
    np.testing.assert_array_equal(average(patches)[0], frames[:, 1:9, 2:12])
    np.testing.assert_allclose(patches.affine[:3, 3], (4, 4.5, 0), atol=1e-6)
    assert any("1 of 5 frames are skipped" in note for note in patches.notes)
    assert opened(tmp_path, spacing=2.0).fingerprint != patches.fingerprint


def test_a_sweeps_data_file_may_be_named_at_the_end_of_a_long_header(tmp_path):
    frames = np.random.default_rng(0).integers(1, 255, (1000, 12, 14), np.uint8)
    lines = ["ObjectType = Image", "NDims = 3", "DimSize = 14 12 1000", "ElementType = MET_UCHAR"]
    lines += ["BinaryData = True", "CompressedData = False"]
    for n in range(len(frames)):
        pose = f"1 0 0 0 0 1 0 0 0 0 1 {n} 0 0 0 1"
        lines.append(f"Seq_Frame{n:04}_ImageToReferenceTransform = {pose}")
    (tmp_path / "a.igs.mhd").write_text("\n".join([*lines, "ElementDataFile = a.igs.raw", ""]))
    (tmp_path / "a.igs.raw").write_bytes(frames.tobytes())
    assert opened(tmp_path).count == 1000


def test_a_missing_link_is_named(tmp_path):
    write_sweep(tmp_path / "a.igs.mha", reference=False, clip='ReferenceCoordinateFrame="Table"')
    with pytest.raises(DataError, match="TableToTracker is missing"):
        opened(tmp_path)
    (tmp_path / "setup.xml").unlink()
    with pytest.raises(DataError, match="ImageToProbe is missing"):
        opened(tmp_path)


def test_a_grid_too_large_is_refused_with_a_spacing_that_fits(tmp_path):
    write_sweep(tmp_path / "a.igs.mha")
    with pytest.raises(DataError, match="past the limit") as refusal:
        opened(tmp_path, spacing=0.001)
    assert opened(tmp_path, spacing=float(re.search(r"spacing of (\S+)", str(refusal.value))[1]))


def test_the_spine_phantom_agrees_with_plus(public_data):
    folder = public_data / "ultrasound" / "plus_spine_phantom"
    patches = opened(folder)
    mean, hit = average(patches)
    theirs = sitk.ReadImage(folder / "SpinePhantomFreehandReconstructed.mha")
    np.testing.assert_allclose(patches.affine[:3, 3], theirs.GetOrigin(), atol=0.1)
    np.testing.assert_allclose(patches.affine[:3, :3], np.diag(theirs.GetSpacing()))
    volume = sitk.GetArrayFromImage(theirs)
    both = tuple(map(slice, np.minimum(volume.shape, mean.shape)))
    assert hit[both].sum() > 0.99 * hit.sum()
    assert np.corrcoef(mean[both][hit[both]], volume[both][hit[both]])[0, 1] >= 0.99
