"""`trial` turns yield logs and a design into `trial.json`, a table of plots and a page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

from ...stream.crops import find_crop
from ...stream.errors import InputError, SettingsError
from ...stream.inputs.read_options import ReadOptions
from ..batch.field import BatchField, FieldMap
from ..batch.keywords import as_list, split_settings
from ..batch.runner import source_warnings
from ..batch.workers import Progress
from ..cleaning.settings import CleanSettings
from ..finalizing.opening import open_batch
from ..finalizing.surveys import version
from ..model.bounds import overlapping, widened
from ..model.choices import one_of
from ..outputs.publishing import log_outcome, publishing
from ..outputs.reports.tables import write_table
from ..outputs.staging import refuse_foreign
from ..outputs.summary import as_json
from ..outputs.units import SYSTEMS, units_for
from ..readers.attributes import read_attributes
from ..readers.sources import Input, Inputs
from .analysis import Findings, Trial, analyse
from .answers import headlines
from .assignment import Locator
from .design import Design, DesignFile, make_design
from .factors import Treatment
from .parts import TrialPart, field_part
from .pooling import group_parts
from .profit import Prices, read_prices
from .report import trial_page

SUMMARY, REPORT, PLOTS = "trial.json", "trial.html", "plots.csv"
_FIELD_REACH_M = 5000.0
"""An earlier field whose middle lies further than this from the design is not opened."""


class _Job(NamedTuple):
    design: Design
    cleaning: CleanSettings
    history: list[FieldMap]


def trial(
    inputs: Inputs,
    out: Path | str,
    *,
    design: Inputs | None = None,
    history: Inputs | None = None,
    factor: str | Sequence[str] = (),
    control: Treatment | Sequence[Treatment] = (),
    crop_price: float | None = None,
    input_price: float | Mapping[str, float] | None = None,
    units: str = "metric",
    report: bool = True,
    boundaries: Path | str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Estimate each treatment's effect and profit, and return what `trial.json` holds.

    `design` is one file or table, or several. Without it, the treatments are a column of the yield
    files themselves. `history` holds earlier harvests, as a folder of maps or as logs. `settings`
    are the fields of `CleanSettings` and of `ReadOptions`. A bad file or field does not stop the
    rest: it is listed under `failed`. If no field lies under the design, this raises.
    """
    out, units = Path(out), one_of(SYSTEMS, units, "units")
    reading, cleaning = split_settings(settings, ReadOptions, CleanSettings)
    refuse_foreign(out, [SUMMARY, PLOTS, REPORT])
    logs, designs = as_list(inputs), [] if design is None else as_list(design)
    layout = _read_design(designs, logs, reading, _values(factor), _values(control))
    prices = read_prices(layout.factors, crop_price, input_price)
    with open_batch(logs, reading, boundaries=boundaries, jobs=jobs, progress=progress) as batch:
        grounds = [field.plan.ground for field in batch.fields if field.plan.ground]
        if not designs and len(set(grounds)) < len(grounds):
            # Treatments are found by position, so one year's would be taken for another's.
            raise InputError("without --design, give only one harvest of each field at a time")
        earlier, failed = [], []
        if history is not None:
            latest = max(field.plan.year or 0 for field in batch.fields)
            earlier, failed = _read_history(history, layout, latest, jobs, progress)
        done = batch.run("Fields analysed", partial(_field_parts, _Job(layout, cleaning, earlier)))
    parts, failed = [part for _, own in done for part in own], [*batch.failed, *failed]
    if not parts:
        errors = [failure["error"] for failure in batch.failed]
        raise InputError("\n".join(errors) or _elsewhere(layout, batch.fields))
    trials = [
        _analysed(own, layout, prices, units, history is not None) for own in group_parts(parts)
    ]
    sources = {name for field, own in done if own for name in field.sources}
    about_logs = [
        text for log in batch.sources if log.name in sources for text in source_warnings(log)
    ]
    summary = _summary(trials, failed, [*layout.warnings, *about_logs, *cleaning.warnings()])
    with publishing(out, "trial", SUMMARY, REPORT) as (stage, finish):
        write_table(stage / PLOTS, pd.concat([p.plot_table for p in parts], ignore_index=True))
        finish(summary, trial_page(summary, trials, layout.factors) if report else None)
    log_outcome(summary)
    return summary


