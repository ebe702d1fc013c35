"""Settings of the machine that a monitor may not send, and the values derived from them."""

import math
from dataclasses import dataclass
from typing import Any, cast

from ..crops import crop_name, dried, standard_moisture_pct, yield_from_flow
from ..errors import SettingsError
from ..flags.screening import has_fix
from ..geo import METRES_PER_DEGREE, offsets_m
from ..record import Record
from .empty_elevator import EmptyElevator
from .read_options import ReadOptions, check_width

_SAVED_STEP = 0.002
_HEADING_STEP_M = (1.0, 30.0)
"""The steps that show the heading. A shorter one is jitter, and a longer one a jump."""


@dataclass(frozen=True)
class Rig:
    """Describes the machine. `machine` and `width_m` only serve records that lack their own."""

    machine: str | None = None
    width_m: float | None = None
    antenna_offset_m: tuple[float, float] = (0.0, 0.0)
    """Where the antenna is, from the middle of the header: to the right, and ahead."""
    flow_factor: float = 1.0
    """Multiplies the flow and yield read from a CAN bus or from YieldFlo."""

    def __post_init__(self) -> None:
        check_width(self.width_m)
        if not all(abs(offset_m) <= 30 for offset_m in self.antenna_offset_m):
            raise SettingsError("the antenna must be within 30 m of the header")
        if not 0 < self.flow_factor < math.inf:
            raise SettingsError(f"the flow factor must be above 0, not {self.flow_factor:g}")


class Completer:
    """Fills in each record of a stream, and moves it from the antenna to the header.

    `empty_share` is what the property of that name last gave in the run before.
    """

    def __init__(self, rig: Rig, options: ReadOptions, empty_share: float | None = None) -> None:
        self._rig, self._options = rig, options
        self._elevator, self._saved_share = EmptyElevator(empty_share), empty_share
        self._is_metered = False
        self._anchor: tuple[float, float] | None = None
        self._heading = (0.0, 0.0)  # east and north; unknown until the machine has moved

    @property
    def empty_share(self) -> float | None:
        """YieldFlo's zero for the next run to start from. It changes only in steps worth saving."""
        share = self._elevator.share
        if self._elevator.has_evidence and abs(share - (self._saved_share or 0)) > _SAVED_STEP:
            self._saved_share = round(share, 4)
        return self._saved_share

    @property
    def warning(self) -> str | None:
        """What the operator should know about the yields."""
        if self._is_metered and self.empty_share is None:
            return "Yields are rough until the elevator has run empty: stand still for 30 seconds."
        return None

    def complete(self, record: Record) -> Record:
        self._is_metered |= record.full_flow_kg_s is not None and record.empty_share is None
        if self._is_metered and record.empty_share is None:
            record = self._elevator.zeroed(record)
        name = crop_name(record.crop, self._options.crop)
        filled: dict[str, Any] = {
            "machine": record.machine or self._rig.machine,
            "width_m": self._rig.width_m if record.width_m is None else record.width_m,
            "crop": name,
        }
        if any(self._rig.antenna_offset_m) and has_fix(record):
            filled |= self._header_position(*cast(tuple[float, float], record[:2]))
        record = record._replace(**filled)
        if record.yield_kg_ha is not None:
            return record
        return _with_yield(record, standard_moisture_pct(name, self._options.standard_moisture_pct))

    def _header_position(self, lon: float, lat: float) -> dict[str, float]:
        east_m, north_m = map(float, offsets_m(lon, lat, *(self._anchor or (0.0, 0.0))))
        step_m = math.hypot(east_m, north_m)
        if step_m >= _HEADING_STEP_M[0]:
            self._anchor = lon, lat
            if step_m <= _HEADING_STEP_M[1]:
                self._heading = east_m / step_m, north_m / step_m
        (right_m, ahead_m), (east, north) = self._rig.antenna_offset_m, self._heading
        lon_degree_m = METRES_PER_DEGREE * math.cos(math.radians(lat))
        return {
            "lon": lon - (ahead_m * east + right_m * north) / lon_degree_m,
            "lat": lat - (ahead_m * north - right_m * east) / METRES_PER_DEGREE,
        }


def _with_yield(record: Record, standard_pct: float | None) -> Record:
    """Compute the yield from flow, speed and width, dry if the crop and the moisture are known."""
    if record.flow_kg_s is None or (record.speed_m_s or 0) * (record.width_m or 0) <= 0:
        return record
    wet_kg_ha = yield_from_flow(record.flow_kg_s, record.speed_m_s, record.width_m)
    moisture_pct = record.moisture_pct
    # Monitors send a moisture of 0 until the sensor has seen grain.
    if standard_pct is None or moisture_pct is None or not 0 < moisture_pct < 100:
        return record._replace(yield_kg_ha=wet_kg_ha, basis="wet")
    dry_kg_ha = dried(wet_kg_ha, moisture_pct, standard_pct)
    return record._replace(yield_kg_ha=dry_kg_ha, basis="dry", standard_moisture_pct=standard_pct)
