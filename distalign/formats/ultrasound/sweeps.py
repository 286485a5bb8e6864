"""Tracked freehand sweeps in PLUS's sequence files. Each frame is a patch."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distalign.data.digests import digest, last_change
from distalign.data.patches import Batch, Patches, Plane, check_grid
from distalign.data.stack import MAX_SLICE_PIXELS
from distalign.errors import DataError
from distalign.formats.files import naming, stamp
from distalign.formats.itk_file import ITK_SUFFIXES, data_file_of
from distalign.formats.ultrasound.images import itk_header, itk_pixels
from distalign.formats.ultrasound.placing import Grid, compounded, corners, footprint, grid_around
from distalign.formats.ultrasound.plus_calibration import (
    Calibration,
    Link,
    chain,
    matrix_of,
    read_calibration,
)
from distalign.formats.ultrasound.sector import sweep_sector

SWEEP_SUFFIXES = tuple(f".igs{suffix}" for suffix in ITK_SUFFIXES)
_FIELD = re.compile(r"Seq_Frame(\d+)_(.+)")
_TRANSFORM = re.compile(r"(.+?)To([A-Z].*)Transform")
_ORIENTATION = re.compile(r"[MU][FN][AD]?")
_COLOUR = re.compile(r"^kinds:.*(color|complex|matrix)", re.MULTILINE)
_WORLD_FRAMES = ("Reference", "Tracker", "World")  # PLUS's names, the most usual first
_FINEST_DEFAULT_MM = 0.5
_MOST_FRAMES = 100_000  # in a file, skipped ones included: an hour of video
_RIGID = 1e-3
_FROZEN = 3  # repeats of a picture; a grabber that is faster than the scanner gives fewer

Fields = dict[int, dict[str, str]]  # by frame


def open_sweep(path: Path, calibration: Path | None, spacing: float | None) -> Patches:
    """The frames that have a valid pose, on a grid along the reference frame's axes."""
    header = itk_header(path)
    calibration = calibration or _calibration_beside(path)
    setup = read_calibration(calibration) if calibration else Calibration()
    size, channels = header.size, header.channels
    # ITK presents a NRRD's list of frames as the components of one 2D image.
    listed = len(size) == 2 and path.suffix.lower() in (".nrrd", ".nhdr")
    with naming(path):
        if len(size) > 3 or (channels > 1 and (not listed or _COLOUR.search(header.text))):
            raise DataError("its frames are in colour or 3D: save grey 2D frames")
        count = size[2] if len(size) == 3 else channels
        # The file is read whole, as one slice's frames are.
        if count > _MOST_FRAMES or (pixels := count * math.prod(size[:2])) > MAX_SLICE_PIXELS:
            raise DataError(
                f"{count:,} frames of {size[0]:,} x {size[1]:,} is past the limit of "
                f"{_MOST_FRAMES:,} frames and {MAX_SLICE_PIXELS:,} pixels: split the sweep"
            )
        frames, poses, notes = _poses(_fields(header.fields, count), setup)
        check_grid(len(frames), size[:2])
        poses = _in_mm(poses, np.linalg.norm(header.affine[:2, :2], axis=0), notes)
        _check_moving(poses, size)
        box = _clip_box(setup, size)
        poses[:, :, 3] += poses[:, :, :2] @ (box[1].start, box[0].start)
        shape = [side.stop - side.start for side in box]
        points = np.concatenate([corners(shape, pose) for pose in poses])
        if not (steps := (spacing,) * 3 if spacing else setup.spacing):
            steps = (max(_FINEST_DEFAULT_MM, float(_pixel_mm(poses).max())),) * 3
            notes.append(f"No output spacing is given; {steps[0]:.3g} mm is used.")
        lattice = np.diag([*steps, 1.0])
        lattice[:3, 3] = points.min(0)  # as PLUS does, so that the volumes can be compared
        grid = grid_around(points, lattice, 3)
        loader = _Loader(path, listed, _flips(header.fields), box, frames, poses, grid)
    reading = 2 * pixels * header.dtype.itemsize  # ITK's image, and our copy of it
    return Patches(
        count=len(frames),
        shape=grid.shape,
        affine=grid.affine,
        batches=[Batch(range(len(frames)), loader)],  # a compressed file is read whole
        notes=(*notes, "The mask is the sweep's scan sector, within any clip rectangle."),
        fingerprint=digest(
            stamp(path), stamp(data_file_of(path)), frames, poses.tolist(), box, steps
        ),
        touched=last_change(path, data_file_of(path)),
        footprint=footprint(((shape, pose) for pose in poses), grid, reading),
        sweep=True,
    )


