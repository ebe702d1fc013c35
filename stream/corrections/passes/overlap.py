"""Overlap: a header that runs partly over cut ground gives too low a yield.

    corrected yield = logged yield × logged width / width in the crop

The track shows overlap, but position error looks just the same. So the track is believed only as
far as the flow agrees with it, and the usual overlap only as far as the passes leave less ground.
Widths in this module are shares of the full header, unless their names end in `_m`.
"""

from typing import NamedTuple

import numpy as np

from ...advice import Advice, Remedy
from ...arrays import Flags, Floats, Indices
from ...reasons import Reason
from ..removal import Removed
from ..settings import Threshold, Thresholds
from ..track.model import Track
from ..windows import median_of, running_median, spread_of
from .abeam import Abeam
from .widths import REGULAR, Widths, pass_spacing_m

LARGE_OVERLAP_PCT = 40.0
"""A record that overlaps this much more than usual is removed: its correction would be a guess."""
LARGEST_USUAL = 0.3
"""If the passes usually overlap by more than this share, the logged width is wrong."""
PART_WIDTH_ODDS = 0.1
"""The prior odds that a pass is narrow on purpose, like point rows or the last of a land."""
LEAST_SPREAD = 0.008
"""The least spread of the spacing, in headers. RTK steering leaves 7 cm on a 9 m header."""
UNSURE_WIDTH = 0.07
"""Part-width passes are removed if the position error exceeds this share of the header."""
SPACING_MARGIN = 0.1
"""The mean spacing is uncertain by this share of the spread, so less overlap is no evidence."""
LOCAL_M, STEADY_M, WHOLE_PASS_M = 8.0, 12.0, 30.0
"""Yields are smoothed along the pass over one reading's mixing (`LOCAL_M`), over a few readings
(`STEADY_M`), or over more than a sensor's error lasts (`WHOLE_PASS_M`)."""
MIN_RECORDS_FOR_TRUST = 100
"""The fewest ordinary records from which the track's reliability is learnt."""


class Overlap(NamedTuple):
    """The correction for overlap. Arrays have an entry per record of the track."""

    swath_m: Floats
    """How much of the header was in the crop."""
    yield_factor: Floats
    usual: float
    """The share of the header by which ordinary passes overlap."""
    removed: Removed
    thresholds: Thresholds
    warnings: tuple[str, ...] = ()
    width_is_wrong: bool = False
    """Whether the passes lie far closer than the width, with no sign that the monitor used it."""

    @classmethod
    def none(cls, width_m: Floats) -> "Overlap":
        return cls(width_m, np.broadcast_to(1.0, len(width_m)), 0.0, {}, {})


class _InCrop(NamedTuple):
    """Three measures of how much of the header was in the crop."""

    logged: Floats
    by_track: Floats
    by_flow: Floats
    """The yield over that of the adjoining passes; NaN where that says nothing."""


class _Driving(NamedTuple):
    """How this log's ordinary passes lie beside each other."""

    ordinary: Flags
    overlap: float
    """The usual overlap on each side that has cut ground."""
    spread: float
    """The standard deviation of that overlap, as the track shows it."""
    trust: float
    """The share of that spread's variance which is true overlap, and not position error."""

    @property
    def position_error(self) -> float:
        return self.spread * (1 - self.trust) ** 0.5


def correct_overlap(
    track: Track,
    abeam: Abeam,
    widths: Widths,
    yield_kg_ha: Floats,
    typical_kg_ha: float,
    working: Flags,
    max_overlap_pct: float | None,
) -> Overlap:
    """Estimate how much of each header was in the crop, and correct the yields for it.

    `working` marks the records in the crop that no step has removed.
    """
    full_m = widths.full_m
    sides = np.isfinite(abeam.gap_m).sum(axis=1)
    logged = widths.logged_m / full_m
    own_kg_ha = running_median(track.along_m, yield_kg_ha, LOCAL_M, working)
    beside_kg_ha = _expected_kg_ha(abeam, own_kg_ha, full_m, typical_kg_ha)
    ratio = own_kg_ha / beside_kg_ha
    ratio = running_median(track.along_m, ratio, STEADY_M, working, at=~np.isnan(ratio))
    by_track = (abeam.uncut_m + np.nansum(abeam.gap_m, axis=1)) / full_m
    driving = _learn_driving(
        track, abeam, widths, _InCrop(logged, by_track, ratio * logged), sides, working
    )
    if driving.overlap > LARGEST_USUAL and not widths.confirmed_by_flow:
        warnings = (_too_wide(widths, driving, False),)
        return Overlap.none(widths.logged_m)._replace(warnings=warnings, width_is_wrong=True)

    by_flow = ratio * logged * min(1 - driving.overlap, 1)
    usual = 1 - sides * driving.overlap
    expected = np.minimum(usual + driving.trust * (by_track - usual) * (sides > 0), logged)
    part, share = _part_widths(_InCrop(logged, by_track, by_flow), driving, usual, expected)
    share, whole = np.clip(share, 0, logged), np.minimum(usual, logged)

    largest = Threshold.choose(max_overlap_pct, constant=LARGE_OVERLAP_PCT)
    removed = share < (1 - largest.value / 100) * np.minimum(np.maximum(usual, 0.3), logged)
    removed |= part & (driving.position_error > UNSURE_WIDTH)
    # Where the yield did not drop, the monitor had narrowed its width without logging so.
    narrow = share < 0.9 * whole
    all_along = running_median(track.along_m, by_flow, WHOLE_PASS_M, working, at=narrow)
    narrowed = narrow & (np.minimum(by_flow, all_along) > (share + 2 * whole) / 3)
    factor = np.where(removed, 1.0, logged / np.maximum(np.where(narrowed, whole, share), 1e-9))

    error_m = driving.position_error * median_of(full_m) / 2**0.5
    return Overlap(
        swath_m=share * full_m,
        yield_factor=factor,
        usual=driving.overlap,
        removed={Reason.OVERLAP: removed},
        thresholds={
            "max_overlap_pct": largest,
            "usual_overlap_pct": Threshold(100 * max(driving.overlap, 0.0), "estimate"),
            "position_error_m": Threshold(error_m, "estimate"),
        },
        warnings=(_too_wide(widths, driving, True),) if driving.overlap > LARGEST_USUAL else (),
    )


