"""Sorts stretches of track into fields as they come, by their ground, season, crop and name.

As in `finalize`, the ground decides and a name only parts it. A new land that is opened far from
the rest begins as a field of its own, and is merged when the two meet.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from functools import lru_cache
from typing import Protocol

import numpy as np

from ...arrays import Flags
from ...geo import offsets_m
from ...limits import is_plausible_width
from ...reasons import Reason
from .bounds import bounds_meet, bounds_of, by_place, overlap, union, within
from .cells import GROUND, Cells, among, distinct
from .field import LISTED_RECORDS, Field
from .harvests import add_days, differ, is_long_past, is_same_harvest, may_be_one
from .rows import BLOCK_RECORDS, Label, Rows, Stretch, Track, is_cutting, join

LINK_M = 60.0
"""Ground this close is one piece: a waterway or a skipped pass does not part a field."""
_NAMED_LINK_M = 500.0
"""Under one name, so is ground across a lane or a stream, or a land opened further on."""
_TURNING_M = 200.0
"""How far beyond the cut ground a machine that is not cutting still belongs to its field."""
_MAX_BOUNDS_M2 = 25e6
"""A square of 5 km bounds a map's memory. What is cut beyond it starts another field."""
_NEW_HARVEST_CELLS, _RECUT_SHARE = 25, 0.7
"""Grain from 500 m of ground that was mostly cut is no overlap, but the next harvest."""
_NEAR_DEG = 0.1
"""Of latitude: a quick first test, which spares looking at most of a season's fields."""
_MOST_STRAYS = 50
_MINGLED_SHARE, _LEFT_OVER_SHARE = 0.8, 0.3
"""A part is no field of its own if this much of it lies along another, or if it is this small
and its name belongs mostly elsewhere."""


@dataclass
class _Recut:
    """A run of readings that lie mostly on ground that was cut before."""

    first_number: int
    readings: int = 0
    again: int = 0
    cells: set[int] = dataclass_field(default_factory=set)


class Held(Protocol):
    """The fields' records, by the fields' ids."""

    is_open: Callable[[int], bool]
    """Whether a field is not yet finished."""

    def append(self, id: int, stretch: Stretch) -> None: ...
    def stretches(self, id: int) -> Iterator[Stretch]: ...
    def move(self, id: int, chosen: Callable[[Stretch], Flags], into: int) -> None: ...
    def merge(self, id: int, into: int) -> None: ...
    def delete(self, id: int) -> None: ...
    def cut_cells(self, id: int) -> Cells: ...


