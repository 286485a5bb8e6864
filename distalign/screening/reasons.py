"""Why a frame is left out."""

from __future__ import annotations

from enum import IntEnum


class LeftOut(IntEnum):
    """The values of the stored variable `left_out`. They are never renumbered."""

    KEPT = 0
    ABSENT = 1  # the input has no such frame, or marks it as not valid
    EXCLUDED = 2  # by the user
    BLANK = 3
    BRIGHTNESS = 4  # as before the steady state
    ARTEFACT = 5
    POSTURE = 6
    REPEAT = 7  # the scanner stored the frame before it again and again

    @property
    def word(self) -> str:
        """Its name in tables and reports."""
        return self.name.lower()


REPORTED = tuple(why for why in LeftOut if why > LeftOut.ABSENT)  # of frames that were acquired
