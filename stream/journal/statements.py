"""What the driver says from the seat, and what all of it comes to.

A statement speaks of records by their numbers in its own journal, and rewrites none of them. Each
has a `key`. A later statement with the same key corrects or withdraws the earlier one.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from ..limits import is_plausible_width

RecordRange = tuple[int, int | None]
"""The number of the first record, and the number after the last. `None` means "from here on"."""
MAX_RANGES = 2000
"""A statement with this many ranges fits in a frame, with room to spare."""
RECENT_LOADS = 40
"""This many of the latest loads can be weighed from the seat: those of a long day."""


class Labels(NamedTuple):
    """What the driver has said about a record. `None` leaves the logged value."""

    field: str | None = None
    crop: str | None = None
    width_m: float | None = None


class Labelling(NamedTuple):
    """Sets some of the `Labels` of the records in `ranges`."""

    key: int
    values: dict[str, Any]
    ranges: tuple[RecordRange, ...]


class MarkedLoad(NamedTuple):
    """The records whose grain went into one load, and its weight once that is known."""

    key: int
    first: int
    end: int | None = None
    """The number after its last record; `None` while the load is being cut."""
    mass_kg: float | None = None
    bushels: float | None = None
    """Kept apart from `mass_kg`, since a bushel depends on the crop, which may be corrected."""
    moisture_pct: float | None = None
    ticket: int = 0
    """Counts the journal's loads from 1. The driver knows the load by it."""
    start_s: float | None = None
    """The monitor's time when the load was begun, to show with it."""

    @property
    def is_weighed(self) -> bool:
        return self.mass_kg is not None or self.bushels is not None

    def is_held(self, records: int) -> bool:
        """Whether this many of its records are enough to compare with its weight."""
        return records > 0 and records >= 0.99 * ((self.end or 0) - self.first)


class ShownName(NamedTuple):
    """The name under which the box listed the field of these records. It is the box's own word,
    and says nothing about which records belong together."""

    key: int
    name: str
    ranges: tuple[RecordRange, ...]


class Withdrawal(NamedTuple):
    key: int


Claim = Labelling | MarkedLoad | ShownName | Withdrawal


class Statement(NamedTuple):
    number: int
    """Counts the journal's statements from 0. A new claim takes this number as its key."""
    claim: Claim


T = TypeVar("T")


@dataclass(frozen=True)
class Timeline(Generic[T]):
    """A value for every record number: `labels[i]` holds from `starts[i]` up to the next start."""

    starts: tuple[int, ...]
    labels: tuple[T, ...]

    def at(self, number: int) -> T:
        return self.labels[max(bisect_right(self.starts, number) - 1, 0)]

    def runs(self, first: int, end: int) -> list[tuple[int, int, T]]:
        """Splits the record numbers from `first` to before `end` where their labels change."""
        inside = self.starts[bisect_right(self.starts, first) : bisect_left(self.starts, end)]
        edges = zip((first, *inside), (*inside, end), strict=True)
        return [(start, stop, self.at(start)) for start, stop in edges if start < stop]


@dataclass(frozen=True)
class Stated(Timeline[Labels]):
    """The outcome of one journal's statements."""

    starts: tuple[int, ...] = (0,)
    labels: tuple[Labels, ...] = (Labels(),)
    statements: tuple[Statement, ...] = ()
    """The last statement of each key, withdrawals too, in the order of their keys."""
    loads: tuple[MarkedLoad, ...] = ()

    @property
    def next_number(self) -> int:
        return 1 + max((statement.number for statement in self.statements), default=-1)

    @cached_property
    def shown_names(self) -> Timeline[str | None]:
        claims = (claim for _, claim in self.statements if isinstance(claim, ShownName))
        starts, values = _overlaid((claim.ranges, {"name": claim.name}) for claim in claims)
        return Timeline(starts, tuple(value.get("name") for value in values))


def resolve(statements: Iterable[Statement]) -> Stated:
    """Works out what one journal's statements say. They may come in any order, and repeatedly.

    Where labellings overlap, the one with the higher key wins: a correction keeps its place.

    >>> north = Statement(0, Labelling(0, {"field": "Nroth"}, ((10, None),)))
    >>> south = Statement(1, Labelling(1, {"field": "South"}, ((50, None),)))
    >>> mended = Statement(2, north.claim._replace(values={"field": "North"}))
    >>> [(first, labels.field) for first, _, labels in resolve([north, south, mended]).runs(0, 99)]
    [(0, None), (10, 'North'), (50, 'South')]
    """
    in_order = sorted(statements, key=lambda statement: statement.number)
    last = {statement.claim.key: statement for statement in in_order}
    standing = tuple(last[key] for key in sorted(last))
    claims = [claim for _, claim in standing]
    starts, values = _overlaid((c.ranges, c.values) for c in claims if isinstance(c, Labelling))
    loads = tuple(claim for claim in claims if isinstance(claim, MarkedLoad))
    return Stated(starts, tuple(Labels(**value) for value in values), standing, loads)


