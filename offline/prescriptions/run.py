"""`prescribe`: from folders of maps to a stick that a terminal reads. See docs/zones.md."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from os.path import realpath
from pathlib import Path
from typing import Any

from ...stream.crops import dried, find_crop
from ...stream.errors import InputError, SettingsError
from ..batch.field import BatchField, FieldMap
from ..batch.keywords import as_list
from ..batch.workers import Failure, Progress
from ..cleaning.settings import CleanSettings
from ..finalizing.opening import open_batch, require_maps
from ..model.choices import one_of
from ..outputs.publishing import log_outcome, publishing
from ..outputs.summary import as_json
from ..outputs.units import SYSTEMS
from ..zoning.grouping import dated, maps_by_ground
from ..zoning.rates import ZoneSettings
from .prescription import Prescription, Target, by_removal, by_zones
from .removal import NUTRIENTS, Replacement
from .report import prescription_page
from .settings import Removal, read_method, read_years
from .stick import COMMAND, write_stick
from .summary import method_summary, order_summary
from .targets import find_targets
from .terminals import TERMINALS, short_names
from .units import rate_unit

PAGE = "prescription.html"
_NO_YEAR = 0
"""Stands for the year of a ground's only harvest, where its log tells none."""
_FEW_FIELDS = 20
"""For no more fields than this, one process is faster than starting several."""


def prescribe(
    maps: Path | str | Sequence[Path | str],
    out: Path | str,
    terminal: str = "isoxml",
    *,
    product: str,
    unit: str,
    rates: Sequence[float] | str = (),
    zones: int | None = None,
    replace: str | None = None,
    content_pct: float | None = None,
    removal_kg_t: Removal = (),
    min_rate: float | None = None,
    max_rate: float | None = None,
    years: Sequence[int] | str = (),
    boundaries: Path | str | None = None,
    units: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write a prescription for each ground of `maps`, and return what `prescription.json` holds.

    `terminal` is the command's `--for`. Give either `rates`, from the lowest zone of yield to the
    highest, or the nutrient to `replace`. The other keywords are the command's options.
    """
    terminal, measure = one_of(TERMINALS, terminal, "terminal"), rate_unit(unit)
    system, asked_years = one_of(SYSTEMS, units or measure.system, "units"), read_years(years)
    method = read_method(
        measure, rates, zones, replace, content_pct, removal_kg_t, min_rate, max_rate
    )
    if not (product := product.strip()):
        raise SettingsError("--product needs a name, which the terminal shows")
    folders = as_list(maps)
    for folder in folders:
        require_maps(Path(folder))
    with open_batch(folders, jobs=jobs, progress=progress) as batch:
        grounds, empty = maps_by_ground(batch.run("Maps read", _at_trade_moisture))
        targets, unmatched = find_targets(grounds, boundaries)
        action, is_large = partial(_prescription, method, asked_years), len(targets) > _FEW_FIELDS
        made = batch.workers.results("Fields prescribed", action, targets, is_large, batch.progress)
    prescriptions = [each for each in made if not isinstance(each, Failure)]
    failed = batch.failed + [
        {"field": target.name, "error": f"field {target.name}: {result.cause}"}
        for target, result in zip(targets, made, strict=True)
        if isinstance(result, Failure)
    ]
    warnings = [*batch.warnings, *empty, *unmatched]
    if not prescriptions:
        causes = [*(failure["error"] for failure in failed), *warnings]
        raise InputError("\n  ".join(["no field can be given a prescription:", *causes[:20]]))
    applied = product
    if isinstance(method, Replacement) and method.content_pct is None:
        applied = NUTRIENTS[method.nutrient]
        warnings.append(
            f"The rates and the order are of pure {applied}, not of {product} as it is spread. "
            f"For those, give its {applied} content with --content-pct."
        )
        product = f"{applied} in {product}" if product.upper() != applied else product
    if isinstance(method, Replacement) and not asked_years:
        warnings += _stale_harvests(prescriptions)

    out = Path(realpath(out))
    names = short_names([each.name for each in prescriptions], applied)
    with publishing(out, COMMAND, "prescription.json", PAGE) as (stage, finish):
        stick = write_stick(out, stage, TERMINALS[terminal], prescriptions, names, product, measure)
        summary = {
            "settings": {"terminal": terminal, "units": system} | method_summary(method),
            "product": product,
            **order_summary(prescriptions, stick.names, measure, system),
            "failed": failed,
            "warnings": [*warnings, *stick.warnings],
        }
        summary = as_json(summary)
        finish(summary, prescription_page(summary, prescriptions, TERMINALS[terminal], measure))
    log_outcome(summary, (text for each in prescriptions for text in each.warnings))
    return summary


def _at_trade_moisture(field: BatchField, threads: int) -> list[FieldMap]:
    """Read a field's map at its crop's trade moisture, for which removal figures are stated."""
    (harvest,) = field.maps(CleanSettings(), threads)
    summary, crop = field.saved.summary, find_crop(harvest.crop)
    stated_pct = {"wet": summary.get("moisture_pct"), "as logged": None}.get(
        harvest.basis, summary["settings"].get("standard_moisture_pct")
    )
    if stated_pct is None or not crop or crop.standard_moisture_pct is None:
        return [harvest]
    yield_kg_ha = dried(harvest.map.yield_kg_ha, stated_pct, crop.standard_moisture_pct)
    return [harvest._replace(map=dataclasses.replace(harvest.map, yield_kg_ha=yield_kg_ha))]


def _prescription(
    method: ZoneSettings | Replacement, years: list[int], target: Target, threads: int
) -> Prescription:
    maps, undated = dated(target.maps)
    if not maps:
        if len(target.maps) > 1 and isinstance(method, Replacement):
            raise InputError("its harvests have no years: finalize each with --year")
        maps, undated = [each._replace(year=_NO_YEAR) for each in target.maps], []
    if isinstance(method, Replacement):
        made = by_removal(target._replace(maps=maps), method, years)
        for area in made.areas:
            method.unit.check(area.rate)
    elif chosen := [each for each in maps if each.year in years or not years]:
        made = by_zones(target._replace(maps=chosen), method)
    else:
        raise InputError("it has no map of the years that were asked for")
    return dataclasses.replace(made, warnings=[*made.warnings, *undated])


def _stale_harvests(prescriptions: Sequence[Prescription]) -> list[str]:
    """Warn of the fields whose latest harvest is older than the farm's."""
    latest = max((year for each in prescriptions for year in each.years), default=None)
    return [
        f"{each.name} has no map of {latest}, so its rates follow the harvest of {each.years[-1]}."
        for each in prescriptions
        if each.years and each.years[-1] != latest
    ]
