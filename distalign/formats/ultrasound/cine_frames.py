"""The frames of an ultrasound DICOM file, as the screen showed them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, iter_pixels
from pydicom.pixels.utils import get_expected_length
from pydicom.tag import Tag

from distalign.data.patches import check_grid
from distalign.errors import DataError
from distalign.formats.dicom_file import can_decode, is_seekable, pixel_extent, read_dicom
from distalign.formats.exhaustion import raise_if_out_of_memory
from distalign.formats.files import stamp
from distalign.formats.ultrasound.cine_files import CINE_CLASSES

CUT_SHORT = "it is damaged or cut short: copy it again"
_GREY, _INVERTED, _PALETTE = "MONOCHROME2", "MONOCHROME1", "PALETTE COLOR"
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")  # pydicom gives each as RGB
_TIMES = {Tag("FrameTime"), Tag("FrameTimeVector")}
_CAPTURES = uid.SecondaryCaptureImageStorage  # the root of the multi-frame captures' classes
_READ_CLASSES = (*CINE_CLASSES, uid.UltrasoundImageStorage, _CAPTURES)
_WHITE = 255


@dataclass(frozen=True)
class Frames:
    """Where the frames are, and how to show them. It holds nothing of the patient but the path."""

    path: Path
    stamp: tuple[int, int]
    count: int
    shape: tuple[int, int]
    photometric: str
    highest: int  # that a stored value can be
    seekable: bool  # otherwise the file is read whole
    plugin: str  # pydicom's decoder, or "" for any
    palette: np.ndarray | None = field(compare=False)  # (stored value, RGB)

    @property
    def coloured(self) -> bool:
        return self.photometric not in (_GREY, _INVERTED)

    def read(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """Float32 frames, one at a time: (row, col) with echoes bright, or RGB from 0 to 255."""
        try:
            if stamp(self.path) != self.stamp:
                raise DataError(f"{self.path} changed while it was being read: run again")
            source = self.path if self.seekable else read_dicom(self.path)
            # A call for each: in one call, pydicom 3.0 misplaces later frames of raw YBR_FULL_422.
            for number in numbers:
                (stored,) = iter_pixels(source, indices=[number], decoding_plugin=self.plugin)
                yield self._shown(stored)
        except DataError:
            raise
        except Exception as error:  # each decoder has errors of its own
            raise_if_out_of_memory(error)
            raise DataError(f"cannot read the pixels of {self.path}: {error}") from error

    def _shown(self, stored: np.ndarray) -> np.ndarray:
        if self.palette is not None:
            return self.palette[stored].astype(np.float32)
        values = stored.astype(np.float32)
        if self.photometric == _INVERTED:
            return self.highest - values
        return values * (_WHITE / self.highest) if self.coloured else values


def frames_of(path: Path, header: Dataset) -> Frames:
    """Refuses from the header, in which the pixels are deferred, what cannot be read as a cine."""
    _check_class(header)
    if "PixelData" not in header or not header.get("NumberOfFrames"):
        raise DataError(CUT_SHORT)
    _check_in_time(header)
    count, shape = int(header.NumberOfFrames), (header.Rows, header.Columns)
    check_grid(count, shape)
    photometric, syntax = header.PhotometricInterpretation, header.file_meta.TransferSyntaxUID
    _check_decodable(syntax)
    if photometric not in (_GREY, _INVERTED, _PALETTE, *_COLOUR):
        raise DataError("its colour space is not read: export it as greyscale, RGB or YBR_FULL")
    if header.SamplesPerPixel != (3 if photometric in _COLOUR else 1):
        raise DataError(CUT_SHORT)
    stamped = stamp(path)
    if not syntax.is_compressed:
        _check_length(header, stamped[0])
    return Frames(
        path=path,
        stamp=stamped,
        count=count,
        shape=shape,
        photometric=str(photometric),
        highest=2 ** (header.BitsStored - header.PixelRepresentation) - 1,
        seekable=is_seekable(path),
        # Pillow, which Matplotlib brings, is about three times as fast as GDCM on these.
        plugin="pillow" if syntax == uid.JPEGBaseline8Bit else "",
        palette=_palette(header) if photometric == _PALETTE else None,
    )


def _check_class(header: Dataset) -> None:
    stated = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if not stated:
        raise DataError(CUT_SHORT)
    if stated == uid.EnhancedUSVolumeStorage:
        raise DataError(
            "it is an Enhanced US Volume, which is not read: save each volume as NIfTI or NRRD"
        )
    if "PixelData" in header and not stated.startswith(_READ_CLASSES):
        raise DataError("its kind of DICOM is not read: export it as Ultrasound Multi-frame")


def _check_in_time(header: Dataset) -> None:
    """Some programs save the slices of a volume as the frames of a cine."""
    pointer = header.get("FrameIncrementPointer")
    along = set(pointer) if isinstance(pointer, MultiValue | list) else {pointer} - {None}
    untimed = _TIMES.isdisjoint(along or header.keys())
    if untimed and (along or header.get("SpacingBetweenSlices")):
        raise DataError("its frames are not a series in time: save a volume as NIfTI or NRRD")


def _check_decodable(syntax: uid.UID) -> None:
    if not can_decode(syntax):
        name = syntax.name if syntax.keyword else "a private format"
        raise DataError(f"its compression is not read ({name}): export it as JPEG or uncompressed")


def _check_length(header: Dataset, file_bytes: int) -> None:
    held, expected = len(pixel_extent(header, file_bytes)), get_expected_length(header)
    if held < expected:
        raise DataError(CUT_SHORT)
    if held >= expected + header.Columns:  # less than a row is padding
        raise DataError("it holds more pixels than its header describes: it may be of volumes")


def _palette(header: Dataset) -> np.ndarray:
    stored = np.arange(2**header.BitsAllocated, dtype=f"u{header.BitsAllocated // 8}")
    colours = apply_color_lut(stored, header)[:, :3]
    # Entries of 16 bits are meant to fill them, but some writers use only the lower 8.
    return (colours >> 8 if colours.max() > _WHITE else colours).astype(np.uint8)
