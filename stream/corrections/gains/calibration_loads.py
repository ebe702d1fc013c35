"""A weighed load, and its comparison with the ground that was cut for it.

A load is never compared with the sum of the logged flow. Many monitors log nothing once the header
is lifted, so several percent of the grain passes their sensor unlogged.
"""

import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from ...arrays import Flags, Floats
from ...crops import dried, find_crop

MassUnit = Literal["kg", "bu"]
MOST_GAIN = 2.0
"""No calibration explains a sensor that reads more than this many times too high or too low."""
_MINUTE_VARIANCE_S2 = 60**2 / 12


class Load(NamedTuple):
    """One ticket of a scale. Its records are found by time, or else by the log's load name."""

    mass: float
    unit: MassUnit = "kg"
    start_s: float | None = None
    end_s: float | None = None
    name: str | None = None
    machine: str | None = None
    field: str | None = None
    """Tells apart the loads of one name, or of one time, in several fields."""
    moisture_pct: float | None = None
    dry: bool = False
    """The ticket has already shrunk the mass to the crop's standard moisture."""
    zoned: bool = False
    """The times are UTC. Otherwise they are the log's own clock."""
    swapped_s: float = 0.0
    """What to add to the times if the ticket's day and month are the other way round."""
    label: str = ""
    """What messages and reports call it."""
    year: int | None = None
    """Tells apart the loads of one name in several seasons."""

    @property
    def key(self) -> str:
        """Equal for two tickets of the same records, so that a corrected one replaces the first."""
        names = (self.name if self.start_s is None else None, self.machine, self.field)
        times = [each if each is None else float(each) for each in (self.start_s, self.end_s)]
        return json.dumps(
            [*times, self.year, self.zoned, *(name and name_key(name) for name in names)]
        )

    def as_json(self) -> dict[str, Any]:
        defaults = self._field_defaults
        return {key: own for key, own in self._asdict().items() if own != defaults.get(key)}

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> "Load":
        return cls(**row)

    def covers(self, time_s: Floats) -> Flags:
        """Which records were cut for a load that has times. A record ends its interval."""
        assert self.start_s is not None and self.end_s is not None
        return (time_s > self.start_s) & (time_s <= self.end_s)

    def on_basis_kg(
        self, crop_name: str | None, basis_pct: float | None, sensed_pct: float | None
    ) -> float | None:
        """The mass at the yields' moisture, or `None` for bushels of a crop that has none.

        `basis_pct` is `None` for yields that stand as harvested. `sensed_pct` is the monitor's
        mean moisture for this load, which stands in where the ticket gives none.
        """
        mass_kg, crop = in_kg(self.mass, self.unit, crop_name), find_crop(crop_name)
        wet_pct = self.moisture_pct or sensed_pct
        from_pct = crop and crop.standard_moisture_pct if self.dry else wet_pct
        to_pct = wet_pct if basis_pct is None else basis_pct
        if mass_kg is None or from_pct is None or to_pct is None:
            return mass_kg
        return dried(mass_kg, from_pct, to_pct)

    @property
    def timing_variance_s2(self) -> float:
        """The uncertainty of its duration, if its times seem rounded to the minute.

        At about one of a load's two ends the machine stands, so that rounding does no harm.
        """
        to_the_minute = all(each and each % 60 == 0 for each in (self.start_s, self.end_s))
        return _MINUTE_VARIANCE_S2 if to_the_minute else 0.0


class CutGrain(NamedTuple):
    """What the log shows of some records' ground. Masses are on the yields' moisture basis."""

    mass_kg: float
    duration_s: float
    flow_kg_s: float | None
    """The geometric mean, weighted by mass."""
    moisture_pct: float | None


def cut_grain(grain_kg: Floats, flow_kg_s: Floats, moisture_pct: Floats) -> CutGrain:
    """Add up records. `grain_kg` is corrected yield × ground cut; unknown values are NaN.

    A removed record must be given the grain of its ground too, as the map estimates it.
    """
    has_grain = grain_kg > 0
    flowing, sensed = has_grain & (flow_kg_s > 0), has_grain & (moisture_pct > 0)
    sensed &= moisture_pct < 100
    mass_kg, flow, moisture = float(grain_kg[has_grain].sum()), None, None
    if flowing.any():
        flow = float(np.exp(np.average(np.log(flow_kg_s[flowing]), weights=grain_kg[flowing])))
    if sensed.any():
        moisture = float(np.average(moisture_pct[sensed], weights=grain_kg[sensed]))
    # Without a flow, a record is taken to last a second.
    return CutGrain(mass_kg, mass_kg / flow if flow else float(has_grain.sum()), flow, moisture)


def basis_moisture_pct(
    column: Callable[[str], Floats], bases: Collection[str], crop_name: str | None
) -> float | None:
    """The moisture that the yields were dried to, or `None` if they stand as harvested.

    `column` gives a numeric field of `Record` by its name, with NaN where it is not logged.
    `bases` are the records' moisture bases.
    """
    stated = column("standard_moisture_pct")
    if np.isfinite(stated).any():
        return float(np.nanmedian(stated))
    if "dry" in bases:
        crop = find_crop(crop_name)
        return crop.standard_moisture_pct if crop else None
    if "wet" in bases:
        return None
    # A yield of unstated basis gives itself away: dried, it differs from the wet flow's.
    moisture_pct, flow_kg_s = column("moisture_pct"), column("flow_kg_s")
    as_flow_kg_s = column("yield_kg_ha") * column("speed_m_s") * column("width_m") / 10_000
    known = (moisture_pct > 0) & (flow_kg_s > 0) & (as_flow_kg_s > 0)
    if not known.any():
        return None
    shrink = as_flow_kg_s[known] / flow_kg_s[known]
    implied_pct = float(np.median(100 - (100 - moisture_pct[known]) / shrink))
    is_dried = np.median(np.abs(shrink - 1)) > 0.002 and 5 <= implied_pct <= 20
    return implied_pct if is_dried else None


def in_kg(mass: float, unit: MassUnit, crop_name: str | None) -> float | None:
    """The mass in kg, or `None` for bushels of a crop whose bushel is not known."""
    if unit == "kg":
        return mass
    crop = find_crop(crop_name)
    return mass * crop.bushel_kg if crop and crop.bushel_kg else None


def is_explicable(logged_kg: float, weighed_kg: float) -> bool:
    """Whether a sensor's calibration could cause the difference."""
    return weighed_kg / MOST_GAIN <= logged_kg <= weighed_kg * MOST_GAIN


def name_key(name: str) -> str:
    """A name without the letter case and spacing that people type differently."""
    return " ".join(name.casefold().split())
