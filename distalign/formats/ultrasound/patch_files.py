"""The subjects among files of patches: folders of images, tracked sweeps, and DICOM cines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from distalign.data.digests import digest
from distalign.data.origin import Origin
from distalign.data.patches import Patches
from distalign.errors import DataError, UsageError
from distalign.formats.files import natural_order, samples
from distalign.formats.found import LeftOut
from distalign.formats.listing import batches
from distalign.formats.ultrasound.cine_files import find_cines
from distalign.formats.ultrasound.cines import open_cine
from distalign.formats.ultrasound.images import image_name
from distalign.formats.ultrasound.patch_folders import is_mask, open_folder
from distalign.formats.ultrasound.rigid_table import RigidTable
from distalign.formats.ultrasound.sweeps import SWEEP_SUFFIXES, open_sweep

Opener = Callable[[], Patches]


def find_patch_sets(
    paths: Sequence[Path],
    transforms: str | None = None,
    calibration: str | None = None,
    spacing: float | None = None,
) -> list[tuple[Origin, Path, Opener]]:
    """Each subject's (origin, where, open).

    `open` reads headers only, and raises `DataError` for that subject alone.
    """
    unlisted: list[LeftOut] = []
    sweeps, folders, rest = _sorted_out(paths, unlisted)
    cines, left_out = find_cines(rest)
    if not (sweeps or folders or cines or unlisted):
        only = f", only {left_out}" if left_out else ""
        raise UsageError(
            f"there are no patches in {', '.join(map(str, paths))}{only}: give a folder of NIfTI, "
            "NRRD or MHA images, a .igs.mha or .igs.nrrd sweep, or multi-frame ultrasound DICOM"
        )
    if transforms and not folders:
        raise UsageError("--transforms places folders of images, and none was found")
    xml = Path(calibration) if calibration else None
    if calibration and not sweeps:
        raise UsageError("--calibration is for .igs.mha and .igs.nrrd sweeps, and none was found")
    if xml and not xml.is_file():
        raise UsageError(f"{calibration} is not a file: give PLUS's XML configuration")
    images = [file for files in folders.values() for file in files]
    table = RigidTable(Path(transforms), images) if transforms else None

    subjects: list[tuple[Path, Path, Opener]] = []
    for sweep in sweeps:
        subjects.append((sweep, sweep, partial(open_sweep, sweep, xml, spacing)))
    for folder, files in folders.items():
        subjects.append((folder, files[0], partial(open_folder, files, table, spacing)))
    notes = (f"Left out of the input, as not cines: {left_out}.",) if left_out else ()
    subjects += [(cine, cine, partial(open_cine, cine, spacing, notes)) for cine in cines]
    subjects += [(one.path, one.path, partial(_refuse, one)) for one in unlisted]
    found: dict[str, tuple[Origin, Path, Opener]] = {}
    for where, first, opener in subjects:
        key, content = _identity(where, first)
        while key in found:  # copies are subjects too
            key = digest(key)
        found[key] = (Origin.of_path(where, key, content), where, partial(_opened, where, opener))
    return list(found.values())


def _sorted_out(
    paths: Sequence[Path], unlisted: list[LeftOut]
) -> tuple[list[Path], dict[Path, list[Path]], list[Path]]:
    """The sweeps, each folder's images, and the files that may be cines."""
    listed = (file for batch in batches(paths, unlisted, []) for file in batch)
    files = sorted((file for file in listed if not file.name.startswith(".")), key=natural_order)
    sweeps: list[Path] = []
    folders: dict[Path, list[Path]] = {}
    for file in filter(image_name, files):
        if file.name.lower().endswith(SWEEP_SUFFIXES):
            sweeps.append(file)
        elif not is_mask(file):
            folders.setdefault(file.parent, []).append(file)
    for sweep in sweeps:  # a volume beside a sweep is its reconstruction, not a patch
        folders.pop(sweep.parent, None)
    # DICOM that is kept with patches is what they were made from, unless it is asked for.
    taken = {*folders, *(sweep.parent for sweep in sweeps)}
    named = {path.parent.resolve() / path.name for path in paths}
    others = (file for file in files if not image_name(file))
    return sweeps, folders, [one for one in others if one in named or taken.isdisjoint(one.parents)]


def _identity(where: Path, first: Path) -> tuple[str, str]:
    """The key, which survives a move and cannot be guessed from the name, and the content."""
    try:
        sampled = samples(first)
    except OSError:  # reported when the subject is opened
        return digest(where), ""
    return digest(where.name, sampled), digest(sampled)


def _opened(where: Path, opener: Opener) -> Patches:
    try:
        return opener()
    except OSError as error:
        raise DataError(f"cannot read {where}: {error}") from error


def _refuse(folder: LeftOut) -> Patches:
    raise DataError(f"{folder.path} {folder.reason}")
