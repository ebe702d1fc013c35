"""Use a field's earlier harvests to tell how much each plot would have yielded in any case."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.optimize import nnls

from ...stream.arrays import Floats, Indices
from ...stream.geo import to_metres
from ...stream.grid import PIXEL_M
from ..batch.field import FieldMap
from ..model.cleaned import CleanedField
from ..model.grid import YieldMap

_LEAST_COVER = 0.5
"""An earlier year counts if its maps cover this share of the trial's records."""
_RECORDS_PER_PLOT = 200
"""About this many records stand for a plot. The maps' pixels hold no more detail."""


def expected_yields(
    cleaned: CleanedField, plot_rows: Sequence[Indices], maps: Sequence[FieldMap]
) -> tuple[Floats, list[int]]:
    """Return how far above the mean earlier years put each plot, in kg/ha, and the years used.

    Each year is weighted by how well it predicts this year's yield within the plots. Differences
    between plots play no part in that, so neither do the treatments.
    """
    field = cleaned.field
    plot_rows = [own[:: 1 + len(own) // _RECORDS_PER_PLOT] for own in plot_rows]
    rows, counts = np.concatenate(plot_rows), np.array([len(own) for own in plot_rows])
    lon, lat = field.numbers("lon")[rows], field.numbers("lat")[rows]
    by_year: dict[int, Floats] = {}
    for each in maps:
        if each.year and field.year and each.year < field.year:
            relative = _relative_yield(each.map, lon, lat)
            # The ground may have been two fields in that year.
            other = by_year.get(each.year, relative)
            by_year[each.year] = np.where(np.isnan(other), relative, other)
    years = sorted(y for y, own in by_year.items() if np.isfinite(own).mean() >= _LEAST_COVER)
    if not years:
        return np.zeros(len(counts)), []
    earlier = np.nan_to_num(np.column_stack([by_year[year] for year in years]))
    table = np.column_stack([earlier, cleaned.yield_kg_ha[rows]])
    means = np.add.reduceat(table, np.cumsum(counts) - counts) / counts[:, None]
    within = table - np.repeat(means, counts, axis=0)
    weights = nnls(within[:, :-1], within[:, -1])[0]
    return means[:, :-1] @ weights, years


def _relative_yield(earlier: YieldMap, lon: Floats, lat: Floats) -> Floats:
    """Interpolate a map at these positions, as a share above its mean there. NaN is off the map."""
    grid, is_mapped = earlier.grid, np.isfinite(earlier.yield_kg_ha)
    x_m, y_m = to_metres(grid.epsg).transform(lon, lat)
    pixels = np.nan_to_num([grid.north_m - y_m, x_m - grid.west_m], posinf=-1e6, neginf=-1e6)
    total, weight = (
        map_coordinates(layer, pixels / PIXEL_M - 0.5, order=1, mode="grid-constant")
        for layer in (np.where(is_mapped, earlier.yield_kg_ha, 0.0), is_mapped.astype(np.float64))
    )
    yield_kg_ha = total / np.where(weight > 0.25, weight, np.nan)
    return yield_kg_ha / np.nanmean(yield_kg_ha) - 1 if (yield_kg_ha > 0).any() else lon * np.nan
