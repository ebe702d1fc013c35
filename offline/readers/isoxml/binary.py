"""The binary file of a TimeLog: rows of varying length with no header, padding or checksum.

A row is a time, the position fields that the XML header names, a count, and that many pairs of an
index into the header's list of values and a signed 32-bit value.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....stream.arrays import Indices
from ....stream.errors import LimitError

POSITION_FIELDS = {
    "A": "<i4",  # north, 1e-7 degrees
    "B": "<i4",  # east
    "C": "<i4",  # height, mm
    "D": "u1",  # fix quality
    "E": "<u2",  # PDOP
    "F": "<u2",  # HDOP
    "G": "u1",  # satellites
    "H": "<u4",  # UTC, ms since midnight
    "I": "<u2",  # UTC, days since 1980
}
"""The position fields by their XML attribute, in the order in which they are stored."""
DAY_MS = 86_400_000
NOT_AVAILABLE = 0x7FFF_FFFF
MAX_SEARCHES = 5_000
"""The most searches for the next valid row after damage. A file that needs more is refused."""

_PAIR = np.dtype([("index", "u1"), ("value", "<i4")])
_BLOCK_BYTES, _SEARCH_BYTES = 1 << 20, 1 << 12
_CHAIN = 4
"""This many consecutive valid rows mark where reading can go on after damage."""
_LOOK_AHEAD_BYTES = _CHAIN * (32 + 255 * _PAIR.itemsize)


class Rows(NamedTuple):
    fixed: np.ndarray
    """Each row's `ms`, `day`, and stored position fields by their letter."""
    row: Indices
    """The row that holds each pair."""
    pairs: np.ndarray


