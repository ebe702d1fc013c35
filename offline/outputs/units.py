"""The units that results are shown in. Inside, all stays metric."""

from typing import Any, NamedTuple

from ...stream.crops import POUND_KG, find_crop
from ...stream.inputs.columns.units import ACRE_HA

SYSTEMS = ("metric", "us")


class Shown(NamedTuple):
    name: str
    size: float
    """The unit's size in kg/ha, ha, kg, m, m/s or kg/s."""
    digits: int = 0

    def __call__(self, metric: Any) -> Any:
        return None if metric is None else metric / self.size

    def text(self, metric: float | None) -> str:
        return f"{'no' if metric is None else f'{self(metric):,.{self.digits}f}'} {self.name}"


class Units(NamedTuple):
    yields: Shown
    area: Shown
    mass: Shown
    length: Shown
    speed: Shown
    load: Shown
    """The unit for one tank's mass, which `mass` would round too far."""
    flow: Shown


METRIC = Units(
    Shown("kg/ha", 1),
    Shown("ha", 1, 1),
    Shown("t", 1000, 1),
    Shown("m", 1),
    Shown("km/h", 1 / 3.6, 1),
    Shown("kg", 1),
    Shown("t/h", 1 / 3.6, 1),
)


def units_for(system: str, crop_name: str | None) -> Units:
    """A crop that has no bushel, or is not known, is shown in pounds and short tons."""
    if system == "metric":
        return METRIC
    acres, feet, mph = Shown("ac", ACRE_HA, 1), Shown("ft", 0.3048), Shown("mph", 0.44704, 1)
    crop = find_crop(crop_name)
    if crop and crop.bushel_kg:
        size_kg = crop.bushel_kg
        yields, mass = Shown("bu/ac", size_kg / ACRE_HA, 1), Shown("bu", size_kg)
        return Units(
            yields, acres, mass, feet, mph, Shown("bu", size_kg, 1), Shown("bu/h", size_kg / 3600)
        )
    yields, tons = Shown("lb/ac", POUND_KG / ACRE_HA), Shown("short tons", 2000 * POUND_KG, 1)
    return Units(yields, acres, tons, feet, mph, Shown("lb", POUND_KG), Shown("lb/s", POUND_KG, 1))
