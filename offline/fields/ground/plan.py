"""Plan the fields of some surveyed logs: their names, their records, and what to warn of."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....stream.arrays import Indices, Reasons
from ....stream.fields.areas import SMALL_FIELD_RECORDS
from ....stream.fields.grounds import find_grounds
from ....stream.fields.groups import rows_by
from ....stream.fields.lattice import FINE
from ....stream.fields.naming import Mark, NameOrigin, field_names, ground_names
from ....stream.fields.sorting import Sorting, sort_patches
from ....stream.fields.survey import Patches, State, Survey
from ....stream.fields.years import years_in
from ....stream.reasons import Reason
from .boundaries import Boundaries
from .years import given_years, year_warnings

_WARNED_SHARE = 0.1
"""Warn if more than this share of a field is left out. A lap outside a tight boundary is less."""
_LEFT_OUT = (
    (
        Reason.OUTSIDE_BOUNDARY,
        Reason.OUTSIDE_BOUNDARY,
        "outside every boundary",
        "add its polygon to the boundaries",
    ),
    (Reason.ROAD, Reason.STRAY, "off every field", "outline it in a `field` edit"),
)


@dataclass(frozen=True)
class FieldPlan:
    name: str
    """No other field of the plan has it."""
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
    ground_stem: str = ""
    """`ground` without its marks."""
    day: int | None = None
    """The middle day of the harvest, since 1970."""
    redated: frozenset[str] = frozenset()
    """The files whose records came again under a corrected date."""


@dataclass(frozen=True)
class Plan:
    fields: list[FieldPlan]
    field: Indices
    """For each patch, its place in `fields`."""
    set_aside: Reasons


def plan_fields(
    survey: Survey,
    boundaries: Boundaries | None,
    years: Mapping[str, int] | int | None = None,
    bounded: Collection[str] | None = None,
    runs: Mapping[str, int] | None = None,
) -> Plan:
    """Plan the fields of all the surveyed logs, which must have been surveyed with `boundaries`.

    `years` has the user's year by file, as `given_years` makes it, or is one run's `--year`.
    `bounded` are the sources that were given with boundaries; by default, all of them.
    `runs` has the number of each source's run. Where a log comes again, the later date holds.
    """
    given = years if isinstance(years, Mapping) else given_years(survey, years)
    sorting = sort_patches(survey, boundaries.names if boundaries else (), given, bounded, runs)
    grounds = find_grounds(sorting.fields, sorting.cells)
    of_grounds = ground_names(sorting.fields, grounds)
    names = field_names(sorting.fields, of_grounds)
    patches, plans = survey.patches, []
    for found, name, ground, own in zip(
        sorting.fields, names, of_grounds, rows_by(sorting.field), strict=True
    ):
        rows = own[sorting.harvested[own]]
        files, redated = (
            {survey.labels[label].file for label in set(patches.label[each].tolist())}
            for each in (rows[~sorting.redated[rows]], rows[sorting.redated[rows]])
        )
        has_date = (~np.isnan(patches.year[rows]) & sorting.redated[rows]).any()
        misdated = {file for file in redated if has_date or years_in(file)}
        outlines = patches.boundary[rows]
        boundary = None
        if boundaries and outlines.min() >= 0:
            boundary = boundaries.ground_of(outlines, found.year)
        plan = FieldPlan(
            **found._replace(name=str(name))._asdict(),
            boundary=boundary,
            warnings=(
                *_left_out_warnings(patches, sorting, own),
                *year_warnings(files, misdated, found.year, given),
            ),
            ground=str(ground),
            stem=name.stem,
            marks=name.marks,
            ground_stem=ground.stem,
            redated=frozenset(redated),
        )
        plans.append(plan)
    return Plan(plans, sorting.field, sorting.set_aside)


def _left_out_warnings(patches: Patches, sorting: Sorting, own: Indices) -> Iterator[str]:
    """Warn where many of a field's records look harvested, but take no part in its map."""
    grain, reason = (
        patches.grain[own] * (sorting.state[own] == State.CUTTING),
        sorting.set_aside[own],
    )
    least = max(_WARNED_SHARE * grain[reason == Reason.KEPT].sum(), SMALL_FIELD_RECORDS)
    for one, other, where, advice in _LEFT_OUT if grain[reason != 0].sum() > least else ():
        left_out = ((reason == one) | (reason == other)) & (grain > 0)
        if grain[left_out].sum() > least:
            rows = own[left_out][np.argsort(patches.cell[own[left_out]])]
            lon, lat = FINE.middles(patches.cell[rows[[len(rows) // 2]]])
            yield (
                f"{grain[left_out].sum():,.0f} records with a yield lie {where}, as at latitude "
                f"{lat[0]:.4f}, longitude {lon[0]:.4f}, and are in no map. If they are a field, "
                f"{advice}."
            )
