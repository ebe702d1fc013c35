"""Tell the harvested areas from the roads between them and the strays around them.

A field is broad: passes lie side by side. A road is one line. So is a field's first lap, but
that gave a full crop. Sizes are in cells of 20 m.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Flags, Floats, Indices
from ..geo import offsets_m
from ..limits import USUAL_SPEED_M_S, road_speed_m_s
from .groups import distinct, first_rows, greatest, mean, median, numbered, total
from .lattice import COARSE, FINE, Keys, fill_from_nearest
from .survey import Patches, State

LINK_CELLS = 3
"""Ground this close is one area: a waterway or a skipped pass does not split a field."""
EDGE_CELLS = 2
"""How far past its cut ground a field's own turns reach."""
SMALL_FIELD_RECORDS = 30
"""Fewer records than half a minute's are strays, or bear a name or crop that was set late."""
YARD_CELLS = 30
"""A place without any grain is a yard up to this size, 1.2 ha. A larger one is a failed crop."""
_JUNCTION_CELLS = 12
"""Where two roads meet, fewer cells than this look broad."""
_ARM_CELLS = 20
"""A single pass of up to 400 m that leaves a field is still that field, however poor."""
_LONE_PASS_CELLS = 60
"""A lone line longer than this, 1.2 km, is a field only if it has a full crop."""
LONE_PASS_RECORDS = 100
"""A lone line with this many readings was cut. Grain trickles for only a minute after a field."""
_LINE_WIDTH_M = 4.0
"""Positions on a road scatter this far across it. Two passes side by side scatter more."""
_MOST_CELLS_OF_A_LINE = 12
"""A diagonal line two cells wide fills at most this many of the 5 by 5 around one of its own."""
_SPARSE_RECORDS_A_CELL = 2.5
"""A log with fewer records a cell is thinned. One pass logged every 5 s leaves about this many."""
_FULL_CROP_RATIO = 2.5
"""A poor part of a field is within this factor of its usual yield. A trickle on the road is not."""
_MOST_PASSES_A_CELL = 7
"""The most passes that fit in a cell, with a header of 3 m. Sparser lines are road travel."""
_LEAST_CUTTING_SHARE = 0.1
"""With a working switch and speed, nearly all of an outing's grain comes while cutting."""


def with_trusted_states(patches: Patches, outing: Indices) -> Patches:
    """Mark travel at road speed, and overrule a header switch or a speed that would cost a harvest.

    Grain that came with the header up or at road speed was cut all the same, if it is nearly all
    of its outing's grain or covers a whole field.
    """
    placed, state = patches.state != State.UNPLACED, patches.state.copy()
    if len(brisk := np.flatnonzero(placed & (patches.speed_m_s > road_speed_m_s(0)))):
        usual_m_s = median(outing, patches.speed_m_s, patches.grain)[brisk]
        usual_m_s, place = np.unique(np.nan_to_num(usual_m_s, nan=USUAL_SPEED_M_S), False, True)
        road_m_s = np.array([road_speed_m_s(each) for each in usual_m_s])[place]
        state[brisk[patches.speed_m_s[brisk] > road_m_s]] = State.FAST
    cutting, grain = state == State.CUTTING, patches.grain
    wrong = total(outing, grain * cutting) < _LEAST_CUTTING_SHARE * total(outing, grain)
    if not (state >= State.EMPTY).any():
        wrong[:] = True
    rows = np.flatnonzero(placed & ~wrong & ~cutting & (grain > patches.records / 2))
    if len(rows) >= YARD_CELLS:
        keys = patches.keys(numbered(patches.year))
        # Grain still flows in the turns beside a field.
        rows = rows[FINE.nearest(keys[rows], keys[cutting], EDGE_CELLS) < 0]
        rows = rows[is_broad(patches[rows], keys[rows])]
        wrong[rows] = distinct(FINE.pieces(keys[rows], 1), keys[rows]) >= YARD_CELLS
    overruled = np.where(grain > 0, State.CUTTING, State.EMPTY)
    return replace(patches, state=np.where(wrong & placed, overruled, state))


def find_areas(patches: Patches, outing: Indices, name: Indices, outlined: Flags) -> Indices:
    """Number the patches, all at working speed, by their area, or -1. Name 0 is no name.

    An outing that is `outlined` has a field in one of the user's polygons besides these patches.
    """
    keys = patches.cell
    cell = numbered(keys)
    # A thinned log shows no passes, so its roads cannot be told by their shape.
    records_in_cell = total(numbered(cell, outing), patches.records)
    sparse = mean(outing, records_in_cell, patches.records) < _SPARSE_RECORDS_A_CELL
    broad = is_broad(patches, keys) & ~sparse

    piece = FINE.pieces(keys[broad], LINK_CELLS)
    least_cells = np.where(total(piece, patches.grain[broad]) > 0, _JUNCTION_CELLS, YARD_CELLS)
    large = distinct(piece, cell[broad]) >= least_cells
    area = np.append(piece[large], -1)[FINE.nearest(keys, keys[broad][large], EDGE_CELLS)]

    outlying = (area < 0) & ((patches.state == State.CUTTING) | broad | sparse)
    if outlying.any():
        area[outlying] = _outlying_areas(
            patches, area, outlying, broad | sparse, outing, name, outlined
        )
    return area


