"""Giving records a reason for removal, and the reasons that need no neighbours."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Flags, Floats, Reasons
from ..reasons import Reason
from .log import Log

Removed = Mapping[Reason, Flags]
"""The records that a step removes, by reason. Of several reasons, the first stands."""

_NEVER_FILLED_IN = 0.9
"""A fix quality of 0 is ignored if this share of the records has it: some terminals never set
it."""


def mark(reasons: Reasons, removed: Removed) -> None:
    """Give the reasons, in place, to the records that have none yet."""
    for reason, where in removed.items():
        reasons[where & (reasons == 0)] = reason


def outside_limits(
    yield_kg_ha: Floats, floor_kg_ha: float | None, ceiling_kg_ha: float | None
) -> Removed:
    """The records to remove, so that floor < yield ≤ ceiling holds for the rest."""
    removed = {}
    if floor_kg_ha is not None:
        removed[Reason.BELOW_MINIMUM] = yield_kg_ha <= floor_kg_ha
    if ceiling_kg_ha is not None:
        removed[Reason.ABOVE_MAXIMUM] = yield_kg_ha > ceiling_kg_ha
    return removed


def unusable(log: Log, set_aside: Reasons) -> Reasons:
    """Copy `set_aside`, and mark the records that lack a yield or a fix, or repeat another."""
    reasons, no_fix = set_aside.copy(), log["fix_quality"] == 0
    no_fix &= no_fix.mean() < _NEVER_FILLED_IN
    no_position = no_fix | ~np.isfinite(log.x_m + log.y_m)
    mark(reasons, {Reason.NO_YIELD: ~np.isfinite(log.yield_kg_ha)})
    mark(reasons, {Reason.NO_POSITION: no_position})
    # The reasons are part of the key, so a copy that is set aside does not cost its twin too.
    same = log.x_m, log.y_m, log.yield_kg_ha, log["time_s"], log.machine, reasons
    mark(reasons, {Reason.DUPLICATE: repeated(*same)})
    return reasons


def repeated(*columns: np.ndarray) -> Flags:
    """True for each row that equals an earlier one in all columns. NaN equals NaN."""
    again = np.zeros(len(columns[0]), bool)
    # Few rows share even the sum of their first two columns, and only those need a full sort.
    key = columns[0] + columns[1]
    ordered = np.sort(key)
    suspects = np.flatnonzero(np.isin(key, ordered[1:][ordered[1:] == ordered[:-1]]))
    table = np.nan_to_num(np.array([column[suspects] for column in columns]), nan=np.inf)
    order = np.lexsort(table)
    again[suspects[order[1:]]] = (table[:, order[1:]] == table[:, order[:-1]]).all(axis=0)
    return again
