"""Generalised least squares on the plots' mean yields, with errors correlated in space.

    y = X β + s h + e,    cov(e) = σ² (a · ground(range) + b · passes + c · plots),    a + b + c = 1

`ground` is the field's own pattern: exp(−distance / range). `passes` is the error that runs on
along a pass and not across it. Both are averaged over the plots' records, so a plot's size and
shape count. `plots` is independent, and inversely proportional to a plot's records.
`h` is what earlier harvests expect of each plot, and `s` how far that holds this year.

A few plots cannot tell a, b, c, s and the range well, and intervals that took the best fit as known
would be too narrow. So every combination on a grid is fitted and weighted by its restricted
likelihood (REML). Under each, β follows Student's t with (plots − terms) degrees of freedom. The
result is that mixture: the posterior of β under flat priors on β and log σ.

Spatially correlated errors follow Cho et al. (2021), Agronomy 11:2042, and the stronger correlation
along the passes follows Tanaka, arXiv:2004.12741.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import softmax

from ...stream.arrays import Floats
from .assignment import Vectors

RANGES_M = (30.0, 120.0, 1000.0)
"""The ranges tried for the ground, from patches of a few passes to a trend over the field."""
PASS_RANGES_M = 150.0, 4.0
"""The ranges along and across a pass. A real log's error lasts for tens of records, and the next
pass has its own."""
_WEIGHTS = tuple(product((0.0, 1.0, 3.0, 10.0, 30.0, 100.0), (0.0, 1.0, 4.0)))
"""The values of a / c and b / c that are tried."""
HISTORY_SLOPES = tuple(np.linspace(0, 1.5, 13))
"""The values of s that are tried. Bounding it saves a degree of freedom, which few plots need."""
_MAX_POINTS, _POINTS_PER_PLOT = 1500, 40
"""How many records stand for the plots' ground, in all and in each."""
_DRAWS = 40_000
"""This many draws place the ends of a 95% interval within about 1% of its width."""


class Posterior(NamedTuple):
    mean: Floats
    draws: Floats
    """A row for each draw of β. They are the same in every run."""
    degrees_of_freedom: int


def covariances(places_m: Sequence[Vectors]) -> Iterator[Floats]:
    """Yield the grid of covariances. A plot's places are metres along + i × across the passes."""
    each = int(np.clip(_MAX_POINTS // len(places_m), 1, _POINTS_PER_PLOT))
    middles = (np.arange(each) + 0.5) / each
    points_m = np.concatenate([own[(middles * len(own)).astype(int)] for own in places_m])
    along_m, across_m = (
        np.abs(x - x[:, None]).astype("f4") for x in (points_m.real, points_m.imag)
    )

    def between_plots(distance: np.ndarray) -> Floats:
        blocks = np.exp(-distance).reshape(len(places_m), each, len(places_m), each)
        mean = blocks.mean(axis=(1, 3), dtype=np.float64)
        # Scaled by the variance between plots, so that the weights mean the same in any layout.
        return mean / max(np.diag(mean).mean() - mean.mean(), 1e-3)

    records = np.array([len(own) for own in places_m])
    plots = np.diag(np.median(records) / records)
    passes = between_plots(along_m / PASS_RANGES_M[0] + across_m / PASS_RANGES_M[1])
    distance_m = np.hypot(along_m, across_m)
    for range_m in RANGES_M:
        ground = between_plots(distance_m / range_m)
        yield from (a * ground + b * passes + plots for a, b in _WEIGHTS)


def fit(
    yield_kg_ha: Floats, terms: Floats, places_m: Sequence[Vectors], expected_kg_ha: Floats
) -> Posterior:
    """Fit the model with `terms` as X and `expected_kg_ha` as h, which may be all zeros.

    If the columns of X depend on each other, only estimable contrasts of β have a meaning.
    """
    basis, singular, rotation = np.linalg.svd(terms, full_matrices=False)
    rank = int((singular > 1e-9 * singular[0]).sum())
    to_terms = rotation[:rank] / singular[:rank, None]
    freedom = len(yield_kg_ha) - rank
    slopes = np.array(HISTORY_SLOPES if expected_kg_ha.any() else [0.0])
    columns = np.column_stack([basis[:, :rank], expected_kg_ha, yield_kg_ha])
    means, spreads, log_likelihoods = [], [], []
    for covariance in covariances(places_m):
        root = cholesky(covariance, lower=True, check_finite=False)
        whitened = solve_triangular(root, columns, lower=True, check_finite=False)
        # The R of [X h y] holds X's own R, then Qᵀh and Qᵀy, and below those their residuals.
        r = np.asarray(np.linalg.qr(whitened, mode="r"))
        to_beta = np.linalg.inv(r[:rank, :rank]).T @ to_terms
        determinants = np.log(np.diag(root)).sum() + np.log(np.abs(np.diag(r)[:rank])).sum()
        for adjusted in r[:, -1] - np.outer(slopes, r[:, -2]):
            residual = max(float(np.linalg.norm(adjusted[rank:])), 1e-9)
            means.append(adjusted[:rank] @ to_beta)
            spreads.append(residual * to_beta)
            log_likelihoods.append(-determinants - freedom * np.log(residual))
    weights, random = softmax(log_likelihoods), np.random.default_rng(0)
    draws = []
    for mean, spread, count in zip(means, spreads, np.rint(weights * _DRAWS / 2), strict=True):
        student = random.normal(size=(int(count), rank))
        student /= np.sqrt(random.chisquare(freedom, (int(count), 1)))
        errors = student @ spread
        draws += [mean + errors, mean - errors]
    return Posterior(weights @ np.array(means), np.concatenate(draws), freedom)


def contrast_variance(terms: Floats, contrast: Floats) -> float:
    """Return a contrast's variance under ordinary least squares, in units of a plot's variance.

    `contrast` weights the first columns of `terms`. If it is not estimable, the result is infinite.
    """
    contrast = np.pad(contrast, (0, terms.shape[1] - len(contrast)))
    weights = contrast @ np.linalg.pinv(terms, rtol=1e-9)
    return float(weights @ weights) if np.allclose(weights @ terms, contrast, atol=1e-6) else np.inf


def interval(draws: Floats) -> Floats:
    """Return the ends of the 95% interval of each column of draws."""
    return np.quantile(draws, [0.025, 0.975], axis=0)
