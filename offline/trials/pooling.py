"""Decide which fields hold parts of one trial, and put their plots into one frame."""

from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from ...stream.fields.groups import connected, rows_by
from ...stream.geo import offsets_m
from .parts import TrialPart
from .plots import Plots, pooled

_NEAR_M = 500.0
"""Plots this close to each other belong to one trial, whatever field boundary lies between."""
_REPLICATES = 2
_UNRELATED_M = 1e6
"""A shift that makes the model treat two fields' ground as unrelated."""


def group_parts(parts: list[TrialPart]) -> list[list[TrialPart]]:
    """Group the parts into trials, in the order of their first parts."""
    pairs = [(a, b) for a, b in combinations(range(len(parts)), 2) if _are_one(parts[a], parts[b])]
    these, those = np.array(pairs, np.intp).reshape(-1, 2).T
    trials = []
    for members in rows_by(connected(len(parts), these, those)):
        group = [parts[at] for at in members]
        # Two cuts of the same ground are no replicates, even if a third field links them.
        is_repeated = len({part.ground for part in group}) < len(group)
        trials += [[part] for part in group] if is_repeated else [group]
    return trials


def _are_one(first: TrialPart, second: TrialPart) -> bool:
    """Fields of one crop and year are pooled if they are near, or if one lacks replicates."""
    if any(first.about[key] != second.about[key] for key in ("year", "crop", "basis")):
        return False
    if first.ground == second.ground:
        return False
    if first.plots is None or second.plots is None:
        return False
    here, there = (part.plot_table[["lon", "lat"]].to_numpy().T for part in (first, second))
    here_m, there_m = (np.column_stack(offsets_m(*own, *here[:, 0])) for own in (here, there))
    if KDTree(here_m).query(there_m)[0].min() < _NEAR_M:
        return True
    shared = set(map(tuple, first.plots.values)) & set(map(tuple, second.plots.values))
    return len(shared) > 1 and not (_is_replicated(first.plots) and _is_replicated(second.plots))


def _is_replicated(plots: Plots) -> bool:
    return all((np.bincount(own) >= _REPLICATES).sum() > 1 for own in plots.values.T)


def pooled_plots(parts: list[TrialPart]) -> Plots | None:
    """Join the parts' plots. Fields cut in the same direction keep their true distances."""
    first, moved = parts[0], []
    for number, part in enumerate(parts):
        if part.plots:
            turn = part.axis / first.axis
            is_parallel = part.map.grid.epsg == first.map.grid.epsg and abs(turn.imag) < 0.05
            factor, shift_m = (turn, 0) if is_parallel else (1, number * _UNRELATED_M)
            places_m = [own * factor + shift_m for own in part.plots.places_m]
            moved.append(part.plots._replace(places_m=places_m))
    return pooled(moved) if moved else None
