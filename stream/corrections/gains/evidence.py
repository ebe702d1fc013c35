"""What the steps across their seams say of two flow sensors' gains.

A seam's step is the log ratio g of the two gains, plus a deviation:

    step − β · slopes = g + e,    e ~ (1 − w) N(0, s²) + w · (a treated strip's or a variety's step)

The spread s, the share w and the weights β of the steps beside it are learnt from the seams within
one sensor's own passes, where g is 0. So a step counts as far as it is unusual for this field, and
no size is too large to be a gain. The posterior of g is computed on a grid.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats
from ..passes.seams import DEPTH, Seams
from ..windows import normal_density
from .strip_levels import strip_levels

LOG_RATIOS = np.arange(-0.8, 0.801, 0.0025)
"""The values of g that are tried, which reach to one sensor reading twice the other."""
SPREADS = 0.005 * 1.4 ** np.arange(10)
"""The values of s that are tried. Real logs' passes differ by 0.4 to 9%."""
OUTLIER_SHARES, OUTLIER_SHARE_PRIOR = np.array([0.03, 0.25, 0.6]), np.array([0.8, 0.1, 0.1])
"""The values of w and their prior: an ordinary field, and trials with wide and narrow strips."""
OUTLIER_SD = 0.2
"""The standard deviation of a variety's or a treatment's effect, as a log ratio."""
SLOPE_WEIGHTS = (
    *(np.eye(DEPTH)[0] * weight for weight in (0.0, 0.5, 1.0)),
    *(-2 * memory ** np.arange(1, DEPTH + 1) for memory in (0.2, 0.4, 0.6)),
)
"""The values of β. Where the crop varies smoothly across the passes, its slope is taken off. Where
each pass has an error of its own, negative weights average several passes on each side."""
MIN_SEAMS_FOR_SLOPE = 6
"""The fewest seams within one sensor's passes from which β is learnt."""
EDGE_SD = 0.03
"""How much the effect of one treatment differs from strip to strip, as a log ratio."""
MIN_EDGES = 3
"""Fewer large steps are odd passes or a change of variety, and no trial."""
USUAL_SEAM_M, LASTING_SHARE = 300.0, 0.4
"""The spread s is that of a seam of this length. `LASTING_SHARE` of its variance lasts all along a
seam, as overlap does, and the rest falls as 1 / length."""
FULL_SAY_M = 120.0
"""A shorter seam counts in proportion. Those lie at corners, and must not outvote a long one."""
LEAST_DIFFERENCE = 0.015
"""Sensors closer than this count as alike, since no calibration does better."""
_MAX_SEAMS = 200
"""Only this many of the longest seams of a kind are used. More add no precision that matters."""


class Prior(NamedTuple):
    """What is expected of two sensors before their seams are seen."""

    alike: float
    """The chance that the two sensors read alike."""
    sd: float
    """The scale of their difference if they do not, as a log ratio."""


BETWEEN_MACHINES = Prior(0.3, 0.12)
"""Two machines mostly differ, since each has its own calibration. Two real ones were 27% apart."""
BETWEEN_DAYS = Prior(0.5, 0.1)
"""A sensor mostly holds overnight, unless it is recalibrated or cleaned, or the grain has dried."""


class Difference(NamedTuple):
    """What the seams between two sensors say of the first one's gain over the second's."""

    log_ratio: float
    """The median of the posterior."""
    error: float
    """The posterior's root mean square about that median."""
    chance_unequal: float
    step: float
    """The mean step across the seams, as measured."""
    seams: float
    """The number of seams of equal length that would carry as much weight."""
    length_m: float


