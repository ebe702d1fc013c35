"""Find two harvests of one ground that no date tells apart, by the ground being cut twice.

Machines that take turns also cover the same cells, but each cuts only its share of them. A copy
covers the ground again too, but it has its peaks where the original has them.
"""

from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats, Indices
from .groups import distinct, mean, numbered, rows_by, total
from .harvests import covers_again
from .lattice import FINE
from .survey import SPOTS, Patches, State

MOST_LAYERS = 1.6
"""Overlaps and turns add up to a third to the swaths of one harvest. A second one doubles them."""
_LAYERS_WITH_A_LOAD = 1.25
"""A single pass adds only its own width to the cells of an earlier harvest."""
_WHOLE_LAYER = 0.8
"""A harvest has cut at least this much of its cells. Four machines leave a quarter to the last."""
_WIDE_HEADER_M = 11.0
"""Without a logged width, passes that are dense enough for this header may be a whole harvest."""
_LEAST_CELLS = 12
"""Fewer shared cells prove nothing."""
_OTHER_LEVEL = np.log(1.35)
"""Yields that differ by more than this are hardly two sensors' readings of one crop."""


class _Cover(NamedTuple):
    """What some patches add up to in each cell of a harvest."""

    grain: Floats
    log_yields: Floats
    track_m: Floats
    swath_m2: Floats
    peak: Indices
    spots: np.ndarray

    @classmethod
    def of(cls, patches: Patches, cell: Indices, cells: int) -> Self:
        peak, spots = np.zeros(cells, np.intp), np.zeros(cells, np.uint64)
        np.maximum.at(peak, cell, patches.peak)
        np.bitwise_or.at(spots, cell, patches.spots)
        summed = patches.grain, patches.grain * patches.log_yield, patches.track_m, patches.swath_m2
        grain, logs, track_m, swath_m2 = (np.bincount(cell, e, cells).astype(float) for e in summed)
        return cls(grain, logs, track_m, swath_m2, peak, spots)


def harvests_by_cover(patches: Patches, harvest: Indices, file: Indices) -> Indices:
    """For each patch, which cutting of its `harvest`'s ground it belongs to. Nearly always 0."""
    layer, undated = np.zeros_like(harvest), np.isnan(patches.day)
    if not undated.any():
        return layer
    stint = numbered(undated, file * undated, patches.stint * undated)
    cell = numbered(patches.keys(harvest))
    swath_m2 = np.where(patches.swath_m2 > 0, patches.swath_m2, patches.track_m * _WIDE_HEADER_M)
    doubled = (total(cell, swath_m2) > MOST_LAYERS * FINE.size_m**2) & (distinct(cell, stint) > 1)
    suspects = np.flatnonzero(mean(harvest, doubled) > 0.1)
    for own in rows_by(harvest[suspects]) if len(suspects) else ():
        rows = suspects[own]
        layer[rows] = _layers(patches[rows], stint[rows], file[rows])
    return layer


def _layers(patches: Patches, stint: Indices, file: Indices) -> Indices:
    """Each stint stays in the layer of the one before, unless that has cut its ground already."""
    cell, cutting = numbered(patches.cell), patches.state == State.CUTTING
    layer, current = np.full(len(patches), -1), 0

    def is_cut_twice(own: np.ndarray, number: int, layers: float) -> bool:
        own, earlier = own & cutting, (layer == number) & cutting
        new, old = (_Cover.of(patches[rows], cell[rows], cell.max() + 1) for rows in (own, earlier))
        return _is_cut_twice(new, old, layers, set(file[own]) <= set(file[earlier]))

    for own in (stint == number for number in np.unique(stint)):
        tried = (current, *range(layer.max() + 1))
        free = (n for n in tried if not is_cut_twice(own, n, _LAYERS_WITH_A_LOAD))
        layer[own] = current = next(free, layer.max() + 1)
    for number in range(layer.max(), 0, -1):
        own = layer == number
        if not any(
            covers_again(patches.cell[own], patches.cell[layer == earlier])
            and is_cut_twice(own, earlier, MOST_LAYERS)
            for earlier in range(number)
        ):
            layer[own] = 0
    return layer


def _is_cut_twice(own: _Cover, earlier: _Cover, layers: float, in_one_file: bool) -> bool:
    """Whether `own` is another harvest of ground that `earlier` has cut completely."""
    shared = (own.grain > 0) & (earlier.grain > 0)
    if shared.sum() < max(_LEAST_CELLS, (own.grain > 0).sum() / 2):
        return False
    own, earlier = (_Cover._make(column[shared] for column in each) for each in (own, earlier))
    has_width = own.swath_m2.any() or earlier.swath_m2.any()
    width_m = _WIDE_HEADER_M
    if has_width:
        width_m = np.median((own.swath_m2 + earlier.swath_m2) / _logged_m(own, earlier).clip(1))
    own_share, earlier_share = (
        np.median(np.where(each.swath_m2 > 0, each.swath_m2, each.track_m * width_m))
        / FINE.size_m**2
        for each in (own, earlier)
    )
    if earlier_share < _WHOLE_LAYER or own_share + earlier_share < layers:
        return False

    levels = [each.log_yields / each.grain for each in (own, earlier)]
    other_level = abs(np.median(levels[0] - levels[1])) > _OTHER_LEVEL
    own_spots, earlier_spots, both = (
        np.bitwise_count(spots).astype(float)
        for spots in (own.spots, earlier.spots, own.spots & earlier.spots)
    )
    # A thinned copy keeps only its share of the peaks.
    kept = np.median(np.minimum(own.grain, earlier.grain) / np.maximum(own.grain, earlier.grain))
    same_peaks = (own.peak % SPOTS == earlier.peak % SPOTS).mean() > 0.4 * kept
    # An export that was cleaned elsewhere has the same track, with its yields moved along it.
    same_track = both.sum() > 0.6 * np.minimum(own_spots, earlier_spots).sum()
    if same_peaks or (same_track and not (other_level or in_one_file)):
        return False
    tracks_cross = both.sum() > 0.7 * (own_spots * earlier_spots).sum() / SPOTS
    return bool(has_width or other_level or tracks_cross)


def _logged_m(*covers: _Cover) -> Floats:
    """In each cell, the length of the tracks that have a logged width."""
    return np.sum([each.track_m * (each.swath_m2 > 0) for each in covers], axis=0)
