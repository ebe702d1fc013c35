"""Tells which field each record belongs to.

A stretch of track goes at once to the field that it touches, if their name, crop and days agree.
That is only a guess. `tidy` then asks the field rules, which `finalize` follows too, and moves the
records that they sort otherwise. So the fields do not depend on the order in which records came.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import lru_cache, partial
from typing import Protocol

import numpy as np

from ...arrays import Flags, Indices
from ...fields.areas import LINK_CELLS, LONE_PASS_RECORDS, SMALL_FIELD_RECORDS
from ...fields.grounds import find_grounds
from ...fields.harvests import PAUSE_DAYS
from ...fields.lattice import COARSE, FINE, Keys, among, sorted_cells
from ...fields.naming import NameOrigin
from ...fields.sorting import Sorting
from ...fields.survey import LEAP_M, Survey
from ...limits import is_plausible_width
from ...reasons import Reason
from .bounds import bounds_of, by_place, fits_one_map, gap_m, shifted_bounds, union, within
from .field import BoxField
from .rows import BLOCK_RECORDS, Rows, Stretch, StretchLabel, TrackKey, is_cutting, join
from .sorting import Comparison, ranks_by_target, survey_of

_TURNING_M = 200.0
"""How far beyond the cut ground a machine that is not cutting still belongs to its field."""
_NEIGHBOUR_M = 3 * COARSE.size_m
"""No field rule joins ground across a wider gap."""
_NEAR_DEG = 0.1
"""A quick first test of latitude, which spares looking at most of a season's fields."""
_GROWTH = 1.25
"""A field that is being cut is sorted again when it has grown by this factor, or reached out."""
_MOST_SORTINGS = 4
"""A few rows on the edge of a rule could otherwise pass between two fields for ever."""
_MOST_STRAYS, _SURVEYS = 50, 16
_KEPT_DAYS = 500, 5 * 365
"""The box forgets a harvest after the next season. A longer step is more likely a wrong clock."""


class HeldRecords(Protocol):
    """The fields' records, by the fields' ids."""

    is_open: Callable[[int], bool]
    """Whether a field is not yet finished."""

    def append(self, id: int, stretch: Stretch) -> None: ...
    def stretches(self, id: int) -> Iterator[Stretch]: ...
    def move(self, id: int, chosen: Callable[[Stretch], Flags], into: int) -> None: ...
    def merge(self, id: int, into: int) -> None: ...
    def delete(self, id: int) -> None: ...
    def cut_cells(self, id: int) -> Keys: ...


