"""What the study tries on the positive yields: seven transforms, and the spread by band."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import boxcox

from ...stream.arrays import Floats
from ..model.statistics import Statistics, describe

BAND_KG_HA = 500
TRANSFORMS: dict[str, Callable[[Floats], Floats]] = {
    "none": lambda values: values,
    "1/x": np.reciprocal,
    "Box-Cox": lambda values: boxcox(values / np.median(values))[0],
    "min-max": lambda values: (values - values.min()) / np.ptp(values),
    "sqrt": np.sqrt,
    "x^2": np.square,
    "x^3": lambda values: values**3,
    "log10": np.log10,
}


def transformed(positive_kg_ha: Floats) -> dict[str, Statistics]:
    """The statistics under each of the study's transforms."""
    varied = len(positive_kg_ha) > 1 and np.ptp(positive_kg_ha) > 0
    return {
        name: describe(transform(positive_kg_ha) if varied else positive_kg_ha)
        for name, transform in TRANSFORMS.items()
    }


def yield_bands(positive_kg_ha: Floats) -> pd.DataFrame:
    """Tabulate each 500 kg/ha band's share of the records, and its 100 × MAD / median.

    `even_cv_median_pct` is what values spread evenly over the band would give. A measured value
    near it says nothing about the records' quality.
    """
    rows = []
    values = pd.Series(positive_kg_ha)
    for top_kg_ha, band in values.groupby(np.ceil(values / BAND_KG_HA) * BAND_KG_HA):
        median = band.median()
        rows.append((top_kg_ha, len(band), 100 * (band - median).abs().median() / median))
    table = pd.DataFrame(rows, columns=["up_to_kg_ha", "records", "cv_median_pct"])
    table.insert(0, "above_kg_ha", table["up_to_kg_ha"] - BAND_KG_HA)
    table["even_cv_median_pct"] = 100 * (BAND_KG_HA / 4) / (table["up_to_kg_ha"] - BAND_KG_HA / 2)
    table["share_pct"] = 100 * table["records"] / len(values)
    return table
