"""Kept records averaged over a few metres of pass, and the covariance of those blocks' errors.

A flow sensor's error runs on along a pass for seconds to minutes, so nearby blocks of one pass do
not average it away. Adjoining passes were cut minutes apart, and have independent errors. So

    r = block − (right neighbour + left neighbour) / 2

holds little of the crop, and its covariance along the pass is 1.5 times the error's.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...stream.arrays import Flags, Floats, Indices
from ...stream.corrections.corrected import Corrected
from ...stream.corrections.noise import LEAST_NOISE, NOISE_FLOOR, record_noise
from ...stream.corrections.settings import Threshold, Thresholds
from ...stream.corrections.windows import median_of, running_mean, spread_of

BLOCK_M = 8.0
"""The length of a block: a little under a pixel, and about as far as the machine mixes grain."""
LAGS = np.array([1, 2, 3, 5, 8, 12, 18])
"""The variogram of r is measured at these lags, in blocks, up to about a minute's travel."""
RANGES_M = np.array([8.0, 50.0])
"""The ranges of the two correlated errors in real logs, which last seconds and half a minute."""
MAX_PASS_ERROR = 0.03
"""A whole pass's offset counts as error up to this size. A larger one is a treated strip."""
MIN_PAIRS = 50
"""The fewest pairs of blocks from which the variogram is measured at one lag."""
UNKNOWN_CORRELATION = 2.0
"""Where too few passes adjoin to measure it, correlation is taken to double the variance."""
USUAL_EXPONENT, EXPONENT_SD = 0.5, 0.5
"""Errors grow as a power of the yield: 1 if they are a share of it, and 0 if they are as large in a
poor crop as in a good one, as in most real logs. This prior spans the two."""
BLOCKS_PER_ERROR = 3.0
"""About this many blocks in a row share an error, and count as one in that fit."""
MOST_SHARE_GROWTH = 3.0
"""Errors fall again towards a failed crop: their share of the yield grows no more than this."""
TABLE_LAGS = 48
"""Blocks this many apart, about three minutes, share no error."""


class Blocks(NamedTuple):
    """The blocks and their error model. Yields are relative to the typical yield."""

    points_m: Floats
    value: Floats
    passes: Indices
    place: Indices
    """Each block's number along the track, so that the difference of two is their lag."""
    scale: Floats
    """The size of each block's errors, over their size at the typical yield."""
    own_variance: Floats
    """The relative variance of the part of the error that no other block shares."""
    covariance: Floats
    """The covariance of two blocks' relative errors, by their lag. The last entry is 0."""
    error_m: float
    """The errors' covariance integrated along the pass, without the offsets of whole passes."""
    exponent: float
    """The power of the yield with which the errors grow."""


