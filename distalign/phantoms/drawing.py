"""Draw a chest. Lengths are mm along (down, left, back); the liver's brightness is 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from distalign.phantoms.anatomy import Anatomy
from distalign.phantoms.filters import smoothed

HALF_EXTENT_MM = np.array([215.0, 195.0, 140.0])
LUNG, BONE, MUSCLE, MARROW, LIVER, FAT, BLOOD = 0.09, 0.2, 0.58, 0.85, 1.0, 1.75, 1.9
_NEGLIGIBLE = 1e-8  # a weight that float32 would round away


def drawn(rng: np.random.Generator, voxel_mm: float) -> Anatomy:
    """A chest whose build, organs and vessels depend on `rng` but not on the voxel size."""
    canvas = _Canvas(rng, voxel_mm)
    inside = _inside_wall(canvas)
    above = _above_diaphragm(canvas)
    _abdomen(canvas)
    canvas.paint(canvas.soft(above + 3), MUSCLE)
    lungs = _chest(canvas, above) * canvas.soft(inside)
    _wall(canvas, inside)
    _spine(canvas)
    volume = canvas.volume * (1 + 0.05 * canvas.texture(5) + 0.04 * canvas.texture(45))
    return Anatomy(volume, lungs > 0.5, -HALF_EXTENT_MM, voxel_mm)


class _Canvas:
    """A volume to paint on, with edges one voxel soft so that they move without steps."""

    def __init__(self, rng: np.random.Generator, voxel_mm: float) -> None:
        self.rng, self.voxel_mm = rng, voxel_mm
        build = rng.uniform(0.93, 1.05, 3)
        self.mm_per_step = voxel_mm / build
        self.axes = [
            (np.arange(-half, half, voxel_mm) / scale).astype(np.float32)
            for half, scale in zip(HALF_EXTENT_MM, build, strict=True)
        ]
        self.down, self.left, self.back = np.ix_(*self.axes)
        self.volume = np.zeros([len(axis) for axis in self.axes], np.float32)

    def soft(self, depth_mm: np.ndarray) -> np.ndarray:
        """The share of each voxel within a surface, from how deep within it lies."""
        share = depth_mm / (1.3 * self.voxel_mm) + 0.5
        return np.clip(share, 0, 1, out=share)

    def paint(self, cover: np.ndarray, value: float | np.ndarray) -> None:
        self.volume += cover * (value - self.volume)

    def near(self, centre: Sequence[float]) -> np.ndarray:
        return np.add(centre, self.rng.uniform(-4, 4, 3))

    def blob(
        self,
        centre: Sequence[float] | np.ndarray,
        radii: Sequence[float],
        value: float | np.ndarray,
        lean: float = 0.0,
    ) -> np.ndarray:
        """Paint an ellipsoid whose lower end leans to the left; return what it covers."""
        reach = np.add(radii, [0, abs(lean) * radii[0], 0]) + 3 * self.voxel_mm
        box = tuple(
            slice(*np.searchsorted(axis, [c - r, c + r]))
            for axis, c, r in zip(self.axes, centre, reach, strict=True)
        )
        down, left, back = np.ix_(
            *[axis[part] - float(c) for axis, part, c in zip(self.axes, box, centre, strict=True)]
        )
        squared = (down / radii[0]) ** 2 + ((left - lean * down) / radii[1]) ** 2
        cover = np.zeros(self.volume.shape, np.float32)
        cover[box] = self.soft((1 - np.sqrt(squared + (back / radii[2]) ** 2)) * min(radii))
        shade = value[box] if isinstance(value, np.ndarray) else value
        self.volume[box] += cover[box] * (shade - self.volume[box])
        return cover

    def texture(self, grain_mm: float) -> np.ndarray:
        """Smooth noise of about unit variance."""
        knots = (2 * HALF_EXTENT_MM / grain_mm).astype(int) + 2
        field = self.rng.standard_normal(knots, np.float32)
        for count, knot_count in zip(self.volume.shape, knots, strict=True):
            apart = np.linspace(0, knot_count - 1, count)[:, None] - np.arange(knot_count)
            weights = np.exp(-1.5 * apart**2)
            weights /= np.linalg.norm(weights, axis=1, keepdims=True)
            # A dense product would wake BLAS's threads, which then spin while the rest is drawn.
            band = sparse.csr_array(weights * (weights > _NEGLIGIBLE), dtype=np.float32)
            field = (band @ field.reshape(knot_count, -1)).reshape(count, *field.shape[1:])
            field = np.moveaxis(field, 0, -1)
        return np.ascontiguousarray(field)

    def vessels(self, root: np.ndarray, aim: Sequence[float], length_mm: float) -> np.ndarray:
        """The cover of a tree that branches from `root`, mostly along `aim`."""
        tips = np.tile(root, (14, 1))
        heading = aim + self.rng.normal(size=tips.shape) * [1.0, 0.3, 0.8]
        cover = np.zeros_like(self.volume)
        start = [axis[0] for axis in self.axes]
        steps = np.linspace(0, 1, 40)[:, None, None]
        for level in range(5):
            heading /= np.linalg.norm(heading, axis=1, keepdims=True)
            length = length_mm * 0.78**level
            bend = self.rng.normal(0, 0.3, tips.shape)
            centreline = tips + length * (steps * heading + steps**2 * bend)
            points = centreline.reshape(-1, 3)
            index = np.rint((points - start) / self.mm_per_step).astype(int)
            index = np.clip(index, 0, np.subtract(cover.shape, 1))
            section_mm2 = 36 * 0.66**level
            np.add.at(cover, tuple(index.T), section_mm2 * length / len(steps) / self.voxel_mm**3)
            tips = np.repeat(centreline[-1], 2, axis=0)
            heading = np.repeat(heading + bend, 2, axis=0) + self.rng.normal(0, 0.45, tips.shape)
        return np.minimum(smoothed(cover, 1.9 / self.voxel_mm, truncate=2.5), 1)


def _depth_within(canvas: _Canvas, wide: np.ndarray, deep: np.ndarray) -> np.ndarray:
    """Roughly the mm inside a rounded trunk of the given half-width and half-depth."""
    left, back = np.abs(canvas.left) / wide, np.abs(canvas.back) / deep
    radius = (left**2.5 + back**2.5) ** 0.4 + 1e-6
    slope = np.sqrt((left / wide) ** 2 + (back / deep) ** 2) + 1e-9
    return (1 - radius) * (np.sqrt(left**2 + back**2) + 1e-7) / slope


def _inside_wall(canvas: _Canvas) -> np.ndarray:
    """The mm inside the rib cage, which closes over the apex."""
    rise = np.clip(-canvas.down / 172, 0, 1)
    taper = np.maximum(1 - rise**2.6, 1e-4) ** 0.42
    return _depth_within(canvas, 138 * taper, 90 * taper) - np.maximum(-168 - canvas.down, 0)


def _above_diaphragm(canvas: _Canvas) -> np.ndarray:
    """The mm above two domes, the right one higher."""
    domes = [
        top + 48 * ((canvas.left - left) / 72) ** 2 + 36 * ((canvas.back - back) / 85) ** 2
        for top, left, back in (
            canvas.near((2, -66, -12)).tolist(),
            canvas.near((18, 72, -6)).tolist(),
        )
    ]
    return -12 * np.logaddexp(-domes[0] / 12, -domes[1] / 12) - canvas.down


def _abdomen(canvas: _Canvas) -> None:
    bowel = canvas.texture(15)
    canvas.volume[:] = 1.4
    canvas.paint(np.clip(1.5 * bowel + 1.2, 0, 1), 0.85 + 0.12 * canvas.texture(6))
    canvas.paint(np.clip(1.5 * bowel - 2, 0, 1), 0.25)
    liver = LIVER + 0.05 * canvas.texture(9)
    liver += 0.7 * canvas.vessels(canvas.near((62, -35, 5)), (0, -1, 0), 30)
    canvas.blob(canvas.near((42, -80, -3)), (88, 92, 112), liver, lean=-0.25)
    canvas.blob(canvas.near((38, -5, -35)), (42, 72, 62), liver, lean=-0.5)
    canvas.blob(canvas.near((58, 108, 32)), (52, 34, 50), 1.2, lean=0.25)  # spleen
    stomach = canvas.near((58, 64, -18))
    canvas.blob(stomach, (38, 31, 38), 0.65, lean=-0.3)
    canvas.blob(stomach, (30, 23, 30), 1.35 + 0.2 * bowel, lean=-0.3)
    for side, level in ((-1, 148), (1, 132)):
        kidney = canvas.near((level, side * 68, 32))
        canvas.blob(kidney, (55, 33, 36), 1.5, lean=0.2 * side)
        canvas.blob(kidney, (50, 28, 31), 1.15, lean=0.2 * side)
        canvas.blob(kidney, (38, 19, 21), 0.85 + 0.15 * bowel, lean=0.2 * side)
        canvas.blob(np.add(kidney, (0, -12 * side, 0)), (20, 15, 12), FAT, lean=0.2 * side)


def _chest(canvas: _Canvas, above: np.ndarray) -> np.ndarray:
    """Paint the lungs and what lies between them; return the lungs' cover."""
    abdomen, chest = canvas.volume.copy(), canvas.soft(above)
    canvas.volume[:] = LUNG * (1.2 + 0.3 * canvas.texture(7))
    for side in (-1, 1):
        canvas.paint(canvas.vessels(canvas.near((-72, side * 28, 12)), (0.2, side, 0), 33), 1.1)
    middle = canvas.soft(22 + 4 * np.sin(canvas.down / 28) - np.abs(canvas.left - 2))
    canvas.paint(middle, 0.85 + 0.2 * canvas.texture(12))
    heart = canvas.near((-12, 20, -22))
    sac = canvas.blob(heart, (60, 66, 60), 1.3, lean=0.3)
    canvas.blob(heart, (57, 63, 57), MUSCLE, lean=0.3)
    canvas.blob(np.add(heart, (-2, 22, 6)), (38, 26, 40), BLOOD, lean=0.5)
    canvas.blob(np.add(heart, (-6, -33, 0)), (40, 23, 44), 0.9 * BLOOD, lean=0.3)
    aorta = canvas.blob(canvas.near((-76, -2, -10)), (50, 15, 20), BLOOD, lean=-0.15)
    arch = canvas.blob(canvas.near((-116, 13, 8)), (14, 16, 42), BLOOD)
    canvas.blob(canvas.near((-82, 24, -4)), (14, 15, 28), 0.9 * BLOOD)  # pulmonary trunk
    canvas.blob((-150, -6, 12), (62, 8, 8), 0.03)  # trachea
    canvas.paint(1 - chest, abdomen)
    return chest * (1 - middle) * (1 - sac) * (1 - aorta) * (1 - arch)


