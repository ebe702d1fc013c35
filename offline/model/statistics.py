"""The statistics of a sample of yields, for the reports and the study alike."""

import math
from typing import NamedTuple

import numpy as np

from ...stream.arrays import Floats

MAX_SKEWNESS, MAX_EXCESS_KURTOSIS = 0.5, 2.0


class Statistics(NamedTuple):
    """Descriptive statistics. Each is NaN where the sample is too small or too uniform for it."""

    n: int
    min_kg_ha: float = math.nan
    max_kg_ha: float = math.nan
    mean_kg_ha: float = math.nan
    median_kg_ha: float = math.nan
    sd_kg_ha: float = math.nan
    cv_pct: float = math.nan
    skewness: float = math.nan
    """The Fisher-Pearson coefficient of skewness."""
    excess_kurtosis: float = math.nan

    @property
    def normal(self) -> bool:
        return bool(
            abs(self.skewness) <= MAX_SKEWNESS and abs(self.excess_kurtosis) <= MAX_EXCESS_KURTOSIS
        )


def describe(values: Floats) -> Statistics:
    if len(values) == 0:
        return Statistics(0)
    low, high, mean, median = values.min(), values.max(), values.mean(), np.median(values)
    if low == high:
        return Statistics(len(values), low, high, low, low, 0.0, 0.0 if low else math.nan)
    scores = (values - mean) / values.std()
    squares, sd = scores * scores, values.std(ddof=1)
    cv_pct = 100 * sd / mean if mean else math.nan
    skewness, kurtosis = np.mean(squares * scores), np.mean(squares * squares)
    return Statistics(
        len(values), low, high, mean, float(median), sd, cv_pct, skewness, kurtosis - 3
    )
