"""A port may open in the middle of a line, and the end of `-93.27,41.53,...` reads as a record."""

import re
import time

from .record import Record
from .text import TextDecoder

_HOLD_S = 1.2
_SAME_PLACE_DEG = 0.05


class FirstLineGuard:
    """Holds the record of a connection's first line until the next bears it out, or none comes."""

    def __init__(self, text: TextDecoder) -> None:
        self.text = text
        self._first_line: bytes | None = b""
        self._held: tuple[Record, bytes, float] | None = None

    def feed(self, data: bytes) -> list[Record | bytes]:
        items: list[Record | bytes] = []
        if self._first_line is not None:
            end = found.end() if (found := re.search(rb"[\r\n]", data)) else len(data)
            line = (self._first_line + data[:end])[-4096:]
            self._first_line = None if found else line
            items, data = self.text.feed(data[:end]), data[end:]
            if items and isinstance(first := items[-1], Record):
                self._held = first, line, time.monotonic()
                items.pop()
        items += self.text.feed(data) if data else []
        following = next((item for item in items if isinstance(item, Record)), None)
        if self._held and (following or time.monotonic() - self._held[2] > _HOLD_S):
            return self._release(following) + items
        return items

    def flush(self) -> list[Record | bytes]:
        self._first_line = b""
        return self._release(None) + self.text.flush()

    def _release(self, following: Record | None) -> list[Record | bytes]:
        if self._held is None:
            return []
        (record, line, _), self._held = self._held, None
        return [line if following and _is_cut(record, following) else record]


def _is_cut(first: Record, following: Record) -> bool:
    """Whether the cell that begins the line has lost its start, as far as one can tell."""
    for name, limit in (("lon", _SAME_PLACE_DEG), ("lat", _SAME_PLACE_DEG), ("time_s", 1e7)):
        own, other = getattr(first, name), getattr(following, name)
        if other and (own is None or abs(own - other) > limit) and (first.lon or first.lat):
            return True
    return any(
        (own := getattr(first, name) or "") != other and other.endswith(own)
        for name in ("machine", "field")
        if (other := getattr(following, name))
    )