@dataclass(frozen=True, eq=False)
class _Loader:
    path: Path
    listed: bool
    flips: tuple[int, ...]
    box: tuple[slice, slice]
    frames: list[int]
    poses: np.ndarray  # (frame, 4, 4): [col, row, 0, 1] in the box -> mm
    grid: Grid

    def __call__(self) -> Iterator[Plane]:
        pixels = itk_pixels(self.path)
        if self.listed and pixels.ndim == 3:
            pixels = np.moveaxis(pixels, -1, 0)
        pixels = np.flip(pixels.reshape(-1, *pixels.shape[-2:]), self.flips)
        pixels = pixels[:, self.box[0], self.box[1]]
        sector = sweep_sector(pixels[frame] for frame in self.frames)
        for k, (frame, pose) in enumerate(zip(self.frames, self.poses, strict=True)):
            # Frozen video would be smeared along the probe's path.
            before = self.frames[k - _FROZEN : k] if k >= _FROZEN else []
            frozen = bool(before) and all(np.array_equal(pixels[frame], pixels[n]) for n in before)
            yield compounded(pixels[frame], sector & (not frozen), pose, self.grid)


def _calibration_beside(path: Path) -> Path | None:
    beside = [one for one in path.parent.glob("[!.]*") if one.suffix.lower() == ".xml"]
    if len(beside) > 1:
        raise DataError(f"{path} has {len(beside)} XML files beside it: choose with --calibration")
    return beside[0] if beside else None


def _fields(header: dict[str, str], count: int) -> Fields:
    fields: Fields = {}
    for key, text in header.items():
        if match := _FIELD.fullmatch(key):
            fields.setdefault(int(match[1]), {})[match[2]] = text
    if not fields:
        raise DataError("it has no Seq_Frame fields, so its frames are not tracked")
    if max(fields) >= count:
        raise DataError(f"it holds {count} frames, but has a pose for frame {max(fields)}")
    return {frame: fields.get(frame, {}) for frame in range(count)}


