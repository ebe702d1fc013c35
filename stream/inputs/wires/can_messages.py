"""The layouts of the CAN messages that are read, each decoded to quantities in metric units.

The J1939 layouts and the makers' yield messages follow FarmLogs' pysobus, the NMEA 2000 ones
canboat, and the ISOBUS speeds AgIsoStack++. The makers' messages were reverse engineered from
machines of about 2015, and no sample confirms their flow scales.
"""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from struct import unpack, unpack_from
from typing import Any

from ...geo import has_position
from ..process_data import DDIS, to_value

Quantities = dict[str, Any]
"""Maps each quantity to its value. `None` is the sender's "not available"."""

GNSS_POSITION = 129029
SPEEDS = (
    "gnss_speed_m_s",
    "nmea2000_speed_m_s",
    "radar_speed_m_s",
    "selected_speed_m_s",
    "speed_m_s",
    "wheel_speed_m_s",
)
"""The speeds in order of preference. Wheels slip, so they come last."""
_PACKET_LIFE_S = 2.0
_VALUE_COMMAND = 3


def address(identifier: int) -> tuple[int, int]:
    """Return the parameter group number (PGN) and the sender of a 29-bit identifier."""
    group = identifier >> 8 & 0x3FFFF
    if group >> 8 & 0xFF < 240:
        group &= ~0xFF  # that byte is the destination
    return group, identifier & 0xFF


class FastPackets:
    """Reassembles NMEA 2000 fast packets: a length and six bytes, then seven bytes a frame."""

    def __init__(self) -> None:
        self._started: dict[tuple[int, int], tuple[float, int, bytes]] = {}

    def add(self, sender: int, data: bytes, clock_s: float) -> bytes | None:
        """Return the whole packet, once its last frame has come."""
        head, part = unpack("B7s", data)
        key, index = (sender, head >> 5), head & 0x1F
        started_s, expected, parts = self._started.pop(key, (clock_s, 0, b""))
        if index == 0:
            started_s, parts = clock_s, b""
        elif index != expected or clock_s - started_s > _PACKET_LIFE_S:
            return None
        parts += part
        if len(parts) > parts[0]:
            return parts[1:]
        self._started[key] = started_s, index + 1, parts
        return None


def _scaled(counts: int, scale: float) -> float | None:
    """Scale a two-byte value. The top of the range stands for "error" and "not available"."""
    return counts * scale if counts < 0xFB00 else None


def _position(lon: float, lat: float) -> Quantities:
    return {"position": (lon, lat) if has_position(lon, lat) else None}


def _j1939_position(data: bytes) -> Quantities:
    lat, lon = unpack_from("<II", data)
    return _position((lon - 2_100_000_000) / 1e7, (lat - 2_100_000_000) / 1e7)


def _j1939_motion(data: bytes) -> Quantities:
    heading, speed, altitude = unpack_from("<HH2xH", data)
    return {
        "gnss_speed_m_s": _scaled(speed, 1 / 256 / 3.6),
        "heading_deg": _scaled(heading, 1 / 128),
        "elevation_m": altitude / 8 - 2500 if 0 < altitude < 0xFB00 else None,
    }


def _j1939_time(data: bytes) -> Quantities:
    quarters, minute, hour, month, quarter_days, year = unpack_from("6B", data)
    if max(data[:6]) > 250 or not quarter_days:
        return {}
    start = datetime(1985 + year, month, (quarter_days + 3) // 4, hour, minute, tzinfo=UTC)
    return {"coarse_time_s": start.timestamp() + quarters / 4}


def _isobus_speed(name: str) -> Callable[[bytes], Quantities]:
    return lambda data: {name: _scaled(unpack_from("<H", data)[0], 0.001)}


def _rapid_position(data: bytes) -> Quantities:
    lat, lon = unpack_from("<ii", data)
    return _position(lon / 1e7, lat / 1e7)


def _course_and_speed(data: bytes) -> Quantities:
    course, speed = unpack_from("<2xHH", data)
    return {
        "nmea2000_speed_m_s": _scaled(speed, 0.01),
        "heading_deg": _scaled(course, math.degrees(1e-4)),
    }


def _gnss_position(data: bytes) -> Quantities:
    days, ticks, lat, lon, altitude, method = unpack_from("<xHIqqqB", data)
    quality = method >> 4
    decoded = _position(lon / 1e16, lat / 1e16) if quality else {}
    decoded["fix_quality"] = quality if quality <= 8 else None
    decoded["elevation_m"] = altitude / 1e6 if quality and abs(altitude) < 1e10 else None
    if days < 0xFFFD and ticks <= 864_010_000:
        decoded["time_s"] = days * 86_400 + ticks / 1e4
    return decoded


def _process_data(data: bytes, _: int) -> tuple[int, Quantities]:
    head, ddi, counts = unpack_from("<HHi", data)
    if head & 0xF != _VALUE_COMMAND or ddi not in DDIS:
        return 0, {}
    value = float(to_value(ddi, counts))
    return head >> 4, {DDIS[ddi][0]: None if math.isnan(value) else value}


def _deere_yield(data: bytes, sender: int) -> tuple[int, Quantities]:
    if sender != 211 or data[:2] != b"\x4f\x09":
        return 0, {}
    flow, moisture = unpack_from("<2xHH", data)
    return 0, {"flow_kg_s": _scaled(flow, 0.01), "moisture_pct": _scaled(moisture, 0.01)}


def _deere_header(data: bytes, sender: int) -> tuple[int, Quantities]:
    if sender not in (23, 211, 242) or data[:1] != b"\x18":
        return 0, {}
    return 0, {"width_m": _scaled(unpack_from("<xH", data)[0], 0.001)}


def _case_yield(data: bytes, sender: int) -> tuple[int, Quantities]:
    if sender != 144:
        return 0, {}
    flow, moisture, width = unpack_from("<H2xHH", data)
    return 0, {
        "flow_kg_s": _scaled(flow, 0.001),
        "moisture_pct": _scaled(moisture, 0.01),
        "width_m": _scaled(width, 0.001),
    }


def _case_flow(data: bytes, sender: int) -> tuple[int, Quantities]:
    return 0, {"flow_kg_s": _scaled(unpack_from("<H", data)[0], 0.001)} if sender == 240 else {}


NAVIGATION_MESSAGES: dict[int, Callable[[bytes], Quantities]] = {
    61474: _isobus_speed("selected_speed_m_s"),
    65096: _isobus_speed("wheel_speed_m_s"),
    65097: _isobus_speed("radar_speed_m_s"),
    65254: _j1939_time,
    65256: _j1939_motion,
    65267: _j1939_position,
    129025: _rapid_position,
    129026: _course_and_speed,
    GNSS_POSITION: _gnss_position,
}
"""The decoder of each PGN. Short data raises `struct.error`."""

HARVEST_MESSAGES: dict[int, Callable[[bytes, int], tuple[int, Quantities]]] = {
    51968: _process_data,
    61184: _deere_yield,
    65385: _case_yield,
    65488: _case_flow,
    65535: _deere_header,
}
"""The decoder of each PGN. It takes the data and sender, and returns an element and its values."""