class Tracker:
    def __init__(
        self, fields: dict[int, Field], held: Held, was_cut: Callable[[Field, Rows], Flags]
    ) -> None:
        """`was_cut` tells which rows lie on ground that a field's map shows as cut."""
        self.fields = fields
        self.changed: set[int] = set()
        """The ids of the fields that have new records."""
        self.visits = max((field.visited for field in self.fields.values()), default=0)
        """How many readings of the crop there have been, in all fields."""
        self._held, self._was_cut = held, was_cut
        self._recut: dict[int, _Recut] = {}
        self._approach: dict[Track, Rows] = {}
        """By machine, its last rows outside any field. They may be the start of a first pass."""
        self._ground = lru_cache(maxsize=8)(lambda id: [held.cut_cells(id)])
        """A field's cut cells, in a list so that they can be replaced."""

    def add(self, stretch: Stretch) -> Iterator[Rows]:
        """Stores the rows that belong to a field, and yields the others."""
        label, rows = stretch
        placed = (rows["live"] != Reason.NO_POSITION) & (rows["live"] != Reason.ROAD)
        if not placed.all():
            yield rows[~placed]
        for own in by_place(rows.compress(placed)):
            if (cutting := is_cutting(own)).any():
                field = self._field_for(label, own.compress(cutting))
                if (before := self._approach.pop(label.track, None)) is not None:
                    own = join([before[within(field, before, _TURNING_M)], own])
                self._append(field, Stretch(label, own))
            elif field := self._turning_in(own):
                self._append(field, Stretch(label, own))
            else:
                yield own.copy()
                own["settled"] = True
                before = self._approach.pop(label.track, own[:0])
                self._approach = dict(list(self._approach.items())[-8:])
                self._approach[label.track] = join([before, own])[-BLOCK_RECORDS:]

    def tidy(self, field: Field) -> Field:
        """For a field that was left: merges what its neighbours show to be no field of its own.
        Returns the field that has its records now."""
        cells = self.ground(field)
        for other in list(self.fields.values()):
            if other is field or not (
                may_be_one(field, other) and bounds_meet(field, other, LINK_M)
            ):
                continue
            others = self.ground(other)
            if not among(GROUND.around(cells, LINK_M), others).any():
                continue
            if self._is_part_of(field, cells, other, others):
                return self.tidy(self._merge(field, other))
            if not self._held.is_open(other.id) and self._is_part_of(other, others, field, cells):
                return self.tidy(self._merge(other, field))
        return field

    def ground(self, field: Field) -> Cells:
        """The cells that were cut, sorted."""
        return self._ground(field.id)[0]

    def covers(self, field: Field, lon: float, lat: float) -> bool:
        """Whether a place is on the field's cut ground."""
        place = np.array([(lon, lat)], [("lon", float), ("lat", float)])
        is_near = abs(lat - field.lat) < _NEAR_DEG and within(field, place, 1.0)[0]
        return bool(is_near and among(GROUND.cell_of(place), self.ground(field))[0])

    def forget_old(self, latest: Field) -> None:
        """Keeps the cache from growing for ever. The latest strays stay, since the field that
        they belong to may yet reach them."""
        finished = [f for f in self.fields.values() if not self._held.is_open(f.id)]
        strays = [f for f in finished if not f.is_listed]
        past = [f for f in finished if is_long_past(f, latest)]
        for field in {f.id: f for f in strays[:-_MOST_STRAYS] + past * latest.is_listed}.values():
            self.remove(field)

    def remove(self, field: Field) -> None:
        self._held.delete(field.id)
        self._forget(field)

    def _field_for(self, label: Label, rows: Rows) -> Field:
        cells = distinct(GROUND.cell_of(rows))
        found = sorted(
            (field for field in self.fields.values() if self._takes(field, label, rows, cells)),
            key=lambda field: (not field.is_listed, -field.visited),
        )
        field = found[0] if found else self._new_field(label, rows)
        for other in found[1:]:
            if not differ(field.name, other.name) and may_be_one(field, other):
                field = self._merge(*sorted((field, other), key=lambda each: each.readings))
        if label.day is None:
            field = self._watch_for_next_harvest(field, label, rows)
        self._note_cutting(field, label, rows, cells)
        return field

    def _takes(self, field: Field, label: Label, rows: Rows, cells: Cells) -> bool:
        if field.is_past or abs(field.lat - rows["lat"][0]) > _NEAR_DEG:
            return False
        if differ(field.crop, label.crop) or differ(field.cut, label.cut):
            return False
        if differ(field.name, label.name) and field.readings >= LISTED_RECORDS:
            return False
        bounds_m = bounds_of(field, rows)
        has_name = bool(label.name) and label.name.casefold() == field.name.casefold()
        if not overlap(field.bounds_m, bounds_m, _NAMED_LINK_M if has_name else LINK_M):
            return False
        west, south, east, north = union(field.bounds_m, bounds_m)
        if (east - west) * (north - south) > _MAX_BOUNDS_M2:
            return False
        ground = self.ground(field)
        if not has_name and not among(GROUND.around(cells, LINK_M), ground).any():
            return False
        return is_same_harvest(field, label.day, lambda: among(cells, ground).mean() > 0.8)

    def _new_field(self, label: Label, rows: Rows) -> Field:
        lon, lat = float(rows["lon"][0]), float(rows["lat"][0])
        self.visits += 1
        field = Field(self.visits, lon, lat, [0.0] * 4, label.source)
        self.fields[field.id] = field
        return field

    def _note_cutting(self, field: Field, label: Label, rows: Rows, cells: Cells) -> None:
        self.visits += len(rows)
        field.visited = self.visits
        field.bounds_m = union(field.bounds_m, bounds_of(field, rows))
        # A name that lasted only a few records was left over from the field before.
        is_named = field.name and field.readings >= LISTED_RECORDS
        field.name = field.name if is_named else label.name or field.name
        field.crop = field.crop or label.crop
        field.cut = field.cut or label.cut
        if is_plausible_width(width_m := float(rows["width_m"][-1])):
            field.width_m = max(field.width_m or 0, width_m)
        field.cutting[label.basis] = field.cutting.get(label.basis, 0) + len(rows)
        add_days(field, [] if label.day is None else [label.day])
        ground = self._ground(field.id)
        new = cells[~among(cells, ground[0])]
        ground[0] = np.sort(np.concatenate([ground[0], new]), kind="stable")  # merges the two
        field.cells = len(ground[0])

    def _watch_for_next_harvest(self, field: Field, label: Label, rows: Rows) -> Field:
        """Without dates, only a full crop on ground that was cut shows that a year has passed."""
        again = self._was_cut(field, rows)
        run = self._recut.pop(field.id, None) or _Recut(int(rows["number"][0]))
        run.readings, run.again = run.readings + len(rows), run.again + int(again.sum())
        run.cells.update(GROUND.cell_of(rows[again]).tolist())
        if run.again < _RECUT_SHARE * run.readings:
            return field
        if len(run.cells) < _NEW_HARVEST_CELLS:
            self._recut[field.id] = run
            return field
        new = self._new_field(label, rows)
        new.cutting, new.records = {label.basis: run.readings - len(rows)}, run.readings - len(rows)

        def is_in_run(stretch: Stretch) -> Flags:
            is_on_track = stretch.label.track == label.track
            return (stretch.rows["number"] >= run.first_number) & is_on_track

        self._held.move(field.id, is_in_run, new.id)
        self._ground.cache_clear()
        field.is_past = True
        self.changed.add(field.id)
        return new

    def _turning_in(self, rows: Rows) -> Field | None:
        near = (
            f
            for f in self.fields.values()
            if self._held.is_open(f.id) and within(f, rows, _TURNING_M).any()
        )
        return max(near, key=lambda field: field.visited, default=None)

    def _append(self, field: Field, stretch: Stretch) -> None:
        self._held.append(field.id, stretch)
        field.records += len(stretch.rows)
        self.changed.add(field.id)

    def _is_part_of(self, field: Field, cells: Cells, other: Field, others: Cells) -> bool:
        """Names that change pass by pass are those of loads. And a field is often begun under
        the name of the one before."""
        if field.cells > other.cells * 1.5:
            return False
        if among(GROUND.around(cells, 20), others).any(axis=1).mean() > _MINGLED_SHARE:
            return True
        return field.readings < _LEFT_OVER_SHARE * (field.readings + other.readings) and any(
            third.name == field.name and third.readings > field.readings and third is not other
            for third in self.fields.values()
            if field.name and third.year == field.year
        )

    def _merge(self, field: Field, into: Field) -> Field:
        east_m, north_m = offsets_m(field.lon, field.lat, into.lon, into.lat)
        moved_m = np.add(field.bounds_m, [east_m, north_m] * 2).tolist()
        into.bounds_m = union(into.bounds_m, moved_m)
        into.name, into.crop = into.name or field.name, into.crop or field.crop
        for basis, count in field.cutting.items():
            into.cutting[basis] = into.cutting.get(basis, 0) + count
        add_days(into, field.days)
        into.records, into.visited = into.records + field.records, max(into.visited, field.visited)
        self._held.merge(field.id, into.id)
        self._forget(field)
        into.cells = len(self.ground(into))
        self.changed.add(into.id)
        return into

    def _forget(self, field: Field) -> None:
        self._ground.cache_clear()
        self.changed.discard(field.id)
        del self.fields[field.id]
