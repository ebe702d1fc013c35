"""Follows position, speed and time on a CAN bus where several senders may offer them."""

import math
from typing import Any

from .can_messages import SPEEDS, Quantities
from .speed import SpeedFromPositions

LIFE_S = 3.0
"""A value older than this is dropped, and another sender may take over."""
_MOVING_M_S = 0.5
"""Positions that move faster than this are more than a standing receiver's wander."""
_OF_THE_RECEIVER = ("fix_quality", "elevation_m", "heading_deg")


class Navigation:
    """Follows one sender for each quantity, for as long as that one keeps sending it.

    Two receivers sit metres apart, so mixing their positions would make the track zigzag.
    """

    def __init__(self) -> None:
        self.clock_s = 0.0
        self._latest: dict[str, tuple[Any, float, int]] = {}  # value, clock and sender
        self._travel = SpeedFromPositions()

    def take(self, decoded: Quantities, sender: int) -> bool:
        """Return whether there is a new position. "Not available" erases nothing."""
        moved = False
        for name, value in decoded.items():
            followed = self._sender("position" if name in _OF_THE_RECEIVER else name)
            if value is None or followed not in (None, sender):
                continue
            if name == "position":
                if followed is None:
                    self._travel = SpeedFromPositions()
                self._travel.add(value[0], value[1], self.clock_s or self.time_s())
                moved = True
            self._latest[name] = value, self.clock_s, sender
        return moved

    def get(self, name: str) -> Any:
        return None if self._sender(name) is None else self._latest[name][0]

    def speed_m_s(self) -> float | None:
        """Return the best speed above 0, since a sensor that is not fitted may always send 0."""
        speeds = [speed for name in SPEEDS if (speed := self.get(name)) is not None]
        travel_m_s = self._travel.speed_m_s if self.get("position") else None
        if not any(speeds) and (not speeds or (travel_m_s or 0) > _MOVING_M_S):
            return travel_m_s
        return next(filter(None, speeds), 0.0)

    @property
    def has_time(self) -> bool:
        return "time_s" in self._latest or "coarse_time_s" in self._latest

    def time_s(self) -> float:
        """Return the bus's last time, run on by the lines' clock, which may itself be set wrong."""
        fine, coarse = self._latest.get("time_s"), self._latest.get("coarse_time_s")
        time_s, came_s, _ = (fine if self.get("time_s") else coarse or fine) or (0.0, 0.0, 0)
        return round(time_s + self.clock_s - came_s, 2)

    def _sender(self, name: str) -> int | None:
        _, came_s, sender = self._latest.get(name, (None, math.inf, None))
        return sender if abs(self.clock_s - came_s) <= LIFE_S else None
