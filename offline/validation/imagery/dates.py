"""The day in a file's name, however it is spelled."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta

from ....stream.words import MONTHS

FIRST_SCENE = date(2015, 6, 27)
"""Sentinel-2 took no picture before this."""

_PARTS = {
    "Y": r"(?P<year>20\d\d)",
    "y": r"(?P<year>\d\d)",
    "M": r"(?P<month>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "N": rf"(?<![a-z])(?P<month>{'|'.join(' '.join(MONTHS).split())})[a-z]*",
    "D": r"(?P<day>\d\d)",
    "d": r"(?P<day>\d\d?)",
    "J": r"(?P<day_of_year>\d\d\d)",
    "T": r"(?:\d{4}|\d{6})?",
    "-": r"[-_./ ]",
    "~": r"[-_./, ]*",
}
# The first group that reads a name settles it: `2021-05-01_10-57` is not 05-01-10.
_SPELLINGS = (
    ("YMDT", "Y-m-d"),
    ("d~N~Y", "N~d~Y", "Y~N~d"),
    ("d-m-Y", "m-d-Y", "DMY", "MDY"),
    ("Y~J", "d~N~y"),
    ("yMD", "DMy", "MDy", "y-M-D", "D-M-y", "M-D-y"),
)
_PATTERNS = {
    spelling: re.compile(rf"(?<!\d)(?={''.join(map(_PARTS.__getitem__, spelling))}(?!\d))")
    for group in _SPELLINGS
    for spelling in group
}


def could_be_seen(day: date) -> bool:
    return FIRST_SCENE <= day <= date.today() + timedelta(days=1)


def days_named(paths: Iterable[str]) -> dict[str, list[date]]:
    """The days that each path may stand for: none, one, or several where it is ambiguous.

    `03-04-2021` is read as its neighbours are: beside `15-04-2021` it is 3 April.
    """
    readings = {path: _readings(path) for path in paths}
    votes = Counter(spelling for found in readings.values() for spelling in found)
    days = {}
    for path, found in readings.items():
        most = max((votes[spelling] for spelling in found), default=0)
        days[path] = sorted({day for spelling, day in found.items() if votes[spelling] == most})
    return days


def _readings(path: str) -> dict[str, date]:
    """Return the day that each date format reads in the file's name, or else in its folders'."""
    parts = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", path.lower())).split("/")
    for start in reversed(range(len(parts))):
        text = "/".join(parts[start:])
        for group in _SPELLINGS:
            found = {name: day for name in group if (day := next(_days(name, text), None))}
            if found:
                return found
    return {}


def _days(spelling: str, text: str) -> Iterator[date]:
    for match in _PATTERNS[spelling].finditer(text):
        with suppress(ValueError):
            day = _date(**match.groupdict())
            if could_be_seen(day):
                yield day


def _date(year: str, month: str = "1", day: str = "1", day_of_year: str = "1") -> date:
    if not 1 <= int(day_of_year) <= 366:
        raise ValueError(day_of_year)
    named = (number for number, names in enumerate(MONTHS, 1) if month in names.split())
    first = date(2000 + int(year) % 100, next(named, None) or int(month), int(day))
    return first + timedelta(days=int(day_of_year) - 1)
