"""Cuts the work on a field into pieces of bounded size, each with a margin of its neighbours.

The cut depends only on the field's records, and not on the order in which they came. As a field
grows, the pieces of its finished ground stay the same, so their results can be kept.
"""

import hashlib
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Indices, ranges
from ...corrections.gains.levelling import MAX_DAYS, NIGHT_S
from ...corrections.passes.widths import NARROWEST_HEADER_M
from ...fields.lattice import sorted_cells
from ...fields.stated import full_width_m
from ...geo import offsets_m, utm_epsg
from .rows import BLOCK_RECORDS, TrackKey
from .store import TRACK, Block, FieldStore, TrackTally

_MOST_RECORDS = 60_000
"""Bounds a piece of a fast log, before its records are averaged."""
_BATCH_PIECES = 2.6
"""Blocks are taken in the order driven, in batches the size of this many pieces. Only the last
batch is cut anew as the field grows."""
_FILL = 0.92
"""Pieces are planned this full, since their margins differ."""
_MARGIN_S = 45.0
"""The margin along the track covers the longest flow delay and the longest ramp of a pass."""
_WIDE_HEADER_M = 15.0
_ALONGSIDE_SHARE = 0.3
"""A block runs alongside if this share of its cells is near. One that only crosses has fewer."""


class MachineDay(NamedTuple):
    """One machine's work between two nights. Its flow sensor has one gain for that time."""

    machine: str
    from_s: float
    """The time of its first block, or 0."""


class PieceSize(NamedTuple):
    least: int
    most: int
    """Both count samples."""
    rate_hz: float
    """A faster log is averaged down to this many samples a second."""


class FieldPiece(NamedTuple):
    blocks: list[Block]
    """They come machine by machine, each along its track."""
    core: set[int]
    """The ids of the blocks that the work is for. The others are the margin."""
    strides: list[int]
    """For each block, how many records make one sample."""

    def core_rows(self) -> Iterator[tuple[Block, slice]]:
        """Each block of the core, and where its rows are among the piece's."""
        end = 0
        for block in self.blocks:
            end += block.size
            if block.id in self.core:
                yield block, slice(end - block.size, end)

    def key(self, *settings: object) -> int:
        """A number that changes with the piece's records, and with any of the `settings`."""
        content = [(block.id, block.version, block.id in self.core) for block in self.blocks]
        text = repr((content, self.strides, settings))
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


