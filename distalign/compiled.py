"""How inner loops are compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Every freedom with floats but that of assuming no NaN, which marks pixels that are not used.
_FREEDOMS = {"reassoc", "contract", "arcp", "nsz", "afn"}


def compiled(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and let other threads run meanwhile."""
    decorator = numba.njit(nogil=True, cache=True, fastmath=_FREEDOMS, error_model="numpy")
    return cast(Function, decorator(function))
