"""Tell apart unnamed machines whose rows alternate in one file, by following their tracks."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from ....stream.arrays import Floats, Indices
from ....stream.fields.groups import connected, numbered, rows_by
from ....stream.fields.survey import LONGEST_STEP_M
from ...compiled import compiled

_MAX_MACHINES = 8
"""More tracks at once are the passes of a file that was sorted by position."""
_MIN_RUN_ROWS = 10
"""A shorter run is a jump of the position, or a part of a turn."""
_MIN_MACHINE_ROWS = 100
_MIN_APART_M = 8.0
"""Tracks that stay closer together are sections of one header."""
_MIN_SWITCH_SHARE = 0.05
"""While two machines work, at least this share of the rows follow one of the other machine. For
logs at 5 Hz and at 0.2 Hz, it is 0.08."""
_GATE_M = 3.0
"""How far a position may miss its prediction, besides half a step. Less than any header is wide."""
_OPEN_ROWS = 100
"""The most rows of others between two of one run. Beside one at 0.2 Hz, a log at 5 Hz has 25."""
_LONG_WAIT_M = 2_000.0
"""A machine covers this in about 20 minutes."""
_NEXT_RUNS = 200
"""How many later runs may continue one. The bound keeps the matching sparse."""


def follow_machines(x_m: Floats, y_m: Floats, time_s: Floats) -> Indices:
    """Number the rows by machine, in the order of first appearance. All 0 if there is only one.

    The rows are joined into unbroken runs by their predicted positions. The runs are then chained
    into as few machines as possible, with the shortest moves and waits between them.
    """
    one, run = np.zeros(len(x_m), np.intp), _runs(x_m, y_m)
    followed = np.flatnonzero(np.bincount(run)[run] >= _MIN_RUN_ROWS)
    if len(followed) < 0.9 * len(run):
        return one
    run, place_m = numbered(run[followed]), x_m + 1j * y_m
    runs = [followed[own] for own in rows_by(run)]
    chain = _chained(runs, place_m, _clock_m(runs, place_m, time_s))[run]
    tracks = [followed[own] for own in rows_by(chain) if len(own) >= _MIN_MACHINE_ROWS]
    if not 1 < len(tracks) <= _MAX_MACHINES:
        return one
    # A row of no track goes to the machine that was nearest at that moment.
    machine = np.full(len(x_m), -1)
    for number, own in enumerate(tracks):
        machine[own] = number
    rest = np.flatnonzero(machine < 0)
    apart_m = [
        np.abs(np.interp(rest, own, place_m[own], np.inf, np.inf) - place_m[rest]) for own in tracks
    ]
    machine[rest] = np.argmin(apart_m, axis=0)
    switches_m = np.abs(np.diff(place_m))[np.diff(machine) != 0]
    at_work = np.zeros(len(machine), int)
    for own in tracks:
        at_work[own[0] : own[-1]] += 1
    least = max(_MIN_MACHINE_ROWS, _MIN_SWITCH_SHARE * (at_work > 1).sum())
    return machine if len(switches_m) >= least and np.median(switches_m) > _MIN_APART_M else one


@compiled
def _runs(x_m: Floats, y_m: Floats) -> Indices:
    """For each row, the first row of its run: of the open runs, the one that predicts it best."""
    run = np.arange(len(x_m))
    end, open_until = np.full(2 * _MAX_MACHINES, -1), np.zeros(2 * _MAX_MACHINES, np.intp)
    east_m, north_m = np.zeros(len(end)), np.zeros(len(end))
    for row in range(len(x_m)):
        best, best_m = -1, np.inf
        for slot, last in enumerate(end):
            if row >= open_until[slot]:
                continue
            miss_m = np.hypot(
                x_m[row] - x_m[last] - east_m[slot], y_m[row] - y_m[last] - north_m[slot]
            )
            gate_m = _GATE_M + np.hypot(east_m[slot], north_m[slot]) / 2
            if run[last] == last:
                # A run of one row has no pace yet, so it misses its own next row by a whole step.
                miss_m, gate_m = miss_m / 2, LONGEST_STEP_M / 2
            if miss_m < min(gate_m, best_m):
                best, best_m = slot, miss_m
        if best < 0:
            best = np.argmin(end)
            east_m[best] = north_m[best] = 0.0
            open_until[best] = row + _OPEN_ROWS
        else:
            last = end[best]
            run[row] = run[last]
            # A run that misses a few of its turns to log has ended. Left open, it would take the
            # rows of the next machine that comes by.
            open_until[best] = row + min(3 * (row - last) + 4, _OPEN_ROWS)
            # The step is averaged with those before it, which halves the receiver's noise in it.
            weight = 1.0 if run[last] == last else 0.5
            east_m[best] += weight * (x_m[row] - x_m[last] - east_m[best])
            north_m[best] += weight * (y_m[row] - y_m[last] - north_m[best])
        end[best] = row
    return run


def _clock_m(runs: list[Indices], place_m: np.ndarray, time_s: Floats) -> Floats:
    """Each row's time, as the distance that a machine covers in it at the usual speed."""
    step_m = np.median(np.abs(np.diff(place_m[np.concatenate(runs)])))
    interval_s = np.median([np.ptp(time_s[own]) / (len(own) - 1) for own in runs])
    if interval_s > 0 and (np.diff(time_s) >= 0).all():
        return step_m * time_s / interval_s
    # Without times, two rows count as one step of each machine.
    return step_m * np.arange(len(place_m)) / 2


def _chained(runs: list[Indices], place_m: np.ndarray, clock_m: Floats) -> Indices:
    """Number the runs by machine: a minimum path cover, solved as an assignment of successors.

    `place_m` is east + i north.
    """
    count, (firsts, lasts) = len(runs), np.array([own[[0, -1]] for own in runs]).T
    later = np.searchsorted(firsts, lasts)[:, None] + np.arange(_NEXT_RUNS)
    run, nth = np.nonzero(later < count)
    successor = later[run, nth]
    end, start = lasts[run], firsts[successor]
    move_m = np.abs(place_m[start] - place_m[end])
    # Only the part of a pause that the move does not explain counts against it.
    # After a long one, such as a night, only the place tells who goes on where.
    wait_m = (clock_m[start] - clock_m[end] - move_m).clip(max=_LONG_WAIT_M)
    # Squares prefer two usual turns to a short and a long one.
    cost = 1 + np.round(move_m**2 + wait_m**2)
    # Each run may also be its machine's last, at a higher cost than any move.
    own = np.arange(count)
    costs = np.append(cost, np.full(count, 2 * cost.max(initial=1)))
    places = (
        np.append(run, own).astype(np.int32),
        np.append(successor, count + own).astype(np.int32),
    )
    run, successor = min_weight_full_bipartite_matching(csr_array((costs, places)))
    return connected(count, run[successor < count], successor[successor < count])
