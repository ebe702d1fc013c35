"""Where to list the records that are no part of any harvested area: turns, roads and strays."""

import numpy as np
import pandas as pd

from ....stream.arrays import Flags, Floats, Indices, Reasons
from ....stream.geo import offsets_m
from ....stream.reasons import Reason
from ..groups import mean, numbered, total
from .areas import EDGE_CELLS
from .cells import COARSE, FINE, fill_from_nearest
from .survey import Patches, State

_TRAIL_RECORDS = 10
"""A receiver that is settling gives a few wild positions in a row, but not this many."""


def assign_unharvested(
    patches: Patches, field: Indices, file: Indices, excluded: Flags
) -> tuple[Indices, Reasons]:
    """Turns and stops go with the field that they lie on. All else is set aside, under the field
    nearest in time or else in space. `excluded` patches are outside the user's boundaries."""
    on, placed = field >= 0, patches.state != State.UNPLACED
    field = field.copy()
    lon, lat = np.nan_to_num(patches.lon), np.nan_to_num(patches.lat)
    # The nearest field is sought in the same day's log, then in the same file, then in any.
    for group in (numbered(patches.label, patches.day), file, np.zeros_like(file)):
        if (patches.boundary >= 0).any():
            rows = (on | (field < 0)) & (patches.boundary >= 0)
            among = numbered(group, patches.boundary)[rows]
            field[rows] = fill_from_nearest(field[rows], lon[rows], lat[rows], among)
        keys = FINE.keys(lon, lat, group)
        for states, reach in (
            (patches.state == State.FAST, 1),
            (patches.state > State.FAST, EDGE_CELLS),
        ):
            rows = (field < 0) & states & ~excluded
            if rows.any():
                field[rows] = np.append(field[on], -1)[FINE.nearest(keys[rows], keys[on], reach)]

    set_aside = np.where(placed, Reason.KEPT, Reason.NO_POSITION).astype(np.int8)
    set_aside[excluded] = Reason.OUTSIDE_BOUNDARY
    off = placed & (field < 0) & ~excluded
    set_aside[off] = _road_or_stray(patches[off])
    if field.max() == 0:
        return np.zeros_like(field), set_aside
    # By the file's own clock, by any clock that knows the date, and by the row in the file.
    for order, group in (
        (patches.time_s, file),
        (np.where(np.isnan(patches.day), np.nan, patches.time_s), np.zeros_like(file)),
        (np.where(on | ~placed, patches.record, np.nan), file),
    ):
        if (field < 0).any():
            field = _fill_from_nearest_in_order(field, on, order, group)
    rows = placed & (on | (field < 0))
    field[rows] = fill_from_nearest(field[rows], lon[rows], lat[rows])
    return field.clip(0), set_aside


def _road_or_stray(patches: Patches) -> Indices:
    """Travel leaves a trail. A stray is a few records by themselves."""
    lon, lat = patches.lon, patches.lat
    trail = COARSE.pieces(COARSE.keys(lon, lat), 1)
    moved = np.hypot(*offsets_m(lon, lat, mean(trail, lon), mean(trail, lat))) > FINE.size_m
    travel = (total(trail, moved) > 0) & (total(trail, patches.records) >= _TRAIL_RECORDS)
    return np.where(travel, Reason.ROAD, Reason.STRAY)


def _fill_from_nearest_in_order(
    field: Indices, known: Flags, order: Floats, group: Indices
) -> Indices:
    table = pd.DataFrame({"order": order, "group": group, "field": field})
    table = table[np.isfinite(order)].sort_values("order", kind="stable")
    missing = table[table["field"] < 0].drop(columns="field")
    found = pd.merge_asof(
        missing, table[known[table.index]], on="order", by="group", direction="nearest"
    )
    field = field.copy()
    field[missing.index] = found["field"].fillna(-1).to_numpy(dtype=np.intp)
    return field
