"""A small digest of a source, from which its fields can be planned without holding its records."""

import dataclasses
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ....stream.arrays import Flags, Floats, Indices
from ....stream.geo import has_position, offsets_m
from ....stream.inputs.columns.units import DAY_S, EARLIEST_S, LATEST_S
from ....stream.limits import USUAL_SPEED_M_S, road_speed_m_s
from ....stream.names import field_name
from ...model.dates import days_since_1970
from ...model.harvest import numbers
from ..columns import files, texts
from ..groups import numbered
from ..recordings import LONGEST_STEP_M
from .boundaries import Boundaries
from .cells import FINE

_FASTEST_M_S = 25.0
"""90 km/h: a harvester on a low loader."""
_MOST_ROWS_BETWEEN = 30
"""A log at 5 Hz has 25 rows between two of one at 0.2 Hz."""
_PERIOD_S = 120
"""The time resolution of records that are not cutting. Without times, a row counts as a second."""


class State(IntEnum):
    """What a machine was doing, from the least to the most like harvesting."""

    UNPLACED = 0
    """No usable position."""
    FAST = 1
    RAISED = 2
    """The header was up."""
    EMPTY = 3
    """At working speed with the header not up, but no grain."""
    CUTTING = 4


class Label(NamedTuple):
    source: str
    file: str
    """The source, or the file that was replayed into it."""
    name: str
    """Empty where the source gave none, or only a placeholder."""
    crop: str
    cut: str
    stated_name: str
    stated_crop: str
    """The user's word for the ground inside a polygon."""
    cab_name: str
    """The name that the operator typed on the cab page, for the records that followed."""
    shown_name: str
    """What the box called the field. It names a field, but never splits or joins one."""


@dataclasses.dataclass(frozen=True)
class Patches:
    """One row for the records that share a label, a cell, a state and a period of time."""

    label: Indices
    boundary: Indices
    """The user's polygon that holds them, or -1."""
    state: Indices
    records: Floats
    grain: Floats
    """How many of the records have a positive yield."""
    log_yield: Floats
    """The mean logarithm of those yields, which a spike hardly moves; 0 where there is none."""
    lon: Floats
    lat: Floats
    time_s: Floats
    record: Floats
    """Their mean place in the source."""
    day: Floats
    """Since 1970."""
    year: Floats

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Flags | Indices) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})


class Survey(NamedTuple):
    labels: list[Label]
    patches: Patches


def survey(records: pd.DataFrame, boundaries: Boundaries | None) -> tuple[Survey, Indices]:
    """The digest of some of a harvest table, and each record's patch in it."""
    lon, lat, time_s = (numbers(records, name) for name in ("lon", "lat", "time_s"))
    record = numbers(records, "record")
    placed = has_position(lon, lat)
    lon, lat = np.where(placed, lon, np.nan), np.where(placed, lat, np.nan)
    yield_kg_ha = numbers(records, "yield_kg_ha")
    grain = (yield_kg_ha > 0) & np.isfinite(yield_kg_ha)
    speed_m_s = _speed_m_s(records, lon, lat, time_s)
    cutting_m_s = speed_m_s[grain & (speed_m_s > 0)]
    usual_m_s = float(np.median(cutting_m_s)) if len(cutting_m_s) else USUAL_SPEED_M_S
    state = np.select(
        [
            ~placed,
            speed_m_s > road_speed_m_s(usual_m_s),
            numbers(records, "header_down") == 0,
            ~grain,
        ],
        [State.UNPLACED, State.FAST, State.RAISED, State.EMPTY],
        State.CUTTING,
    )
    labels, label = _labels(records)
    day, year = _dates(records, time_s)
    boundary = boundaries.holding(lon, lat) if boundaries else np.full(len(records), -1)
    # What is not cutting may be listed under the field nearest in time, so it keeps its time.
    period = np.where(np.isnan(time_s), record, time_s) // _PERIOD_S
    period[state == State.CUTTING] = 0
    cell = FINE.keys(np.nan_to_num(lon), np.nan_to_num(lat))
    patch, first = _numbered_as_met(
        (label, boundary, state, np.nan_to_num(day), np.nan_to_num(year), period, cell)
    )
    count, with_grain = np.bincount(patch).astype(float), np.bincount(patch, grain).astype(float)
    patches = Patches(
        label=label[first],
        boundary=boundary[first],
        state=state[first],
        records=count,
        grain=with_grain,
        log_yield=np.bincount(patch, np.log(np.where(grain, yield_kg_ha, 1))) / with_grain.clip(1),
        lon=np.bincount(patch, lon) / count,
        lat=np.bincount(patch, lat) / count,
        time_s=np.bincount(patch, time_s) / count,
        record=np.bincount(patch, record) / count,
        day=day[first],
        year=year[first],
    )
    return Survey(labels, patches), patch


