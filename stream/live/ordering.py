"""Puts a log's records into the order driven. Exports are often sorted by something else."""

import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from ..arrays import Floats, Indices
from ..corrections.track.order import shortest_order
from ..corrections.windows import median_of
from ..flags.screening import has_fix
from ..geo import offsets_m
from ..limits import EARLIEST_S
from ..record import Record

_BATCH = 4096
_MOST_MACHINES = 64
_MOST_GAPS = 0.01
"""If a larger share of steps skip records, those may lie further on in the file."""


def in_order_driven(
    items: Iterable[Record | bytes], merges_machines: bool
) -> Iterator[Record | bytes]:
    """Passes items on until some seem out of order, and from there sorts the rest through a file.

    `merges_machines` sorts from the start, so that machines that are logged one after the other
    are played side by side. Each machine's own order is the same either way.
    """
    items = iter(items)
    while batch := list(islice(items, _BATCH)):
        if merges_machines or _seems_out_of_order([i for i in batch if not isinstance(i, bytes)]):
            yield from _sorted(chain(batch, items))
            return
        yield from batch


class _Keys:
    """The values that records are sorted by."""

    def __init__(self) -> None:
        self._values, self._machine = array("d"), array("q")
        self._machines: dict[str | None, int] = {}

    def add(self, record: Record) -> None:
        told = *(record[:2] if has_fix(record) else (None, None)), record.time_s, record.sequence
        self._values.extend(np.nan if value is None else value for value in told)
        self._machine.append(self._machines.setdefault(record.machine, len(self._machines)))

    @property
    def time_s(self) -> Floats:
        return np.frombuffer(self._values)[2::4]

    def tracks(self) -> list[Indices]:
        """For each machine, the places of its records in the order driven."""
        lon, lat, time_s, sequence = np.frombuffer(self._values).reshape(-1, 4).T
        # A record without a position is taken to lie where the one before it does.
        placed = np.isfinite(lon)
        known = np.maximum.accumulate(np.where(placed, np.arange(len(lon)), placed.argmax()))
        x_m, y_m = offsets_m(lon[known], lat[known], lon[known[0]], lat[known[0]])
        machine = np.frombuffer(self._machine, np.int64)
        groups = np.split(np.argsort(machine, stable=True), np.bincount(machine).cumsum()[:-1])
        return [shortest_order(x_m, y_m, (time_s, sequence), rows) for rows in groups]


def _seems_out_of_order(records: Sequence[Record]) -> bool:
    """Whether a machine's clock or row counter steps back, or skips often."""
    machines = {record.machine for record in records}
    for machine in machines if len(machines) <= _MOST_MACHINES else ():
        own = records if len(machines) == 1 else [r for r in records if r.machine == machine]
        for key in ([r.time_s for r in own], [r.sequence for r in own]):
            steps = np.diff(np.array(key, np.float64)) if key[0] is not None else np.zeros(0)
            gaps = np.count_nonzero(steps > 2.5 * median_of(steps[steps > 0]))
            if gaps > max(_MOST_GAPS * len(own), 3) or (steps < 0).any():
                return True
    return False


def _sorted(items: Iterable[Record | bytes]) -> Iterator[Record | bytes]:
    keys, ends = _Keys(), array("q", [0])
    with tempfile.TemporaryFile() as spool:
        for item in items:
            if isinstance(item, bytes):
                yield item
            else:
                keys.add(item)
                ends.append(ends[-1] + spool.write(pickle.dumps(tuple(item))))
        if len(ends) == 1:
            return
        for at in _merged(keys.tracks(), keys.time_s):
            spool.seek(ends[at])
            yield Record._make(pickle.loads(spool.read(ends[at + 1] - ends[at])))


def _merged(tracks: list[Indices], time_s: Floats) -> Indices:
    """Merges by time if the clocks know the date, or else keeps the machines' turns."""
    order = np.empty(len(time_s), np.intp)
    when_s = np.zeros(len(time_s))
    for track in tracks:
        order[np.sort(track)] = track
        when_s[np.sort(track)] = np.maximum.accumulate(time_s[track])
    return order[np.argsort(when_s, stable=True)] if (time_s > EARLIEST_S).all() else order
