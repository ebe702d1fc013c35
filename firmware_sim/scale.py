"""A grain cart's scale: the loads that a simulated harvest gives, and their tickets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..stream.arrays import Floats
from .crop import StandingCrop
from .drive import Drive
from .scenario import Machine
from .sensors import standard_moisture_pct, through_the_machine

TANK_KG = 7_000.0
LEAST_TANKS = 8
"""A machine that cuts little unloads before it is full, so that it has this many tanks."""


class TrueLoad(NamedTuple):
    """The grain that reached one machine's tank between two times. The mass is wet."""

    machine: str
    start: float
    end: float
    mass_kg: float
    moisture_pct: float
    is_paced: bool
    """It is a calibration load, cut at a flow of its own, and no ordinary tank."""


def true_loads(
    drive: Drive, grain_kg: Floats, machine: Machine, crop: StandingCrop
) -> list[TrueLoad]:
    """The machine's calibration loads, and all its work tank by tank. It unloads on the go.

    `grain_kg` is what it cuts in each time step. A tank holds the grain of unlogged passes too.
    """
    scenario = crop.scenario
    dry_kg = through_the_machine(grain_kg, machine, scenario.step_s)
    wet_per_dry = (100 - standard_moisture_pct(scenario)) / (
        100 - crop.moisture_pct(*drive.points_m.T)
    )
    wet_kg = through_the_machine(grain_kg * wet_per_dry, machine, scenario.step_s)
    tanks = max(round(wet_kg[-1] / TANK_KG), LEAST_TANKS)
    full = np.searchsorted(wet_kg, np.linspace(0, wet_kg[-1], tanks + 1))
    paced = np.searchsorted(drive.travelled_m, drive.calibration_m)
    loads = []
    for steps, is_paced in ((paced, True), (full, False)):
        for first, last in pairwise(steps.clip(0, len(wet_kg) - 1)):
            if (mass_kg := wet_kg[last] - wet_kg[first]) > 0:
                dry_share = (dry_kg[last] - dry_kg[first]) / mass_kg
                moisture_pct = 100 - dry_share * (100 - standard_moisture_pct(scenario))
                start_s, end_s = scenario.start_s + drive.time_s[[first, last]]
                loads.append(
                    TrueLoad(machine.name, start_s, end_s, mass_kg, moisture_pct, is_paced)
                )
    return loads


def tickets(
    loads: list[TrueLoad], tanks: int, error_pct: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Every calibration load and some tanks chosen at random, as a scale's program lists them."""
    table = pd.DataFrame(loads, columns=TrueLoad._fields)
    chosen = table.pop("is_paced").to_numpy(bool, copy=True)
    chosen[rng.permutation(np.flatnonzero(~chosen))[:tanks]] = True
    table["mass_kg"] *= 1 + rng.normal(0, error_pct / 100, len(table))
    table = table[chosen].sort_values("start", ignore_index=True)
    for column in ("start", "end"):
        seconds = np.rint(table[column].to_numpy(np.float64)).astype("datetime64[s]")
        table[column] = np.datetime_as_string(seconds, "s", "UTC")
    return table.round({"mass_kg": 0, "moisture_pct": 1})
