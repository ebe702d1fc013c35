"""Computes the ground speed from successive positions, for a source that sends no speed."""

import math

from ...geo import offsets_m

SHORTEST_S, LONGEST_S = 0.9, 10.0
"""Over a shorter time the positions' noise would dominate; a longer one is a gap in the fixes."""


class SpeedFromPositions:
    def __init__(self) -> None:
        self.speed_m_s: float | None = None
        self._last: tuple[float, float, float] | None = None

    def add(self, lon: float, lat: float, time_s: float) -> None:
        if self._last is not None:
            from_lon, from_lat, from_s = self._last
            if 0 <= (elapsed_s := time_s - from_s) < SHORTEST_S:
                return
            step_m = math.hypot(*offsets_m(lon, lat, from_lon, from_lat))
            self.speed_m_s = step_m / elapsed_s if 0 < elapsed_s <= LONGEST_S else None
        self._last = lon, lat, time_s
