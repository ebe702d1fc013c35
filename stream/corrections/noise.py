"""How noisy a log's yields are."""

import numpy as np

from ..arrays import Flags, Floats
from .windows import spread_of

NOISE_FLOOR = 0.15
"""Noise is a share of the yield, but stops falling below this share of the typical yield."""
LEAST_NOISE = 0.005
"""The smallest relative noise assumed, so that a noiseless log causes no division by zero."""


def noise_base_kg_ha(yield_kg_ha: Floats, typical_kg_ha: float) -> Floats:
    """The yield that a record's relative noise is a share of."""
    return np.maximum(yield_kg_ha, NOISE_FLOOR * typical_kg_ha)


def record_noise(yield_kg_ha: Floats, kept: Flags) -> float:
    """One record's relative standard deviation s, from yields in the order driven.

    For independent errors, y[i] − (y[i−1] + y[i+1]) / 2 has the variance 1.5 s².
    """
    values = np.where(kept, yield_kg_ha, np.nan)
    between = (values[2:] + values[:-2]) / 2
    departure = (values[1:-1] - between) / np.where(between > 0, between, np.nan)
    return max(spread_of(departure, 0.1) / np.sqrt(1.5), LEAST_NOISE)