def _too_wide(widths: Widths, driving: _Driving, corrected: bool) -> Advice:
    """The warning for a width that is far more than the passes' spacing."""
    full_m = median_of(widths.full_m)
    spacing_m = round(full_m * (1 - driving.overlap), 1)
    fact = (
        f"The header's width is given as {full_m:.1f} m, but the passes lie {spacing_m} m apart, "
        "so the area follows the passes."
    )
    if corrected:
        fact += " The flow shows that the monitor used that width, so the yields were raised."
        return Advice(fact, Remedy("If that is right", "width_m", spacing_m))
    condition = "If the monitor computed its yields with too wide a header"
    return Advice(
        f"{fact} The yields were left as logged.", Remedy(condition, "width_m", spacing_m)
    )


def _learn_driving(
    track: Track, abeam: Abeam, widths: Widths, in_crop: _InCrop, sides: Indices, working: Flags
) -> _Driving:
    """Measure the usual overlap, its spread, and how much of that spread is real."""
    # Where two machines take turns, a pass has cut ground on both of its sides or on neither.
    ordinary = working & (sides > 0) & (in_crop.logged > 0.97)
    lacking = 1 - in_crop.by_track
    wider = sides * median_of(lacking[ordinary] / sides[ordinary], 0.0) - lacking
    # Drivers leave no crop standing, so the side of the gaps shows the spread of ordinary passes.
    spread = max(spread_of(wider[ordinary & (wider >= 0)], 0.0), LEAST_SPREAD)
    ordinary &= np.abs(wider) < 3 * spread
    overlap = float(lacking[ordinary].sum() / max(sides[ordinary].sum(), 1))
    if widths.from_spacing:
        overlap = 0.0
    elif spread > REGULAR:
        # Large position error opens gaps too wide to count above, but takes away no ground.
        by_spacing = 1 - pass_spacing_m(track, working) / median_of(widths.full_m)
        by_spacing = max(by_spacing - SPACING_MARGIN * spread, 0.0)
        overlap = float(np.fmin(overlap, by_spacing))
    excess = in_crop.by_track - (1 - sides * overlap)
    return _Driving(ordinary, overlap, spread, _trust(abeam, excess, in_crop.by_flow, ordinary))


def _trust(abeam: Abeam, excess: Floats, by_flow: Floats, ordinary: Flags) -> float:
    """How far the flow follows the overlap that the track shows, as a slope from 0 to 1."""
    relative = excess - abeam.beside(np.where(ordinary, excess, np.nan)).mean(axis=1)
    usable = ordinary & np.isfinite(relative) & np.isfinite(by_flow)
    if usable.sum() < MIN_RECORDS_FOR_TRUST:
        return 0.0
    relative, response = relative[usable], np.clip(by_flow[usable] - 1, -0.3, 0.3)
    return float(np.clip(relative @ response / (relative @ relative + 1e-12), 0, 1))


def _part_widths(
    in_crop: _InCrop, driving: _Driving, usual: Floats, expected: Floats
) -> tuple[Flags, Floats]:
    """Find the part-width passes, and each record's share of the header in the crop.

    A part-width pass has any width with equal chance, and its flow matches its track. An ordinary
    pass has the usual width and flow. The likelier of the two explanations wins.
    """
    logged, by_track, by_flow = in_crop
    error = driving.position_error
    flow_spread = max(spread_of((by_flow - expected)[driving.ordinary], 0.1), 0.03)
    against = _surprise((by_flow - by_track) / np.hypot(flow_spread, error))
    against -= _surprise((by_flow - expected) / flow_spread)
    odds = np.log(PART_WIDTH_ODDS * np.sqrt(2 * np.pi) * driving.spread)
    in_favour = _surprise((by_track - usual) / driving.spread) + odds
    part = (by_track < np.minimum(usual, logged)) & (in_favour > np.nan_to_num(against))
    flow_weight = error**2 / (error**2 + flow_spread**2)
    measured = by_track + flow_weight * np.nan_to_num(by_flow - by_track)
    return part, np.where(part, measured, expected)


def _expected_kg_ha(
    abeam: Abeam, own_kg_ha: Floats, full_m: Floats, typical_kg_ha: float
) -> Floats:
    """The yield of the adjoining passes; NaN where there are none, or they gave next to nothing."""
    # A neighbour that was itself part width must not set the standard.
    right, left = abeam.beside(np.where(abeam.uncut_m / full_m < 0.6, np.nan, own_kg_ha)).T
    low, high = np.fmin(right, left), np.fmax(right, left)
    # At a zone's edge the two differ, and any yield well between them is as expected.
    middle = (low + high) / 2
    open_kg_ha = np.maximum(high - 1.05 * middle, 0)
    expected = np.clip(
        np.where(np.isnan(own_kg_ha), middle, own_kg_ha), middle - open_kg_ha, middle + open_kg_ha
    )
    return np.where(expected > 0.15 * typical_kg_ha, expected, np.nan)


def _surprise(deviations: Floats) -> Floats:
    """Minus the log density of Student's t with 4 degrees of freedom, which allows for outliers."""
    return 2.5 * np.log1p(deviations**2 / 4)
