"""`distalign.align`, and what it returns."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from distalign.alignment import links
from distalign.alignment.placement import placed
from distalign.engine.outcome import Outcome
from distalign.errors import DataError, UsageError
from distalign.verbs.align.inputs import AlignInput, Datasets, datasets_of
from distalign.verbs.align.pairing import Pairing
from distalign.verbs.align.settings import AlignSettings
from distalign.verbs.align.tasks import Variables, align_all
from distalign.verbs.python import public, raise_if_all_failed, settings_from, warn_of


@dataclass(frozen=True)
class Alignment:
    """Datasets in one space. Each attribute has an entry for each dataset, in the order given.

    Attributes
    ----------
    names : list of str
    embeddings : list of (sample, component) arrays
    paired : list of (sample,) arrays
        True for the samples that have a link to another dataset.
    weights : array
    doubts : list of lists of str
        Why a dataset's coordinates may be wrong.
    verdicts : list of str
        "good", "doubtful" or "failed".
    held_out_errors : array
        The error of its pairs when they are held out: 0 is perfect, 1 is chance, and NaN means
        that they were too few to test.
    quality : list of dict
        The verdict and all its figures, as they are stored. If the pairs fit better at another
        lag, `lag_samples` and `lag_s` give it.
    gates : list of (sample,) arrays, or None
        With `bins`, each sample's gate. Gate 0 is where the first component is highest.
    rises_on_inhaling : bool
        For all datasets: True if the first component does, and False if its sign is unknown.
    sign : str
        What decided that.
    """

    names: list[str]
    embeddings: list[np.ndarray]
    paired: list[np.ndarray]
    weights: np.ndarray
    doubts: list[list[str]]
    verdicts: list[str]
    held_out_errors: np.ndarray
    quality: list[dict[str, Any]]
    gates: list[np.ndarray] | None
    rises_on_inhaling: bool
    sign: str
    _inputs: Datasets = field(repr=False)

    def place(self, dataset: int, samples: Any) -> np.ndarray:
        """Put new samples in the finished space. `align` has an example.

        Parameters
        ----------
        dataset : int
            The number of the dataset whose kind they are.
        samples : (sample, ...) array

        Returns
        -------
        (sample, component) array
        """
        if self._inputs.volunteers:
            raise UsageError("to place a new volunteer, align the cohort again")
        known, new = self._inputs.loaders[self.names[dataset]](), np.asarray(samples)
        if new.shape[1:] != known.shape[1:] or not np.isfinite(new).all():
            raise DataError(
                f"new samples must be finite, and (sample, *{known.shape[1:]}) in shape"
            )
        return placed(known, self.embeddings[dataset], new)


@public
def align(
    datasets: AlignInput,
    *,
    pairs: Literal["paired", "adaptive", "wks", "hks", "rw", "breathing"]
    | links.Pairs
    | None = None,
    times: Sequence[Any] | None = None,
    weights: Sequence[float] | None = None,
    neighbors: int | None = None,
    components: int = 2,
    mu: float | None = None,
    bins: int | None = None,
) -> Alignment:
    """Put datasets in one space, by weighted manifold alignment (Clough et al., 2020).

    Parameters
    ----------
    datasets : list of arrays or paths, or the results of `stack`
        NumPy, Dask or xarray arrays whose first axis is the sample; or a cohort's volunteers.
    pairs : str or mapping, optional
        "paired" if the same index is the same state; a mapping from two datasets' numbers to their
        (pair, 2) sample numbers; or the descriptor that is to find the pairs.
    times : list of arrays or paths, optional
        In place of `pairs`: for each dataset, when its samples were taken, on one clock. An array
        holds seconds, or dates with times.
    weights : list of float, optional
        One for each dataset. By default they come from each one's noise.
    neighbors : int, optional
        The k of each dataset's graph.
    components : int
        The dimensions of the common space.
    mu : float, optional
        The strength of the links between datasets.
    bins : int, optional
        The number of amplitude gates to sort all samples into.

    Returns
    -------
    Alignment

    Examples
    --------
    >>> import distalign, numpy as np
    >>> angle = np.linspace(0, 3, 100)[:, None]
    >>> curve, waves = np.cos(angle + [0, 1]), np.sin(angle + np.arange(12))
    >>> result = distalign.align([curve, waves], pairs="paired")
    >>> result.embeddings[1].shape, result.place(1, waves[:5]).shape
    ((100, 2), (5, 2))
    """
    if times is not None and pairs is not None:
        raise UsageError("give times or pairs, not both")
    listed = pairs if isinstance(pairs, Mapping) else None
    (settings,) = settings_from(
        locals() | {"pairs": pairs if listed is None else None, "times": None}, AlignSettings
    )
    inputs = datasets_of(datasets)
    outcomes = align_all(inputs, Pairing.of(inputs, listed, times), settings, lambda _: _hand_back)
    for name, outcome in outcomes.items():
        if outcome.status == "error":
            if not inputs.volunteers:
                raise outcome.value
            warnings.warn(f"{name} is left out: {outcome.message}", stacklevel=3)
    raise_if_all_failed(outcomes)
    warn_of({name: one for name, one in outcomes.items() if one.status != "error"})
    done = {name: one.value for name, one in outcomes.items() if one.status != "error"}
    for name, own in done.items():
        for note in own.get("notes", ()):
            warnings.warn(f"{name}: {note}", stacklevel=3)
    quality, first = [own["quality"] for own in done.values()], next(iter(done.values()))
    return Alignment(
        list(done),
        [own["embedding"] for own in done.values()],
        [own["paired"] for own in done.values()],
        np.array([own["weight"] for own in done.values()]),
        [own["reasons"] for own in quality],
        [own["verdict"] for own in quality],
        np.array([own["held_out_error"] for own in quality], float),
        quality,
        [own["gate"] for own in done.values()] if settings.bins else None,
        first["rises_on_inhaling"],
        first["sign"],
        inputs,
    )


def _hand_back(variables: Variables, attributes: dict[str, Any]) -> Outcome:
    quality = attributes["quality"]
    return Outcome(
        "done", "; ".join(quality["reasons"]), quality["verdict"], value=variables | attributes
    )
