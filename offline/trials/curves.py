"""Describe the response to a rate. A smooth curve is only drawn: it decides nothing."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import fdtrc, stdtrit

from ...stream.arrays import Floats
from . import gls
from .effects import Entry, Response

LEAST_RATES = 3
_LACK_OF_FIT = 0.05
"""A curve is rejected if the p-value of its lack of fit is below this."""
_POINTS = 41

Basis = Callable[[Floats], Floats]
"""Turns rates, scaled from 0 to 1, into a column for each of a curve's linear parameters."""


def response_curve(response: Response, profits: Entry | None) -> Entry:
    """Return the effects at the rates tried, the best rate, and a curve if one agrees with them."""
    factor, (low, high) = response.factor, gls.interval(response.draws_kg_ha)
    rates, best_rate = [factor.values[value] for value in response.estimated], None
    if profits:
        possible = [profits["best"], *profits["rivals"]]
        best_rate = {
            "rate": profits["best"],
            "low": min(possible),
            "high": max(possible),
            "settled": profits["settled"],
        }
    return {
        "factor": factor.name,
        "control": factor.values[factor.control],
        "rates": rates,
        "effect_kg_ha": response.effect_kg_ha.tolist(),
        "low_kg_ha": low.tolist(),
        "high_kg_ha": high.tolist(),
        "best_rate": best_rate,
        "fitted": _fitted(response, np.array(rates, np.float64), low, high),
    }


def _shapes() -> Iterator[tuple[str, int, Basis]]:
    """Yield each shape's name, its number of parameters beside the level, and its basis."""
    yield "straight line", 1, lambda x: x[:, None]
    yield "quadratic", 2, lambda x: np.column_stack([x, x**2])
    for top in np.linspace(0.1, 1, 19):
        yield "quadratic with a plateau", 2, lambda x, top=top: (top - x[:, None]).clip(0) ** 2


def _fitted(response: Response, rates: Floats, low: Floats, high: Floats) -> Entry | None:
    """Fit each shape to the effects by generalised least squares, and return the best that fits.

    The lack of fit is a Wald F test, with the effects' own covariance. A curve must also pass
    through every effect's interval, or the chart would contradict itself.
    """
    scaled, effects = (rates - rates[0]) / np.ptp(rates), response.effect_kg_ha
    control = response.estimated.index(response.factor.control)
    others = np.arange(len(rates)) != control
    # The intervals hold the heavy tails of few plots, which the F test would count a second time.
    errors = (high - low)[others] / 2 / stdtrit(response.degrees_of_freedom, 0.975)
    covariance = np.corrcoef(response.draws_kg_ha[:, others].T) * np.outer(errors, errors)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    fine, best, best_p = np.linspace(0, 1, _POINTS), None, _LACK_OF_FIT
    for shape, parameters, basis in _shapes():
        if (spare := len(rates) - 1 - parameters) < 1:
            continue
        columns = basis(scaled)
        terms, target = whiten @ (columns - columns[control])[others], whiten @ effects[others]
        slopes = np.linalg.lstsq(terms, target)[0]
        misfit = np.sum((target - terms @ slopes) ** 2)
        p_value = fdtrc(spare, response.degrees_of_freedom, misfit / spare)
        # The control's mean has its own error, so the curve is levelled on all the dots.
        level = np.average(effects - columns @ slopes, weights=response.plots[response.estimated])
        at_rates = columns @ slopes + level
        if p_value > best_p and ((low <= at_rates) & (at_rates <= high))[others].all():
            best_p = p_value
            best = {
                "shape": shape,
                "p_value": p_value,
                "rates": (rates[0] + fine * np.ptp(rates)).tolist(),
                "effect_kg_ha": (basis(fine) @ slopes + level).tolist(),
            }
    return best
