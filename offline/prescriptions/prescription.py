"""A field's prescription: from a raster of rate classes to polygons that cover the field."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio import Affine, features
from scipy import ndimage

from ...stream.arrays import Flags, Indices
from ...stream.errors import InputError
from ...stream.grid import PIXEL_HA, PIXEL_M, Grid
from ..batch.field import FieldMap
from ..model.shapes import in_metres
from ..zoning.ground import LEAST_CONTRAST, ZonedGround, map_warnings
from ..zoning.patches import (
    LEAST_PATCH_PIXELS,
    class_outlines,
    classes_in_patches,
    extended,
    field_outline,
)
from ..zoning.rates import ZoneSettings
from ..zoning.stack import Stack, stack_maps, without_specks
from .removal import NUTRIENTS, Replacement
from .units import RATE_DECIMALS

UNMAPPED = "unmapped"
_MOST_REPLACEMENT_RATES = 9
_GAP_PIXELS = 4
"""Without a boundary, a gap this wide between cut ground counts as part of the field."""
_WHOLE_SHARE = 0.8
"""A year that cut less of the field than this is named in a warning."""


class Target(NamedTuple):
    """A field to prescribe for."""

    name: str
    maps: list[FieldMap]
    boundary: Any = None
    """The user's polygon, in degrees."""


class RateArea(NamedTuple):
    label: str
    """A zone's name, `unmapped`, or nothing."""
    rate: float
    shape: shapely.MultiPolygon
    """The ground that gets this rate, in the grid's metres."""

    @property
    def area_ha(self) -> float:
        return self.shape.area / 10_000


@dataclass(frozen=True)
class Prescription:
    """Rates are in the user's unit."""

    name: str
    grid: Grid
    areas: list[RateArea]
    usual_rate: float
    """The rate for unmapped ground and for a lost position."""
    boundary: Any
    """The user's polygon in the grid's metres, or `None`."""
    cut_ha: float
    """The ground that the maps show as cut, which leaves out the gaps."""
    years: list[int]
    reason: str
    """How the rates came about, in words for the page."""
    warnings: list[str]


class _RateMap(NamedTuple):
    classes: Indices
    """A raster on the stack's grid: each pixel's key in `rates`, or -1 where it is unmapped."""
    rates: dict[int, tuple[str, float]]
    """Each class's label and rate."""
    usual_rate: float


def by_zones(target: Target, settings: ZoneSettings) -> Prescription:
    """Give each zone its rate, or the whole field the usual rate if it has no zones."""
    stack = stack_maps(target.maps)
    ground, usual = ZonedGround(target.name, stack, settings), settings.usual_rate
    if isinstance(ground.zoning, str):
        rate_map = _RateMap(np.where(stack.footprint, 0, -1), {0: ("", usual)}, usual)
        reason = f"This field has no zones, so it gets a flat rate. {ground.zoning}"
    else:
        rates = {zone.number - 1: (zone.name, zone.rate or 0.0) for zone in ground.zones}
        rate_map, reason = _RateMap(ground.zoning.classes, rates, usual), ground.verdict()
    years = ground.years.year.tolist()
    return _covering(target, stack, rate_map, years, reason, map_warnings(stack.harvests))


def by_removal(target: Target, wanted: Replacement, asked_years: list[int]) -> Prescription:
    """Replace what the harvests of `asked_years` took off, by default those of the latest year."""
    stack = stack_maps(target.maps)
    on_field = stack.year[stack.cut_share.any(axis=1)].tolist()
    years = sorted(set(asked_years or [max(on_field)]) & set(on_field))
    if not years:
        raise InputError(f"it has no map of {_in_words(asked_years)}")
    used = [each for each in stack.harvests if each.year in years]
    warnings = map_warnings(used)
    if lacking := sorted(set(asked_years) - set(years)):
        warnings.append(f"{target.name} has no map of {_in_words(lacking)}, which is not replaced.")
    warnings += [f"{target.name}: {text}" for year in years for text in _doubts(stack, year)]
    crops = sorted({(each.crop or "the crop", wanted.removal_of(each.crop)) for each in used})
    reason = (
        f"Replaces the {NUTRIENTS[wanted.nutrient]} that was harvested"
        f"{f' in {_in_words(years)}' if any(years) else ''}: "
        f"{', '.join(f'{kg_t:g} kg in a tonne of {crop}' for crop, kg_t in crops)}."
    )
    return _covering(target, stack, _in_steps(stack, wanted, years), years, reason, warnings)


