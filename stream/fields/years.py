"""A harvest's year and day: by its clock, its file's name, the user's word, or a corrected copy."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..arrays import Flags, Indices
from .groups import first_rows, greatest, numbered, rows_by, total
from .survey import SPOTS, Patches, State

_YEAR = r"(?:199|20[0-4])\d"
_YEAR_IN_NAME = re.compile(rf"(?<!\d)({_YEAR})(?:[01]\d[0-3]\d)?(?!\d)")
_YEAR_WITH_SEPARATOR = re.compile(rf"^{_YEAR}(?!\d)[-_. /]*|[-_. /]*(?<!\d){_YEAR}(?!\d)")
_COPIED_SHARE, _COPIED_PEAKS = 0.25, 5
"""A copy repeats the peaks of this share of the smaller log's patches, with this many different
yields. Two harvests, even on the same lines, repeat about one in a hundred."""


def years_in(name: str) -> list[int]:
    """The years in a name such as `north 2023.csv` or `north_20230718.csv`."""
    return [int(year) for year in _YEAR_IN_NAME.findall(name)]


def without_year(name: str) -> str:
    return _YEAR_WITH_SEPARATOR.sub("", name)


def with_years(
    patches: Patches, file: Indices, files: list[str], given: Mapping[str, int]
) -> tuple[Patches, Flags]:
    """The patches with their years filled in, and where a given year overruled the log's own.

    An undated file has the year in its name.
    """
    in_name = np.array([(years_in(name) or [np.nan])[-1] for name in files])[file]
    year = np.where(total(file, ~np.isnan(patches.year)) == 0, in_name, patches.year)
    stated = np.array([given.get(name, np.nan) for name in files])[file]
    overruled = ~np.isnan(stated) & (year != stated)
    return replace(patches, year=np.where(overruled, stated, year)), overruled


def with_dates_of_copies(
    patches: Patches, log: Indices, run: Indices, year_is_given: Flags
) -> tuple[Patches, Flags]:
    """Put a log that comes again under another date into that harvest, so that it counts once.

    The date that holds is a clock's or the user's rather than a file name's, then that of the later
    `run`, then the user's, then the later one. Also gives the patches that were moved.
    """
    moved, cutting = np.zeros(len(patches), bool), np.flatnonzero(patches.state == State.CUTTING)
    same_peak = numbered(patches.cell[cutting], patches.peak[cutting])
    repeated = total(same_peak) > 1
    rows, same_peak = cutting[repeated], numbered(same_peak[repeated])
    if len(rows) < 2 * _COPIED_PEAKS:
        return patches, moved
    day, year = np.nan_to_num(patches.day), np.nan_to_num(patches.year)
    is_sure = total(log, (day != 0) | year_is_given) > 0
    # One year of one log is moved as a whole. Its number is the rank of its date.
    part = numbered(
        is_sure & (year > 0), year > 0, run, year_is_given, year, greatest(log, day), -log
    )
    by_rank = np.argsort(-part[rows], kind="stable")
    best = rows[by_rank][first_rows(same_peak[by_rank])][same_peak]
    differs = (log[rows] != log[best]) & (
        (year[rows] != year[best]) | ((day[best] != 0) & (np.abs(day[rows] - day[best]) > 1))
    )
    rows, best, sizes = rows[differs], best[differs], np.bincount(part[cutting])
    days, years = patches.day.copy(), patches.year.copy()
    for pair in rows_by(numbered(part[best], part[rows])) if len(rows) else ():
        copy, original = rows[pair], best[pair]
        smaller = min(sizes[part[copy[0]]], sizes[part[original[0]]])
        varied = len(set((patches.peak[copy] // SPOTS).tolist())) >= _COPIED_PEAKS
        if varied and len(pair) >= _COPIED_SHARE * smaller:
            own = part == part[copy[0]]
            shifted = patches.day[own] + np.median(patches.day[original] - patches.day[copy])
            days[own] = np.floor(
                np.where(np.isnan(shifted), np.median(patches.day[original]), shifted)
            )
            years[own], moved[own] = patches.year[original[0]], True
    return replace(patches, day=days, year=years), moved
