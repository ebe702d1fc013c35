"""The delays, one for each machine, at which adjoining passes agree best.

A scan over whole seconds finds the minimum of the disagreement, and Newton's method refines it.
Every noisy curve has a minimum, so one counts only if it is deep: see `minimum_depth`.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices
from ..windows import spread_of
from .agreement import Agreement

SHIFTS_S = np.arange(-15.0, 31.0)
"""The shifts that are tried. Published delays are 8 to 14 s (Beal and Tian 2001), but monitors take
off a guess of their own, so what is left in a log can be negative."""
NO_SHIFT = int(np.searchsorted(SHIFTS_S, 0))
MIN_PLACES = 60
"""The fewest places that give a machine a curve: about one pass of 100 m beside another."""
LEAST_LOGGED = 0.6
"""A shift is judged only if this share of the flow that it needs was logged."""
SHOULDER_S = (5, 15)
"""A curve's shoulders lie this far from its minimum, where the passes are out of step."""
DEEP = 3.3
"""A minimum is deep from this many standard errors below its shoulders. Pure noise reaches that in
few fields of a hundred."""
SLOPE_S, CURVATURE_S = 1.0, 1.5
"""The half-steps of the finite differences are long enough to step over noise, yet within the
dip."""
ROBUST = 2.0
"""A difference of this many standard deviations has half its weight in the fit."""
LEAST_LEVERAGE = 0.08
"""A change of delays is measurable from this mean squared movement of a pass against its
neighbours, per second. That is 4 where all neighbours run the opposite way, so one such place in
fifty is enough."""
RUNS = 40
"""The places are split into this many runs, whose scatter gives the delay's standard error."""
CLEAR = 3.0
"""The delays must differ from none by this many standard errors."""
BETTER = 1.65
"""The delays must also improve the agreement by this many standard errors, the one-sided 5% level.
A broad, shallow minimum can lie seconds from none by chance, and yet gain next to nothing."""
USUAL_S = 15.0
"""The prior standard deviation of a delay, which is so wide that it only steadies the solution."""
ALIKE_S = 6.0
"""The prior standard deviation between machines' delays, which is the published range."""
ALIKE_AFTER_ONSET_S = 2.0
"""The prior standard deviation between machines' delays, less their filling times."""


class Scan(NamedTuple):
    """How one machine's passes agree with their neighbours as its flow is shifted."""

    disagreement: Floats
    """The mean relative difference at each of `SHIFTS_S`."""
    shift_s: float
    """The shift with the least disagreement."""
    depth: float
    """The depth of that minimum, in standard errors."""


class DelayFit(NamedTuple):
    """Arrays have an entry per machine."""

    delay_s: Floats
    error_s: Floats
    clear: Flags
    """Whether the delay is well measured, and clearly better than none."""


def scan_delays(agreement: Agreement, fixed_s: Floats) -> dict[int, Scan]:
    """Scan for a common shift, and then for each machine's with the others held.

    Machines with a delay in `fixed_s`, or with too few adjoining passes, get no scan.
    """
    places = {
        machine: np.flatnonzero((agreement.machine == machine).any(axis=0))
        for machine in np.flatnonzero(np.isnan(fixed_s)).tolist()
    }
    free = [machine for machine, own in places.items() if len(own) >= MIN_PLACES]
    delays_s = np.nan_to_num(fixed_s)

    def scan(machines: list[int], among: Agreement) -> Scan:
        tried_s = np.tile(delays_s, (len(SHIFTS_S), 1))
        tried_s.T[machines] = SHIFTS_S
        by_tile, logged = among.curves(tried_s, NO_SHIFT)
        curve, possible = by_tile.sum(axis=1), logged >= min(LEAST_LOGGED, logged.max())
        best = int(np.argmin(np.where(possible, curve, np.inf)))
        delays_s[machines] = SHIFTS_S[best]
        return Scan(curve, SHIFTS_S[best].item(), minimum_depth(by_tile, best, possible))

    if len(free) > 1:
        scan(free, agreement)
    return {machine: scan([machine], agreement.at(places[machine])) for machine in free}


def refine_delays(
    agreement: Agreement, start_s: Floats, free: Indices, onsets_s: Floats
) -> DelayFit:
    """Refine the delays of the `free` machines together, with the others held at `start_s`."""
    delays_s, errors_s = start_s.copy(), np.full(len(start_s), np.inf)
    if len(free) == 0:
        return DelayFit(delays_s, errors_s, np.zeros(len(start_s), bool))
    delays_s[free], errors_s[free], evidence = _newton(agreement, delays_s, free, onsets_s[free])
    bounded = (delays_s > SHIFTS_S[0] + 0.5) & (delays_s < SHIFTS_S[-1] - 0.5)
    # The delays were fitted together, so they stand or fall together.
    clear = bounded & (errors_s < ALIKE_S) & (evidence > CLEAR**2 + 2 * (len(free) - 1))
    clear &= _gain_over_none(agreement, delays_s, free) > BETTER
    return DelayFit(delays_s, errors_s, clear)


def _gain_over_none(agreement: Agreement, delays_s: Floats, free: Indices) -> float:
    """How many standard errors better the passes agree with the free delays than without."""
    both_s = np.tile(delays_s, (2, 1))
    both_s[0, free] = 0.0
    without, shifted = agreement.curves(both_s, 0)[0]
    return _significance(without - shifted)


