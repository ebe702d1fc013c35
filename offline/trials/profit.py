"""Work out each treatment's profit from its own effect, and whether the best one is settled."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...stream.arrays import Floats
from ...stream.errors import SettingsError
from ...stream.words import squeezed
from ..outputs.units import Units
from . import gls
from .effects import Entry, Response
from .factors import Factor, index_of

TIE_SHARE = 0.005
"""A difference in profit below this share of the crop's value is too small to decide by."""


class Prices(NamedTuple):
    """The user's prices, in the user's units of mass and area."""

    crop: float
    costs: dict[str, Floats]
    """The cost per area of each of a factor's values, by the factor's name."""
    per_unit: dict[str, float]
    """The price of one unit of a rate, by the factor's name."""


def read_prices(
    factors: list[Factor], crop_price: float | None, input_price: float | Mapping[str, float] | None
) -> Prices | None:
    """An input's price is for a factor or, among named treatments, for one treatment."""
    if crop_price is None and input_price in (None, {}):
        return None
    if crop_price is None or input_price is None or input_price == {}:
        raise SettingsError("the profit needs both --crop-price and --input-price")
    named = input_price if isinstance(input_price, Mapping) else {"": input_price}
    if not (0 < crop_price < math.inf and all(0 <= price < math.inf for price in named.values())):
        raise SettingsError("the crop's price must be above 0, and an input's 0 or more")
    prices = Prices(crop_price, {}, {})
    for name, price in named.items():
        factor, value = _priced(factors, name)
        costs = prices.costs.setdefault(factor.name, np.full(len(factor.values), np.nan))
        if value is not None:
            costs[value] = price
        elif factor.is_rate:
            costs[:], prices.per_unit[factor.name] = price * np.array(factor.values), price
        # The price might be for one unit of a treatment such as "100 kg".
        elif len(costs) == 2 and not any(map(str.isdigit, str(factor.values))):
            costs[1 - factor.control] = price
    for factor in (each for each in factors if each.name in prices.costs):
        costs = prices.costs[factor.name]
        costs[factor.control] = np.nan_to_num(costs[factor.control])
        if np.isnan(costs).any():
            value = factor.values[np.isnan(costs).argmax()]
            raise SettingsError(
                f"--input-price: {factor.name} is no rate, so give each treatment's cost on a "
                f"hectare or acre, as in '{value}=PRICE'"
            )
    return prices


def _priced(factors: list[Factor], name: str) -> tuple[Factor, int | None]:
    """Return the factor that a price's name stands for, and the treatment if it names one."""
    rates = [factor for factor in factors if factor.is_rate]
    meant = [f for f in factors if squeezed(f.name) == squeezed(name)] if name else rates or factors
    found: list[tuple[Factor, int | None]] = [(factor, None) for factor in meant] or [
        (factor, value)
        for factor in factors
        if not factor.is_rate and (value := index_of(factor, name)) is not None
    ]
    if len(found) != 1:
        raise SettingsError(
            "--input-price must name one factor or treatment, as NAME=PRICE; "
            f"the factors are: {', '.join(factor.name for factor in factors)}"
        )
    return found[0]


def profits(response: Response, prices: Prices, units: Units) -> Entry:
    """Return the profit of each treatment over the control, and the verdict on the best.

    The best is settled when no other treatment's 95% interval, taken against the best, reaches
    more than a tie above it. The treatments whose intervals do are its rivals.
    """
    factor, estimated = response.factor, response.estimated
    price_per_kg, costs = prices.crop / units.mass.size, prices.costs[factor.name]
    extra_cost = (costs[estimated] - costs[factor.control]) / units.area.size
    profit = response.effect_kg_ha * price_per_kg - extra_cost
    draws = response.draws_kg_ha * price_per_kg - extra_cost
    low, high = gls.interval(draws)
    best, tie = int(profit.argmax()), TIE_SHARE * abs(response.control_kg_ha) * price_per_kg
    is_rival = gls.interval(draws - draws[:, [best]])[1] > tie
    values = [factor.values[value] for value in estimated]
    return {
        "factor": factor.name,
        "control": factor.values[factor.control],
        "crop_price": prices.crop,
        "input_price": prices.per_unit.get(factor.name),
        "best": values[best],
        "settled": not is_rival.any(),
        "rivals": [values[at] for at in np.flatnonzero(is_rival)],
        "tie_per_ha": tie,
        "treatments": [
            {
                "treatment": value,
                "cost_per_ha": extra_cost[at],
                "profit_per_ha": profit[at],
                "low_per_ha": low[at],
                "high_per_ha": high[at],
            }
            for at, value in enumerate(values)
        ],
    }
