"""`yieldstream trial`."""

from pathlib import Path
from typing import Annotated

import typer

from ...offline.cleaning.settings import CleanSettings
from ...stream.errors import SettingsError
from ...stream.inputs.read_options import ReadOptions
from ..cleaning_options import clean_settings
from ..options import Boundaries, Inputs, Jobs, Out, option, read_options, with_settings
from ..running import finish, running


@with_settings(cleaning=clean_settings, reading=read_options)
def trial(
    inputs: Inputs,
    out: Out,
    cleaning: CleanSettings,
    reading: ReadOptions,
    design: Annotated[
        list[Path] | None,
        option("FILE", "Polygons or an as-applied log; by default the yield files. Repeatable."),
    ] = None,
    history: Annotated[
        Path | None, option("MAPS", "Earlier harvests of the field, which narrow the intervals.")
    ] = None,
    factor: Annotated[
        list[str] | None, option("COLUMN", "The design's column of treatments. Repeatable.")
    ] = None,
    control: Annotated[
        list[str] | None,
        option("[FACTOR=]VALUE", "What to compare with; by default 'control' or the lowest rate."),
    ] = None,
    crop_price: Annotated[
        float | None, option("PRICE", "Per tonne; per bushel or short ton with --units us.")
    ] = None,
    input_price: Annotated[
        list[str] | None,
        option("[NAME=]PRICE", "Per hectare (or acre): of one unit of a rate, or of a treatment."),
    ] = None,
    units: Annotated[
        str, option("metric|us", "The units of the answer, the report and prices.")
    ] = "metric",
    report: Annotated[bool, typer.Option(help="Write the HTML report.")] = True,
    boundaries: Boundaries = None,
    jobs: Jobs = None,
) -> None:
    """Find whether each treatment of an on-farm trial paid, and how sure that is."""
    with running() as progress:
        from ...offline.outputs.reports.wording import in_units
        from ...offline.outputs.units import units_for
        from ...offline.trials import run
        from ...offline.trials.analysis import Findings
        from ...offline.trials.answers import details, history_sentence

        summary = run.trial(
            inputs,
            out,
            design=design,
            history=history,
            factor=factor or (),
            control=control or (),
            crop_price=crop_price,
            input_price=_prices(input_price or []),
            units=units,
            report=report,
            boundaries=boundaries,
            jobs=jobs,
            progress=progress,
            **vars(reading) | vars(cleaning),
        )
    for field in summary["fields"]:
        name = field["name"]
        own = (
            [each for each in summary[kind] if each["field"] == name] for kind in Findings._fields
        )
        shown = units_for(units.lower(), field["crop"])
        sentences = [
            *field["answer"],
            *([history_sentence(field["history"])] if field["history"] else []),
            *(in_units(text, shown, name) for text in field["warnings"]),
            *details(Findings(*own), shown),
        ]
        print("\n  ".join([f"{name}: {field['plots']} plots", *sentences]))
    finish([out / (run.REPORT if report else run.SUMMARY)], summary["failed"])


def _prices(texts: list[str]) -> dict[str, float]:
    parts = (text.rpartition("=") for text in texts)
    try:
        return {factor: float(price) for factor, _, price in parts}
    except ValueError:
        raise SettingsError(f"--input-price takes [NAME=]NUMBER, not {' '.join(texts)}") from None
