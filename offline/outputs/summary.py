"""What `summary.json` says about one field."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from ...stream.advice import Advice
from ...stream.corrections.pipeline import UNORDERED
from ...stream.crops import find_crop
from ...stream.reasons import Reason
from ..cleaning.settings import Weighed
from ..model.cleaned import CleanedField, FieldCalibration
from .reports.reconciliation import Reconciliation, harvest_facts
from .units import METRIC, Units

Summary = dict[str, Any]
"""The whole of `summary.json`."""

FEW_RECORDS = 100
LEAST_KEPT_SHARE = 0.6
USUAL_CALIBRATION = 0.15
"""A flow sensor that is off by more than this share wants calibrating."""


class FieldSummary(TypedDict):
    """A field's entry in `summary.json`, as plain JSON. docs/cleaning.md describes the keys."""

    name: str
    folder: str
    ground: str | None
    crop: str | None
    year: int | None
    basis: str
    crs: str
    lon: float
    lat: float
    sources: list[str]
    records: int
    kept: int
    removed: dict[str, int]
    delay_s: dict[str, float]
    gain: dict[str, float]
    area_ha: float
    mean_kg_ha: float | None
    mass_kg: float | None
    mass_standard_error_kg: float | None
    weighed: dict[str, Any] | None
    calibration: FieldCalibration | None
    failure: str | None
    """Why its weighed total could not be used."""
    estimates: dict[str, Any]
    constants: dict[str, float]
    skipped: dict[str, str]
    warnings: list[str]
    advice: list[dict[str, Any]]
    """The warnings that a setting can mend, each with its remedies."""
    moisture_pct: float | None
    harvest_dates: list[str] | None
    reconciliation: Reconciliation | None
    edits: NotRequired[dict[str, Any] | None]
    settings: NotRequired[dict[str, Any]]
    area_ac: NotRequired[float]
    mean_bu_ac: NotRequired[float | None]
    mean_lb_ac: NotRequired[float | None]


def field_summary(
    cleaned: CleanedField,
    folder: str,
    weighed: Weighed | None,
    units: Units,
    more_warnings: Sequence[str] = (),
    failure: str | None = None,
) -> FieldSummary:
    field = cleaned.field
    counts = np.bincount(cleaned.reasons, minlength=len(Reason))
    on = field.set_aside == Reason.KEPT
    warnings = [*filter(None, [failure]), *field.warnings, *cleaned.warnings]
    warnings += [*_warnings(cleaned), *more_warnings]
    summary = FieldSummary(
        name=field.name,
        folder=folder,
        ground=field.ground,
        crop=field.crop,
        year=field.year,
        basis=field.basis,
        crs=f"EPSG:{field.epsg}",
        lon=round(float(np.median(field.numbers("lon")[on])), 6),
        lat=round(float(np.median(field.numbers("lat")[on])), 6),
        sources=sorted(field.records["source"].cat.categories),
        records=len(field.records),
        kept=int(counts[Reason.KEPT]),
        removed={why.label: int(counts[why]) for why in Reason if why and counts[why]},
        delay_s=cleaned.delay_s,
        gain=cleaned.gain,
        area_ha=cleaned.area_ha,
        mean_kg_ha=cleaned.mean_kg_ha,
        mass_kg=cleaned.mass_kg,
        mass_standard_error_kg=cleaned.mass_kg and cleaned.mass_kg * cleaned.mass_error,
        weighed=weighed and weighed._asdict(),
        calibration=cleaned.calibration,
        failure=failure,
        estimates=cleaned.estimates,
        constants=cleaned.constants,
        skipped=cleaned.skipped,
        warnings=warnings,
        advice=[warning.as_json() for warning in warnings if isinstance(warning, Advice)],
        **harvest_facts(cleaned),
    )
    if cause := nothing_kept(summary):
        summary["warnings"].insert(0, cause)
    if units != METRIC:
        summary["area_ac"] = units.area(cleaned.area_ha)
        key = "mean_bu_ac" if units.yields.name == "bu/ac" else "mean_lb_ac"
        summary[key] = units.yields(cleaned.mean_kg_ha)
    return as_json(summary)


def as_json(value: Any) -> Any:
    """The value as plain JSON, with null for a number that is not finite."""
    return json.loads(json.dumps(value, default=dict), parse_constant=lambda _: None)


def nothing_kept(field: Mapping[str, Any]) -> str | None:
    """Why a field has no map, if it has none."""
    if field["kept"]:
        return None
    commonest = max(field["removed"], key=field["removed"].get)
    cause = f"No record was kept, so the map is empty. The commonest reason: {commonest}."
    if commonest in (Reason.BELOW_MINIMUM.label, Reason.ABOVE_MAXIMUM.label):
        cause += " Check the yield's unit."
    return cause


def _warnings(cleaned: CleanedField) -> Iterator[str]:
    """The warnings that the result itself calls for. Each gives the cause and what to do."""
    field = cleaned.field
    kept = int((cleaned.reasons == Reason.KEPT).sum())
    counted = (field.set_aside == Reason.KEPT) & (cleaned.reasons != Reason.DUPLICATE)
    with_grain = int((counted & (field.raw_kg_ha > 0)).sum())
    if 0 < kept < LEAST_KEPT_SHARE * with_grain:
        yield (
            f"Only {kept / with_grain:.0%} of the records with a yield were kept: "
            "look at them by reason in the review, and keep those that are sound."
        )
    elif 0 < kept < FEW_RECORDS:
        yield f"The map rests on few records ({kept}): check that the whole log was given."
    if (decimals := field.coarse_decimals) is not None:
        yield (
            f"The positions are rounded to {decimals} decimals of a degree, about "
            f"{111_000 / 10**decimals:,.0f} m, which hides the passes: export them with 6 or more."
        )
    elif kept >= FEW_RECORDS and UNORDERED in cleaned.skipped.values():
        yield "The rows are not in the order driven, so only outliers were removed: add the time."
    crop = find_crop(field.crop)
    if crop and (cleaned.mean_kg_ha or 0) > crop.max_kg_ha:
        yield f"The mean is more than {crop.name} can give: check the yield's unit."
    for machine, gain in cleaned.gain.items():
        # A gain that the user set, or that loads gave, has been checked already.
        is_estimated = "gain" in cleaned.estimates.get("machines", {}).get(machine, {})
        is_weighed = cleaned.calibration and machine in cleaned.calibration["machines"]
        is_doubtful = (is_estimated or cleaned.protocol != "auto") and not is_weighed
        if is_doubtful and abs(gain - 1) > USUAL_CALIBRATION:
            side = "high" if gain > 1 else "low"
            yield f"Machine {machine} reads {abs(gain - 1):.0%} too {side}: check its calibration."
    factor = cleaned.estimates.get("weighbridge_factor", 1)
    if abs(factor - 1) > USUAL_CALIBRATION:
        yield f"The weighbridge total is {factor:.3g} times the monitor's: check both."
