"""`yieldstream prescribe`."""

from pathlib import Path
from typing import Annotated

import typer

from ..options import Jobs, Out, option, with_settings
from ..running import finish, running

_TERMINALS = "isoxml, deere, agleader, trimble, cnh or fieldview."
_UNITS = "kg/ha, t/ha, L/ha, m3/ha, seeds/ha, seeds/m2, lb/ac, ton/ac, gal/ac or seeds/ac."


@with_settings()
def prescribe(
    maps: Annotated[
        list[Path], typer.Argument(metavar="MAPS...", help="The --out folders of finalize.")
    ],
    out: Out,
    terminal: Annotated[str, option("TERMINAL", _TERMINALS, "--for")],
    product: Annotated[str, option("NAME", "What is applied, as the terminal will show it.")],
    unit: Annotated[str, option("UNIT", _UNITS, "--unit")],
    rates: Annotated[
        str, option("A,B,C", "A rate for each zone, from the lowest yield to the highest.")
    ] = "",
    zones: Annotated[
        int | None, option("N", "Classes of yield, if the last rate is for unstable ground.")
    ] = None,
    replace: Annotated[
        str | None, option("p2o5|k2o", "Put back what the harvests took off.")
    ] = None,
    content_pct: Annotated[
        float | None, option("PCT", "The product's P2O5 or K2O; else rates are of the nutrient.")
    ] = None,
    removal_kg_t: Annotated[
        list[str] | None, option("[CROP=]KG", "The nutrient in a tonne of crop. Repeatable.")
    ] = None,
    min_rate: Annotated[float | None, option("RATE", "The least rate of --replace.")] = None,
    max_rate: Annotated[float | None, option("RATE", "The greatest rate of --replace.")] = None,
    years: Annotated[
        str, option("2023,2024", "The years to use: by default all, or the latest for --replace.")
    ] = "",
    boundaries: Annotated[
        Path | None, option("FILE", "Field outlines to fill. Their holes get nothing.")
    ] = None,
    units: Annotated[
        str | None, option("metric|us", "The page's units; by default those of --unit.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Write a stick of prescriptions for a terminal: by zone, or replacing nutrients."""
    with running() as progress:
        from ...offline.outputs.units import units_for
        from ...offline.prescriptions import run
        from ...offline.prescriptions.report import rate_text

        made = run.prescribe(
            maps,
            out,
            terminal,
            product=product,
            unit=unit,
            rates=rates,
            zones=zones,
            replace=replace,
            content_pct=content_pct,
            removal_kg_t=removal_kg_t or (),
            min_rate=min_rate,
            max_rate=max_rate,
            years=years,
            boundaries=boundaries,
            units=units,
            jobs=jobs,
            progress=progress,
        )
    area = units_for(made["settings"]["units"], None).area
    for field in made["fields"]:
        own = [each["rate"] for each in field["rates"]]
        low, high = rate_text(min(own)), rate_text(max(own))
        span = f"a flat {low}" if field["flat"] else f"{low} to {high}"
        print(f"{field['name']}, {area.text(field['area_ha'])}: {span} {made['unit']}.")
        print(f"  {field['reason']}")
    amount = f"{made['amount']:,.{0 if made['amount'] >= 100 else 1}f} {made['amount_unit']}"
    print(f"To order: {amount} of {made['product']}.")
    finish([out / run.PAGE], made["failed"])
