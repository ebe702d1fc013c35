"""How a route is driven: speed changes, stops and slow turns put it on a clock."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..stream.arrays import Flags, Floats
from .route import SPACING_M, Route
from .scenario import Scenario

BRAKING_M_S2 = 0.5
TURN_SPEED = 0.75
SPEED_HOLDS_M = 150.0
CALIBRATION_KG, CALIBRATION_PACES = 2_000.0, (0.45, 1.25)
"""A calibration load's mass, and the range of its speed relative to the usual one."""


class DriveReadings(NamedTuple):
    """When a monitor takes its readings. Each averages the interval between two time steps."""

    from_step: Floats
    to_step: Floats
    interval_s: Floats
    header_down: Flags
    """The header's state as the monitor logs it."""
    points_m: Floats | None = None
    """The positions that a real receiver logged. Without them a receiver is simulated."""


@dataclass(frozen=True)
class TrueDrive:
    """A machine's true state at every time step.

    Steps are `Scenario.step_s` apart, except that the clock skips most of a long pause.
    """

    time_s: Floats
    points_m: Floats
    heading_rad: Floats
    travelled_m: Floats
    cutting: Flags
    in_pass: Flags
    """Whether it is in a pass, and not in a turn between two."""
    logged: Flags
    """Whether the step is in the log, which may lack whole passes."""
    width_m: float
    readings: DriveReadings
    calibration_m: tuple[float, ...] = ()
    """The travel at which each calibration load begins, and the last one ends."""

    def at(self, values: np.ndarray, steps: Floats) -> Floats:
        """One of the arrays above, interpolated between time steps."""
        return np.interp(steps, np.arange(len(self.time_s)), values)


def drive_routes(
    routes: list[Route], scenario: Scenario, rng: np.random.Generator
) -> list[TrueDrive]:
    """The first machine opens the headland, and the others then enter 40 s apart."""
    first, headland_done_s = _drive(routes[0], scenario, 0, rng)
    return [first] + [
        _drive(route, scenario, round(headland_done_s) + 40 * number, rng)[0]
        for number, route in enumerate(routes[1:], 1)
    ]


def _drive(
    route: Route, scenario: Scenario, start_s: float, rng: np.random.Generator
) -> tuple[TrueDrive, float]:
    """The drive, and the time at which it has finished the headland."""
    count = len(route.points_m)
    steps_m = np.hypot(*np.diff(route.points_m, axis=0, prepend=route.points_m[:1]).T)
    along_m = np.cumsum(steps_m)
    speed_m_s = scenario.speed_m_s * _pace(route, scenario.speed_variation_pct / 100, rng)
    calibration_m = _calibration_m(along_m, route, scenario)
    paces = np.linspace(*CALIBRATION_PACES, scenario.calibration_loads)
    # Speeds that rose load by load would make the sensor's drift look like a bend.
    paces = np.concatenate([paces[::2], paces[1::2][::-1]])
    for pace, (start_m, end_m) in zip(paces, pairwise(calibration_m), strict=True):
        speed_m_s[(along_m >= start_m) & (along_m < end_m)] = pace * scenario.speed_m_s

    waits_s = np.zeros(count)
    route_ha = along_m[-1] * scenario.width_m / 10_000
    braking = round(speed_m_s.max() ** 2 / (2 * BRAKING_M_S2) / SPACING_M) + 1
    for stop in rng.integers(count, size=rng.poisson(scenario.stops_per_ha * route_ha)):
        near = slice(max(stop - braking, 0), stop + braking)
        limit_m_s = np.sqrt(2 * BRAKING_M_S2 * np.abs(along_m[near] - along_m[stop]))
        speed_m_s[near] = np.minimum(speed_m_s[near], np.maximum(limit_m_s, 0.3))
        waits_s[stop] = rng.uniform(5, 45)

    leaving_s = np.cumsum(steps_m / speed_m_s + waits_s)
    time_s = np.arange(0, leaving_s[-1], scenario.step_s)
    clock_s = np.column_stack([leaving_s - waits_s, leaving_s]).ravel()
    point = np.interp(time_s, clock_s, np.repeat(np.arange(count), 2))

    def at(values: Floats) -> Floats:
        return np.interp(point, np.arange(count), values)

    dx_m, dy_m = np.gradient(route.points_m, axis=0).T
    nearest = np.rint(point).astype(int)
    interval_s = 1 / scenario.rate_hz
    ticks = np.arange(0, len(time_s), round(interval_s / scenario.step_s))
    drive = TrueDrive(
        time_s=start_s + time_s,
        points_m=np.column_stack([at(axis) for axis in route.points_m.T]),
        heading_rad=at(np.unwrap(np.arctan2(dy_m, dx_m))),
        travelled_m=at(along_m),
        cutting=route.header_down[nearest],
        in_pass=~route.turning[nearest],
        logged=np.ones(len(time_s), bool),
        width_m=scenario.width_m,
        readings=DriveReadings(
            ticks[:-1].astype(float),
            ticks[1:].astype(float),
            np.full(len(ticks) - 1, interval_s),
            route.header_down[nearest[ticks[1:]]],
        ),
        calibration_m=calibration_m,
    )
    return drive, start_s + leaving_s[min(route.headland_points, count - 1)]


def _calibration_m(along_m: Floats, route: Route, scenario: Scenario) -> tuple[float, ...]:
    """Where the calibration loads begin and end. They take at most half of the passes."""
    if not (count := scenario.calibration_loads):
        return ()
    cutting = (
        route.header_down & ~route.turning & (np.arange(len(along_m)) >= route.headland_points)
    )
    cut_m = np.cumsum(cutting) * SPACING_M
    load_m = CALIBRATION_KG / max(scenario.mean_kg_ha * scenario.width_m / 10_000, 1e-9)
    bounds_m = min(load_m, cut_m[-1] / 2 / count) * np.arange(count + 1)
    # The first pass runs along the headland or the field's edge, and may hold little crop.
    return tuple(along_m[np.searchsorted(cut_m, cut_m[-1] / 8 + bounds_m)])


def _pace(route: Route, variation: float, rng: np.random.Generator) -> Floats:
    """A driver holds a speed for a while, then changes it within a few metres."""
    held = np.cumsum(rng.random(len(route.points_m)) < SPACING_M / SPEED_HOLDS_M)
    pace = np.exp(variation * np.clip(rng.normal(size=held[-1] + 1), -2.5, 2.5))[held]
    if variation:
        pace[route.turning] *= TURN_SPEED
    return ndimage.gaussian_filter1d(pace, 2.5 / SPACING_M)
