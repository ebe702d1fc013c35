"""`zones`: from maps or logs of several years to each ground's zones. See docs/zones.md."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from os.path import realpath
from pathlib import Path
from typing import Any

from ...stream.errors import InputError
from ...stream.inputs.read_options import ReadOptions
from ..batch.field import BatchField, FieldMap
from ..batch.runner import open_batch, split_settings
from ..batch.workers import Progress
from ..cleaning.settings import CleanSettings
from ..fields.ground.grounds import Harvested, name_grounds
from ..model.choices import one_of
from ..outputs.folders import folder_names
from ..outputs.reports.page import write_page
from ..outputs.staging import log_warning, staged, writing_to
from ..outputs.summary import as_json
from ..outputs.units import SYSTEMS
from ..readers.sources import Inputs
from .files import write_expected, write_zones
from .ground import ZoneSettings, study_ground
from .report import ground_page, index_page
from .stack import centres_in_degrees, cut_pixels

COMMAND = "zones"
PAGE = "zones.html"


def zones(
    inputs: Inputs,
    out: Path | str,
    *,
    zones: int | None = None,
    rates: Sequence[float] = (),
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
    rates = tuple(map(float, rates))
    wanted = ZoneSettings((len(rates) or 3) if zones is None else zones, rates)
    units = one_of(SYSTEMS, units, "units")
    reading, cleaning = split_settings(settings, ReadOptions, CleanSettings)
    with open_batch(inputs, reading, boundaries=boundaries, jobs=jobs, progress=progress) as batch:
        done = batch.run("Maps made", partial(BatchField.maps, settings=cleaning))
    grounds, left_out = _by_ground(done)
    if not grounds:
        causes = [*left_out, *(failure["error"] for failure in batch.failed)]
        raise InputError(
            "\n  ".join(["zones need maps of one ground from two years or more:", *causes[:20]])
        )
    doubts = [f"{field.plan.name}: {text}" for field, _ in done for text in field.plan.warnings]
    summary = {
        "settings": {"zones": wanted.count, "rates": rates, "units": units},
        "fields": [],
        "failed": batch.failed,
        "warnings": [*batch.warnings, *doubts, *left_out],
    }
    summary = _write(Path(realpath(out)), grounds, wanted, summary)
    for message in (*summary["warnings"], *(failure["error"] for failure in summary["failed"])):
        log_warning(message)
    return summary


def _by_ground(
    done: list[tuple[BatchField, list[FieldMap]]],
) -> tuple[dict[str, list[FieldMap]], list[str]]:
    """The maps of each ground that has two years, by its name, and why the others are left out."""
    maps, harvested, left_out = [], [], []
    for field, own in done:
        for each in own:
            if each.year is None:
                left_out.append(f"{each.name} has no year: put it in the file's name.")
            elif not each.map.yield_kg_ha.flat[cut_pixels(each.map)].sum() > 0:
                left_out.append(f"{each.name} has an empty map.")
            else:
                name, place = field.plan.ground or each.name, centres_in_degrees(each.map)
                maps.append(each)
                harvested.append(Harvested(name, each.year, each.crop, *place))
    # A field that was cut in two named parts in just one year is still one ground.
    names = name_grounds(harvested)
    single = _of_one_year(names, maps)
    names = name_grounds(
        [
            each._replace(name=name, name_is_provisional=name in single)
            for name, each in zip(names, harvested, strict=True)
        ]
    )
    single = _of_one_year(names, maps)
    grounds: dict[str, list[FieldMap]] = {}
    for name, each in zip(names, maps, strict=True):
        grounds.setdefault(name, []).append(each)
    left_out += [f"{name} has only one year, {grounds[name][0].year}." for name in sorted(single)]
    return {name: grounds[name] for name in sorted(grounds) if name not in single}, left_out


def _of_one_year(grounds: list[str], maps: list[FieldMap]) -> set[str]:
    """`grounds` has the name of each map's ground."""
    pairs = {(name, each.year) for name, each in zip(grounds, maps, strict=True)}
    return {name for name, years in Counter(name for name, _ in pairs).items() if years < 2}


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
        page = ground_page(ground, summary["settings"], notes if lone else [])
        with staged(out / folder, COMMAND, out) as stage:
            write_expected(stage / "expected.tif", ground)
            for file in ("zones.gpkg", "zones.shp") if ground.zones else ():
                write_zones(stage / file, ground)
            write_page(page, PAGE, stage, out / folder, COMMAND)
        summary["fields"].append({"name": name, "folder": folder} | ground.summary())
    summary = as_json(summary)
    with staged(out, COMMAND) as stage:
        (stage / "zones.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        write_page(page if lone else index_page(summary), PAGE, stage, out, COMMAND)
    return summary
