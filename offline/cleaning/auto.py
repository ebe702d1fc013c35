"""The default protocol: correct what has a known cause, judge what is left, and draw the map."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from ...stream.arrays import Reasons, compact
from ...stream.corrections.corrected import Corrected
from ...stream.corrections.log import COLUMNS, Log
from ...stream.corrections.pipeline import correct
from ...stream.corrections.removal import mark
from ...stream.corrections.settings import Thresholds
from ...stream.reasons import Reason
from ...stream.threads import allowing, side_by_side
from ..mapping.drawing import Ground, draw_map, lay_ground
from ..mapping.plain import harvested_ground, logged_shares, reaching_in
from ..memory import release_memory
from ..model.cleaned import CleanedField
from ..model.dates import days_since_1970
from ..model.field import Field
from ..model.grid import YieldMap, field_grid
from .outliers import judge_outliers
from .settings import CleanSettings

_LEAST_DECIMALS = 4
"""Degrees with fewer decimals than this, 100 m or coarser, give no map and no area."""


def clean_auto(field: Field, settings: CleanSettings, threads: int = 1) -> CleanedField:
    """Run the table of corrections, judge the outliers, lay out the ground cut, and map it."""
    log, set_aside = _as_log(field), field.unusable()
    if field.coarse_decimals in range(_LEAST_DECIMALS):
        mark(set_aside, {Reason.NO_POSITION: np.ones(len(log), bool)})
    release_memory(len(log))
    # These stay out of the yields, but the ground that they cut inside the boundary counts.
    beyond = reaching_in(field)
    with allowing(threads):
        reasons, corrected = correct(log, settings, np.where(beyond, np.int8(0), set_aside))
        reasons[beyond] = Reason.OUTSIDE_BOUNDARY
        unmapped = _unmapped(field, reasons)
        if corrected is None:
            return unmapped
        release_memory(len(log))
        ground, verdicts = side_by_side(
            partial(_ground, unmapped, corrected, settings),
            partial(judge_outliers, corrected, settings),
        )
    reasons[corrected.track.record] = verdicts.reasons
    reasons[beyond] = Reason.OUTSIDE_BOUNDARY
    described = _described(
        unmapped, corrected, verdicts.thresholds | ground.gaps.thresholds, ground.gaps.warnings
    )
    release_memory(len(log))
    return _mapped(described, corrected, ground, settings, threads, reasons)


def _unmapped(field: Field, reasons: Reasons) -> CleanedField:
    """The field with its yields as logged and an empty map."""
    return CleanedField(
        field=field,
        protocol="auto",
        yield_kg_ha=field.raw_kg_ha,
        reasons=reasons,
        map=YieldMap.empty(field_grid(field)),
        area_ha=0.0,
        mean_kg_ha=None,
        delay_s=dict.fromkeys(field.machines[1], 0.0),
        gain=dict.fromkeys(field.machines[1], 1.0),
    )


def _ground(unmapped: CleanedField, corrected: Corrected, settings: CleanSettings) -> Ground:
    field, known = unmapped.field, None
    if not corrected.track.in_order:
        # The steps between unordered records say nothing of the ground that they stand for.
        known = harvested_ground(field, logged_shares(field), unmapped.reasons == 0)[0]
    return lay_ground(corrected, unmapped.map.grid, field.boundary, settings.fill_gaps, known)


def _as_log(field: Field) -> Log:
    columns = {name: field.numbers(name) for name in COLUMNS if name in field.records}
    if "date" in field.records:
        dates = field.records["date"].cat
        columns["day"] = np.append(days_since_1970(dates.categories), np.nan)[dates.codes]
    if field.treatments is not None:
        columns["treatment"] = field.treatments.astype(np.float64)
    coarse = field.coarse_decimals is not None
    return Log(field.x_m, field.y_m, field.raw_kg_ha, *field.machines, columns, field.crop, coarse)


def _described(
    cleaned: CleanedField, corrected: Corrected, thresholds: Thresholds, warnings: tuple[str, ...]
) -> CleanedField:
    """Add what the corrections found to the result, in the order of the field's records."""
    track, names = corrected.track, list(cleaned.delay_s)

    def per_record(values: np.ndarray, elsewhere: Any) -> Any:
        placed = np.full(len(cleaned.reasons), elsewhere, values.dtype)
        placed[track.record] = values
        return placed

    machines = {
        names[machine]: {"delay": own} for machine, own in corrected.delays.evidence.items()
    }
    for machine, days in corrected.gains.by_day.items():
        own = machines.setdefault(names[machine], {})
        own["gain"] = corrected.gains.by_machine[machine].item()
        own |= {"gain_by_day": days} if len(days) > 1 else {}
    described = dataclasses.replace(
        cleaned,
        yield_kg_ha=per_record(corrected.yield_kg_ha, cleaned.field.raw_kg_ha),
        delay_s=dict(zip(names, corrected.delays.delay_s.tolist(), strict=True)),
        gain=dict(zip(names, corrected.gains.by_machine.tolist(), strict=True)),
        estimates={"machines": machines} if machines else {},
        skipped=corrected.skipped,
        warnings=corrected.warnings + warnings,
        passes=per_record(corrected.passes.astype(np.int32), 0),
        record_gain=compact(per_record(corrected.gains.per_record, 1.0)),
        cut_m2=per_record(corrected.footprints.swath_m * track.step_m, 0.0),
        sensor=per_record(corrected.gains.sensor.astype(np.int16), -1),
        sensor_differences=corrected.gains.differences,
        heading_deg=per_record(np.degrees(np.arctan2(*track.ahead.T, dtype="f4")) % 360, np.nan),
    )
    return _with_thresholds(described, corrected.thresholds | thresholds)


def _with_thresholds(cleaned: CleanedField, thresholds: Thresholds) -> CleanedField:
    estimates, constants = (
        {name: round(each.value, 2) for name, each in thresholds.items() if each.origin == origin}
        for origin in ("estimate", "constant")
    )
    return dataclasses.replace(
        cleaned, estimates=cleaned.estimates | estimates, constants=cleaned.constants | constants
    )


def _mapped(
    cleaned: CleanedField,
    corrected: Corrected,
    ground: Ground,
    settings: CleanSettings,
    threads: int,
    reasons: Reasons,
) -> CleanedField:
    """Draw the map and totals under these verdicts. A removed record keeps its ground."""
    redraw = partial(_mapped, cleaned, corrected, ground, settings, threads)
    cleaned = dataclasses.replace(cleaned, reasons=reasons, redraw=redraw)
    kept = (reasons[corrected.track.record] == Reason.KEPT) & np.isfinite(corrected.yield_kg_ha)
    if not kept.any() or not ground.area_ha:
        return cleaned
    smooth = "smooth" not in settings.skip
    with allowing(threads):
        drawn, thresholds = draw_map(corrected, ground, kept, settings.noise_pct, smooth)
    mean_kg_ha = np.nansum(drawn.yield_kg_ha * drawn.cut_share) / drawn.cut_share.sum()
    return dataclasses.replace(
        _with_thresholds(cleaned, thresholds),
        map=drawn,
        area_ha=ground.area_ha,
        mean_kg_ha=float(mean_kg_ha),
        filled_share=ground.filled_share,
    )
