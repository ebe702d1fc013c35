"""Rebuilds each machine's track from its log: order, clock, mended positions, speed and heading."""

import dataclasses
from functools import partial

import numpy as np

from ...arrays import Flags, Floats, Indices, compact
from ...limits import SURELY_ROAD_M_S, USUAL_SPEED_M_S
from ...threads import in_threads, side_by_side
from ..log import Log
from ..windows import changes, median_of, running_mean, slice_means, spread_of, stretch_ends, window
from .clock import read_clock
from .jumps import expected_steps_m, find_jumps, steps_m, too_far
from .model import SCRAMBLED, Track
from .motion import after_unlogged_turn
from .order import with_track_restored

APART = 200.0
"""This many seconds and metres are put between runs, so that no window spans two."""
SMOOTHING_S = 1.5
"""Positions are averaged this long each way, which removes jitter and hardly cuts a corner."""
MIN_CHORD_M, MAX_CHORD_M = 4.0, 10.0
"""A heading is measured over a chord that is long against the position noise, but within a turn."""
MAX_STEP_M, MAX_SPEED_M_S = 20.0, 40.0
"""No harvester logs further apart while cutting, and a higher logged speed is an error code."""


def build_track(log: Log, usable: Flags, mend_jumps: bool = True) -> Track:
    """Put each machine's `usable` records in the order driven, and work out their motion."""
    numbers = log.machine
    by_machine = np.flatnonzero(usable)[np.argsort(numbers[usable], kind="stable")]
    groups = np.split(by_machine, np.flatnonzero(changes(numbers[by_machine]))[1:])
    parts = [_machine_track(*with_track_restored(log, own), mend_jumps) for own in groups]
    joined = {
        column.name: np.concatenate([getattr(part, column.name) for part in parts])
        for column in dataclasses.fields(Track)
    }
    joined["time_s"] = _rising(joined["interval_s"], joined["starts_run"])
    joined["along_m"] = _rising(joined["speed_m_s"] * joined["interval_s"], joined["starts_run"])
    joined["interval_s"] = compact(joined["interval_s"])
    joined["turn_deg_m"] = joined["turn_deg_m"].astype(np.float32)
    joined["machine"] = joined["machine"].astype(np.int32)
    track = Track(**joined)
    return track if track.in_order and not log.coarse else _scattered(log, track)


