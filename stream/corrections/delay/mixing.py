"""Mixing: grain spreads out on its way through the machine, and some goes round a second time.

Once the delay is taken off, a reading still holds grain that was cut seconds before and after. So
yields read low for 10 to 20 s into a pass, and likewise after speeding up. With R the area cut per
second, which the track gives, and Rₖ its mean over a window of time near the record:

    ln(yield / true yield) = Σ wₖ (Rₖ / R − 1)

The weights wₖ are the shares of the grain that come from each window. They are fitted to the
differences between adjoining passes, which start at opposite ends and change speed at different
places. Monitors treat a pass's ends in their own ways, so the time outside the crop has a second
set of weights. Nothing is applied unless the log shows the effect clearly.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices
from ...threads import in_threads
from ..passes.abeam import Abeam
from ..passes.seams import LEAST_YIELD
from ..passes.strips import PARALLEL_COSINE
from ..settings import Threshold, Thresholds
from ..track.model import Track
from ..windows import changes, stretch_ends
from .flow import running_total

WINDOW_EDGES_S = np.array([-30.0, -9.0, 0.0, 6.0])
"""The windows hold the grain of the returns elevator, slow grain and quick grain."""
PRIOR_SD = np.repeat([0.3, 0.15], 3)
"""The prior standard deviations of the weights, and of their changes outside the crop."""
CLEAR_CHI2 = 16.8
"""Six weights that are truly 0 give a larger χ² in one log of a hundred."""
LARGEST = 0.3
"""The largest correction, and the largest residual in the fit, as a log ratio. More is a fault."""
MAX_RECORDS = 20_000
"""A larger log is sampled for the fit, since more records add no precision that matters."""
MIN_SEAMS = 12
"""Fewer seams give no standard error."""


class Mixing(NamedTuple):
    """The correction for mixing."""

    yield_factor: Floats
    """What each record's yield is multiplied by."""
    thresholds: Thresholds

    @classmethod
    def none(cls, records: int) -> "Mixing":
        return cls(np.broadcast_to(1.0, records), {})


def correct_mixing(
    track: Track,
    abeam: Abeam,
    passes: Indices,
    relative_yield: Floats,
    swath_m: Floats,
    speed_m_s: Floats,
) -> Mixing:
    """Fit the weights to the seams, and give each record's correction.

    `relative_yield` is over the typical yield, and NaN for a removed record. `swath_m` is 0 between
    passes. `speed_m_s` is the speed that the yields were computed with.
    """
    log_yield = np.log(np.where(relative_yield > LEAST_YIELD, relative_yield, np.nan))
    sample = np.arange(0, len(track), len(track) // MAX_RECORDS + 1)
    steps = log_yield[sample, None] - np.append(log_yield, np.nan)[abeam.neighbour[sample]]
    row, side = np.nonzero(np.isfinite(steps))
    record, other = sample[row], abeam.neighbour[sample[row], side]
    low, high = (end(passes[record], passes[other]) for end in (np.minimum, np.maximum))
    seams, seam = np.unique(low * (passes.max() + 1) + high, return_inverse=True)
    if len(seams) < MIN_SEAMS:
        return Mixing.none(len(track))
    group = 2 * seam + (passes[record] == low)
    size = np.bincount(group).clip(1)

    def centred(values: Floats) -> Floats:
        """A step all along a seam is a treated strip or a gain, so its mean is taken off."""
        return values - (np.bincount(group, values) / size)[group]

    terms = _terms(track, swath_m, speed_m_s)
    differences = np.array([centred(term[record] - term[other]) for term in terms])
    weights = _clear_weights(differences, centred(steps[row, side]), seam)
    if not weights.any():
        return Mixing.none(len(track))
    kept = np.isfinite(relative_yield)
    error = (weights.astype(terms.dtype) @ terms).clip(-LARGEST, LARGEST)
    factor = np.exp(-np.where(kept, error, 0), dtype=np.float64)
    mean_pct = 100 * (factor[kept].mean() - 1)
    return Mixing(factor, {"mixing_correction_pct": Threshold(float(mean_pct), "estimate")})


def _terms(track: Track, swath_m: Floats, speed_m_s: Floats) -> Floats:
    """A row of Rₖ / R − 1 for each window, then one of the part due to the pass's ends."""
    in_crop, middle_s = swath_m > 0, track.time_s - track.interval_s / 2

    def window_means(rate: Floats) -> np.ndarray:
        total = running_total(track, rate)
        amounts = np.diff([total(middle_s + edge_s) for edge_s in WINDOW_EDGES_S], axis=0)
        return (amounts / np.diff(WINDOW_EDGES_S)[:, None]).astype(np.float32)

    rates = in_crop.astype(np.float64), track.speed_m_s * swath_m
    share_in_crop, cut_m2_s = in_threads(window_means, rates)
    own_m2_s = np.maximum(speed_m_s * swath_m, 1e-3, dtype=np.float32)
    within = (cut_m2_s / own_m2_s - share_in_crop).clip(-1, 1)
    outside = (share_in_crop - 1) * ~_resumed(track, in_crop)
    return np.vstack([within + outside, outside])


def _resumed(track: Track, in_crop: Flags) -> Flags:
    """The stretches that go straight on after a gap in the log, so the machine may be full."""
    first, _ = stretch_ends(changes(in_crop) | track.starts_run)
    starts = np.flatnonzero(track.starts_run & in_crop)[1:]
    cutting = np.flatnonzero(in_crop)
    before = cutting[np.searchsorted(cutting, starts) - 1]
    straight_on = np.zeros(len(track), bool)
    turn = track.heading[starts] * track.heading[before].conj()
    straight_on[starts] = turn.real > PARALLEL_COSINE
    return straight_on[first]


def _clear_weights(terms: Floats, response: Floats, seam: Indices) -> Floats:
    """The weights by robust ridge regression, or zeros unless together they are clearly not 0.

    Errors run on along a pass, so the noise is measured with each seam as one observation.
    """
    products, weights = terms @ terms.T, np.zeros(len(terms))
    variance = np.inf
    for _ in range(5):
        residual = (response - weights @ terms).clip(-LARGEST, LARGEST)
        scores = np.array([np.bincount(seam, term * residual) for term in terms])
        by_seam = (scores**2).sum() / max(np.trace(products), 1e-9)
        # Each pair of records is seen from both sides, so it counts half at most.
        variance = max(by_seam, 2 * residual.var(), 1e-9)
        ridge = np.diag(variance / PRIOR_SD**2)
        weights += np.linalg.solve(products + ridge, scores.sum(axis=1) - ridge @ weights)
    # An effect that rests on a seam or two is a fault of those passes.
    explained = np.bincount(seam, (weights @ terms) ** 2)
    is_widespread = explained.max() < explained.sum() / 3
    return weights * (is_widespread and explained.sum() > CLEAR_CHI2 * variance)
