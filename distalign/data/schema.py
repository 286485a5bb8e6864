"""How the variables of a store are declared, and the one place where they become a Dataset."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from distalign.errors import DataError

FORMAT_VERSION = 2
EACH_FRAME = ("slice", "frame")
PICTURE_DIMS = ("depth", "row", "col")
SIGNAL = "a.u."  # the unit of the scanner's own values

_NUMBERED = ("volume", "slice", "frame", "pose", "patch", "sample", *PICTURE_DIMS)
_AFFINE_COLUMNS = {"col": 0, "row": 1, "slice": 2, "depth": 2}


@dataclass(frozen=True)
class Variable:
    """A variable's dimensions and meaning."""

    dims: tuple[str, ...]
    long_name: str
    units: str = "1"

    def dims_for(self, count: int) -> tuple[str, ...]:
        """Its `count` dimensions. One that may have depth has none in 2D."""
        return self.dims if len(self.dims) == count else tuple(d for d in self.dims if d != "depth")

    @property
    def attributes(self) -> dict[str, str]:
        return {"long_name": self.long_name, "units": self.units}


@dataclass(frozen=True)
class Schema:
    """One kind of store, and every variable that its subjects may have."""

    kind: str
    variables: Mapping[str, Variable]
    coordinates: bool = True

    @property
    def coordinate_names(self) -> list[str]:
        """Every coordinate that a subject may have."""
        return [*_NUMBERED, *(f"{dim}_mm" for dim in _AFFINE_COLUMNS)] * self.coordinates

    def dataset(self, values: Mapping[str, Any], attributes: Mapping[str, Any]) -> xr.Dataset:
        """A result, the same whether it is then stored or handed back."""
        variables = {}
        for name, data in values.items():
            variable = self.variables[name]
            variables[name] = xr.Variable(variable.dims_for(data.ndim), data, variable.attributes)
        result = xr.Dataset(variables, attrs=self.attributes(attributes, sorted(values)))
        return result.assign_coords(_coordinates(result)) if self.coordinates else result

    def attributes(self, own: Mapping[str, Any], variables: list[str]) -> dict[str, Any]:
        """A group's attributes, in the plain types that JSON would give back."""
        mark = {"variables": variables, "format_version": FORMAT_VERSION, "complete": True}
        return dict(json.loads(json.dumps({**own, "kind": self.kind, **mark}, allow_nan=False)))


def _coordinates(result: xr.Dataset) -> dict[str, xr.Variable]:
    """Numbers from 0, which a selection keeps; and for each axis in space, positions in mm."""
    coordinates = {}
    for dim in (dim for dim in _NUMBERED if dim in result.sizes):
        described = {"long_name": f"{dim} number", "units": "1"}
        coordinates[dim] = xr.Variable(dim, np.arange(result.sizes[dim]), described)
        if dim in _AFFINE_COLUMNS and "affine" in result.attrs:
            affine = np.array(result.attrs["affine"])[:3]
            step = affine[:, _AFFINE_COLUMNS[dim]]
            length = np.linalg.norm(step) or 1.0
            about = {"long_name": f"position along the {dim} axis", "units": "mm"}
            position = affine[:, 3] @ step / length + length * coordinates[dim].values
            coordinates[f"{dim}_mm"] = xr.Variable(dim, position, about)
    return coordinates


def numbers_along(result: xr.Dataset, dim: str) -> np.ndarray:
    """Which of a whole result's steps along a dimension this one, or a selection of it, has."""
    if dim not in result.dims:
        raise DataError(f"it has no dimension `{dim}`; select with a list, such as {dim}=[0]")
    return result[dim].values


def selected_affine(result: xr.Dataset) -> np.ndarray:
    """The affine of a result, which for a selection is not the one among its attributes."""
    selection = np.eye(4)
    for dim in (dim for dim in _AFFINE_COLUMNS if dim in result.coords):
        numbers, column = numbers_along(result, dim), _AFFINE_COLUMNS[dim]
        steps = set(np.diff(numbers).tolist()) or {1}
        if len(steps) > 1 or 0 in steps:
            raise DataError(f"it is a selection whose steps along `{dim}` are uneven")
        selection[column, [column, 3]] = steps.pop(), numbers[0]
    return np.array(result.attrs["affine"], float) @ selection


def placeholder(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Stands in a Dataset for pixels that tasks have written to its store. It takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def check_name(name: str) -> str:
    """A subject's name, if it can also name a group and a folder."""
    if not name.strip() or re.search(r"[/\\\x00-\x1f]|^__|^\.|^zarr\.json$", name):
        raise DataError(f"{name!r} cannot name a subject; use letters, digits, - and _")
    return name


# What a stack may say of its frames. Results repeat it.
FRAME_VARIABLES = {
    "time": Variable(EACH_FRAME, "time since the first frame", "s"),
    "valid": Variable(EACH_FRAME, "false for frames that are missing or cannot be used"),
    "instance": Variable(EACH_FRAME, "digest of the frame's DICOM instance UID"),
}
# A cohort is declared here because users write it too, and several verbs read it.
COHORT = Schema(
    "cohort",
    {
        "image": Variable((*EACH_FRAME, "row", "col"), "image", SIGNAL),
        **FRAME_VARIABLES,
        "navigator": Variable(
            ("navigator_frame", "navigator_row", "navigator_col"), "navigator slice", SIGNAL
        ),
        "navigator_place": Variable(EACH_FRAME, "place of the frame among the navigator's"),
    },
    coordinates=False,
)
