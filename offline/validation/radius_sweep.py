"""How the local rule's neighbourhood changes with its radius."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...stream.arrays import Floats
from ..cleaning.discs import disc_quartiles

STEP_M = 5
RADII_M = np.arange(10, 61, STEP_M)
SWEPT_LEVEL, SWEPT_IQRS = "G1.0", 2.5
"""The records and the rule of the study's chosen level."""
MAX_CENTRES = 2000
"""Discs per field whose SD is taken. The share flagged counts every record."""


class Sweep(NamedTuple):
    records: int
    flagged: Floats
    """The count of flagged records at each radius."""
    sd_kg_ha: Floats
    """The standard deviation of each disc, by centre and radius. It is NaN for a lone record."""


def sweep(x_m: Floats, y_m: Floats, yield_kg_ha: Floats) -> Sweep:
    """Count the records beyond their disc's median ± 2.5 IQR at each radius, and take the SDs."""
    if len(yield_kg_ha) == 0:
        return Sweep(0, np.zeros(len(RADII_M)), np.empty((0, len(RADII_M))))
    flagged = []
    for radius_m in RADII_M:
        lower, median, upper = disc_quartiles(x_m, y_m, yield_kg_ha, float(radius_m))
        flagged.append(np.sum(abs(yield_kg_ha - median) > SWEPT_IQRS * (upper - lower)))

    tree = KDTree(np.column_stack([x_m, y_m]))
    centres = np.random.default_rng(0).permutation(len(x_m))[:MAX_CENTRES]
    sums = np.empty((3, len(centres), len(RADII_M)))
    for row, centre in enumerate(centres):
        near = np.array(tree.query_ball_point(tree.data[centre], RADII_M[-1]))
        distance_m = np.hypot(x_m[near] - x_m[centre], y_m[near] - y_m[centre])
        ring = np.searchsorted(RADII_M[:-1], distance_m)
        excess = yield_kg_ha[near] - yield_kg_ha[centre]
        sums[:, row] = [np.bincount(ring, part, len(RADII_M)) for part in (None, excess, excess**2)]
    count, total, squares = sums.cumsum(axis=2)
    variance = (squares - total**2 / count) / np.where(count > 1, count - 1, np.nan)
    return Sweep(len(x_m), np.array(flagged, np.float64), np.sqrt(np.maximum(variance, 0)))


def sweep_table(sweeps: list[Sweep]) -> pd.DataFrame:
    sd_kg_ha = pd.DataFrame(np.vstack([study.sd_kg_ha for study in sweeps]))
    flagged = pd.Series(sum(study.flagged for study in sweeps))
    return pd.DataFrame(
        {
            "radius_m": RADII_M,
            "mean_sd_kg_ha": sd_kg_ha.mean(),
            "median_sd_kg_ha": sd_kg_ha.median(),
            "cv_of_sd_pct": 100 * sd_kg_ha.std() / sd_kg_ha.mean(),
            "flagged_pct": 100 * flagged / sum(study.records for study in sweeps),
        }
    )
