"""Is this the same harvest? Tell one area's harvests apart in time, though clocks may be wrong."""

from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Floats, Indices
from .areas import SMALL_FIELD_RECORDS
from .groups import numbered, rows_by
from .lattice import Keys, among, sorted_cells
from .parts import MISLABELLED_SHARE
from .survey import Patches

PAUSE_DAYS = 20
"""Work that goes on sooner than this is the same harvest, also over New Year. Forage needs longer
to grow again."""
_YEAR_DAYS = 365.25
_NEXT_SEASON_DAYS = 290
"""Work this much later is another harvest, as next year's early barley is after a late corn."""
_GRAIN_DAYS = 100
"""Forage is cut again within weeks; no grain ripens sooner than this."""
_GPS_ROLLOVER_DAYS = 1024 * 7
"""An old receiver counts weeks in 10 bits, and so is wrong by this much."""
_LAST_RESET_YEAR = 2001
"""A clock that lost its battery starts again on 1 January of this year or an earlier one."""


class _Period(NamedTuple):
    """Work on one area without a long pause."""

    rows: Indices
    year: int
    day: float
    """The mean day, since 1970. It is NaN where only the year is known."""
    year_overruled: bool
    grain: float
    is_grain_crop: bool
    cells: Keys

    @property
    def after_reset(self) -> bool:
        return self.year <= _LAST_RESET_YEAR and (self.day + 1) % _YEAR_DAYS < _GRAIN_DAYS


def find_seasons(
    patches: Patches, area: Indices, file: Indices, is_grain_crop: Flags, year_overruled: Flags
) -> tuple[Indices, Floats]:
    """Number the patches by area and season, and give each its season's year."""
    season, year = np.zeros_like(area), patches.year.copy()
    for rows in rows_by(area):
        if not (np.ptp(patches.day[rows]) <= PAUSE_DAYS and np.ptp(year[rows]) == 0):
            periods = _periods(patches[rows], is_grain_crop[rows], year_overruled[rows])
            season[rows], year[rows] = _seasons(periods, file[rows], patches.records[rows])
    return numbered(area, season), year


def _periods(patches: Patches, is_grain_crop: Flags, year_overruled: Flags) -> list[_Period]:
    """An area's periods, the most believable first: those with a running clock, by size."""
    days = np.unique(patches.day[~np.isnan(patches.day)])
    resumed = days[1:][np.diff(days) > PAUSE_DAYS]
    by_day = np.searchsorted(resumed, patches.day, "right")
    # A year that the user gave parts the logs whose clocks show the same days.
    by_day = numbered(by_day, np.where(year_overruled, patches.year, 0))
    period = np.where(np.isnan(patches.day), -patches.year, by_day)
    periods = [
        _Period(
            rows=rows,
            year=int(patches.year[rows].min()),
            day=float(np.average(patches.day[rows], weights=patches.records[rows])),
            year_overruled=bool(year_overruled[rows].any()),
            grain=patches.grain[rows].sum(),
            is_grain_crop=bool(is_grain_crop[rows].any()),
            cells=patches.cell[rows],
        )
        for rows in (np.flatnonzero(period == n) for n in np.unique(period[~np.isnan(period)]))
    ]
    return sorted(periods, key=lambda period: (period.after_reset, -period.grain))


def _seasons(periods: list[_Period], file: Indices, records: Floats) -> tuple[Indices, Floats]:
    season = np.full(len(file), -1)
    leading: list[_Period] = []
    for period in periods:
        same = [n for n, other in enumerate(leading) if not _is_another_harvest(period, other)]
        if not same:
            same = [len(leading)]
            leading.append(period)
        season[period.rows] = min(same, key=lambda n: abs(leading[n].year - period.year))
    # Undated records go with the rest of their file, or else with the largest harvest.
    for number in np.unique(file[season < 0]):
        dated = (file == number) & (season >= 0)
        season[(file == number) & ~dated] = np.bincount(season[dated], records[dated], 1).argmax()
    years: list[float] = [leader.year for leader in leading]
    return season, np.array(years or [np.nan], dtype=float)[season]


def _is_another_harvest(period: _Period, larger: _Period) -> bool:
    days = abs(period.day - larger.day)
    if (
        period.grain < min(SMALL_FIELD_RECORDS, MISLABELLED_SHARE * larger.grain)
        # Monitors of the first years after 2000 are real, so only a later harvest shows a reset.
        or (period.after_reset and larger.year > _LAST_RESET_YEAR + 3)
        or abs(days - _GPS_ROLLOVER_DAYS) < PAUSE_DAYS
    ):
        return False
    if np.isnan(days):
        return period.year != larger.year
    if period.year_overruled or larger.year_overruled:
        if period.year != larger.year:
            return True
        days = abs(days - round(days / _YEAR_DAYS) * _YEAR_DAYS)
    elif days > _NEXT_SEASON_DAYS:
        return True
    has_regrown = days > (_GRAIN_DAYS if period.is_grain_crop else PAUSE_DAYS)
    return bool(has_regrown and covers_again(period.cells, larger.cells))


def covers_again(cells: Keys, earlier: Keys) -> bool:
    """Whether work lies on earlier work's ground, and on more of it than a wet corner would."""
    cells, earlier = sorted_cells(cells), sorted_cells(earlier)
    smaller, larger = sorted([len(cells), len(earlier)])
    shared = among(cells, earlier).sum()
    return bool(shared > 0.8 * smaller and shared > 0.2 * larger)
