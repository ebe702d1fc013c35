"""Find the target rates behind an as-applied log, whose readings vary about them."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from ...stream.arrays import Floats, Indices

MAX_TARGETS = 12
"""A column with more different rates than this was measured, and not planned."""
_NEIGHBOURS, _STEADY_NEIGHBOURS = 5, 15
_BINS, _BLUR_BINS = 200, 4
_LEAST_SPACING = 0.08
"""The closest that two targets can be, as a share of the range. The blur is a quarter of this."""
_DEEPEST_VALLEY = 0.6
"""Two peaks are two targets if the histogram between them falls below this share of the lower."""
_LEAST_SHARE = 0.02
"""A peak with a smaller share of the readings is the applicator starting or stopping."""
_LEAST_SHOULDER = 0.05
"""The share of the readings that must lie well beyond the outermost peak to be a further target."""
_EQUAL_CLASSES = 4
_MOST_SCATTER = 0.06
"""The largest standard deviation of the plots' measured rates, as a share of their target."""


def target_rates(rates: Floats, points_m: Floats | None) -> tuple[Floats, bool]:
    """Return each reading's target, and whether the log shows distinct targets at all.

    The targets are the peaks of the rates' histogram, once each reading has been replaced by the
    median of its nearest neighbours in `points_m`. Without two peaks, the rates are cut at their
    quartiles. NaN stays NaN.
    """
    known = np.isfinite(rates)
    smooth, swing = rates[known], np.zeros(known.sum())
    if points_m is not None:
        count = min(_STEADY_NEIGHBOURS, len(smooth))
        _, nearest = KDTree(points_m[known], balanced_tree=False).query(points_m[known], count)
        smooth = np.median(smooth[nearest[:, :_NEIGHBOURS]], axis=1)
        swing = np.ptp(smooth[nearest], axis=1)
    cuts = _valleys(smooth)
    has_targets = len(cuts) > 0
    if has_targets:
        below, above = _shoulder(-smooth, -cuts[0]), _shoulder(smooth, cuts[-1])
        cuts = np.concatenate([np.negative(below), cuts, above])
    else:
        cuts = np.quantile(smooth, np.arange(1, _EQUAL_CLASSES) / _EQUAL_CLASSES)
    target = np.unique(np.searchsorted(cuts, smooth), return_inverse=True)[1]
    targets = rates.copy()
    targets[known] = _held_rates(smooth, swing, target)[target]
    return targets, has_targets


def close_rates_joined(rates: Floats) -> Floats | None:
    """Give each plot its target, where the plots' measured rates fall into tight, distant groups.

    A few plots make too rough a histogram, so the groups are parted at the widest gaps instead.
    Returns `None` if there are no such groups.
    """
    known = np.isfinite(rates)
    ordered = np.sort(rates[known])
    gaps = np.diff(ordered)
    widest = np.argsort(-gaps, kind="stable")
    noise = _LEAST_SPACING / 4 * gaps.sum()  # This lets a target of zero have some scatter.
    # The finest grouping is tried first, since two close targets also pass for one.
    for count in reversed(range(1, min(MAX_TARGETS, len(ordered) // 2))):
        narrowest_cut = gaps[widest[count - 1]]
        target = np.searchsorted(np.sort(ordered[widest[:count]]), rates[known])
        groups = [rates[known][target == n] for n in np.unique(target)]
        are_tight = all(
            len(own) > 1
            and own.std() <= min(narrowest_cut / 2, max(_MOST_SCATTER * own.mean(), noise))
            for own in groups
        )
        if are_tight and narrowest_cut >= max(2 * gaps[widest[count]], 4 * noise):
            targets = rates.copy()
            targets[known] = _held_rates(rates[known], np.zeros(len(target)), target)[target]
            return targets
    return None


def _held_rates(rates: Floats, swing: Floats, target: Indices) -> Floats:
    """Return each target's median where the rate held steady, away from the ramps between plots."""
    medians = np.empty(target.max() + 1)
    for number in range(len(medians)):
        own = target == number
        medians[number] = np.median(rates[own & (swing <= np.quantile(swing[own], 1 / 3))])
    # Rounded to about a hundredth of their range: further digits are the controller's noise.
    return medians.round(1 - math.floor(math.log10(np.ptp(medians) / 3 or 1)))


def _valleys(rates: Floats) -> Floats:
    """Return the rates at the lowest points between the histogram's distinct peaks."""
    counts, height, edges = _histogram(rates)
    slope = np.diff(height)
    cuts = [0, *(np.flatnonzero((slope[:-1] < 0) & (slope[1:] >= 0)) + 1), _BINS]
    # Join the two least distinct peaks, until all that are left are distinct.
    while len(cuts) > 2:
        peaks = np.maximum.reduceat(height, cuts[:-1])
        shares = np.add.reduceat(counts, cuts[:-1]) / len(rates)
        fill = height[cuts[1:-1]] / np.minimum(peaks[:-1], peaks[1:])
        fill += np.minimum(shares[:-1], shares[1:]) < _LEAST_SHARE
        if fill.max() < _DEEPEST_VALLEY:
            break
        del cuts[1 + fill.argmax()]
    return edges[np.array(cuts[1:-1], np.intp)]


def _shoulder(rates: Floats, last_valley: float) -> list[float]:
    """Return the rate at which a plateau above the highest peak begins, if there is one.

    An applicator that is slow to reach its top rate leaves no valley below it. Readings between two
    peaks may be ramps, but those above the highest peak cannot be.
    """
    _, height, edges = _histogram(rates)
    peak = edges[(height * (edges[:-1] >= last_valley)).argmax()]
    inner = rates[(rates > last_valley) & (rates <= peak)]
    scatter = np.sqrt(np.mean((inner - peak) ** 2)) if len(inner) else 0.0
    start = peak + max(3 * scatter, _LEAST_SPACING * np.ptp(np.percentile(rates, [1, 99])))
    return [start] if np.mean(rates > start) >= _LEAST_SHOULDER else []


def _histogram(rates: Floats) -> tuple[Indices, Floats, Floats]:
    """Return the counts, the blurred counts and the edges of the bins."""
    low, high = np.percentile(rates, [1, 99])
    margin = (high - low) / 10
    counts, edges = np.histogram(rates, _BINS, (low - margin, high + margin))
    return counts, gaussian_filter1d(counts.astype(np.float64), _BLUR_BINS, mode="constant"), edges
