"""The map of `auto`: the ground that was cut, and each pixel's yield and standard error."""

from typing import NamedTuple

import numpy as np

from ...stream.arrays import Flags, Floats, Indices, Planar
from ...stream.corrections.corrected import Corrected
from ...stream.corrections.passes.footprints import LEAST_SHARE, cover, cut_shares
from ...stream.corrections.passes.seams import measure_seams
from ...stream.corrections.settings import Thresholds
from ...stream.corrections.windows import changes
from ...stream.grid import PIXEL_HA, PIXEL_M, Grid, shifted_copies
from ...stream.threads import side_by_side
from ..model.grid import YieldMap
from .blocks import Blocks, error_scale, make_blocks
from .gaps import Gaps, describe_gaps, gap_shares
from .kriging import Targets, krige
from .plain import Shares, share_inside
from .treated_strips import pass_factors

MEASURED = 0.25
"""A pixel with no record in it still counts as measured if kept footprints cover this share."""
DRIFT = 0.15
"""The standard deviation of a sensor's slow drift, as a multiple of its correlated error. Adjoining
passes share the drift, so their differences do not show it."""
EDGE_ERROR = 0.55
"""The extra standard deviation where no kept records lie around, as a multiple of the correlated
error. Near edges, turns and stops, the kept records are less sound too."""
FILLED_ERROR = 0.4
"""The extra standard deviation of a pixel whose own records were all removed, as a multiple of the
correlated error. Held-out passes of real logs differ this much more than kriging expects."""
PLACE_ERROR_M = 20.0
"""How far mixing and the delay's error displace a yield, per unit of correlated error."""
POOR_EDGE = 0.7
"""An edge pixel is in doubt as far as it is under this share of the best within two pixels."""
BLUR_REACH_M = 30.0
"""The map is sharpened over this distance along the pass. Grain that goes round again is some 15 s
late, and the kriging's neighbourhood is as long. Finer detail is mostly noise."""
BLUR_PER_ERROR, MOST_BLUR = 0.8, 0.1
"""The side weight of the blur that is taken off, per unit of correlated error, and its cap. Noisier
logs are smoothed more. The weight was set on simulated fields."""
CLEAR_VARIANCES = 20.0
"""Sharpening is halved where the squared curvature is this many times a pixel's variance. That is
about two standard errors of the curvature."""


class Ground(NamedTuple):
    """The ground that was cut, pixel by pixel. It does not depend on which records are kept."""

    shares: Shares
    middles_m: Floats
    cut_share: Floats
    pixels: Indices
    targets: Targets
    gaps: Gaps
    filled_share: Floats | float
    """The part of `cut_share` that has no log."""

    @property
    def area_ha(self) -> float:
        return float(self.cut_share.sum() * PIXEL_HA)


def lay_ground(
    corrected: Corrected,
    grid: Grid,
    boundary: object,
    fill_gaps: bool,
    known_share: Floats | None,
) -> Ground:
    """Lay the footprints on the grid, clip them to the boundary, and find the gaps.

    `boundary` is a shapely polygon or `None`. `known_share`, if given, is each pixel's cut share,
    for records whose footprints are not known.
    """
    coverage = cover(corrected.track, corrected.footprints, grid)
    shares = Shares(grid, coverage.record, coverage.pixel, coverage.area_m2)
    cut_share = cut_shares(coverage, grid) if known_share is None else known_share
    inside = np.ones(grid.shape) if boundary is None else share_inside(boundary, grid)
    cut_share, gap_share = np.minimum(cut_share, inside), gap_shares(cut_share)
    gap_share = np.minimum(gap_share, inside - cut_share)
    gaps = describe_gaps(corrected, gap_share, cut_share, fill_gaps)
    filled_share = gap_share if fill_gaps else 0.0
    cut_share = cut_share + filled_share
    cut_share[cut_share < LEAST_SHARE] = 0.0
    pixels = np.flatnonzero(cut_share)
    targets = _targets(corrected, shares, pixels, coverage.middles_m, cut_share.ravel()[pixels])
    return Ground(shares, coverage.middles_m, cut_share, pixels, targets, gaps, filled_share)


