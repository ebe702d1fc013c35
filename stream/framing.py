"""Checked frames, for the journal and for the `frames` wire.

A frame is a two-byte marker, the payload's length (u16), a msgpack array, and the CRC-32 of all
that (u32), little-endian. A reader that meets damage searches on for the next marker.
"""

import zlib
from typing import Any

import msgpack

from .errors import LimitError

HEAD_BYTES = 4
_CRC_BYTES = 4
# The CRC-32 of any bytes followed by their own little-endian CRC-32.
_CRC_RESIDUE = 0x2144DF1C


class Framing:
    """Packs frames, and finds them again in bytes that come in any chunks."""

    def __init__(self, marker: bytes, max_payload_bytes: int) -> None:
        self._marker = marker
        self._max_payload_bytes = max_payload_bytes
        self._packer = msgpack.Packer(default=float, unicode_errors="replace")
        self._waiting = b""

    def pack(self, values: list[Any]) -> bytes:
        payload = self._packer.pack(values)
        if len(payload) > self._max_payload_bytes:
            raise LimitError(
                f"a record of {len(payload):,} bytes is past the limit of "
                f"{self._max_payload_bytes:,}"
            )
        body = self._marker + len(payload).to_bytes(2, "little") + payload
        return body + zlib.crc32(body).to_bytes(_CRC_BYTES, "little")

    def feed(self, data: bytes) -> list[list[Any] | bytes]:
        """Returns the arrays of the frames now complete, and the stray bytes between them."""
        return self._split(self._waiting + data, more_may_come=True)

    def flush(self) -> list[list[Any] | bytes]:
        """Ends the input. A damaged length may have been holding intact frames back."""
        return self._split(self._waiting, more_may_come=False)

    def frame_at(self, data: bytes, start: int) -> list[Any] | None:
        """Returns the array of the frame that begins at `start`, if an intact one does."""
        if data[start : start + 2] != self._marker:
            return None
        return _open(data[start : frame_end(data, start)])

    def _split(self, data: bytes, more_may_come: bool) -> list[list[Any] | bytes]:
        found: list[list[Any] | bytes] = []
        done = search = 0
        keep = len(data) - (more_may_come and data.endswith(self._marker[:1]))
        while (start := data.find(self._marker, search)) >= 0:
            search = start + 1
            length = int.from_bytes(data[start + 2 : start + HEAD_BYTES], "little")
            end = start + HEAD_BYTES + length + _CRC_BYTES
            if length > self._max_payload_bytes:
                continue
            if end > len(data):
                if more_may_come:
                    keep = start
                    break
            elif values := _open(data[start:end]):
                if start > done:
                    found.append(data[done:start])
                found.append(values)
                done = search = end
        if keep > done:
            found.append(data[done:keep])
        self._waiting = data[max(keep, done) :]
        return found


def frame_end(data: bytes, start: int) -> int:
    """Finds where the frame that begins at `start` ends, by the length in its head."""
    length = int.from_bytes(data[start + 2 : start + HEAD_BYTES], "little")
    return start + HEAD_BYTES + length + _CRC_BYTES


def _open(frame: bytes) -> list[Any] | None:
    if zlib.crc32(frame) != _CRC_RESIDUE:
        return None
    try:
        values = msgpack.unpackb(frame[HEAD_BYTES:-_CRC_BYTES])
    except ValueError:
        return None
    return values if type(values) is list else None
