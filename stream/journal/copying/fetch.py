"""Brings the copies of what one box offers up to date."""

from collections.abc import Callable
from threading import Event

from .checks import checked_frames
from .copies import CopyFolder
from .link import Link, LinkError
from .protocol import CHUNK_BYTES, OfferedFile

_MAX_DAMAGE_BYTES = 4 << 20
"""A stretch without a sound frame that is longer than two full files is not a journal."""


class Fetcher:
    def __init__(self, link: Link, copies: CopyFolder) -> None:
        self.link, self._copies = link, copies
        self.new_bytes = 0
        self._finished: dict[OfferedFile, int] = {}
        """The lengths of the copies that are complete although they are shorter than their
        originals, which end in a torn frame."""

    def catch_up(self, stop: Event, is_wanted: Callable[[OfferedFile], bool]) -> list[OfferedFile]:
        """Fetches all that is new, and returns the list of files. A `LinkError` loses nothing."""
        files = list(filter(is_wanted, self.link.files()))
        finished = {file: self._finished[file] for file in files if file in self._finished}
        self._finished = finished
        for file in files:
            length = self._copies.length(file)
            if length < file.length and length != finished.get(file) and not stop.is_set():
                self._fetch(file, stop)
        return files

    def _fetch(self, file: OfferedFile, stop: Event) -> None:
        # The copy's last bytes are fetched again, to see that the file still continues it.
        end, tail = self._copies.tail(file)
        damage_bytes = 0  # Damage is written only once a sound frame follows it.
        is_end = False
        while not (is_end or stop.is_set()):
            start = end + damage_bytes - len(tail)
            chunk = self.link.read(file, start)
            if chunk is None or len(chunk) < min(CHUNK_BYTES, file.length - start):
                raise LinkError("a file was moved off the box while it was copied")
            if not chunk.startswith(tail):
                self._copies.set_aside(file)
                end, tail = 0, b""
                continue
            is_end = start + len(chunk) >= file.length
            new, tail = checked_frames(chunk[len(tail) :], is_end), b""
            if new.count(0) == len(new):
                damage_bytes += len(new)
            elif self._copies.append(file, end, bytes(damage_bytes) + new):
                end, damage_bytes = end + damage_bytes + len(new), 0
                self.new_bytes += len(new)
            else:  # The same file has just come from another box.
                (end, tail), damage_bytes, is_end = self._copies.tail(file), 0, False
                if end >= file.length:
                    return
            if damage_bytes > _MAX_DAMAGE_BYTES or (is_end and not end):
                raise LinkError("it sends data that is not a journal")
        if is_end:
            self._finished[file] = end
