"""The steps of `auto`, in order."""

import numpy as np
import pandas as pd

from ....stream.reasons import Reason
from ...field import Field, Indices, Reasons
from ...grid import field_grid
from ..limits import crop_ceiling_kg_ha, mark, mark_outside
from ..result import CleanedField
from ..settings import CleanSettings
from .delay import correct_delay
from .ends import trim_pass_ends
from .machines import level_machines
from .mapping import draw_map, footprints
from .motion import judge_motion
from .outliers import Support, apply_field_rule, apply_local_rule, local_quartiles
from .overlap import correct_overlap
from .strips import look_abeam
from .track import Track, build_track
from .windows import changes, median_of
from .work import Work
from .zeros import failed_crop, without_grain

GUESSED_WIDTH_M = 8.0
TRACK_STEPS = ("delay", "motion", "ends", "overlap", "machines")


def clean_auto(field: Field, settings: CleanSettings, threads: int = 1) -> CleanedField:
    reasons = _impossible(field)
    on_track = (reasons == Reason.KEPT) | (reasons == Reason.NO_YIELD)
    track = build_track(field, on_track, "jumps" not in settings.skip)
    work = _begin(field, track, settings, reasons)
    grid = field_grid(field)

    def runs(step: str) -> bool:
        return step not in work.skipped

    work.mark(track.jumped, Reason.POSITION_JUMP)
    work.mark(~track.header_down, Reason.HEADER_UP)
    if runs("motion"):
        judge_motion(work)
    delays_s, slips_s = np.zeros(len(work.machine_names)), np.zeros(len(track))
    if runs("delay"):
        delays_s, slips_s = correct_delay(work, field.numbers("flow_kg_s")[track.record])
    _apply_limits(work, field.crop)

    empty = without_grain(work)
    cutting = track.header_down & (work.reasons != Reason.ROAD)
    fresh = work.abeam.fresh_m > 0.5 * work.width_m
    failed = failed_crop(work, empty, fresh, grid)
    work.mark(~failed & (empty | (work.yield_kg_ha <= 0)), Reason.ZERO_YIELD)
    cutting &= failed | ~empty
    work.cut_m = np.where(cutting, work.width_m, 0.0)
    work.abeam = look_abeam(track, cutting, work.width_m, work.full_width_m)

    if runs("overlap"):
        correct_overlap(work)
    if runs("ends"):
        trim_pass_ends(work)
    passes = _number_passes(work)
    gains = np.ones(len(work.machine_names))
    if runs("machines"):
        gains = level_machines(work, passes)
    support, discs = Support(work), local_quartiles(work, threads)
    if runs("field"):
        apply_field_rule(work, support, discs)
    if runs("local"):
        apply_local_rule(work, support, discs)

    shares, middles_m = footprints(work, field, grid, slips_s)
    yield_map, cut_m2 = draw_map(work, shares, middles_m, passes, runs("smooth"))
    mapped = np.isfinite(yield_map.yield_kg_ha).ravel()
    reasons[track.record] = work.reasons
    corrected_kg_ha = field.raw_kg_ha.copy()
    corrected_kg_ha[track.record] = work.yield_kg_ha
    return CleanedField(
        field=field,
        protocol="auto",
        yield_kg_ha=corrected_kg_ha,
        reasons=reasons,
        map=yield_map,
        area_ha=float(work.cut_m @ track.step_m / 10_000),
        mean_kg_ha=float(np.average(yield_map.yield_kg_ha.ravel()[mapped], weights=cut_m2[mapped])),
        delay_s=dict(zip(work.machine_names, delays_s.tolist(), strict=True)),
        gain=dict(zip(work.machine_names, gains.tolist(), strict=True)),
        estimates=work.estimates,
        skipped=work.skipped,
    )


def _impossible(field: Field) -> Reasons:
    reasons = field.unusable()
    no_fix = field.numbers("fix_quality") == 0
    # Some terminals never fill the column in, and their positions are fine.
    if no_fix.mean() < 0.9:
        mark(reasons, no_fix, Reason.NO_POSITION)
    same = [field.x_m, field.y_m, field.raw_kg_ha, field.numbers("time_s"), field.machines[0]]
    mark(reasons, pd.DataFrame(dict(enumerate(same))).duplicated().to_numpy(), Reason.DUPLICATE)
    return reasons


def _begin(field: Field, track: Track, settings: CleanSettings, reasons: Reasons) -> Work:
    raw_kg_ha = field.raw_kg_ha[track.record]
    working = track.header_down & (raw_kg_ha > 0)
    estimates, skipped = {}, dict.fromkeys(settings.skip, "switched off")
    if track.followed.mean() < 0.5:
        skipped |= dict.fromkeys(TRACK_STEPS, "the records are not in the order driven")
    if len(field.machines[1]) == 1 and not settings.gain:
        skipped.setdefault("machines", "there is only one machine")

    width_m = field.numbers("width_m")[track.record]
    logged = (width_m > 0.2) & (width_m < 40)
    if settings.width_m is not None or not logged.any():
        full_m = settings.width_m
        if full_m is None:
            guess_m = np.full(len(track), GUESSED_WIDTH_M)
            spacing_m = look_abeam(track, working, guess_m, guess_m).spacing_m
            full_m = median_of(spacing_m[working], GUESSED_WIDTH_M)
            estimates["width_m"] = round(full_m, 2)
        full_width_m = np.full(len(track), full_m)
    else:
        usual_m = track.by_machine(width_m, logged & working, median_of(width_m[logged]))
        full_width_m = np.where(logged, np.maximum(width_m, usual_m), usual_m)
    width_m = np.where(logged, width_m, full_width_m)
    return Work(
        track=track,
        settings=settings,
        machine_names=field.machines[1],
        reasons=reasons[track.record],
        yield_kg_ha=raw_kg_ha,
        typical_kg_ha=median_of(raw_kg_ha[working], 1.0),
        width_m=width_m,
        full_width_m=full_width_m,
        abeam=look_abeam(track, track.header_down, width_m, full_width_m),
        cut_m=width_m,
        cut_doubt=np.zeros(len(track)),
        estimates=estimates,
        skipped=skipped,
    )


def _apply_limits(work: Work, crop: str | None) -> None:
    lowest, highest = work.settings.min_yield_kg_ha, work.settings.max_yield_kg_ha
    highest = crop_ceiling_kg_ha(crop) if highest is None else highest
    mark_outside(work.reasons, work.yield_kg_ha, lowest, highest)


def _number_passes(work: Work) -> Indices:
    """A pass ends where the machine leaves the crop or turns. Lone records share pass 0."""
    track = work.track
    starts = track.starts_run | changes(work.cut_m > 0) | changes(work.reasons == Reason.TURN)
    return np.where(track.followed, np.cumsum(starts), 0)
