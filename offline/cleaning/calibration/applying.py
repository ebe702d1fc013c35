"""Scale one field's records and map by its part of the season's calibration."""

import dataclasses
import math
from collections.abc import Collection
from functools import partial

import numpy as np

from ....stream.arrays import Floats, Reasons
from ....stream.corrections.gains.calibration import UNCALIBRATED_ERROR, record_gains
from ....stream.grid import shifted_copies
from ...model.cleaned import CleanedField, FieldCalibration
from .grain import RecordGrain, moments_s, record_grain


def calibrate(
    cleaned: CleanedField, calibration: FieldCalibration, set_by_user: Collection[str] = ()
) -> CleanedField:
    """The field with its sensors' gains taken out. The machines in `set_by_user` keep theirs."""
    machine, names = cleaned.field.machines
    applied = {
        name: days
        for name, days in calibration["machines"].items()
        if name in names and name not in set_by_user
    }
    cleaned, unscaled = dataclasses.replace(cleaned, calibration=calibration), cleaned
    if not applied or not cleaned.mass_kg:
        return cleaned
    grain, time_s = record_grain(cleaned), np.nan_to_num(moments_s(cleaned.field))
    factor, gain, calibrated_kg = np.ones(len(machine)), dict(cleaned.gain), 0.0
    for name, days in applied.items():
        own = np.flatnonzero(machine == names.index(name))
        day = np.searchsorted([each["first_s"] or 0 for each in days[1:]], time_s[own], "right")
        for number, sensor in enumerate(days):
            rows = own[day == number]
            # Levelling's differences within this stretch stay. Only its mean is replaced.
            levelling = _mean(grain.levelling[rows], grain.grain_kg[rows])
            factor[rows] = levelling / record_gains(sensor, grain.flow_kg_s[rows])
        gain[name] = round(
            _mean((grain.levelling / factor)[own], (grain.grain_kg * factor)[own]), 3
        )
        calibrated_kg += grain.grain_kg[own].sum()
    share = calibrated_kg / (grain.grain_kg.sum() or 1)
    whole = _mean(factor, grain.grain_kg)
    error = math.hypot(share * (calibration["error"] or 0), (1 - share) * UNCALIBRATED_ERROR)
    scaled = cleaned.scaled(factor, _pixel_factors(cleaned, grain, factor, whole), whole)
    return dataclasses.replace(
        scaled,
        gain=gain,
        record_gain=grain.levelling,
        mass_error=error,
        calibration={**calibration, "machines": applied},
        estimates=cleaned.estimates | {"loads_factor": round(whole, 4)},
        redraw=partial(_redrawn, unscaled, calibration, set_by_user),
    )


def _redrawn(
    unscaled: CleanedField,
    calibration: FieldCalibration,
    set_by_user: Collection[str],
    reasons: Reasons,
) -> CleanedField:
    return calibrate(unscaled.redrawn(reasons), calibration, set_by_user)


def _pixel_factors(
    cleaned: CleanedField, grain: RecordGrain, factor: Floats, whole: float
) -> Floats:
    """The mean factor of the grain in each pixel and, for less, around it, as the map blends it."""
    grid, yield_map = cleaned.map.grid, cleaned.map
    before, after = (
        np.bincount(grain.pixel, each, grid.size).reshape(grid.shape)
        for each in (grain.grain_kg, grain.grain_kg * factor)
    )
    before, after = (each + shifted_copies(each, 0).sum(axis=0) for each in (before, after))
    factors = np.where(before > 0, after / np.maximum(before, 1e-12), whole)
    mapped_kg_ha = np.nan_to_num(yield_map.yield_kg_ha * yield_map.cut_share)
    return factors * whole / _mean(factors, mapped_kg_ha)


def _mean(values: Floats, weights: Floats) -> float:
    """The weighted mean, or 1 if nothing has weight."""
    return float(np.average(values, weights=weights)) if weights.sum() > 0 else 1.0
