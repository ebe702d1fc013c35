"""Each pixel's yield and its variance, kriged from the blocks of pass around it.

    block = surface(place) + offset(pass) + error

The error's covariance is measured (`blocks.py`). The surface has the variogram
s² (√(1 + h²/L²) − 1): smooth below the distance L, and linear beyond it. A pass's offset is a plot
or strip too short to show along its seam. How rough the surface is, and how far passes differ,
varies over a field: a zone's edge is rough, its inside smooth. So each pixel is kriged under
several models, weighted by their restricted likelihood there, with prior weights learnt from the
field. The map is thus smoothed where noise outweighs detail, and nowhere else.
"""

import math
from typing import NamedTuple

import numpy as np

from ...stream.arrays import Floats, Indices, batches
from ...stream.threads import in_threads
from ..compiled import compiled
from .blocks import Blocks
from .buckets import Buckets, gather, into_buckets

NEIGHBOURS = 22
"""A pixel is kriged from this many blocks, of about five passes. The cost grows with its cube."""
ALONG_PASS = 1.8
"""The neighbourhood reaches this much further along a pass than across it, so that a
pass's offset can be told from its noise."""
SUPPORTS_M = (14.0, 45.0)
"""The values of L, which are the widths of a poor patch's edge and of a change of soil."""
SURFACES = ((1, 0.04), (1, 0.13), (0, 0.045), (0, 0.1), (0, 0.22), (0, 0.5))
"""The surfaces that are tried, each as an index into `SUPPORTS_M` and a value of s. They range from
an even crop to the edge of a failed one."""
PASS_OFFSETS = (0.005, 0.04, 0.15)
"""The standard deviations tried for the passes' offsets: no treatment, a modest and a strong
one."""
LEARNING_PIXELS = 120
"""All models are tried on this many pixels, to learn which of them the field needs."""
RARE = 0.01
"""A model that explains a smaller share of those pixels is left out, to save time."""
JITTER = 2e-5
"""The diagonal is raised by this share. The matrices have 32 bits, for speed, and that keeps them
positive definite against rounding even where blocks coincide."""
LEAST_SURFACE, LEAST_OFFSET = 0.5, 0.15
"""Variation is relative to the local yield, but at least to these shares of the typical yield,
since a failed patch has edges too."""
_BATCH_PIXELS = 1_000
_MATRICES_AT_ONCE = 272
"""This many matrices are solved side by side. They fit the processor's second cache, and a power of
two would crowd into few of its lines."""


class Targets(NamedTuple):
    """The pixels to estimate, each with the passes that cut it and their shares."""

    points_m: Floats
    ahead: Floats
    first_share: Indices
    passes: Indices
    share: Floats


def krige(blocks: Blocks, targets: Targets) -> tuple[Floats, Floats]:
    """Each target's relative yield and its variance."""
    buckets = into_buckets(blocks.points_m, 10.0)
    everyone = np.arange(len(targets.points_m))
    sample = np.unique(np.linspace(0, everyone[-1], LEARNING_PIXELS).astype(np.intp))
    models = np.array([(*surface, offset) for surface in SURFACES for offset in PASS_OFFSETS])
    prior = _learn_prior(_solve(blocks, buckets, targets, sample, models)[0])
    # Every surface stays in, for the edges that the sample missed.
    usual_passes = np.argmax(prior.reshape(len(SURFACES), -1).sum(axis=0))
    prior.reshape(len(SURFACES), -1)[:, usual_passes] += RARE
    models, prior = models[prior >= RARE], prior[prior >= RARE]

    def averaged(part: slice) -> Floats:
        likelihood, mean, variance = _solve(blocks, buckets, targets, everyone[part], models)
        weights = _posterior(likelihood, prior)
        estimate = (weights * mean).sum(axis=1)
        spread = (weights * (variance + (mean - estimate[:, None]) ** 2)).sum(axis=1)
        return np.array([estimate, spread])

    parts = batches(len(everyone), _BATCH_PIXELS)
    estimate, spread = np.hstack(in_threads(averaged, parts))
    return estimate, spread


