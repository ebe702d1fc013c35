"""What the last pass over a field found, beside the results that its blocks hold."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ...arrays import Floats
from ...corrections.gains.calibration import SensorGain, record_gains
from .drawing import USUAL_NOISE_SHARE
from .pieces import MachineDay, day_place

DelayOrigin = Literal["this field", "last field", "first passes"]


class Delay(NamedTuple):
    seconds: float
    origin: DelayOrigin
    """Only a delay from this field serves a finished map. The others are drafts."""


class LoadPart(NamedTuple):
    """The grain that one field gave to a weighed load, before any gain."""

    journal: str
    key: int
    day: int
    """The place of its machine's day in the field's `days`."""
    mass_kg: float
    duration_s: float
    flow_kg_s: float | None
    moisture_pct: float | None
    basis_pct: float | None
    """The moisture that the mass stands at, or `None` if it stands as harvested."""


@dataclass(frozen=True)
class Estimates:
    """All values are plain JSON."""

    epsg: int = 0
    delays: dict[str, Delay] = field(default_factory=dict)
    """By machine. A machine whose delay is not known has no entry."""
    machines: dict[int, str] = field(default_factory=dict)
    """The name of each track's machine."""
    days: list[MachineDay] = field(default_factory=list)
    levels: list[float] = field(default_factory=list)
    """For each of the `days`, the gain that the seams show."""
    steps: list[tuple[int, int, float, float]] = field(default_factory=list)
    """For each two `days` that adjoin: their places, the log ratio of their gains, its error."""
    loads: list[LoadPart] = field(default_factory=list)
    calibrations: list[SensorGain | None] = field(default_factory=list)
    """For each of the `days`, the gain that weighed loads show. It replaces the level."""
    cut_m2: float = 0.0
    """The sum of the records' footprints at the last revision."""
    noise_share: float = USUAL_NOISE_SHARE
    width_m: float | None = None
    is_width_logged: bool = True
    totals: dict[str, Any] = field(default_factory=dict)
    """Empty if the field has no map."""

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Estimates":
        typed = {
            "delays": {machine: Delay(*delay) for machine, delay in values["delays"].items()},
            "machines": {int(track): name for track, name in values["machines"].items()},
            "days": [MachineDay(*day) for day in values["days"]],
            "loads": [LoadPart(*part) for part in values["loads"]],
        }
        return cls(**values | typed)

    def day_of(self, track: int, time_s: float | None) -> int:
        """The place of a block's day in `days`, or -1 for a machine that has none yet."""
        place = day_place(self.days, self.machines.get(track, ""), time_s)
        return -1 if place is None else place

    def gains(self, day: np.ndarray, sensed_kg_s: Floats) -> Floats:
        """What to divide yields by, given each one's day and the flow that was read for it."""
        gains = np.array([*self.levels, 1.0])[day]
        for place, calibration in enumerate(self.calibrations):
            if calibration:
                gains[day == place] = record_gains(calibration, sensed_kg_s[day == place])
        return gains
