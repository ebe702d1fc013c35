"""The header's width: as logged or as set by the user, checked against the passes' spacing."""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, compact
from ...limits import USUAL_WIDTH_M, is_plausible_width
from ..log import Log
from ..settings import Threshold, Thresholds
from ..track.model import Track
from ..windows import median_of, spread_of
from .abeam import look_abeam
from .strips import REACH_HEADERS, CrossedLines, find_crossings

PROBE_WIDTH_M = 10.0
"""Passes are looked for as if the header were this wide: from 3 m to 23 m away."""
PROBE_LINES = 2_000
"""Places at which the spacing is measured. More add no precision that matters."""
SPANNED = 3
"""The most passes to each side that the spacing is measured across."""
REGULAR = 0.08
"""Spacings that vary by less than this share are driven true and logged true."""
NARROWEST_HEADER_M = 3.5
"""A narrower logged width may be that of one section. Real headers start at about 3 m."""
LEAST_SECTIONS = 2.5
"""Passes two widths apart are more likely those of one of two machines."""
FLOW_AGREES = (0.75, 1.15)
"""Yield × speed × width over the flow, if the monitor used that width. Drying takes up to a
quarter off."""
LEAST_WIDENING = 1.25
"""Passes this many logged widths apart are beyond any error in their measured spacing."""
SECTION_OF_SETTING = 1.5
"""A set width this many times the logged one shows that only a part of the header is logged."""


class Widths(NamedTuple):
    """Arrays are per record of the track."""

    logged_m: Floats
    """The width that the monitor computed its yield with."""
    full_m: Floats
    """The whole header."""
    from_spacing: bool
    """The full width is the spacing, since nothing else tells it."""
    confirmed_by_flow: bool
    """The logged yield is the logged flow over the speed and `logged_m`."""
    thresholds: Thresholds
    warnings: tuple[str, ...]


def find_widths(track: Track, log: Log, with_grain: Flags, fixed_m: float | None) -> Widths:
    logged_m = log["width_m"][track.record]
    logged, thresholds, warnings = is_plausible_width(logged_m), {}, ()
    usual_m = median_of(logged_m[logged & with_grain], median_of(logged_m[logged]))
    of_flow = _share_of_flow(track, log, logged_m, with_grain & logged)
    in_doubt = not usual_m >= NARROWEST_HEADER_M or of_flow < FLOW_AGREES[0]
    in_doubt &= fixed_m is None and track.in_order
    spacing_m = pass_spacing_m(track, with_grain) if in_doubt else np.nan
    one_section = usual_m < NARROWEST_HEADER_M and spacing_m > LEAST_SECTIONS * usual_m
    # Wide spacing alone may be one machine's share of the passes. The flow tells which.
    one_section |= spacing_m > LEAST_WIDENING * usual_m and _agrees(of_flow * spacing_m / usual_m)
    from_spacing = fixed_m is None and (one_section or not logged.any())

    if fixed_m is not None or from_spacing:
        if fixed_m is None and np.isfinite(spacing_m):
            thresholds["width_m"] = Threshold(spacing_m, "estimate")
        else:
            thresholds["width_m"] = Threshold.choose(fixed_m, constant=USUAL_WIDTH_M)
        header_m = thresholds["width_m"].value
        full_m = np.broadcast_to(header_m, len(track))
        if one_section or header_m > SECTION_OF_SETTING * usual_m:
            logged_m = np.minimum(logged_m * header_m / usual_m, header_m)
        if from_spacing and one_section:
            warnings = (
                f"The logged width is {usual_m:.1f} m, but the passes lie {spacing_m:.1f} m apart. "
                "It was taken for a part of the header. If it is right, give it as --width-m.",
            )
    else:
        own_m = track.by_machine(logged_m, logged & with_grain, median_of(logged_m[logged]))
        full_m = np.where(logged, np.maximum(logged_m, own_m), own_m)
    logged_m = np.where(logged, logged_m, full_m)
    confirmed = _agrees(_share_of_flow(track, log, logged_m, with_grain & logged))
    return Widths(compact(logged_m), compact(full_m), from_spacing, confirmed, thresholds, warnings)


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
    """Yield × speed × width over the logged flow; NaN without one."""
    rows = np.flatnonzero(among)[:: len(track) // PROBE_LINES + 1]
    implied_kg_s = log.yield_kg_ha[track.record[rows]] * track.speed_m_s[rows] * width_m[rows] / 1e4
    flow_kg_s = log["flow_kg_s"][track.record[rows]]
    return median_of(implied_kg_s / np.where(flow_kg_s > 0, flow_kg_s, np.nan))


def _agrees(share_of_flow: float) -> bool:
    return FLOW_AGREES[0] < share_of_flow < FLOW_AGREES[1]
