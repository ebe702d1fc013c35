"""`clean`: the steps of `finalize` on a harvest that is held in memory, with nothing stored."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..stream.arrays import Indices
from ..stream.corrections.gains.calibration_loads import Load
from ..stream.errors import InputError
from ..stream.folders import slug
from .batch.one_field import apply_weights, clean_parts
from .batch.runner import source_warnings
from .batch.workers import Workers
from .cleaning.calibration.evidence import measure, needs_measuring, outline
from .cleaning.calibration.season import season_calibration
from .cleaning.settings import CleanSettings
from .cleaning.weighed import check_totals
from .edits.fields import NO_YEAR, with_field_edits
from .edits.file import Edit
from .edits.matching import unmatched_edits
from .fields import split_fields
from .fields.ground.plan import plan_fields
from .fields.ground.survey import survey
from .finalizing.overview import field_failures, idle_settings
from .model.field import Field
from .model.harvest import Harvest
from .outputs.publishing import log_outcome
from .outputs.records import CRS, records_table
from .outputs.units import METRIC
from .readers.weighbridge import Weights


def cleaned_table(
    harvest: Harvest,
    settings: CleanSettings,
    boundaries: Path | str | None,
    weights: Weights,
    edits: Sequence[Edit],
    standard_moisture_pct: float | None,
    year: int | None,
) -> pd.DataFrame:
    years = _harvest_years(harvest, year) if any(e.stated and e.year for e in edits) else NO_YEAR
    bushel_kg = {source.name: source.assumed_bushel_kg for source in harvest.sources}
    records, stated = with_field_edits(harvest.records, edits, years, bushel_kg)
    parts = split_fields(replace(harvest, records=records), boundaries, standard_moisture_pct, year)
    fields: dict[str, list[Field]] = {}
    for part in parts:
        fields.setdefault(part.part_of or part.name, []).append(part)
    wholes = [(name, own[0].year) for name, own in fields.items()]
    check = check_totals(weights.totals, wholes, [(part.name, part.year) for part in parts])
    if check.message and check.is_error:
        raise InputError(check.message)

    threads = Workers().jobs
    cleaned = {name: clean_parts(own, settings, edits, threads) for name, own in fields.items()}
    from_cab = [Load.from_json(row) for source in harvest.sources for row in source.loads]
    loads = Weights([], from_cab).updated(weights).loads
    evidence = {name: outline(own) for name, own in fields.items()} if loads else {}
    for name in [name for name, own in evidence.items() if needs_measuring(own, loads)]:
        evidence[name] = measure([part.cleaned for part in cleaned[name]], loads)
    season = season_calibration(evidence, loads)
    finished = [
        part
        for name, own in cleaned.items()
        for part in apply_weights(own, check.usable, season.fields.get(name))
    ]
    if unscaled := [f"field {p.cleaned.field.name}: {p.failure}" for p in finished if p.failure]:
        raise InputError("\n".join(unscaled))

    summaries = [part.summary(slug(part.cleaned.field.name), METRIC) for part in finished]
    found = [stated, *(part.edits.record_counts for part in finished)]
    warnings = [
        *(warning for source in harvest.sources for warning in source_warnings(source)),
        *filter(None, [check.message]),
        *season.warnings,
        *idle_settings(settings, summaries),
        *unmatched_edits(edits, "--edits", found),
    ]
    log_outcome({"warnings": warnings, "failed": field_failures(summaries)})
    table = _in_harvest_order([records_table(part.cleaned) for part in finished], harvest)
    table.attrs = {"crs": CRS, "fields": summaries, "warnings": warnings}
    return table


def _harvest_years(harvest: Harvest, given_year: int | None) -> Indices:
    """The year of each record's field, as it is found without any edit."""
    surveyed, patch = survey(harvest.records, None)
    plan = plan_fields(surveyed, None, given_year)
    return np.array([field.year or NO_YEAR for field in plan.fields])[plan.field[patch]]


def _in_harvest_order(tables: list[pd.DataFrame], harvest: Harvest) -> pd.DataFrame:
    table = pd.concat(tables)
    table = table.astype(dict.fromkeys(table.select_dtypes(["category"]), "str"))
    sources = {name: place for place, name in enumerate(harvest.records["source"].unique())}
    return table.sort_values(
        ["source", "record"],
        key=lambda column: column.map(sources) if column.name == "source" else column,
        ignore_index=True,
    )
