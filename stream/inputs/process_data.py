"""What ISOBUS process data means, on a CAN bus and in an ISOXML log alike.

A data dictionary identifier (DDI) of ISO 11783-11 names each quantity. The numbers and units are
those of AgIsoStack++'s copy of the dictionary. `devices.py` combines several elements' values.

Values are numbers or arrays, with NaN for "unknown".
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..crops import POUND_KG, find_crop

SECTION_STATES = {161 + n: f"section_states_{n:02}" for n in range(16)}
DDIS: dict[int, tuple[str, float]] = {
    2: ("applied_l_ha", 1e-4),
    7: ("applied_kg_ha", 1e-2),
    12: ("applied_seeds_ha", 10.0),
    66: ("setpoint_width_m", 1e-3),
    67: ("width_m", 1e-3),
    68: ("default_width_m", 1e-3),
    70: ("maximum_width_m", 1e-3),
    83: ("yield_l_ha", 10.0),
    84: ("wet_yield_kg_ha", 1e-2),
    86: ("flow_l_s", 1e-3),
    87: ("flow_kg_s", 1e-6),
    99: ("moisture_pct", 1e-4),
    121: ("density_kg_l", 1e-6),
    141: ("work_state", 1.0),
    181: ("dry_yield_kg_ha", 1e-2),
    182: ("dry_flow_kg_s", 1e-6),
    184: ("standard_moisture_pct", 1e-4),
    185: ("seed_cotton_kg_ha", 1e-2),
    186: ("lint_kg_ha", 1e-2),
    187: ("seed_cotton_kg_s", 1e-6),
    188: ("lint_kg_s", 1e-6),
    322: ("load_number", 1.0),
    397: ("speed_m_s", 1e-3),
    406: ("protein_pct", 1e-4),
} | {ddi: (name, 1.0) for ddi, name in SECTION_STATES.items()}
"""Each DDI's quantity, and the size of one count in that quantity's unit."""
APPLIED_RATES = (2, 7, 12)
"""The DDIs of the rates that a sprayer, spreader or planter applied. Each follows its setpoint."""


class Measure(NamedTuple):
    """One of the ways in which a monitor reports the crop that it takes in."""

    quantity: str
    per_area: bool
    """Whether it is a yield and not a flow."""
    dry: bool = False
    by_volume: bool = False
    crop: str | None = None
    """The crop, where the measure itself implies one."""


_MEASURES = (
    Measure("dry_yield_kg_ha", True, dry=True),
    Measure("lint_kg_ha", True, crop="cotton"),
    Measure("seed_cotton_kg_ha", True, crop="seed cotton"),
    Measure("wet_yield_kg_ha", True),
    Measure("lint_kg_s", False, crop="cotton"),
    Measure("seed_cotton_kg_s", False, crop="seed cotton"),
    Measure("flow_kg_s", False),
    Measure("dry_flow_kg_s", False, dry=True),
    Measure("yield_l_ha", True, by_volume=True),
    Measure("flow_l_s", False, by_volume=True),
)
MEASURES = {measure.quantity: measure for measure in _MEASURES}
"""The measures in order of preference: the monitor's own yield, then a flow, and volumes last."""
MEASURE_LIFE_S = 10.0
"""A measure that has not come for this long gives way to the next."""

NOMINAL_WIDTHS = ("default_width_m", "setpoint_width_m", "maximum_width_m")
"""The widths to use, in order of preference, for a machine that reports no actual width."""
WIDTHS = ("width_m", *NOMINAL_WIDTHS)
ADDITIVE = {*WIDTHS, *(measure.quantity for measure in _MEASURES if not measure.per_area)}
_NOT_AVAILABLE = 2**31 - 1
_BUSHEL_L = 35.23907016688


def to_value(ddi: int, counts: Any) -> Any:
    """Convert signed 32-bit counts to the quantity's unit; NaN for "not available" and "error"."""
    quantity, scale = DDIS[ddi]
    if ddi in SECTION_STATES:
        return np.where(counts == -1, np.nan, counts % 2**32)
    if quantity == "speed_m_s":
        counts = abs(counts)  # It is negative in reverse.
    highest = 1 if quantity == "work_state" else _NOT_AVAILABLE - 1
    return np.where((counts >= 0) & (counts <= highest), counts * scale, np.nan)


def bushel_density_kg_l(crop: str | None, bushel_lb: float | None = None) -> float:
    """Return the density that the given bushel or else the crop's implies, or NaN."""
    if bushel_lb:
        return bushel_lb * POUND_KG / _BUSHEL_L
    known = find_crop(crop)
    return known.bushel_kg / _BUSHEL_L if known and known.bushel_kg else math.nan