def _wall(canvas: _Canvas, inside: np.ndarray) -> None:
    down = canvas.down
    fat_mm = canvas.rng.uniform(7, 14)
    neck = 1 / (1 + np.exp((down + 188) / 7))
    shoulders = np.exp(-(((down + 135) / 55) ** 2))
    wide = (158 + fat_mm + 8 * shoulders - 4 * np.clip(down / 120, 0, 1)) * (1 - 0.66 * neck)
    deep = (108 + fat_mm) * (1 - 0.5 / (1 + np.exp((down + 165) / 22)))
    skin = _depth_within(canvas, wide, deep)
    skin /= np.hypot(1, np.gradient(skin, canvas.voxel_mm, axis=0))  # the shoulders slope
    sheets = np.exp(-(((inside + 26 + 4 * canvas.texture(40)) / 2.5) ** 2))
    wall = MUSCLE + 0.7 * sheets
    # Ribs run downwards from the spine to the front.
    along = (down + 0.3 * canvas.back + canvas.rng.uniform(0, 27)) % 27 - 13.5
    rib = 5.5 - np.sqrt((0.75 * along) ** 2 + (inside + 9) ** 2) - np.maximum(down - 125, 0)
    wall += canvas.soft(rib) * (BONE - wall) + canvas.soft(rib - 2.8) * (1.2 - BONE)
    wall += canvas.soft(fat_mm - skin) * (FAT - wall)
    canvas.paint(canvas.soft(-inside), wall)
    for side in (-1, 1):
        shoulder = canvas.near((-148, side * 136, 5))
        canvas.blob(shoulder, (23, 23, 23), BONE)
        canvas.blob(shoulder, (20, 20, 20), 1.45)
    canvas.volume *= canvas.soft(skin)


def _spine(canvas: _Canvas) -> None:
    down = canvas.down
    # The column curves forwards into the neck.
    behind = canvas.back - 62 + 48 * np.clip(-(down + 70) / 130, 0, 1) ** 2
    body = 18 - np.sqrt(canvas.left**2 + behind**2)
    from_disc = np.abs((down + canvas.rng.uniform(0, 27)) % 27 - 13.5)
    canvas.paint(canvas.soft(body + 2), BONE)
    canvas.paint(
        canvas.soft(body),
        MARROW + 0.6 * canvas.soft(2.5 - from_disc) - 0.6 * canvas.soft(2 - np.abs(from_disc - 4)),
    )
    canal = 8 - np.sqrt(canvas.left**2 + (behind - 28) ** 2)
    canvas.paint(canvas.soft(canal), BLOOD)
    canvas.paint(canvas.soft(canal - 4), 0.8)
