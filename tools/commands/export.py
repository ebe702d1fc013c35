"""`yieldstream export`."""

from typing import Annotated

from ..options import Jobs, Out, option, with_settings
from ..running import finish, running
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
    jobs: Jobs = None,
) -> None:
    """Write a folder of maps as the files that farm software imports, or as a table."""
    with running() as progress:
        from ...offline.exports import run

        exported = run.export(
            maps, out, kind, by=by, by_column=by_column, units=units, jobs=jobs, progress=progress
        )
    finish(exported["files"], exported["failed"])
