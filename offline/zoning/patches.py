"""From a raster of values to classes in a few patches that a spreader can follow."""

import heapq
import json
from typing import Any

import numpy as np
import shapely
from rasterio import Affine, features
from scipy import ndimage

from ...stream.arrays import Flags, Floats, Indices
from ...stream.grid import PIXEL_HA, PIXEL_M, Grid

_SMOOTHING_PIXELS = 0.7
"""Standard deviation of the blur before classing. A wider one erases narrow poor edges."""
LEAST_PATCH_PIXELS = round(0.1 / PIXEL_HA)
"""A spreader of 24 m crosses 0.1 ha in 40 m, which is long enough to change its rate."""
_LEAST_CONTRAST_STEPS = 0.75
"""The smallest patch must differ this much from its neighbours, in steps between classes."""
_MOST_PATCHES = 80
"""Some terminals take 100 polygons a field, and unmapped ground needs a few of those."""
_MOST_ROUNDS = 100
_TRIM_M = 0.4 * PIXEL_M
"""Trimming the partly cut edge pixels by this much keeps the field's area close to the area cut."""
_LEAST_PART_M2 = 0.01
"""Clipping leaves slivers, which are no valid polygons once they are in degrees."""


def classes_in_patches(values: Floats, count: int, apart: Flags | bool = False) -> Indices:
    """Class a raster from 0 for the lowest values to `count - 1`, with -1 where it is NaN.

    The pixels that are `apart` get the class `count`. A class may be left without a patch. The
    means of the classes rise with their numbers, and each patch is in the class nearest its mean.
    """
    inside = np.isfinite(values)
    smooth = smoothed(np.nan_to_num(values), inside.astype(float))[inside]
    low, high = np.quantile(smooth, [0.02, 0.98])
    centres = _k_means(smooth, np.ones(len(smooth)), np.linspace(low, high, count))
    classes = np.full(values.shape, -1)
    classes[inside] = _nearest(centres, smooth)
    classes[inside & apart] = count
    step = np.ptp(centres) / max(count - 1, 1)
    classes = _without_small_patches(classes, values, count, _LEAST_CONTRAST_STEPS * step)
    # Joining has moved the patches' means, so the patches are classed again, each as a whole.
    graded = inside & (classes < count)
    if graded.any():
        patch = np.unique(_patches(classes)[graded], return_inverse=True)[1]
        size = np.bincount(patch)
        mean = np.bincount(patch, values[graded]) / size
        classes[graded] = _nearest(_k_means(mean, size, centres), mean)[patch]
    return classes


def smoothed(values: Floats, weight: Floats, pixels: float = _SMOOTHING_PIXELS) -> Floats:
    """The weighted Gaussian mean around each pixel of a raster."""
    sums, weights = (
        ndimage.gaussian_filter(each, pixels, mode="constant") for each in (values * weight, weight)
    )
    return sums / weights.clip(1e-12)


def extended(values: Floats, over: Flags) -> Floats:
    """The raster within `over`, where each NaN pixel takes the nearest value. NaN elsewhere."""
    nearest = ndimage.distance_transform_edt(
        np.isnan(values), return_distances=False, return_indices=True
    )
    return np.where(over, values[tuple(nearest)], np.nan)


def field_outline(grid: Grid, field: Flags, whole: Flags) -> Any:
    """A field's pixels as polygons in metres, with the edge pixels trimmed unless `whole`."""
    outer, untrimmed = (
        shapely.MultiPolygon([shape for shape, _ in _pixel_polygons(grid, np.where(mask, 0, -1))])
        for mask in (field, field & whole)
    )
    return outer.buffer(-_TRIM_M, join_style="mitre").union(untrimmed)


def class_outlines(grid: Grid, classes: Indices, outline: Any) -> dict[int, shapely.MultiPolygon]:
    """Each class's part of an outline in the grid's metres, with no gap or overlap."""
    found = _pixel_polygons(grid, classes)
    # Neighbours must share their vertices, or gaps open between them when they are projected.
    patches = shapely.segmentize([shape for shape, _ in found], PIXEL_M)
    patches = shapely.intersection(shapely.coverage_simplify(patches, PIXEL_M / 100), outline)
    parts, patch = shapely.get_parts(patches, return_index=True)
    is_real = shapely.area(parts) > _LEAST_PART_M2
    parts, own = parts[is_real], np.array([number for _, number in found])[patch[is_real]]
    return {n: shapely.MultiPolygon(list(parts[own == n])) for n in np.unique(own).tolist()}