def draw_map(
    corrected: Corrected,
    ground: Ground,
    kept: Flags,
    noise_pct: float | None,
    smooth: bool,
) -> tuple[YieldMap, Thresholds]:
    """Estimate each pixel's yield and standard error from the kept records.

    Without `smooth`, a pixel that holds kept records gets their plain mean by area.
    """
    shares, grid = ground.shares, ground.shares.grid
    track, passes, relative = corrected.track, corrected.passes, corrected.relative_yield(kept)
    (blocks, thresholds), seams = side_by_side(
        lambda: make_blocks(corrected, kept, ground.middles_m, noise_pct),
        lambda: measure_seams(track, corrected.abeam, passes, relative),
    )
    factor = pass_factors(seams, int(passes.max()) + 1, blocks.error_m)
    values, variance = _estimate(ground, blocks, factor)
    kept_share = shares.total(shares.weight * kept[shares.record]).reshape(grid.shape) / PIXEL_M**2
    values *= _mass_factor(corrected, shares, kept, kept_share, values)
    variance += _unmodelled_variance(corrected, ground, values, kept_share, blocks)
    values, errors = (
        values * corrected.typical_kg_ha,
        np.sqrt(variance) * corrected.typical_kg_ha,
    )

    inside = np.bincount(grid.pixel_of(*ground.middles_m[kept].T), minlength=grid.size)
    count = np.maximum(inside.reshape(grid.shape), kept_share >= MEASURED) * (ground.cut_share > 0)
    if not smooth:
        plain = shares.mean_map(corrected.yield_kg_ha, kept, ground.cut_share)
        values = np.where(count * plain.count > 0, plain.yield_kg_ha, values)
        errors = np.fmax(errors, np.where(count > 0, plain.standard_error_kg_ha, np.nan))
    return YieldMap(grid, values, count, errors, ground.cut_share), thresholds


def _estimate(ground: Ground, blocks: Blocks, factor: Floats) -> Floats:
    """Rasters of the relative yield and of its kriging variance, given each pass's `factor`."""
    targets, pixels = ground.targets, ground.pixels
    own = factor[blocks.passes]
    surface, variance = krige(
        blocks._replace(value=blocks.value / own, scale=blocks.scale / own), targets
    )
    target = np.repeat(np.arange(len(pixels)), np.diff(targets.first_share))
    strip = 1 + np.bincount(target, targets.share * (factor[targets.passes] - 1), len(pixels))
    blur = min(BLUR_PER_ERROR * np.sqrt(blocks.covariance[0]), MOST_BLUR)
    rasters = np.full((2, ground.cut_share.size), np.nan)
    rasters[:, pixels] = (
        np.maximum(_sharpened(surface, variance, ground, blur), 0) * strip,
        variance * strip**2,
    )
    return rasters.reshape(2, *ground.cut_share.shape)


def _mass_factor(
    corrected: Corrected, shares: Shares, kept: Flags, kept_share: Floats, values: Floats
) -> float:
    """The factor that makes the map hold the kept records' grain, on their ground.

    Errors grow with the yield, so kriging weighs low readings more, and loses about 1% of the mass.
    """
    logged = np.where(kept, corrected.yield_kg_ha / corrected.typical_kg_ha, 0.0)
    grain = shares.total(shares.weight * logged[shares.record])[np.isfinite(values.ravel())].sum()
    mapped = np.nansum(values * kept_share) * PIXEL_M**2
    return float(grain / mapped) if mapped > 0 else 1.0


def _unmodelled_variance(
    corrected: Corrected, ground: Ground, values: Floats, kept_share: Floats, blocks: Blocks
) -> Floats:
    """The variance of the errors that neighbouring blocks share, which kriging cannot see.

    Most of their sizes were set on simulated fields, as multiples of the correlated error that this
    log shows, so that a quiet sensor gets a small standard error.
    """
    shares, correlated = ground.shares, np.sqrt(blocks.covariance[0])
    gain_error = shares.total(shares.weight * corrected.gains.error[shares.record])
    gain_error /= np.maximum(shares.total(shares.weight), 1e-9)
    unmeasured = 1 - shifted_copies(shifted_copies(kept_share.clip(0, 1), 0).mean(axis=0), 0).mean(
        axis=0
    )
    of_gain = ((correlated * DRIFT) ** 2 + gain_error.reshape(values.shape) ** 2) * values**2
    filled = (1 - kept_share / np.maximum(ground.cut_share, LEAST_SHARE)).clip(0)
    of_edges = unmeasured * EDGE_ERROR**2 + (filled * FILLED_ERROR) ** 2
    of_edges *= (correlated * error_scale(values, blocks.exponent)) ** 2
    # On an even slope, nine pixels have the variance ⅔ (slope × pixel)².
    around = _around(values)
    squared_slope = around.var(axis=0) / (2 / 3 * PIXEL_M**2)
    of_place = (PLACE_ERROR_M * correlated) ** 2 * squared_slope
    # A poor edge may be real, or the header may have hung over the edge of the crop.
    shortfall = np.maximum(POOR_EDGE * _around(around.max(axis=0)).max(axis=0) - values, 0)
    of_overhang = np.where(np.isnan(shifted_copies(values, np.nan)).any(axis=0), shortfall**2, 0.0)
    return of_gain + of_edges + of_place + of_overhang + _delay_variance(corrected, ground, values)


