"""Decide from a survey which fields there are, and where each patch of records is listed."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ....stream.arrays import Flags, Floats, Indices, Reasons
from ....stream.crops import find_crop
from ....stream.errors import InputError
from ....stream.fields.naming import Mark, Name, NameOrigin, told_apart
from ....stream.reasons import Reason
from ..groups import numbered, rows_by, total
from .areas import SMALL_FIELD_RECORDS, find_areas
from .boundaries import Boundaries
from .grounds import Harvested, ground_names
from .parts import crops_by_ground, cuts_by_ground, fields_by_name
from .seasons import find_seasons
from .statements import rim_of
from .states import with_trusted_states
from .survey import Label, Patches, State, Survey
from .travel import assign_unharvested
from .years import given_years, with_years, year_warning

_WARNED_SHARE = 0.1
"""A lap around a boundary that is drawn tightly, or a trickle on the road, is less of a field."""


@dataclass(frozen=True)
class FieldPlan:
    name: str
    """Unique in its run."""
    crop: str | None
    year: int | None
    lon: float
    lat: float
    """A place on the field."""
    boundary: Any = None
    """The user's polygon, in degrees."""
    warnings: tuple[str, ...] = ()
    ground: str | None = None
    """The name that every year of this piece of ground shares."""
    cut: str | None = None
    origin: NameOrigin = NameOrigin.LOGGED
    """Where its own name came from. It may still be called after another year of its ground."""
    stem: str = ""
    marks: tuple[Mark, ...] = ()
    """`name` is the `stem`, followed by the values of the marks that tell it from namesakes."""


@dataclass(frozen=True)
class Plan:
    fields: list[FieldPlan]
    field: Indices
    """For each patch, its place in `fields`."""
    set_aside: Reasons


class _Texts(NamedTuple):
    """A text for each patch, numbered without regard to letter case. Number 0 is empty."""

    texts: list[str]
    of: Indices

    @classmethod
    def numbered(cls, texts: list[str], place: Indices, fold: bool = True) -> "_Texts":
        keys = [text.casefold() if fold else text for text in texts]
        spelled = {"": ""}
        for key, text in sorted(set(zip(keys, texts, strict=True))):
            spelled.setdefault(key, text)
        numbers = {key: number for number, key in enumerate(spelled)}
        return cls(list(spelled.values()), np.array([numbers[key] for key in keys])[place])

    def commonest(self, rows: Indices, weights: Floats) -> int:
        words, word = np.unique(self.of[rows], return_inverse=True)
        return words[(np.bincount(word, weights[rows]) * (words > 0)).argmax()]


