"""The header's width: as logged or as set by the user, checked against the passes' spacing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...advice import Advice, Remedy
from ...arrays import Flags, Floats, compact
from ...crops import dried, find_crop
from ...fields.stated import (
    FLOW_AGREES,
    NARROWEST_HEADER_M,
    fits_flow,
    is_part_of_header,
    restate,
    share_of_flow,
)
from ...limits import USUAL_WIDTH_M, is_plausible_width
from ..log import Log
from ..settings import Threshold, Thresholds
from ..track.model import Track
from ..windows import median_of, spread_of
from .abeam import look_abeam
from .strips import REACH_HEADERS, CrossedLines, find_crossings

PROBE_WIDTH_M = 10.0
"""Passes are looked for as if the header were this wide, which finds those 3 to 23 m away."""
PROBE_LINES = 1_200
"""The spacing is measured at this many places. More add no precision that matters."""
SPANNED = 3
"""The most passes to each side that the spacing is measured across."""
REGULAR = 0.08
"""If the spacings vary by less than this share, steering and positions are both accurate."""
STEADY_WIDTH = 0.005
"""A width that follows from the flow varies by less than this share: only by rounding."""
NEAR_SPACING = (0.95, 1.2)
"""Such a width is believed within these multiples of the spacing. A wrong unit puts it outside."""


class Widths(NamedTuple):
    """The widths of a field. Arrays have an entry per record of the track."""

    logged_m: Floats
    """The width that the monitor computed its yield with."""
    full_m: Floats
    """The width of the whole header."""
    from_spacing: bool
    """Whether the full width was taken from the passes' spacing, for want of anything else."""
    confirmed_by_flow: bool
    """Whether the logged yield equals the logged flow over the speed and `logged_m`."""
    thresholds: Thresholds
    warnings: tuple[str, ...]


def with_header(log: Log, track: Track, header_m: float) -> Log:
    """The log as its monitors would have written it, had they been set to this header."""
    yield_kg_ha, width_m = log.yield_kg_ha.copy(), log["width_m"].copy()
    for machine in np.unique(track.machine):
        own = track.machine == machine
        rows = track.record[own]
        columns = {
            "yield_kg_ha": yield_kg_ha[rows],
            "width_m": width_m[rows],
            "flow_kg_s": log["flow_kg_s"][rows],
            "speed_m_s": track.speed_m_s[own],
        }
        yield_kg_ha[rows], width_m[rows], *_ = restate(columns, False, None, header_m=header_m)
    return replace(log, yield_kg_ha=yield_kg_ha, columns={**log.columns, "width_m": width_m})


def find_widths(track: Track, log: Log, with_grain: Flags, stated_m: float | None) -> Widths:
    """Each record's width and header. A stated width must have been applied by `with_header`."""
    logged_m = log["width_m"][track.record]
    logged, thresholds, warnings = is_plausible_width(logged_m), {}, ()
    any_m = median_of(logged_m[logged])
    usual_m = median_of(logged_m[logged & with_grain], any_m)
    of_flow = _share_of_flow(track, log, logged_m, with_grain & logged)
    in_doubt = not usual_m >= NARROWEST_HEADER_M or of_flow < FLOW_AGREES[0]
    in_doubt &= stated_m is None and track.in_order
    spacing_m = pass_spacing_m(track, with_grain) if in_doubt else np.nan
    # Wide spacing alone may be one machine's share of the passes.
    is_part = spacing_m > usual_m and is_part_of_header(usual_m, spacing_m, of_flow)
    implied_m = np.nan if logged.any() else _implied_width_m(track, log, with_grain, spacing_m)
    from_spacing = stated_m is None and (is_part or not logged.any()) and np.isnan(implied_m)

    if stated_m is not None:
        thresholds["width_m"] = Threshold(stated_m, "setting")
        full_m = np.maximum(np.where(logged, logged_m, 0), stated_m)
    elif np.isfinite(implied_m):
        thresholds["width_m"] = Threshold(implied_m, "estimate")
        full_m, of_flow = np.broadcast_to(implied_m, len(track)), 1.0
    elif from_spacing:
        is_measured = np.isfinite(spacing_m)
        header = (
            Threshold(spacing_m, "estimate")
            if is_measured
            else Threshold(USUAL_WIDTH_M, "constant")
        )
        thresholds["width_m"], full_m = header, np.broadcast_to(header.value, len(track))
        if is_part:
            logged_m = np.minimum(logged_m * spacing_m / usual_m, spacing_m)
            of_flow *= spacing_m / usual_m
            warnings = (_taken_for_a_part(usual_m, spacing_m),)
    else:
        own_m = track.by_machine(logged_m, logged & with_grain, any_m)
        full_m = np.where(logged, np.maximum(logged_m, own_m), own_m)
    logged_m = compact(np.where(logged, logged_m, full_m))
    return Widths(
        logged_m, compact(full_m), bool(from_spacing), fits_flow(of_flow), thresholds, warnings
    )


