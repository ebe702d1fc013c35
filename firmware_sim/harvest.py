"""A whole simulated harvest: from a scenario to the monitors' log and the true map."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ..stream.arrays import Floats
from ..stream.geo import to_degrees
from ..stream.record import Record
from .crop import StandingCrop
from .cutting import Stubble
from .drive import TrueDrive, drive_routes
from .interruptions import omit_passes, spread_over_days
from .real_route import RealRoute
from .route import plan_routes
from .scale import tickets, true_loads
from .scenario import Machine, Scenario
from .sensor_error import correlated_error, sensor_gains
from .sensors import log_drive, standard_moisture_pct
from .truth import Placement, Truth, true_map

DECIMALS = {
    "time_s": 3,
    "lon": 8,
    "lat": 8,
    "yield_kg_ha": 1,
    "flow_kg_s": 4,
    "speed_m_s": 3,
    "moisture_pct": 2,
}
CSV_COLUMNS = [
    "time",
    "lon",
    "lat",
    "yield_kg_ha",
    "flow_kg_s",
    "speed_m_s",
    "width_m",
    "header_down",
    "moisture_pct",
    "machine",
    "field",
    "crop",
]


@dataclass(frozen=True)
class SimulatedHarvest:
    scenario: Scenario
    log: pd.DataFrame
    """All machines' records in time order, with the names of `Record`."""
    crop: StandingCrop
    stubble: Stubble
    placement: Placement
    gain: Floats
    """Per record, the sensor's true gain: the machine's, its drift and the day's step."""
    driven: list[tuple[TrueDrive, Floats, Machine]]
    """Each machine's drive, with the grain that it cut in each time step."""

    @cached_property
    def truth(self) -> Truth:
        return true_map(self.crop, self.stubble, self.placement)

    def records(self) -> Iterator[Record]:
        names, standard_pct = list(self.log.columns), standard_moisture_pct(self.scenario)
        for row in self.log.itertuples(index=False, name=None):
            values = dict(zip(names, row, strict=True))
            yield Record(**values, basis="dry", standard_moisture_pct=standard_pct)

    def write_csv(self, path: Path | str) -> None:
        milliseconds = np.rint(self.log["time_s"].to_numpy() * 1000).astype("datetime64[ms]")
        unit = "ms" if (milliseconds.astype(np.int64) % 1000).any() else "s"
        table = self.log.assign(
            time=np.datetime_as_string(milliseconds, unit, "UTC"),
            header_down=self.log["header_down"].astype(int),
        )
        table.to_csv(path, columns=CSV_COLUMNS, index=False, lineterminator="\n")

    def tickets(self, tanks: int = 4, error_pct: float = 1.0) -> pd.DataFrame:
        """The calibration loads and some ordinary tanks as weighed, in the form of `--weighed`."""
        loads = [load for each in self.driven for load in true_loads(*each, self.crop)]
        return tickets(loads, tanks, error_pct, np.random.default_rng([self.scenario.seed, 4]))

    def write_truth(self, path: Path | str) -> None:
        self.truth.write(path)


def simulate(scenario: Scenario, route: RealRoute | None = None) -> SimulatedHarvest:
    """Harvests the scenario's field, or its crop along a real log's route.

    Equal arguments always give an equal harvest. A route brings its own place, machines, widths,
    timing and position error: the result's `scenario` is the one that was run.
    """
    # Each effect has its own random numbers, so that changing one leaves the others as they were.
    rngs = np.random.default_rng(scenario.seed).spawn(6)
    ground_rng, driver_rng, sensor_rng, omission_rng, gain_rng, error_rng = rngs
    if route is None:
        crop = StandingCrop(scenario, ground_rng)
        routes = plan_routes(crop, driver_rng)
        machines = [each for each, own in zip(scenario.machines, routes, strict=True) if own]
        drives = drive_routes([own for own in routes if own], scenario, driver_rng)
    else:
        scenario = route.adapt(scenario)
        machines, drives = list(scenario.machines), route.drives(scenario)
        track_m = np.vstack([drive.points_m[drive.cutting] for drive in drives])
        crop = StandingCrop(scenario, ground_rng, track_m)
    drives = omit_passes(spread_over_days(drives, scenario), scenario, omission_rng)
    stubble, placement = Stubble(crop), Placement(scenario)
    intakes = stubble.cut(drives)
    gains = sensor_gains(drives, intakes, machines, scenario, gain_rng)

    logs = []
    for drive, intake, gain, machine in zip(drives, intakes, gains, machines, strict=True):
        error = correlated_error(len(gain), scenario, error_rng)
        columns = log_drive(drive, intake.grain_kg, gain, error, machine, crop, sensor_rng)
        logs.append(pd.DataFrame(columns).assign(machine=machine.name, width_m=drive.width_m))
    log = pd.concat(logs).sort_values("time_s", kind="stable", ignore_index=True)
    points_m = placement.to_utm(np.column_stack([log.pop("x_m"), log.pop("y_m")]))
    log["lon"], log["lat"] = to_degrees(placement.epsg).transform(*points_m.T)
    log["time_s"] += scenario.start_s
    gain = log.pop("gain").to_numpy()
    log = log.round(DECIMALS).assign(field=scenario.field, crop=scenario.crop)
    driven = list(zip(drives, (intake.grain_kg for intake in intakes), machines, strict=True))
    return SimulatedHarvest(scenario, log, crop, stubble, placement, gain, driven)
