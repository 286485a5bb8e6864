"""What the default method gives."""

from __future__ import annotations

from dataclasses import dataclass

from distalign.breathing.calibration.gains import Gains
from distalign.breathing.signals import PerSlice


@dataclass(frozen=True)
class Estimate:
    """Every moving slice's frames, and what the uncertainty of their amplitudes follows from."""

    state: PerSlice  # (frame, component)
    amplitude: PerSlice  # (frame,), on one scale of about unit standard deviation
    own: PerSlice  # (frame,), standardised: what each slice's own pixels show of it
    gains: Gains  # which take those to the scale
    head_foot: bool  # whether neighbours bear out each other's motion towards the feet
    model_variance: PerSlice | None  # (frame,), if time or a navigator gives even still frames one

    @property
    def linked(self) -> bool:
        """Whether a state-space model or a navigator links the slices."""
        return self.model_variance is not None
