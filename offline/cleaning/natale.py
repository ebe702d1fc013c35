"""The protocol of Natale, Antognelli, Ranieri, Cruciani and Boggia (2020).

doi:10.1007/978-3-030-58814-4_55. Its moving window is that of Spekken, Anselmi and Molin (2013).
"""

import dataclasses
from functools import partial

import numpy as np

from ...stream.arrays import Flags, Floats, Reasons
from ...stream.corrections.removal import mark, outside_limits, repeated
from ...stream.corrections.windows import median_of
from ...stream.limits import is_plausible_width
from ...stream.reasons import Reason
from ..mapping.plain import Shares, harvested_ground, logged_shares
from ..model.cleaned import CleanedField
from ..model.field import Field
from ..model.grid import YieldMap
from .limits import beyond_3sd
from .settings import CleanSettings

WINDOW_WIDTHS, PAPER_RADIUS_M, MAX_CV, FILL_POINTS = 1.5, 12.0, 0.2, 12
"""The paper's window radius in widths and in metres, its CV limit, and its points per pixel."""
_CHUNK_POINTS = 5_000
"""Windows are taken this many at a time, to bound the pairs of neighbours held at once."""


def clean_natale(field: Field, settings: CleanSettings) -> CleanedField:
    """Clean, level and map a field as the paper does."""
    values, points_m = field.raw_kg_ha, np.column_stack([field.x_m, field.y_m])
    reasons = field.unusable()
    mark(reasons, {Reason.ZERO_YIELD: values <= 0})
    mark(reasons, outside_limits(values, settings.min_yield_kg_ha, settings.max_yield_kg_ha))
    mark(reasons, {Reason.DUPLICATE: repeated(field.x_m, field.y_m, values)})

    logged_m = field.numbers("width_m")
    width_m = settings.width_m or median_of(logged_m[is_plausible_width(logged_m)], 0.0)
    radius_m = WINDOW_WIDTHS * width_m or PAPER_RADIUS_M
    rows = np.flatnonzero(reasons == 0)
    reasons[rows[_among_noisy(points_m[rows], values[rows], radius_m)]] = Reason.LOCAL_VARIATION
    mark(reasons, beyond_3sd(values, reasons == 0))

    kept, (machine, names) = reasons == 0, field.machines
    gains = np.ones(len(names))
    for number in np.unique(machine[kept]):
        gains[number] = values[kept & (machine == number)].mean() / values[kept].mean()

    shares = logged_shares(field)
    cut_share, area_ha = harvested_ground(field, shares)
    unmapped = CleanedField(
        field=field,
        protocol="natale",
        yield_kg_ha=values / gains[machine],
        reasons=reasons,
        map=dataclasses.replace(YieldMap.empty(shares.grid), cut_share=cut_share),
        area_ha=area_ha,
        mean_kg_ha=None,
        delay_s=dict.fromkeys(names, 0.0),
        gain=dict(zip(names, gains.round(4).tolist(), strict=True)),
        estimates={"window_radius_m": round(radius_m, 2)} if width_m else {},
        constants={} if width_m else {"window_radius_m": radius_m},
        record_gain=gains[machine],
    )
    return _mapped(unmapped, shares, reasons)


def _mapped(unmapped: CleanedField, shares: Shares, reasons: Reasons) -> CleanedField:
    field, values, grid = unmapped.field, unmapped.yield_kg_ha, shares.grid
    kept = (reasons == 0) & np.isfinite(values) & (field.set_aside == 0)
    plain = shares.mean_map(values, kept, unmapped.map.cut_share)
    filled, pixels = np.full(grid.size, np.nan), np.flatnonzero(plain.cut_share + plain.count)
    if kept.any():
        points_m = np.column_stack([field.x_m, field.y_m])[kept]
        centres_m = np.column_stack(grid.centres_m(pixels))
        filled[pixels] = _inverse_distance(points_m, values[kept], centres_m)
    return dataclasses.replace(
        unmapped,
        reasons=reasons,
        map=dataclasses.replace(plain, yield_kg_ha=filled.reshape(grid.shape)),
        mean_kg_ha=float(filled[pixels].mean()) if kept.any() else None,
        redraw=partial(_mapped, unmapped, shares),
    )


def _among_noisy(points_m: Floats, values: Floats, radius_m: float) -> Flags:
    """True where every record in the window has a window whose CV is above the limit."""
    from scipy.spatial import KDTree

    tree, dropped = KDTree(points_m, balanced_tree=False), np.ones(len(values), bool)
    for start in range(0, len(values), _CHUNK_POINTS):
        chunk = KDTree(points_m[start : start + _CHUNK_POINTS], balanced_tree=False)
        pairs = chunk.sparse_distance_matrix(tree, radius_m, output_type="ndarray")
        window, member = pairs["i"], pairs["j"]
        count = np.bincount(window)
        mean = np.bincount(window, values[member]) / count
        squares = np.bincount(window, (values[member] - mean[window]) ** 2)
        calm = np.sqrt(squares / np.maximum(count - 1, 1)) <= MAX_CV * mean
        dropped[member[calm[window]]] = False
    return dropped


def _inverse_distance(points_m: Floats, values: Floats, centres_m: Floats) -> Floats:
    """Interpolate by inverse distance squared, in a radius that grows to hold enough points."""
    from scipy.spatial import KDTree

    tree, least = KDTree(points_m, balanced_tree=False), min(FILL_POINTS, len(values))
    pairs = KDTree(centres_m).sparse_distance_matrix(tree, PAPER_RADIUS_M, output_type="ndarray")
    sparse = np.bincount(pairs["i"], minlength=len(centres_m)) < least
    pairs = pairs[~sparse[pairs["i"]]]
    apart_m, nearest = tree.query(centres_m[sparse], np.arange(least) + 1)
    pixel = np.append(pairs["i"], np.repeat(np.flatnonzero(sparse), least))
    weights = 1 / np.maximum(np.append(pairs["v"], apart_m) ** 2, 1e-12)
    weighted = weights * values[np.append(pairs["j"], nearest)]
    return np.bincount(pixel, weighted) / np.bincount(pixel, weights)
