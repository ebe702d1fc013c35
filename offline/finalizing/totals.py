"""Which field each weighed total belongs to.

A total finds its field by name, once. From then on it stays with that ground, whatever the field
is called, and however it is split or joined.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...stream.corrections.gains.calibration_loads import name_key
from ...stream.fields.naming import NameOrigin
from ..batch.runner import Batch
from ..cleaning.weighed import Total, check_totals
from .ground_lookup import LEAST_SHARE, fields_on, marking_points
from .index import Index, KeptTotal, Tickets
from .planning import PlannedField

_MARKING_POINTS = 100
_SPLIT_SHARE = 0.02
"""A weighed field has been split if other fields now hold this share of its ground."""
_BASES = ("as logged", "wet", "dry")


class Shared(NamedTuple):
    """A total, and the fields that its ground now lies in."""

    total: Total
    fields: list[int]


class TotalsMatcher:
    """`fields` have their lasting names. They are referred to by their indices."""

    def __init__(self, index: Index, fields: Sequence[PlannedField], batch: Batch) -> None:
        self._index, self._fields, self._batch = index, fields, batch
        self._by_name = {name_key(field.plan.name): n for n, field in enumerate(fields)}
        register = index.names if index.weighed else []
        held = fields_on([given.points for given in register], fields)
        self._names_on: list[list[int]] = [[] for _ in fields]
        self._also_called = defaultdict(set)
        for entry, given in enumerate(register):
            for place, points in held[entry].items():
                is_on = len(points) >= LEAST_SHARE * len(given.points)
                if is_on and given.year == fields[place].plan.year:
                    self._names_on[place].append(entry)
                    if name_key(given.name) not in self._by_name:
                        self._also_called[name_key(given.name)].add(place)
        for place, field in enumerate(fields):
            self._also_called[name_key(field.plan.ground or "")].add(place)

    def match(self, new: Tickets | None, own: Collection[int]) -> list[Shared]:
        """Tie each total that is still loose to its field, and give all that have one.

        `new` are this run's tickets, and `own` its fields. Their mistakes are reported.
        """
        kept = [total for tickets in self._index.weighed for total in tickets.totals]
        tied = [total for total in kept if total.field]
        held = fields_on([total.points for total in tied], self._fields)
        places = {id(t): self._by_ground(t, on) for t, on in zip(tied, held, strict=True)}
        for tickets in self._index.weighed:
            named = {name_key(total.row["field"]) for total in tickets.totals}
            loose = [total for total in tickets.totals if not total.field]
            found = [(total, self._by_row(total, named, tickets is new)) for total in loose]
            if tickets is new:
                found = self._without_doubts(found, own, {n for on in places.values() for n in on})
            for total, place in found:
                if place is not None:
                    self._tie(
                        total, place, [t for t in kept if place in places.get(id(t), ())], places
                    )
        for tickets in self._index.weighed:
            tickets.totals = [t for t in tickets.totals if t.row]
        self._index.weighed = [each for each in self._index.weighed if each.totals or each.loads]
        kept = [total for total in kept if total.row]
        on_field = defaultdict(list)
        for total in kept:
            for place in places.get(id(total), ()):
                on_field[place].append(total)
        partly = {place for place, own in on_field.items() if self._is_partly_weighed(place, own)}
        return [
            Shared(Total.from_json(total.row), places[id(total)])
            for total in kept
            if places.get(id(total)) and partly.isdisjoint(places[id(total)])
        ]

    def of_parts(self, place: int) -> list[Total]:
        """The totals for a field's parts on other moisture bases, such as `Home (wet)`."""
        plan = self._fields[place].plan
        return [
            Total.from_json(total.row)
            for tickets in self._index.weighed
            for total in tickets.totals
            if not total.field and _is_part(total.row["field"], plan.name)
        ]

    def _by_ground(self, total: KeptTotal, held: dict[int, set[int]]) -> list[int]:
        """The fields of a total that is tied to its ground, the one with most of it first."""
        named = self._by_name.get(name_key(total.field or ""))
        places = [n for n in held if self._fields[n].plan.year in total.years]
        if not places:
            # The field's year or position was corrected, and it has kept its name.
            return [named] if named is not None and (named in held or not held) else []
        places.sort(key=lambda n: (-len(held[n]), n != named))
        found, covered = [], set()
        for place in places:
            least = (_SPLIT_SHARE if found else LEAST_SHARE) * len(total.points)
            if len(held[place] - covered) >= least:
                found.append(place)
                covered |= held[place]
        return found

    def _by_row(self, total: KeptTotal, rows: set[str], is_new: bool) -> int | None:
        """The field that has the row's name, or whose ground has it, or that had it before."""
        key, plans = name_key(total.row["field"]), lambda n: self._fields[n].plan
        places = {n for n in self._also_called.get(key, ()) if name_key(plans(n).name) not in rows}
        places |= {self._by_name[key]} if key in self._by_name else set()
        in_year = sorted(n for n in places if not total.years or plans(n).year in total.years)
        if len({plans(n).year for n in in_year}) == 1:
            if self._by_name.get(key) in in_year:
                return self._by_name[key]
            if len(in_year) == 1:
                return in_year[0]
        if places and is_new:
            meant = " or ".join(f"{plans(n).name} ({plans(n).year})" for n in sorted(places)[:5])
            self._batch.notices.append(
                f"The weighbridge total of {total.row['field']} was not applied, as it is not "
                f"certain which harvest it is of. If it is of {meant}, give that name, with the "
                "year in a column `year`."
            )
        return None

    def _without_doubts(
        self,
        found: list[tuple[KeptTotal, int | None]],
        own: Collection[int],
        weighed: Collection[int],
    ) -> list[tuple[KeptTotal, int | None]]:
        """Report the rows that match no field. Drop the totals that a misspelt row leaves short."""
        plans = [field.plan for field in self._fields]
        rows = [
            Total.from_json(total.row) if n is None else Total(plans[n].name, 1, year=plans[n].year)
            for total, n in found
        ]
        parts = [
            (row.field, row.year) for row in rows if any(_is_part(row.field, p.name) for p in plans)
        ]
        in_need = [(plans[n].name, plans[n].year) for n in own if n not in weighed]
        check = check_totals(rows, in_need, [*((p.name, p.year) for p in plans), *parts])
        if check.message and check.is_error:
            self._batch.failed.append({"source": "weighed", "error": check.message})
        elif check.message:
            self._batch.notices.append(check.message)
        for (total, _), row in zip(found, rows, strict=True):
            if row not in check.usable:
                total.row = {}
        return [(total, place) for total, place in found if total.row]

    def _tie(
        self, total: KeptTotal, place: int, earlier: list[KeptTotal], places: dict[int, list[int]]
    ) -> None:
        field = self._fields[place]
        for old in (old for old in earlier if old.row):
            if (old.row["mass"], old.row["unit"]) != (total.row["mass"], total.row["unit"]):
                masses = (f"{each.row['mass']:,.0f} {each.row['unit']}" for each in (total, old))
                self._batch.notices.append(
                    f"The weighbridge total of {field.plan.name} is now {next(masses)}, in place "
                    f"of the {next(masses)} that {old.row['field']} had."
                )
            old.row = {}
        total.field, total.years = field.plan.name, [field.plan.year]
        total.points = marking_points(field.lon, field.lat, _MARKING_POINTS)
        places[id(total)] = [place]

    def _is_partly_weighed(self, place: int, totals: list[KeptTotal]) -> bool:
        """Whether the user has joined a weighed field with one that has no total."""
        plan = self._fields[place].plan
        if plan.origin != NameOrigin.STATED:
            return False
        boxes = [(np.min(total.points, axis=0), np.max(total.points, axis=0)) for total in totals]
        for given in (self._index.names[entry] for entry in self._names_on[place]):
            points = np.array(given.points)
            inside = np.any([((points >= low) & (points <= high)).all(1) for low, high in boxes], 0)
            if inside.mean() < LEAST_SHARE:
                self._batch.notices.append(
                    f"{plan.name} is not scaled: its total was for {totals[0].field} alone, "
                    f"without {given.name}. Give the total of the whole field with --weighed."
                )
                return True
        return False


def _is_part(row_name: str, field_name: str) -> bool:
    return name_key(row_name).startswith(tuple(f"{name_key(field_name)} ({b}" for b in _BASES))
