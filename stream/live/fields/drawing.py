"""The box's 10 m map of a field, from what its blocks add to each pixel.

It is a weighted mean of the kept footprints in and around each pixel. `finalize` kriges instead,
which needs a compiler and all of the field's records at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Flags, Floats
from ...corrections.passes.footprints import Coverage, cut_shares
from ...grid import PIXEL_HA, PIXEL_M, Grid, closed

SUMS = np.dtype(
    [
        *((name, "<i4") for name in ("east", "north")),
        *((name, "<f4") for name in ("cut_m2", "kept_m2", "kept_kg", "sensed_kg_s")),
        *((name, "<u2") for name in ("kept", "removed")),
    ]
)
"""`east` and `north` count pixels from the zone's origin. `sensed_kg_s` is the mean flow of the
kept grain. The last two count records."""
Sums = NDArray[Any]

USUAL_NOISE_SHARE = 0.12
"""The share of the yields' variance that is noise, until a field has shown its own."""
_LEAST_BLUR, _BLUR_PER_NOISE, _MOST_BLUR = 0.1, 2.5, 2.0
"""The smoothing kernel's variance, in square pixels, grows with the ratio of noise to signal.
These values follow how much `finalize`'s kriging smooths real logs."""
_HALF_WEIGHT_M2 = 15.0
"""A pixel with this much kept ground, about one footprint, has half the weight of a full one.
Errors run along a pass, so more records in a pixel tell little more,
and weighting by area would let the field's middle outweigh its poorer, trimmed edges."""
_FILL_PIXELS = 8
"""How far a yield is carried into cut ground without a kept record. Further in, it is the mean."""


class BoxMap(NamedTuple):
    grid: Grid
    yield_kg_ha: NDArray[np.float32]
    """NaN where nothing was harvested."""
    kept: NDArray[np.float32]
    """The number of kept records in each pixel."""
    cut_share: NDArray[np.float32]
    totals: dict[str, Any]


def draw(sums: Sums, epsg: int, noise_share: float) -> BoxMap | None:
    """Draws the map and adds up its totals. Returns `None` if no record was kept."""
    if not sums["kept_m2"].any():
        return None
    # In whole pixels, with one to spare all round: a large field has many entries.
    east, north = sums["east"], sums["north"]
    left, top = int(east.min()) - 1, int(north.max()) + 1
    rows, columns = top - int(north.min()) + 2, int(east.max()) - left + 2
    grid = Grid(epsg, left * PIXEL_M, (top + 1) * PIXEL_M, rows, columns)
    pixel = (top - north) * columns + (east - left)
    cut_m2, kept_m2, kept_kg, kept = (
        np.bincount(pixel, sums[name], grid.size).astype(np.float64).reshape(grid.shape)
        for name in ("cut_m2", "kept_m2", "kept_kg", "kept")
    )
    # Records that are not in the order driven have no footprints: each pixel with one is cut.
    if (unordered := (cut_m2 == 0) & (kept_m2 > 0)).any():
        cut_m2[closed(unordered) & (cut_m2 == 0)] = PIXEL_M**2
    cut_share = cut_shares(
        Coverage(np.zeros(0), np.arange(0), np.arange(grid.size), cut_m2.ravel()), grid
    )
    harvested = cut_share > 0
    if not harvested.any():
        return None
    yield_kg_ha = _smoothed(kept_kg, kept_m2, harvested, noise_share)
    area_ha = float(cut_share.sum()) * PIXEL_HA
    mean_kg_ha = float(np.average(yield_kg_ha[harvested], weights=cut_share[harvested]))
    removed = int(sums["removed"].sum())
    totals = {
        "area_ha": area_ha,
        "mean_kg_ha": mean_kg_ha,
        "mass_kg": area_ha * mean_kg_ha,
        "flagged_pct": 100 * removed / max(removed + int(sums["kept"].sum()), 1),
    }
    bands = (band.astype(np.float32) for band in (yield_kg_ha, kept * harvested, cut_share))
    return BoxMap(grid, *bands, totals)  # pyright: ignore[reportCallIssue]


def _smoothed(kg: Floats, m2: Floats, wanted: Flags, noise_share: float) -> Floats:
    """Returns kg/ha: Σ k·w·y / Σ k·w for the kernel k, and the pixels' weights w and yields y."""
    weight = m2 / (m2 + _HALF_WEIGHT_M2)
    total = weight * kg / np.maximum(m2, 1e-9)
    blur = min(_LEAST_BLUR + _BLUR_PER_NOISE * noise_share / max(1 - noise_share, 0.1), _MOST_BLUR)
    # A round with the side weight s adds the variance 2s / (1 + 2s), which is best kept below ½.
    rounds = math.ceil(2 * blur)
    side = blur / (rounds - blur) / 2
    for _ in range(rounds):
        total, weight = _blurred(total, side), _blurred(weight, side)
    known = wanted & (weight > 0)
    kg_m2 = np.where(known, total / np.maximum(weight, 1e-300), 0)
    for _ in range(_FILL_PIXELS):
        if not (wanted & ~known).any():
            break
        weight = _blurred(known.astype(np.float64), 1)
        new = wanted & ~known & (weight > 0)
        kg_m2[new] = _blurred(kg_m2, 1)[new] / weight[new]
        known |= new
    kg_m2[~known] = kg.sum() / m2.sum()
    return np.where(wanted, 10_000 * kg_m2, np.nan)


def _blurred(raster: Floats, weight: float) -> Floats:
    padded = np.pad(raster, 1)
    across = padded[:, 1:-1] + weight * (padded[:, :-2] + padded[:, 2:])
    return across[1:-1] + weight * (across[:-2] + across[2:])