def _poses(fields: Fields, setup: Calibration) -> tuple[list[int], np.ndarray, list[str]]:
    """The usable frames, their (frame, 4, 4) maps from pixels to mm, and notes."""
    names = sorted({name for frame in fields.values() for name in frame})
    tracked = {(m[1], m[2]): name for name in names if (m := _TRANSFORM.fullmatch(name))}
    links = list(dict.fromkeys([*tracked, *setup.transforms]))
    known = {frame for link in links for frame in link}
    usual = (frame for frame in _WORLD_FRAMES if frame in known)
    route = chain(links, setup.image, setup.reference or next(usual, "Reference"))
    if not any(link in tracked for link, _ in route):
        raise DataError("no transform on the way from the image is tracked: check the calibration")

    def step(link: Link, frame: dict[str, str]) -> np.ndarray:
        if link not in tracked:
            return setup.transforms[link]
        valid = frame.get(f"{tracked[link]}Status", "OK").upper() == "OK"
        return matrix_of(frame.get(tracked[link], "") if valid else "")

    poses = np.tile(np.eye(4), (len(fields), 1, 1))
    # PLUS's NRRD writer has its own name for an image's status.
    statuses = (frame.get("ImageStatus", frame.get("Status", "OK")) for frame in fields.values())
    usable, tracks = np.array([status.upper() == "OK" for status in statuses]), []
    for link, inverted in route:
        matrices = np.array([step(link, frame) for frame in fields.values()])
        usable &= np.isfinite(matrices).all((1, 2))
        if not usable.any():
            raise DataError(f"no frame has both a valid image and a valid {'To'.join(link)}")
        matrices[~usable] = np.eye(4)
        tracks.append(matrices)
        poses = (np.linalg.inv(matrices) if inverted else matrices) @ poses
    # The frames' names are the user's own words, so notes give only PLUS's standard ones.
    last = route[-1][0][0 if route[-1][1] else 1]
    end = last if last in _WORLD_FRAMES else "configured reference"
    notes = [f"Positions are in mm in the {end} frame, not in the patient's coordinates."]
    if skipped := int((~usable).sum()):
        notes.append(f"{skipped} of {len(usable)} frames are skipped: invalid pose or image.")
    frames = np.flatnonzero(usable)
    # A tracker that has lost the probe repeats its last pose. Other markers may really be still.
    moves = max((np.diff(own[frames], axis=0).any(axis=(1, 2)) for own in tracks), key=np.sum)
    if len(frames) > 1 and not moves.any():
        raise DataError(
            f"all its {len(frames)} frames have the same pose: was the tracker running?"
        )
    if frozen := int((~moves).sum()):
        notes.append(f"{frozen} frames are skipped: each has the same pose as the one before it.")
    frames = frames[np.r_[True, moves]]
    return frames.tolist(), poses[frames], notes


def _pixel_mm(poses: np.ndarray) -> np.ndarray:
    """The (col, row) size of a pixel."""
    return np.linalg.norm(poses[0, :3, :2], axis=0)


def _in_mm(poses: np.ndarray, stated: np.ndarray, notes: list[str]) -> np.ndarray:
    """The pixel size is the calibration's, or if that is rigid the (col, row) one stated."""
    calibrated = _pixel_mm(poses)
    if not np.allclose(calibrated, 1, atol=_RIGID):
        if not (np.allclose(stated, 1) or np.allclose(stated, calibrated, _RIGID)):
            notes.append("The pixel size is the calibration's; the file's ElementSpacing differs.")
        return poses
    size = " x ".join(f"{mm:g}" for mm in stated)
    notes.append(f"No transform has a pixel size, so it is the file's ElementSpacing: {size} mm.")
    return poses * np.r_[stated, 1, 1]


def _check_moving(poses: np.ndarray, size: tuple[int, ...]) -> None:
    places = np.array([corners([size[1], size[0]], pose) for pose in poses])
    travel = np.linalg.norm(np.ptp(places, axis=0), axis=-1).max()
    if len(poses) > 1 and travel < _pixel_mm(poses).min():
        raise DataError(
            f"its frames all land in one place, within {travel:.2g} mm: the poses may be in "
            "metres, or of a marker that is not on the probe"
        )


def _clip_box(setup: Calibration, size: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns to use. To PLUS, a rectangle of no size is the whole frame."""
    if not any(setup.clip_size):
        return slice(0, size[1]), slice(0, size[0])
    cols, rows = (
        slice(start, min(start + length, limit))
        for start, length, limit in zip(
            setup.clip_origin or (0, 0), setup.clip_size, size, strict=False
        )
    )
    if cols.start >= cols.stop or rows.start >= rows.stop:
        raise DataError(f"the clip rectangle misses its frames of {size[0]} x {size[1]} pixels")
    return rows, cols


def _flips(header: dict[str, str]) -> tuple[int, ...]:
    """The (frame, row, col) axes to reverse: PLUS calibrates images in its MF orientation."""
    stated = header.get("UltrasoundImageOrientation") or header.get("ultrasound image orientation")
    if not _ORIENTATION.fullmatch(code := stated or "MF"):
        raise DataError(f"its image orientation is {code[:8]!r}: use B-mode in MF, MN, UF or UN")
    return tuple(axis for axis, letter in ((1, "N"), (2, "U")) if letter in code)