def _scattered(log: Log, track: Track) -> Track:
    """Make a track of isolated records, for a log whose order says nothing of the driving.

    They are sorted by position, so that every order of the rows gives the same map.
    """
    x_m, y_m = log.x_m[track.record], log.y_m[track.record]
    # Rising yields on one spot would pass for a sensor without noise.
    shuffle = log.yield_kg_ha[track.record] * np.pi % 1
    order = np.lexsort((shuffle, x_m, y_m, x_m // 5, track.machine))
    ones, every = np.ones(len(track)), np.ones(len(track), bool)
    speed_m_s = USUAL_SPEED_M_S * ones
    return Track(
        record=track.record[order],
        machine=track.machine[order],
        starts_run=every,
        jumped=~every,
        assumed_rate=every,
        when_s=np.cumsum(ones),
        interval_s=ones,
        speed_m_s=speed_m_s,
        header_down=track.header_down[order],
        points_m=np.column_stack([x_m, y_m])[order],
        ahead=np.outer(ones, [0.0, 1.0]),
        turn_deg_m=0 * ones,
        time_s=_rising(ones, every),
        along_m=_rising(speed_m_s, every),
    )


def _rising(steps: Floats, starts_run: Flags) -> Floats:
    """Add up the steps, with a gap of `APART` before each run."""
    return np.cumsum(steps + APART * starts_run)


def _machine_track(log: Log, records: Indices, mend_jumps: bool) -> Track:
    """Build the track of one machine, from its records in the order driven."""
    points_m = np.column_stack([log.x_m[records], log.y_m[records]])
    step_m = steps_m(points_m)
    clock = read_clock(log, records, step_m)
    logged_m_s = _logged_speed_m_s(log, records, clock.interval_s, step_m)
    # In a shuffled file no step is a machine's: the fastest harvester caps what is expected.
    expected_m = expected_steps_m(step_m, clock.interval_s, logged_m_s * clock.interval_s)
    expected_m = np.minimum(
        expected_m, np.minimum((SURELY_ROAD_M_S + 1) * clock.interval_s, MAX_STEP_M)
    )
    jumped = np.zeros(len(records), bool)
    if mend_jumps and too_far(step_m, expected_m).mean() < SCRAMBLED:
        jumped = find_jumps(points_m, expected_m, clock.interval_s, clock.gap)
    if jumped.any():
        time_s = np.cumsum(clock.interval_s)
        for axis in points_m.T:
            axis[jumped] = np.interp(time_s[jumped], time_s[~jumped], axis[~jumped])
        step_m = steps_m(points_m)
    new_pass = changes(np.nan_to_num(log["pass_number"][records]))
    starts_run = clock.gap | too_far(step_m, expected_m) | new_pass & (step_m > expected_m + 2)
    starts_run |= after_unlogged_turn(points_m)
    starts_run[0] = True

    time_s = _rising(clock.interval_s, starts_run)
    points_m, noise_m = side_by_side(
        partial(_smoothed, points_m, time_s, starts_run), partial(_position_noise_m, points_m)
    )
    speed_m_s = logged_m_s
    if np.isnan(speed_m_s).any():
        stepped_m_s = steps_m(points_m) / clock.interval_s
        stepped_m_s = running_mean(time_s, stepped_m_s, SMOOTHING_S, ~starts_run)
        stepped_m_s = np.nan_to_num(stepped_m_s, nan=median_of(stepped_m_s, USUAL_SPEED_M_S))
        speed_m_s = np.where(np.isnan(speed_m_s), stepped_m_s, speed_m_s)
    along_m = _rising(speed_m_s * clock.interval_s, starts_run)
    header_down = _header_down(log, records)
    chord_m = min(max(MIN_CHORD_M, 15 * noise_m, median_of(step_m, 0.0)), MAX_CHORD_M)
    ahead, turn_deg_m = _bearings(points_m, along_m, starts_run | changes(header_down), chord_m)
    return Track(
        record=records,
        machine=log.machine[records],
        starts_run=starts_run,
        jumped=jumped,
        assumed_rate=np.full(len(records), clock.assumed),
        when_s=clock.when_s,
        interval_s=clock.interval_s,
        speed_m_s=speed_m_s,
        header_down=header_down,
        points_m=points_m,
        ahead=ahead,
        turn_deg_m=turn_deg_m,
        time_s=time_s,
        along_m=along_m,
    )


def _logged_speed_m_s(log: Log, records: Indices, interval_s: Floats, step_m: Floats) -> Floats:
    """The speed that the monitor computed its yield with; NaN if the positions contradict it."""
    stride = max(1, round(2 / median_of(interval_s)))
    x_m, y_m = log.x_m[records][::stride], log.y_m[records][::stride]
    stepped_m_s = median_of(np.hypot(np.diff(x_m), np.diff(y_m)), 0.0) / stride
    stepped_m_s /= median_of(interval_s)
    logged_s = log["interval_s"][records]
    for logged in (
        log["distance_m"][records] / np.where(logged_s > 0, logged_s, np.nan),
        log["speed_m_s"][records],
        log["distance_m"][records] / interval_s,
    ):
        if 0.7 * stepped_m_s <= median_of(logged) <= 1.4 * stepped_m_s:
            return np.where(np.abs(logged) < MAX_SPEED_M_S, np.abs(logged), np.nan)
    return np.full(len(step_m), np.nan)


def _position_noise_m(points_m: Floats) -> float:
    """The jitter of the positions, whose third differences have 20 times its variance."""
    return spread_of(np.diff(points_m, 3, axis=0).ravel(), 0.0) / 20**0.5


def _header_down(log: Log, records: Indices) -> Flags:
    """Whether the header was down. A switch that says "up" for most of the grain is ignored."""
    down, flowing = log["header_down"][records] != 0, log.yield_kg_ha[records] > 0
    return down | ((flowing & down).sum() < 0.3 * flowing.sum())


def _smoothed(points_m: Floats, time_s: Floats, starts_run: Flags) -> Floats:
    """Average the positions, in a window that narrows toward a run's ends to keep them in place."""
    first, last = stretch_ends(starts_run)
    reach_s = np.minimum(SMOOTHING_S, np.minimum(time_s - time_s[first], time_s[last] - time_s))
    slices = window(time_s, time_s, reach_s + 1e-6)
    origin_m = points_m[0]
    return origin_m + np.column_stack([slice_means(a, *slices) for a in (points_m - origin_m).T])


def _bearings(
    points_m: Floats, along_m: Floats, starts: Flags, chord_m: float
) -> tuple[Floats, Floats]:
    """Heading and rate of turn, from a chord behind each record and one ahead of it."""
    first, last = stretch_ends(starts)
    place = points_m[:, 0] + 1j * points_m[:, 1]
    behind_m = np.maximum(along_m - chord_m, along_m[first])
    ahead_m = np.minimum(along_m + chord_m, along_m[last])
    behind, ahead = in_threads(lambda at_m: np.interp(at_m, along_m, place), [behind_m, ahead_m])
    back, forth = place - behind, ahead - place
    both = np.minimum(along_m - behind_m, ahead_m - along_m) > 0.4 * chord_m
    turn_deg = np.abs(np.angle(forth * np.conj(back), deg=True))
    turn_deg_m = np.where(both, turn_deg / np.maximum((ahead_m - behind_m) / 2, 1e-9), 0.0)
    # A long step's strip lies behind its record, and points the way that step did.
    long_step = (np.diff(along_m, prepend=0) > 0.7 * chord_m) & ~starts
    heading = np.where(long_step, back, back + forth)
    heading[heading == 0] = 1
    return (heading / np.abs(heading)).view(np.float64).reshape(-1, 2), turn_deg_m
