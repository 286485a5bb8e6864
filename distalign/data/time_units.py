"""Units of time, as people write them."""

from __future__ import annotations

import re

from distalign.errors import DataError

_SECONDS = {
    "ns|nanosec(ond)?s?": 1e-9,
    "[uµμ]s(ec)?|microsec(ond)?s?": 1e-6,
    "ms(ecs?)?|millis(ec(ond)?s?)?": 1e-3,
    "s(ecs?|econds?)?": 1.0,
    "min(s|utes?)?": 60.0,
    "h(rs?|ours?)": 3600.0,
    "days?": 86400.0,
}
TIME_UNIT = "|".join(_SECONDS)  # a regular expression


def seconds_in(unit: str) -> float | None:
    """The length of the unit that a word in lower case names, if it names one."""
    return next((size for form, size in _SECONDS.items() if re.fullmatch(form, unit)), None)


def seconds_in_units(units: object) -> float:
    """The same for an array's attribute `units`, as the CF conventions write it."""
    unit = str(units).lower().partition(" since ")[0].strip()
    if seconds := seconds_in({"h": "hour", "d": "day"}.get(unit, unit)):
        return seconds
    raise DataError(f"the times have the units {str(units)!r}, which are not known; give seconds")
