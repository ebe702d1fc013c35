"""A grain cart's scale: the loads that a simulated harvest gives, and their tickets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..stream.arrays import Floats
from .crop import StandingCrop
from .drive import TrueDrive
from .scenario import Machine
from .sensors import standard_moisture_pct, through_the_machine

TANK_KG = 7_000.0
LEAST_TANKS = 8
"""A machine that cuts little unloads before it is full, so that it has this many tanks."""


class TrueLoad(NamedTuple):
    """The grain that one machine harvested between two times. The mass is wet."""

    machine: str
    start: float
    end: float
    mass_kg: float
    moisture_pct: float
    is_paced: bool
    """It is a calibration load, cut at a flow of its own, and no ordinary tank."""


def true_loads(
    drive: TrueDrive, grain_kg: Floats, machine: Machine, crop: StandingCrop
) -> list[TrueLoad]:
    """The machine's calibration loads, and all its work tank by tank.

    `grain_kg` is what it cuts in each time step, logged or not. It unloads its tanks on the go, but
    runs empty before a calibration load is weighed.
    """
    scenario, standard_pct = crop.scenario, standard_moisture_pct(crop.scenario)
    wet_kg = grain_kg * (100 - standard_pct) / (100 - crop.moisture_pct(*drive.points_m.T))
    cut = [np.cumsum(each) for each in (grain_kg, wet_kg)]
    in_tank = [through_the_machine(each, machine, scenario.step_s) for each in (grain_kg, wet_kg)]
    whole_kg = in_tank[1][-1]
    tanks = max(round(whole_kg / TANK_KG), LEAST_TANKS)
    full = np.searchsorted(in_tank[1], np.linspace(0, whole_kg, tanks + 1))
    paced = np.searchsorted(drive.travelled_m, drive.calibration_m)
    loads = []
    for steps, totals_kg, is_paced in ((paced, cut, True), (full, in_tank, False)):
        for first, last in pairwise(steps.clip(0, len(grain_kg) - 1)):
            dry_kg, mass_kg = (float(total[last] - total[first]) for total in totals_kg)
            if mass_kg >= 1:
                moisture_pct = 100 - dry_kg / mass_kg * (100 - standard_pct)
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
