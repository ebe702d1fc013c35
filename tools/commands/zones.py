"""`yieldstream zones`."""

from pathlib import Path
from typing import Annotated

import typer

from ...offline.cleaning.settings import CleanSettings
from ...stream.inputs.read_options import ReadOptions
from ..cleaning_options import clean_settings
from ..options import Boundaries, Jobs, Out, option, read_options, with_settings
from ..running import finish, running


@with_settings(cleaning=clean_settings, reading=read_options)
def zones(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Folders of maps, or the logs of several years."),
    ],
    out: Out,
    cleaning: CleanSettings,
    reading: ReadOptions,
    zones: Annotated[
        int | None,
        option("N", "Classes of yield, 2 to 7; by default 3, or one for each rate.", "--zones"),
    ] = None,
    rates: Annotated[
        str, option("A,B,C", "A prescription's rates, from the lowest yield to the highest.")
    ] = "",
    units: Annotated[str, option("metric|us", "us: the report in bu/ac and acres.")] = "metric",
    boundaries: Boundaries = None,
    jobs: Jobs = None,
) -> None:
    """Draw management zones from several years of a field, where its pattern repeats."""
    with running() as progress:
        from ...offline.outputs.units import units_for
        from ...offline.zoning import run

        found = run.zones(
            inputs,
            out,
            zones=zones,
            rates=rates,
            units=units,
            boundaries=boundaries,
            jobs=jobs,
            progress=progress,
            **vars(reading) | vars(cleaning),
        )
    area = units_for(found["settings"]["units"], None).area
    for field in found["fields"]:
        print(f"{field['name']}, {len(field['years'])} years. {field['verdict']}")
        for zone in field["zones"]:
            rate = "" if zone["rate"] is None else f", rate {zone['rate']:g}"
            share = f"{zone['expected']:.0%} of the mean"
            print(f"  {zone['name']}: {area.text(zone['area_ha'])}, {share}{rate}")
    finish([out / run.PAGE], found["failed"])
