"""`zones`: from maps or logs of several years to each ground's zones. See docs/zones.md."""

from collections.abc import Sequence
from functools import partial
from os.path import realpath
from pathlib import Path
from typing import Any

from ...stream.errors import InputError
from ...stream.inputs.read_options import ReadOptions
from ..batch.field import BatchField, FieldMap
from ..batch.keywords import split_settings
from ..batch.workers import Progress
from ..cleaning.settings import CleanSettings
from ..finalizing.opening import open_batch
from ..model.choices import one_of
from ..outputs.publishing import log_outcome, publishing
from ..outputs.reports.page import write_page
from ..outputs.staging import staged, writing_to
from ..outputs.summary import as_json
from ..outputs.units import SYSTEMS
from ..readers.sources import Inputs
from .files import write_expected, write_zones
from .folders import folder_names
from .ground import study_ground
from .grouping import dated, maps_by_ground
from .rates import ZoneSettings, zone_settings
from .report import ground_page, index_page

COMMAND = "zones"
PAGE = "zones.html"


def zones(
    inputs: Inputs,
    out: Path | str,
    *,
    zones: int | None = None,
    rates: Sequence[float] | str = (),
    units: str = "metric",
    boundaries: Path | str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write the zones of each ground with two years or more, and return what `zones.json` holds.

    `inputs` are folders of maps, or anything that `finalize` reads. There are `zones` classes of
    yield: by default three, or one for each of `rates`, which go from the lowest class to the
    highest. `settings` are the fields of `CleanSettings` and of `ReadOptions`.
    """
    wanted = zone_settings(zones, rates)
    units = one_of(SYSTEMS, units, "units")
    reading, cleaning = split_settings(settings, ReadOptions, CleanSettings)
    with open_batch(inputs, reading, boundaries=boundaries, jobs=jobs, progress=progress) as batch:
        done = batch.run("Maps made", partial(BatchField.maps, settings=cleaning))
    grounds, left_out = _grounds_with_years(done)
    if not grounds:
        causes = [*left_out, *(failure["error"] for failure in batch.failed)]
        raise InputError(
            "\n  ".join(["zones need maps of one ground from two years or more:", *causes[:20]])
        )
    summary = {
        "settings": {"zones": wanted.classes, "rates": wanted.rates, "units": units},
        "fields": [],
        "failed": batch.failed,
        "warnings": [*batch.warnings, *left_out],
    }
    summary = _write(Path(realpath(out)), grounds, wanted, summary)
    log_outcome(summary, (text for field in summary["fields"] for text in field["warnings"]))
    return summary


def _grounds_with_years(
    done: list[tuple[BatchField, list[FieldMap]]],
) -> tuple[dict[str, list[FieldMap]], list[str]]:
    """The maps of each ground that has two years, by its name, and why the others are left out."""
    found, left_out = maps_by_ground(done)
    grounds = {}
    for name, own in found.items():
        maps, undated = dated(own)
        left_out += undated
        if len({each.year for each in maps}) > 1:
            grounds[name] = maps
        elif maps:
            left_out.append(f"{name} has only one year, {maps[0].year}.")
    return grounds, left_out


def _write(
    out: Path, grounds: dict[str, list[FieldMap]], wanted: ZoneSettings, summary: dict[str, Any]
) -> dict[str, Any]:
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
    # A lone ground's page is the run's page too, and so says what went wrong in the run.
    lone, page = len(grounds) == 1, ""
    notes = [*(failure["error"] for failure in summary["failed"]), *summary["warnings"]]
    for (name, maps), folder in zip(grounds.items(), folder_names(grounds, out), strict=True):
        ground = study_ground(name, maps, wanted)
        page = ground_page(ground, summary["settings"]["units"], notes if lone else [])
        with staged(out / folder, COMMAND, out) as stage:
            write_expected(stage / "expected.tif", ground)
            for file in ("zones.gpkg", "zones.shp") if ground.zones else ():
                write_zones(stage / file, ground)
            write_page(page, PAGE, stage, out / folder, COMMAND)
        summary["fields"].append({"name": name, "folder": folder} | ground.summary())
    summary = as_json(summary)
    with publishing(out, COMMAND, "zones.json", PAGE) as (_, finish):
        finish(summary, page if lone else index_page(summary))
    return summary
