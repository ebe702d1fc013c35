"""Decodes short ASCII lines one by one, for NMEA and CAN logs alike."""

from abc import ABC, abstractmethod

from ...record import Record

MAX_LINE_BYTES = 512


class LineDecoder(ABC):
    def __init__(self) -> None:
        self._waiting = b""

    def feed(self, data: bytes) -> list[Record | bytes]:
        *lines, self._waiting = (self._waiting + data).replace(b"\r", b"\n").split(b"\n")
        found = [self._decode(line) for line in lines if line]
        if len(self._waiting) > MAX_LINE_BYTES:
            # The end is kept, for a sentence may have begun after the noise.
            keep = MAX_LINE_BYTES // 2
            found.append(self._waiting[:-keep])
            self._waiting = self._waiting[-keep:]
        return [item for item in found if item]

    def flush(self) -> list[Record | bytes]:
        """Decode the last line without its end, since a checksum or a length shows if it is cut."""
        return self.feed(b"\n")

    def _decode(self, line: bytes) -> Record | bytes | None:
        try:
            return self.decode_line(line.strip()) if line.strip() else None
        except ValueError:
            return line + b"\n"

    @abstractmethod
    def decode_line(self, line: bytes) -> Record | None:
        """Return the line's record, if it makes one. Raises `ValueError` for a damaged line."""
