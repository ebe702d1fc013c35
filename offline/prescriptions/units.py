"""The units of a rate, and how ISOXML counts each."""

from typing import NamedTuple

from ...stream.crops import POUND_KG
from ...stream.errors import SettingsError
from ...stream.inputs.columns.units import ACRE_HA
from ..outputs.units import Shown

RATE_DECIMALS = 2
"""Decimals of the rate column in a shapefile."""
_US_GALLON_L = 3.785411784
_MOST_COUNTS = 2**31 - 1
_MOST_ROUNDING = 0.005
"""Largest share of a rate that writing it may round away."""


class Quantity(NamedTuple):
    """What is applied. Its base unit is the kilogram, the litre or the seed."""

    ddi: int
    """The setpoint's number in the ISOBUS data dictionary (ISO 11783-11)."""
    counts_per_base_ha: float
    least_base_ha: float = 0.0
    """A lower rate was meant in another unit, such as thousands of seeds."""


MASS = Quantity(6, 100)  # A count is 1 mg/m².
VOLUME = Quantity(1, 10_000)  # A count is 0.01 mm³/m².
SEEDS = Quantity(11, 0.1, 2_000)  # A count is 0.001 /m².


class RateUnit(NamedTuple):
    name: str
    quantity: Quantity
    base_ha: float
    """The size of the unit, in base units per hectare."""
    order: Shown
    """The unit that the product is ordered in, with its size in base units."""
    system: str = "metric"

    @property
    def counts(self) -> float:
        """ISOXML's counts in one of this unit."""
        return self.base_ha * self.quantity.counts_per_base_ha

    def check(self, rate: float) -> None:
        """Refuse a rate that a terminal would not be given as it is meant."""
        if 0 < rate * self.base_ha < self.quantity.least_base_ha:
            raise SettingsError(
                f"{rate:g} {self.name} is too few to be meant: write the whole number, not "
                "thousands, and without a thousands separator"
            )
        if rate * self.counts > _MOST_COUNTS:
            raise SettingsError(f"{rate:g} {self.name} is more than a terminal can hold")
        written = round(rate, RATE_DECIMALS), round(rate * self.counts) / self.counts
        if any(abs(each - rate) > _MOST_ROUNDING * rate for each in written):
            raise SettingsError(
                f"{rate:g} {self.name} has more decimals than a terminal takes: round it, or "
                "choose a smaller unit"
            )


_SHORT_TON_KG = 2000 * POUND_KG
_SEED_COUNT = Shown("seeds", 1)
_UNITS = (
    RateUnit("kg/ha", MASS, 1, Shown("kg", 1)),
    RateUnit("t/ha", MASS, 1000, Shown("t", 1000, 1)),
    RateUnit("L/ha", VOLUME, 1, Shown("L", 1)),
    RateUnit("m3/ha", VOLUME, 1000, Shown("m³", 1000, 1)),
    RateUnit("seeds/ha", SEEDS, 1, _SEED_COUNT),
    RateUnit("seeds/m2", SEEDS, 10_000, _SEED_COUNT),
    RateUnit("lb/ac", MASS, POUND_KG / ACRE_HA, Shown("lb", POUND_KG), "us"),
    RateUnit("ton/ac", MASS, _SHORT_TON_KG / ACRE_HA, Shown("short tons", _SHORT_TON_KG, 1), "us"),
    RateUnit("gal/ac", VOLUME, _US_GALLON_L / ACRE_HA, Shown("US gal", _US_GALLON_L), "us"),
    RateUnit("seeds/ac", SEEDS, 1 / ACRE_HA, _SEED_COUNT, "us"),
)
_SPELLINGS = {"lbs": "lb", "tons": "ton", "acre": "ac", "seed": "seeds", "m²": "m2", "m³": "m3"}
_IN_OTHER_SYSTEM = {
    ("metric", MASS): Shown("kg", 1),
    ("metric", VOLUME): Shown("L", 1),
    ("us", MASS): Shown("lb", POUND_KG),
    ("us", VOLUME): Shown("US gal", _US_GALLON_L),
}


def rate_unit(text: str) -> RateUnit:
    """Find a unit by name. One with several readings, such as t/ac or bu/ac, is refused."""
    parts = (part.strip() for part in text.lower().split("/"))
    spelt = "/".join(_SPELLINGS.get(part, part) for part in parts)
    for unit in _UNITS:
        if unit.name.lower() == spelt:
            return unit
    raise SettingsError(
        f"a terminal cannot be given rates in {text!r}: choose from "
        f"{', '.join(unit.name for unit in _UNITS)}"
    )


def order_unit(unit: RateUnit, system: str) -> Shown:
    """The unit in which a page of that system shows the product to order."""
    if system == unit.system:
        return unit.order
    return _IN_OTHER_SYSTEM.get((system, unit.quantity), unit.order)
