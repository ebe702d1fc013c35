"""Decodes a GNSS receiver's NMEA 0183: GGA, GNS, GLL, RMC, VTG and ZDA, of any talker."""

import math
from datetime import UTC, datetime
from typing import Any

import pynmea2

from ...record import Record
from .lines import LineDecoder
from .speed import SpeedFromPositions

KNOT_M_S = 1852 / 3600
_DAY_S = 86_400
_TYPES = ("GGA,", "GNS,", "GLL,", "RMC,", "VTG,", "ZDA,")
_QUALITIES = {"R": 4, "F": 5, "P": 3, "D": 2, "A": 1, "E": 6, "M": 7, "S": 8}
"""GNS's mode letters, the best first, as GGA's fix qualities."""
_INVALID, _UNMEASURED = "N", "EMS"
"""The modes of no fix, and of dead reckoning, a typed position and a simulator."""
_SPEED_LIFE_S = 3.0


class NmeaDecoder(LineDecoder):
    """After each sentence, gives the fix as it now stands: a `Record` with no yield."""

    def __init__(self) -> None:
        super().__init__()
        self._fix = Record(None, None, None, fix_quality=0)
        self._time_s: float | None = None  # until a date comes, it counts from a midnight
        self._speed_sent_s = -math.inf
        self._travel = SpeedFromPositions()

    def decode_line(self, line: bytes) -> Record | None:
        text = line[line.rindex(b"$") :].decode("ascii")
        if text[3:7] not in _TYPES:
            return None
        sentence = pynmea2.parse(text, check=True)
        decoded = self._read(text[3:6], sentence, [*sentence.data, *[""] * 12])
        fix = self._fix._replace(**decoded)
        if fix.fix_quality == 0 and fix.time_s is not None:  # Not all sentences have a mode.
            fix = fix._replace(speed_m_s=None, heading_deg=None, elevation_m=None)
        elif decoded.get("speed_m_s") is not None:
            self._speed_sent_s = fix.time_s or 0.0
        elif fix.lon is not None and fix.lat is not None and fix.time_s is not None:
            self._travel.add(fix.lon, fix.lat, fix.time_s)
            if abs(fix.time_s - self._speed_sent_s) > _SPEED_LIFE_S:
                fix = fix._replace(speed_m_s=self._travel.speed_m_s)
        self._fix = fix
        return fix

    def _read(self, kind: str, sentence: Any, fields: list[str]) -> dict[str, Any]:
        if kind == "VTG":
            return _motion("", "") if fields[8] == _INVALID else _motion(fields[4], fields[0])
        if kind == "ZDA":
            return self._take_date(fields[0], *fields[1:4])
        if kind in ("GGA", "GNS"):
            if kind == "GGA":
                quality = int(fields[5] or 0)
            else:  # It has a letter for each satellite system.
                quality = next((q for mode, q in _QUALITIES.items() if mode in fields[5]), 0)
            decoded = {"time_s": self._clock(fields[0]), "elevation_m": _number(fields[8])}
            return decoded | _position(sentence, quality)
        is_rmc = kind == "RMC"
        status, mode = (fields[1], fields[11]) if is_rmc else fields[5:7]
        quality = self._quality_of(mode) if status == "A" and mode != _INVALID else 0
        decoded = _position(sentence, quality)
        if not is_rmc:
            return decoded | {"time_s": self._clock(fields[4])}
        date = datetime.strptime(fields[8], "%d%m%y") if quality and fields[8] else None
        return decoded | _motion(fields[6], fields[7]) | {"time_s": self._clock(fields[0], date)}

    def _quality_of(self, mode: str) -> int:
        """RMC and GLL tell whether a fix is measured, but only GGA and GNS tell how good it is."""
        last = self._fix.fix_quality or 1
        if mode and mode in _UNMEASURED:
            return _QUALITIES[mode]
        return 1 if mode and last >= _QUALITIES["E"] else last

    def _take_date(self, hhmmss: str, day: str, month: str, year: str) -> dict[str, Any]:
        """ZDA has no position, so the fix keeps its time of day and only gets the date."""
        if not (hhmmss and day and month and year):
            return {}
        now_s = self._clock(hhmmss, datetime.strptime(f"{day} {month} {year}", "%d %m %Y"))
        if now_s is None or self._fix.time_s is None:
            return {}
        return {"time_s": self._fix.time_s + _DAY_S * round((now_s - self._fix.time_s) / _DAY_S)}

    def _clock(self, hhmmss: str, date: datetime | None = None) -> float | None:
        """Return Unix time. Without a date, take the day that is nearest to the last time."""
        if not hhmmss:
            return None
        time_s = int(hhmmss[:2]) * 3600 + int(hhmmss[2:4]) * 60 + (_number(hhmmss[4:]) or 0.0)
        if date:
            time_s += date.replace(tzinfo=UTC).timestamp()
        elif self._time_s is not None:
            time_s += _DAY_S * round((self._time_s - time_s) / _DAY_S)
        self._time_s = time_s
        return time_s


def _position(sentence: Any, quality: int) -> dict[str, Any]:
    if not (quality and sentence.lat and sentence.lon):
        return {"lon": None, "lat": None, "fix_quality": quality}
    try:
        return {"lon": sentence.longitude, "lat": sentence.latitude, "fix_quality": quality}
    except AttributeError as error:
        raise ValueError("not degrees and minutes") from error


def _motion(knots: str, course: str) -> dict[str, float | None]:
    speed = _number(knots)
    return {"speed_m_s": speed and speed * KNOT_M_S, "heading_deg": _number(course)}


def _number(text: str) -> float | None:
    if not text:
        return None
    if not math.isfinite(value := float(text)):
        raise ValueError("not a finite number")
    return value
