"""`yieldstream inspect`: how an input is read, before anything is cleaned."""

import json
from dataclasses import replace
from typing import Annotated, Any

import typer

from ...stream.inputs.read_options import ReadOptions
from ..options import Inputs, option, read_options, with_settings


@with_settings(reading=read_options)
def inspect(
    inputs: Inputs,
    reading: ReadOptions,
    width_m: Annotated[
        float | None, option("M", "The header's width, for a log of flow with none.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what a yield file holds, and which column is read as what."""
    from ...offline.readers.inspection import inspect_inputs

    found = inspect_inputs(inputs, replace(reading, width_m=width_m))
    print(json.dumps(found, indent=2) if as_json else "\n".join(_lines(found)))
    for failure in found["failed"]:
        typer.echo(f"yieldstream: {failure}", err=True)
    if found["failed"]:
        raise typer.Exit(1)


def _lines(found: dict[str, Any]) -> list[str]:
    merged = found["merged_records"]
    median, place = found["median_kg_ha"], f"{found['lon']}, {found['lat']} (lon, lat)"
    standards = " or ".join(f"{pct:g}%" for pct in found["standard_moisture_pct"])
    basis = found["basis"].replace("dry", f"dry at {standards} moisture" if standards else "dry")
    facts = {
        "format": found["format"],
        "records": f"{found['records']:,}"
        + (f" rows, {merged:,} with header sections merged" if merged != found["records"] else ""),
        "damaged": found["damaged"] and f"{found['damaged']:,} lines or stretches were no record",
        "median yield": f"{median:,.0f} kg/ha, {basis}" if median else "none above zero",
        "position": "none" if found["lon"] is None else place,
        "days": " to ".join(found["days"]),
        **{name: _some(found[name]) for name in ("crops", "varieties", "fields", "machines")},
    }
    lines = [f"{name:<14}{fact}" for name, fact in facts.items() if fact]
    for source in found["sources"]:
        skipped = f": passed over, as {source['skipped']}" if source["skipped"] else ""
        lines += ["", source["name"] + skipped]
        for quantity, read in source["columns"].items():
            lines.append(f"  {quantity:<12}{read['column']!r:<28} {read['unit'] or ''}".rstrip())
        lines += [f"  note: {note}" for note in source["notes"]]
        lines += [f"  warning: {warning}" for warning in source["warnings"]]
    return lines


def _some(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