def _delay_variance(corrected: Corrected, ground: Ground, values: Floats) -> Floats | float:
    """How far the map may be off because a delay that is in doubt displaces it along the passes."""
    track = corrected.track
    doubt_m = np.sqrt(np.mean((corrected.delays.doubt_s[track.machine] * track.speed_m_s) ** 2))
    if not doubt_m:
        return 0.0
    reach_m, variance = max(doubt_m, PIXEL_M), np.zeros(values.size)
    change = _changes_along(values.ravel()[ground.pixels], ground, reach_m)
    variance[ground.pixels] = (change**2).mean(axis=0) * (doubt_m / reach_m) ** 2
    return variance.reshape(values.shape)


def _changes_along(values: Floats, ground: Ground, reach_m: float) -> Floats:
    """The change from each mapped pixel to those `reach_m` behind and ahead; 0 off the map."""
    grid = ground.shares.grid
    raster = np.full(grid.size, np.nan)
    raster[ground.pixels] = values
    centres_m, away_m = grid.centres_m(ground.pixels), reach_m * ground.targets.ahead.T
    ends = [raster[grid.pixel_of(*(centres_m + side * away_m))] for side in (-1, 1)]
    return np.nan_to_num(ends - values)


def _sharpened(surface: Floats, variance: Floats, ground: Ground, blur: float) -> Floats:
    """Undo the blur that mixing and kriging leave along the pass, where it stands out from noise.

    The blur is `blur` times the second difference. It lifts poor patches and lowers rich ones. All
    arrays have an entry per mapped pixel.
    """
    curvature = _changes_along(surface, ground, BLUR_REACH_M).sum(axis=0)
    clear = curvature**2 / (curvature**2 + CLEAR_VARIANCES * variance + 1e-12)
    return surface - blur * curvature * clear


def _around(values: Floats) -> Floats:
    """Each pixel's value and its eight neighbours', with its own in place of an empty one."""
    around = shifted_copies(values, np.nan)
    return np.where(np.isnan(around), values, around)


def _targets(
    corrected: Corrected, shares: Shares, pixels: Indices, middles_m: Floats, cut_share: Floats
) -> Targets:
    """For each pixel to krige: where to aim, the axis of its passes, and each pass's share."""
    grid, passes = shares.grid, corrected.passes
    count, area_m2 = int(passes.max()) + 1, shares.total(shares.weight)
    key = shares.pixel.astype(np.intp) * count + passes[shares.record]
    order = np.argsort(key, kind="stable")
    starts = np.flatnonzero(changes(key[order]))[: len(key)]
    pixel, own_pass = np.divmod(key[order[starts]], count)
    share = np.add.reduceat(shares.weight[order], starts) / area_m2[pixel]
    del key, order
    wanted = np.isin(pixel, pixels)
    first = np.searchsorted(pixel[wanted], np.append(pixels, grid.size))

    def total(per_record: Planar) -> Planar:
        east, north = (
            shares.total(shares.weight * part[shares.record])[pixels]
            for part in (per_record.real, per_record.imag)
        )
        return east + 1j * north

    # Opposite headings are the same axis: average the doubled angles.
    ahead = np.exp(0.5j * np.angle(total(corrected.track.heading**2)))
    # On the field's edge, aim at the part of the pixel that was cut.
    east_m, north_m = grid.centres_m(pixels)
    centres_m = east_m + 1j * north_m
    toward_cut = total(middles_m.view(complex)[:, 0]) - area_m2[pixels] * centres_m
    centres_m += toward_cut / np.maximum(np.abs(toward_cut), 1e-3) * PIXEL_M / 2 * (1 - cut_share)
    points_m, axes = (each.view(np.float64).reshape(-1, 2) for each in (centres_m, ahead))
    return Targets(points_m, axes, first, own_pass[wanted], share[wanted])
