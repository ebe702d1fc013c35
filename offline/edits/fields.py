"""`field` edits: the records inside a polygon take the name, crop or header that the user gives."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ...stream.arrays import Flags, Indices
from ...stream.fields.years import years_in
from ...stream.limits import DAY_S, EARLIEST_S, LATEST_S
from ..fields.columns import files, texts
from ..fields.stated import with_stated
from ..model.harvest import numbers
from .file import Edit

_YEAR_S = 365.2425 * DAY_S
_NEW_YEAR_MARGIN = 0.15
"""A harvest that goes on over New Year ends within this fraction of a year from it."""
_GPS_ROLLOVER_YEARS = 1024 * 7 * DAY_S / _YEAR_S
_LAST_RESET_YEAR = 2000
"""A clock that shows this year or an earlier one has been reset."""


def with_field_edits(
    records: pd.DataFrame,
    edits: Sequence[Edit],
    given_years: Mapping[str, int],
    bushel_kg: Mapping[str, float | None] = {},
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The harvest table under its `field` edits, and by digest how many records each one found.

    `given_years` has the user's `--year` by file, and `bushel_kg` the bushel that was assumed in
    reading each source. Edits of other kinds are passed over.
    """
    found = {}
    for edit in (edit for edit in edits if edit.action == "field"):
        if len(rows := _inside(records, edit, given_years)):
            found[edit.digest] = len(rows)
            names, source = texts(records, "source")
            for number in np.unique(source[rows]):
                own, assumed_kg = rows[source[rows] == number], bushel_kg.get(names[number])
                records = with_stated(records, own, **edit.stated, assumed_bushel_kg=assumed_kg)
    return records, found


def _inside(records: pd.DataFrame, edit: Edit, given_years: Mapping[str, int]) -> Indices:
    import shapely

    lon, lat = numbers(records, "lon"), numbers(records, "lat")
    west, south, east, north = edit.bounds
    near = (lon >= west) & (lon <= east) & (lat >= south) & (lat <= north)
    if edit.year and near.any():
        near &= _may_be_of_year(records, edit.year, given_years)
    rows = np.flatnonzero(near)
    return rows[shapely.intersects_xy(edit.shape, lon[rows], lat[rows])]


def _may_be_of_year(records: pd.DataFrame, year: int, given_years: Mapping[str, int]) -> Flags:
    """Fields and their years are found only after the edits, so each record's own date decides."""
    names, file = files(records)
    dates, date = texts(records, "date")
    time_s = numbers(records, "time_s")
    in_date = np.array([_as_years(text) for text in dates])[date]
    clock = np.where((time_s >= EARLIEST_S) & (time_s < LATEST_S), 1970 + time_s / _YEAR_S, in_date)
    in_name = np.array([(years_in(name) or [np.nan])[-1] for name in names])[file]
    given = np.array([given_years.get(name, np.nan) for name in names])[file]
    by_clock = np.fmin(*(np.abs(clock + lost - year - 0.5) for lost in (0, _GPS_ROLLOVER_YEARS)))
    return np.select(
        [~np.isnan(given), ~np.isnan(clock), ~np.isnan(in_name)],
        [
            given == year,
            (by_clock < 0.5 + _NEW_YEAR_MARGIN) | (np.floor(clock) <= _LAST_RESET_YEAR),
            in_name == year,
        ],
        True,
    )


def _as_years(date: str) -> float:
    """`2024-07-18` is about 2024.5, and so is a bare `2024`."""
    return int(date[:4]) + (int(date[5:7] or 7) - 0.5) / 12 if date else np.nan
