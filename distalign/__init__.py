"""Free-breathing 2D MR slices in, consistent 4D volumes out.

The functions run on the current Dask client if there is one, and otherwise on threads.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from distalign.errors import DataError, DistalignError, UsageError
from distalign.gdcm_import import import_past_any_dl

if TYPE_CHECKING:
    from distalign.verbs.align.api import align
    from distalign.verbs.export.api import export
    from distalign.verbs.fuse.api import fuse
    from distalign.verbs.import_.api import import_scans
    from distalign.verbs.model.api import model
    from distalign.verbs.report.api import report
    from distalign.verbs.stack.api import stack
    from distalign.verbs.track.api import track

__version__ = "0.2.0"

import_past_any_dl()

__all__ = [
    "DataError",
    "DistalignError",
    "UsageError",
    "align",
    "export",
    "fuse",
    "import_scans",
    "model",
    "report",
    "stack",
    "track",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use: the numerical libraries take a second to import, and `--help` needs none.
    if name in __all__:
        folder = "import_" if name == "import_scans" else name
        return getattr(import_module(f"distalign.verbs.{folder}.api"), name)
    raise AttributeError(f"module 'distalign' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
