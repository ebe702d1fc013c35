"""`yieldstream finalize`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...offline.batch.startup import tune_process
from ...offline.cleaning.settings import CleanSettings
from ...stream.inputs.read_options import ReadOptions
from ..cleaning_options import clean_settings
from ..options import Boundaries, Inputs, Out, option, read_options, with_settings
from ..progress import show_progress


@with_settings(cleaning=clean_settings, reading=read_options)
def finalize(
    inputs: Inputs,
    out: Out,
    cleaning: CleanSettings,
    reading: ReadOptions,
    protocol: Annotated[
        str, option("NAME", "auto (default), natale, 3SD, or a level: raw, P0, PP, G1.0L2.5...")
    ] = "auto",
    format: Annotated[
        str, option("gpkg|csv|shp|parquet", "Of the records; gpkg by default.")
    ] = "gpkg",
    units: Annotated[str, option("metric|us", "us: bu/ac and acres too.")] = "metric",
    report: Annotated[bool, typer.Option(help="Write the HTML reports.")] = True,
    weighed: Annotated[
        Path | None, option("FILE", "Weighbridge totals: field,mass_kg,moisture_pct.")
    ] = None,
    boundaries: Boundaries = None,
    edits: Annotated[
        Path | None, option("FILE", "Polygons whose `action` is remove or keep, in any CRS.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the earlier fields that are not in this run.")
    ] = False,
    jobs: Annotated[int | None, option("N", "Cores to use; all by default.")] = None,
    scheduler: Annotated[str | None, option("URL", "A dask.distributed scheduler.")] = None,
) -> None:
    """Sort a harvest into fields, clean each, and write its records, its map and a report."""
    tune_process()
    from ...offline import api

    with show_progress() as progress:
        summary = api.finalize(
            inputs,
            out,
            format=format,
            units=units,
            report=report,
            weighed=weighed,
            boundaries=boundaries,
            edits=edits,
            prune=prune,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            **vars(reading) | vars(cleaning) | {"protocol": protocol},
        )
    for field in summary["fields"]:
        if field["folder"] not in summary["earlier_fields"]:
            print(_line(field, summary["settings"]["units"]))
    if earlier := len(summary["earlier_fields"]):
        print(f"From earlier runs, the folder also holds {earlier} field{'s' * (earlier > 1)}.")
    print(out / ("report.html" if report else "summary.json"))
    if summary["failed"]:
        raise typer.Exit(1)


def _line(field: dict[str, Any], system: str) -> str:
    from ...offline.outputs.reports.attention import distinct_records
    from ...offline.outputs.reports.wording import in_units
    from ...offline.outputs.summary import nothing_kept
    from ...offline.outputs.units import units_for

    units = units_for(system, field["crop"])
    line = f"{field['name']}: kept {field['kept']:,} of {distinct_records(field):,} records"
    if field["kept"]:
        line += (
            f", {units.area.text(field['area_ha'])}, {units.yields.text(field['mean_kg_ha'])}, "
            f"{units.mass.text(field['mass_kg'])} ({field['basis']})"
        )
    # An empty map is told among the failures.
    warnings = (text for text in field["warnings"] if text != nothing_kept(field))
    return "\n  ".join([line, *(in_units(text, units, field["name"]) for text in warnings)])
