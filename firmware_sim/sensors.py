"""What a monitor logs of a drive: late, blended, noisy flow and a wandering position."""

import math

import numpy as np
from scipy.signal import lfilter

from ..stream.arrays import Floats
from ..stream.crops import find_crop
from .crop import StandingCrop
from .drive import TrueDrive
from .scenario import Machine, Scenario

DRIFT_HOLDS_S = 300.0
LEAST_BENT = 0.1
"""Below this share of the usual flow, a bent sensor is linear, so that a trickle stays one."""
SLOWEST_M_S = 0.05
"""Below this a monitor logs a yield of 0 rather than divide by the speed."""


def standard_moisture_pct(scenario: Scenario) -> float:
    crop = find_crop(scenario.crop)
    return (crop and crop.standard_moisture_pct) or scenario.moisture_pct


def log_drive(
    drive: TrueDrive,
    grain_kg: Floats,
    gain: Floats,
    error: Floats,
    machine: Machine,
    crop: StandingCrop,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """The logged columns. Flow and speed are means over the interval that each record ends.

    `grain_kg`, the sensor's `gain` and its relative `error` are given per time step.
    """
    scenario, readings = crop.scenario, drive.readings
    count = len(readings.to_step)

    def now(values: np.ndarray) -> Floats:
        return drive.at(values, readings.to_step)

    def per_second(total: Floats) -> Floats:
        return (now(total) - drive.at(total, readings.from_step)) / readings.interval_s

    dry_kg_s = per_second(through_the_machine(grain_kg, machine, scenario.step_s)) * now(gain)
    dry_kg_s *= np.maximum(1 + per_second(np.cumsum(error) * scenario.step_s), 0)
    dry_kg_s *= np.maximum(1 + rng.normal(0, scenario.noise_pct / 100, count), 0)
    spike = np.flatnonzero(rng.random(count) < scenario.spikes_pct / 100)
    high, low = rng.uniform(1.8, 5, len(spike)), rng.uniform(0, 0.4, len(spike))
    dry_kg_s[spike] *= np.where(rng.random(len(spike)) < 0.6, high, low)
    usual_kg_s = scenario.mean_kg_ha * scenario.width_m * scenario.speed_m_s / 10_000
    dry_kg_s *= np.maximum(dry_kg_s / (usual_kg_s or 1), LEAST_BENT) ** scenario.bend

    speed_m_s = per_second(drive.travelled_m)
    ground_ha_s = np.maximum(speed_m_s, SLOWEST_M_S) * drive.width_m / 10_000
    true_m = np.column_stack([now(axis) for axis in drive.points_m.T])
    moisture_pct = crop.moisture_pct(*true_m.T) + rng.normal(0, 0.2, count)
    points_m = readings.points_m
    if points_m is None:
        points_m = true_m + _position_error_m(count, scenario, rng)
    columns = {
        "time_s": now(drive.time_s),
        "x_m": points_m[:, 0],
        "y_m": points_m[:, 1],
        "yield_kg_ha": np.where(speed_m_s > SLOWEST_M_S, dry_kg_s / ground_ha_s, 0.0),
        "flow_kg_s": dry_kg_s * (100 - standard_moisture_pct(scenario)) / (100 - moisture_pct),
        "speed_m_s": speed_m_s,
        "header_down": readings.header_down,
        "moisture_pct": moisture_pct,
        "gain": now(gain),
    }
    logged = (readings.header_down | scenario.logs_header_up) & (now(drive.logged) > 0.5)
    return {name: values[logged] for name, values in columns.items()}


def through_the_machine(grain_kg: Floats, machine: Machine, step_s: float) -> Floats:
    """The total that has passed the sensor by each step.

    The grain is blended by a first-order filter and then delayed. Of what arrives, a share r goes
    round again, so (1 - r) r^n of it reaches the sensor n rounds late.
    """
    held = machine.mixing_s / (machine.mixing_s + step_s)
    blended_kg = np.cumsum(lfilter([1 - held], [1, -held], grain_kg))
    if returned := machine.returns_pct / 100:
        loop = np.zeros(max(round(machine.returns_s / step_s), 1) + 1)
        loop[0], loop[-1] = 1, -returned
        blended_kg = lfilter([1 - returned], loop, blended_kg)
    time_s = np.arange(len(grain_kg)) * step_s
    return np.interp(time_s - (machine.delay_s - machine.mixing_s), time_s, blended_kg)


def _position_error_m(count: int, scenario: Scenario, rng: np.random.Generator) -> Floats:
    held = math.exp(-1 / scenario.rate_hz / DRIFT_HOLDS_S)
    nudges = rng.normal(0, math.sqrt(1 - held**2), (count, 2))
    nudges[:1] = rng.normal(size=2)
    error_m = scenario.drift_m * lfilter([1], [1, -held], nudges, axis=0)
    error_m += rng.normal(0, scenario.position_noise_m, (count, 2))
    hours = count / scenario.rate_hz / 3_600
    for start in rng.integers(max(count, 1), size=rng.poisson(scenario.jumps_per_hour * hours)):
        angle, length_m = rng.uniform(0, 2 * np.pi), rng.uniform(12, 80)
        error_m[start : start + rng.integers(1, 6)] += length_m * np.array(
            [np.cos(angle), np.sin(angle)]
        )
    return error_m
