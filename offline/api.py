"""From a harvest to its cleaned records, and from files to maps. See docs/python.md."""

from collections.abc import Iterable, Mapping
from os.path import realpath
from pathlib import Path
from typing import Any

import pandas as pd

from ..stream.errors import InputError
from ..stream.folders import slug
from ..stream.geo import has_position
from ..stream.inputs.read_options import ReadOptions
from ..stream.reasons import Reason
from .batch.one_field import finish_field
from .batch.runner import Batch, find_logs, listed, source_warnings, split_settings
from .batch.workers import Progress, Workers
from .cleaning.settings import CleanSettings, Weighed
from .edits.file import Edit, parse_edits, read_drawn_edits, records_feature
from .edits.matching import unmatched_edits
from .fields import split_fields
from .fields.ground.boundaries import read_boundaries
from .finalizing import run
from .finalizing.job import Job
from .finalizing.maps_folder import sole_use
from .model.field import Field
from .model.harvest import Harvest, numbers
from .outputs.records import CRS, records_table
from .outputs.staging import log_warning
from .outputs.summary import Summary
from .outputs.units import METRIC
from .readers import read
from .readers.sources import Inputs
from .readers.weighbridge import read_weighed, unmatched

Totals = Path | str | Mapping[str, Weighed | tuple[float, float | None] | float] | None


def clean(
    harvest: Harvest | Inputs,
    protocol: str = "auto",
    *,
    boundaries: Path | str | None = None,
    weighed: Totals = None,
    edits: Path | str | None = None,
    standard_moisture_pct: float | None = None,
    year: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Every record of a harvest, in its order, with its field, corrected yield and reason.

    `settings` are the fields of `CleanSettings`. The table's `attrs["fields"]` holds each
    field's summary, and `attrs["warnings"]` those that concern no one field.
    """
    (cleaning,) = split_settings(settings | {"protocol": protocol}, CleanSettings)
    totals, drawn = _totals(weighed), read_drawn_edits(Path(edits)) if edits else []
    if not isinstance(harvest, Harvest):
        harvest = listed(harvest)
        drawn += _marked_by_hand(harvest)
        harvest = read(harvest)
    fields = _parts_together(split_fields(harvest, boundaries, standard_moisture_pct, year))
    warnings = [warning for source in harvest.sources for warning in source_warnings(source)]
    spare = unmatched(totals, [parts[0].name for parts in fields])
    if spare.message and spare.is_error:
        raise InputError(spare.message)
    tables, summaries, record_counts = [], [], []
    for parts in fields:
        for finished in finish_field(parts, cleaning, totals, drawn, Workers().jobs):
            record_counts.append(finished.edits.record_counts)
            tables.append(records_table(finished.cleaned))
            summaries.append(finished.summary(slug(finished.cleaned.field.name), METRIC))
    table = pd.concat(tables)
    table = table.astype(dict.fromkeys(table.select_dtypes(["category"]), "str"))
    sources = {name: place for place, name in enumerate(harvest.records["source"].unique())}
    table = table.sort_values(
        ["source", "record"],
        key=lambda column: column.map(sources) if column.name == "source" else column,
        ignore_index=True,
    )
    warnings += [*filter(None, [spare.message]), *run.idle_settings(cleaning, summaries)]
    warnings += unmatched_edits(drawn, "--edits", record_counts)
    for message in (*warnings, *(failure["error"] for failure in run.empty_fields(summaries))):
        log_warning(message)
    table.attrs = {"crs": CRS, "fields": summaries, "warnings": warnings}
    return table


def finalize(
    inputs: Inputs,
    out: Path | str,
    protocol: str = "auto",
    *,
    format: str = "gpkg",
    units: str = "metric",
    report: bool = True,
    boundaries: Path | str | None = None,
    weighed: Totals = None,
    edits: Path | str | None = None,
    prune: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Summary:
    """Write each field's records and map under `out`, and return what `summary.json` holds.

    `settings` are the fields of `CleanSettings` and of `ReadOptions`. A bad file or field does not
    stop the rest: it is logged and listed under `failed`. If no input can be read, this raises.
    """
    settings = settings | {"protocol": protocol}
    reading, cleaning = split_settings(settings, ReadOptions, CleanSettings)
    job = Job(Path(realpath(out)), reading, cleaning, format, units, report)
    inputs = listed(inputs)
    sources = run.without_results(find_logs(inputs), job.out)
    polygons = read_boundaries(boundaries, reading.crs) if boundaries else None
    totals, drawn = _totals(weighed), read_drawn_edits(Path(edits), reading.crs) if edits else []
    drawn += _marked_by_hand(inputs)
    with sole_use(job.out), Workers(jobs, scheduler) as workers:
        own_edits = run.check_folder(job)
        batch = Batch(workers, job.work, reading, polygons, progress)
        batch.read(sources, stream_flags=report)
        batch.plan()
        batch.require_fields()
        summary = run.run(job, batch, totals, own_edits, drawn, prune)
    for message in (*summary["warnings"], *(failure["error"] for failure in summary["failed"])):
        log_warning(message)
    return summary


def _totals(weighed: Totals) -> Mapping[str, Weighed]:
    if isinstance(weighed, Mapping):
        return {
            name: Weighed(*total) if isinstance(total, Iterable) else Weighed(float(total), None)
            for name, total in weighed.items()
        }
    return read_weighed(Path(weighed)) if weighed else {}


def _marked_by_hand(inputs: list[Any]) -> list[Edit]:
    """In a table that `clean` gave, the user may set a row's `reason` to `by_hand`."""
    features = []
    for table in inputs:
        if isinstance(table, pd.DataFrame) and {"lon", "lat", "reason"} <= {*table.columns}:
            marked = (table["reason"] == Reason.BY_HAND.label) & has_position(table.lon, table.lat)
            if marked.any():
                logged = read(table).records[marked.to_numpy()]
                located = (numbers(logged, name) for name in ("lon", "lat", "time_s"))
                features.append(records_feature("remove", *located, properties={}))
    return parse_edits(features, "the table")


def _parts_together(fields: list[Field]) -> list[list[Field]]:
    """`split_fields` lists a field's other moisture bases after it, as `Home (as logged)`."""
    together: list[list[Field]] = []
    for field in fields:
        if together and field.name == f"{together[-1][0].name} ({field.basis})":
            together[-1].append(field)
        else:
            together.append([field])
    return together