def _posterior(log_likelihood: Floats, prior: Floats) -> Floats:
    weights = prior * np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _learn_prior(log_likelihood: Floats) -> Floats:
    """Estimate each model's share of the field, by expectation-maximisation."""
    prior = np.full(log_likelihood.shape[1], 1 / log_likelihood.shape[1])
    for _ in range(25):
        prior = _posterior(log_likelihood, prior).mean(axis=0) + 1e-9
    return prior


@compiled
def _nearest(
    points_m: Floats,
    buckets: Buckets,
    point_m: Floats,
    ahead: Floats,
    found: Indices,
    best: Indices,
) -> int:
    """Fill `best` with the nearest blocks, in an ellipse that lies along the pass."""
    wanted, reach_m = min(len(best), len(found)), 35.0
    distances = np.empty(wanted + 1)
    while True:
        count = 0
        for block in found[: gather(buckets, point_m[0], point_m[1], reach_m, found)]:
            dx, dy = points_m[block, 0] - point_m[0], points_m[block, 1] - point_m[1]
            along, across = dx * ahead[0] + dy * ahead[1], dy * ahead[0] - dx * ahead[1]
            distance = along**2 + (ALONG_PASS * across) ** 2
            if distance > reach_m**2 or (count == wanted and distance >= distances[count - 1]):
                continue
            at = min(count, wanted - 1)
            while at > 0 and distances[at - 1] > distance:
                distances[at], best[at] = distances[at - 1], best[at - 1]
                at -= 1
            distances[at], best[at] = distance, block
            count = min(count + 1, wanted)
        if count == wanted:
            return count
        reach_m *= 1.5


@compiled
def _variograms(squared_m2: float) -> tuple[float, float]:
    """The surface's variogram under each support, for s = 1."""
    short, long = squared_m2 * SUPPORTS_M[0] ** -2, squared_m2 * SUPPORTS_M[1] ** -2
    return math.sqrt(1 + short) - 1, math.sqrt(1 + long) - 1


@compiled
def _covariance_parts(
    blocks: Blocks, near: Indices, targets: Targets, target: int, parts: Floats
) -> None:
    """Fill the upper triangles of four covariances of the `near` blocks, relative to the target.

    They are those of a surface under each support, of the passes' offsets, and of the errors.
    """
    count, first, end = len(near), targets.first_share[target], targets.first_share[target + 1]
    # Copied side by side, the blocks' values let the loop over pairs vectorise.
    table = np.zeros((8, NEIGHBOURS))
    x_m, y_m, short, long = table[0], table[1], table[2], table[3]
    shared, passes, place, scale = table[4], table[5], table[6], table[7]
    own = 0.0
    for share in range(first, end):
        own += targets.share[share] ** 2
    for i, block in enumerate(near):
        x_m[i] = blocks.points_m[block, 0] - targets.points_m[target, 0]
        y_m[i] = blocks.points_m[block, 1] - targets.points_m[target, 1]
        short[i], long[i] = _variograms(x_m[i] ** 2 + y_m[i] ** 2)
        passes[i], place[i], scale[i] = (
            blocks.passes[block],
            blocks.place[block],
            blocks.scale[block],
        )
        for share in range(first, end):
            shared[i] += targets.share[share] * (targets.passes[share] == passes[i])
    by_lag = blocks.covariance
    for j in range(count):
        for i in range(np.uint64(j), np.uint64(count)):
            apart = _variograms((x_m[i] - x_m[j]) ** 2 + (y_m[i] - y_m[j]) ** 2)
            parts[0, j, i] = short[i] + short[j] - apart[0]
            parts[1, j, i] = long[i] + long[j] - apart[1]
            parts[2, j, i] = (passes[i] == passes[j]) - shared[i] - shared[j] + own
            lag = np.uint64(min(abs(place[i] - place[j]), len(by_lag) - 1))
            parts[3, j, i] = by_lag[lag] * scale[i] * scale[j]
        parts[3, j, j] += blocks.own_variance[near[j]] * scale[j] ** 2


