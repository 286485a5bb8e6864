"""A subject's tracks as tables, masks and an RT structure set."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import xarray as xr

from distalign.exports.content import write_pictures
from distalign.exports.dicom_study import Study
from distalign.exports.picture import Picture
from distalign.exports.rtstruct import write_structure_set
from distalign.exports.table import write_table
from distalign.verbs.model.exports import MIDPOSITION, computed
from distalign.verbs.track.result import Masks

Table = dict[str, np.ndarray]
_LONGEST_NAME = 24  # which leaves room in DICOM's 64 bytes


def summary_table(result: xr.Dataset) -> Table:
    """A row for each structure."""
    table = _table(result, "midposition", ()) | _along(result, "peak_to_peak", "peak_to_peak_")
    table |= _along(result, "breath", "breath_")
    return table | {f"{name}_ml": result[name].values for name in ("volume", "itv", "itv_of_bins")}


def write_tables(folder: Path, result: xr.Dataset) -> None:
    by_bin = _table(result, "bin_path", ("bin", "bin_title"))
    tables = {
        "motion": summary_table(result),
        "paths": _table(result, "path", ("stack", "slice", "frame", "time_s")),
        "bins": by_bin | {"volume_ml": result["bin_volume"].values.ravel()},
    }
    for name, table in tables.items():
        verdict = np.full(len(table["structure"]), result.attrs["quality"]["verdict"])
        write_table(folder / f"{name}.csv", table | {"verdict": verdict})


def _table(result: xr.Dataset, places: str, coordinates: Iterable[str]) -> Table:
    rows = result[places].isel(axis=0)
    keys = {
        key: result[key].broadcast_like(rows).values.ravel() for key in ("structure", *coordinates)
    }
    return keys | _along(result, places, "")


def _along(result: xr.Dataset, name: str, prefix: str) -> Table:
    return {f"{prefix}{axis}_mm": result[name].sel(axis=axis).values.ravel() for axis in "xyz"}


def write_masks(
    folder: Path, result: xr.Dataset, masks: Mapping[str, Masks], format: str, study: Study
) -> None:
    """Each structure's masks as files of their own, and all of them as `structures.dcm`."""
    regions: dict[str, np.ndarray] = {}
    for name, own in zip(_plain_names(masks), masks.values(), strict=True):
        write_pictures(folder, _pictures(name, own, result), format)
        regions |= {f"{name} {kind}": own.whole(part) for kind, part in own.kinds.items()}
    label = computed("tracked structures", result.attrs["quality"])
    write_structure_set(
        folder / "structures.dcm", regions, own.grid.affine, study, MIDPOSITION, label
    )


def _pictures(name: str, masks: Masks, result: xr.Dataset) -> Iterator[Picture]:
    quality, grid = result.attrs["quality"], masks.grid
    for kind, part in masks.kinds.items():
        file = f"{name}_{kind.lower().replace(' ', '_')}"
        yield Picture.of(file, computed(f"mask, {kind}", quality), masks.whole(part), grid.affine)
    items = tuple(("", computed(title, quality)) for title in result["bin_title"].values)
    yield Picture(
        f"{name}_bins",
        computed(f"mask, {len(items)} bins", quality),
        (len(items), *grid.shape),
        np.dtype("u1"),
        grid.affine,
        lambda: (masks.whole(part)[None] for part in masks.bins),
        items,
    )


def _plain_names(names: Iterable[str]) -> list[str]:
    """Names that every file system and planning system takes, and tells apart."""
    plain = [re.sub(r"[\W_]+", "-", name).strip("-")[:_LONGEST_NAME] for name in names]
    if all(plain) and len({name.lower() for name in plain}) == len(plain):
        return plain
    return [f"{number}-{name}".strip("-") for number, name in enumerate(plain, 1)]