class BlockLayout:
    """Knows which of a field's blocks lie beside which, on the ground and along the track."""

    def __init__(self, store: FieldStore, field: int) -> None:
        self.tracks, self.machines = store.tracks, machine_names(store.tracks, store.tallies)
        self.blocks = sorted(
            store.blocks(field),
            key=lambda block: (self.machines[block.track], self.tracks[block.track].journal),
        )
        self._store, self._field = store, field
        self._by_track: dict[int, list[Block]] = defaultdict(list)
        for block in self.blocks:
            self._by_track[block.track].append(block)
        self._places = {(block.track, block.place): at for at, block in enumerate(self.blocks)}
        self._interval_s = {
            track: float(np.median([block.interval_s for block in own if block.interval_s] or 1.0))
            for track, own in self._by_track.items()
        }

    @property
    def epsg(self) -> int:
        """The UTM zone that most of the field lies in, which is `finalize`'s choice too."""
        places = [(block.lon, block.lat) for block in self.blocks if block.readings]
        return utm_epsg(*np.sort(places, axis=0)[len(places) // 2].tolist()) if places else 0

    @cached_property
    def headers_m(self) -> dict[int, float]:
        """By track, the full width that the monitor logged, or NaN."""
        return {
            track: full_width_m(np.array([block.width_m for block in own], np.float64))
            for track, own in self._by_track.items()
        }

    @cached_property
    def days(self) -> list[MachineDay]:
        """All machines' days in this field, sorted."""
        days = []
        for machine, own in groupby(self.blocks, lambda block: self.machines[block.track]):
            times_s = np.sort([block.time_s for block in own if block.time_s is not None] or [0.0])
            mornings_s = times_s[np.diff(times_s, prepend=-np.inf) > NIGHT_S].tolist()
            is_clock_broken = len(mornings_s) > MAX_DAYS
            days += [MachineDay(machine, s) for s in mornings_s[: 1 if is_clock_broken else None]]
        return days

    def day_of(self, block: Block) -> MachineDay:
        return self.days[day_place(self.days, self.machines[block.track], block.time_s) or 0]

    def along(self, places: Iterable[int], count: int | None = None) -> set[int]:
        """These blocks, and `count` before and after each on its track. By default, a margin."""
        found = set()
        for block in map(self.blocks.__getitem__, places):
            reach = count or math.ceil(_MARGIN_S / (self._interval_s[block.track] * BLOCK_RECORDS))
            steps = range(block.place - reach, block.place + reach + 1)
            found.update(self._places.get((block.track, step), -1) for step in steps)
        return found - {-1}

    def is_among_newest(self, block: Block, count: int) -> bool:
        return block.place > self._by_track[block.track][-1].place - count

    def fits(self, size: PieceSize) -> bool:
        """Whether one piece can hold the whole field."""
        return self._sampling(size)[1].sum() <= size.most

    def pieces(
        self, size: PieceSize, places: Collection[int] | None = None, disc_m: float | None = None
    ) -> Iterator[FieldPiece]:
        """Yields pieces whose cores cover the blocks at `places`, or all, in the order driven.

        The margin is what the corrections need, or else every block within `disc_m`.
        """
        strides, cost = self._sampling(size)
        wanted = self._driven if places is None else self._driven[np.isin(self._driven, [*places])]

        def piece_of(core: Indices, chosen: Indices) -> FieldPiece:
            chosen = np.sort(chosen)
            blocks = [self.blocks[at] for at in chosen]
            return FieldPiece(blocks, {self.blocks[at].id for at in core}, strides[chosen].tolist())

        def total(core: Indices) -> float:
            return cost[self._with_margin(core, disc_m)].sum()

        def split(core: Indices, whole: float) -> list[Indices]:
            """Cuts along the passes or across them, whichever adds less margin."""
            plans = []
            for order in core, self._lengthwise(core):
                added = max(sum(map(total, np.array_split(order, 2))) - whole, 0)
                room = max(_FILL * size.most - added, size.most / 8)
                count = min(max(math.ceil((whole - added) / room), 2), len(core))
                plans.append(((count - 1) * added, count, order))
            _, count, order = min(plans, key=lambda plan: plan[0])
            return [part[np.argsort(self._rank[part])] for part in np.array_split(order, count)]

        def with_margins(core: Indices) -> Iterator[FieldPiece]:
            chosen = self._with_margin(core, disc_m)
            whole = cost[chosen].sum()
            if whole > size.most and cost[core].sum() > size.most / 4 and len(core) > 1:
                for part in split(core, whole):
                    yield from with_margins(part)
                return
            if (lacking := size.least - whole) > 0:
                # A small piece is filled up with the blocks that were driven nearest in time.
                rest = self._driven[~np.isin(self._driven, chosen)]
                apart = np.abs(self._rank[rest] - self._rank[core[-1]])
                rest = rest[np.argsort(apart, stable=True)]
                chosen = np.append(chosen, rest[np.cumsum(cost[rest]) <= lacking])
            fitting = np.count_nonzero(np.cumsum(cost[chosen]) <= size.most)
            yield piece_of(core, chosen[: max(fitting, len(core))])

        if not len(wanted):
            return
        if cost.sum() <= size.most and len(wanted) * 2 > len(self.blocks):
            yield piece_of(wanted, self._driven)
            return
        # By readings, so that the turns and road travel that a field may hold move no cut.
        filled = np.cumsum((cost * [block.readings / block.size for block in self.blocks])[wanted])
        cuts = np.flatnonzero(np.diff(filled // (_BATCH_PIECES * size.most))) + 1
        for core in np.split(wanted, cuts):
            yield from with_margins(core)

    def _sampling(self, size: PieceSize) -> tuple[Indices, Floats]:
        """For each block, the records in a sample, and the samples that it counts as."""
        intervals_s = np.array([self._interval_s[block.track] for block in self.blocks])
        strides = np.rint(1 / (intervals_s * size.rate_hz)).clip(1).astype(np.intp)
        sizes = np.array([block.size for block in self.blocks], np.float64)
        return strides, sizes * np.maximum(1 / strides, size.most / _MOST_RECORDS)

    @cached_property
    def _driven(self) -> Indices:
        """The blocks' places in the order driven. A clock that steps back reorders no track."""
        latest_s: dict[int, float] = defaultdict(float)
        times_s = []
        for block in self.blocks:
            latest_s[block.track] = max(latest_s[block.track], block.time_s or 0.0)
            times_s.append(latest_s[block.track])
        return np.argsort(times_s, stable=True)

    @cached_property
    def _rank(self) -> Indices:
        return np.argsort(self._driven)

    def _lengthwise(self, places: Indices) -> Indices:
        """Sorts blocks along the longest axis of their ground."""
        lon, lat = np.array([(self.blocks[at].lon, self.blocks[at].lat) for at in places]).T
        east_m, north_m = offsets_m(lon, lat, lon[0], lat[0])
        offset = east_m - east_m.mean() + 1j * (north_m - north_m.mean())
        axis = np.exp(0.5j * np.angle(np.sum(offset**2)))
        return places[np.argsort((offset / axis).real, stable=True)]

    @cached_property
    def _block_cells(self) -> list[bytes]:
        stored = self._store.cells(self._field)
        return [stored[block.id] for block in self.blocks]

    @cached_property
    def _cells(self) -> tuple[np.ndarray, Indices, Indices]:
        """All blocks' cells in rising order, the place of each one's block, and counts by block."""
        own = self._block_cells
        cells, counts = np.frombuffer(b"".join(own), np.int64), np.array(list(map(len, own))) // 8
        order = np.argsort(cells)
        return cells[order], np.repeat(np.arange(len(own)), counts)[order], counts

    def _with_margin(self, core: Indices, disc_m: float | None) -> Indices:
        """The core, followed by the blocks that it needs around it, the most needed first."""
        width_m = max((each for each in self.headers_m.values() if each > 0), default=0)
        width_m = width_m if width_m >= NARROWEST_HEADER_M else _WIDE_HEADER_M
        cells, owner, counts = self._cells
        own = np.frombuffer(b"".join(self._block_cells[at] for at in core), np.int64)
        reach = max(math.ceil((disc_m or width_m) / TRACK.size_m - 0.1), 1)
        near = sorted_cells(TRACK.neighbours(sorted_cells(own), reach))
        first, end = cells.searchsorted(near), cells.searchsorted(near, "right")
        need = np.bincount(owner[ranges(first, end - first)[1]], minlength=len(counts))
        need = need / np.maximum(counts, 1)
        if disc_m is None:
            # A headland does not need the end of every pass that later runs up to it.
            need[(need < _ALONGSIDE_SHARE) & (self._rank > self._rank[core].max())] = 0
            need[list(self.along(core))] = 2
        need[core] = 3
        return np.argsort(-need, stable=True)[: np.count_nonzero(need)]


def day_place(days: Sequence[MachineDay], machine: str, time_s: float | None) -> int | None:
    """Finds the machine's last day that began by then, or else its first, among sorted days."""
    after = bisect_right(days, (machine, time_s or 0.0))
    own = (at for at in (after - 1, after) if 0 <= at < len(days) and days[at].machine == machine)
    return next(own, None)


def machine_names(tracks: Sequence[TrackKey], tallies: Sequence[TrackTally]) -> list[str]:
    """Names each track's machine. Two journals that use one name at one time are two machines."""
    spans_s: dict[tuple[str, str], tuple[float, float]] = {}
    for track, tally in zip(tracks, tallies, strict=True):
        start_s, end_s = spans_s.get(key := (track.machine, track.journal), tally[1:])
        spans_s[key] = min(start_s, tally.start_s), max(end_s, tally.end_s)
    busy_until_s: dict[str, list[float]] = defaultdict(list)
    names = {}
    for (machine, journal), (start_s, end_s) in sorted(
        spans_s.items(), key=lambda s: (s[1][0], s[0])
    ):
        namesakes = busy_until_s[machine]
        free = (at for at, until_s in enumerate(namesakes) if until_s < start_s < math.inf)
        at = next(free, len(namesakes))
        namesakes[at : at + 1] = [end_s]
        names[machine, journal] = f"{machine} {at + 1}".strip() if at else machine
    return [names[track.machine, track.journal] for track in tracks]
