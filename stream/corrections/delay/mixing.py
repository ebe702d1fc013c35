"""Mixing: grain spreads out on its way through the machine, and some goes round a second time.

So the flow trails behind every change in the rate of cutting. After the worst of a pass's start is
removed, yields still read several percent low for 10 to 20 s, and likewise after speeding up:

    ln(yield / true yield) = −a · exp(−t / τ) + b · ln(recent speed / speed)

where t is the time since the pass's start. a, b and τ are fitted to the differences between
adjoining passes, which start at opposite ends and change speed at different places. A term is
applied only if the log shows it clearly.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices
from ..passes.abeam import Abeam
from ..passes.seams import LEAST_YIELD
from ..passes.strips import PARALLEL_COSINE
from ..settings import Threshold, Thresholds
from ..track.model import Track
from ..windows import changes, running_mean, stretch_ends
from .flow import MOVING_M_S

FILL_TIMES_S = (4.0, 8.0, 16.0)
"""The values of τ that are tried: from a quick machine to one whose returns are heavy."""
RECENT_S = 6.0
"""The recent speed is the mean over twice this time before the record."""
CLEAR = 3.0
"""Standard errors by which a term must differ from none."""
LARGEST = 0.25
"""As a log ratio: of a correction, and of a difference in the fit. More is a fault, not mixing."""
MAX_RECORDS, MIN_SEAMS = 20_000, 12
"""In the fit. More records add no precision that matters; fewer seams give no standard error."""


class Mixing(NamedTuple):
    yield_factor: Floats
    """Per record of the track."""
    thresholds: Thresholds

    @classmethod
    def none(cls, records: int) -> "Mixing":
        return cls(np.broadcast_to(1.0, records), {})


def correct_mixing(
    track: Track, abeam: Abeam, passes: Indices, relative_yield: Floats, in_crop: Flags
) -> Mixing:
    """`relative_yield` is over the typical, and NaN for a removed record."""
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
        """A step all along a seam is a treated strip or a gain."""
        return values - (np.bincount(group, values) / size)[group]

    response = centred(np.clip(centred(steps[row, side]), -LARGEST, LARGEST))
    since_s, after_turn = _since_start_s(track, in_crop)
    speed_term = _speed_term(track)

    def filling(fill_s: float, rows: Indices | slice) -> Floats:
        # A run that goes straight on may follow a gap in the log, with the machine still full.
        lacking, turned = -np.exp(-since_s[rows] / fill_s), after_turn[rows]
        return np.array([lacking * turned, lacking * ~turned])

    by_speed = centred(speed_term[record] - speed_term[other])

    def terms(fill_s: float) -> Floats:
        return np.array([*map(centred, filling(fill_s, record) - filling(fill_s, other)), by_speed])

    fits = {fill_s: _Fit(terms(fill_s), response) for fill_s in FILL_TIMES_S}
    fill_s = min(fits, key=lambda each: fits[each].residual @ fits[each].residual)
    weights = fits[fill_s].clear_weights(seam)
    if not weights.any():
        return Mixing.none(len(track))
    error = weights[:2] @ filling(fill_s, slice(None)) + weights[2] * speed_term
    error = error.clip(-LARGEST, LARGEST)
    thresholds = {"fill_time_s": Threshold(fill_s, "estimate")} if weights[:2].any() else {}
    return Mixing(np.exp(-np.where(np.isfinite(relative_yield), error, 0.0)), thresholds)


def _since_start_s(track: Track, in_crop: Flags) -> tuple[Floats, Flags]:
    """The time since the machine entered the crop, and whether it had turned before that."""
    starts = changes(in_crop) | track.starts_run
    first, _ = stretch_ends(starts)
    last_in_crop = np.maximum.accumulate(np.where(in_crop, np.arange(len(track)), 0))[first - 1]
    straight_on = (track.heading[first] * track.heading[last_in_crop].conj()).real > PARALLEL_COSINE
    return track.time_s - track.time_s[first], ~straight_on


def _speed_term(track: Track) -> Floats:
    every = np.ones(len(track), bool)
    recent_m_s = running_mean(track.time_s, track.speed_m_s, RECENT_S, every, -RECENT_S)
    ratio = np.fmax(recent_m_s, MOVING_M_S) / np.maximum(track.speed_m_s, MOVING_M_S)
    return np.clip(np.log(ratio), -2 * LARGEST, 2 * LARGEST)


class _Fit:
    """Least squares."""

    def __init__(self, terms: Floats, response: Floats) -> None:
        self._terms = terms
        self._inverse = np.linalg.pinv(terms @ terms.T, hermitian=True, rcond=1e-8)
        self._weights = self._inverse @ (terms @ response)
        self.residual = response - self._weights @ terms

    def clear_weights(self, seam: Indices) -> Floats:
        """With 0 for each that is not clearly above 0.

        The standard errors take each seam as one observation, since errors run on along a pass.
        """
        scores = np.array([np.bincount(seam, term * self.residual) for term in self._terms])
        error = np.linalg.norm(self._inverse @ scores, axis=1)
        # A term that rests on a seam or two fits them exactly, and its error would seem to be 0.
        leverage = np.array([np.bincount(seam, term**2) for term in self._terms])
        widespread = leverage.max(axis=1) < leverage.sum(axis=1) / 3
        return np.where(widespread & (self._weights > CLEAR * error), self._weights, 0.0)
