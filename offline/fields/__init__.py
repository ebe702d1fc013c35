"""Sort records into fields: survey each source, plan from the surveys, assemble each field."""

from pathlib import Path

from ...stream.errors import InputError
from ...stream.fields.groups import rows_by
from ..model.field import Field
from ..model.harvest import Harvest
from .assemble import assemble
from .ground.boundaries import read_boundaries
from .ground.plan import plan_fields
from .ground.survey import survey


def split_fields(
    harvest: Harvest,
    boundaries: Path | str | None = None,
    standard_moisture_pct: float | None = None,
    year: int | None = None,
) -> list[Field]:
    """The fields of a harvest that is held in memory. Each record is in exactly one of them."""
    if not len(harvest):
        raise InputError("there are no records to sort into fields")
    polygons = read_boundaries(boundaries) if boundaries else None
    digest, patch = survey(harvest.records, polygons)
    plan = plan_fields(digest, polygons, year)
    fields = []
    for planned, rows in zip(plan.fields, rows_by(plan.field[patch]), strict=True):
        records = harvest.records if len(rows) == len(harvest) else harvest.records.iloc[rows]
        fields += assemble(planned, records, plan.set_aside[patch[rows]], standard_moisture_pct)
    return fields
