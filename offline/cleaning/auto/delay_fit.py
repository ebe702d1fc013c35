"""The delays, one for each machine, at which adjoining passes agree best."""

from typing import NamedTuple

import numpy as np

from ...field import Flags, Floats, Indices
from .agreement import Agreement
from .windows import spread_of

SHIFTS_S = np.arange(-15.0, 31.0)
NO_SHIFT = 15
MIN_PLACES = 60
SLOPE_S = 1.0
CURVATURE_S = 1.5
ROBUST = 2.0
"""Standard deviations at which a difference has half its weight."""
RUNS = 40
CLEAR = 3.0
"""Standard errors by which the delays must differ from none."""
ALIKE_S = 6.0
"""How far machines' delays usually differ."""
ALIKE_AFTER_ONSET_S = 2.0
"""How far they do once the time that each takes to fill at a pass's start is taken off."""


class DelayFit(NamedTuple):
    """By machine."""

    delay_s: Floats
    error_s: Floats
    clear: Flags
    curves: dict[int, Floats]
    """The disagreement at each of `SHIFTS_S`, for the machines with enough adjoining passes."""


def fit_delays(agreement: Agreement, fixed_s: Floats, onsets_s: Floats) -> DelayFit:
    """Scan for a common shift, then for each machine's with the others held; then refine."""
    places = {
        machine: np.flatnonzero((agreement.machine == machine).any(axis=0))
        for machine in np.flatnonzero(np.isnan(fixed_s)).tolist()
    }
    free = np.array([each for each, own in places.items() if len(own) >= MIN_PLACES], np.intp)
    delays_s, errors_s = np.nan_to_num(fixed_s), np.full(len(fixed_s), np.inf)
    if len(free) == 0:
        return DelayFit(delays_s, errors_s, np.zeros(len(fixed_s), bool), {})

    def scan(machines: Indices | int, among: Indices) -> Floats:
        tried_s = np.tile(delays_s, (len(SHIFTS_S), 1))
        tried_s.T[machines] = SHIFTS_S
        curve = agreement.curve(tried_s, among, NO_SHIFT)
        delays_s[machines] = SHIFTS_S[np.argmin(curve)]
        return curve

    if len(free) > 1:
        scan(free, np.arange(len(agreement.seam)))
    curves = {machine: scan(machine, places[machine]) for machine in free.tolist()}
    delays_s[free], errors_s[free], evidence = _refine(agreement, delays_s, free, onsets_s[free])
    bounded = (delays_s > SHIFTS_S[0] + 0.5) & (delays_s < SHIFTS_S[-1] - 0.5)
    # The delays were fitted together, so they stand or fall together.
    clear = bounded & (errors_s < ALIKE_S) & (evidence > CLEAR**2 + 2 * (len(free) - 1))
    return DelayFit(delays_s, errors_s, clear, curves)


def _refine(
    agreement: Agreement, start_s: Floats, free: Indices, onsets_s: Floats
) -> tuple[Floats, Floats, float]:
    """Newton's method for all free delays at once: they, their errors, and χ² against none.

    Opposite passes of two machines tell only the sum of their delays. That machines are alike,
    but for their onsets, settles the rest.
    """
    seen = np.isfinite(onsets_s).all()
    offsets_s, alike_s = (onsets_s, ALIKE_AFTER_ONSET_S) if seen else (0.0, ALIKE_S)
    alike = (np.eye(len(free)) - 1 / len(free)) / alike_s**2
    delays_s, moves_s = start_s.copy(), CURVATURE_S * np.eye(len(start_s))[free]
    errors_s, evidence = np.full(len(free), np.inf), 0.0
    curvature = np.zeros_like(alike)
    for step in range(12):
        if step % 4 == 0:
            later, sooner = (
                np.array([_pulls(agreement, delays_s + move_s, free).sum(axis=0) for move_s in way])
                for way in (moves_s, -moves_s)
            )
            curvature = (later - sooner + later.T - sooner.T) / (4 * CURVATURE_S)
        if not np.trace(curvature) > 0:
            break
        runs = _pulls(agreement, delays_s, free)
        # This scales the loss to a log likelihood.
        worth = np.trace(curvature) / max(RUNS * runs.var(axis=0, ddof=1).sum(), 1e-12)
        slope, information = worth * runs.sum(axis=0), worth * curvature
        values, axes = np.linalg.eigh(information + alike)
        inverse = axes / np.maximum(values, 1 / ALIKE_S**2) @ axes.T
        step_s = -inverse @ (slope + alike @ (delays_s[free] - offsets_s))
        longest_s = np.abs(step_s).max()
        delays_s[free] += step_s * min(1, 2 / max(longest_s, 1e-9))
        errors_s, evidence = (
            np.sqrt(np.diag(inverse)),
            delays_s[free] @ information @ delays_s[free],
        )
        if longest_s < 0.05:
            break
    return delays_s[free], errors_s, float(evidence)


def _pulls(agreement: Agreement, delays_s: Floats, free: Indices) -> Floats:
    """The slope of a robust loss in each free delay, summed over long runs of places.

    Places close together share their errors; the runs hardly do.
    """
    later, sooner = (agreement.levels(delays_s + side * SLOPE_S) for side in (1, -1))
    slope = np.array([agreement.less_seams_mean(each) for each in later - sooner]) / SLOPE_S / 2
    difference = agreement.differences(delays_s)
    noise = max(spread_of(difference, 0.0), 0.005)
    pull = agreement.weight * slope * difference / (1 + (difference / (ROBUST * noise)) ** 2)
    cell = np.arange(len(difference)) * RUNS // len(difference) * len(delays_s) + agreement.machine
    runs = np.bincount(cell.ravel(), np.nan_to_num(pull).ravel(), RUNS * len(delays_s))
    return runs.reshape(RUNS, -1)[:, free].astype(np.float64)
