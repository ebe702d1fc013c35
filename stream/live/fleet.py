"""Where each machine was last seen, and which way it was heading."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from ..flags.screening import has_fix
from ..geo import offsets_m, to_metres
from ..limits import EARLIEST_S
from ..record import Record

_MOST_MACHINES = 16
_LATEST_RECORDS = 64
"""Only so many of a batch are looked at, from its end."""
_HEADING_STEP_M = 2.0, 100.0
"""A shorter step is the position's jitter, and a longer one a gap in the log."""


class _Sighting(NamedTuple):
    record: Record
    arrived_s: float
    heading_deg: float | None
    headed_from: Record
    """The heading is next measured from this record's position."""


class Fleet:
    def __init__(self) -> None:
        self._seen: dict[tuple[str | None, str | None], _Sighting] = {}

    def see(self, peer: str | None, records: Sequence[Record], now_s: float) -> None:
        """`peer` is the key of a peer's journal, or `None` for the box's own records."""
        for record in filter(has_fix, records[-_LATEST_RECORDS:]):
            key = peer, record.machine
            *_, heading_deg, start = self._seen.pop(key, None) or (None, record)
            east_m, north_m = offsets_m(*cast(Any, (*record[:2], *start[:2])))
            if (step_m := math.hypot(east_m, north_m)) >= _HEADING_STEP_M[0]:
                heading_deg = math.degrees(math.atan2(east_m, north_m)) % 360
                heading_deg, start = heading_deg if step_m < _HEADING_STEP_M[1] else None, record
            self._seen[key] = _Sighting(record, now_s, heading_deg, start)
            if len(self._seen) > _MOST_MACHINES:
                del self._seen[next(iter(self._seen))]

    def machines(self, epsg: int | None, now_s: float) -> list[dict[str, Any]]:
        """Lists the machines as plain JSON values, the box's own first."""
        own = [seen for (peer, _), seen in self._seen.items() if peer is None]
        listed = []
        for (peer, name), seen in self._seen.items():
            age_s = now_s - seen.arrived_s
            time_s, own_s = seen.record.time_s or 0, (own[-1].record.time_s if own else 0) or 0
            if EARLIEST_S < time_s < own_s < math.inf:  # A peer's records may be days old.
                age_s = max(age_s, own_s - time_s)
            place_m = to_metres(epsg).transform(*seen.record[:2]) if epsg else (math.inf,) * 2
            east_m, north_m = place_m if math.isfinite(sum(place_m)) else (None, None)
            listed.append(
                {"name": name, "is_own": peer is None, "east_m": east_m, "north_m": north_m}
                | {"heading_deg": seen.heading_deg, "age_s": age_s}
            )
        return sorted(listed, key=lambda machine: (not machine["is_own"], machine["name"] or ""))
