"""GDCM imports a module `dl` that Python 3 lacks, and breaks on any folder of that name."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import find_spec


def import_past_any_dl() -> None:
    """Import it now if it would break later, with the user's `dl` hidden meanwhile."""
    if "gdcm" in sys.modules or not ("dl" in sys.modules or find_spec("dl")):
        return
    theirs, sys.modules["dl"] = sys.modules.get("dl"), None  # type: ignore[assignment]
    try:
        import_module("gdcm")
    finally:
        del sys.modules["dl"]
        sys.modules.update({"dl": theirs} if theirs else {})
