"""Redraw the figures and Table 1 of Clough et al. (2020), on COIL-20 and on phantoms."""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

import dask
from threadpoolctl import threadpool_limits

from benchmarks import paper_coil, paper_pet, paper_stacking


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--coil20",
        type=Path,
        help="the folder of objN__M.png, or an .npz whose `images` are (3, view, row, col); "
        "without it, Figs. 3 and 4 are left out",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder for the figures")
    given = parser.parse_args()
    try:
        objects = paper_coil.read_objects(given.coil20) if given.coil20 else None
        given.output.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError, KeyError) as error:
        parser.error(str(error))
    # Poor settings are tried on purpose, and their scores say more than their verdicts.
    warnings.filterwarnings("ignore", message=".*: (doubtful|failed): ")
    with dask.config.set(scheduler="synchronous"), threadpool_limits(1):
        if objects is not None:
            paper_coil.redraw(objects, given.output)
        paper_stacking.redraw(given.output)
        paper_pet.redraw(given.output)


if __name__ == "__main__":
    main()
