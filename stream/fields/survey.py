"""A small digest of a log, from which its fields can be found without holding its records."""

import dataclasses
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Floats, Indices
from ..geo import has_position, offsets_m, steps_between_m
from ..limits import (
    DAY_S,
    EARLIEST_S,
    LATEST_S,
    SURELY_ROAD_M_S,
    is_plausible_width,
    road_speed_m_s,
)
from .groups import first_rows, numbered
from .lattice import FINE, Keys

COLUMNS = "lon", "lat", "time_s", "record", "yield_kg_ha", "speed_m_s", "header_down", "width_m"
LONGEST_STEP_M = 12.0
"""The longest usual step between a machine's records: 5 s at a brisk cutting speed."""
LEAP_M = 100.0
"""No harvester gets this far from one record to the next."""
SPOTS = 64
"""A cell has 8 by 8 spots of 2.5 m, fine enough to tell whether two tracks cross."""
_FASTEST_M_S = 25.0
"""No harvester moves faster than this, 90 km/h, even on a low loader."""
_MOST_ROWS_BETWEEN = 30
"""A machine's next record is sought within this many rows, as a faster log may lie between."""
PERIOD_S = 120
"""The time resolution of records that are not cutting. Without times, a row counts as a second."""
_BREAK_S = 3600
"""A clock that moves by this much from one record to the next ends a stint."""
_LEAST_STINT_RECORDS = 100
"""A log that leaps more often than this holds several machines' rows, or is out of order."""


class State(IntEnum):
    """What a machine was doing, from the least to the most like harvesting."""

    UNPLACED = 0
    """The records have no usable position."""
    FAST = 1
    """The machine drove at road speed. A survey leaves this to `areas.with_trusted_states`."""
    RAISED = 2
    """The header was up."""
    EMPTY = 3
    """The header was not up, but no grain came."""
    CUTTING = 4


class Label(NamedTuple):
    """The texts that some records share. Each is empty where they have none."""

    source: str
    file: str
    """The source, or the file that was replayed into it."""
    name: str = ""
    """The field's name in the log. A placeholder such as `unknown` counts as none."""
    crop: str = ""
    cut: str = ""
    stated_name: str = ""
    stated_crop: str = ""
    """The user stated these two for the ground inside a polygon."""
    cab_name: str = ""
    """The name that the operator typed on the cab page, for the records that followed."""
    shown_name: str = ""
    """What the box called the field. It names a field, but never splits or joins one."""


@dataclasses.dataclass(frozen=True)
class Patches:
    """One row for the records that share a label, a cell, a state and a period of time."""

    label: Indices
    cell: Keys
    boundary: Indices
    """The user's polygon that holds them, or -1."""
    state: Indices
    records: Floats
    grain: Floats
    """How many of the records have a positive yield."""
    log_yield: Floats
    """The mean logarithm of those yields, which a spike hardly moves; 0 where there is none."""
    peak: Indices
    """The highest yield, in steps of 0.1%, times `SPOTS`, plus its spot. A copy has the same."""
    spots: NDArray[np.uint64]
    """A bit for each spot that holds a record."""
    track_m: Floats
    swath_m2: Floats
    """The track times the logged width; 0 without one."""
    lon: Floats
    lat: Floats
    speed_m_s: Floats
    time_s: Floats
    record: Floats
    """Their mean place in the source."""
    stint: Floats
    """For undated records, the place in the source where their unbroken run of work began."""
    day: Floats
    """Days since 1970, or NaN."""
    year: Floats

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Flags | Indices) -> Self:
        if rows.dtype == bool and rows.all():
            return self
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(**{name: column.take(rows) for name, column in vars(self).items()})

    def keys(self, group: Indices) -> Keys:
        """Their cells, each in its group."""
        return FINE.grouped(self.cell, group)


class Survey(NamedTuple):
    labels: list[Label]
    patches: Patches


