"""The levels of the median/IQR study, and its 3SD baseline. They use position and yield only."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...stream.arrays import Reasons
from ...stream.corrections.removal import mark, outside_limits
from ...stream.limits import crop_ceiling_kg_ha
from ...stream.reasons import Reason
from ..mapping.plain import Shares, harvested_ground, logged_shares
from ..model.cleaned import CleanedField
from ..model.field import Field
from ..model.grid import YieldMap
from .discs import disc_quartiles
from .limits import beyond_3sd, field_quartiles, iqr_limits
from .settings import LEVEL_IQRS, CleanSettings

RADIUS_M = 40.0
FLOOR_KG_HA = 500.0
STUDY_CEILING_KG_HA = 10_000.0
STUDY_CROPS = ("wheat", "barley")
"""The radius, the floor, the ceiling and the crops that it holds for are the study's own."""


def clean_by_levels(
    field: Field, levels: Sequence[str], settings: CleanSettings, threads: int = 1
) -> dict[str, CleanedField]:
    """The field under each level. One pass over the discs and one gridding serve them all."""
    shares = logged_shares(field)
    cut_share, area_ha = harvested_ground(field, shares)
    machines = field.machines[1]
    unmapped = CleanedField(
        field=field,
        protocol="",
        yield_kg_ha=field.raw_kg_ha,
        reasons=field.set_aside,
        map=dataclasses.replace(YieldMap.empty(shares.grid), cut_share=cut_share),
        area_ha=area_ha,
        mean_kg_ha=None,
        delay_s=dict.fromkeys(machines, 0.0),
        gain=dict.fromkeys(machines, 1.0),
    )
    return {
        level: _mapped(dataclasses.replace(unmapped, protocol=level), shares, reasons)
        for level, reasons in level_reasons(field, levels, settings, threads).items()
    }


def _mapped(unmapped: CleanedField, shares: Shares, reasons: Reasons) -> CleanedField:
    kept = (reasons == Reason.KEPT) & np.isfinite(unmapped.yield_kg_ha)
    yield_map = shares.mean_map(unmapped.yield_kg_ha, kept, unmapped.map.cut_share)
    pixels = yield_map.yield_kg_ha[yield_map.count > 0]
    return dataclasses.replace(
        unmapped,
        reasons=reasons,
        map=yield_map,
        mean_kg_ha=float(pixels.mean()) if len(pixels) else None,
        redraw=partial(_mapped, unmapped, shares),
    )


def level_reasons(
    field: Field, levels: Sequence[str], settings: CleanSettings, threads: int = 1
) -> dict[str, Reasons]:
    """Each record's reason under each of the levels."""
    values = field.raw_kg_ha
    plausible = _within_limits(field, settings, FLOOR_KG_HA)
    quartiles = field_quartiles(values[plausible == 0])
    reasons: dict[str, Reasons] = {}
    local: dict[tuple[float, float], list[tuple[str, float]]] = {}
    for level in levels:
        reasons[level] = plausible.copy()
        if level == "raw":
            reasons[level] = field.unusable()
        elif level == "P0":
            reasons[level] = _within_limits(field, settings, 0.0)
        elif level == "3SD":
            mark(reasons[level], beyond_3sd(values, plausible == 0))
        elif level in LEVEL_IQRS:
            field_iqrs, local_iqrs = LEVEL_IQRS[level]
            low, high = map(float, iqr_limits(quartiles, field_iqrs))
            mark(
                reasons[level], {Reason.GLOBAL_LOW: values < low, Reason.GLOBAL_HIGH: values > high}
            )
            if local_iqrs:
                local.setdefault((low, high), []).append((level, local_iqrs))
    if local:
        low, high = max(local, key=lambda limits: limits[1] - limits[0])
        chosen = np.flatnonzero((plausible == 0) & (values >= low) & (values <= high))
        x_m, y_m, values = field.x_m[chosen], field.y_m[chosen], values[chosen]
        discs = disc_quartiles(x_m, y_m, values, RADIUS_M, list(local), threads)
        for disc, wanted in zip(discs, local.values(), strict=True):
            disc = np.ascontiguousarray(disc)
            for level, iqrs in wanted:
                lows, highs = iqr_limits(disc, iqrs)
                reasons[level][chosen[values < lows]] = Reason.LOCAL_LOW
                reasons[level][chosen[values > highs]] = Reason.LOCAL_HIGH
    return reasons


def _within_limits(field: Field, settings: CleanSettings, floor_kg_ha: float) -> Reasons:
    if settings.min_yield_kg_ha is not None:
        floor_kg_ha = settings.min_yield_kg_ha
    ceiling_kg_ha = settings.max_yield_kg_ha
    if ceiling_kg_ha is None:
        studied = field.crop in STUDY_CROPS
        ceiling_kg_ha = STUDY_CEILING_KG_HA if studied else crop_ceiling_kg_ha(field.crop)
    reasons = field.unusable()
    mark(reasons, {Reason.ZERO_YIELD: field.raw_kg_ha == 0})
    mark(reasons, outside_limits(field.raw_kg_ha, floor_kg_ha, ceiling_kg_ha))
    return reasons
