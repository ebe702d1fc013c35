"""Reads one TimeLog as batches of rows, in which each value stands until the next is logged."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ....stream.arrays import Flags, Floats
from ....stream.errors import InputError
from ....stream.geo import has_position, offsets_m
from ....stream.inputs.devices import Channel
from ....stream.inputs.process_data import DDIS, MEASURES, to_value
from ....stream.inputs.wires.speed import LONGEST_S, SHORTEST_S
from .. import limits
from .binary import DAY_MS, NOT_AVAILABLE, Rows, open_binary
from .taskdata import TaskData, integer

_EPOCH_S = 315_532_800
"""The Unix time of 1 January 1980, from which TimeLogs count their days."""
_GPS_ROLLOVER_S = 1024 * 7 * 86_400
_SAMPLE_ROWS = 2_000
_CLOCK_STEP_S = 10
"""The terminal's clock is finer than the receiver's, so only larger jumps against it count."""


class LogRows(NamedTuple):
    terminal_s: Floats
    """Each row's time by the terminal's own clock, which all its logs share."""
    fields: dict[str, Floats]
    """`lon`, `lat` and, where they are stored, `elevation`, `fix` and `clock_offset_s`."""
    values: dict[Channel, Floats]
    logged_s: dict[Channel, Floats]
    """When each value of a measure of the crop was logged."""
    fresh: dict[Channel, Flags]
    """Whether each row itself holds a measure's value, rather than repeating an earlier one."""


class TimeLog:
    """Reads the file once to summarise it. `batches` reads it again."""

    def __init__(self, data: TaskData, name: str) -> None:
        self.name = name
        header = data.xml(f"{name}.xml")
        entries, position = header.findall("DLV")[:256], header.find("PTN")
        stated = {} if position is None else position.attrib
        self._binary = open_binary(data.file(f"{name}.bin"), stated, len(entries))
        self.has_position = {"A", "B"} <= {*self._binary.stored}
        self._logged: dict[int, tuple[Channel, int]] = {}  # by index, with the DDI
        self._constants: dict[Channel, float] = {}
        self._speed_scales = data.proprietary_speeds
        for index, entry in enumerate(entries):
            ddi, counts = integer(entry.get("A"), 16) or 0, integer(entry.get("B"))
            device, element = data.element(entry.get("C"))
            if ddi in DDIS or (device, ddi) in self._speed_scales:
                quantity = DDIS[ddi][0] if ddi in DDIS else f"speed of DDI {ddi}"
                self._logged[index] = Channel(device, element, quantity), ddi
                if counts is not None and ddi in DDIS:
                    self._constants[self._logged[index][0]] = float(to_value(ddi, counts))

        self.rows, self.start_s, self.end_s = 0, np.inf, -np.inf
        self.extremes: dict[Channel, list[float]] = {}
        """Values that show each channel's range."""
        self.clock_offset_s: float | None = None
        """The receiver's time less the terminal's, where the log first has both."""
        self.sample = self._summarise(data.file(f"{name}.bin").stat().st_size)
        """Evenly spread rows, whose `fields` also have the `speed` from the positions."""
        self.damaged = self._binary.damaged
        self.measures = [
            channel
            for quantity in MEASURES
            for channel, values in self.extremes.items()
            if channel.quantity == quantity and max(values) > 0
        ]
        """The channels that ever show a crop, the best first."""

    @property
    def devices(self) -> list[Hashable]:
        return list(dict.fromkeys(channel.device for channel, _ in self._logged.values()))

    def batches(self) -> Iterator[LogRows]:
        last, last_s = dict(self._constants), {}
        for rows in self._binary.batches():
            terminal_s = _seconds(rows.fixed["day"], rows.fixed["ms"])
            batch = LogRows(terminal_s, _position_fields(rows.fixed, terminal_s), {}, {}, {})
            for channel, values in self._decode(rows).items():
                fresh = np.isfinite(values)
                if not fresh.any() and channel not in last:
                    continue
                batch.values[channel] = carried(values, last.get(channel, np.nan))
                last[channel] = batch.values[channel][-1]
                if channel.quantity in MEASURES:
                    logged_s = np.where(fresh, terminal_s, np.nan)
                    batch.logged_s[channel] = carried(logged_s, last_s.get(channel, np.nan))
                    batch.fresh[channel], last_s[channel] = fresh, batch.logged_s[channel][-1]
            yield batch

    def _decode(self, rows: Rows) -> dict[Channel, Floats]:
        """Return each channel's value per row, with NaN where the row has none."""
        indices, decoded = np.ascontiguousarray(rows.pairs["index"]), {}
        for index, (channel, ddi) in self._logged.items():
            own = np.flatnonzero(indices == index)
            counts = rows.pairs["value"][own].astype(np.int64)
            if channel not in decoded:
                decoded[channel] = np.full(len(rows.fixed), np.nan)
            if ddi in DDIS:
                values = to_value(ddi, counts)
            else:
                speeds_m_s = np.abs(counts) * self._speed_scales[channel.device, ddi]
                values = np.where(np.abs(counts) < NOT_AVAILABLE, speeds_m_s, np.nan)
            decoded[channel][rows.row[own]] = values
        return decoded

    def _summarise(self, size_bytes: int) -> LogRows:
        stride, parts = 1 + size_bytes // (30 * _SAMPLE_ROWS), []
        for batch in self.batches():
            self.rows += len(batch.terminal_s)
            limits.refuse_above(self.rows, limits.MAX_TABLE_RECORDS, "records")
            self.start_s = min(self.start_s, batch.terminal_s.min())
            self.end_s = max(self.end_s, batch.terminal_s.max())
            for channel, values in batch.values.items():
                if len(known := values[np.isfinite(values)]):
                    self.extremes.setdefault(channel, []).append(float(known.max()))
            offsets_s = batch.fields.get("clock_offset_s", np.array([]))
            if self.clock_offset_s is None and np.isfinite(offsets_s).any():
                self.clock_offset_s = round(float(np.nanmedian(offsets_s)))
            if self.has_position:
                batch.fields["speed"] = speed_from_positions(batch)
            columns = ({"": batch.terminal_s}, batch.fields, batch.values, batch.logged_s)
            parts.append([{k: v[::stride].copy() for k, v in each.items()} for each in columns])
        if not parts:
            raise InputError("it holds no records")
        lengths = [len(part[0][""]) for part in parts]
        clock, fields, values, logged_s = (
            _joined(list(each), lengths) for each in zip(*parts, strict=True)
        )
        return LogRows(clock[""], fields, values, logged_s, {})