def _pixel_polygons(grid: Grid, classes: Indices) -> list[tuple[Any, int]]:
    """Each connected piece of a class as a polygon, with its class."""
    transform = Affine(*grid.transform)
    found = features.shapes(classes.astype(np.int16), classes >= 0, transform=transform)
    return [(shapely.from_geojson(json.dumps(shape)), int(number)) for shape, number in found]


def _nearest(centres: Floats, values: Floats) -> Indices:
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, values)


def _k_means(values: Floats, weight: np.ndarray, centres: Floats) -> Floats:
    """Lloyd's algorithm in one dimension. A centre that has no values stays where it is."""
    order = np.argsort(values)
    values, weight = values[order], weight[order]
    sums, weights = (np.append(0, each.cumsum()) for each in (values * weight, weight))
    for _ in range(_MOST_ROUNDS):
        breaks = np.searchsorted(values, (centres[1:] + centres[:-1]) / 2, side="right")
        ends = np.concatenate([[0], breaks, [len(values)]])
        size = np.diff(weights[ends])
        moved = np.divide(np.diff(sums[ends]), size, centres.copy(), where=size > 0)
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres


def _patches(classes: Indices) -> Indices:
    """Number each connected piece of one class from 1, with 0 outside."""
    patch = np.zeros(classes.shape, np.intp)
    for number in range(classes.max() + 1):
        own = classes == number
        patch[own] = ndimage.label(own)[0][own] + patch.max()
    return patch


def _without_small_patches(
    classes: Indices, values: Floats, apart: int, least_contrast: float
) -> Indices:
    """Join each small patch, the smallest first, to the neighbour nearest in value.

    A patch stays if joining it would add as much squared error as the smallest patch at
    `least_contrast`. The class `apart` takes in only the patches that it surrounds.
    """
    patch = _patches(classes)
    size = np.bincount(patch.ravel()).tolist()
    total = np.bincount(patch.ravel(), np.nan_to_num(values).ravel()).tolist()
    kind = np.full(len(size), -1)
    kind[patch] = classes
    neighbours: list[set[int]] = [set() for _ in size]
    for one, other in ((patch[1:], patch[:-1]), (patch[:, 1:], patch[:, :-1])):
        meet = (one != other) & (one > 0) & (other > 0)
        for a, b in set(zip(one[meet].tolist(), other[meet].tolist(), strict=True)):
            neighbours[a].add(b)
            neighbours[b].add(a)
    joined_to, left = np.arange(len(size)), len(size) - 1

    def join(small: int, large: int) -> None:
        for each in neighbours[small]:
            neighbours[each].discard(small)
            if each != large:
                neighbours[each].add(large)
                neighbours[large].add(each)
        size[large], size[small] = size[large] + size[small], 0
        total[large] += total[small]
        joined_to[small] = large

    queue = sorted((size[each], each) for each in range(1, len(size)))
    while queue:
        pixels, small = heapq.heappop(queue)
        if pixels != size[small] or not neighbours[small]:
            continue
        mean = total[small] / pixels
        is_surrounded, contrast, large = min(
            (kind[n] == apart, abs(total[n] / size[n] - mean), n) for n in neighbours[small]
        )
        stands_out = pixels * contrast**2 >= LEAST_PATCH_PIXELS * least_contrast**2
        is_distinct = stands_out or is_surrounded or kind[small] == apart
        if is_distinct and pixels >= LEAST_PATCH_PIXELS and left <= _MOST_PATCHES:
            continue
        # The small patch may have been all that parted two patches of the class that it joins.
        alike = [n for n in neighbours[small] if n != large and kind[n] == kind[large]]
        for each in (small, *alike):
            join(each, large)
        left -= 1 + len(alike)
        heapq.heappush(queue, (size[large], large))
    while (joined_to != joined_to[joined_to]).any():
        joined_to = joined_to[joined_to]
    return kind[joined_to[patch]]
