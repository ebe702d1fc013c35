"""Our own binary wire: each frame is a sequence number, then a record's fields in order."""

import math
from typing import Any, get_args, get_type_hints

import msgpack

from ...framing import Framing
from ...journal.format import record_values
from ...record import MoistureBasis, Record

MARKER = b"\xc1W"
_TYPES = [get_args(hint)[0] for hint in get_type_hints(Record).values()]


def _wire_framing() -> Framing:
    # A damaged length holds the frames behind it back until that many bytes have come.
    return Framing(MARKER, max_payload_bytes=255)


def encode_frame(sequence: int, record: Record) -> bytes:
    """Return the frame that a monitor sends. `sequence` counts from 0 at its start."""
    return _wire_framing().pack([sequence, *record_values(record)])


class FrameDecoder:
    def __init__(self) -> None:
        self.missed = 0
        """Frames that the sequence numbers show were sent but did not arrive intact."""
        self.restarts = 0
        self._framing = _wire_framing()
        self._last: list[Any] | None = None

    def feed(self, data: bytes) -> list[Record | bytes]:
        return [self._decode(found) for found in self._framing.feed(data)]

    def flush(self) -> list[Record | bytes]:
        return [self._decode(found) for found in self._framing.flush()]

    def _decode(self, found: list[Any] | bytes) -> Record | bytes:
        if isinstance(found, bytes):
            return found
        record = _to_record(found[1:]) if type(found[0]) is int else None
        if record is None or found == self._last:
            return msgpack.Packer().pack(found)
        if self._last is not None:
            restarted = found[0] <= self._last[0]
            self.restarts += restarted
            self.missed += max(found[0] - (0 if restarted else self._last[0] + 1), 0)
        self._last = found
        return record


def _to_record(values: list[Any]) -> Record | None:
    """Return `None` if a value is of the wrong type: a frame can be intact and still wrong."""
    if len(values) < 3:
        return None
    decoded: dict[str, Any] = {"lon": None, "lat": None, "yield_kg_ha": None}
    for name, kind, value in zip(Record._fields, _TYPES, values, strict=False):
        if value is None:
            continue
        if kind is float and type(value) in (int, float):
            decoded[name] = float(value) if math.isfinite(value) else None
        elif kind is bool and value in (0, 1):
            decoded[name] = bool(value)
        elif type(value) is kind or (name == "basis" and value in get_args(MoistureBasis)):
            decoded[name] = value
        else:
            return None
    return Record(**decoded)