def make_blocks(
    corrected: Corrected, kept: Flags, middles_m: Floats, noise_pct: float | None
) -> tuple[Blocks, Thresholds]:
    """Average the kept records into blocks, and measure their errors.

    A `noise_pct` that the user has set counts as independent from record to record.
    """
    track, relative = corrected.track, corrected.yield_kg_ha / corrected.typical_kg_ha
    step_m = median_of(track.step_m[kept])
    length_m = step_m * max(1, round(BLOCK_M / step_m)) if step_m > 0 else BLOCK_M
    # Records without a heading are grouped by ground, and share no error.
    east, north = ((middles_m - middles_m.min(axis=0)) // BLOCK_M).T
    lone = -TABLE_LAGS * (1 + east * (north.max() + 1) + north)
    place = np.where(track.followed, track.along_m // length_m, lone)[kept].astype(np.intp)
    place, first, block = np.unique(place, return_index=True, return_inverse=True)
    weight = np.maximum(track.step_m[kept], 1e-3)
    weight /= np.bincount(block, weight)[block]

    def mean(values: Floats) -> Floats:
        return np.bincount(block, weight * values[kept]).astype(np.float64)

    value, passes = mean(relative), corrected.passes[kept][first]
    near = running_mean(track.along_m, relative, max(2 * BLOCK_M, 1.2 * step_m), kept)
    right, left = (
        mean(np.where(np.isnan(side), near, side)) for side in corrected.abeam.beside(near).T
    )
    # A scale from the block alone would give low readings more weight than high ones.
    local = (mean(near) + right + left) / 3
    averaging = np.bincount(block, weight**2).astype(np.float64)

    block_of = np.full(len(track), np.nan)
    block_of[kept] = value[block]
    middle = np.flatnonzero(kept)[
        (first + np.append(first[1:], len(block)) - 1) // 2 if track.in_order else first
    ]
    beside = np.append(block_of, np.nan)[corrected.abeam.neighbour[middle]]
    residual = _residuals(value, beside, local)
    exponent = 1.0 if noise_pct else _fit_exponent(residual, local, place)
    scale = error_scale(local, exponent)
    fitted = None if noise_pct else _fit_errors(residual / scale, place, length_m)
    if fitted is None:
        noise = (
            noise_pct / 100
            if noise_pct
            else record_noise(relative, kept) * UNKNOWN_CORRELATION**0.5
        )
        own_variance, covariance, whole_pass = noise**2 * averaging, np.zeros(TABLE_LAGS), 0.0
    else:
        nugget, covariance, whole_pass = fitted
        own_variance = nugget * averaging / median_of(averaging)
        noise = np.sqrt(nugget / np.median(averaging) + covariance[0])
    error_m = length_m * (np.median(own_variance) + 2 * covariance.sum() - covariance[0])
    points_m = np.column_stack([mean(axis) for axis in middles_m.T])
    blocks = Blocks(
        points_m,
        value,
        passes,
        place,
        scale,
        own_variance,
        covariance + whole_pass * np.linspace(1, 0, TABLE_LAGS),
        float(error_m),
        exponent,
    )
    block_error = np.sqrt(np.median(own_variance) + blocks.covariance[0])
    return blocks, {
        "noise_pct": Threshold.choose(noise_pct, 100 * noise),
        "block_error_pct": Threshold(100 * float(block_error), "estimate"),
        "error_exponent": Threshold(exponent, "estimate"),
    }


def error_scale(relative_yield: Floats, exponent: float) -> Floats:
    """The size of the errors at these yields, over their size at the typical yield."""
    base = np.maximum(relative_yield, NOISE_FLOOR)
    return np.minimum(base**exponent, MOST_SHARE_GROWTH * base)


def _residuals(value: Floats, beside: Floats, local: Floats) -> Floats:
    """The residuals r, scaled to one block's error. They are NaN where the crop has failed."""
    if np.isfinite(beside).all(axis=1).mean() > 0.2:
        residual = (value - beside.mean(axis=1)) / 1.5**0.5
    else:
        residual = (value - np.fmax(*beside.T)) / 2**0.5
    return np.where(local > 2 * NOISE_FLOOR, residual, np.nan)


def _fit_exponent(residual: Floats, local: Floats, place: Indices) -> float:
    """The slope of ln |Δr| on ln(local yield), between 0 and 1.

    Δr is the change to the next block. That leaves out a poor patch's own shape, which is in r.
    """
    change, local = np.diff(residual), (local[1:] + local[:-1]) / 2
    known = np.isfinite(change) & (np.diff(place) == 1)
    size = np.abs(change[known])
    if len(size) < MIN_PAIRS or not size.any():
        return USUAL_EXPONENT
    # Near 0 the logarithm scatters widely, and tells nothing more.
    y, x = np.log(np.maximum(size, 0.1 * size.mean())), np.log(local[known])
    x -= x.mean()
    prior = BLOCKS_PER_ERROR * y.var() / EXPONENT_SD**2 + 1e-9
    return float(np.clip((x @ y + prior * USUAL_EXPONENT) / (x @ x + prior), 0, 1))


def _fit_errors(
    residual: Floats, place: Indices, length_m: float
) -> tuple[float, Floats, float] | None:
    """The nugget c₀, the table of Σ cₖ exp(−lag / rangeₖ), and c∞, fitted to r's variogram.

    A treated strip's effect is constant along its pass, so the variogram leaves it out. c∞ is what
    remains of r's variance. All spreads are medians, which a zone's edge does not sway.
    """
    variogram = np.full(len(LAGS), np.nan)
    for number, lag in enumerate(LAGS):
        change = (residual[lag:] - residual[:-lag])[place[lag:] - place[:-lag] == lag]
        if np.isfinite(change).sum() >= MIN_PAIRS:
            variogram[number] = spread_of(change) ** 2 / 2
    measured = np.isfinite(variogram)
    if measured.sum() < 3:
        return None
    decay = np.exp(-np.arange(TABLE_LAGS)[:, None] * length_m / RANGES_M)
    shapes = np.column_stack([np.ones(len(LAGS)), 1 - decay[LAGS]])[measured]
    parts = _non_negative_fit(shapes, variogram[measured])
    whole_pass = np.clip(spread_of(residual) ** 2 - parts.sum(), 0, MAX_PASS_ERROR**2)
    covariance = decay @ parts[1:]
    covariance[-1] = 0.0
    return max(parts[0], 0.05 * parts.sum(), LEAST_NOISE**2), covariance, float(whole_pass)


def _non_negative_fit(shapes: Floats, values: Floats) -> Floats:
    """Least squares with no coefficient below 0. With three shapes, every subset can be tried,
    which spares a small field the import of scipy.optimize."""
    best, least_misfit = np.zeros(shapes.shape[1]), np.inf
    for size in range(1, shapes.shape[1] + 1):
        for used in map(list, combinations(range(shapes.shape[1]), size)):
            parts = np.zeros(shapes.shape[1])
            parts[used] = np.linalg.lstsq(shapes[:, used], values)[0]
            misfit = ((shapes @ parts - values) ** 2).sum()
            if (parts >= 0).all() and misfit < least_misfit:
                best, least_misfit = parts, misfit
    return best