class SeamModel:
    """Learns how this field's seams scatter where no gain changes, and judges steps by that."""

    def __init__(self, seams: Seams) -> None:
        is_own = seams.sensors[:, 0] == seams.sensors[:, 1]
        own = _longest(seams, is_own)
        self._outlier, self._levels = normal_density(LOG_RATIOS, OUTLIER_SD), None
        free = _without_gains(seams)
        self._log_prior = self._fit(free.step, free.length_m)
        edges = free.step[self._edge_chance(free.step, free.length_m) > 0.5]
        if len(edges) >= MIN_EDGES:
            # Steps that show between one sensor's own passes may lie between two sensors too.
            seen = normal_density(np.abs(LOG_RATIOS)[:, None] - np.abs(edges), EDGE_SD) / 2
            self._outlier = (self._outlier + 3 * seen.mean(axis=1)) / 4
            self._log_prior = self._fit(free.step, free.length_m)
        by_share = np.exp(self._log_prior - self._log_prior.max()).sum(axis=0)
        self._slope_weights = SLOPE_WEIGHTS[0]
        if len(edges) >= MIN_EDGES and by_share[1:].sum() > by_share[0]:
            spread = SPREADS[self._log_prior.max(axis=1).argmax()]
            self._levels = strip_levels(
                seams.passes[is_own],
                seams.step[is_own],
                max(spread, EDGE_SD) * _widening(seams.length_m[is_own]),
                float(np.median(np.abs(edges))),
                int(seams.passes.max()) + 1,
            )
        elif len(own.step) >= MIN_SEAMS_FOR_SLOPE:
            self._slope_weights = min(
                SLOPE_WEIGHTS, key=lambda weight: _capped_size(own.step - own.slopes @ weight)
            )
            self._log_prior = self._fit(own.step - own.slopes @ self._slope_weights, own.length_m)

    def difference(self, seams: Seams, first: int, second: int, prior: Prior) -> Difference:
        """The log ratio of two sensors' gains, from the seams between them."""
        own = _longest(seams, (seams.sensors == [first, second]).all(axis=1))
        if self._levels is None:
            steps, explained = _past_odd_passes(own) - own.slopes @ self._slope_weights, False
        else:
            by_strips = self._levels[own.passes] @ [1, -1]
            steps, explained = own.step - np.nan_to_num(by_strips), np.isfinite(by_strips)
        fit = self._log_likelihood(steps - LOG_RATIOS[:, None], own.length_m, explained)
        fit += self._log_prior[..., None]
        posterior = np.exp(fit - fit.max()).sum(axis=(0, 1))
        # Student's t with two degrees of freedom: calibrations are now and then far off.
        unequal = (2 + (LOG_RATIOS / prior.sd) ** 2) ** -1.5 / prior.sd
        posterior *= (
            prior.alike * normal_density(LOG_RATIOS, LEAST_DIFFERENCE / 3)
            + (1 - prior.alike) * unequal
        )
        posterior /= posterior.sum()
        # The median, unlike the mean, is not pulled by the small chance of another explanation.
        median = LOG_RATIOS[np.searchsorted(np.cumsum(posterior), 0.5)]
        return Difference(
            log_ratio=float(median),
            error=float(np.sqrt(posterior @ (LOG_RATIOS - median) ** 2)) + 1e-3,
            chance_unequal=float(posterior[np.abs(LOG_RATIOS) > LEAST_DIFFERENCE].sum()),
            step=float(np.average(own.step, weights=own.length_m)),
            seams=float(own.length_m.sum() ** 2 / (own.length_m**2).sum()),
            length_m=float(own.length_m.sum()),
        )

    def _fit(self, deviations: Floats, length_m: Floats) -> Floats:
        """The log posterior of each spread and outlier share, from seams without a gain."""
        fit = self._log_likelihood(deviations[None], length_m)
        return fit[..., 0] + np.log(OUTLIER_SHARE_PRIOR)

    def _edge_chance(self, deviations: Floats, length_m: Floats) -> Floats:
        """The chance that each deviation is a strip's edge, under the likeliest s and w."""
        spread, share = np.unravel_index(self._log_prior.argmax(), self._log_prior.shape)
        edge = OUTLIER_SHARES[share] * np.interp(deviations, LOG_RATIOS, self._outlier)
        plain = normal_density(deviations, SPREADS[spread] * _widening(length_m))
        return edge / (edge + (1 - OUTLIER_SHARES[share]) * plain)

    def _log_likelihood(
        self, deviations: Floats, length_m: Floats, explained: Flags | bool = False
    ) -> Floats:
        """Sums (rows, seams) to (spreads, outlier shares, rows).

        `explained` marks the seams from which any strip's edge has been taken off already.
        """
        share = np.where(explained, OUTLIER_SHARES[0], OUTLIER_SHARES[:, None, None])
        outlier = share * np.interp(deviations, LOG_RATIOS, self._outlier)
        plain = (normal_density(deviations, sd * _widening(length_m)) for sd in SPREADS)
        say = np.minimum(length_m / FULL_SAY_M, 1)
        return np.array([np.log((1 - share) * each + outlier) @ say for each in plain])


def _without_gains(seams: Seams) -> Seams:
    """The seams that show the field's own steps.

    These are one sensor's seams, and also two sensors' less their median, if they have several.
    """
    step = seams.step.copy()
    for first, second in np.unique(seams.sensors, axis=0).tolist():
        if first != second:
            rows = np.flatnonzero((seams.sensors == [first, second]).all(axis=1))
            middle = rows[np.argsort(step[rows])[len(rows) // 2]]
            step[rows] -= step[middle] if len(rows) >= 3 else np.nan
            step[middle] = np.nan
    return _longest(seams._replace(step=step), np.isfinite(step))


def _widening(length_m: Floats) -> Floats:
    """How much more the step of a seam of this length scatters than that of a usual one."""
    return np.sqrt(LASTING_SHARE + (1 - LASTING_SHARE) * USUAL_SEAM_M / length_m)


def _past_odd_passes(seams: Seams) -> Floats:
    """The steps, measured to the next pass where the one on the seam stands out from both sides.

    Such a pass is a treated strip, or narrower than it seems, and says nothing of its sensor.
    """
    back = seams.edges.sum(axis=1) / np.count_nonzero(seams.edges, axis=1).clip(1)
    is_odd = (seams.edges * seams.step[:, None] <= 0).all(axis=1)
    is_odd &= np.abs(seams.step + back) < np.abs(seams.step)
    return seams.step + back * is_odd


def _longest(seams: Seams, among: np.ndarray) -> Seams:
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(-seams.length_m[rows], kind="stable")[:_MAX_SEAMS]]
    return Seams._make(column[rows] for column in seams)


def _capped_size(deviations: Floats) -> float:
    return float(np.minimum(np.abs(deviations), OUTLIER_SD / 2).mean())
