"""Decide from a survey which fields there are, and where each patch of records is listed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....stream.arrays import Flags, Floats, Indices, Reasons
from ....stream.crops import find_crop
from ....stream.errors import InputError
from ....stream.reasons import Reason
from ..groups import numbered, rows_by
from .areas import SMALL_FIELD_RECORDS, find_areas
from .boundaries import Boundaries
from .grounds import Harvested, name_grounds, unique_names
from .parts import crops_by_ground, cuts_by_ground, fields_by_name
from .seasons import find_seasons
from .states import with_trusted_states
from .survey import Label, Patches, State, Survey
from .travel import assign_unharvested
from .years import with_years, year_warning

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


@dataclass(frozen=True)
class Plan:
    fields: list[FieldPlan]
    field: Indices
    """For each patch, its place in `fields`."""
    set_aside: Reasons


class _LabelTexts:
    """One text of the labels, numbered without regard to letter case. Number 0 is empty."""

    def __init__(self, texts: list[str], label: Indices) -> None:
        spelled: dict[str, str] = {}
        for text in sorted({"", *texts}):
            spelled.setdefault(text.casefold(), text)
        place = {word: number for number, word in enumerate(spelled)}
        self.texts = list(spelled.values())
        self.of: Indices = np.array([place[text.casefold()] for text in texts])[label]

    def commonest(self, rows: Indices, weights: Floats) -> str:
        words, word = np.unique(self.of[rows], return_inverse=True)
        return self.texts[words[(np.bincount(word, weights[rows]) * (words > 0)).argmax()]]


def plan_fields(survey: Survey, boundaries: Boundaries | None, year: int | None = None) -> Plan:
    """`year` is the user's, for logs whose clock is wrong or missing."""
    words = {
        text: _LabelTexts([getattr(label, text) for label in survey.labels], survey.patches.label)
        for text in Label._fields
    }
    if boundaries:
        words["name"] = _LabelTexts([*boundaries.names, ""], survey.patches.boundary)
    files = words["file"]
    patches, year_overruled = with_years(survey.patches, files.of, files.texts, year)
    patches = with_trusted_states(patches, files.of)
    area = _areas(patches, files, words["name"], bounded=boundaries is not None)
    on = area >= 0
    harvested, years = np.full(len(patches), -1), patches.year.copy()
    harvested[on], years[on] = _fields(patches, area, on, words, year_overruled, bool(boundaries))
    field, set_aside = assign_unharvested(patches, harvested, files.of, boundaries is not None)

    plans, harvests, cuts, days = [], [], [], []
    for listed in rows_by(field):
        rows = listed[on[listed]]
        name, file, crop, cut = (
            words[text].commonest(rows, patches.records) for text in ("name", "file", "crop", "cut")
        )
        middle = int(rows[len(rows) // 2])
        own_year = None if np.isnan(years[middle]) else int(years[middle])
        warnings = list(_left_out_warnings(patches[listed], set_aside[listed]))
        own_files = [files.texts[number] for number in np.unique(files.of[rows])]
        if own_year != year and (warning := year_warning(own_files, own_year)):
            warnings.append(warning)
        plan = FieldPlan(
            name=name or re.sub(r"(?<=.)\.\w{1,8}( \(\d+\))?$", "", file),
            crop=crop or None,
            year=own_year,
            lon=float(patches.lon[middle]),
            lat=float(patches.lat[middle]),
            boundary=boundaries.ground_of(patches.boundary[middle]) if boundaries else None,
            warnings=tuple(warnings),
        )
        plans.append(plan)
        place = patches.lon[rows], patches.lat[rows]
        harvests.append(
            Harvested(plan.name, plan.year, plan.crop, *place, name_is_provisional=not name)
        )
        cuts.append(cut)
        days.append(np.nan_to_num(patches.day[middle]))
    grounds = [plan.name for plan in plans] if boundaries else name_grounds(harvests)
    marks = [plan.year for plan in plans], [plan.crop for plan in plans], cuts
    order = numbered(*np.array([days, [p.lon for p in plans], [p.lat for p in plans]])).tolist()
    named = zip(plans, unique_names(grounds, marks, order), grounds, strict=True)
    return Plan(
        [replace(p, name=name, ground=ground) for p, name, ground in named], field, set_aside
    )


def _areas(patches: Patches, files: _LabelTexts, names: _LabelTexts, bounded: bool) -> Indices:
    working = patches.state >= State.EMPTY
    if not working.any():
        raise InputError(f"{', '.join(files.texts[1:4])}: no record has a usable position")
    if bounded:
        if (patches.boundary[working] < 0).all():
            raise InputError("no record lies inside the boundaries: check their CRS and their farm")
        return np.where(working, patches.boundary, -1)
    area = np.full(len(patches), -1)
    area[working] = find_areas(patches[working], files.of[working], names.of[working])
    if (area < 0).all():
        # Nothing but travel: it is still listed, as one field.
        area[np.where(working, patches.records, 0).argmax()] = 0
    return area


def _fields(
    patches: Patches,
    area: Indices,
    on: Flags,
    words: dict[str, _LabelTexts],
    year_overruled: Flags,
    bounded: bool,
) -> tuple[Indices, Floats]:
    """The field and the year of each patch that is `on` a harvested area. Fields count from 0 in
    the order in which they were logged."""
    patches, area = patches[on], numbered(area[on])
    file, name, crop, cut = (words[text].of[on] for text in ("file", "name", "crop", "cut"))
    known = (find_crop(text) for text in words["crop"].texts)
    is_grain = np.array([each is not None and each.name != "forage" for each in known])
    season, year = find_seasons(patches, area, file, is_grain[crop], year_overruled[on])
    crop, cut = crops_by_ground(patches, season, crop), cuts_by_ground(patches, season, cut)
    field = numbered(season, crop, cut)
    if not bounded:
        field = fields_by_name(patches, area, field, numbered(year, crop, cut), file, name)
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
