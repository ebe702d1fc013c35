"""Tell one ground's harvests apart in time, though clocks may be wrong."""

import re
from typing import NamedTuple

import numpy as np

from ..field import Flags, Floats, Indices
from .cells import FINE
from .grounds import SMALL_FIELD_RECORDS
from .survey import Patches

PAUSE_DAYS = 20
"""Work that goes on sooner than this is the same harvest, also over New Year."""
_YEAR_DAYS = 365.25
_SEASON_DAYS = 75
_GPS_ROLLOVER_DAYS = 1024 * 7
_LAST_RESET_YEAR = 2001
"""A clock that lost its battery starts again in this year or before."""
_YEAR_IN_NAME = re.compile(r"(?<!\d)(?:199|20[0-4])\d(?!\d)")


class _Spell(NamedTuple):
    rows: Flags
    year: int
    day: float
    """NaN where only the year is known."""


def find_seasons(patches: Patches, source: Indices, sources: list[str]) -> tuple[Indices, Floats]:
    """Number one ground's patches by their harvest, and give each its harvest's year."""
    year = patches.year
    if np.isnan(year).all():
        year = _years_in_names(source, sources)
    days = np.unique(patches.day[~np.isnan(patches.day)])
    resumed = days[1:][np.diff(days) > PAUSE_DAYS]
    spell = np.where(np.isnan(patches.day), -year, np.searchsorted(resumed, patches.day, "right"))
    spells = [
        _Spell(rows, int(year[rows].min()), patches.day[rows].mean())
        for rows in (spell == number for number in np.unique(spell[~np.isnan(spell)]))
    ]
    spells.sort(
        key=lambda spell: (spell.year <= _LAST_RESET_YEAR, -patches.grain[spell.rows].sum())
    )
    season = np.full(len(patches), -1)
    leading: list[_Spell] = []
    for spell in spells:
        same = [n for n, other in enumerate(leading) if not _apart(spell, other, patches)]
        if not same:
            leading.append(spell)
        nearest = min(same, key=lambda n: abs(leading[n].year - spell.year), default=-1)
        season[spell.rows] = nearest % len(leading)
    # Undated records go with the rest of their source, or else with the largest harvest.
    for number in np.unique(source[season < 0]):
        dated = (source == number) & (season >= 0)
        season[(source == number) & ~dated] = np.bincount(season[dated], minlength=1).argmax()
    return season, np.array([spell.year for spell in leading] or [np.nan], dtype=float)[season]


def _apart(spell: _Spell, other: _Spell, patches: Patches) -> bool:
    own, others = patches[spell.rows], patches[other.rows]
    days = abs(spell.day - other.day)
    if (
        own.grain.sum() < min(SMALL_FIELD_RECORDS, 0.02 * others.grain.sum())
        or spell.year <= _LAST_RESET_YEAR < other.year - 3
        or abs(days - _GPS_ROLLOVER_DAYS) < PAUSE_DAYS
    ):
        return False
    if np.isnan(days):
        return spell.year != other.year
    years = round(days / _YEAR_DAYS)
    same_time_of_year = years > 0 and abs(days - years * _YEAR_DAYS) < _SEASON_DAYS
    cut_again = np.isin(FINE.keys(own.lon, own.lat), FINE.keys(others.lon, others.lat))
    return same_time_of_year or bool(cut_again.mean() > 0.6)


def _years_in_names(source: Indices, sources: list[str]) -> Floats:
    """Undated files on one ground, such as `north 2023` and `north 2024`, are two harvests."""
    present, place = np.unique(source, return_inverse=True)
    years = [(_YEAR_IN_NAME.findall(sources[number]) or ["nan"])[-1] for number in present]
    told = len(set(years) - {"nan"}) > 1
    return np.array(years, dtype=float)[place] if told else np.full(len(source), np.nan)
