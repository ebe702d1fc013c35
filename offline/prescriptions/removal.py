"""The phosphate and potash that harvests take off, and the product that puts them back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ...stream.arrays import Floats
from ...stream.crops import find_crop
from ...stream.errors import InputError, SettingsError
from ..zoning.stack import Stack
from .units import MASS, RateUnit

NUTRIENTS = {"p2o5": "P2O5", "k2o": "K2O"}
# Kilograms in a tonne of grain at its marketing moisture, with the straw left in the field. Each
# is the middle of its range in table 1 of "Crop removal values" (Field Crop News, Ontario, 2025,
# fieldcropnews.com/2025/05/crop-removal-values). Peas are from "Nutrients in crop material"
# (Potash Development Association, 2020).
REMOVAL_KG_T = {
    "corn": {"p2o5": 7.25, "k2o": 4.9},
    "soybean": {"p2o5": 14.0, "k2o": 23.15},
    "wheat": {"p2o5": 9.75, "k2o": 6.0},
    "barley": {"p2o5": 6.75, "k2o": 6.0},
    "oats": {"p2o5": 7.5, "k2o": 6.05},
    "rye": {"p2o5": 7.5, "k2o": 6.6},
    "canola": {"p2o5": 24.45, "k2o": 12.2},
    "dry beans": {"p2o5": 13.8, "k2o": 13.8},
    "peas": {"p2o5": 9.0, "k2o": 10.0},
}
_FARTHEST_FROM_TABLE = 5
"""Published tables differ by a factor of 2. A figure in lb/bu is about 18 times too small."""
_MOST_REMOVAL_KG_T = 100


@dataclass(frozen=True)
class Replacement:
    """What the user said about replacing a nutrient. Rates are in `unit`."""

    nutrient: str
    unit: RateUnit
    content_pct: float | None = None
    """The nutrient's share of the product. Without it, the rates are of the nutrient itself."""
    removal_kg_t: Mapping[str | None, float] = field(default_factory=dict)
    """The user's own figures by crop, and under `None` the figure for all other crops."""
    min_rate: float = 0.0
    max_rate: float = math.inf

    def __post_init__(self) -> None:
        if self.unit.quantity != MASS:
            raise SettingsError(f"--replace needs a unit of mass, not {self.unit.name}")
        # Only what is spread by the tonne, such as manure, holds less than 1%.
        least_pct = 0.01 if self.unit.base_ha >= 1000 else 1
        if self.content_pct is not None and not least_pct <= self.content_pct <= 100:
            raise SettingsError(
                f"--content-pct is a percentage, such as 52, not {self.content_pct}"
            )
        if not 0 <= self.min_rate <= self.max_rate > 0:
            raise SettingsError("--min-rate and --max-rate must be positive, and in that order")
        for limit in filter(math.isfinite, (self.min_rate, self.max_rate)):
            self.unit.check(limit)
        if not all(0 < each <= _MOST_REMOVAL_KG_T for each in self.removal_kg_t.values()):
            raise SettingsError("--removal-kg-t is in kilograms a tonne, such as 7.5")

    def removal_of(self, crop: str | None) -> float:
        """Kilograms of the nutrient in a tonne of this crop."""
        usual = REMOVAL_KG_T.get(crop or "", {}).get(self.nutrient)
        own = self.removal_kg_t.get(crop and crop_key(crop), self.removal_kg_t.get(None, usual))
        if own is None:
            raise InputError(
                f"the {NUTRIENTS[self.nutrient]} in a tonne of {crop or 'its unnamed crop'} is not "
                "known: give it with --removal-kg-t"
            )
        if usual and not 1 / _FARTHEST_FROM_TABLE < own / usual < _FARTHEST_FROM_TABLE:
            raise InputError(
                f"a tonne of {crop} holds about {usual:g} kg of {NUTRIENTS[self.nutrient]}, not "
                f"{own:g}: give --removal-kg-t in kg a tonne, not in lb/bu"
            )
        return own

    def rates(self, stack: Stack, years: list[int]) -> Floats:
        """For each pixel, the product that replaces these years' harvests, within the limits.

        Where a year did not cut a pixel, that year's mean stands in. A pixel that none of the
        years cut is NaN.
        """
        removed_kg_ha, is_cut = np.zeros(stack.cut_share.shape[1]), False
        for year in years:
            rows = np.flatnonzero(stack.year == year).tolist()
            kg_t = np.array([self.removal_of(stack.harvests[row].crop) for row in rows])
            mass = kg_t / 1000 @ (stack.yield_kg_ha[rows] * stack.cut_share[rows])
            # Harvests side by side share a pixel, while two on the same ground add up.
            share = stack.cut_share[rows].sum(axis=0).clip(max=1)
            mean = np.full(len(mass), mass.sum() / share.sum())
            removed_kg_ha += np.divide(mass, share, mean, where=share > 0)
            is_cut |= share > 0
        rates = removed_kg_ha * 100 / (self.content_pct or 100) / self.unit.base_ha
        return np.where(is_cut, rates.clip(self.min_rate, self.max_rate), np.nan)


def crop_key(name: str) -> str:
    """One spelling for a crop, so that the user's `Maize` finds the maps' `corn`."""
    crop = find_crop(name)
    return crop.name if crop else name.strip().casefold()
