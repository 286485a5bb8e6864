"""Section 3.1: one clean and two noisy objects of COIL-20, paired by their angle."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.distance import cdist

import distalign
from benchmarks.paper_figures import against_weight, figure
from benchmarks.tables import show

OBJECTS = {"duck": 1, "cat": 4, "pig": 13}
VIEWS = 72
WEIGHTS = (0.01, 0.1, 0.3, 1, 3, 10, 30, 100)
NOISE_SEEDS = range(3)


def read_objects(path: Path) -> np.ndarray:
    """The (3, view, row, col) images, from 0 to 1."""
    if path.is_dir():
        images = np.array(
            [
                [_grey(path / f"obj{n}__{view}.png") for view in range(VIEWS)]
                for n in OBJECTS.values()
            ]
        )
    else:
        with np.load(path) as archive:
            images = archive["images"]
    if images.ndim != 4 or len(images) != len(OBJECTS):
        raise ValueError(f"{path} holds {images.shape}, not (3, view, row, col)")
    return (images / images.max()).astype(np.float32)


def right_neighbours(embedding: np.ndarray) -> float:
    """The share of views whose nearest neighbour is the view before or after on the turntable."""
    distances = cdist(embedding, embedding)
    np.fill_diagonal(distances, np.inf)
    steps = (distances.argmin(axis=1) - np.arange(len(embedding))) % len(embedding)
    return float(np.isin(steps, (1, len(embedding) - 1)).mean())


def redraw(objects: np.ndarray, folder: Path) -> None:
    """Figs. 3 and 4."""
    draws = [_noisy(objects, seed) for seed in NOISE_SEEDS]
    panels = {
        "unweighted": [1.0, 1, 1],
        "noisy cat x 10": [1.0, 10, 1],
        "noisy pig x 10": [1.0, 1, 10],
        "clean duck x 10": [10.0, 1, 1],
    }
    with figure(folder, 3, "joint embeddings, coloured by angle", len(panels)) as row:
        for axes, (name, weights) in zip(row, panels.items(), strict=True):
            embeddings = _aligned(draws[0], weights)
            for one, marker in zip(embeddings, "o^s", strict=True):
                axes.scatter(*one.T, c=np.arange(len(one)), cmap="hsv", marker=marker, s=9)
            axes.set(title=f"{name}: {_score(embeddings):.2f} right", xticks=[], yticks=[])

    runs = np.array([[_score(_aligned(draw, [c, 1, 1])) for c in WEIGHTS] for draw in draws])
    estimated = float(np.mean([_score(_aligned(draw, None)) for draw in draws]))
    with figure(folder, 4, "weighting the clean object") as axes:
        against_weight(axes, WEIGHTS, runs, "share of right nearest neighbours")
        axes.axhline(estimated, color="C1", linestyle="--", label="estimated weights")
        axes.legend()
    means = dict(zip(map(str, WEIGHTS), runs.mean(axis=0), strict=True))
    show([{"Fig. 4: C": "right neighbours", **means, "estimated": estimated}])


def _grey(path: Path) -> np.ndarray:
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise ValueError(f"{path} is not a picture")
    return image


def _noisy(objects: np.ndarray, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [objects[0], *(one + rng.standard_normal(one.shape, np.float32) for one in objects[1:])]


def _aligned(datasets: list[np.ndarray], weights: list[float] | None) -> list[np.ndarray]:
    return distalign.align(datasets, pairs="paired", weights=weights, neighbors=4).embeddings


def _score(embeddings: list[np.ndarray]) -> float:
    return float(np.mean([right_neighbours(noisy) for noisy in embeddings[1:]]))
