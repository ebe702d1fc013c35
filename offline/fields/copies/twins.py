"""Match each record of a copy with its twin, the record that it repeats.

Exports round positions, drop columns, reorder rows and recalibrate yields, so a copy's rows
seldom equal the original's. But no two harvests follow the same track, record after record, with
yields that rise and fall together.
"""

import numpy as np
import pandas as pd

from ....stream.arrays import Flags, Floats, Indices
from ....stream.fields.groups import mean, median, total
from ....stream.fields.lattice import Lattice
from ..recordings import Readings

SAME_PLACE_M = 0.8
"""Degrees rounded to five decimals move a position by up to this."""
SAME_FIX_M = 0.15
"""Degrees rounded to six decimals, as in most exports, move a position by up to this."""
EXACT_M = 0.02
"""Seven decimals move a position by up to this. A moving machine's records are never as close."""
_CELLS = Lattice(2.0)
"""A cell is about a second of travel. Evidence counts once a cell, so standing still gives none."""
MIN_MATCHES = 20
"""So many cells of grain prove a copy. Over fewer, two smooth series can agree by chance."""
MIN_AGREEMENT = 0.7
"""The share of matches that must agree. For separate harvests of one track it is about 0.25."""
YIELD_TOLERANCE = 0.02
"""Yields within this share of each other agree. It is a quarter of a flow sensor's usual noise."""
NEARBY_ROWS = 50
"""Rows this close belong to one visit of a place: 10 s of a log at 5 Hz."""
_TURN_ROWS = 3_000
"""A copy is followed through this many rows without grain: ten minutes of a log at 5 Hz."""
_SAME_TIME_S = 0.05
"""Times this close are equal. It is half the interval of the fastest monitors."""
_CANDIDATES = 8
"""Within `SAME_PLACE_M`, a log at 5 Hz has about four positions of its own and four of a copy."""
_CHUNK_ROWS = 200_000
"""Neighbours are sought for this many rows at a time, which bounds the memory."""


def may_be_copies(readings: Readings) -> Flags:
    """The rows worth searching: long stretches of grain on cells that are visited twice, rows of
    one time and place, and the rows around those. Most logs have none."""
    cell = readings.cells(_CELLS)
    order = np.argsort(cell, kind="stable")
    shared = np.flatnonzero(np.diff(cell[order]) == 0)
    first, second = order[shared], order[shared + 1]
    other_recording = readings.recording[first] != readings.recording[second]
    grain, suspect = readings.yield_kg_ha > 0, np.zeros(len(cell), bool)
    at_once = np.flatnonzero(readings.time_s[first] == readings.time_s[second])
    doubled = second[at_once[readings.apart_m(first[at_once], second[at_once]) < SAME_FIX_M]]
    suspect[second[at_once[other_recording[at_once]]]] = True
    suspect[doubled] |= grain[doubled].sum() >= MIN_MATCHES

    again = other_recording | (second - first > NEARBY_ROWS)
    revisited, starts_visit = np.zeros(len(cell), bool), np.ones(len(cell), bool)
    revisited[first[again]] = revisited[second[again]] = True
    starts_visit[second[~again]] = False
    visits = np.flatnonzero((starts_visit | revisited) & grain)
    # Rounding moves up to half of a copy's records into the next cell.
    suspect[visits] |= _count_within(revisited[visits], MIN_MATCHES) >= MIN_MATCHES
    if not suspect.any():
        return suspect
    # A copy goes on through turns and stops, which have no grain.
    suspect |= revisited & (_count_within(suspect, _TURN_ROWS) > 0)
    return _count_within(np.isin(cell, cell[suspect]), NEARBY_ROWS) > 0


def _count_within(flags: Flags, reach: int) -> Indices:
    """For each row, how many of the rows within `reach` of it are flagged."""
    count = np.cumsum(np.pad(flags, (reach + 1, reach)), dtype=np.intp)
    return count[2 * reach + 1 :] - count[: -2 * reach - 1]


def find_twins(readings: Readings) -> Indices:
    """For each row, the earlier row that it repeats, or -1. Rows come recording by recording."""
    twin = _aligned(readings, _nearest_earlier(readings))
    rows = np.flatnonzero(twin >= 0)
    if len(rows):
        twin[rows[~_are_copies(readings, rows, twin[rows])]] = -1
    while (further := (twin >= 0) & (twin[twin] >= 0)).any():
        twin[further] = twin[twin[further]]
    return twin


def _nearest_earlier(readings: Readings) -> Indices:
    """For each row, the nearest earlier one on its spot that is not just before it on its track."""
    from scipy.spatial import KDTree

    points_m, every = np.column_stack([readings.x_m, readings.y_m]), np.arange(len(readings))
    distinct = np.flatnonzero(~pd.Series(points_m.view(complex).ravel()).duplicated())
    tree = KDTree(points_m[distinct], balanced_tree=False)
    steps_m = readings.steps_m(every)
    travelled_m = np.append(0, np.cumsum(steps_m * (steps_m > SAME_FIX_M)))
    twin = np.full(len(readings), -1)
    for rows in np.split(every, every[_CHUNK_ROWS::_CHUNK_ROWS]):
        apart_m, place = tree.query(points_m[rows], _CANDIDATES, distance_upper_bound=SAME_PLACE_M)
        found, nth = np.nonzero(np.isfinite(apart_m))
        own, other, apart_m = rows[found], distinct[place[found, nth]], apart_m[found, nth]
        just_before = (readings.recording[own] == readings.recording[other]) & (
            (own - other <= NEARBY_ROWS)
            | (travelled_m[own] - travelled_m[other] < 5 * _CELLS.size_m)
        )
        at_once = readings.time_s[own] == readings.time_s[other]
        # A file sorted by time has a copy right after its original. A fast log with whole-second
        # stamps looks the same, but it says so in its intervals, or moves on within the second.
        doubled = at_once & (apart_m < SAME_FIX_M) & ~(readings.interval_s[own] < 1)
        doubled &= readings.apart_m(own, (own + 2).clip(max=every[-1])) >= 3 * apart_m
        allowed = (other < own) & (doubled | ~just_before)
        # The nearest at the same time, or else the nearest.
        for chosen in (allowed, allowed & at_once):
            matched, nearest = np.unique(own[chosen], return_index=True)
            twin[matched] = other[chosen][nearest]
    return twin


