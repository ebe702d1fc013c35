"""Flow delay: grain reaches the sensor some seconds after it was cut.

Passes driven in opposite directions then disagree about where the field's features lie. The delay
is the shift of the flow at which adjoining passes disagree least.
"""

from typing import NamedTuple

import numpy as np

from ....stream.reasons import Reason
from ...field import Flags, Floats, Indices
from ..settings import EVERY_MACHINE
from .flow import flow_later, ground_ha_s, rebuild_flow, slip_s
from .windows import changes, median_of, near
from .work import Work

SHIFTS_S = np.arange(-15.0, 31.0)
NO_SHIFT = 15
TICK_S = 0.5
MAX_PAIRS = 4_000
"""Per machine. More add time, and no precision that matters."""
MIN_PAIRS = 60
CAP = 0.3
"""Of the typical yield: a larger difference is a fault or an edge, and counts no more."""
CLEAR = 3.0
"""Standard errors by which the best shift must beat no shift."""
PASS_END_S = 6.0


class Pairs(NamedTuple):
    """Records abeam of each other, with each one's relative yield under every shift."""

    machine: Indices
    """(2, pairs)"""
    relative: np.ndarray
    """(2, pairs, shifts)"""


def correct_delay(work: Work, wet_kg_s: Floats) -> tuple[Floats, Floats]:
    """Shift each machine's flow. Returns the delays by machine, and each footprint's slip in s."""
    track = work.track
    flow_kg_s = rebuild_flow(track, work.yield_kg_ha, work.width_m, wet_kg_s)
    fixed = work.settings.delay_s
    delays_s = np.array(
        [fixed.get(name, fixed.get(EVERY_MACHINE, np.nan)) for name in work.machine_names], float
    )
    if np.isnan(delays_s).any():
        delays_s = _estimate(work, _pairs(work, flow_kg_s), delays_s)

    slips_s, rate_ha_s = np.zeros(len(track)), np.full(len(track), np.nan)
    for machine in np.intersect1d(np.flatnonzero(delays_s), track.machine):
        own = track.machine == machine
        slips_s[own] = slip = slip_s(track, own, delays_s[machine])
        rate_ha_s[own] = ground_ha_s(track, work.width_m, slip)[own]
    shifted = (delays_s[track.machine] != 0) & track.followed
    later_kg_s = flow_later(track, flow_kg_s, delays_s[track.machine] + slips_s)
    work.mark(shifted & np.isnan(later_kg_s), Reason.FLOW_NOT_LOGGED)
    work.mark(shifted & np.isnan(rate_ha_s), Reason.NEAR_STOP)
    work.yield_kg_ha = np.where(shifted, later_kg_s / rate_ha_s, work.yield_kg_ha)
    return delays_s, slips_s


def _pairs(work: Work, flow_kg_s: Floats) -> Pairs:
    track = work.track
    ends = track.starts_run | changes(track.header_down) | (work.reasons == Reason.TURN)
    ends |= np.append(track.starts_run[1:], True)
    rate_ha_s = ground_ha_s(track, work.width_m)
    steady = work.kept & ~near(track.time_s, ends, PASS_END_S) & np.isfinite(rate_ha_s)
    record, side = np.nonzero(steady[:, None] & (work.beside(steady.astype(float)) == 1))
    stride = np.bincount(track.machine[record]) // MAX_PAIRS + 1
    thinned = record % stride[track.machine[record]] == 0
    both = np.array([record, work.abeam.neighbour[record, side]])[:, thinned]

    middle_s = track.time_s - track.interval_s / 2
    smooth_kg_s = _on_ticks(work, middle_s, flow_kg_s)
    tick = np.rint(middle_s[both] / TICK_S).astype(np.intp)[..., None]
    later_kg_s = smooth_kg_s[tick + (SHIFTS_S / TICK_S).astype(np.intp)]
    relative = later_kg_s / (rate_ha_s[both] * work.typical_kg_ha).astype(np.float32)[..., None]

    # Unequal gains would drown the evidence of pairs from two machines.
    machine = track.machine[both]
    couple = machine[0] * len(work.machine_names) + machine[1]
    for each in np.unique(couple[machine[0] != machine[1]]):
        ours, theirs = (median_of(one[couple == each, NO_SHIFT]) for one in relative)
        if ours > 0 and theirs > 0:
            relative[1, couple == each] *= ours / theirs
    return Pairs(machine, relative)


