"""Which field each weighed total belongs to.

A total finds its field by name, once. From then on it stays with that ground, whatever the field
is called, and however it is split or joined.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...stream.corrections.gains.calibration_loads import name_key
from ...stream.fields.lattice import FINE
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


class _Match(NamedTuple):
    kept: KeptTotal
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
        index = self._index
        tied = [total for tickets in index.weighed for total in tickets.totals if total.field]
        held = fields_on([total.points for total in tied], self._fields)
        matches = [_Match(t, self._by_ground(t, on)) for t, on in zip(tied, held, strict=True)]
        for tickets in index.weighed:
            rows = {name_key(total.row["field"]) for total in tickets.totals}
            loose = [total for total in tickets.totals if not total.field]
            found = [_Match(total, self._by_row(total, rows, tickets is new)) for total in loose]
            if tickets is new:
                weighed = {place for match in matches for place in match.fields}
                found = self._without_doubts(found, [n for n in own if n not in weighed])
            for match in (match for match in found if match.fields):
                matches = self._tie(match, matches)
        index.weighed = [tickets for tickets in index.weighed if tickets.totals or tickets.loads]
        on_field = defaultdict(list)
        for total, places in matches:
            if len(places) == 1:
                self._follow(total, self._fields[places[0]])
            for place in places:
                on_field[place].append(total)
        partly = {
            place for place, totals in on_field.items() if self._is_partly_weighed(place, totals)
        }
        return [
            Shared(Total.from_json(total.row), places)
            for total, places in matches
            if places and partly.isdisjoint(places)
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
        of_logs = {
            n
            for n in (*held, named)
            if n is not None and self._fields[n].mapped_sources & {*total.sources}
        }
        of_year = [n for n in held if self._fields[n].plan.year in total.years]
        places = (
            [n for n in of_year if {*self._fields[n].days} & {*total.days}]
            or [n for n in of_year if n in of_logs and self._fields[n].plan.crop == total.crop]
            or [n for n in of_year if n in of_logs]
        )
        if not places:
            # The log's year or position was corrected, and its field has kept the name.
            return [named] if named in of_logs and (named in held or not held) else []
        places.sort(key=lambda n: (-len(held[n]), n != named))
        found, covered = [], set()
        for place in places:
            least = (_SPLIT_SHARE if found else LEAST_SHARE) * len(total.points)
            if len(held[place] - covered) >= least:
                found.append(place)
                covered |= held[place]
        return found

    def _by_row(self, total: KeptTotal, rows: set[str], is_new: bool) -> list[int]:
        """Find the one field that has the row's name, or whose ground has it, or that had it."""
        key, plans = name_key(total.row["field"]), lambda n: self._fields[n].plan
        places = {n for n in self._also_called.get(key, ()) if name_key(plans(n).name) not in rows}
        places |= {self._by_name[key]} if key in self._by_name else set()
        in_year = sorted(n for n in places if not total.years or plans(n).year in total.years)
        if len({plans(n).year for n in in_year}) == 1:
            if self._by_name.get(key) in in_year:
                return [self._by_name[key]]
            if len(in_year) == 1:
                return in_year
        if places and is_new:
            meant = " or ".join(f"{plans(n).name} ({plans(n).year})" for n in sorted(places)[:5])
            self._batch.notices.append(
                f"The weighbridge total of {total.row['field']} was not applied, as it is not "
                f"certain which harvest it is of. If it is of {meant}, give that name, with the "
                "year in a column `year`."
            )
        return []

    def _without_doubts(self, found: list[_Match], in_need: list[int]) -> list[_Match]:
        """Report the rows that match no field, and drop totals that a misspelt row leaves short.

        `in_need` are the fields of this run that have no total yet.
        """
        fields = [(field.plan.name, field.plan.year) for field in self._fields]
        rows = [Total.from_json(total.row) for total, _ in found]
        parts = []
        for number, (row, (_, places)) in enumerate(zip(rows, found, strict=True)):
            if places:
                name, year = fields[places[0]]
                rows[number] = row._replace(field=name, year=year)
            elif any(_is_part(row.field, name) for name, _ in fields):
                parts.append((row.field, row.year))
        check = check_totals(rows, [fields[place] for place in in_need], [*fields, *parts])
        if check.message and check.is_error:
            self._batch.failed.append({"source": "weighed", "error": check.message})
        elif check.message:
            self._batch.notices.append(check.message)
        usable = set(check.usable)
        self._withdraw([m.kept for m, row in zip(found, rows, strict=True) if row not in usable])
        return [match for match, row in zip(found, rows, strict=True) if row in usable]

    def _tie(self, new: _Match, matches: list[_Match]) -> list[_Match]:
        """Mark the ground of a total's field. The field's earlier totals give way."""
        total, (place,) = new
        field, earlier = self._fields[place], [m.kept for m in matches if place in m.fields]
        self._batch.notices += [
            f"The weighbridge total of {field.plan.name} is now {_mass(total)}, in place of the "
            f"{_mass(old)} that {old.row['field']} had."
            for old in earlier
            if _mass(old) != _mass(total)
        ]
        self._withdraw(earlier)
        total.field = field.plan.name
        total.points = marking_points(field.lon, field.lat, _MARKING_POINTS)
        return [*(match for match in matches if place not in match.fields), new]

    def _follow(self, total: KeptTotal, field: PlannedField) -> None:
        """Note what now tells the total's harvest, and say if new logs have added ground to it."""
        cells = len(np.unique(FINE.keys(field.lon, field.lat)))
        has_grown = total.cells and cells > (1 + _SPLIT_SHARE) * total.cells
        if has_grown and not field.records.edits:
            self._batch.notices.append(
                f"{field.plan.name} has grown since it was weighed, and its {_mass(total)} now "
                "scale all of it. If they were only for the first part, give the new total."
            )
        total.years, total.crop, total.cells = [field.plan.year], field.plan.crop, cells
        total.days, total.sources = field.days, sorted(field.mapped_sources)

    def _withdraw(self, totals: list[KeptTotal]) -> None:
        for tickets in self._index.weighed if totals else ():
            tickets.totals = [t for t in tickets.totals if not any(t is gone for gone in totals)]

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


def _mass(total: KeptTotal) -> str:
    return f"{total.row['mass']:,.0f} {total.row['unit']}"


def _is_part(row_name: str, field_name: str) -> bool:
    return name_key(row_name).startswith(tuple(f"{name_key(field_name)} ({b}" for b in _BASES))