def _aligned(readings: Readings, twin: Indices) -> Indices:
    """Where rounding has moved a record by more than a step, the nearest record is not its twin.
    The twin is then as many rows back as those of the rows around it."""
    rows = np.flatnonzero(twin >= 0)
    moved = readings.apart_m(rows, twin[rows]) > SAME_FIX_M
    moved &= readings.time_s[rows] != readings.time_s[twin[rows]]
    if moved.any():
        back = pd.Series(rows - twin[rows]).rolling(NEARBY_ROWS + 1, 1, center=True).median()
        rows, other = rows[moved], (rows - back.to_numpy().astype(np.intp))[moved].clip(0)
        fits = (readings.apart_m(rows, other) < SAME_PLACE_M) & (other < rows)
        twin[rows[fits]] = other[fits]
    return twin


def _are_copies(readings: Readings, rows: Indices, twin: Indices) -> Flags:
    """Which rows repeat the record on their spot, and do not merely cross its track."""
    own, other = (np.nan_to_num(readings.yield_kg_ha[each]) for each in (rows, twin))
    apart_m, lag_s = readings.apart_m(rows, twin), readings.time_s[rows] - readings.time_s[twin]
    cell = pd.factorize(readings.cells(_CELLS, twin))[0]
    within = readings.recording[rows] == readings.recording[twin]
    pair = pd.factorize(readings.recording[rows] << 32 | readings.recording[twin])[0]
    at_once = np.abs(lag_s) < 1

    def proven(group: Indices, agrees: Flags) -> Flags:
        counts = (own > 0) & (other > 0)
        counts[counts] = ~pd.Series((group << 32 | cell)[counts]).duplicated()
        matches = total(group, counts)
        return (matches >= MIN_MATCHES) & (total(group, counts & agrees) >= MIN_AGREEMENT * matches)

    def in_step(group: Indices) -> Flags:
        """The clocks differ as in the rest of the group, give or take a copy's rounded times."""
        slip_s = np.abs(lag_s - median(group, lag_s))
        return ~(slip_s > 4 * median(group, slip_s) + _SAME_TIME_S)

    # A copy in the original's order follows it for a long stretch.
    leaps = (np.diff(rows) > 1) | (np.abs(np.diff(twin)) > NEARBY_ROWS) | (np.diff(pair) != 0)
    stretch = np.cumsum(np.append(True, leaps), dtype=np.intp)
    copied = proven(stretch, at_once | _rank_alike(stretch, own, other)) & in_step(stretch)

    # A shuffled copy shows only over all the matches of two recordings. Within one recording,
    # the rows must be closer than its own steps.
    close = ~within | (apart_m < np.where(lag_s == 0, SAME_FIX_M, EXACT_M))
    pair = 4 * pair + 2 * close + (within & (lag_s == 0))
    alike = _rank_alike(pair, own, other)
    as_near = alike & (apart_m < 3 * median(pair, apart_m) + EXACT_M)
    like_the_rest = np.where(np.isnan(lag_s), as_near, in_step(pair))
    copied |= close & like_the_rest & proven(pair, alike | (at_once & ~within))

    # Two files may overlap by just a few rows.
    copied |= ~within & (lag_s == 0) & ((apart_m < SAME_FIX_M) | (own == other))
    # A standing machine repeats its position, and all those rows have the first one for a twin.
    same_spot = pd.factorize(pd.factorize(pair << 32 | twin)[0] + 1j * apart_m)[0]
    copied |= ~within & (total(same_spot, copied) > 0)
    # At a stop or a crossing, a copy's nearest record may be the wrong one. It is a copy still.
    run = np.cumsum(np.append(True, np.diff(rows) > 1), dtype=np.intp)
    run_of_copy = pd.Series(run).where(copied & (~within | (rows - twin > NEARBY_ROWS)))
    between = run_of_copy.ffill().to_numpy() == run_of_copy.bfill().to_numpy()
    return copied | (between & (mean(run, copied) > 0.5))


def _rank_alike(group: Indices, own: Floats, other: Floats) -> Flags:
    """Where a yield is what its twin's rank in the group predicts.

    That holds under any unit, moisture basis, calibration curve or rounding, since each of them
    keeps the yields in their order.
    """
    by_own, by_other = np.lexsort((own, group)), np.lexsort((other, group))
    alike = own == other
    # Rounding ties the ranks of one side, so each side is predicted from the other.
    for values, ranked, by_twin in ((own, by_own, by_other), (other, by_other, by_own)):
        alike[by_twin] |= np.isclose(values[ranked], values[by_twin], rtol=YIELD_TOLERANCE)
    return alike
