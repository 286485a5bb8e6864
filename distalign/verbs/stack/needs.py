"""What stacking one subject will take, from its header. `benchmarks/memory.py` checks it.

Memory is the peak above the libraries' own, on one thread.
"""

from __future__ import annotations

from distalign.breathing.timeline import timeline_of
from distalign.data.stack import Stack
from distalign.engine.graph import Needs
from distalign.manifold import PAPER_METHODS
from distalign.motion.appearance import shrink_factor
from distalign.reporting.layers import MOST_VOXELS, picture_type
from distalign.store.writing import CHUNK_BYTES
from distalign.verbs.stack.settings import StackSettings

_ANY_RUN = 10 * 2**20  # measured on the smallest scan: code paged in, and threads' buffers
_FLOAT32, _FLOAT64 = 4, 8
_PROJECTIONS = 5  # pictures beside the bins; the average may be wider than the rest
_ENCODED_COPIES = 3  # of a chunk: gathered, compressed, and with its checksum

# A slice's analysis: 32 float32 pictures (modes, flows, means) and 80 float64 for each frame.
_KEPT_FOR_A_THUMBNAIL_PIXEL = 32 * _FLOAT32
_KEPT_FOR_A_FRAME = 80 * _FLOAT64
# The solve: calibration's three arrays of 11 x 41 x 32 trials; some eight copies of each frame's
# state; and where time links slices, the smoother's ten 12 x 12 blocks for two frames.
_SOLVED_FOR_A_SLICE = 3 * 11 * 41 * 32 * _FLOAT64
_SOLVED_FOR_A_FRAME = 8 * 8 * _FLOAT64
_SMOOTHED_FOR_A_FRAME = 10 * 12 * 12 // 2 * _FLOAT64
# The paper's methods: distances, weights, Laplacian, and the eigensolver's copy, workspace (two)
# and vectors; a link's ends and strength, and its six copies on the way into the joint graph.
_DENSE_GRAPHS = 7
_LINK = 7 * 16
_MATCHING = 600  # the Python objects of one pair of slices


def stack_needs(scan: Stack, settings: StackSettings) -> Needs:
    """The memory and disk that stacking a scan into a store takes, its report included."""
    slices, frames, rows, cols = scan.shape
    picture = rows * cols * scan.dtype.itemsize
    volumes = settings.bins + _PROJECTIONS if settings.bins else frames
    block = frames * picture * max(len(block.slices) for block in scan.blocks)
    # Every reader holds the pixels twice at some point: as they are stored, and in our order.
    reading = 2 * block
    # One line of pixels from every frame and volume, and the preview; each is held about four
    # times as it is written.
    profiles = slices * (frames + volumes) * max(rows, cols) * scan.dtype.itemsize
    profiles += (
        min(MOST_VOXELS, 2 * slices * volumes * rows * cols) * picture_type(scan.dtype).itemsize
    )
    stages = (
        max(reading, block + _analysing(scan, settings)),
        profiles + max(reading, block + _rendering(scan, settings, volumes)),
        4 * profiles,
    )
    # Analyses and the solve are many small arrays, which the system seldom gets back.
    memory = _ANY_RUN + _analyses(scan, settings) + _solving(scan, settings) + max(stages)
    return Needs(memory=memory, disk=slices * volumes * picture, kept=slices * frames * picture)


def _thumbnail_pixels(scan: Stack) -> int:
    rows, cols = scan.shape[2:]
    return rows * cols // shrink_factor(rows, cols) ** 2


def _analyses(scan: Stack, settings: StackSettings) -> int:
    """What is kept of all slices until the solve."""
    slices, frames = scan.shape[:2]
    spectrum = _FLOAT32 * frames**2 if settings.method in ("wks", "hks") else 0
    pictures = _KEPT_FOR_A_THUMBNAIL_PIXEL * _thumbnail_pixels(scan)
    return slices * (pictures + _KEPT_FOR_A_FRAME * frames + spectrum)


def _analysing(scan: Stack, settings: StackSettings) -> int:
    """One slice's thumbnails, with three copies while they are blurred, or with its graphs."""
    frames = scan.shape[1]
    thumbnails = _FLOAT32 * frames * _thumbnail_pixels(scan)
    graphs = _DENSE_GRAPHS * _FLOAT64 * frames**2 if settings.method in PAPER_METHODS else 0
    return thumbnails + max(3 * thumbnails, graphs)


def _solving(scan: Stack, settings: StackSettings) -> int:
    slices, frames = scan.shape[:2]
    states = _SOLVED_FOR_A_FRAME * slices * frames
    if settings.method in PAPER_METHODS:
        return states + slices * (slices - 1) // 2 * (_MATCHING + _LINK * frames)
    if settings.method != "auto":
        return states
    smoother = _SMOOTHED_FOR_A_FRAME * slices * frames if _is_interleaved(scan) else 0
    return states + max(smoother, _SOLVED_FOR_A_SLICE * slices)


def _is_interleaved(scan: Stack) -> bool:
    if scan.time is None:
        return False
    timeline = timeline_of([own[valid] for own, valid in zip(scan.time, scan.valid, strict=True)])
    return timeline is not None and timeline.interleaved()


def _rendering(scan: Stack, settings: StackSettings, volumes: int) -> int:
    """What making and writing one slice of every volume takes, beside its frames."""
    _, frames, rows, cols = scan.shape
    picture = rows * cols * scan.dtype.itemsize
    shown = volumes * picture
    # The average copies the frames that are in a bin.
    projecting = frames * picture if settings.bins else 0
    plain = shown + max(projecting, _ENCODED_COPIES * min(shown, CHUNK_BYTES))
    if not settings.compensate:
        return plain
    # The frames and their warped model, the pictures and their correction, and 40 pictures of the
    # model itself: its modes, its terms and their weights.
    return max(plain, _FLOAT32 * rows * cols * (2 * frames + 2 * volumes + 40))
