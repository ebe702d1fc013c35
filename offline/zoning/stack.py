"""The maps of one ground's harvests, laid on a common grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...stream.arrays import Flags, Floats, Indices
from ...stream.geo import to_degrees, to_metres
from ...stream.grid import Grid, closed
from ..batch.field import FieldMap
from ..model.grid import YieldMap

_LEAST_CUT_SHARE = 0.1
"""A pixel that the field's edge crosses needs a rate too, and poor edges are part of a pattern."""
_WHOLE_SHARE = 0.8
"""An edge pixel that is usually cut less than this is trimmed in the outlines."""
_LEAST_YEARS_SHARE = 0.25
"""Ground that is cut in fewer of the years is a neighbour's, once logged with this field."""
_SPECK_PIXELS = 3
"""An island or a hole this small, such as a pylon's, is left out of the outlines."""


@dataclass(frozen=True)
class Stack:
    """Arrays have a row for each harvest and a column for each pixel of the field."""

    grid: Grid
    inside: Flags
    """The field's pixels, as a raster."""
    harvests: Sequence[FieldMap]
    yield_kg_ha: Floats
    cut_share: Floats
    """The share of the pixel that was cut. Where it is 0, so is the yield."""
    latest: Flags
    """The pixels cut in the latest year, as a raster. Newly added ground is not yet `inside`."""
    whole: Flags
    """The pixels that are usually cut all over, as a raster."""

    @cached_property
    def footprint(self) -> Flags:
        """The field as a spreader covers it: without specks, and across gaps of one pixel."""
        solid = without_specks(closed(self.inside))
        filled = ~without_specks(~np.pad(solid, 1))[1:-1, 1:-1]
        return filled if (filled & self.inside).any() else self.inside

    @property
    def year(self) -> Indices:
        return np.array([harvest.year for harvest in self.harvests])

    def raster(self, values: np.ndarray, outside: float = np.nan) -> np.ndarray:
        """Lay a value for each pixel of the field out on the grid."""
        raster = np.full(self.grid.shape, outside, np.result_type(values, outside))
        raster[self.inside] = values
        return raster


def cut_pixels(made: YieldMap) -> Indices:
    """The flat numbers of the pixels that were cut, and not only filled in from neighbours."""
    return np.flatnonzero(np.isfinite(made.yield_kg_ha) & (made.cut_share > 0))


def centres_in_degrees(made: YieldMap) -> tuple[Floats, Floats]:
    return to_degrees(made.grid.epsg).transform(*made.grid.centres_m(cut_pixels(made)))


def stack_maps(harvests: Sequence[FieldMap]) -> Stack:
    """Stack maps by year in the latest one's UTM zone. Maps of one zone share their pixels."""
    harvests = sorted(harvests, key=lambda each: (each.year, each.name))
    epsg = harvests[-1].map.grid.epsg
    centres_m = [to_metres(epsg).transform(*centres_in_degrees(each.map)) for each in harvests]
    x_m, y_m = np.hstack(centres_m)
    grid = Grid.around(epsg, x_m.min(), y_m.min(), x_m.max(), y_m.max())
    pixels = [grid.pixel_of(*own) for own in centres_m]
    cut = np.unique(np.concatenate(pixels))
    yield_kg_ha, cut_share = np.zeros((2, len(harvests), len(cut)))
    for row, (harvest, own) in enumerate(zip(harvests, pixels, strict=True)):
        source, column = cut_pixels(harvest.map), np.searchsorted(cut, own)
        yield_kg_ha[row, column] = harvest.map.yield_kg_ha.flat[source]
        cut_share[row, column] = harvest.map.cut_share.flat[source]

    year = np.array([harvest.year for harvest in harvests])
    by_year = np.array(
        [cut_share[year == each].sum(axis=0).clip(max=1) for each in np.unique(year)]
    )
    years_cut = (by_year > 0).sum(axis=0)
    usual_share = by_year.sum(axis=0) / years_cut
    own = (usual_share >= min(_LEAST_CUT_SHARE, usual_share.max())) & (
        years_cut >= min(_LEAST_YEARS_SHARE * len(by_year), np.median(years_cut))
    )
    masks = own, by_year[-1] >= _LEAST_CUT_SHARE, usual_share >= _WHOLE_SHARE
    inside, latest, whole = (grid.mask_of(cut[each]) for each in masks)
    return Stack(grid, inside, harvests, yield_kg_ha[:, own], cut_share[:, own], latest, whole)


def without_specks(mask: Flags, most_pixels: int = _SPECK_PIXELS) -> Flags:
    """A mask without its pieces of `most_pixels` or fewer."""
    patch = ndimage.label(mask)[0]
    return mask & (np.bincount(patch.ravel())[patch] > most_pixels)
