"""`yieldstream export`."""

from typing import Annotated

import typer

from ...offline.batch.startup import tune_process
from ..options import Out, option, with_settings
from ..progress import show_progress
from .review import Maps


@with_settings()
def export(
    maps: Maps,
    kind: Annotated[
        str, option("KIND", "points, grid, agleader (text) or table (the fields' totals).", "--as")
    ],
    out: Out,
    by: Annotated[
        str | None, option("COLUMN|FILE", "Split the table by variety, load, machine or polygons.")
    ] = None,
    by_column: Annotated[
        str | None, option("NAME", "The attribute that labels the polygons of --by.")
    ] = None,
    units: Annotated[str, option("metric|us", "us: bu/ac, acres, mph and feet.")] = "metric",
    jobs: Annotated[int | None, option("N", "Cores to use; all by default.")] = None,
) -> None:
    """Write a folder of maps as the files that farm software imports, or as a table."""
    tune_process()
    from ...offline.exports import run

    with show_progress() as progress:
        exported = run.export(
            maps, out, kind, by=by, by_column=by_column, units=units, jobs=jobs, progress=progress
        )
    for path in exported["files"]:
        print(path)
    if exported["failed"]:
        raise typer.Exit(1)
