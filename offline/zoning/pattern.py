"""The part of a field's yield pattern that repeats over the years, and how well it predicts."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ...stream.arrays import Flags, Floats, Indices
from .patches import smoothed
from .stack import Stack

_USUAL_REPEATABILITY = 0.5
"""Assumed where only one year is known. Two real years correlate at about this."""
_FITTING_ROUNDS = 30
"""A round removes at least a fifth of a mean's error, where a fifth of the ground is shared."""
_LEAST_SHARED_PIXELS = 25
"""A quarter of a hectare. Two years that share less say nothing about each other."""
_LEAST_YEARS_FOR_STABILITY = 3
"""With two years, one bad year would make ground unstable."""
_RANDOM_RANK_SPREAD = 12**-0.5
"""The standard deviation of a rank from 0 to 1 that is drawn anew each year."""
_LEAST_SWING = 0.1
"""Least standard deviation of unstable ground's relative yield. An even field's ranks swing too."""
_STABILITY_SMOOTHING_PIXELS = 1.2
"""Stability is judged under a Gaussian that is 28 m wide at half height: a spreader's width."""


class Years(NamedTuple):
    """Arrays have a row for each year and a column for each pixel."""

    year: Indices
    relative: Floats
    """The yield over what the whole field would have averaged that year."""
    weight: Floats
    """The share of the pixel that was cut."""


class Skill(NamedTuple):
    """1 - (squared error on the years held out) / (that of a flat map). A flat map scores 0."""

    overall: float
    by_year: dict[int, float]


Predictor = Callable[[Years, int], Floats | None]
"""Predicts the relative yields of a given year from the other years, or gives `None`."""


def field_means(yield_kg_ha: Floats, weight: Floats) -> Floats:
    """Each harvest's mean in kg/ha, as if it had covered the whole field.

    The model is yield[h, p] = mean[h] * pattern[p], with a pattern of mean 1. It is fitted by
    iterative proportional fitting. So a harvest of only the good half is not taken for a good year.
    """
    mass, pattern = yield_kg_ha * weight, np.ones(weight.shape[1])
    cut = weight.sum(axis=0)
    mean = np.ones(len(weight))
    for _ in range(_FITTING_ROUNDS):
        earlier, mean = mean, _ratio(mass.sum(axis=1), weight @ pattern, 1.0)
        if np.allclose(mean, earlier, rtol=1e-6):
            break
        pattern = _ratio(_ratio(1.0, mean, 0.0) @ mass, cut, 1.0)
        pattern = _over_mean(pattern, (cut > 0).astype(float))
    return mean


def by_year(stack: Stack, harvests: Indices | slice = slice(None)) -> Years:
    """Relative yields by year. Several harvests of a year, such as cuts, count by their yield."""
    year, yields, share = (
        stack.year[harvests],
        stack.yield_kg_ha[harvests],
        stack.cut_share[harvests],
    )
    mean = field_means(yields, share)
    years = np.unique(year)
    of_year = (years[:, None] == year).astype(float)
    relative = _ratio(of_year @ (yields * share), of_year @ (mean[:, None] * share), 1.0)
    return Years(years, relative, (of_year @ share).clip(max=1))


def plain_mean(years: Years) -> Floats:
    """Each pixel's mean relative yield over the years in which it was cut."""
    return _ratio((years.relative * years.weight).sum(axis=0), years.weight.sum(axis=0), 1.0)


def expected_yield(years: Years) -> Floats:
    """Each pixel's relative yield to expect in a year to come, with a mean of 1.

    It is the mean over its n years, drawn towards 1 by the factor n r / (n r + 1 - r). That is the
    best linear predictor if a share r of the variance repeats and the rest is new each year.
    """
    deviation, count = years.relative - 1, years.weight.sum(axis=0)
    weighted, others = years.weight * deviation, count - years.weight
    repeatability = _USUAL_REPEATABILITY
    if (years.weight * others).sum() >= _LEAST_SHARED_PIXELS:
        # Both sums run over every two years of a pixel.
        covariance = (weighted * (weighted.sum(axis=0) - weighted)).sum()
        variance = (weighted * deviation * others).sum()
        repeatability = float(_ratio(covariance, variance, 0.0).clip(0, 1))
    repeating = repeatability * np.count_nonzero(years.weight, axis=0)
    shrinkage = _ratio(repeating, repeating + 1 - repeatability, 0.0)
    expected = 1 + shrinkage * (plain_mean(years) - 1)
    return expected / expected.mean()


def spread(years: Years) -> Floats:
    """Each pixel's standard deviation of relative yield over its years. NaN with only one."""
    count = (years.weight > 0).sum(axis=0)
    squares = (years.weight * (years.relative - plain_mean(years)) ** 2).sum(axis=0)
    return np.sqrt(_ratio(squares * count, years.weight.sum(axis=0) * (count - 1), np.nan))


def last_year(years: Years, year: int) -> Floats | None:
    """The map of the latest year before `year`, if there is one."""
    earlier = years.relative[years.year < year]
    return earlier[-1] if len(earlier) else None


