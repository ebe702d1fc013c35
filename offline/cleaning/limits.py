"""Limits on yield that several protocols share: statistical ones, and those that the user sets."""

import numpy as np

from ...stream.advice import Advice, Remedy
from ...stream.arrays import Flags, Floats
from ...stream.corrections.removal import Removed
from ...stream.corrections.windows import median_of
from ...stream.crops import find_crop
from ...stream.inputs.columns.units import ACRE_HA
from ...stream.reasons import Reason
from ..model.field import Field
from .settings import CleanSettings

_NEGLIGIBLE = 0.02
"""A lower limit under this share of the usual yield removes only zeros."""


def iqr_limits(quartiles: Floats, iqrs: float) -> tuple[Floats, Floats]:
    """The limits median ± n·IQR. They lie about the median, unlike Tukey's fences."""
    lower, median, upper = quartiles
    reach = iqrs * (upper - lower)
    return median - reach, median + reach


def field_quartiles(yield_kg_ha: Floats) -> Floats:
    """The three quartiles of the yields, or zeros if there are none."""
    return np.percentile(yield_kg_ha, [25, 50, 75]) if len(yield_kg_ha) else np.zeros(3)


def beyond_3sd(yield_kg_ha: Floats, kept: Flags) -> Removed:
    """The records that lie outside the mean ± 3 standard deviations of the kept yields."""
    sample = yield_kg_ha[kept]
    if len(sample) < 2:
        return {}
    offset, reach = yield_kg_ha - sample.mean(), 3 * sample.std(ddof=1)
    return {Reason.GLOBAL_LOW: offset < -reach, Reason.GLOBAL_HIGH: offset > reach}


def limit_warnings(field: Field, settings: CleanSettings) -> tuple[Advice, ...]:
    """A warning for each of the user's limits that seems to be in another unit than kg/ha."""
    low_kg_ha, high_kg_ha = settings.min_yield_kg_ha, settings.max_yield_kg_ha
    if low_kg_ha is None and high_kg_ha is None:
        return ()
    yields_kg_ha, crop = field.raw_kg_ha, find_crop(field.crop)
    usual_kg_ha = median_of(yields_kg_ha[yields_kg_ha > 0])
    units = {"t/ha": 1_000.0}
    if crop and crop.bushel_kg:
        units["bu/ac"] = crop.bushel_kg / ACRE_HA
    usual = f"This field yields about {usual_kg_ha:,.0f} kg/ha."

    def fact(which: str, limit: float, effect: str) -> str:
        return f"Limits are always in kg/ha, so a {which} yield of {limit:g} {effect}. {usual}"

    def in_other_units(setting: str, limit: float, least: float, most: float) -> list[Remedy]:
        """The readings of a limit that put it between these multiples of the usual yield."""
        return [
            Remedy(f"If you meant it in {unit}", setting, round(limit * kg_ha))
            for unit, kg_ha in units.items()
            if least < limit * kg_ha / usual_kg_ha < most
        ]

    warnings = []
    if high_kg_ha is not None and high_kg_ha < usual_kg_ha:
        remedies = in_other_units("max_yield_kg_ha", high_kg_ha, 1, 10)
        warnings.append(Advice(fact("highest", high_kg_ha, "removes most records"), *remedies))
    if low_kg_ha is not None and low_kg_ha > usual_kg_ha:
        warnings.append(Advice(fact("lowest", low_kg_ha, "removes most records")))
    elif low_kg_ha is not None and 1 < low_kg_ha < _NEGLIGIBLE * usual_kg_ha:
        remedies = in_other_units("min_yield_kg_ha", low_kg_ha, _NEGLIGIBLE, 1)
        if remedies:
            warnings.append(Advice(fact("lowest", low_kg_ha, "removes next to nothing"), *remedies))
    return tuple(warnings)
