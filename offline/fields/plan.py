"""Decide from a survey which fields there are, and where each patch of records is listed."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from ...stream.errors import InputError
from ...stream.reasons import Reason
from ..field import Flags, Floats, Indices, Reasons
from .boundaries import Boundaries
from .cells import COARSE, FINE, filled, joined
from .grounds import EDGE_CELLS, LINK_CELLS, SMALL_FIELD_RECORDS, find_grounds
from .groups import greatest, mean, numbered, rows_by, total
from .names import named_parts
from .seasons import find_seasons
from .survey import Patches, State, Survey


@dataclass(frozen=True)
class FieldPlan:
    name: str
    """Unique in its run."""
    crop: str | None
    year: int | None


@dataclass(frozen=True)
class Plan:
    fields: list[FieldPlan]
    field: Indices
    """For each patch, its place in `fields`."""
    set_aside: Reasons


class _Words:
    """One text of the labels, numbered without regard to letter case. Number 0 is empty."""

    def __init__(self, texts: list[str], label: Indices) -> None:
        spelled = {text.casefold(): text for text in ["", *reversed(texts)]}
        place = {word: number for number, word in enumerate(spelled)}
        self.texts = list(spelled.values())
        self.of: Indices = np.array([place[text.casefold()] for text in texts])[label]

    def commonest(self, rows: Indices, weights: Floats) -> str:
        words, word = np.unique(self.of[rows], return_inverse=True)
        return self.texts[words[(np.bincount(word, weights[rows]) * (words > 0)).argmax()]]


def plan_fields(survey: Survey, boundaries: Boundaries | None) -> Plan:
    sources, names, crops = (
        _Words(list(texts), survey.patches.label) for texts in zip(*survey.labels, strict=True)
    )
    source = sources.of
    patches = _with_trusted_states(survey.patches, source)
    working = patches.state >= State.EMPTY
    if not working.any():
        raise InputError(f"{', '.join(sources.texts[1:4])}: no record has a usable position")
    ground = np.full(len(patches), -1)
    if boundaries:
        names = _Words([*boundaries.names, ""], patches.boundary)
        ground[working] = patches.boundary[working]
    else:
        ground[working] = find_grounds(patches[working], source[working], names.of[working])
    on = ground >= 0
    if boundaries and not on.any():
        raise InputError("no record lies inside the boundaries: check their CRS and their farm")
    if not on.any():
        # Nothing but travel: it is still listed, as one field.
        on[np.where(working, patches.records, 0).argmax()] = True

    field, year = np.full(len(patches), -1), np.full(len(patches), np.nan)
    harvested, ground = patches[on], numbered(ground[on])
    season, year[on] = _seasons(harvested, ground, source[on], sources.texts)
    crop = _crops(harvested, season, crops.of[on])
    field[on] = numbered(season, crop)
    if not boundaries:
        piece = _pieces(harvested, ground, field[on])
        part = named_parts(harvested, piece, source[on], names.of[on])
        field[on] = _rejoined(harvested, part, ground, numbered(crop, year[on]), names.of[on])

    found = []
    for rows in rows_by(field)[-field.max() - 1 :]:
        from_file = PurePath(sources.commonest(rows, patches.records)).stem
        found.append(
            FieldPlan(
                names.commonest(rows, patches.records) or from_file or "field",
                crops.commonest(rows, patches.records) or None,
                None if np.isnan(year[rows[0]]) else int(year[rows[0]]),
            )
        )
    field, set_aside = _list_the_rest(patches, field, source, boundaries is not None)
    return Plan(_named_apart(found), field, set_aside)


def _with_trusted_states(patches: Patches, source: Indices) -> Patches:
    """Where nearly all of a source's grain came with the header up or at road speed, it is the
    header switch or the speed that is wrong."""
    cutting = total(source, patches.grain * (patches.state == State.CUTTING))
    wrong = cutting < 0.1 * total(source, patches.grain)
    if not (patches.state >= State.EMPTY).any():
        wrong[:] = True
    state = np.where(patches.grain > 0, State.CUTTING, State.EMPTY)
    wrong &= patches.state != State.UNPLACED
    return replace(patches, state=np.where(wrong, state, patches.state))


def _seasons(
    patches: Patches, ground: Indices, source: Indices, sources: list[str]
) -> tuple[Indices, Floats]:
    season, year = np.zeros_like(ground), np.zeros(len(ground))
    for rows in rows_by(ground):
        season[rows], year[rows] = find_seasons(patches[rows], source[rows], sources)
    return numbered(ground, season), year


def _crops(patches: Patches, season: Indices, crop: Indices) -> Indices:
    """A crop that is not told, or is left over for a few records, is that of the ground around."""
    grain = total(numbered(season, crop), patches.grain)
    slip = grain < np.minimum(SMALL_FIELD_RECORDS, 0.02 * greatest(season, grain))
    return filled(np.where(slip | (crop == 0), -1, crop), patches.lon, patches.lat, season)


def _pieces(patches: Patches, ground: Indices, harvest: Indices) -> Indices:
    """Two wheat fields with barley between them share a ground, but do not touch."""
    shared = total(harvest) < total(ground)
    lon, lat, among = patches.lon[shared], patches.lat[shared], harvest[shared]
    found = FINE.pieces(FINE.keys(lon, lat, among), LINK_CELLS)
    found[total(found, patches.grain[shared]) < 3 * SMALL_FIELD_RECORDS] = -1
    piece = np.zeros_like(harvest)
    piece[shared] = filled(found, lon, lat, among)
    return numbered(harvest, piece)


def _rejoined(
    patches: Patches, part: Indices, ground: Indices, harvest: Indices, name: Indices
) -> Indices:
    """A name that goes on across a lane or a stream makes one field of both sides."""
    own_name = (name > 0) & (
        total(numbered(part, name), patches.grain) > total(part, patches.grain) / 2
    )
    lon, lat, among = patches.lon[own_name], patches.lat[own_name], part[own_name]
    near = COARSE.pieces(COARSE.keys(lon, lat, numbered(harvest, name)[own_name]), 1)
    first = np.unique(near, return_index=True)[1][near]
    across = ground[own_name] != ground[own_name][first]
    root = joined(np.arange(part.max() + 1), among[across], among[first][across])
    return numbered(root[part])


def _list_the_rest(
    patches: Patches, field: Indices, source: Indices, bounded: bool
) -> tuple[Indices, Reasons]:
    """Turns and stops go with the field that they lie on. All else is set aside, under the field
    nearest in time or else in space."""
    on, placed = field >= 0, patches.state != State.UNPLACED
    field = field.copy()
    lon, lat = np.nan_to_num(patches.lon), np.nan_to_num(patches.lat)
    for group in (numbered(patches.label, patches.day), source, np.zeros_like(source)):
        if bounded:
            rows = (on | (field < 0)) & (patches.boundary >= 0)
            among = numbered(group, patches.boundary)[rows]
            field[rows] = filled(field[rows], lon[rows], lat[rows], among)
            continue
        keys = FINE.keys(lon, lat, group)
        for states, reach in (
            (patches.state == State.FAST, 1),
            (patches.state > State.FAST, EDGE_CELLS),
        ):
            rows = (field < 0) & states
            if rows.any():
                field[rows] = np.append(field[on], -1)[FINE.nearest(keys[rows], keys[on], reach)]

    set_aside = np.where(placed, Reason.KEPT, Reason.NO_POSITION).astype(np.int8)
    off = placed & (field < 0)
    set_aside[off] = Reason.OUTSIDE_BOUNDARY if bounded else _road_or_stray(patches[off])
    if field.max() == 0:
        return np.zeros_like(field), set_aside
    for order, group in (
        (patches.time_s, source),
        (np.where(np.isnan(patches.day), np.nan, patches.time_s), np.zeros_like(source)),
        (np.where(on | ~placed, patches.record, np.nan), source),
    ):
        field = _filled_in_order(field, on, order, group)
    rows = placed & (on | (field < 0))
    field[rows] = filled(field[rows], lon[rows], lat[rows])
    return field.clip(0), set_aside


def _road_or_stray(patches: Patches) -> Indices:
    """Travel leaves a trail. A stray is a few records by themselves."""
    trail = COARSE.pieces(COARSE.keys(patches.lon, patches.lat), 1)
    moved = (
        np.abs(patches.lon - mean(trail, patches.lon))
        + np.abs(patches.lat - mean(trail, patches.lat))
        > 2e-4
    )
    travel = (total(trail, moved) > 0) & (total(trail, patches.records) >= 10)
    return np.where(travel, Reason.ROAD, Reason.STRAY)


def _filled_in_order(field: Indices, known: Flags, order: Floats, group: Indices) -> Indices:
    table = pd.DataFrame({"order": order, "group": group, "field": field})
    table = table[np.isfinite(order)].sort_values("order", kind="stable")
    missing = table[table["field"] < 0].drop(columns="field")
    found = pd.merge_asof(
        missing, table[known[table.index]], on="order", by="group", direction="nearest"
    )
    field = field.copy()
    field[missing.index] = found["field"].fillna(-1).to_numpy(dtype=np.intp)
    return field


def _named_apart(fields: list[FieldPlan]) -> list[FieldPlan]:
    """Fields of one name are told apart by year, then by crop, then by a number."""
    names = [field.name for field in fields]
    for marks in ([field.year for field in fields], [field.crop for field in fields]):
        kinds = Counter(name for name, _ in set(zip(names, marks, strict=True)))
        names = [
            f"{name} {mark}" if mark and kinds[name] > 1 else name
            for name, mark in zip(names, marks, strict=True)
        ]
    uses, taken, last = Counter(names), set(names), Counter[str]()
    for place, name in enumerate(names):
        while uses[name] > 1 and names[place] in taken:
            last[name] += 1
            names[place] = f"{name} {last[name]}"
        taken.add(names[place])
    return [replace(field, name=name) for field, name in zip(fields, names, strict=True)]