class BinaryFile:
    """Reads a TimeLog's rows. `stored` has the letters of the position fields in each row."""

    def __init__(self, path: Path, stored: str, value_count: int) -> None:
        self.stored = stored
        self.damaged = 0
        """The stretches of bytes that were no row, in the last reading of the file."""
        self._path, self._value_count = path, value_count
        position = [(letter, kind) for letter, kind in POSITION_FIELDS.items() if letter in stored]
        self._head = np.dtype([("ms", "<u4"), ("day", "<u2"), *position, ("count", "u1")])

    def batches(self, until_bytes: int | None = None) -> Iterator[Rows]:
        size_bytes = self._path.stat().st_size
        at, block_bytes, searches, lost = 0, _BLOCK_BYTES, 0, False
        self.damaged, in_step = 0, False
        with self._path.open("rb") as file:
            while at < min(until_bytes or size_bytes, size_bytes):
                wanted = min(block_bytes, until_bytes or block_bytes) if in_step else _SEARCH_BYTES
                file.seek(at)
                data = file.read(wanted + _LOOK_AHEAD_BYTES)
                if in_step:
                    rows, length = self._sound_rows(data, wanted)
                    in_step = length >= min(wanted, len(data))
                    # Small blocks after damage keep a file with much of it from costing more.
                    block_bytes = min(4 * block_bytes, _BLOCK_BYTES) if in_step else _SEARCH_BYTES
                    if len(rows.fixed):
                        lost = False
                        yield rows
                else:
                    if (searches := searches + 1) > MAX_SEARCHES:
                        raise LimitError(f"{self._path.name} is too badly damaged to be read")
                    length = self._first_chain(data)
                    in_step = length < _SEARCH_BYTES
                    self.damaged += length > 0 and not lost
                    lost = True
                at += length

    def _sound_rows(self, data: bytes, wanted_bytes: int) -> tuple[Rows, int]:
        """Return the rows from the start of `data` up to the first damage, and their length."""
        head_bytes, found, at = self._head.itemsize, [], 0
        last = min(wanted_bytes - 1, len(data) - head_bytes)
        while at <= last:
            found.append(at)
            at += head_bytes + 5 * data[at + head_bytes - 1]
        starts = np.array(found, np.intp)
        ends = self._ends(data, starts)
        count = len(ends) if ends.all() else int(np.argmin(ends > 0))
        fixed = _gather(data, starts[:count], self._head)
        counts = fixed["count"].astype(np.intp)
        row = np.repeat(np.arange(count), counts)
        first_pair = starts[:count] + head_bytes - _PAIR.itemsize * (np.cumsum(counts) - counts)
        pairs = _gather(data, first_pair[row] + _PAIR.itemsize * np.arange(len(row)), _PAIR)
        return Rows(fixed, row, pairs), int(ends[count - 1]) if count else 0

    def _ends(self, data: bytes, starts: Indices) -> Indices:
        """Return where a row that begins at each offset ends, or 0 where none can begin."""
        head_bytes, ends = self._head.itemsize, np.zeros_like(starts)
        rows = np.flatnonzero(starts + head_bytes <= len(data))
        head = _gather(data, starts[rows], self._head)
        end = starts[rows] + head_bytes + _PAIR.itemsize * head["count"].astype(np.intp)
        sound = (head["ms"] <= DAY_MS) & ((head["ms"] > 0) | (head["day"] > 0)) & (end <= len(data))
        if "A" in self.stored:
            north = np.abs(head["A"].astype(np.int64))
            sound &= (north <= 900_000_000) | (north >= NOT_AVAILABLE)
        rows = rows[sound]
        ends[rows], pair = end[sound], starts[rows] + head_bytes
        indices = np.frombuffer(data, np.uint8)
        while len(rows):
            more = pair < ends[rows]
            rows, pair = rows[more], pair[more]
            ends[rows[indices[pair] >= self._value_count]] = 0
            pair += _PAIR.itemsize
        return ends

    def _first_chain(self, data: bytes) -> int:
        """Return the first offset at which sound rows of one day follow each other, or
        `_SEARCH_BYTES`."""
        first = at = np.arange(min(len(data), _SEARCH_BYTES))
        longest_row = self._head.itemsize + _PAIR.itemsize * self._value_count
        best, day = _SEARCH_BYTES, None
        for _ in range(_CHAIN):
            ends = self._ends(data, at)
            if day is not None:  # The file may end, or be cut, before the chain is complete.
                best = first[(ends == 0) & (len(data) - at < longest_row)].min(initial=best)
            sound = np.flatnonzero(ends)
            days = _gather(data, at[sound], self._head)["day"].astype(int)
            same = np.abs(days - (days if day is None else day[sound])) <= 1
            first, at, day = first[sound[same]], ends[sound[same]], days[same]
        return int(first.min(initial=best))


def open_binary(path: Path, stated: dict[str, str], value_count: int) -> BinaryFile:
    """Open a TimeLog's rows. `stated` is the header's `PTN`, whose empty attributes are stored.

    Early terminals also store the fields that have a value there, or even all nine. The layout
    that gives the longest runs of sound rows at the start of the file wins.
    """
    named = [letter for letter in POSITION_FIELDS if letter in stated]
    layouts = ([letter for letter in named if not stated[letter]], named, POSITION_FIELDS)
    best, best_rows = None, -1.0
    for stored in dict.fromkeys("".join(letters) for letters in layouts):
        file = BinaryFile(path, stored, value_count)
        rows = sum(len(batch.fixed) for batch in file.batches(until_bytes=4 * _SEARCH_BYTES))
        if rows / (1 + file.damaged) > best_rows:
            best, best_rows = file, rows / (1 + file.damaged)
        if rows and not file.damaged:
            break
    assert best is not None
    return best


def _gather(data: bytes, starts: Indices, dtype: np.dtype) -> np.ndarray:
    """Return the structures that begin at these byte offsets."""
    if not len(starts):
        return np.zeros(0, dtype)
    # numpy copies plain bytes many times faster than structures.
    windows = np.ndarray(len(data) - dtype.itemsize + 1, f"V{dtype.itemsize}", data, strides=1)
    return windows[starts].view(dtype)