def _doubts(stack: Stack, year: int) -> Iterator[str]:
    """Warn where a year's harvests cover the field only in part, or cover it twice."""
    cut_share = stack.cut_share[stack.year == year]
    if (share := cut_share.any(axis=0).mean()) < _WHOLE_SHARE:
        yield f"{year} covers only {share:.0%} of the field. Its mean stands in for the rest."
    if (cut_share.sum(axis=0) > 1.5).mean() > 1 - _WHOLE_SHARE:
        names = [each.name for each in stack.harvests if each.year == year]
        if len(set(names)) < len(names):
            raise InputError(f"its map of {year} is in two folders, which would double the rate")
        yield f"{' and '.join(names)} lie on the same ground in {year}, and all are replaced."


def _in_steps(stack: Stack, wanted: Replacement, years: list[int]) -> _RateMap:
    """Turn each pixel's own rate into a few rates. Each is its class's mean, so the total stays."""
    exact = stack.raster(wanted.rates(stack, years))
    rates = extended(exact, stack.footprint & ~(stack.inside & np.isnan(exact)))
    if np.isnan(rates).all():
        rates = exact
    low, high, mean = *np.nanquantile(rates, [0.02, 0.98]), float(np.nanmean(rates))

    def written(rate: float) -> float:
        rounded = round(float(f"{rate:.3g}"), RATE_DECIMALS)
        return min(max(rounded, wanted.min_rate), wanted.max_rate)

    if not written(mean):
        raise InputError(f"its rate rounds to 0 {wanted.unit.name}: choose a smaller unit")
    count = min(1 + int((high - low) / (LEAST_CONTRAST * mean)), _MOST_REPLACEMENT_RATES)
    classes = classes_in_patches(rates, count)
    numbers = np.unique(classes[classes >= 0]).tolist()
    steps = {number: ("", written(rates[classes == number].mean())) for number in numbers}
    return _RateMap(classes, steps, written(mean))


def _covering(
    target: Target,
    stack: Stack,
    rate_map: _RateMap,
    years: list[int],
    reason: str,
    warnings: list[str],
) -> Prescription:
    """Lay the rates over the whole field: its boundary, or else its cut ground and the gaps."""
    boundary = None
    if target.boundary is not None:
        boundary = shapely.make_valid(in_metres(target.boundary, stack.grid.epsg))
    grid, place = _widened(stack.grid, boundary)
    classes, (cut, whole) = np.full(grid.shape, np.nan), np.zeros((2, *grid.shape), bool)
    classes[place] = np.where(rate_map.classes < 0, np.nan, rate_map.classes)
    cut[place], whole[place] = stack.footprint | without_specks(stack.latest), stack.whole
    if boundary is None:
        closed = ndimage.binary_closing(cut, np.ones((_GAP_PIXELS + 1,) * 2))
        covered = drawn = ndimage.binary_fill_holes(closed)
        outline = field_outline(grid, covered, whole)
    else:
        covered = features.rasterize([boundary], grid.shape, transform=Affine(*grid.transform)) > 0
        drawn, outline = np.ones(grid.shape, bool), boundary
    # A strip too narrow for a rate of its own, such as the field's edge, takes its neighbour's.
    unmapped = max(rate_map.rates) + 1
    classes[_wide_patches(covered & np.isnan(classes))] = unmapped
    classes = np.nan_to_num(extended(classes, drawn), nan=-1).astype(np.intp)
    rates = rate_map.rates | {unmapped: (UNMAPPED, rate_map.usual_rate)}
    shapes = class_outlines(grid, classes, outline)
    areas = [RateArea(*rates[number], shape) for number, shape in shapes.items()]
    return Prescription(
        name=target.name,
        grid=grid,
        areas=areas,
        usual_rate=rate_map.usual_rate,
        boundary=boundary,
        cut_ha=float(stack.cut_share.max(axis=0).sum() * PIXEL_HA),
        years=[year for year in years if year],
        reason=reason,
        warnings=warnings,
    )


def _widened(grid: Grid, boundary: Any) -> tuple[Grid, tuple[slice, slice]]:
    """A grid that holds this grid and the boundary with a margin, and this grid's place in it."""
    east_m, south_m = grid.west_m + grid.columns * PIXEL_M, grid.north_m - grid.rows * PIXEL_M
    held = [shapely.box(grid.west_m, south_m, east_m, grid.north_m), boundary]
    margin_m = np.array([-1, -1, 1, 1]) * _GAP_PIXELS / 2 * PIXEL_M
    wide = Grid.around(grid.epsg, *(shapely.total_bounds(held) + margin_m).tolist())
    top = round((wide.north_m - grid.north_m) / PIXEL_M)
    left = round((grid.west_m - wide.west_m) / PIXEL_M)
    return wide, (slice(top, top + grid.rows), slice(left, left + grid.columns))


def _wide_patches(mask: Flags) -> Flags:
    """The parts of a mask that are at least two pixels wide, and large enough for a patch."""
    return without_specks(ndimage.binary_opening(mask, np.ones((2, 2))), LEAST_PATCH_PIXELS - 1)


def _in_words(years: list[int]) -> str:
    return " and ".join(", ".join(map(str, years)).rsplit(", ", 1))
