"""Parses dates and times, however they are written or counted."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from ...arrays import Floats
from ...words import MONTHS, words
from .cells import is_blank, number
from .table import typical

SPREADSHEET_DAYS = (30_000, 80_000)
"""The day numbers that a spreadsheet gives the years 1982 to 2119."""
_CLOCK = re.compile(
    r"T?(?<![\d:])(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([AP])\.? ?M\b\.?)?"
    r" ?(?:Z|UTC|GMT)? ?(?:([-+])(\d\d):?(\d\d)?\b)?",
    re.I,
)


def iso_time(cell: str) -> float:
    """Parse ISO 8601 into Unix time. A time without a zone is taken as UTC."""
    try:
        moment = datetime.fromisoformat(cell.strip())
    except ValueError:
        if is_blank(cell):
            return math.nan
        raise
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def utc_offset(cell: str) -> float:
    """Return the seconds by which a time's zone, as in `14:00:00-05:00`, is ahead of UTC."""
    zone = re.search(r"([-+])(\d\d):?(\d\d)$", cell.strip()[-6:])
    return int(f"{zone[1]}1") * (int(zone[2]) * 3600 + int(zone[3]) * 60) if zone else math.nan


def any_time(cell: str) -> float:
    """Parse ISO 8601 or a count of seconds, for a column that has not yet shown which it holds."""
    return iso_time(cell) if "-" in cell[1:] else number(cell)


def written_time(cell: str, order: str, may_swap: bool = False) -> float:
    """Parse a date, a time of day or both, as any country writes them, into Unix time.

    With `may_swap`, a date that cannot be in the guessed `order` is read the other way round.
    """
    if is_blank(cell):
        return math.nan
    clock = _CLOCK.search(cell)
    if clock is None:
        return _day_s(cell, order, may_swap)
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups()
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    seconds = float((second or "0").replace(",", "."))
    if hours > 24 or int(minute) > 59 or seconds >= 61:
        raise ValueError(cell)
    zone_s = int(f"{sign or ''}1") * (int(zone_hours or 0) * 3600 + int(zone_minutes or 0) * 60)
    day = f"{cell[: clock.start()]} {cell[clock.end() :]}".strip()
    midnight_s = _day_s(day, order, may_swap) if day else 0
    return midnight_s + hours * 3600 + int(minute) * 60 - zone_s + seconds


@lru_cache(maxsize=256)
def _day_s(text: str, order: str, may_swap: bool) -> float:
    parts = re.findall(r"\d+", text)
    beginnings = [tuple(month.split()) for month in MONTHS]
    named = [m for word in words(text) for m, b in enumerate(beginnings, 1) if word.startswith(b)]
    if named and len(parts) == 2:
        parts.insert(1, str(named[-1]))
        order = "dmy"
    if len(parts) != 3 or max(map(len, parts)) > 4:
        raise ValueError(text)
    value = dict(zip("ymd" if len(parts[0]) == 4 else order, map(int, parts), strict=True))
    if may_swap and value["m"] > 12:
        value["d"], value["m"] = value["m"], value["d"]
    year = value["y"] if value["y"] > 99 else value["y"] + (2000 if value["y"] < 80 else 1900)
    return datetime(year, value["m"], value["d"], tzinfo=UTC).timestamp()


def time_unit(values: Floats, is_date: bool) -> str:
    """Return what numbers count: seconds, a spreadsheet's days, or digits as in 20240718."""
    usual, distinct = typical(values), np.unique(values[np.isfinite(values)])
    fine_steps = not typical(np.diff(distinct)) > 0.01
    many = len(distinct) > 100 and distinct[-1] - distinct[0] > 200
    fits = {
        "days": SPREADSHEET_DAYS[0] < usual < SPREADSHEET_DAYS[1] and (is_date or fine_steps),
        "yyyymmdd": is_date and 19_800_000 < usual < 22_000_000,
        "yyyymmddhhmmss": 1.98e13 < usual < 2.2e13,
        "hhmmss": many and distinct[-1] < 240_000 and (distinct % 100 < 60).all(),
        "ms": usual > 1e11,
    }
    return next((name for name in fits if fits[name]), "s")
