"""Guards against a cut first line. A port may open in the middle of a line, and the end of
`-93.27,41.53,...` reads as a record."""

import re
import time

from ..record import Record
from .text.wire import WireTextDecoder

_HOLD_S = 1.2
_KEPT_BYTES = 4096
_SAME_PLACE_DEG = 0.05


class FirstLineGuard:
    """Unless a connection opens with a header, holds its first record until the next one
    confirms it, or none comes."""

    def __init__(self, text: WireTextDecoder) -> None:
        self.text = text
        self._start()

    def _start(self) -> None:
        self._line = b""
        self._line_ended = self._is_unconfirmed = False
        self._held: Record | None = None
        self._held_at_s = 0.0

    def feed(self, data: bytes) -> list[Record | bytes]:
        items: list[Record | bytes] = []
        if not self._line_ended:
            end = found.end() if (found := re.search(rb"[\r\n]", data)) else len(data)
            self._line = (self._line + data[:end])[-_KEPT_BYTES:]
            items, data = self.text.feed(data[:end]), data[end:]
            self._line_ended, self._is_unconfirmed = bool(found), bool(found and items)
        items += self.text.feed(data) if data else []
        if not self._is_unconfirmed:
            return items
        passed = [out for item in items for out in self._pass(item)]
        if self._held and time.monotonic() - self._held_at_s > _HOLD_S:
            passed += self._release(None)
        return passed

    def flush(self) -> list[Record | bytes]:
        items = self._release(None) + self.text.flush()
        self._start()
        return items

    def _pass(self, item: Record | bytes) -> list[Record | bytes]:
        if isinstance(item, bytes) or not self._is_unconfirmed:
            return [item]
        if self._held:
            return [*self._release(item), item]
        self._held, self._held_at_s = item, time.monotonic()
        return []

    def _release(self, following: Record | None) -> list[Record | bytes]:
        held, self._held, self._is_unconfirmed = self._held, None, False
        if held is None:
            return []
        return [self._line if following and is_cut(held, following) else held]


def is_cut(first: Record, following: Record) -> bool:
    """Whether the line's first value seems to have lost its first characters."""
    for name, limit in (("lon", _SAME_PLACE_DEG), ("lat", _SAME_PLACE_DEG), ("time_s", 1e7)):
        own, other = getattr(first, name), getattr(following, name)
        if other and (own is None or abs(own - other) > limit):
            return True
    return any(
        (own := getattr(first, name) or "") != other and other.endswith(own)
        for name in ("machine", "field")
        if (other := getattr(following, name))
    )
