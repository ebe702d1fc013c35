"""The published rules in plain numpy and scipy, sharing no code with the product."""

import numpy as np
from scipy.spatial import cKDTree


def within_iqrs(value, sample, iqrs):
    lower, median, upper = np.percentile(sample, [25, 50, 75])
    reach = iqrs * (upper - lower)
    return (value >= median - reach) & (value <= median + reach)


def local_rule(x_m, y_m, values, iqrs=2.5, radius_m=40.0, only=None):
    """True where a record is kept: cKDTree and a percentile per record, the speed baseline."""
    points = np.column_stack([x_m, y_m])
    tree = cKDTree(points)
    chosen = range(len(values)) if only is None else only
    return np.array(
        [
            within_iqrs(values[i], values[tree.query_ball_point(points[i], radius_m)], iqrs)
            for i in chosen
        ],
        dtype=bool,
    )


def level(name, x_m, y_m, values, ceiling_kg_ha=10_000.0):
    """True where one of the study's levels keeps a record."""
    if name == "raw":
        return np.isfinite(values)
    kept = (values > (0 if name == "P0" else 500)) & (values <= ceiling_kg_ha)
    if name in ("P0", "PP") or not kept.any():
        return kept
    if name == "3SD":
        sample = values[kept]
        sd = sample.std(ddof=1) if len(sample) > 1 else 0.0
        return kept & (np.abs(values - sample.mean()) <= 3 * sd)
    field_iqrs, _, local_iqrs = name[1:].partition("L")
    kept &= within_iqrs(values, values[kept], float(field_iqrs))
    if local_iqrs and kept.any():
        kept[kept] = local_rule(x_m[kept], y_m[kept], values[kept], float(local_iqrs))
    return kept
