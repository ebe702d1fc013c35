"""Encodes a record as each kind of monitor, or a GNSS receiver, sends it."""

import csv
import io
import operator
import struct
from datetime import UTC, datetime
from functools import reduce
from itertools import pairwise
from typing import Literal

from ..stream.crops import POUND_KG
from ..stream.inputs.wires import yieldflo
from ..stream.inputs.wires.nmea import KNOT_M_S
from ..stream.record import Record

CanDialect = Literal["isobus", "deere", "case"]
CanFrame = tuple[int, bytes]
CSV_HEADER = (
    b"time,lon,lat,yield_kg_ha,flow_kg_s,speed_m_s,width_m,header_down,moisture_pct,"
    b"machine,field,crop\r\n"
)
EMPTY_ELEVATOR_SHARE = 0.08
"""The share of the time for which the paddles alone block the beam of YieldFlo."""
MOISTURE_PCT_PER_COUNT = 0.01
_INCH_M = 0.0254


def csv_line(record: Record) -> bytes:
    moment = None if record.time_s is None else _utc(record).isoformat().replace("+00:00", "Z")
    header_down = None if record.header_down is None else int(record.header_down)
    return _line(
        *(moment, record.lon, record.lat, record.yield_kg_ha, record.flow_kg_s, record.speed_m_s),
        *(record.width_m, header_down, record.moisture_pct),
        *(record.machine, record.field, record.crop),
    )


def agleader_line(record: Record, interval_s: float) -> bytes:
    """Encode a record as Ag Leader advanced text, in pounds and inches."""
    return _line(
        *(f"{record.lon or 0:.7f}", f"{record.lat or 0:.7f}"),
        *(f"{(record.flow_kg_s or 0) / POUND_KG:.2f}", f"{record.time_s or 0:.12g}"),
        *(f"{interval_s:g}", f"{(record.speed_m_s or 0) * interval_s / _INCH_M:.1f}"),
        *(round((record.width_m or 0) / _INCH_M), f"{record.moisture_pct or 0:.1f}"),
        *(int(record.header_down is not False), record.pass_number or 1, 1),
        *(record.field or "F1", "L1", record.crop, 7, 0, 0),
    )


def nmea_sentences(record: Record) -> bytes:
    clock = f"{_utc(record):%H%M%S.%f}"[:-4]
    fixed = record.lon is not None and record.lat is not None
    place = f"{_angle(record.lat or 0, 2, 'NS')},{_angle(record.lon or 0, 3, 'EW')}"
    place = place if fixed else ",,,"
    knots = (record.speed_m_s or 0) / KNOT_M_S
    bodies = (
        f"GNGGA,{clock},{place},{4 if fixed else 0},12,0.8,,M,,M,,",
        f"GNRMC,{clock},{'A' if fixed else 'V'},{place},{knots:.3f},,{_utc(record):%d%m%y},,",
    )
    return "".join(f"${b}*{reduce(operator.xor, b.encode()):02X}\r\n" for b in bodies).encode()


def can_frames(record: Record, dialect: CanDialect) -> list[CanFrame]:
    """Encode position, speed and time, and then the grain. Deere's position goes as J1939, the
    others' as NMEA 2000."""
    flow_kg_s, moisture_pct = record.flow_kg_s or 0, record.moisture_pct or 0
    moisture, width_mm = round(moisture_pct * 100), round((record.width_m or 0) * 1000)
    if dialect == "deere":
        header = struct.pack("<BHH3x", 24, 0 if record.header_down is False else width_mm, width_mm)
        grain = struct.pack("<2sHH2x", b"\x4f\x09", _u16(flow_kg_s * 100), moisture)
        return [*navigation_frames(record), (0x18FFFF17, header), (0x10EFFFD3, grain)]
    frames = [_j1939_motion(record), *_nmea2000_fix(record)]
    if dialect == "case":
        grain = struct.pack("<4H", _u16(flow_kg_s * 1000), 0, moisture, width_mm)
        return [*frames, (0x18FF6990, grain)]
    values = {
        67: width_mm,
        141: record.header_down is not False,
        99: moisture * 100,
        87: round(flow_kg_s * 1e6),
    }
    return frames + [(0x0CCBF780, struct.pack("<HHi", 3, *value)) for value in values.items()]


def yieldflo_bodies(record: Record, count: int) -> list[bytes]:
    """Return `count` packets of YieldFlo that average to the record's flow."""
    share = min(EMPTY_ELEVATOR_SHARE + (record.flow_kg_s or 0) / yieldflo.FULL_FLOW_KG_S, 0.99)
    flags = yieldflo.SENSOR_GOOD | (yieldflo.MOISTURE_GOOD if record.moisture_pct else 0)
    moisture = _u16((record.moisture_pct or 0) / MOISTURE_PCT_PER_COUNT)
    totals = [round(1000 * share * number) for number in range(count + 1)]
    return [yieldflo.BODY.pack(flags, b - a, moisture, 200, 0) for a, b in pairwise(totals)]


def yieldflo_packet(body: bytes) -> bytes:
    packet = yieldflo.UDP_READING + body
    return packet + bytes([sum(packet) % 256])


def navigation_frames(record: Record) -> list[CanFrame]:
    """Encode speed, time and position as a J1939 receiver sends them."""
    return [_j1939_motion(record), *_j1939_fix(record)]


def slcan_lines(frames: list[CanFrame]) -> bytes:
    return "".join(f"T{id_:08X}{len(data)}{data.hex().upper()}\r" for id_, data in frames).encode()


def _j1939_motion(record: Record) -> CanFrame:
    speed = 0xFFFF if record.speed_m_s is None else _u16(record.speed_m_s * 3.6 * 256)
    return 0x18FEE81C, struct.pack("<4H", 0xFFFF, speed, 0xFFFF, 0xFFFF)


def _j1939_fix(record: Record) -> list[CanFrame]:
    at = _utc(record)
    quarters = at.second * 4 + at.microsecond // 250_000
    clock = bytes([quarters, at.minute, at.hour, at.month, at.day * 4, at.year - 1985, 125, 125])
    degrees = [2**32 - 1 if d is None else round((d + 210) * 1e7) for d in (record.lat, record.lon)]
    return [(0x18FEE61C, clock), (0x18FEF31C, struct.pack("<II", *degrees))]


def _nmea2000_fix(record: Record) -> list[CanFrame]:
    days, ticks = divmod(round((record.time_s or 0) * 1e4), 864_000_000)
    degrees = [2**63 - 1 if d is None else round(d * 1e16) for d in (record.lat, record.lon)]
    packet = struct.pack("<BxHIqqqB16x", 43, days, ticks, *degrees, 2**63 - 1, 4 << 4)
    return [(0x19F8051C, bytes([index]) + packet[index * 7 :][:7]) for index in range(7)]


def _u16(value: float) -> int:
    return min(max(round(value), 0), 0xFAFF)


def _utc(record: Record) -> datetime:
    return datetime.fromtimestamp(record.time_s or 0, UTC)


def _angle(degrees: float, digits: int, hemispheres: str) -> str:
    whole, minutes = divmod(round(abs(degrees) * 60, 7), 60)
    return f"{int(whole):0{digits}d}{minutes:010.7f},{hemispheres[degrees < 0]}"


def _line(*values: object) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(values)
    return text.getvalue().encode()
