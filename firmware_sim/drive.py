"""How a route is driven: speed changes, stops and slow turns put it on a clock."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .crop import Floats
from .route import SPACING_M, Route
from .scenario import Scenario

BRAKING_M_S2 = 0.5
TURN_SPEED = 0.75
SPEED_HOLDS_M = 150.0


@dataclass(frozen=True)
class Drive:
    """A machine's true state at every time step."""

    time_s: Floats
    points_m: Floats
    heading_rad: Floats
    travelled_m: Floats
    header_down: NDArray[np.bool_]
    headland_done_s: float


def drive(route: Route, scenario: Scenario, start_s: float, rng: np.random.Generator) -> Drive:
    count = len(route.points_m)
    steps_m = np.hypot(*np.diff(route.points_m, axis=0, prepend=route.points_m[:1]).T)
    along_m = np.cumsum(steps_m)
    speed_m_s = scenario.speed_m_s * _pace(route, scenario.speed_variation_pct / 100, rng)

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
    return Drive(
        time_s=start_s + time_s,
        points_m=np.column_stack([at(axis) for axis in route.points_m.T]),
        heading_rad=at(np.unwrap(np.arctan2(dy_m, dx_m))),
        travelled_m=at(along_m),
        header_down=route.header_down[np.rint(point).astype(int)],
        headland_done_s=start_s + leaving_s[min(route.headland_points, count - 1)],
    )


def _pace(route: Route, variation: float, rng: np.random.Generator) -> Floats:
    """A driver holds a speed for a while, then changes it within a few metres."""
    held = np.cumsum(rng.random(len(route.points_m)) < SPACING_M / SPEED_HOLDS_M)
    pace = np.exp(variation * np.clip(rng.normal(size=held[-1] + 1), -2.5, 2.5))[held]
    if variation:
        pace[route.turning] *= TURN_SPEED
    return ndimage.gaussian_filter1d(pace, 2.5 / SPACING_M)
