"""How well adjoining passes would agree if each machine's flow were shifted in time.

At a sample of places, a record is compared with the straight line between the passes on its two
sides, which cancels the field's slope across the passes:

    d = f(record) − (w₁ f(right) + w₂ f(left)),    f = 1.5 ln(shifted yield / typical + 0.5)

f has slope 1 at the typical yield, like a logarithm, but stays finite at zero.
"""

from copy import copy
from functools import cache, partial

import numpy as np

from ...arrays import Flags, Floats, Indices
from ...threads import in_threads
from ..passes.abeam import Abeam
from ..track.model import Track
from ..windows import changes, median_of, near, running_median
from .flow import SLOWEST_M_S

TICK_S = 0.5
"""The flow is put on an even clock with this step, well below the delay's precision."""
SMOOTHING_S = 2.5
"""The flow's noise is averaged over about the time in which the machine mixes the grain."""
MAX_PLACES, MAX_PLACES_IN_ALL = 2_500, 20_000
"""The most places compared per machine, and per field. More add no precision that matters."""
PASS_END_S = 4.0
"""This much of each end of a pass is left out, since the machine fills and empties there."""
SPIKE = 0.3
"""Before smoothing, a reading is clipped to within this share of the median of five."""
CAP = 0.25
"""The most that a relative difference counts. A larger one is a fault or a zone's edge."""
TILE_M = 50.0
"""Places in different tiles of this size share few records, so their errors are independent."""


