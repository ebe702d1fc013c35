"""Whole passes that truly yield more or less than their neighbours: treated strips and varieties.

A pixel's neighbourhood holds only a few blocks of each pass, too few to tell a strip from the
sensor's error, so kriging alone would shrink it. The whole seam tells them apart. Each pass's
factor is therefore taken out before kriging, and put back afterwards.
"""

import numpy as np

from ...stream.arrays import Floats
from ...stream.corrections.passes.seams import Seams

LEAST_CHANCE = 0.5
"""A field has strips if some seam is more likely than not to be the edge of one."""
LEAST_STEP_ERROR = 0.02
"""The least error of a seam's step, which overlap and the crop's slope leave at any length."""
NOISE_SHARES = (0.25, 0.5)
"""A seam's variance lies between these shares of what the measured error implies. That measure
includes the crop's own differences between passes, which mostly average out along a seam."""
FACTOR_SD = 0.2
"""The prior standard deviation of a strip's effect, as a log ratio. It keeps steps from adding
up."""
ITERATIONS = 200
"""The number of rounds of Jacobi's method, whose error shrinks by about 2% in each."""


def pass_factors(seams: Seams, count: int, error_m: float) -> Floats:
    """By pass number, its yield over that of the surface around it; 1 away from any strip.

    `error_m` is the sensor's relative variance times the length over which it holds, so that the
    mean over L metres has the variance `error_m` / L. The log factors minimise

        Σ seams (factor₁ − factor₂ − chance × step)² / variance + Σ passes factor² / FACTOR_SD²

    where a seam's chance is that of being a strip's edge.
    """
    variance = 2 * error_m / seams.length_m + LEAST_STEP_ERROR**2
    chance, variance = _find_edges(seams.step, variance)
    step, variance = chance * seams.step, variance + chance * (1 - chance) * seams.step**2
    factor = np.zeros(count)
    if (chance > LEAST_CHANCE).any():
        own, other = seams.passes.T.ravel(), seams.passes.T[::-1].ravel()
        step, weight = np.append(step, -step), np.tile(1 / variance, 2)
        total = np.bincount(own, weight, count) + 1 / FACTOR_SD**2
        for _ in range(ITERATIONS):
            factor += 0.9 * (
                np.bincount(own, weight * (factor[other] + step), count) / total - factor
            )
    return np.exp(factor)


def _find_edges(step: Floats, most_variance: Floats) -> tuple[Floats, Floats]:
    """Each seam's chance of being a strip's edge, and the variance of its noise.

    A step is noise alone, or noise and a strip's effect. The share of edges and the noise are
    learnt by expectation-maximisation, so a field full of strips needs less evidence for each.
    """
    share, variance = 0.2, most_variance / 2
    chance = np.zeros(len(step))
    for _ in range(30):
        wider = variance + FACTOR_SD**2
        against = np.sqrt(wider / variance) * np.exp(-0.5 * step**2 * (1 / variance - 1 / wider))
        chance = share / (share + (1 - share) * against)
        # As if ten plain seams had been seen too, which steadies a small field.
        share = (chance.sum() + 0.1) / (len(step) + 10)
        scale = ((1 - chance) @ (step**2 / most_variance) + 4) / ((1 - chance).sum() + 10)
        variance = most_variance * np.clip(scale, *NOISE_SHARES)
    return chance, variance