def _on_ticks(work: Work, middle_s: Floats, flow_kg_s: Floats) -> np.ndarray:
    """The flow on an even clock, smoothed so that no shift gains by averaging more noise."""
    track = work.track
    known = np.isfinite(flow_kg_s)
    tick = np.rint(middle_s[known] / TICK_S).astype(np.intp)
    ticks = int((middle_s[-1] + SHIFTS_S[-1]) / TICK_S) + 2
    sigma = max(1.2, 0.6 * median_of(track.interval_s)) / TICK_S
    kernel = np.exp(-0.5 * (np.arange(-int(3 * sigma), int(3 * sigma) + 1) / sigma) ** 2)
    weight_s = track.interval_s[known]
    mass, covered_s = (
        np.convolve(np.bincount(tick, amount, ticks), kernel / kernel.sum(), "same")
        for amount in (flow_kg_s[known] * weight_s, weight_s)
    )
    return (mass / np.where(covered_s > 0.6 * TICK_S, covered_s, np.nan)).astype(np.float32)


def _estimate(work: Work, pairs: Pairs, fixed_s: Floats) -> Floats:
    """Start from the best common shift; then each machine in turn, with the others held."""
    free = np.flatnonzero(np.isnan(fixed_s))
    common = np.argmin(_curve(_disagreement(pairs, np.ones_like(pairs.machine, bool), None)))
    shift = np.where(np.isnan(fixed_s), common, np.rint(fixed_s) + NO_SHIFT)
    shift = np.clip(shift, 0, len(SHIFTS_S) - 1).astype(np.intp)
    delays_s = fixed_s.copy()
    for _ in range(6):
        before = shift.copy()
        for machine in free:
            disagreement = _disagreement(pairs, pairs.machine == machine, shift)
            curve = _curve(disagreement)
            shift[machine] = np.argmin(curve) if len(disagreement) >= MIN_PAIRS else NO_SHIFT
            delays_s[machine], verdict = _judge(disagreement, curve)
            evidence = {"shift_s": SHIFTS_S.tolist(), "disagreement_pct": (100 * curve).round(3)}
            evidence["disagreement_pct"] = evidence["disagreement_pct"].tolist()
            if work.track.assumed_rate[work.track.machine == machine].any():
                verdict += " (the log has no time, so its seconds are assumed)"
            work.note(
                machine,
                delay={"delay_s": float(delays_s[machine]), **evidence, "verdict": verdict},
            )
        if len(free) == 1 or (shift == before).all():
            break
    return delays_s


def _disagreement(pairs: Pairs, moves: Flags, held: Indices | None) -> np.ndarray:
    """Per pair and shift, for the pairs with a record that moves; the other stays as held."""
    chosen = np.flatnonzero(moves.any(axis=0))
    relative = pairs.relative[:, chosen]
    if held is not None:
        side, pair = np.nonzero(~moves[:, chosen])
        relative[side, pair] = relative[side, pair, held[pairs.machine[side, chosen[pair]]], None]
    return np.minimum(np.abs(relative[0] - relative[1]), CAP)


def _curve(disagreement: np.ndarray) -> Floats:
    """Mean disagreement by shift.

    Gaps in the log take different pairs out of different shifts. So each shift is compared with
    the next on the pairs that they share, and the steps are added up.
    """
    steps = np.diff(disagreement, axis=1)
    curve = np.concatenate([[0], np.cumsum(np.nansum(steps, axis=0, dtype=np.float64))])
    unshifted = disagreement[:, NO_SHIFT]
    count = max(int(np.isfinite(unshifted).sum()), 1)
    return (curve - curve[NO_SHIFT] + float(np.nansum(unshifted))) / count


def _judge(disagreement: np.ndarray, curve: Floats) -> tuple[float, str]:
    best = int(np.argmin(curve))
    if len(disagreement) < MIN_PAIRS:
        return 0.0, "too few adjoining passes to tell"
    if best == NO_SHIFT:
        return 0.0, "passes agree best as logged"
    # Pairs close together share their errors: judge by long runs of them.
    gains = np.nan_to_num(disagreement[:, NO_SHIFT] - disagreement[:, best])
    runs = np.array([run.mean() for run in np.array_split(gains, 30)])
    clear = runs.mean() > CLEAR * runs.std(ddof=1) / np.sqrt(len(runs))
    if not clear or best in (0, len(curve) - 1):
        return 0.0, "no clear minimum"
    below, at, above = curve[best - 1 : best + 2]
    between = (below - above) / (2 * (below - 2 * at + above))
    return round(float(SHIFTS_S[best] + between), 1), "a clear minimum"
