"""The units that each quantity may come in, and their factors to the units used inside."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...crops import POUND_KG
from ...limits import DAY_S
from ...words import squeezed

ACRE_HA = 0.40468564224
USUAL_BUSHEL_KG = 56 * POUND_KG
METRIC, US = "metric", "US"
NORTH_AMERICA, AUSTRALIA = "North America", "Australia"
_TABLE = tomllib.loads(Path(__file__).with_name("units.toml").read_text(encoding="utf-8"))
_SIZES = {part: size for sizes in _TABLE["sizes"].values() for part, size in sizes.items()}


class Unit(NamedTuple):
    name: str
    factor: float
    """Converts to kg/ha, kg/s, m, m/s, s, % or degrees, and a volume to bushels in place of kg."""
    system: str | None
    spellings: tuple[str, ...]
    volume: bool
    per_record: bool
    """Whether it gives the mass of one record, which must still be divided by the area cut."""

    def is_used_in(self, region: str | None) -> bool:
        return self.name.partition("/")[0] not in _TABLE["unused_in"].get(region, ())


def _unit(name: str, *spellings: str) -> Unit:
    amount, _, per = name.partition("/")
    systems = [system for system in (METRIC, US) if _TABLE["sizes"][system].keys() & {amount, per}]
    system = systems[0] if len(systems) == 1 else None
    factor = _SIZES.get(amount, 1) / _SIZES.get(per, 1)
    spellings = (squeezed(name) or name, *spellings)
    return Unit(name, factor, system, spellings, amount in ("bu", "l", "m3"), per == "record")


UNITS = {
    quantity: tuple(_unit(*entry.split()) for entry in entries.split(","))
    for quantities, entries in _TABLE["spellings"].items()
    for quantity in quantities.split()
}
POSSIBLE = {
    "yield": (50.0, 300_000.0),
    "distance": (0.03, 40.0),
    "speed": (0.25, 5.0),
    "width": (0.7, 20.0),
    "flow": (0.05, 150.0),
    "interval": (0.04, 35.0),
    "moisture": (1.0, 95.0),
}
"""The range in which a harvest's median can lie, in the units used inside."""


@lru_cache(maxsize=4096)
def find_units(quantity: str, text: str) -> tuple[Unit, ...]:
    """Return the units that a text may mean: `kg per hectare` and `kg1ha-1` are both kg/ha."""
    spelling = re.sub("hectar[ea]+s?|hektar", "ha", squeezed(text).replace("acre", "ac"))
    spelling = re.sub("per(?!c)|por|1", "", spelling) or text.strip(" ()[]")
    return tuple(unit for unit in UNITS.get(quantity, ()) if spelling in unit.spellings)


def is_possible(quantity: str, median: float, unit: Unit) -> bool:
    low, high = POSSIBLE[quantity]
    return low <= median * unit.factor * (USUAL_BUSHEL_KG if unit.volume else 1) <= high


def in_inner_unit(values: Floats, unit: Unit | None) -> Floats:
    """Convert to the unit used inside. A time becomes Unix seconds, or seconds of the day."""
    if unit is None:
        return values
    if unit.name == "days":
        return np.round(values * DAY_S - 25_569 * DAY_S, 3)  # Spreadsheets count from 1899.
    if not unit.name.startswith(("hhmm", "yyyy")):
        return values * unit.factor
    day, clock = np.divmod(values * (1e6 if unit.name == "yyyymmdd" else 1), 1e6)
    seconds = clock // 10_000 * 3600 + clock // 100 % 100 * 60 + clock % 100
    if unit.name == "hhmmss":
        return seconds
    months = np.where(day < 3e7, (day // 10_000 - 1970) * 12 + day // 100 % 100 - 1, 0)
    first_day = months.astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.float64)
    return (first_day + day % 100 - 1) * DAY_S + seconds
