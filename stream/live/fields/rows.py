"""Records as compact arrays, and short stretches of one machine's track."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import compress, groupby
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ...arrays import Flags
from ...fields.naming import field_name
from ...limits import DAY_S, EARLIEST_S, LATEST_S
from ...reasons import Reason
from ...record import MoistureBasis, Record

BLOCK_RECORDS = 128
"""About 200 m of track at one record a second: short enough to have few neighbours."""
BASES: tuple[str, ...] = get_args(MoistureBasis)
_BASIS_PLACES = {basis: place for place, basis in enumerate(BASES)}
_AS_LOGGED = BASES.index("as-logged")
RESTATED = ("yield_kg_ha", "width_m", "standard_moisture_pct", "basis")
"""The columns that a driver's statement can change. Each is also kept as it was logged."""
_EXACT = ("lon", "lat", "yield_kg_ha", "time_s", "sequence")
_ROUNDED = (
    *("flow_kg_s", "speed_m_s", "width_m", "header_down", "interval_s", "distance_m"),
    *("pass_number", "moisture_pct", "standard_moisture_pct"),
)
_ABSURD = 1e12
"""Larger than any time, count or reading. Such a value is noise, and would overflow in sums."""
_TEXTS = "machine", "field", "crop", "cut", "date"
_IS_READING = np.isin(np.arange(128), [Reason.KEPT, Reason.LOCAL_LOW, Reason.LOCAL_HIGH])
ROW = np.dtype(
    [
        ("number", "<i8"),  # in its journal
        *((name, "<f8") for name in (*_EXACT, "logged_yield_kg_ha")),
        *((name, "<f4") for name in (*_ROUNDED, "logged_width_m", "logged_standard_moisture_pct")),
        ("day", "<f4"),  # since 1970, for a record with a date but no time
        ("rank", "<u4"),  # counts the records of its track
        ("texts", "<u4"),  # the store's number for its logged name, crop and cut
        ("corrected_kg_ha", "<f4"),  # not yet divided by any gain
        ("sensed_kg_s", "<f4"),  # the flow that its ground gave
        ("cut_m2", "<f4"),
        ("basis", "i1"),  # a place in `BASES`
        ("logged_basis", "i1"),
        ("live", "i1"),  # the `Reason` of the live verdict
        ("reason", "i1"),  # the `Reason` of the corrections
        ("is_mapped", "?"),  # its corrected yield is on the map
        ("settled", "?"),  # it has had its settled verdict, or needs none
    ]
)
Rows = NDArray[Any]
"""An array of `ROW`."""


class Judged(NamedTuple):
    """Records of one source as they were logged, with their numbers and live verdicts."""

    source: str | None
    numbers: Sequence[int]
    records: Sequence[Record]
    live: Sequence[int]

    @staticmethod
    def joined(batches: Iterable["Judged"]) -> list["Judged"]:
        """Joins batches that continue one another. `listen` gives a batch for each record."""
        runs: list[Any] = []
        for batch in batches:
            last = runs[-1] if runs else None
            if not last or (last.source, last.numbers[-1] + 1) != (batch.source, batch.numbers[0]):
                runs.append(Judged(batch.source, [], [], []))
            for column, more in zip(runs[-1][1:], batch[1:], strict=True):
                column.extend(more)
        return runs

    def where(self, chosen: Sequence[bool]) -> "Judged":
        columns: list[list[Any]] = [list(compress(column, chosen)) for column in self[1:]]
        return Judged(self.source, *columns)


class TrackKey(NamedTuple):
    """Names the records of one machine in one source of one journal."""

    journal: str
    source: str
    machine: str


class StretchLabel(NamedTuple):
    """What the records of a stretch share. A text is empty where they do not tell."""

    journal: str
    source: str
    machine: str
    name: str
    crop: str
    cut: str
    basis: str
    day: float | None
    """Counts days since 1970."""
    is_stated: bool = False
    """The driver typed the name in the cab."""

    @property
    def track(self) -> TrackKey:
        return TrackKey(self.journal, self.source, self.machine)


class Stretch(NamedTuple):
    """Up to `BLOCK_RECORDS` rows of one track, in order."""

    label: StretchLabel
    rows: Rows

    @classmethod
    def of(cls, track: TrackKey, texts: Sequence[str], rows: Rows) -> "Stretch":
        """`texts` are the name, the crop and the cut."""
        time_s, day = rows[["time_s", "day"]][len(rows) // 2].item()
        day = math.floor(time_s / DAY_S) if EARLIEST_S <= time_s < LATEST_S else day
        name, crop, cut = texts
        day = None if math.isnan(day) else day
        return cls(StretchLabel(*track, name, crop, cut, usual_basis(rows), day), rows)


def usual_basis(rows: Rows) -> str:
    return BASES[np.bincount(rows["basis"]).argmax()]


def is_cutting(rows: Rows) -> Flags:
    """Tells which rows are a reading of the crop, by their live verdict."""
    return _IS_READING.take(rows["live"])


def join(parts: Sequence[Rows]) -> Rows:
    """Concatenates rows. `np.concatenate` is slow for many small structured arrays."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), ROW)


def stretches(journal: str, judged: Judged, settled: Flags | bool = False) -> Iterator[Stretch]:
    """Turns records into rows, and cuts them where the machine or a logged text changes."""
    columns = dict(zip(Record._fields, zip(*judged.records, strict=True), strict=True))
    rows = np.zeros(len(judged.numbers), ROW)
    for name in (*_EXACT, *_ROUNDED):
        told = columns[name]
        values = np.array(told[0] if _is_constant(told) else told, np.float64)
        rows[name] = np.where(np.abs(values) < _ABSURD, values, np.nan)
    rows["basis"] = [_BASIS_PLACES.get(basis, _AS_LOGGED) for basis in columns["basis"]]
    for name in RESTATED:
        rows[f"logged_{name}"] = rows[name]
    rows["number"], rows["corrected_kg_ha"], rows["settled"] = judged.numbers, np.nan, settled
    rows["live"] = rows["reason"] = judged.live
    texts = list(zip(*(columns[name] for name in _TEXTS), strict=True))
    if not _is_constant(machines := columns["machine"]):  # They may take turns, record by record.
        order = sorted(range(len(texts)), key=lambda place: machines[place] or "")
        rows, texts = rows.take(order), [texts[place] for place in order]
    end = 0
    for (machine, name, crop, cut, day), run in groupby(texts):
        start, end = end, end + len(list(run))
        rows["day"][start:end] = _day_number(day)
        track = TrackKey(journal, judged.source or "", machine or "")
        told = field_name(name or ""), crop or "", cut or ""
        for first in range(start, end, BLOCK_RECORDS):
            yield Stretch.of(track, told, rows[first : min(first + BLOCK_RECORDS, end)])


def _is_constant(values: Sequence[object]) -> bool:
    return values[0] == values[-1] and values.count(values[0]) == len(values)


def _day_number(told: str | None) -> float:
    """A year alone counts as its first of July."""
    try:
        day = date.fromisoformat(f"{told}-07-01" if told and told.isdecimal() else told or "")
    except ValueError:
        return math.nan
    return (day - date(1970, 1, 1)).days