def _field_parts(job: _Job, field: BatchField, threads: int) -> list[TrialPart]:
    """Return a part for each moisture basis of a field, or none if the design misses the field."""
    loaded = field.load()
    locator = Locator(job.design, loaded[0].epsg)
    loaded = [replace(each, treatments=locator.treatments_of(each)) for each in loaded]
    if not any(np.any(each.treatments != -1) for each in loaded):
        return []
    cleaned = field.finish(loaded, job.cleaning, threads)
    return [field_part(each, job.design, locator, job.history) for each in cleaned]


def _analysed(
    parts: list[TrialPart], design: Design, prices: Prices | None, system: str, wants_history: bool
) -> Trial:
    crop, year = parts[0].about["crop"], parts[0].about["year"]
    if prices and system == "us" and not find_crop(crop):
        raise SettingsError("a price per bushel needs the crop: give --crop")
    found = analyse(parts, design.factors, prices, units_for(system, crop))
    found.about["answer"] = headlines(found.findings, design.factors, found.units)
    if wants_history and found.findings.effects and not found.about["history"]:
        found.about["warnings"].append(
            f"The history holds no harvest of this ground from before {year}, so it was not used."
            if year
            else "The history was not used, since this harvest's year is unknown: give --year."
        )
    return found


def _summary(
    trials: list[Trial], failed: list[dict[str, str]], warnings: list[str]
) -> dict[str, Any]:
    answer = [
        line if len(trials) == 1 else f"{each.about['name']}: {line}"
        for each in trials
        for line in each.about["answer"]
    ]
    lists = {
        kind: [{"field": t.about["name"]} | e for t in trials for e in getattr(t.findings, kind)]
        for kind in Findings._fields
    }
    fields = [each.about for each in trials]
    rest = {"fields": fields, "failed": failed, "warnings": warnings, "version": version()}
    return as_json({"answer": answer} | lists | rest)


def _values(given: Any) -> list[Any]:
    return [given] if np.isscalar(given) else list(given)


def _read_design(
    designs: list[Input],
    logs: list[Input],
    reading: ReadOptions,
    factors: list[str],
    controls: list[Treatment],
) -> Design:
    if designs:
        # The options that name columns describe the yield files, and not a separate design.
        options = ReadOptions(crs=reading.crs)
        files = [DesignFile(_title(each), *read_attributes(each, options)) for each in designs]
        return make_design(files, factors, controls)
    try:
        tables, shapes = zip(*(read_attributes(each, reading) for each in logs), strict=True)
        own_columns = DesignFile("", pd.concat(tables), np.concatenate(shapes))
        return make_design([own_columns], factors, controls)
    except (InputError, SettingsError) as error:
        hint = "Without --design, the treatments must be a column of the yield files."
        raise type(error)(f"{error}. {hint}") from None


def _title(design: Input) -> str:
    return "table" if isinstance(design, pd.DataFrame) else Path(design).stem


def _read_history(
    history: Inputs, design: Design, before: int, jobs: int | None, progress: Progress | None
) -> tuple[list[FieldMap], list[dict[str, str]]]:
    """Return the maps near the design from before the latest harvest, and any failures."""
    west, south, east, north = shapely.total_bounds(design.layers[0].shapes)
    around = widened((west, south, east, north), _FIELD_REACH_M)
    with open_batch(history, jobs=jobs, progress=progress) as batch:
        earlier = [field for field in batch.fields if (field.plan.year or before) < before]
        places = np.array([(field.plan.lon, field.plan.lat) * 2 for field in earlier])
        near = [earlier[at] for at in overlapping(around, places)]
        done = batch.run("Earlier harvests read", _maps_of, near) if near else []
    return [each for _, maps in done for each in maps], batch.failed


def _maps_of(field: BatchField, threads: int) -> list[FieldMap]:
    return field.maps(CleanSettings(), threads)


def _elsewhere(design: Design, fields: list[BatchField]) -> str:
    place, plan = design.layers[0].shapes[0].centroid, fields[0].plan
    return (
        f"no record lies under the design: it is at {place.y:.4f}, {place.x:.4f}, and the field "
        f"{plan.name} at {plan.lat:.4f}, {plan.lon:.4f}. Check the files, and the design's CRS"
    )
