"""The memory that `--dry-run` foretells, beside what the run takes: python -m benchmarks.memory"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import memory_inputs, timing
from benchmarks.tables import show
from distalign.engine.graph import LIBRARY_BYTES

_MB = {"kiB": 2**10 / 1e6, "MiB": 2**20 / 1e6, "GiB": 2**30 / 1e6}
_IMPORTS = {
    "stores": "import distalign.cli, distalign.verbs.stack.plan",
    "fusion": "import distalign.verbs.fuse.plan",
    "files": "import distalign.formats.mr.survey, distalign.formats.ultrasound.patch_files",
    "SimpleITK": "import SimpleITK",
    "PyTorch": "import distalign.fusion.vae, torch._dynamo",  # the optimiser imports the second
}


class Case(NamedTuple):
    command: str
    form: str  # a key of `memory_inputs.WRITERS`
    shape: tuple[int, ...]  # slices, frames, side; or patches, window's side, *grid
    dtype: str = "int16"
    options: str = ""


CASES = (
    Case("stack", "store", (6, 24, 48)),
    Case("stack", "store", (35, 40, 288)),
    Case("stack", "store", (2, 10_000, 32)),
    Case("stack", "store", (2, 10_000, 32), options="--method rank"),
    Case("stack", "store", (2, 10_000, 32), options="--bins 10 --bin-by phase"),
    Case("stack", "store", (2, 10_000, 32), options="--compensate"),
    Case("stack", "store", (40, 1000, 16)),
    Case("stack", "untimed store", (40, 1000, 16)),
    Case("stack", "store", (256, 20, 64)),
    Case("stack", "store", (1024, 12, 24)),
    Case("stack", "store", (3, 100, 512)),
    Case("stack", "store", (3, 100, 512), "float32", "--bins 10"),
    Case("stack", "store", (3, 100, 512), "float64"),
    Case("stack", "store", (3, 100, 512), options="--compensate"),
    Case("stack", "store", (3, 100, 512), options="--compensate --bins 10"),
    Case("stack", "store", (3, 1500, 32), options="--method wks"),
    Case("stack", "store", (100, 100, 32), options="--method wks"),
    Case("stack", ".nii", (3, 100, 512), "float32"),
    Case("stack", ".nii.gz", (35, 40, 288)),
    Case("stack", "DICOM", (35, 40, 288)),
    Case("stack", "DICOM", (2, 2000, 32)),
    Case("model", "store", (35, 40, 288)),
    Case("model", "store", (30, 240, 96)),
    Case("fuse", "patches", (280, 40, 128, 128), "float32"),
    Case("fuse", "patches", (280, 40, 128, 128), "float32", "--at all"),
    Case("fuse", "patches", (280, 40, 128, 128), "float32", "--method mds"),
    Case("fuse", "patches", (2000, 24, 48, 48), "float32"),
    Case("fuse", "patches", (12, 1500, 1500, 1500), "float32"),
    Case("fuse", "patches", (100, 48, 96, 96, 96), "float32"),
    Case("fuse", "patches", (100, 48, 96, 96, 96), "float32", "--method average"),
    Case("fuse", "patches", (150, 512, 512, 512), "float32"),
    Case("fuse", "images", (24, 100, 128, 128, 128), "float32"),
    Case("fuse", "sweep", (300, 400, 400, 400), "uint8"),
    Case("fuse", "sweep", (300, 400, 400, 400), "uint8", "--spacing 0.3"),
    Case("fuse", "images", (200, 100, 1000, 1000), "float32"),
    Case("fuse", "patches", (280, 40, 128, 128), "float32", "--method vae --epochs 2"),
    Case("fuse", "patches", (150, 512, 512, 512), "float32", "--method vae --epochs 2"),
)


def _input(case: Case, folder: Path) -> Path:
    place = folder / "-".join(map(str, [case.form, *case.shape, case.dtype]))
    if not place.exists():
        place.mkdir()
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
            pool.submit(memory_inputs.WRITERS[case.form], place, case.shape, case.dtype).result()
    return next(place.iterdir())


def _estimate_mb(threads: int, *arguments: object) -> float:
    """That for the whole process, less what it allows for the libraries."""
    os.environ["DASK_NUM_WORKERS"] = str(threads)
    command = [sys.executable, "-m", "distalign", *map(str, arguments), "--dry-run"]
    said = subprocess.run(command, capture_output=True, text=True, check=True)
    found = re.search(r"takes\s+up\s+to\s+([\d.]+)\s+(\w+)", said.stdout + said.stderr)
    assert found, said
    return float(found[1]) * _MB[found[2]] - LIBRARY_BYTES / 1e6


def _peak_mb(threads: int, output: Path, *arguments: object) -> float:
    os.environ["DASK_NUM_WORKERS"] = str(threads)
    peak = 1000 * timing.distalign(*arguments, "-o", output).peak_gb
    shutil.rmtree(output)
    return peak


def _libraries(case: Case) -> tuple[str, ...]:
    needed = {
        "stores": True,
        "fusion": case.command == "fuse",
        "files": case.form not in memory_inputs.STORES,
        "SimpleITK": case.form == "sweep",
        "PyTorch": "vae" in case.options,
    }
    return tuple(name for name, wanted in needed.items() if wanted)


def _libraries_mb(names: tuple[str, ...]) -> float:
    return 1000 * timing.python("-c", "; ".join(_IMPORTS[name] for name in names)).peak_gb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the inputs")
    parser.add_argument("--cases", type=int, nargs="*", default=range(len(CASES)))
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    given = parser.parse_args()
    cases = [CASES[number] for number in given.cases]
    libraries = {names: _libraries_mb(names) for names in set(map(_libraries, cases))}
    rows: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output.zarr")
        for case in cases:
            source = _input(case, given.keep or Path(scratch))
            arguments = (case.command, source, *case.options.split())
            row = {
                "command": f"`{' '.join([case.command, *case.options.split()])}`",
                "input": f"{case.form}, {case.dtype}",
                "shape": memory_inputs.described(case.command, case.shape),
            }
            for threads in given.threads:
                taken = _peak_mb(threads, output, *arguments) - libraries[_libraries(case)]
                row[f"{threads} thread(s), MB"] = round(taken)
                row[f"over its estimate, on {threads}"] = taken / _estimate_mb(threads, *arguments)
            rows.append(row)
            print(*row.values(), file=sys.stderr)
    show(rows)
    show([{"libraries for": ", ".join(k), "MB": round(mb)} for k, mb in sorted(libraries.items())])


if __name__ == "__main__":
    main()