def plan_fields(
    survey: Survey,
    boundaries: Boundaries | None,
    years: Mapping[str, int] | int | None = None,
    bounded: Collection[str] | None = None,
) -> Plan:
    """Plan the fields of all the surveyed logs, which must have been surveyed with `boundaries`.

    `years` has the user's year by file, as `given_years` makes it, or is one run's `--year`.
    `bounded` are the sources that were given with boundaries; by default, all of them.
    """
    labels, label = survey.labels, survey.patches.label
    words = {
        text: _Texts.numbered([getattr(each, text) for each in labels], label, fold=text != "file")
        for text in Label._fields
    }
    words["name"] = _Texts.numbered([each.cab_name or each.name for each in labels], label)
    words["outline"] = _Texts.numbered(
        [*(boundaries.names if boundaries else ()), ""], survey.patches.boundary, fold=False
    )
    files = words["file"]
    given = years if isinstance(years, Mapping) else given_years(survey, years)
    patches, year_overruled = with_years(survey.patches, files.of, files.texts, given)
    patches = with_trusted_states(patches, files.of)
    is_bounded = np.array([bounded is None or each.source in bounded for each in labels])[label]
    excluded = _outside_boundaries(patches, words, is_bounded & bool(boundaries))
    area = _areas(patches, words, excluded)
    on = area >= 0
    harvested, year = np.full(len(patches), -1), patches.year.copy()
    harvested[on], year[on] = _fields(patches, area, on, words, year_overruled)
    field, set_aside = assign_unharvested(patches, harvested, files.of, excluded)

    plans, harvests, days = [], [], []
    for own in rows_by(field):
        rows = own[on[own]]
        crop, cut = (
            words[text].texts[words[text].commonest(rows, patches.records)]
            for text in ("crop", "cut")
        )
        middle = int(rows[len(rows) // 2])
        own_year = None if np.isnan(year[middle]) else int(year[middle])
        warnings = list(_left_out_warnings(patches[own], set_aside[own]))
        own_files = [files.texts[number] for number in np.unique(files.of[rows])]
        is_given = any(given.get(file) == own_year for file in own_files)
        if not is_given and (warning := year_warning(own_files, own_year)):
            warnings.append(warning)
        name, origin = _own_name(words, rows, patches.records)
        outlines = np.unique(patches.boundary[rows])
        plan = FieldPlan(
            name=name,
            crop=crop or None,
            year=own_year,
            lon=float(patches.lon[middle]),
            lat=float(patches.lat[middle]),
            boundary=boundaries.ground_of(outlines) if boundaries and outlines[0] >= 0 else None,
            warnings=tuple(warnings),
            cut=cut or None,
            origin=origin,
        )
        plans.append(plan)
        harvests.append(
            Harvested(
                name, plan.year, plan.crop, patches.lon[rows], patches.lat[rows], False, origin
            )
        )
        days.append(np.nan_to_num(patches.day[middle]))
    return Plan(_named(plans, harvests, days), field, set_aside)


def _own_name(words: dict[str, _Texts], rows: Indices, weights: Floats) -> tuple[str, NameOrigin]:
    name = words["name"].commonest(rows, weights)
    if (typed := rows[words["cab_name"].of[rows] > 0]).size:
        name = words["name"].commonest(typed, weights)
    named = rows[words["name"].of[rows] == name]
    for text, among, origin in (
        ("stated_name", rows, NameOrigin.STATED),
        ("outline", rows, NameOrigin.STATED),
        ("shown_name", named, NameOrigin.STATED if typed.size else NameOrigin.SHOWN),
        ("name", named, NameOrigin.STATED if typed.size else NameOrigin.LOGGED),
    ):
        if number := words[text].commonest(among, weights):
            return words[text].texts[number], origin
    file = words["file"].texts[words["file"].commonest(rows, weights)]
    return re.sub(r"(?<=.)\.\w{1,8}( \(\d+\))?$", "", file), NameOrigin.FILE


def _named(plans: list[FieldPlan], harvests: list[Harvested], days: list[float]) -> list[FieldPlan]:
    """A field is called after its ground, unless the user gave or saw another name."""
    grounds = ground_names(harvests)
    names = told_apart(
        [
            Name(plan.name)
            if plan.origin > NameOrigin.LOGGED and plan.name != ground.stem
            else ground
            for plan, ground in zip(plans, grounds, strict=True)
        ],
        {kind: [getattr(plan, kind) for plan in plans] for kind in ("year", "crop", "cut")},
        numbered(*np.array([days, [p.lon for p in plans], [p.lat for p in plans]])).tolist(),
        [plan.origin for plan in plans],
    )
    return [
        replace(plan, name=str(name), stem=name.stem, marks=name.marks, ground=str(ground))
        for plan, name, ground in zip(plans, names, grounds, strict=True)
    ]


def _outside_boundaries(patches: Patches, words: dict[str, _Texts], is_bounded: Flags) -> Flags:
    """Outside every polygon: the unstated records of bounded logs, and the rims of the others."""
    placed, inside = patches.state != State.UNPLACED, patches.boundary >= 0
    is_stated = (words["stated_name"].of > 0) | (words["cab_name"].of > 0)
    excluded = placed & ~inside & is_bounded & ~is_stated
    rows = placed & ~excluded
    if inside.any():
        excluded[rows] = rim_of(patches[rows], inside[rows], np.zeros(rows.sum(), np.intp)) >= 0
    return excluded


def _areas(patches: Patches, words: dict[str, _Texts], excluded: Flags) -> Indices:
    """Number the patches by harvested area, or -1. Each of the user's polygons is an area."""
    working, files, stated = patches.state >= State.EMPTY, words["file"], words["stated_name"].of
    if not working.any():
        raise InputError(f"{', '.join(files.texts[1:4])}: no record has a usable position")
    if excluded[working].all():
        raise InputError("no record lies inside the boundaries: check their CRS and their farm")
    working &= ~excluded
    area = np.where(working, patches.boundary, -1)
    if (free := working & (area < 0)).any():
        name = np.where(stated > 0, stated + len(words["name"].texts), words["name"].of)
        found = find_areas(patches[free], files.of[free], name[free])
        area[free] = np.where(found < 0, -1, found + area.max() + 1)
    # A stated field stands, however much it looks like a road.
    unlisted = working & (stated > 0) & (total(stated, area >= 0) == 0)
    area[unlisted] = area.max() + stated[unlisted]
    if (area < 0).all():
        # Nothing but travel: it is still listed, as one field.
        area[np.where(working, patches.records, 0).argmax()] = 0
    return area


def _fields(
    patches: Patches, area: Indices, on: Flags, words: dict[str, _Texts], year_overruled: Flags
) -> tuple[Indices, Floats]:
    """The field and the year of each patch that is `on` a harvested area. Fields count from 0 in
    the order in which they were logged."""
    patches, area, year_overruled = patches[on], numbered(area[on]), year_overruled[on]
    file, name, crop, cut, stated, stated_crop, typed = (
        words[text].of[on]
        for text in ("file", "name", "crop", "cut", "stated_name", "stated_crop", "cab_name")
    )
    known = (find_crop(text) for text in words["crop"].texts)
    is_grain = np.array([each is not None and each.name != "forage" for each in known])
    season, year = find_seasons(patches, area, file, is_grain[crop], year_overruled)
    if (inside := (stated > 0) | (stated_crop > 0)).any():
        nearest = rim_of(patches, inside, numbered(season, name))
        same_crop = (stated_crop[nearest] > 0) | (crop == crop[nearest]) | (crop == 0)
        like = np.where((nearest >= 0) & same_crop, nearest, np.arange(len(patches)))
        stated, stated_crop, crop = stated[like], stated_crop[like], crop[like]
        area = numbered(np.where(stated > 0, area.max() + stated, area))
        season, year = find_seasons(patches, area, file, is_grain[crop], year_overruled)
    crop = crops_by_ground(patches, season, crop, stated_crop > 0)
    cut = cuts_by_ground(patches, season, cut)
    field, part = numbered(season, crop, cut), np.zeros_like(area)
    if (free := (stated == 0) & (patches.boundary < 0)).any():
        columns = area, field, numbered(year, crop, cut), file, name
        part[free] = 1 + fields_by_name(
            patches[free], *(each[free] for each in columns), typed=typed[free] > 0
        )
    field = numbered(np.where(part > 0, -1, field), part)
    logged = np.lexsort((patches.record, file))
    _, first_logged = np.unique(field[logged], return_index=True)
    return numbered(first_logged[field]), year


def _left_out_warnings(patches: Patches, set_aside: Reasons) -> Iterator[str]:
    """Warnings for one field, where many records that look harvested take no part."""
    grain = patches.grain * (patches.state == State.CUTTING)
    least = max(_WARNED_SHARE * grain[set_aside == Reason.KEPT].sum(), SMALL_FIELD_RECORDS)
    for reasons, where, advice in (
        (
            [Reason.OUTSIDE_BOUNDARY],
            "outside every boundary",
            "If they are a field, add its polygon",
        ),
        ([Reason.ROAD, Reason.STRAY], "off every field", "If they are a field, give --boundaries"),
    ):
        rows = np.flatnonzero(np.isin(set_aside, reasons) & (grain > 0))
        if grain[rows].sum() > least:
            middle = rows[len(rows) // 2]
            yield (
                f"{grain[rows].sum():,.0f} records with a yield lie {where}, as at latitude "
                f"{patches.lat[middle]:.5f}, longitude {patches.lon[middle]:.5f}, and are in no "
                f"map. {advice}."
            )
