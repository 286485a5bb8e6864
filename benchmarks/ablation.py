"""The default method with one step switched off. Every other step runs as it always does."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import numpy as np

from distalign.breathing import auto, couplings
from distalign.breathing.calibration import calibrate
from distalign.breathing.calibration.gains import Gains
from distalign.breathing.features import FEATURES, FlowFeatures
from distalign.manifold.matching import partners
from distalign.manifold.projections import Couplings


def _by_rank(features: Sequence[FlowFeatures]) -> Couplings:
    """Couple each slice's kth principal component to its neighbours' kth.

    The alignment cannot start from no coupling at all, so this stands in for optical flow. The
    flows still give each component its sign, or the comparison would be one with chance.
    """
    blocks = {}
    for n, m in partners(len(features), (1, 2)):
        signs = np.sign((features[n].flows * features[m].flows).sum(axis=1))
        blocks[n, m] = np.diag(signs * 0.5 ** np.arange(FEATURES)) / (m - n)
    return blocks


def _unit_gain(*arguments: Any) -> Gains:
    fit = calibrate(*arguments)
    return Gains(np.tile([1.0, 0.0], (len(fit.mean), 1)), fit.covariance)


# Without matching the same number of components is still found, from optical flow alone.
STEPS: dict[str, tuple[Any, str, Any]] = {
    "flow": (couplings, "by_flow", _by_rank),
    "matching": (couplings, "by_matching", lambda *_: {}),
    "time": (auto, "verify_times", lambda *_: None),
    "calibration": (auto, "calibrate", _unit_gain),
}


def without(step: str) -> AbstractContextManager[Any]:
    """Switch one of `STEPS` off in this process."""
    return patch.object(*STEPS[step])
