"""The errors of a flow sensor that last longer than one reading."""

import math

import numpy as np
from scipy.signal import lfilter

from ..stream.arrays import Floats
from .cutting import Intake
from .drive import TrueDrive
from .interruptions import nights_s
from .scenario import Machine, Scenario

FAST_ERROR_S, SLOW_ERROR_S = 3.0, 30.0
"""Time constants that reproduce the correlation of real logs 1, 5 and 20 records later."""
GAIN_DRIFT_S = 1_800.0
"""Dirt builds up on a sensor, and the crop dries, over many passes."""


def correlated_error(steps: int, scenario: Scenario, rng: np.random.Generator) -> Floats:
    """The relative error of the flow at each time step: the sum of two AR(1) processes."""
    fast = _autoregressive(steps, FAST_ERROR_S / scenario.step_s, rng)
    slow = _autoregressive(steps, SLOW_ERROR_S / scenario.step_s, rng)
    return (scenario.fast_error_pct * fast + scenario.slow_error_pct * slow) / 100


def sensor_gains(
    drives: list[TrueDrive],
    intakes: list[Intake],
    machines: list[Machine],
    scenario: Scenario,
    rng: np.random.Generator,
) -> list[Floats]:
    """Each machine's gain at each time step.

    Gains that drift or step are scaled so that their mean over the logged area is 1, because no
    log can tell the absolute calibration. The scenario's calibration error comes on top.
    """
    nights = nights_s(drives)
    gains = []
    for drive, machine in zip(drives, machines, strict=True):
        drift = _autoregressive(len(drive.time_s), GAIN_DRIFT_S / scenario.step_s, rng)
        day = 1 + np.searchsorted(nights, drive.time_s) % 2 * scenario.day_step_pct / 100
        gains.append(machine.gain * np.exp(drift * scenario.gain_drift_pct / 100) * day)
    calibration = 1 + scenario.calibration_error_pct / 100
    if not scenario.gain_drift_pct and not scenario.day_step_pct:
        return [gain * calibration for gain in gains]
    areas_m2 = [each.area_m2 * drive.logged for each, drive in zip(intakes, drives, strict=True)]
    mean = np.average(np.concatenate(gains), weights=np.concatenate(areas_m2))
    return [gain / mean * calibration for gain in gains]


def _autoregressive(count: int, lasts_steps: float, rng: np.random.Generator) -> Floats:
    """An AR(1) series of variance 1, whose correlation k steps later is exp(-k / lasts_steps)."""
    held = math.exp(-1 / lasts_steps)
    innovations = rng.normal(size=count)
    innovations[1:] *= math.sqrt(1 - held**2)
    return lfilter([1], [1, -held], innovations)
