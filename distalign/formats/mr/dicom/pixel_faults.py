"""Why a file's pixels cannot be read, as far as its header tells. "" means that they can."""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path

import pydicom
from pydicom.pixels import get_decoder
from pydicom.uid import UID

from distalign.formats.mr.dicom.fields import Header
from distalign.formats.mr.dicom.tags import TAG


def pixel_fault(header: Header, count: int, path: Path, size: int) -> str:
    dataset = header.dataset
    syntax = dataset.file_meta.TransferSyntaxUID
    if not _can_decode(syntax):
        return f"is stored as {syntax.name}, which cannot be decoded: export it uncompressed"
    if syntax.is_compressed or syntax.is_deflated:
        return ""
    pixels = dataset.get_item(TAG["PixelData"], keep_deferred=True)
    assert isinstance(pixels, pydicom.dataelem.RawDataElement)
    needed = count * math.prod(map(header.unsigned, ("Rows", "Columns", "BitsAllocated"))) // 8
    held = min(pixels.length, size - pixels.value_tell)
    if held < needed:
        return f"is cut short, with {held:,} of {needed:,} pixel bytes: copy it again or remove it"
    if held > needed + 1 and not _is_padding(
        path, pixels.value_tell + needed, held - needed, dataset
    ):
        return f"has {held:,} pixel bytes where its header describes {needed:,}: export it again"
    return ""


def _is_padding(path: Path, start: int, length: int, dataset: pydicom.Dataset) -> bool:
    """More than a row of varied bytes, or a whole frame, means that the header's size is wrong."""
    size = dataset.BitsAllocated // 8
    if length >= dataset.Rows * dataset.Columns * size:
        return False
    with path.open("rb") as file:
        file.seek(start)
        return (
            length < min(dataset.Rows, dataset.Columns) * size or len(set(file.read(length))) == 1
        )


def rescale_fault(header: Header) -> str:
    for name in ("RescaleSlope", "RescaleIntercept"):
        if header.text(name) and header.number(name) is None:
            return f"has a {name} that is not a number: export it again"
    return ""


@cache
def _can_decode(syntax: UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False
