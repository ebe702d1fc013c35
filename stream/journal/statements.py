"""What the driver says from the seat, and what all of it comes to.

A statement speaks of records by their numbers in its own journal, and rewrites none of them. Each
has a `key`. A later statement with the same key corrects or withdraws the earlier one.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..limits import is_plausible_width

RecordRange = tuple[int, int | None]
"""The number of the first record, and the number after the last. `None` means "from here on"."""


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

    @property
    def is_weighed(self) -> bool:
        return self.mass_kg is not None or self.bushels is not None


class Withdrawal(NamedTuple):
    key: int


Claim = Labelling | MarkedLoad | Withdrawal


class Statement(NamedTuple):
    number: int
    """Counts the journal's statements from 0. A new claim takes this number as its key."""
    claim: Claim


@dataclass(frozen=True)
class Stated:
    """The outcome of one journal's statements."""

    statements: tuple[Statement, ...] = ()
    """The last statement of each key, withdrawals too, in the order of their keys."""
    starts: tuple[int, ...] = (0,)
    labels: tuple[Labels, ...] = (Labels(),)
    """`labels[i]` holds from the record numbered `starts[i]` up to the next start."""
    loads: tuple[MarkedLoad, ...] = ()

    @property
    def next_number(self) -> int:
        return 1 + max((statement.number for statement in self.statements), default=-1)

    def at(self, number: int) -> Labels:
        return self.labels[max(bisect_right(self.starts, number) - 1, 0)]

    def runs(self, first: int, end: int) -> list[tuple[int, int, Labels]]:
        """Splits the record numbers from `first` to before `end` where their labels change."""
        inside = self.starts[bisect_right(self.starts, first) : bisect_left(self.starts, end)]
        edges = zip((first, *inside), (*inside, end), strict=True)
        return [(start, stop, self.at(start)) for start, stop in edges if start < stop]

    def first_difference(self, other: "Stated") -> int | None:
        """The number of the first record that the two label differently."""
        starts = sorted({*self.starts, *other.starts})
        return next((start for start in starts if self.at(start) != other.at(start)), None)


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
    starts, labels = [0], [Labels()]

    def split_at(number: int) -> int:
        place = bisect_left(starts, number)
        if starts[place : place + 1] != [number]:
            starts.insert(place, number)
            labels.insert(place, labels[place - 1])
        return place

    for _, claim in standing:
        if isinstance(claim, Labelling):
            for first, end in claim.ranges:
                for place in range(split_at(first), len(starts) if end is None else split_at(end)):
                    labels[place] = labels[place]._replace(**claim.values)
    changes = [n for n in range(len(starts)) if not n or labels[n] != labels[n - 1]]
    return Stated(
        standing,
        tuple(starts[n] for n in changes),
        tuple(labels[n] for n in changes),
        tuple(claim for _, claim in standing if isinstance(claim, MarkedLoad)),
    )


def still_in_force(stated: Stated) -> Iterator[Statement]:
    """The statements that a new file repeats, so that it stands without the files before it.

    They are those that reach on into it, and the latest, from which the numbering goes on.
    """
    unlabelled, latest = set(Labels._fields), stated.next_number - 1
    for statement in reversed(stated.statements):
        claim = statement.claim
        goes_on = isinstance(claim, MarkedLoad) and claim.end is None
        if isinstance(claim, Labelling) and any(end is None for _, end in claim.ranges):
            goes_on = not unlabelled.isdisjoint(claim.values)
            unlabelled -= claim.values.keys()
        if goes_on or statement.number == latest:
            yield statement


_KINDS = {Labelling: "labels", MarkedLoad: "load", Withdrawal: "withdrawal"}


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
    elif kind == "labels":
        claim = _to_labelling(key, stored.get("values"), stored.get("ranges"))
    return Statement(number, claim) if claim else None


def _to_load(stored: dict[str, Any]) -> MarkedLoad | None:
    values: list[Any] = [stored.get(name) for name in MarkedLoad._fields]
    load = MarkedLoad(*values)
    is_sound = (
        _is_range([load.first, load.end])
        and all(mass is None or _is_number(mass, 0) for mass in (load.mass_kg, load.bushels))
        and (load.moisture_pct is None or _is_number(load.moisture_pct, 0, 100))
    )
    return load if is_sound else None


def _to_labelling(key: int, values: Any, ranges: Any) -> Labelling | None:
    if not (isinstance(values, dict) and isinstance(ranges, list) and all(map(_is_range, ranges))):
        return None
    known = {name: values[name] for name in Labels._fields if name in values}
    field, crop, width_m = Labels(**known)
    is_sound = all(text is None or isinstance(text, str) for text in (field, crop)) and (
        width_m is None or (_is_number(width_m, 0) and is_plausible_width(width_m))
    )
    return Labelling(key, known, tuple(map(tuple, ranges))) if is_sound else None


def _is_range(value: Any) -> bool:
    match value:
        case [int(first), None]:
            return first >= 0
        case [int(first), int(end)]:
            return 0 <= first <= end
    return False


def _is_number(value: Any, above: float, below: float = math.inf) -> bool:
    return type(value) in (int, float) and above < value < below