class Tracker:
    def __init__(self, fields: dict[int, BoxField], held: HeldRecords) -> None:
        self.fields = fields
        self.changed: set[int] = set()
        """The ids of the fields that have changed. The caller clears it."""
        self.visits = max((max(f.visited, f.id) for f in self.fields.values()), default=0)
        """How many readings of the crop there have been, in all fields."""
        self._held = held
        self._approach: dict[TrackKey, Rows] = {}
        """By machine, its last rows outside any field. They may be the start of a first pass."""
        self._sorted_at: dict[int, tuple[int, float]] = {}
        """The records and the span that each field had when it was last sorted."""
        self._sortings = Counter[int]()
        """How often each field was sorted since the last records came."""
        self._ground = lru_cache(maxsize=8)(lambda id: [held.cut_cells(id)])
        """A field's cut cells, in a list so that they can be replaced."""
        self._surveys: dict[int, tuple[int, Survey]] = {}
        """The last few that were used, each with its field's count of records at the time."""

    def add(self, stretch: Stretch) -> Iterator[Rows]:
        """Stores the rows that belong to a field, and yields the others."""
        label, rows = stretch
        self._sortings.clear()
        placed = (rows["live"] != Reason.NO_POSITION) & (rows["live"] != Reason.ROAD)
        if not placed.all():
            yield rows[~placed]
        for own in by_place(rows.compress(placed)):
            if (cutting := is_cutting(own)).any():
                field = self._field_for(label, own.compress(cutting))
                if (before := self._approach.pop(label.track, None)) is not None:
                    own = join([before[within(field, before, _TURNING_M)], own])
            elif not (field := self._turning_in(own)):
                yield own.copy()
                own["settled"] = True
                before = self._approach.pop(label.track, own[:0])
                self._approach = dict(list(self._approach.items())[-8:])
                self._approach[label.track] = join([before, own])[-BLOCK_RECORDS:]
                continue
            _count(field, label, own)
            self._held.append(field.id, Stretch(label, own))
            self.changed.add(field.id)

    def tidy(self, field: BoxField, is_left: bool) -> None:
        """Sorts a field's records by the field rules. It may be split, merged or found to be road.

        Until it `is_left`, it is not given up: its first passes look like a road or a load.
        """
        records, span_m = self._sorted_at.get(field.id, (0, 0.0))
        if not is_left and field.records < _GROWTH * records and field.span_m < span_m + LEAP_M:
            return
        self._sort(field, is_left)
        self._sorted_at[field.id] = field.records, field.span_m
        # A few records were a field only as long as there was no larger one.
        if is_left and field is self._largest(lambda other: other.source == field.source):
            for other in [each for each in self.fields.values() if each.is_harvest]:
                is_small = other.readings < min(LONE_PASS_RECORDS, field.readings)
                if is_small and other.source == field.source and other.id in self.fields:
                    self._sort(other, is_left=not self._held.is_open(other.id))

    def covers(self, field: BoxField, lon: float, lat: float) -> bool:
        """Whether a place is on the field's cut ground."""
        if abs(lat - field.lat) > _NEAR_DEG:
            return False
        return bool(among(FINE.keys(np.array([lon]), np.array([lat])), self._ground(field.id)[0]))

    def forget_old(self, latest: BoxField) -> None:
        """Keeps the cache from growing for ever. The latest strays stay, since the field that
        they belong to may yet reach them. So do replayed logs, whose years come in any order."""
        finished = [f for f in self.fields.values() if not self._held.is_open(f.id)]
        old = [f for f in finished if not f.is_listed][:-_MOST_STRAYS]
        if latest.is_listed and latest.day and not latest.source:
            ages = ((f, latest.day - f.day) for f in finished if f.day and not f.source)
            old += [f for f, age in ages if _KEPT_DAYS[0] < age < _KEPT_DAYS[1] and f not in old]
        for field in old:
            self.remove(field)

    def remove(self, field: BoxField) -> None:
        self._held.delete(field.id)
        self._ground.cache_clear()
        self._sorted_at.pop(field.id, None)
        self.changed.discard(field.id)
        del self.fields[field.id]

    def _field_for(self, label: StretchLabel, rows: Rows) -> BoxField:
        cells = sorted_cells(FINE.keys(rows["lon"], rows["lat"]))
        found = sorted(
            (field for field in self.fields.values() if self._takes(field, label, rows, cells)),
            key=lambda field: (not field.is_listed, -field.visited),
        )
        field = found[0] if found else self._new_field(label.source, rows["lon"][0], rows["lat"][0])
        for other in found[1:]:
            if _agree(field, other.name, other.crop, other.cut, other.day):
                smaller, field = sorted((field, other), key=lambda each: each.readings)
                self._merge(smaller, field)
        self.visits += len(rows)
        field.visited = self.visits
        # A name that lasted only a few records was left over from the field before.
        if label.name and not (field.name and field.readings >= SMALL_FIELD_RECORDS):
            field.name, field.ground = label.name, None
            field.origin = NameOrigin.STATED if label.is_stated else NameOrigin.LOGGED
        field.crop, field.cut = field.crop or label.crop, field.cut or label.cut
        if label.day is not None:
            field.day = label.day
            field.year = field.year or (date(1970, 1, 1) + timedelta(label.day)).year
        ground = self._ground(field.id)
        new = cells[~among(cells, ground[0])]
        ground[0] = np.sort(np.concatenate([ground[0], new]), kind="stable")  # merges the two
        field.cells = len(ground[0])
        return field

    def _takes(self, field: BoxField, label: StretchLabel, rows: Rows, cells: Keys) -> bool:
        if (
            abs(field.lat - rows["lat"][0]) > _NEAR_DEG
            or field.is_past
            or field.is_harvest is False
        ):
            return False
        name = label.name if field.readings >= SMALL_FIELD_RECORDS else ""
        if not _agree(field, name, label.crop, label.cut, label.day):
            return False
        bounds_m = bounds_of(field, rows)
        if gap_m(field.bounds_m, bounds_m) > _NEIGHBOUR_M or not fits_one_map(field, bounds_m):
            return False
        has_name = bool(label.name) and label.name.casefold() == field.name.casefold()
        ground = self._ground(field.id)[0]
        return any(
            among(FINE.neighbours(cells, reach), ground).any()
            for reach in (0, 2 * LINK_CELLS if has_name else LINK_CELLS)
        )

    def _turning_in(self, rows: Rows) -> BoxField | None:
        fields = (f for f in self.fields.values() if self._held.is_open(f.id))
        near = (
            f for f in fields if f.is_harvest is not False and within(f, rows, _TURNING_M).any()
        )
        return max(near, key=lambda field: field.visited, default=None)

    def _new_field(self, source: str, lon: float, lat: float) -> BoxField:
        self.visits += 1
        field = BoxField(self.visits, float(lon), float(lat), source, visited=self.visits)
        self.fields[field.id] = field
        return field

    def _merge(self, field: BoxField, into: BoxField) -> None:
        if not into.name:
            into.name, into.origin, into.ground = field.name, field.origin, None
        into.visited = max(into.visited, field.visited)
        into.cutting = dict(Counter(into.cutting) + Counter(field.cutting))
        into.records += field.records
        if field.readings:
            into.bounds_m = union(into.bounds_m, shifted_bounds(field, into))
        self._held.merge(field.id, into.id)
        self.remove(field)
        into.cells = len(self._ground(into.id)[0])
        self.changed.add(into.id)

    def _largest(self, is_wanted: Callable[[BoxField], bool]) -> BoxField | None:
        return max(filter(is_wanted, self.fields.values()), key=lambda f: f.readings, default=None)

    def _sort(self, field: BoxField, is_left: bool) -> None:
        """Asks the rules about a field, and moves the records that it should gain or lose."""
        self._sortings[field.id] += 1
        if self._sortings[field.id] > _MOST_SORTINGS:
            return
        holders = self._bearing_on(field)
        found = Comparison([self._survey(each, each is field) for each in holders])
        keepers = {part: holders[place] for part, place in found.keepers().items()}
        own_parts = np.flatnonzero(found.readings[0]).tolist()
        if field not in keepers.values():
            if not is_left and field.is_harvest is not False:
                return
            if found.road in own_parts:
                keepers[found.road] = field
        for part in own_parts:
            keepers[part] = keepers.get(part) or self._new_field(field.source, field.lon, field.lat)
            keepers[part].is_harvest = part != found.road
            if not keepers[part].records:
                self._sortings[keepers[part].id] = self._sortings[field.id]

        for place, holder in enumerate(holders):
            # Another field that is not finished will have its own turn.
            if holder is field or not self._held.is_open(holder.id):
                target = np.full(found.road + 1, holder.id)
                for part in own_parts:
                    keeper = keepers[part]
                    is_due = found.readings[place, part] and (holder is field or keeper.is_harvest)
                    if is_due and (
                        not keeper.records or fits_one_map(keeper, shifted_bounds(holder, keeper))
                    ):
                        target[part] = keeper.id
                self._move(holder, target[found.parts[place]])
        self._describe(keepers, found.sorting, own_parts)
        if is_left and field in keepers.values() and field.is_harvest:
            part = next(part for part, keeper in keepers.items() if keeper is field)
            field.day = found.sorting.fields[part].day
        self.changed |= {field.id} & self.fields.keys()

    def _bearing_on(self, field: BoxField) -> list[BoxField]:
        """The field, its neighbours, and those that show what is a stray or a left-over name."""
        near = [field] + [
            other
            for other in self.fields.values()
            if abs(other.lat - field.lat) < _NEAR_DEG
            and gap_m(field.bounds_m, shifted_bounds(other, field)) < _NEIGHBOUR_M
        ]
        labels = (label for each in near for label in self._survey(each, each is field).labels)
        far = [self._largest(lambda other: other.source == field.source)] + [
            self._largest(lambda f, name=name: (f.name.casefold(), f.year) == (name, field.year))
            for name in sorted({label.name.casefold() for label in labels} - {""})
        ]
        return list({each.id: each for each in near + far if each}.values())

    def _survey(self, field: BoxField, is_exact: bool) -> Survey:
        """Unless it `is_exact`, the survey of a field being cut may lack its last passes."""
        records, survey = self._surveys.pop(field.id, (0, None))
        growth = _GROWTH if self._held.is_open(field.id) and not is_exact else 1
        if survey is None or field.records > growth * records:
            records, survey = field.records, survey_of(self._held.stretches(field.id))
        self._surveys = dict([*self._surveys.items(), (field.id, (records, survey))][-_SURVEYS:])
        return survey

    def _move(self, field: BoxField, target: Indices) -> None:
        """Moves a field's rows. `target` has a field's id for each patch of its survey."""
        others = [self.fields[id] for id in sorted(set(target.tolist()) - {field.id})]
        if not others:
            return
        ranks = ranks_by_target(self._held.stretches(field.id), target)

        def goes_to(other: BoxField, stretch: Stretch) -> Flags:
            label, rows = stretch
            chosen = among(rows["rank"], ranks.get((other.id, label.track), target[:0]))
            _count(other, label, rows[chosen])
            return chosen

        for other in others:
            self._held.move(field.id, partial(goes_to, other), other.id)
        field.records, field.cutting, field.bounds_m = 0, {}, [0.0] * 4
        for label, rows in self._held.stretches(field.id):
            _count(field, label, rows)
        self._surveys.pop(field.id, None)
        self._ground.cache_clear()
        for each in field, *others:
            each.cells = len(self._ground(each.id)[0])
            self.changed.add(each.id)
        if not field.readings:
            self._merge(field, max(others, key=lambda other: other.readings))

    def _describe(self, keepers: dict[int, BoxField], sorting: Sorting, parts: list[int]) -> None:
        """Tells these parts' keepers what the rules say of them, and names their grounds."""
        grounds = dict(enumerate(find_grounds(sorting.fields, sorting.cells)))
        for ground in {grounds[part] for part in parts if part in grounds}:
            years = {part: field for part, field in keepers.items() if grounds.get(part) == ground}
            latest = max(field.visited for field in years.values())
            for part, field in years.items():
                found = sorting.fields[part]
                field.ground = list(ground._replace(id=min(each.id for each in years.values())))
                field.is_past = found.day is None and field.visited < latest
                if part in parts:
                    field.name = "" if found.origin == NameOrigin.FILE else found.name
                    field.origin, field.year = found.origin, found.year
                    field.crop, field.cut = found.crop or "", found.cut or ""
                    field.day = found.day if field.day is None else field.day
                self.changed |= {field.id} & self.fields.keys()


def _agree(field: BoxField, name: str, crop: str, cut: str, day: float | None) -> bool:
    """Whether nothing that is told of some records speaks against their being of this field."""
    words = (field.name, name), (field.crop, crop), (field.cut, cut)
    if any(one and other and one.casefold() != other.casefold() for one, other in words):
        return False
    return day is None or field.day is None or abs(day - field.day) <= PAUSE_DAYS


def _count(field: BoxField, label: StretchLabel, rows: Rows) -> None:
    """Adds rows to a field's counts and bounds."""
    field.records += len(rows)
    if not len(rows := rows.compress(is_cutting(rows))):
        return
    if not field.cutting:
        field.source, (field.lon, field.lat) = label.source, rows[["lon", "lat"]][0].item()
    field.bounds_m = union(field.bounds_m, bounds_of(field, rows))
    field.cutting[label.basis] = field.cutting.get(label.basis, 0) + len(rows)
    if is_plausible_width(width_m := float(rows["width_m"][-1])):
        field.width_m = max(field.width_m or 0, width_m)