@compiled
def _solve(
    blocks: Blocks, buckets: Buckets, targets: Targets, chosen: Indices, models: Floats
) -> Floats:
    """Log likelihood, estimate and variance, per chosen target and model.

    Values are taken relative to the target's own, which is unknown: the covariances are then
    those of increments, and the estimate is the generalised least-squares mean.
    """
    result, limits = np.empty((3, len(chosen) * len(models))), np.empty((len(chosen), 2))
    found, best = np.empty(len(blocks.value), np.intp), np.empty(NEIGHBOURS, np.intp)
    parts = np.empty((4, NEIGHBOURS, NEIGHBOURS))
    short, long, differing = np.empty(len(models)), np.empty(len(models)), np.empty(len(models))
    at_once = _MATRICES_AT_ONCE // len(models)
    matrices = np.empty((NEIGHBOURS, NEIGHBOURS + 2, _MATRICES_AT_ONCE), np.float32)
    for row, target in enumerate(chosen):
        point_m = targets.points_m[target]
        count = _nearest(blocks.points_m, buckets, point_m, targets.ahead[target], found, best)
        _covariance_parts(blocks, best[:count], targets, target, parts)
        local, lowest, highest = 0.0, np.inf, -np.inf
        for block in best[:count]:
            value = blocks.value[block]
            local, lowest, highest = local + value / count, min(lowest, value), max(highest, value)
        lane = row % at_once * len(models)
        for model in range(len(models)):
            rough = (models[model, 1] * max(local, LEAST_SURFACE)) ** 2
            short[model], long[model] = rough * (1 - models[model, 0]), rough * models[model, 0]
            differing[model] = (models[model, 2] * max(local, LEAST_OFFSET)) ** 2
        for j in range(count):
            for i in range(j, count):
                near, far, offset, error = (
                    parts[0, j, i],
                    parts[1, j, i],
                    parts[2, j, i],
                    parts[3, j, i],
                )
                for model in range(len(models)):
                    matrices[j, i, np.uint64(lane + model)] = (
                        short[model] * near + long[model] * far + differing[model] * offset + error
                    )
            for model in range(len(models)):
                matrices[j, j, lane + model] *= 1 + JITTER
                matrices[j, count, lane + model] = 1.0
                matrices[j, count + 1, lane + model] = blocks.value[best[j]]
        limits[row] = lowest, highest
        if row % at_once == at_once - 1 or row == len(chosen) - 1:
            start = (row - row % at_once) * len(models)
            _least_squares_means(matrices, count, result[:, start : (row + 1) * len(models)])
    by_model = result.reshape(3, len(chosen), len(models))
    for row in range(len(chosen)):
        for model in range(len(models)):
            mean = by_model[1, row, model]
            by_model[1, row, model] = min(max(mean, limits[row, 0]), limits[row, 1])
    return by_model


@compiled
def _least_squares_means(matrices: np.ndarray, count: int, result: Floats) -> None:
    """Eliminate the upper triangles of covariances, each bordered by ones and by the values.

    The matrices lie along the last axis, so that every step vectorises across them.
    """
    lanes = result.shape[1]
    ones, mixed, squares = np.zeros(lanes), np.zeros(lanes), np.zeros(lanes)
    log_determinant, product = np.zeros(lanes), np.ones(lanes)
    inverse, factor = np.empty(lanes), np.empty(lanes, np.float32)
    for pivot in range(count):
        top = matrices[pivot]
        for lane in range(lanes):
            inverse[lane] = 1 / top[pivot, lane]
            product[lane] *= top[pivot, lane]
            one, value = top[count, lane], top[count + 1, lane]
            ones[lane] += one * one * inverse[lane]
            mixed[lane] += one * value * inverse[lane]
            squares[lane] += value * value * inverse[lane]
        if pivot % 8 == 7:  # before the product can leave a float's range
            log_determinant += np.log(product)
            product[:] = 1.0
        for row in range(pivot + 1, count):
            for lane in range(lanes):
                factor[lane] = top[row, lane] * inverse[lane]
            for column in range(row, count + 2):
                for lane in range(lanes):
                    matrices[row, column, lane] -= factor[lane] * top[column, lane]
    for lane in range(lanes):
        misfit = squares[lane] - mixed[lane] ** 2 / ones[lane]
        result[0, lane] = -0.5 * (
            misfit + log_determinant[lane] + math.log(product[lane] * ones[lane])
        )
        result[1, lane], result[2, lane] = mixed[lane] / ones[lane], 1 / ones[lane]