def carried(values: Floats, before: float = np.nan) -> Floats:
    """Fill each NaN with the last value before it. `before` is the value ahead of the first row."""
    known = np.isfinite(values)
    return values if known.all() else np.append(before, values[known])[np.cumsum(known)]


def utc_s(batch: LogRows, offset_s: float) -> tuple[Floats, float]:
    """Return the rows' times by the receiver, and the clocks' offset at the end of the batch.

    `offset_s` is the offset at its start. A terminal's clock can be years out, and be set midway.
    """
    if "clock_offset_s" not in batch.fields:
        return batch.terminal_s, offset_s
    jumps_s = np.round((batch.fields["clock_offset_s"] - offset_s) / _CLOCK_STEP_S) * _CLOCK_STEP_S
    offsets_s = offset_s + carried(jumps_s, 0.0)
    return batch.terminal_s + offsets_s, float(offsets_s[-1])


def speed_from_positions(batch: LogRows) -> Floats:
    """Return each row's speed over about the last second. Rows often repeat the last position."""
    lon, lat = batch.fields["lon"], batch.fields["lat"]
    elapsed_s = np.cumsum(np.abs(np.diff(batch.terminal_s, prepend=batch.terminal_s[0])))
    moved = np.append(True, (np.diff(lon) != 0) | (np.diff(lat) != 0))
    fixes = np.flatnonzero(moved & np.isfinite(lon))
    if not len(fixes):
        return np.full(len(lon), np.nan)
    fixed_s = elapsed_s[fixes]
    earlier = fixes[np.maximum(np.searchsorted(fixed_s, fixed_s - SHORTEST_S, "right") - 1, 0)]
    apart_s = fixed_s - elapsed_s[earlier]
    steps_m = np.hypot(*offsets_m(lon[fixes], lat[fixes], lon[earlier], lat[earlier]))
    speed_m_s = steps_m / np.where((apart_s > 0) & (apart_s <= LONGEST_S), apart_s, np.nan)
    # The first fix after a gap takes the speed of the next.
    speed_m_s = carried(speed_m_s[::-1])[::-1]
    last_fix = np.maximum(np.searchsorted(fixes, np.arange(len(lon)), "right") - 1, 0)
    standing = np.isfinite(lon) & (elapsed_s - fixed_s[last_fix] > 2 * SHORTEST_S)
    return np.where(standing, 0.0, speed_m_s[last_fix])


def _seconds(days: np.ndarray, milliseconds: np.ndarray) -> Floats:
    return _EPOCH_S + days * 86_400.0 + milliseconds / 1000


def _position_fields(fixed: np.ndarray, terminal_s: Floats) -> dict[str, Floats]:
    stored, fields = set(fixed.dtype.names or ()), {}
    if {"A", "B"} <= stored:
        lon, lat = fixed["B"] / 1e7, fixed["A"] / 1e7
        known = has_position(lon, lat)
        fields = {"lon": np.where(known, lon, np.nan), "lat": np.where(known, lat, np.nan)}
    if "C" in stored:
        fields["elevation"] = np.where(np.abs(fixed["C"] / 1e3) < 10_000, fixed["C"] / 1e3, np.nan)
    if "D" in stored:  # Above 8 is "error" or "not available", even on good positions.
        fields["fix"] = np.where(fixed["D"] <= 8, fixed["D"], np.nan)
    if {"H", "I"} <= stored:
        known = (fixed["H"] <= DAY_MS) & (fixed["I"] > 0) & (fixed["I"] < 0xFFFF)
        offset_s = _seconds(fixed["I"], fixed["H"]) - terminal_s
        # An old receiver that missed a rollover of the GPS week is exactly 1,024 weeks behind.
        offset_s += _GPS_ROLLOVER_S * (np.abs(offset_s + _GPS_ROLLOVER_S) < 86_400)
        fields["clock_offset_s"] = np.where(known, offset_s, np.nan)
    return fields


def _joined(parts: list[dict], lengths: list[int]) -> dict:
    """Join columns end to end, with NaN where a part lacks one."""
    return {
        key: np.concatenate(
            [part.get(key, np.full(n, np.nan)) for part, n in zip(parts, lengths, strict=True)]
        )
        for key in dict.fromkeys(key for part in parts for key in part)
    }
