"""The corrections of `auto`, as a table of steps that `correct` runs on one field's log.

Each step takes what has been found so far and returns it with its own result added. The methods
themselves are in `track/`, `passes/`, `delay/` and `gains/`, and take plain arrays.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Flags, Reasons
from ..limits import crop_ceiling_kg_ha
from ..reasons import Reason
from .corrected import Corrected
from .delay.estimate import Delays, find_delays
from .delay.flow import MovedFlow, move_flow, rebuild_flow
from .delay.mixing import Mixing, correct_mixing
from .gains.levelling import Gains, level_sensors
from .log import Log
from .passes.abeam import look_abeam
from .passes.ends import IN_CROP, trim_pass_ends
from .passes.overlap import Overlap, correct_overlap
from .passes.strips import find_crossings
from .passes.widths import find_widths, with_header
from .passes.zeros import judge_zeros
from .removal import mark, outside_limits, unusable
from .settings import SKIPPABLE, CorrectionSettings
from .track.model import Track
from .track.motion import judge_motion, parked
from .track.tracking import build_track
from .windows import median_of

UNORDERED = "the records are not in the order driven"
"""Why the steps that follow the track were skipped."""

Step = Callable[[Corrected, Log, CorrectionSettings], Corrected]


def _motion(field: Corrected, log: Log, settings: CorrectionSettings) -> Corrected:
    motion = judge_motion(field.track, field.kept & (field.yield_kg_ha > 0), settings)
    return field.updated(motion.removed, motion.thresholds, turning=motion.turning)


def _delay(field: Corrected, log: Log, settings: CorrectionSettings) -> Corrected:
    track, logged_kg_ha, width_m = field.track, field.yield_kg_ha, field.widths.logged_m
    flow_kg_s = rebuild_flow(track, logged_kg_ha, width_m, log["flow_kg_s"][track.record])
    typical_kg_m = field.typical_kg_ha * width_m / 10_000
    fixed_s = np.array(settings.delays_s(log.machine_names), float)
    delays = find_delays(
        track,
        field.abeam,
        flow_kg_s,
        typical_kg_m,
        field.kept,
        field.turning,
        fixed_s,
        log.machine_names,
    )
    flow = move_flow(track, logged_kg_ha, flow_kg_s, width_m, delays.delay_s, delays.ahead_s)
    return field.updated(flow.removed, delays=delays, flow=flow)


def _limits(field: Corrected, log: Log, settings: CorrectionSettings) -> Corrected:
    ceiling_kg_ha = settings.max_yield_kg_ha
    ceiling_kg_ha = crop_ceiling_kg_ha(log.crop) if ceiling_kg_ha is None else ceiling_kg_ha
    return field.updated(outside_limits(field.yield_kg_ha, settings.min_yield_kg_ha, ceiling_kg_ha))


def _zeros(field: Corrected, log: Log, settings: CorrectionSettings) -> Corrected:
    track, crossings, abeam, widths = field.track, field.crossings, field.abeam, field.widths
    assert crossings is not None
    cutting, removed = judge_zeros(
        track, crossings, abeam, widths, field.yield_kg_ha, field.typical_kg_ha, field.reasons
    )
    abeam = look_abeam(crossings, cutting, widths.full_m, track.when_s, (field.cutting, abeam))
    swath_m = np.where(cutting, field.swath_m, 0.0)
    return field.updated(removed, cutting=cutting, swath_m=swath_m, abeam=abeam, crossings=None)


def _overlap(field: Corrected, log: Log, settings: CorrectionSettings) -> Corrected:
    overlap = correct_overlap(
        field.track,
        field.abeam,
        field.widths,
        field.yield_kg_ha,
        field.typical_kg_ha,
        field.cutting & field.kept,
        settings.max_overlap_pct,
    )
    swath_m = np.where(field.cutting, overlap.swath_m, 0.0)
    return field.updated(overlap.removed, overlap.thresholds, overlap=overlap, swath_m=swath_m)


def _ends(field: Corrected, log: Log, settings: CorrectionSettings) -> Corrected:
    in_pass = _in_pass(field)
    ends = trim_pass_ends(
        field.track,
        field.abeam,
        field.yield_kg_ha,
        field.typical_kg_ha,
        in_pass,
        field.kept,
        settings,
    )
    swath_m = np.where(ends.outside_crop & (in_pass | field.turning), 0.0, field.swath_m)
    return field.updated(ends.removed, ends.thresholds, swath_m=swath_m)


def _mixing(field: Corrected, log: Log, settings: CorrectionSettings) -> Corrected:
    relative = field.relative_yield(field.kept)
    swath_m, speed_m_s = field.swath_m * _in_pass(field), field.flow.speed_m_s
    mixing = correct_mixing(field.track, field.abeam, field.passes, relative, swath_m, speed_m_s)
    return field.updated(thresholds=mixing.thresholds, mixing=mixing)


def _machines(field: Corrected, log: Log, settings: CorrectionSettings) -> Corrected:
    relative = field.relative_yield(field.kept)
    gains = level_sensors(
        log, field.track, field.abeam, field.passes, relative, field.swath_m, settings
    )
    if gains.sensor.any() or settings.gain:
        return field.updated(gains=gains)
    return field.updated(
        skipped=field.skipped | {"machines": "one machine cut the field, on one day"}
    )


STEPS: dict[str, Step] = {
    "motion": _motion,
    "delay": _delay,
    "limits": _limits,
    "zeros": _zeros,
    "overlap": _overlap,
    "ends": _ends,
    "mixing": _mixing,
    "machines": _machines,
}
"""The corrections, in the order in which they run once the track and its passes are known."""
TRACK_STEPS = tuple(name for name in STEPS if name in SKIPPABLE)
"""The steps that need the records in the order driven. `--skip` can switch off each of them."""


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
    field = _run_steps(log, track, reasons[track.record], settings)
    if field.overlap.width_is_wrong:
        # Every step read the passes with that width, so all are run again without it.
        log = replace(log, columns={k: v for k, v in log.columns.items() if k != "width_m"})
        settings, warnings = replace(settings, width_m=None), field.overlap.warnings
        field = _run_steps(log, track, reasons[track.record], settings)
        field = field.updated(overlap=field.overlap._replace(warnings=warnings))
    reasons[track.record] = field.reasons
    return reasons, field


def _run_steps(log: Log, track: Track, reasons: Reasons, settings: CorrectionSettings) -> Corrected:
    if settings.width_m is not None:
        log = with_header(log, track, settings.width_m)
    field = _as_logged(log, track, reasons, settings)
    for name, step in STEPS.items():
        if name not in field.skipped:
            field = step(field, log, settings)
    return field


def _as_logged(log: Log, track: Track, reasons: Reasons, settings: CorrectionSettings) -> Corrected:
    """The field before any step: its widths and adjoining passes, with nothing corrected."""
    logged_kg_ha, machines = log.yield_kg_ha[track.record], len(log.machine_names)
    with_grain = track.header_down & (logged_kg_ha > 0)
    widths = find_widths(track, log, with_grain, settings.width_m)
    crossings = find_crossings(track, widths.logged_m, widths.full_m, track.header_down)
    skipped = dict.fromkeys(settings.skip, "switched off")
    if not track.in_order:
        skipped |= dict.fromkeys(
            TRACK_STEPS, "the positions are too coarse" if log.coarse else UNORDERED
        )
    mark(reasons, {Reason.POSITION_JUMP: track.jumped, Reason.HEADER_UP: ~track.header_down})
    return Corrected(
        track=track,
        reasons=reasons,
        typical_kg_ha=median_of(logged_kg_ha[with_grain], 1.0),
        widths=widths,
        crossings=crossings,
        abeam=look_abeam(crossings, track.header_down, widths.full_m, track.when_s),
        turning=np.zeros(len(track), bool),
        cutting=track.header_down,
        swath_m=widths.logged_m,
        delays=Delays.none(machines),
        flow=MovedFlow.as_logged(track, logged_kg_ha),
        overlap=Overlap.none(widths.logged_m),
        mixing=Mixing.none(len(track)),
        gains=Gains.none(machines, len(track)),
        thresholds=widths.thresholds,
        skipped=skipped,
    )


def _in_pass(field: Corrected) -> Flags:
    """With the header left down, grain trails through the whole turn, yet the pass has ended."""
    in_crop = field.swath_m > IN_CROP * field.widths.logged_m
    return in_crop & ~field.track.turning_back(field.turning)