def _implied_width_m(track: Track, log: Log, with_grain: Flags, spacing_m: float) -> float:
    """The width that a monitor used without logging it: flow / (speed × yield). NaN if unclear.

    Unlike the spacing, it shows by how much the passes overlap. The yield may be wet, dried to the
    crop's standard, or only shrunk to it. The right reading is the one that gives a steady width.
    """
    rows = np.flatnonzero(with_grain & (track.speed_m_s > 0))[:: len(track) // PROBE_LINES + 1]
    yield_kg_ha, flow_kg_s, moisture_pct = (
        each[track.record[rows]]
        for each in (log.yield_kg_ha, log["flow_kg_s"], log["moisture_pct"])
    )
    crop = find_crop(log.crop)
    dry = dried(1.0, moisture_pct, (crop and crop.standard_moisture_pct) or np.nan)
    wet_m = 10_000 * flow_kg_s / (track.speed_m_s[rows] * yield_kg_ha)
    readings_m = wet_m, wet_m * dry, wet_m * np.minimum(dry, 1)
    spreads = [spread_of(each - median_of(each), np.inf) / spacing_m for each in readings_m]
    width_m = median_of(readings_m[int(np.argmin(spreads))])
    fits = min(spreads) < STEADY_WIDTH and NEAR_SPACING[0] < width_m / spacing_m < NEAR_SPACING[1]
    return width_m if fits else np.nan


def _taken_for_a_part(logged_m: float, spacing_m: float) -> Advice:
    return Advice(
        f"The logged width is {logged_m:.1f} m, but the passes lie {spacing_m:.1f} m apart. It was "
        "taken for a part of the header, so the area follows the passes.",
        Remedy("If that is right", "width_m", round(spacing_m, 1)),
        Remedy("If the logged width is the whole header", "width_m", round(logged_m, 2)),
    )


def pass_spacing_m(track: Track, cutting: Flags) -> float:
    """The usual distance between adjoining passes, in metres; NaN where none adjoin.

    Position error moves a pass toward one neighbour and away from the other, and may even swap
    them. So where spacings vary, it is measured across several passes: their span over the number
    of spaces between them, which such error hardly changes.
    """
    probe_m = np.broadcast_to(PROBE_WIDTH_M, len(track))
    crossings = find_crossings(track, probe_m / 10, probe_m, cutting, max_lines=PROBE_LINES)
    outward_m = np.concatenate([np.zeros((0, 2, SPANNED)), *map(_outward_m, crossings.batches)])
    adjoining_m = median_of(outward_m[:, :, 0])
    # A pass near the end of the probe's reach is seen only when it errs inward.
    within = np.nan_to_num(REACH_HEADERS * PROBE_WIDTH_M / adjoining_m - 0.5)
    spanned = int(np.clip(within, 1, SPANNED))
    across_m = median_of(outward_m[:, :, spanned - 1].mean(axis=1) / spanned, adjoining_m)

    # Measured against the spacing itself, so that a narrow header's neighbours count too.
    header_m = np.broadcast_to(np.fmin(across_m, PROBE_WIDTH_M), len(track))
    nearest_m = look_abeam(crossings, cutting, header_m, track.when_s).spacing_m[cutting]
    usual_m = median_of(nearest_m)
    spacing_m = usual_m if spread_of(nearest_m - usual_m) < REGULAR * usual_m else across_m
    return spacing_m if is_plausible_width(spacing_m) else np.nan


def _outward_m(batch: CrossedLines) -> Floats:
    """Per line and side, the distances to the nearest parallel passes, in order; then NaN."""
    offset_m = batch.offset_m[batch.parallel]
    slot = 2 * batch.line[batch.parallel] + (offset_m > 0)
    order = np.lexsort((np.abs(offset_m), slot))
    slot, distance_m = slot[order], np.abs(offset_m[order])
    rank = np.arange(len(slot)) - np.searchsorted(slot, slot)
    outward_m = np.full((2 * len(batch.strips), SPANNED), np.nan)
    outward_m[slot[rank < SPANNED], rank[rank < SPANNED]] = distance_m[rank < SPANNED]
    return outward_m.reshape(-1, 2, SPANNED)


def _share_of_flow(track: Track, log: Log, width_m: Floats, among: Flags) -> float:
    """Yield × speed × width over the logged flow, on a sample of records; NaN without a flow."""
    rows = np.flatnonzero(among)[:: len(track) // PROBE_LINES + 1]
    yield_kg_ha, flow_kg_s = (
        each[track.record[rows]] for each in (log.yield_kg_ha, log["flow_kg_s"])
    )
    return share_of_flow(yield_kg_ha, track.speed_m_s[rows], width_m[rows], flow_kg_s)
