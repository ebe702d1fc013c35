"""Decodes a machine's CAN bus. A live bus and a log both come as lines of `candump`."""

import math
import struct
from collections.abc import Hashable
from typing import Any

from ...crops import yield_from_flow
from ...record import Record
from ..devices import Channel, Devices
from ..process_data import MEASURE_LIFE_S, MEASURES, Measure
from . import yieldflo
from .can_messages import (
    GNSS_POSITION,
    HARVEST_MESSAGES,
    NAVIGATION_MESSAGES,
    FastPackets,
    Quantities,
    address,
)
from .candump import CandumpParser
from .lines import LineDecoder
from .navigation import LIFE_S, Navigation

_UNPLACED_EVERY_S = 0.9
"""Without positions to pace them, readings are averaged into about one record a second."""
_FLOW = MEASURES["flow_kg_s"]


class CanDecoder(LineDecoder):
    """Keeps the latest value of each sender and element, and makes a record when a yield or a
    flow comes. Readings that come faster than positions are averaged into one record a position.

    On a bus that tells no time, records take the lines' clock, unless `timed_elsewhere`.
    `density_kg_l` turns a volume into a mass, where the bus tells no density. With a `meter`, the
    flow is YieldFlo's and no other.
    """

    def __init__(
        self,
        flow_factor: float = 1.0,
        timed_elsewhere: bool = False,
        density_kg_l: float = math.nan,
        meter: yieldflo.YieldFloMeter | None = None,
    ) -> None:
        super().__init__()
        self._flow_factor, self._timed_elsewhere = flow_factor, timed_elsewhere
        self._density_kg_l, self._meter = density_kg_l, meter
        self._parser, self._packets = CandumpParser(), FastPackets()
        self._navigation, self._devices = Navigation(), Devices()
        self._values: dict[Channel, float] = {}
        self._came_s: dict[Channel, float] = {}
        self._readings: dict[Channel, tuple[float, int]] = {}  # sum and count since the last record
        self._has_clock = self._new_position = False
        self._recorded_s = -math.inf

    def decode_line(self, line: bytes) -> Record | None:
        if (frame := self._parser.parse(line)) is None:
            return None
        clock_s, identifier, data = frame
        if clock_s is not None:
            self._has_clock, self._navigation.clock_s = True, clock_s
        group, sender = address(identifier)
        try:
            if self._meter and identifier == yieldflo.CAN_IDENTIFIER:
                return self._take_metered(self._meter, data, sender)
            if group in HARVEST_MESSAGES:
                return self._take(*HARVEST_MESSAGES[group](data, sender), sender)
            if group == GNSS_POSITION:
                data = self._packets.add(sender, data, self._navigation.clock_s)
            if group in NAVIGATION_MESSAGES and data is not None:
                decoded = NAVIGATION_MESSAGES[group](data)
                self._new_position |= self._navigation.take(decoded, sender)
        except struct.error as error:
            raise ValueError("a cut frame") from error
        return None

    def _take_metered(
        self, meter: yieldflo.YieldFloMeter, data: bytes, sender: int
    ) -> Record | None:
        if not (decoded := meter.add(data)):
            return None
        self._keep(decoded, sender, 0)
        record = self._record(_FLOW, sender, decoded["flow_kg_s"] is None)
        if meter.blocked_share is None:
            return record
        full_flow_kg_s = meter.full_flow_kg_s * self._flow_factor
        return record._replace(blocked_share=meter.blocked_share, full_flow_kg_s=full_flow_kg_s)

    def _take(self, element: int, decoded: Quantities, sender: int) -> Record | None:
        if "speed_m_s" in decoded:
            self._navigation.take(decoded, sender)
            return None
        if self._meter:
            decoded = {name: value for name, value in decoded.items() if name not in MEASURES}
        self._keep(decoded, sender, element)
        if MEASURES.keys().isdisjoint(decoded):
            return None
        measure, harvester = self._leading() or (_FLOW, sender)
        if (
            harvester != sender
            or measure.quantity not in decoded
            or not self._is_due(measure, sender)
        ):
            return None
        return self._record(measure, sender, decoded[measure.quantity] is None)

    def _keep(self, decoded: Quantities, sender: int, element: int) -> None:
        for quantity, value in decoded.items():
            channel = Channel(sender, element, quantity)
            if value is not None and self._devices.note(channel, value):
                self._values[channel] = value
                if quantity in MEASURES:
                    self._came_s[channel] = self._navigation.clock_s
                    total, count = self._readings.get(channel, (0.0, 0))
                    self._readings[channel] = total + value, count + 1

    def _is_fresh(self, channel: Channel, life_s: float) -> bool:
        return abs(self._navigation.clock_s - self._came_s[channel]) <= life_s

    def _leading(self) -> tuple[Measure, Hashable] | None:
        """Return the best measure that is being sent, and its sender. One that has only ever been 0
        gives way to one that has not."""
        only_zero = None
        for measure in MEASURES.values():
            for sender in self._devices.reporters(measure.quantity):
                parts = self._devices.parts(measure.quantity, sender)
                if any(self._is_fresh(part, MEASURE_LIFE_S) for part in parts):
                    if any(map(self._devices.size, parts)):
                        return measure, sender
                    only_zero = only_zero or (measure, sender)
        return only_zero

    def _is_due(self, measure: Measure, sender: int) -> bool:
        parts = self._devices.parts(measure.quantity, sender)
        if any(part not in self._readings and self._is_fresh(part, LIFE_S) for part in parts):
            return False  # Another of the sensors that add up is still to come.
        if self._navigation.get("position"):
            return self._new_position
        waited_s = abs(self._navigation.time_s() - self._recorded_s)
        return waited_s >= _UNPLACED_EVERY_S or not self._has_clock

    def _record(self, measure: Measure, sender: int, sensor_failed: bool) -> Record:
        """Make a record of the latest values. After `sensor_failed`, no earlier reading of the crop
        is repeated."""
        navigation, devices = self._navigation, self._devices
        for channel in self._came_s:
            if sensor_failed or not self._is_fresh(channel, MEASURE_LIFE_S):
                self._values.pop(channel, None)
        values = self._values | {key: total / n for key, (total, n) in self._readings.items()}
        self._readings.clear()
        self._new_position, self._recorded_s = False, navigation.time_s()

        def value(quantity: str) -> float | None:
            return _known(devices.any_value(quantity, sender, values))

        def mass(of: Measure) -> float | None:
            density = (value("density_kg_l") or self._density_kg_l) if of.by_volume else 1
            return _known(devices.value(of.quantity, sender, values) * density * self._flow_factor)

        width_m, work_state = map(_known, devices.header(sender, values))
        speed_m_s, moisture_pct = navigation.speed_m_s(), value("moisture_pct")
        flow_kg_s = mass(_FLOW if measure.per_area else measure)
        yield_kg_ha = mass(measure) if measure.per_area else None
        if measure.dry and not measure.per_area:
            # A record's flow is wet, and would be dried a second time.
            if flow_kg_s is not None and speed_m_s and width_m:
                flow_kg_s, yield_kg_ha = None, yield_from_flow(flow_kg_s, speed_m_s, width_m)
            else:
                moisture_pct = None
        is_timed = navigation.has_time or (self._has_clock and not self._timed_elsewhere)
        lon, lat = navigation.get("position") or (None, None)
        return Record(
            lon,
            lat,
            yield_kg_ha,
            time_s=self._recorded_s if is_timed else None,
            flow_kg_s=flow_kg_s,
            speed_m_s=speed_m_s,
            width_m=width_m,
            header_down=None if work_state is None else bool(work_state),
            moisture_pct=moisture_pct,
            crop=measure.crop,
            basis="dry" if measure.dry else "wet",
            standard_moisture_pct=value("standard_moisture_pct") if measure.dry else None,
            protein_pct=value("protein_pct") or None,
            fix_quality=navigation.get("fix_quality"),
            elevation_m=navigation.get("elevation_m"),
            heading_deg=navigation.get("heading_deg"),
        )


def _known(value: Any) -> float | None:
    return None if math.isnan(value) else float(value)
