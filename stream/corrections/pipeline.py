"""`correct`: the steps of `auto` that have a known cause, run in order on one field's log.

`steps.py` lists the steps. Each takes arrays and returns a small result; this module alone hands
results on, and collects the reasons.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Indices, Reasons
from ..limits import crop_ceiling_kg_ha
from ..reasons import Reason
from .delay.estimate import Delays, find_delays
from .delay.flow import MovedFlow, move_flow, rebuild_flow
from .delay.mixing import Mixing, correct_mixing
from .gains.levelling import Gains, level_sensors
from .log import Log
from .passes.abeam import Abeam, look_abeam
from .passes.ends import IN_CROP, trim_pass_ends
from .passes.footprints import Footprints
from .passes.overlap import Overlap, correct_overlap
from .passes.strips import find_crossings
from .passes.widths import Widths, find_widths
from .passes.zeros import judge_zeros
from .removal import mark, outside_limits, unusable
from .settings import CorrectionSettings, Thresholds
from .steps import STEPS
from .track.model import Track
from .track.motion import judge_motion, parked
from .track.tracking import build_track
from .windows import median_of

UNORDERED = "the records are not in the order driven"
"""Why the steps that follow the track were skipped."""


@dataclass(frozen=True)
class Corrected:
    """What the corrections found. Arrays follow the track; `track.record` leads back to the log."""

    track: Track
    reasons: Reasons
    typical_kg_ha: float
    """The median of the logged yields: the scale of the field."""
    widths: Widths
    abeam: Abeam
    passes: Indices
    delays: Delays
    flow: MovedFlow
    overlap: Overlap
    footprints: Footprints
    mixing: Mixing
    gains: Gains
    thresholds: Thresholds
    skipped: dict[str, str]
    """The steps that do not run, each with why."""

    @cached_property
    def yield_kg_ha(self) -> Floats:
        factor = self.overlap.yield_factor * self.mixing.yield_factor / self.gains.per_record
        return self.flow.yield_kg_ha * factor

    @property
    def warnings(self) -> tuple[str, ...]:
        return (
            self.widths.warnings
            + self.delays.warnings
            + self.overlap.warnings
            + self.gains.warnings
        )


def correct(
    log: Log, settings: CorrectionSettings, set_aside: Reasons | None = None
) -> tuple[Reasons, Corrected | None]:
    """Each record's reason, in the log's order, and the corrections unless no record is usable.

    Records with a reason in `set_aside` take no part.
    """
    reasons = unusable(log, np.zeros(len(log), np.int8) if set_aside is None else set_aside)
    on_track = np.isin(reasons, [Reason.KEPT, Reason.NO_YIELD]) & np.isfinite(log.x_m + log.y_m)
    if "motion" not in settings.skip:
        halted = parked(log, on_track)
        on_track &= ~halted
        raised = halted & (log["header_down"] == 0)
        mark(reasons, {Reason.HEADER_UP: raised, Reason.NEAR_STOP: halted})
    if reasons.all():
        return reasons, None
    track = build_track(log, on_track, mend_jumps="jumps" not in settings.skip)
    corrected = _run_steps(log, track, reasons[track.record], settings)
    if corrected.overlap.width_is_wrong:
        # Every step read the passes with that width, so all are run again without it.
        log = replace(log, columns={k: v for k, v in log.columns.items() if k != "width_m"})
        settings, warnings = replace(settings, width_m=None), corrected.overlap.warnings
        corrected = _run_steps(log, track, reasons[track.record], settings)
        corrected = replace(corrected, overlap=corrected.overlap._replace(warnings=warnings))
    reasons[track.record] = corrected.reasons
    return reasons, corrected


def _run_steps(log: Log, track: Track, reasons: Reasons, settings: CorrectionSettings) -> Corrected:
    skipped, thresholds = _skipped(log, track, settings), {}
    logged_kg_ha, wet_kg_s = log.yield_kg_ha[track.record], log["flow_kg_s"][track.record]
    with_grain = track.header_down & (logged_kg_ha > 0)
    typical_kg_ha = median_of(logged_kg_ha[with_grain], 1.0)
    widths = find_widths(track, log, with_grain, settings.width_m)
    crossings = find_crossings(track, widths.logged_m, widths.full_m, track.header_down)
    abeam = look_abeam(crossings, track.header_down, widths.full_m, track.when_s)
    mark(reasons, {Reason.POSITION_JUMP: track.jumped, Reason.HEADER_UP: ~track.header_down})

    turning = np.zeros(len(track), bool)
    if "motion" not in skipped:
        motion = judge_motion(track, with_grain & (reasons == 0), settings)
        mark(reasons, motion.removed)
        turning, thresholds = motion.turning, dict(motion.thresholds)

    delays, flow = Delays.none(len(log.machine_names)), MovedFlow.as_logged(logged_kg_ha)
    if "delay" not in skipped:
        flow_kg_s = rebuild_flow(track, logged_kg_ha, widths.logged_m, wet_kg_s)
        typical_kg_m = typical_kg_ha * widths.logged_m / 10_000
        fixed_s = np.array(settings.delays_s(log.machine_names), float)
        delays = find_delays(track, abeam, flow_kg_s, typical_kg_m, reasons == 0, turning, fixed_s)
        flow = move_flow(
            track, logged_kg_ha, flow_kg_s, widths.logged_m, delays.delay_s, delays.ahead_s
        )
        mark(reasons, flow.removed)

    ceiling_kg_ha = settings.max_yield_kg_ha
    ceiling_kg_ha = crop_ceiling_kg_ha(log.crop) if ceiling_kg_ha is None else ceiling_kg_ha
    mark(reasons, outside_limits(flow.yield_kg_ha, settings.min_yield_kg_ha, ceiling_kg_ha))
    zeros = judge_zeros(track, crossings, abeam, widths, flow.yield_kg_ha, typical_kg_ha, reasons)
    mark(reasons, zeros.removed)
    before = track.header_down, abeam
    abeam = look_abeam(crossings, zeros.cutting, widths.full_m, track.when_s, before)
    del crossings, before

    overlap = Overlap.none(widths.logged_m)
    if "overlap" not in skipped:
        working = zeros.cutting & (reasons == 0)
        overlap = correct_overlap(
            track, abeam, widths, flow.yield_kg_ha, typical_kg_ha, working, settings.max_overlap_pct
        )
        mark(reasons, overlap.removed)
    yield_kg_ha = flow.yield_kg_ha * overlap.yield_factor
    swath_m = np.where(zeros.cutting, overlap.swath_m, 0.0)

    # With the header left down, grain trails through the whole turn, and yet the pass has ended.
    in_pass = (swath_m > IN_CROP * widths.logged_m) & ~track.turning_back(turning)
    if "ends" not in skipped:
        ends = trim_pass_ends(track, yield_kg_ha, typical_kg_ha, in_pass, reasons == 0, settings)
        mark(reasons, ends.removed)
        swath_m[ends.outside_crop & (in_pass | turning)] = 0.0
        thresholds |= ends.thresholds

    passes = track.passes(swath_m > 0, turning)
    relative = np.where(reasons == 0, yield_kg_ha / typical_kg_ha, np.nan)
    mixing = Mixing.none(len(track))
    if "mixing" not in skipped:
        mixing = correct_mixing(track, abeam, passes, relative, in_pass & (swath_m > 0))
        relative *= mixing.yield_factor

    gains = Gains.none(len(log.machine_names), len(track))
    if "machines" not in skipped:
        gains = level_sensors(log, track, abeam, passes, relative, swath_m, settings)
        if not (gains.sensor.any() or settings.gain):
            skipped["machines"] = "one machine cut the field, on one day"

    return Corrected(
        track=track,
        reasons=reasons,
        typical_kg_ha=typical_kg_ha,
        widths=widths,
        abeam=abeam,
        passes=passes,
        delays=delays,
        flow=flow,
        overlap=overlap,
        footprints=Footprints.within(widths.full_m, swath_m, abeam.uncut_centre_m, flow.ahead_s),
        mixing=mixing,
        gains=gains,
        thresholds=widths.thresholds | thresholds | overlap.thresholds | mixing.thresholds,
        skipped=skipped,
    )


def _skipped(log: Log, track: Track, settings: CorrectionSettings) -> dict[str, str]:
    skipped = dict.fromkeys(settings.skip, "switched off")
    if not track.in_order:
        why = "the positions are too coarse" if log.coarse else UNORDERED
        skipped |= {name: why for name, step in STEPS.items() if step.needs_track}
    return skipped
