"""A separate GNSS receiver, whose fixes complete the records that have no position."""

import threading
import time
from collections import deque

from ..flags.screening import has_fix
from ..record import Record
from .ports import Port
from .wires.nmea import NmeaDecoder

FIX_LIFE_S = 2.5
_SAME_MOMENT_S = 0.5
_KEPT_FIXES = 600
_FROM_THE_FIX = ("speed_m_s", "time_s", "elevation_m", "heading_deg")
_Fixes = deque[tuple[float, Record]]
"""Recent fixes, each with the time at which it came."""


class Receiver:
    """Reads its port in a thread of its own, so that its troubles never hold up the monitor's."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.undecoded = 0
        self._fixes: _Fixes = deque(maxlen=_KEPT_FIXES)
        self._used: Record | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)
        self._thread.start()

    def locate(self, record: Record, on_arrival: Record | None = None) -> Record:
        """Complete a record from the fix of its own moment, or else from the latest fix.
        For a record that came a while ago, `on_arrival` is the fix that was the latest then."""
        fixes = self._fixes.copy()
        fix = _at_moment(fixes, record.time_s) or on_arrival or self._latest(fixes)
        return record if fix is None else with_fix(record, fix)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1)

    def _latest(self, fixes: _Fixes) -> Record | None:
        if not fixes or (age_s := time.monotonic() - fixes[-1][0]) > FIX_LIFE_S:
            return None
        fix = fixes[-1][1]
        if fix is self._used and len(fixes) > 1:
            return _extrapolated(fixes[-2][1], fix, age_s)
        self._used = fix
        return fix

    def _keep_reading(self) -> None:
        decoder = NmeaDecoder()
        while not self._closing.is_set():
            data = self.port.read()
            for fix in decoder.flush() if data is None else decoder.feed(data):
                if isinstance(fix, bytes):
                    self.undecoded += 1
                elif self._fixes and self._fixes[-1][1].time_s == fix.time_s:
                    self._fixes[-1] = self._fixes[-1][0], fix
                else:
                    self._fixes.append((time.monotonic(), fix))
        self.port.close()


def with_fix(record: Record, fix: Record) -> Record:
    """Return the record, with what it lacks of position, time and motion taken from a fix."""
    if not has_fix(record):
        # A monitor that has no receiver of its own may fill in 0 for its travel too.
        record = record._replace(
            lon=fix.lon,
            lat=fix.lat,
            fix_quality=fix.fix_quality,
            speed_m_s=record.speed_m_s or None,
            distance_m=record.distance_m or None,
        )
    lacking = (name for name in _FROM_THE_FIX if getattr(record, name) is None)
    return record._replace(**{name: getattr(fix, name) for name in lacking})


def _at_moment(fixes: _Fixes, time_s: float | None) -> Record | None:
    if time_s is None or not fixes:
        return None
    apart_s = [abs((fix.time_s or 0) - time_s) for _, fix in fixes]
    return fixes[apart_s.index(min(apart_s))][1] if min(apart_s) < _SAME_MOMENT_S else None


def _extrapolated(before: Record, fix: Record, age_s: float) -> Record:
    """Estimate where the machine is by now, for a monitor that sends faster than the receiver."""
    values = [(getattr(before, name), getattr(fix, name)) for name in ("lon", "lat", "time_s")]
    if any(None in pair for pair in values) or not 0 < (apart_s := values[2][1] - values[2][0]) < 9:
        return fix
    lon, lat, time_s = (last + (last - first) * age_s / apart_s for first, last in values)
    return fix._replace(lon=lon, lat=lat, time_s=time_s)
