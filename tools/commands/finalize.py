"""`yieldstream finalize`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...offline.cleaning.settings import CleanSettings
from ...stream.inputs.read_options import ReadOptions
from ..cleaning_options import clean_settings
from ..options import Boundaries, Jobs, Out, option, read_options, with_settings
from ..running import running


@with_settings(cleaning=clean_settings, reading=read_options)
def finalize(
    out: Out,
    cleaning: CleanSettings,
    reading: ReadOptions,
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Journals, yield files, zips or folders of them. With none, the options "
            "apply to the logs that --out already holds.",
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        option("NAME", "auto (default), natale, 3SD, or a level: raw, P0, PP, G1.0L2.5..."),
    ] = None,
    format: Annotated[
        str | None, option("gpkg|csv|shp|parquet", "The records' format; gpkg by default.")
    ] = None,
    units: Annotated[str | None, option("metric|us", "us: bu/ac and acres too.")] = None,
    report: Annotated[
        bool | None, typer.Option(help="Write the HTML reports (default).", show_default=False)
    ] = None,
    weighed: Annotated[
        Path | None, option("FILE", "Weighed loads and field totals, as a CSV or a spreadsheet.")
    ] = None,
    boundaries: Boundaries = None,
    edits: Annotated[
        Path | None, option("FILE", "Polygons whose `action` is remove, keep or field, in any CRS.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Keep only this run's logs and weights.")
    ] = False,
    forget: Annotated[
        list[str] | None, option("NAME", "Take a log or a file of weights out. Repeatable.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, option("URL", "A dask.distributed scheduler.")] = None,
) -> None:
    """Sort a harvest into fields, clean each, and write its records, its map and a report."""
    with running() as progress:
        from ...offline import api

        summary = api.finalize(
            inputs or [],
            out,
            format=format,
            units=units,
            report=report,
            weighed=weighed,
            boundaries=boundaries,
            edits=edits,
            prune=prune,
            forget=forget or (),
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
    print(
        out
        / ("report.html" if summary["settings"]["report"] and summary["fields"] else "summary.json")
    )
    if summary["failed"]:
        raise typer.Exit(1)


def _line(field: Any, system: str) -> str:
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
