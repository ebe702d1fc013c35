"""`yieldstream finalize`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...offline.cleaning.settings import AUTO_STEPS, EVERY_MACHINE, CleanSettings
from ...stream.errors import SettingsError
from ...stream.read_options import ReadOptions
from ..options import Boundaries, Inputs, Out, option, read_options, with_settings
from ..progress import show_progress

Number = float | None
Texts = list[str] | None


def clean_settings(
    protocol: Annotated[
        str, option("NAME", "auto (default), natale, 3SD, or a level: raw, P0, PP, G1.0L2.5...")
    ] = "auto",
    min_yield: Annotated[Number, option("KG_HA", "Remove yields up to this.")] = None,
    max_yield: Annotated[Number, option("KG_HA", "Remove yields above this.")] = None,
    delay_s: Annotated[Texts, option("[MACHINE=]S", "Fix the flow delay. Repeatable.")] = None,
    gain: Annotated[
        Texts, option("MACHINE=X", "Fix how much too high a machine reads. Repeatable.")
    ] = None,
    width_m: Annotated[Number, option("M", "The header's full width.")] = None,
    min_speed_m_s: Annotated[Number, option("M_S", "Slower than this is a stop.")] = None,
    max_speed_change_pct: Annotated[
        Number, option("PCT", "The sharpest speed change kept.")
    ] = None,
    max_turn_deg_m: Annotated[Number, option("DEG_M", "The tightest curve kept.")] = None,
    pass_start_s: Annotated[Number, option("S", "Time removed at the start of a pass.")] = None,
    pass_end_s: Annotated[Number, option("S", "Time removed at the end of a pass.")] = None,
    max_overlap_pct: Annotated[Number, option("PCT", "The most overlap that is corrected.")] = None,
    local_radius_m: Annotated[Number, option("M", "The radius of the local rule.")] = None,
    local_iqrs: Annotated[Number, option("N", "The local rule keeps median +- N IQRs.")] = None,
    noise_pct: Annotated[Number, option("PCT", "One record's noise: more smooths more.")] = None,
    skip: Annotated[
        Texts, option("STEP,...", f"Switch off steps of auto: {', '.join(AUTO_STEPS)}.")
    ] = None,
) -> CleanSettings:
    return CleanSettings(
        protocol=protocol,
        min_yield_kg_ha=min_yield,
        max_yield_kg_ha=max_yield,
        delay_s=_by_machine(delay_s, "--delay-s"),
        gain=_by_machine(gain, "--gain"),
        width_m=width_m,
        min_speed_m_s=min_speed_m_s,
        max_speed_change_pct=max_speed_change_pct,
        max_turn_deg_m=max_turn_deg_m,
        pass_start_s=pass_start_s,
        pass_end_s=pass_end_s,
        max_overlap_pct=max_overlap_pct,
        local_radius_m=local_radius_m,
        local_iqrs=local_iqrs,
        noise_pct=noise_pct,
        skip=tuple(",".join(skip or ()).lower().replace(",", " ").split()),
    )


def _by_machine(given: Texts, flag: str) -> dict[str, float]:
    values = {}
    for text in given or ():
        machine, _, number = text.rpartition("=")
        try:
            values[machine.strip() or EVERY_MACHINE] = float(number)
        except ValueError:
            raise SettingsError(f"{flag} takes MACHINE=NUMBER, not {text!r}") from None
    return values


@with_settings(cleaning=clean_settings, reading=read_options)
def finalize(
    inputs: Inputs,
    out: Out,
    cleaning: CleanSettings,
    reading: ReadOptions,
    format: Annotated[
        str, option("gpkg|csv|shp|parquet", "Of the records; gpkg by default.")
    ] = "gpkg",
    units: Annotated[str, option("metric|us", "us: bu/ac and acres too.")] = "metric",
    report: Annotated[bool, typer.Option(help="Write the HTML reports.")] = True,
    weighed: Annotated[
        Path | None, option("FILE", "Weighbridge totals: field,mass_kg,moisture_pct.")
    ] = None,
    boundaries: Boundaries = None,
    jobs: Annotated[int | None, option("N", "Cores to use; all by default.")] = None,
    scheduler: Annotated[str | None, option("URL", "A dask.distributed scheduler.")] = None,
) -> None:
    """Sort a harvest into fields, clean each, and write its records, its map and a report."""
    from ...offline import pipeline

    with show_progress() as progress:
        summary = pipeline.finalize(
            inputs,
            out,
            format=format,
            units=units,
            report=report,
            weighed=weighed,
            boundaries=boundaries,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            **vars(cleaning),
            **vars(reading),
        )
    for field in summary["fields"]:
        print(_line(field, summary["settings"]["units"]))
    print(out / ("report.html" if report else "summary.json"))
    if summary["failed"]:
        raise typer.Exit(1)


def _line(field: dict[str, Any], system: str) -> str:
    from ...offline.units import units_for

    units = units_for(system, field["crop"])
    return (
        f"{field['name']}: kept {field['kept']:,} of {field['records']:,} records, "
        f"{units.area.text(field['area_ha'])}, {units.yields.text(field['mean_kg_ha'])}, "
        f"{units.mass.text(field['mass_kg'])} ({field['basis']})"
    ) + "".join(f"\n  {warning}" for warning in field["warnings"])