class Agreement:
    """Compares adjoining passes at a sample of places, under any delays.

    Arrays are shaped (3, places): the record, then its two neighbours. An outermost pass has its
    one neighbour twice.
    """

    def __init__(
        self,
        track: Track,
        abeam: Abeam,
        flow_kg_s: Floats,
        typical_kg_m: Floats,
        kept: Flags,
        turning: Flags,
    ) -> None:
        """Choose the places. `typical_kg_m` is the usual grain from a metre of each swath."""
        ends = track.starts_run | changes(track.header_down)
        stretch = np.cumsum(ends | turning)
        ends |= np.append(track.starts_run[1:], True)
        steady = kept & (track.speed_m_s > SLOWEST_M_S) & ~near(track.time_s, ends, PASS_END_S)
        # A turn shows in the track only some way past the crop.
        steady &= ~near(track.time_s, turning, 2 * PASS_END_S)
        records, self.weight = _places(track, abeam, steady)
        self.machine = track.machine[records]
        self.direction = np.sign((track.heading[records] * track.heading[records[0]].conj()).real)
        self.seam = np.cumsum(np.diff(stretch[records], prepend=0).any(axis=0))
        east, north = (track.points_m[records[0]] // TILE_M).T
        self.tile = np.unique(east * 2.0**20 + north, return_inverse=True)[1]

        middle_s, interval_s = track.time_s - track.interval_s / 2, median_of(track.interval_s)
        self._tick = (middle_s[records] + _until_abeam_s(track, records)) / TICK_S
        usual_kg_s = running_median(middle_s, flow_kg_s, 2.2 * interval_s, np.isfinite(flow_kg_s))
        calm_kg_s = np.clip(flow_kg_s, (1 - SPIKE) * usual_kg_s, (1 + SPIKE) * usual_kg_s)
        self._flow_kg_s, typical_kg_s = in_threads(
            partial(on_ticks, middle_s, track.interval_s),
            [calm_kg_s, track.speed_m_s * typical_kg_m],
        )
        self._typical_kg_s = typical_kg_s[np.rint(self._tick).astype(np.intp)]

    def at(self, places: Indices) -> "Agreement":
        """A copy that compares only the given places."""
        some = copy(self)
        for name in ("weight", "machine", "direction", "seam", "tile", "_tick", "_typical_kg_s"):
            setattr(some, name, getattr(self, name).take(places, axis=-1))
        return some

    def scaled_yields(self, delay_s: Floats) -> Floats:
        """The scaled yields f under each machine's delay; NaN where the flow was not logged."""
        tick = self._tick + (delay_s / TICK_S).take(self.machine)
        whole = tick.astype(np.intp)
        before, after = (self._flow_kg_s.take(at, mode="clip") for at in (whole, whole + 1))
        relative = (before + np.maximum(tick - whole, 0) * (after - before)) / self._typical_kg_s
        return 1.5 * np.log(relative + 0.5)

    def differences(self, delay_s: Floats) -> Floats:
        """The differences d under each machine's delay; NaN where the flow was not logged."""
        return (self.weight * self.scaled_yields(delay_s)).sum(axis=0)

    def less_seams_mean(self, values: Floats) -> Floats:
        """Take off each seam's mean, which is a treated strip or a gain rather than a delay."""
        known = np.isfinite(values)
        total = np.bincount(self.seam, np.where(known, values.clip(-2 * CAP, 2 * CAP), 0.0))
        return values - (total / np.maximum(np.bincount(self.seam, known), 1))[self.seam]

    def curves(self, delays_s: Floats, anchor: int) -> tuple[Floats, Floats]:
        """The disagreement under each row of delays, and how much of the flow is logged there.

        The disagreement is each tile's part of the mean capped |d|, shaped (rows, tiles). Both
        results are exact at the row `anchor`. Gaps in the log take different places out of
        different rows, and fewer places always fit their seams' means better. So each row is
        compared with the next on the places that they share, and the steps are added up.
        """
        differences, logged = np.empty((len(delays_s), len(self.seam))), np.empty(len(delays_s))
        for row, scaled in enumerate(map(self.scaled_yields, delays_s)):
            differences[row] = (self.weight * scaled).sum(axis=0)
            logged[row] = np.count_nonzero(np.isfinite(scaled[0]))
        tile = np.unique(self.tile, return_inverse=True)[1]

        def loss(values: Floats) -> Floats:
            capped = np.fmin(np.abs(self.less_seams_mean(values)), CAP)
            return np.bincount(tile, capped * np.isfinite(values)).astype(np.float64)

        whole, unknown = cache(lambda row: loss(differences[row])), np.isnan(differences)

        def shared(row: int, other: int) -> Floats:
            is_whole = not (unknown[other] > unknown[row]).any()
            return whole(row) if is_whole else loss(differences[row] + 0 * differences[other])

        steps = [shared(row + 1, row) - shared(row, row + 1) for row in range(len(delays_s) - 1)]
        curves = np.cumsum([0 * steps[0], *steps], axis=0)
        count = max(int(np.isfinite(differences[anchor]).sum()), 1)
        return (curves - curves[anchor] + whole(anchor)) / count, logged / max(logged[anchor], 1)


def _places(track: Track, abeam: Abeam, steady: Flags) -> tuple[Indices, Floats]:
    """Sample the steady records that have a steady neighbour, and weigh each one's neighbours."""
    usable = abeam.beside(steady) == 1
    record = np.flatnonzero(steady & usable.any(axis=1))
    most = min(MAX_PLACES, MAX_PLACES_IN_ALL // (track.machine[-1] + 1) + 1)
    stride = np.bincount(track.machine[record]) // most + 1
    record = record[record % stride[track.machine[record]] == 0]
    sides = np.where(usable[record], [0, 1], [1, 0]).T
    spacing_m = abeam.spacing_m[record, sides]
    weight = np.vstack([np.ones(len(record)), -spacing_m[::-1] / spacing_m.sum(axis=0)])
    return np.vstack([record, abeam.neighbour[record, sides]]), weight


def _until_abeam_s(track: Track, records: Indices) -> Floats:
    """The time until each neighbour is exactly abeam. In a sparse log it would pass for a delay."""
    ahead, interval_s = track.ahead[records], track.interval_s[records]
    middles_m = track.points_m[records] - ahead * track.step_m[records][..., None] / 2
    until_s = ((middles_m[0] - middles_m) * ahead).sum(axis=2) / track.speed_m_s[records]
    return np.clip(until_s, -interval_s, interval_s)


def on_ticks(middle_s: Floats, interval_s: Floats, rate: Floats) -> Floats:
    """Resample a rate to an even clock, smoothed so that every shift averages as much noise."""
    known = np.isfinite(rate)
    tick = np.rint(middle_s[known] / TICK_S).astype(np.intp)
    ticks = int(middle_s[-1] / TICK_S) + 50
    sigma = max(SMOOTHING_S, 0.6 * median_of(interval_s)) / TICK_S
    kernel = np.exp(-0.5 * (np.arange(-int(3 * sigma), int(3 * sigma) + 1) / sigma) ** 2)
    weight_s = interval_s[known]
    total, covered_s = (
        np.convolve(np.bincount(tick, amount, ticks), kernel / kernel.sum(), "same")
        for amount in (rate[known] * weight_s, weight_s)
    )
    return total / np.where(covered_s > 0.6 * TICK_S, covered_s, np.nan)