def held_out_skills(stack: Stack, years: Years, predictors: Sequence[Predictor]) -> list[Skill]:
    """Predict each year from the others alone, on the pixels that both it and another year cut."""
    errors: list[dict[int, tuple[float, float]]] = [{} for _ in predictors]
    for year, relative, cut in zip(years.year.tolist(), years.relative, years.weight, strict=True):
        others = by_year(stack, np.flatnonzero(stack.year != year))
        weight = cut * others.weight.any(axis=0)
        # A year's own mean is not known beforehand, so only the pattern is scored.
        actual = _over_mean(relative, weight)
        flat_error = (actual - 1) ** 2 @ weight
        for own, predict in zip(errors, predictors, strict=True):
            if (guess := predict(others, year)) is not None:
                own[year] = (_over_mean(guess, weight) - actual) ** 2 @ weight, flat_error

    def skill(error: float, flat_error: float) -> float:
        return 1 - float(_ratio(error, flat_error, 1.0))

    return [
        Skill(skill(*np.sum([*own.values()], axis=0)), {n: skill(*pair) for n, pair in own.items()})
        for own in errors
    ]


def unstable(stack: Stack, years: Years, expected: Floats) -> Flags:
    """Mark the pixels that are among the best in some years and among the worst in others.

    Its rank in the field varies more than a random one would. A rule on the yield's own standard
    deviation would take all poor ground for unstable, since yields are skewed towards low values
    (Maestrini and Basso 2021, doi:10.1007/s11119-021-09810-1).
    """

    def around(values: Floats, weight: Floats) -> Floats:
        rasters = stack.raster(values, 0.0), stack.raster(weight, 0.0)
        return smoothed(*rasters, _STABILITY_SMOOTHING_PIXELS)[stack.inside]

    everywhere = np.ones(len(expected))
    usual_rank = np.argsort(np.argsort(around(expected, everywhere))) / len(expected)
    cut = years.weight > 0
    ranks, yields = np.zeros(cut.shape), np.zeros(cut.shape)
    for row, own in enumerate(cut):
        yields[row] = around(years.relative[row], years.weight[row])
        # A year that cut only the good half shares out only the good half's ranks.
        ranks[row, np.flatnonzero(own)[np.argsort(yields[row, own])]] = np.sort(usual_rank[own])
    count = cut.sum(axis=0)
    rows = count >= _LEAST_YEARS_FOR_STABILITY
    rank_spread, swing = (
        each[:, rows].std(0, ddof=1, where=cut[:, rows]) for each in (ranks, yields)
    )
    # The margin is about the standard error of a spread from that many years.
    limit = _RANDOM_RANK_SPREAD * (1 + 0.4 / np.sqrt(count[rows] - 1))
    swings = np.zeros(len(expected))
    swings[rows] = (rank_spread > limit) & (swing > _LEAST_SWING)
    return around(swings, everywhere) > 0.5


def chance_of_agreement(stack: Stack, years: Years) -> float:
    """The one-sided probability that unrelated years would agree as well as these.

    Neighbouring pixels are alike, so two smooth maps often correlate by chance. Each two years'
    correlation r gets a t test with n - 2 degrees of freedom, where 1 / (n - 1) is the variance of
    r under their spatial autocorrelations: the sum over all lags of their product, over the number
    of pixels. The pairs' normal scores are added up, weighted by the square root of n.
    """
    shape = [fft.next_fast_len(2 * side, real=True) for side in stack.grid.shape]

    def lag_sums(values: Floats) -> Floats:
        power = np.abs(fft.rfft2(stack.raster(values, 0.0).astype(np.float32), shape)) ** 2
        return fft.irfft2(power, shape).ravel()

    # At a long lag few pairs of pixels fit into the field, and their sum is that much smaller.
    pairs = lag_sums(np.ones(years.weight.shape[1]))
    overlap = np.sqrt((pairs / pairs[0]).clip(0.25))
    deviations = [_standardized(*year) for year in zip(years.relative, years.weight, strict=True)]
    correlations = [lag_sums(each) / overlap for each in deviations]
    scores, weights = [], []
    for one, other in combinations(range(len(deviations)), 2):
        shared = np.minimum(years.weight[one], years.weight[other])
        if shared.sum() < _LEAST_SHARED_PIXELS:
            continue
        first, second = (_standardized(years.relative[n], shared) for n in (one, other))
        r = np.clip(first @ second, -0.9999, 0.9999)
        pixels_per_sample = max(correlations[one] @ correlations[other], 1.0)
        freedom = max(shared.sum() / pixels_per_sample - 1, 1.0)
        chance = special.stdtr(freedom, -r * np.sqrt(freedom / (1 - r * r)))
        scores.append(-special.ndtri(np.clip(chance, 1e-15, 1 - 1e-15)))
        weights.append(np.sqrt(freedom))
    return (
        float(special.ndtr(-np.dot(scores, weights) / np.linalg.norm(weights))) if scores else 1.0
    )


def _over_mean(values: Floats, weight: Floats) -> Floats:
    """Divide values by their weighted mean."""
    return _ratio(values * weight.sum(), values @ weight, 1.0)


def _standardized(values: Floats, weight: Floats) -> Floats:
    """Weighted deviations from the mean, whose squares add up to 1."""
    deviation = (values - _ratio(values @ weight, weight.sum(), 0.0)) * np.sqrt(weight)
    return deviation / max(np.linalg.norm(deviation), 1e-9)


def _ratio(above: Floats | float, below: Floats | float, otherwise: float) -> Floats:
    """Divide, and give `otherwise` where there is nothing to divide by."""
    return np.where(below > 1e-12, above / np.where(below > 1e-12, below, 1), otherwise)