def minimum_depth(by_tile: Floats, best: int, possible: Flags) -> float:
    """How many standard errors the curve's minimum lies below the mean of its shoulders.

    Each tile of ground gives one difference, and their scatter gives the error. On a field without
    features the passes agree no better in step than out of it.
    """
    away_s = SHIFTS_S - SHIFTS_S[best]
    sides = [
        possible & (sign * away_s >= SHOULDER_S[0]) & (sign * away_s <= SHOULDER_S[1])
        for sign in (-1, 1)
    ]
    if not all(side.any() for side in sides):
        return 0.0
    rise = np.mean([by_tile[side].mean(axis=0) for side in sides], axis=0) - by_tile[best]
    return _significance(rise)


def _significance(rise: Floats) -> float:
    """How many standard errors the mean of the tiles' differences lies above 0."""
    if (freedom := len(rise) - 1) < 1:
        return 0.0
    t = rise.mean() / max(rise.std(ddof=1), 1e-9) * np.sqrt(len(rise))
    # Few tiles give a large t by chance. This is the normal deviate that is about as rare.
    return float(np.sign(t) * np.sqrt((freedom - 0.5) * np.log1p(t**2 / freedom)))


def _newton(
    agreement: Agreement, start_s: Floats, free: Indices, onsets_s: Floats
) -> tuple[Floats, Floats, float]:
    """Newton's method on all free delays: the delays, their errors, and χ² against no delay.

    Opposite passes of two machines tell only the sum of their delays. A prior settles the rest:
    machines have like delays, apart from the differences in their onsets.
    """
    seen = np.isfinite(onsets_s).all()
    offsets_s, alike_s = (onsets_s, ALIKE_AFTER_ONSET_S) if seen else (np.zeros(len(free)), ALIKE_S)
    alike = (np.eye(len(free)) - 1 / len(free)) / alike_s**2
    small = np.eye(len(free)) / USUAL_S**2
    delays_s, errors_s, evidence = start_s.copy(), np.full(len(free), np.inf), 0.0
    visible = _visible(agreement, len(start_s), free)
    curvature = _curvature(agreement, delays_s, free, visible)
    for step in range(1, 13):
        runs = _loss_slopes(agreement, delays_s, free)
        # This scales the loss to a log likelihood.
        scale = np.trace(curvature) / max(RUNS * runs.var(axis=0, ddof=1).sum(), 1e-12)
        slope = (
            scale * visible @ runs.sum(axis=0)
            + (alike + small) @ delays_s[free]
            - alike @ offsets_s
        )
        inverse = np.linalg.inv(scale * curvature + alike + small)
        step_s = -inverse @ slope
        longest_s = np.abs(step_s).max()
        delays_s[free] += step_s * min(1, 2 / max(longest_s, 1e-9))
        errors_s = np.sqrt(np.diag(inverse))
        evidence = scale * delays_s[free] @ curvature @ delays_s[free]
        if longest_s < 0.05:
            break
        if step % 4 == 0:
            curvature = _curvature(agreement, delays_s, free, visible)
    return delays_s[free], errors_s, float(evidence)


def _visible(agreement: Agreement, count: int, free: Indices) -> Floats:
    """The projection on the changes of delay that would move adjoining passes against each other.

    Passes that all run one way agree under any common shift, and noise alone makes dips there.
    """
    leverage = np.zeros((len(agreement.seam), count))
    for machine, move in zip(
        agreement.machine, agreement.weight * agreement.direction, strict=True
    ):
        leverage[np.arange(len(move)), machine] += move
    values, axes = np.linalg.eigh(leverage[:, free].T @ leverage[:, free])
    axes = axes[:, values > LEAST_LEVERAGE * len(leverage) / len(free)]
    return axes @ axes.T


def _curvature(agreement: Agreement, delays_s: Floats, free: Indices, visible: Floats) -> Floats:
    """The loss's second derivatives in the free delays, made positive semidefinite."""
    later, sooner = (
        np.array(
            [_loss_slopes(agreement, delays_s + move_s, free).sum(axis=0) for move_s in moves_s]
        )
        for moves_s in np.multiply.outer([CURVATURE_S, -CURVATURE_S], np.eye(len(delays_s))[free])
    )
    curvature = (later - sooner + later.T - sooner.T) / (4 * CURVATURE_S)
    values, axes = np.linalg.eigh(visible @ curvature @ visible)
    return axes * np.maximum(values, 0) @ axes.T


def _loss_slopes(agreement: Agreement, delays_s: Floats, free: Indices) -> Floats:
    """The slope of a robust loss in each free delay, summed over long runs of places.

    Places close together share their errors; the runs hardly do.
    """
    later, sooner = (agreement.scaled_yields(delays_s + side * SLOPE_S) for side in (1, -1))
    slope = np.array([agreement.less_seams_mean(each) for each in later - sooner]) / SLOPE_S / 2
    difference = agreement.less_seams_mean(agreement.differences(delays_s))
    noise = max(spread_of(difference, 0.0), 0.005)
    influence = agreement.weight * slope * difference / (1 + (difference / (ROBUST * noise)) ** 2)
    cell = np.arange(len(difference)) * RUNS // len(difference) * len(delays_s) + agreement.machine
    runs = np.bincount(cell.ravel(), np.nan_to_num(influence).ravel(), RUNS * len(delays_s))
    return runs.reshape(RUNS, -1)[:, free].astype(np.float64)
