"""Why a file's pixels cannot be read, as far as its header tells. "" means that they can."""

from __future__ import annotations

import math
from pathlib import Path

import pydicom

from distalign.formats.dicom_file import can_decode, pixel_extent
from distalign.formats.mr.dicom.fields import Header


def pixel_fault(header: Header, count: int, path: Path, size: int) -> str:
    dataset = header.dataset
    syntax = dataset.file_meta.TransferSyntaxUID
    if not can_decode(syntax):
        return f"is stored as {syntax.name}, which cannot be decoded: export it uncompressed"
    if syntax.is_compressed or syntax.is_deflated:
        return ""
    extent = pixel_extent(dataset, size)
    needed = count * math.prod(map(header.unsigned, ("Rows", "Columns", "BitsAllocated"))) // 8
    held = len(extent)
    if held < needed:
        return f"is cut short, with {held:,} of {needed:,} pixel bytes: copy it again or remove it"
    if held > needed + 1 and not _is_padding(path, extent[needed:], dataset):
        return f"has {held:,} pixel bytes where its header describes {needed:,}: export it again"
    return ""


def _is_padding(path: Path, surplus: range, dataset: pydicom.Dataset) -> bool:
    """More than a row of varied bytes, or a whole frame, means that the header's size is wrong."""
    size = dataset.BitsAllocated // 8
    if len(surplus) >= dataset.Rows * dataset.Columns * size:
        return False
    if len(surplus) < min(dataset.Rows, dataset.Columns) * size:
        return True
    with path.open("rb") as file:
        file.seek(surplus.start)
        return len(set(file.read(len(surplus)))) == 1


def rescale_fault(header: Header) -> str:
    for name in ("RescaleSlope", "RescaleIntercept"):
        if header.text(name) and header.number(name) is None:
            return f"has a {name} that is not a number: export it again"
    return ""
