"""Where to list the records that are no part of any harvested area: turns, roads and strays."""

import numpy as np

from ..arrays import Flags, Floats, Indices, Reasons
from ..geo import offsets_m
from ..reasons import Reason
from .areas import EDGE_CELLS
from .groups import mean, numbered, total
from .lattice import COARSE, FINE, fill_from_nearest
from .survey import PERIOD_S, Patches, State

_TRAIL_RECORDS = 10
"""A trail has this many records. A settling receiver gives fewer wild positions in a row."""


def assign_unharvested(
    patches: Patches, field: Indices, file: Indices, outing: Indices, kind: Indices, excluded: Flags
) -> tuple[Indices, Reasons]:
    """Turns and stops go with the field that they lie on. All else is set aside, under the field
    nearest in time or else in space. `excluded` patches are outside the user's boundaries.

    Patches of one `kind` have the same name, crop and cut.
    """
    on, placed = field >= 0, patches.state != State.UNPLACED
    field = field.copy()
    lon, lat = np.nan_to_num(patches.lon), np.nan_to_num(patches.lat)
    # The nearest field is sought in the same day's work of the same kind, then in the same
    # outing, then in any.
    for group in (numbered(outing, patches.day, kind), outing, np.zeros_like(file)):
        if (field[placed & ~excluded] >= 0).all():
            break
        if (patches.boundary >= 0).any():
            rows = (on | (field < 0)) & (patches.boundary >= 0)
            among = numbered(group, patches.boundary)[rows]
            field[rows] = fill_from_nearest(field[rows], lon[rows], lat[rows], among)
        keys = patches.keys(group)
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
    if field.max() == 0 or field.min() >= 0:
        return field.clip(0), set_aside
    # The outing's clock decides, or else the file's own, any that knows the date, or the row.
    # Patches that only a file's end has parted get one time, so that they are listed together.
    period = np.where(patches.state == State.CUTTING, 0, patches.time_s // PERIOD_S)
    visit = numbered(patches.keys(outing), kind, patches.state, patches.day, period)
    dated_s = np.where(np.isnan(patches.day), np.nan, mean(visit, patches.time_s, patches.records))
    for order, group in (
        (dated_s, outing),
        (patches.time_s, file),
        (dated_s, np.zeros_like(file)),
        (np.where(on | ~placed, patches.record, np.nan), file),
    ):
        if (field < 0).any():
            field = _fill_from_nearest_in_order(field, on, order, group)
    rows = placed & (on | (field < 0))
    field[rows] = fill_from_nearest(field[rows], lon[rows], lat[rows])
    return field.clip(0), set_aside


def _road_or_stray(patches: Patches) -> Indices:
    """Tell road, which leaves a trail, from strays, which are a few records by themselves."""
    lon, lat = patches.lon, patches.lat
    trail = COARSE.pieces(COARSE.keys(lon, lat), 1)
    moved = np.hypot(*offsets_m(lon, lat, mean(trail, lon), mean(trail, lat))) > FINE.size_m
    travel = (total(trail, moved) > 0) & (total(trail, patches.records) >= _TRAIL_RECORDS)
    return np.where(travel, Reason.ROAD, Reason.STRAY)


def _fill_from_nearest_in_order(
    field: Indices, known: Flags, order: Floats, group: Indices
) -> Indices:
    """Give each -1 the field of its group's `known` patch that is nearest in `order`."""
    rows = np.flatnonzero(np.isfinite(order) & (known | (field < 0)))
    rows = rows[np.isin(group[rows], group[field < 0])]
    rows = rows[np.lexsort((order[rows], group[rows]))]
    missing, anchors = np.flatnonzero(field[rows] < 0), np.flatnonzero(known[rows])
    field = field.copy()
    if len(anchors):
        later = np.searchsorted(anchors, missing)
        sides, own = rows[anchors.take([later - 1, later], mode="clip")], rows[missing]
        apart = np.where(group[sides] == group[own], np.abs(order[sides] - order[own]), np.inf)
        nearest = np.where(apart[0] <= apart[1], *sides)
        field[own] = np.where(np.isfinite(apart.min(axis=0)), field[nearest], -1)
    return field
