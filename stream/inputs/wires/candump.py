"""Reads and writes CAN frames as lines of can-utils' `candump`, in its log and screen formats."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

_ID = rb"([0-9A-Fa-f]{8}|[0-9A-Fa-f]{3})"
_LOG_LINE = re.compile(rb"\((\d{1,12}\.\d+)\)\s+\S+\s+" + _ID + rb"#(#?R?\w*)(?:\s+[RT])?")
_SCREEN_LINE = re.compile(
    rb"(?:\((\d{1,12}\.\d+|\d{4}-\d\d-\d\d [\d:.]+)\)\s+)?[\w.-]{1,16}\s+(?:[RT]X \S \S\s+)?"
    + _ID
    + rb"\s+\[(\d\d?)\]((?: +[0-9A-Fa-f]{2}\b)*)(?:\s+(remote request|ERRORFRAME|'.*'))?"
)
_ERROR_FRAME = 1 << 29
_LONGEST_DELTA_S = 1_000


class Frame(NamedTuple):
    clock_s: float | None
    identifier: int
    data: bytes


def candump_line(clock_s: float, identifier: int, data: bytes) -> bytes:
    return f"({clock_s:.6f}) can0 {identifier:08X}#{data.hex().upper()}\n".encode()


def is_candump(head: bytes) -> bool:
    """Whether the start of a file holds a line of either format."""
    lines = (line.strip() for line in head.splitlines())
    return any(_LOG_LINE.fullmatch(line) or _SCREEN_LINE.fullmatch(line) for line in lines)


class CandumpParser:
    def __init__(self) -> None:
        self._clock_s = 0.0
        self._deltas = False

    def parse(self, line: bytes) -> Frame | None:
        """Return a frame, or `None` if it carries no J1939 data: 11-bit, remote, error or CAN FD.

        Raises `ValueError` for a line of neither format.
        """
        if match := _LOG_LINE.fullmatch(line):
            stamp, identifier, data = match.groups()
            clock_s, has_data = float(stamp), not data.startswith((b"#", b"R"))
        elif match := _SCREEN_LINE.fullmatch(line):
            stamp, identifier, length, data, remark = match.groups()
            clock_s = self._screen_clock_s(stamp) if stamp else None
            has_data = len(length) == 1 and remark != b"remote request"
            if has_data and len(data.split()) != int(length):
                raise ValueError("a cut frame")
        else:
            raise ValueError("not a candump line")
        number = int(identifier, 16)
        if not has_data or len(identifier) != 8 or number & _ERROR_FRAME:
            return None
        return Frame(clock_s, number, bytes.fromhex(data.decode()))

    def _screen_clock_s(self, stamp: bytes) -> float:
        """Return a line's clock. `-t A` prints a date, and `-t d` the time since the line before,
        which can fall."""
        if b"-" in stamp:
            return datetime.fromisoformat(stamp.decode()).replace(tzinfo=UTC).timestamp()
        self._deltas |= float(stamp) < self._clock_s < _LONGEST_DELTA_S
        self._clock_s = float(stamp) + (self._clock_s if self._deltas else 0)
        return self._clock_s
