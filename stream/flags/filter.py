"""The local rule on a stream: records in, verdicts out. It does no I/O and reads no clock.

A record is flagged when it lies outside median ± n·IQR of the yields within the radius. Its
*live* verdict comes at once, from the sketch of the disc as far as it is harvested. Its *settled*
verdict comes once, from the records at their exact distances, when later passes have filled the
disc, its cells are evicted, or the stream ends.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import repeat
from typing import Any, cast

import numpy as np

from ..errors import SettingsError
from ..geo import to_metres, utm_epsg
from ..reasons import Reason
from ..record import Record
from .buffer import Cell, RollingBuffer
from .discs import disc_quartiles
from .screening import screen
from .sketch import RELATIVE_ERROR
from .verdict import LOCAL_HIGH, LOCAL_LOW, Verdict

_ZONE_REACH_DEG = 5.0
_Place = Reason | tuple[int, float, float]
"""Why a record is no reading of the crop, or else its EPSG code, metres east and north."""
_verdict = partial(tuple.__new__, Verdict)
"""Makes a `Verdict` from a tuple, in a third of the time that `Verdict._make` takes."""


@dataclass(frozen=True)
class FilterSettings:
    radius_m: float = 40.0
    iqrs: float = 2.5
    min_neighbours: int = 10
    """With fewer records in its disc, itself included, a record is not flagged."""

    def __post_init__(self) -> None:
        if not 5 <= self.radius_m <= 200:
            raise SettingsError(f"the radius must be from 5 to 200 m, not {self.radius_m:g}")
        if not 0 < self.iqrs <= 100:
            raise SettingsError(f"the IQR multiple must be above 0 and at most 100: {self.iqrs:g}")


class StreamFilter:
    """Gives every record one live verdict and one settled one.

    >>> StreamFilter().push(Record(lon=-4.7, lat=41.6, yield_kg_ha=4200.0))
    [Verdict(record=0, stage='live', flag=None, yield_kg_ha=4200.0, median=None, iqr=None)]
    """

    def __init__(self, settings: FilterSettings | None = None, *, live_only: bool = False) -> None:
        """`live_only` saves memory for a caller that uses nothing but `push_live`."""
        self.settings = settings or FilterSettings()
        self._buffer = RollingBuffer(self.settings.radius_m, keeps_rows=not live_only)
        self._next_number = 0
        self._zones: list[int] = []  # the one in use first

    def push(self, record: Record, number: int | None = None) -> list[Verdict]:
        """Returns the record's live verdict, then any that are now settled. Records are numbered
        from 0 unless a `number` is given."""
        number = self._next_number if number is None else number
        self._next_number = number + 1
        return self._push(record, number, screen(record) or self._place(record))

    def push_each(self, records: Sequence[Record], numbers: Sequence[int]) -> list[list[Verdict]]:
        """Does what `push` does for each record, but faster."""
        return list(map(self._push, records, numbers, self._places(records)))

    def flush(self) -> Iterator[Verdict]:
        """Settles all that is left, at the end of the stream."""
        for cell in self._buffer.all_cells():
            yield from self._settle(cell)

    def push_live(self, records: Sequence[Record], numbers: Sequence[int]) -> list[Verdict]:
        """Returns only the live verdicts. What comes due to settle is taken as settled: these
        records are put back after a restart, or are settled elsewhere."""
        verdicts, buffer = [], self._buffer
        for record, number, place in zip(records, numbers, self._places(records), strict=True):
            verdicts.append(self._take(record, number, place))
            if buffer.has_work and type(place) is tuple:
                for cell in buffer.cells_to_settle():
                    cell.settled = len(cell.buckets)
        return verdicts

    def restore_flush(self) -> None:
        """Says that the records put back so far had been flushed."""
        for cell in self._buffer.all_cells():
            cell.settled = len(cell.buckets)

    def _place(self, record: Record) -> _Place:
        lon, lat = cast(tuple[float, float], record[:2])
        epsg = self._zone_for(lon, lat)
        return epsg, *to_metres(epsg).transform(lon, lat)

    def _places(self, records: Sequence[Record]) -> list[_Place]:
        """Screens and projects records. Projecting many at once is several times faster."""
        places: list[_Place] = list(map(screen, records))
        entering = [at for at, reason in enumerate(places) if not reason]
        lon: Any
        lon, lat = ([records[at][axis] for at in entering] for axis in (0, 1))
        if entering and self._zones and _serves(self._zones[0], min(lon), max(lon)):
            epsg = self._zones[0]
            found = zip(repeat(epsg), *to_metres(epsg).transform(lon, lat))
        else:
            found = (self._place(records[at]) for at in entering)
        for at, place in zip(entering, found, strict=True):
            places[at] = place
        return places

    def _push(self, record: Record, number: int, place: _Place) -> list[Verdict]:
        live = self._take(record, number, place)
        if not isinstance(place, tuple):
            return [live, live._replace(stage="settled")]
        verdicts = [live]
        for cell in self._buffer.cells_to_settle() if self._buffer.has_work else ():
            verdicts += self._settle(cell)
        return verdicts

    def _take(self, record: Record, number: int, place: _Place) -> Verdict:
        if not isinstance(place, tuple):
            return Verdict(number, "live", place.label, record.yield_kg_ha)
        epsg, east_m, north_m = place
        yield_kg_ha = record.yield_kg_ha or 0.0
        row = east_m, north_m, yield_kg_ha, number
        disc = self._buffer.add(_layer(record.crop, epsg), row, record.machine, record.width_m)
        if disc.sketch.count < self.settings.min_neighbours:
            return Verdict(number, "live", None, yield_kg_ha)
        median, iqr = disc.median_and_iqr()
        flag = _flag(yield_kg_ha, median, self.settings.iqrs * iqr)
        # Equal yields have no spread, and the sketch's rounding alone must not flag them.
        flag = flag and _flag(yield_kg_ha, median, 2 * RELATIVE_ERROR * median)
        return _verdict((number, "live", flag, yield_kg_ha, median, iqr))

    def _zone_for(self, lon: float, lat: float) -> int:
        """Stays with a UTM zone well past its edge, so that a field across it is one ground."""
        for place, epsg in enumerate(self._zones):
            if _serves(epsg, lon, lon):
                if place:
                    self._zones.insert(0, self._zones.pop(place))
                return epsg
        self._zones.insert(0, utm_epsg(lon, lat))
        return self._zones[0]

    def _settle(self, cell: Cell) -> list[Verdict]:
        if cell.is_settled:
            return []
        own = np.array(cell.rows).reshape(-1, 4)[cell.settled :]
        cell.settled = len(cell.buckets)
        discs = disc_quartiles(own, self._buffer.rows_around(cell), self.settings.radius_m)
        verdicts = []
        for (_, _, value, number), (count, lower, median, upper) in zip(
            own.tolist(), discs.tolist(), strict=True
        ):
            if count < self.settings.min_neighbours:
                verdicts.append(Verdict(int(number), "settled", None, value))
            else:
                iqr = upper - lower
                flag = _flag(value, median, self.settings.iqrs * iqr)
                verdicts.append(_verdict((int(number), "settled", flag, value, median, iqr)))
        return verdicts


def _flag(yield_kg_ha: float, median: float, reach: float) -> str | None:
    if abs(yield_kg_ha - median) > reach:
        return LOCAL_LOW if yield_kg_ha < median else LOCAL_HIGH
    return None


def _serves(epsg: int, west: float, east: float) -> bool:
    """Whether a UTM zone reaches over these longitudes."""
    from_meridian = (west - (epsg % 100 * 6 - 183) + 180) % 360 - 180
    return from_meridian >= -_ZONE_REACH_DEG and from_meridian + (east - west) <= _ZONE_REACH_DEG


@lru_cache(maxsize=64)
def _layer(crop: str | None, epsg: int) -> int:
    """Numbers a crop in a zone. Records are compared only with those of their own layer."""
    return zlib.crc32((crop or "").encode(errors="replace"), epsg)