def survey_patches(
    columns: Mapping[str, Floats], label: Indices, day: Floats, year: Floats, boundary: Indices
) -> tuple[Patches, Indices]:
    """The patches of some consecutive records, and each record's patch.

    `columns` has all of `COLUMNS`. `day` and `year` are what a log tells besides its clock, or NaN.
    """
    lon, lat, time_s, record, yield_kg_ha, speed_m_s, header_down, width_m = (
        columns[name] for name in COLUMNS
    )
    placed = has_position(lon, lat)
    lon, lat = np.where(placed, lon, np.nan), np.where(placed, lat, np.nan)
    grain = (yield_kg_ha > 0) & np.isfinite(yield_kg_ha)
    state = np.select(
        [~placed, header_down == 0, ~grain],
        [State.UNPLACED, State.RAISED, State.EMPTY],
        State.CUTTING,
    )
    speed_m_s = _speed_m_s(speed_m_s, lon, lat, time_s)
    # Road speed depends on the whole log, so speeds that may be it are kept in classes of 0.5 m/s.
    brisk = np.fmax(np.ceil(2 * (speed_m_s.clip(max=SURELY_ROAD_M_S + 0.5) - road_speed_m_s(0))), 0)
    day = np.where((time_s >= EARLIEST_S) & (time_s < LATEST_S), np.floor(time_s / DAY_S), day)
    # What is not cutting may be listed under the field nearest in time, so it keeps its time.
    period = np.floor(np.where(np.isnan(time_s), record, time_s) / PERIOD_S)
    period[(state == State.CUTTING) & (brisk == 0)] = 0
    steps_m = np.append(0, steps_between_m(lon, lat))
    stint = np.where(np.isnan(day), _stints(steps_m, time_s, record), 0)
    cell, spot = FINE.keys_and_spots(np.where(placed, lon, 0), np.where(placed, lat, 0))

    dates = np.nan_to_num(day), np.nan_to_num(year)
    patch, first = numbered_by_runs([label, boundary, state, brisk, *dates, stint, period, cell])
    count, with_grain = np.bincount(patch).astype(float), np.bincount(patch, grain).astype(float)
    log_yield = np.log(np.where(grain, yield_kg_ha, 1))
    peak, spots = np.zeros(len(first), np.intp), np.zeros(len(first), np.uint64)
    np.maximum.at(peak, patch, np.rint(log_yield * 1000).astype(np.intp) * SPOTS + spot)
    np.bitwise_or.at(spots, patch, np.uint64(1) << spot.astype(np.uint64))
    # Standing still adds the receiver's noise to the track, and a leap adds no cut.
    track_m = np.where((steps_m > 0.2) & (steps_m <= LONGEST_STEP_M), steps_m, 0)
    has_speed = np.isfinite(speed_m_s)
    speeds = np.bincount(patch, has_speed)
    day, year = day[first], year[first]
    dated = ~np.isnan(day)
    year[dated] = day[dated].astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970

    def sums(values: Floats) -> Floats:
        return np.bincount(patch, values).astype(float)

    patches = Patches(
        label=label[first],
        cell=cell[first],
        boundary=boundary[first],
        state=state[first],
        records=count,
        grain=with_grain,
        log_yield=sums(log_yield) / with_grain.clip(1),
        peak=peak,
        spots=spots,
        track_m=sums(track_m),
        swath_m2=sums(track_m * np.where(is_plausible_width(width_m), width_m, 0)),
        lon=sums(lon) / count,
        lat=sums(lat) / count,
        speed_m_s=sums(np.where(has_speed, speed_m_s, 0)) / np.where(speeds > 0, speeds, np.nan),
        time_s=sums(time_s) / count,
        record=sums(record) / count,
        stint=stint[first],
        day=day,
        year=year,
    )
    return patches, patch


def merged(surveys: Sequence[Survey]) -> Survey:
    """Several surveys as one, with their patches in the same order."""
    labels = sorted({label for part in surveys for label in part.labels})
    place = {label: number for number, label in enumerate(labels)}
    parts = [
        vars(part.patches)
        | {"label": np.array([place[label] for label in part.labels])[part.patches.label]}
        for part in surveys
    ]
    return Survey(labels, Patches(**{k: np.concatenate([p[k] for p in parts]) for k in parts[0]}))


def numbered_by_runs(columns: Sequence[np.ndarray]) -> tuple[Indices, Indices]:
    """Number equal rows alike, and give each number's first row. It is fast for rows in runs."""
    changes = [(column, column[1:] != column[:-1]) for column in columns]
    changes = [pair for pair in changes if pair[1].any()] or changes[:1]
    starts = np.flatnonzero(np.append(True, np.any([where for _, where in changes], axis=0)))
    run = numbered(*(column[starts] for column, _ in changes))
    return np.repeat(run, np.diff(starts, append=len(columns[0]))), starts[first_rows(run)]


def _stints(steps_m: Floats, time_s: Floats, record: Floats) -> Floats:
    """For each record, the number of the first one since the track leapt or the clock broke."""
    breaks = np.abs(np.diff(time_s, prepend=np.nan)) > _BREAK_S
    for starts in (breaks | (steps_m > LEAP_M), breaks):
        if starts.sum() * _LEAST_STINT_RECORDS <= len(record):
            return record[np.maximum.accumulate(np.where(starts, np.arange(len(record)), 0))]
    return np.full(len(record), record[0])


def _speed_m_s(logged_m_s: Floats, lon: Floats, lat: Floats, time_s: Floats) -> Floats:
    """The logged speed, or else the lowest that a step to a row nearby gives.

    A jump of the position lengthens only one of a record's two steps. Where several machines'
    rows alternate, both are long, and the machine's own last record is a few rows away.
    """
    speed_m_s = logged_m_s.astype(float)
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