def _overlaid(
    layers: Iterable[tuple[Sequence[RecordRange], dict[str, Any]]],
) -> tuple[tuple[int, ...], list[dict[str, Any]]]:
    """Lays values over their ranges in turn. Gives where the outcome changes, and to what."""
    starts: list[int] = [0]
    values: list[dict[str, Any]] = [{}]

    def split_at(number: int) -> int:
        place = bisect_left(starts, number)
        if starts[place : place + 1] != [number]:
            starts.insert(place, number)
            values.insert(place, values[place - 1])
        return place

    for ranges, layer in layers:
        for first, end in ranges:
            for place in range(split_at(first), len(starts) if end is None else split_at(end)):
                values[place] = {k: v for k, v in (values[place] | layer).items() if v is not None}
    changes = [n for n in range(len(starts)) if not n or values[n] != values[n - 1]]
    return tuple(starts[n] for n in changes), [values[n] for n in changes]


def still_in_force(stated: Stated) -> Iterator[Statement]:
    """The statements that a new file repeats, so that it stands without the files before it.

    They are the labellings that reach on into it, the recent loads, and the latest statement, from
    which the numbering goes on.
    """
    unlabelled, latest = set(Labels._fields), stated.next_number - 1
    recent_loads = {load.key for load in stated.loads[-RECENT_LOADS:]}
    for statement in reversed(stated.statements):
        claim = statement.claim
        goes_on = claim.key in recent_loads
        if isinstance(claim, Labelling) and any(end is None for _, end in claim.ranges):
            goes_on = not unlabelled.isdisjoint(claim.values)
            unlabelled -= claim.values.keys()
        if goes_on or statement.number == latest:
            yield statement


_KINDS = {Labelling: "labels", MarkedLoad: "load", ShownName: "shown", Withdrawal: "withdrawal"}


def statement_values(statement: Statement) -> dict[str, Any]:
    """The map that a journal stores for a statement."""
    told = {name: value for name, value in statement.claim._asdict().items() if value is not None}
    return {"number": statement.number, "kind": _KINDS[type(statement.claim)], **told}


def to_statement(stored: dict[str, Any]) -> Statement | None:
    """Reads a stored map. Gives `None` for an unknown kind, and for values that make no sense."""
    number, key, kind = (stored.get(name) for name in ("number", "key", "kind"))
    if not (type(number) is int and type(key) is int and 0 <= key <= number):
        return None
    claim = None
    if kind == "withdrawal":
        claim = Withdrawal(key)
    elif kind == "load":
        claim = _to_load(stored)
    elif isinstance(ranges := stored.get("ranges"), list) and all(map(_is_range, ranges)):
        ranges = tuple(map(tuple, ranges))
        if kind == "labels" and isinstance(stored.get("values"), dict):
            claim = _to_labelling(key, stored["values"], ranges)
        elif kind == "shown" and isinstance(stored.get("name"), str):
            claim = ShownName(key, stored["name"], ranges)
    return Statement(number, claim) if claim else None


def _to_load(stored: dict[str, Any]) -> MarkedLoad | None:
    values: list[Any] = [stored.get(name) for name in MarkedLoad._fields]
    load = MarkedLoad(*values)
    is_sound = (
        _is_range([load.first, load.end])
        and type(load.ticket) is int
        and (load.start_s is None or _is_number(load.start_s, -math.inf))
        and all(mass is None or _is_number(mass, 0) for mass in (load.mass_kg, load.bushels))
        and (load.moisture_pct is None or _is_number(load.moisture_pct, 0, 100))
    )
    return load if is_sound else None


def _to_labelling(
    key: int, values: dict[str, Any], ranges: tuple[RecordRange, ...]
) -> Labelling | None:
    known = {name: values[name] for name in Labels._fields if name in values}
    field, crop, width_m = Labels(**known)
    is_sound = all(text is None or isinstance(text, str) for text in (field, crop)) and (
        width_m is None or (_is_number(width_m, 0) and is_plausible_width(width_m))
    )
    return Labelling(key, known, ranges) if is_sound else None


def _is_range(value: Any) -> bool:
    match value:
        case [int(first), None]:
            return first >= 0
        case [int(first), int(end)]:
            return 0 <= first <= end
    return False


def _is_number(value: Any, above: float, below: float = math.inf) -> bool:
    return type(value) in (int, float) and above < value < below
