"""What can be said of a result, from worst to best."""

from collections.abc import Iterable

FAILED, DOUBTFUL, GOOD = VERDICTS = ("failed", "doubtful", "good")

Finding = tuple[str, str]  # a verdict and its reason


def worst(verdicts: Iterable[str]) -> str:
    """The worst of them; `good` if there is none."""
    return min(verdicts, key=VERDICTS.index, default=GOOD)