def merged(surveys: list[Survey]) -> Survey:
    """Several surveys as one, with their patches in the same order."""
    labels = sorted({label for part in surveys for label in part.labels})
    place = {label: number for number, label in enumerate(labels)}
    parts = [
        vars(part.patches)
        | {"label": np.array([place[label] for label in part.labels])[part.patches.label]}
        for part in surveys
    ]
    return Survey(labels, Patches(**{k: np.concatenate([p[k] for p in parts]) for k in parts[0]}))


def _speed_m_s(records: pd.DataFrame, lon: Floats, lat: Floats, time_s: Floats) -> Floats:
    """As logged, else the lowest that a step to a row nearby gives.

    A jump of the position lengthens only one of a record's two steps. Where several machines'
    rows alternate, both are long, and the machine's own last record is a few rows away.
    """
    speed_m_s = numbers(records, "speed_m_s").copy()
    rows = np.flatnonzero(np.isnan(speed_m_s) & ~np.isnan(time_s))
    derived = rows
    for reach in range(1, _MOST_ROWS_BETWEEN):
        if not len(rows):
            break
        for other in ((rows - reach).clip(0), (rows + reach).clip(max=len(lon) - 1)):
            step_m = np.hypot(*offsets_m(lon[other], lat[other], lon[rows], lat[rows]))
            step_s = np.abs(time_s[other] - time_s[rows])
            usable = (step_s > 0) & ((step_m <= LONGEST_STEP_M) | (reach == 1))
            speed_m_s[rows] = np.fmin(speed_m_s[rows], step_m / np.where(usable, step_s, np.nan))
        rows = rows[speed_m_s[rows] > road_speed_m_s(0)]
    # Rows that are mostly too far apart for any vehicle are samples, or shuffled, and no track.
    if (speed_m_s[rows] > _FASTEST_M_S).sum() > len(derived) / 2:
        speed_m_s[derived] = np.nan
    return speed_m_s


def _labels(records: pd.DataFrame) -> tuple[list[Label], Indices]:
    names, name = texts(records, "field")
    names = [field_name(text) for text in names]
    columns = [texts(records, "source"), files(records), (names, name)]
    others = "crop", "cut", "stated_field", "stated_crop", "cab_field", "shown_field"
    columns += [texts(records, column) for column in others]
    label, first = _numbered_as_met([place for _, place in columns])
    return [Label(*(values[place[row]] for values, place in columns)) for row in first], label


def _numbered_as_met(columns: Sequence[np.ndarray]) -> tuple[Indices, Indices]:
    """Number equal rows alike, in the order in which they first come, and give those first rows."""
    # Neighbouring records are mostly equal, so only the starts of runs are sorted.
    starts = np.append(True, np.any([column[1:] != column[:-1] for column in columns], axis=0))
    run = pd.factorize(numbered(*(column[starts] for column in columns)))[0]
    return run[np.cumsum(starts) - 1], np.flatnonzero(starts)[np.unique(run, return_index=True)[1]]


def _dates(records: pd.DataFrame, time_s: Floats) -> tuple[Floats, Floats]:
    dates, date = texts(records, "date")
    day = days_since_1970(dates)[date]
    day = np.where((time_s >= EARLIEST_S) & (time_s < LATEST_S), np.floor(time_s / DAY_S), day)
    year = np.array([float(text) if text.isdecimal() else np.nan for text in dates])[date]
    dated = ~np.isnan(day)
    year[dated] = day[dated].astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
    return day, year