def is_broad(patches: Patches, keys: Keys) -> Flags:
    """Where the cells around a patch do not lie on one line, or are too many for any line."""
    cell = numbered(keys)
    first = first_rows(cell)
    cells = keys[first]
    lon, lat = (mean(cell, values, patches.records)[first] for values in (patches.lon, patches.lat))
    sums = np.zeros((6, len(cells)))
    for _, place in FINE.around(cells, cells, 1):
        x, y = offsets_m(lon[place], lat[place], lon, lat)
        for running, term in zip(sums, (1, x, y, x * x, x * y, y * y), strict=True):
            running += term * (place >= 0)
    broad = _scatter_across_m(*sums[1:] / sums[0]) > _LINE_WIDTH_M
    around = sum(place >= 0 for _, place in FINE.around(cells[~broad], cells, 2))
    broad[~broad] = around > _MOST_CELLS_OF_A_LINE
    return broad[cell]


def scatter_across_m(patches: Patches, group: Indices) -> Floats:
    """For each patch, how far its group's records scatter across their best straight line."""
    first = first_rows(group := numbered(group))[group]
    x, y = offsets_m(patches.lon, patches.lat, patches.lon[first], patches.lat[first])
    moments = (mean(group, term, patches.records) for term in (x, y, x * x, x * y, y * y))
    return _scatter_across_m(*moments)


def _scatter_across_m(x: Floats, y: Floats, xx: Floats, xy: Floats, yy: Floats) -> Floats:
    """The root of the smaller eigenvalue of a covariance, from the means of these products."""
    xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
    return np.sqrt(((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)).clip(0))


def _outlying_areas(
    patches: Patches,
    area: Indices,
    outlying: Flags,
    broad: Flags,
    outing: Indices,
    name: Indices,
    outlined: Flags,
) -> Indices:
    """What looks harvested but lies off every broad area joins one, stands alone, or is road."""
    keys = COARSE.keys(patches.lon, patches.lat)
    piece = COARSE.pieces(keys[outlying], 1)
    beside = np.append(area[area >= 0], -1)[COARSE.nearest(keys[outlying], keys[area >= 0], 1)]
    areas_touched = distinct(piece, beside) - (total(piece, beside < 0) > 0)
    cell = patches.cell
    cells = distinct(piece, cell[outlying])
    grain = total(piece, patches.grain[outlying])
    wide = mean(piece, broad[outlying]) > 0.5
    full = (
        mean(piece, _share_in_full_crop(patches, outing)[outlying], patches.records[outlying]) > 0.6
    )
    # Without a clock, a monitor that holds its last yield on the road shows by its long steps.
    usual_grain = total(outing, patches.grain * ~outlying) / distinct(
        outing, np.where(area < 0, 0, cell)
    )
    full &= grain / cells * _MOST_PASSES_A_CELL > usual_grain[outlying]

    # The largest piece of an outing is a field however small. So is a quarter of an outing, or
    # most of a name in it.
    size = np.where(area >= 0, np.inf, 0)
    size[outlying] = 1 + numbered(grain, total(piece, patches.records[outlying]), -piece)
    largest_of_outing = ((size == greatest(outing, size)) & ~outlined)[outlying]
    named = patches.grain * (name > 0)
    of_name = total(numbered(outing, name), named)[outlying]
    most_of_name = total(numbered(piece, name[outlying]), named[outlying]) > of_name / 2
    much_of_outing = grain >= np.maximum(5, total(outing, patches.grain)[outlying] / 4)
    much_of_outing &= ~outlined[outlying]
    short = cells <= _LONE_PASS_CELLS
    stands_alone = (areas_touched == 0) & (
        (total(piece, largest_of_outing) > 0)
        | ((wide | short) & (grain > 0) & (total(piece, most_of_name | much_of_outing) > 0))
        | (wide & (grain >= SMALL_FIELD_RECORDS))
        | ((short | full) & (cells > 2) & (grain >= LONE_PASS_RECORDS))
    )
    arm = (areas_touched == 1) & (full | (cells <= _ARM_CELLS))
    # A line from one area to another is a road, unless it has both a full crop and a field's name.
    named_pass = full & (mean(piece, name[outlying] > 0) > 0.5)
    joins = (grain > 0) & (areas_touched > 0) & (wide | arm | named_pass)
    own = np.where(stands_alone, area.max() + 1 + piece, -1)
    lon, lat = patches.lon[outlying][joins], patches.lat[outlying][joins]
    own[joins] = fill_from_nearest(beside[joins], lon, lat)
    return own


def _share_in_full_crop(patches: Patches, outing: Indices) -> Floats:
    """The share of a patch's records whose yield is like that of the rest of their outing."""
    usual = total(outing, patches.log_yield * patches.grain) / total(outing, patches.grain).clip(1)
    alike = np.abs(patches.log_yield - usual) < np.log(_FULL_CROP_RATIO)
    return alike * patches.grain / patches.records
