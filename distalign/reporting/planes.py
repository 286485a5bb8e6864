"""How a volume's three planes are turned and named in the viewer."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from distalign.data.geometry import BACK, FEET, LEFT, plane_of, spacing

# Radiologists have the patient's left, back and feet to the right of a picture, or at its bottom.
_ONWARDS = np.array([LEFT, BACK, FEET])
_LETTERS = ("RL", "AP", "HF")
_PLANES = {"coronal": (1, 2, 0), "sagittal": (0, 2, 1), "axial": (2, 1, 0)}  # normal, down, across
_SECOND_LETTER = np.sin(np.radians(20))  # from which a side is named after two directions
_UNTILTED = 2  # degrees


def patient_space(shape: Sequence[int], affine: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """The planes along a volume's own axes, each turned as its nearest standard plane is."""
    steps = (affine[:3, 2::-1] / spacing(affine)).T
    cosines = steps @ _ONWARDS.T  # (axis, direction)
    axis_of = max(permutations(range(3)), key=lambda axes: np.abs(cosines[axes, range(3)]).sum())
    signs = np.empty(3)
    signs[list(axis_of)] = np.where(cosines[axis_of, range(3)] < 0, -1, 1)
    planes = []
    for name, directions in _PLANES.items():
        normal, down, across = (axis_of[one] for one in directions)
        facing = np.cross(steps[down], steps[across])
        title = _title(name, facing / np.linalg.norm(facing), _ONWARDS[directions[0]])
        planes.append({"title": title, "normal": normal, "down": down, "across": across})
    ends = [[_side(-one), _side(one)] for one in signs[:, None] * cosines]
    return _space(shape, affine, names, planes) | {
        "reversed": (signs < 0).tolist(),
        "ends": ends,
        "frame": "LPS",
    }


def grid_space(shape: Sequence[int], affine: np.ndarray, unit: str) -> dict[str, Any]:
    """The same for a (depth, row, col) grid whose place in the patient is unknown."""
    names = ("depth", "row", "column")
    planes = [
        {"title": f"{names[down].title()}\N{EN DASH}{names[across]} plane"}
        | {"normal": normal, "down": down, "across": across}
        for normal, down, across in ((0, 1, 2), (1, 0, 2), (2, 0, 1))
        if shape[0] > 1 or normal == 0
    ]
    return _space(shape, affine, names, planes) | {"reversed": [False] * 3, "unit": unit}


def _space(
    shape: Sequence[int], affine: np.ndarray, names: Sequence[str], planes: Sequence[Any]
) -> dict[str, Any]:
    return {
        "shape": list(shape),
        "spacing": [step or 1.0 for step in spacing(affine).tolist()],
        "affine": affine[:3].tolist(),
        "names": list(names),
        "planes": planes,
        "unit": "mm",
    }


def _title(nearest: str, normal: np.ndarray, upright: np.ndarray) -> str:
    tilt = np.degrees(np.arccos(min(abs(normal @ upright), 1)))
    if plane_of(normal) == "oblique":
        return f"Oblique, {tilt:.0f}° from {nearest}"
    return nearest.title() + f", tilted by {tilt:.0f}°" * bool(tilt >= _UNTILTED)


def _side(cosines: np.ndarray) -> str:
    """As in DICOM's patient orientation: the main direction first."""
    main = [k for k in np.argsort(-np.abs(cosines))[:2] if abs(cosines[k]) > _SECOND_LETTER]
    return "".join(_LETTERS[k][int(cosines[k] > 0)] for k in main)
