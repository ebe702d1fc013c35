"""Split a harvested area into fields: by crop, by cut, and by the names that can be trusted."""

import numpy as np

from ..arrays import Flags, Indices
from .areas import LINK_CELLS, SMALL_FIELD_RECORDS, is_broad, scatter_across_m
from .groups import connected, distinct, first_rows, greatest, mean, numbered, total
from .lattice import COARSE, FINE, fill_from_nearest
from .survey import Patches

MISLABELLED_SHARE = 0.02
"""A few records count as mislabelled only beside many more. In a tiny file they are a field."""
_INTERMIXED_SHARE = 0.8
"""Parts with this share of their cells in common are one field. Two fields share only an edge."""
_STRIP_SCATTER_M = 17.0
"""A solid strip that scatters more is 60 m wide, and so does not lie along others throughout."""
_LEFT_OVER_SHARE = 0.3
"""An operator corrects the last field's name before this share of the next one is cut."""


def crops_by_ground(
    patches: Patches, season: Indices, crop: Indices, stated: Flags | bool = False
) -> Indices:
    """A missing crop (0), or the last field's on a few records, becomes that of the neighbours."""
    grain = total(numbered(season, crop), patches.grain)
    mislabelled = grain < np.minimum(
        SMALL_FIELD_RECORDS, MISLABELLED_SHARE * greatest(season, grain)
    )
    return fill_from_nearest(
        np.where((mislabelled & np.logical_not(stated)) | (crop == 0), -1, crop),
        patches.lon,
        patches.lat,
        season,
    )


def cuts_by_ground(patches: Patches, season: Indices, cut: Indices) -> Indices:
    """Keep the cuts that go over the same ground. Those side by side are one harvest, and get 0."""
    if not cut.any():
        return cut
    cut = crops_by_ground(patches, season, cut).clip(0)
    cut_again = distinct(numbered(patches.keys(season)), cut) > 1
    return np.where(mean(season, cut_again, patches.records) > 0.5, cut, 0)


def fields_by_name(
    patches: Patches,
    area: Indices,
    harvest: Indices,
    kind: Indices,
    outing: Indices,
    name: Indices,
    typed: Flags,
) -> Indices:
    """Number the patches by field. Name 0 is no name: such patches go with the nearest named ones.

    A `harvest` is one season, crop and cut of one area. Its `kind` is the same in every area.
    A name that was `typed` in the cab is never taken for a load's.
    """
    piece, named = _pieces(patches, area, harvest), name > 0
    part = np.full(len(patches), -1)
    if named.any():
        part[named] = _trusted_parts(
            patches[named], *(each[named] for each in (piece, outing, name)), typed=typed[named]
        )
    parted = total(piece, part >= 0) > 0
    lon, lat = patches.lon[parted], patches.lat[parted]
    part[parted] = fill_from_nearest(part[parted], lon, lat, piece[parted])
    return _joined_across_gaps(patches, numbered(piece, part), area, kind, name)


def _pieces(patches: Patches, area: Indices, harvest: Indices) -> Indices:
    """Number the connected pieces of each harvest, such as two of wheat with barley between."""
    shared = total(harvest) < total(area)
    lon, lat, among = patches.lon[shared], patches.lat[shared], harvest[shared]
    found = FINE.pieces(patches.keys(harvest)[shared], LINK_CELLS)
    # A scrap that lies apart, such as a corner cut last, goes with the nearest piece.
    found[total(found, patches.grain[shared]) < 3 * SMALL_FIELD_RECORDS] = -1
    piece = np.zeros_like(harvest)
    piece[shared] = fill_from_nearest(found, lon, lat, among)
    return numbered(harvest, piece)


def _trusted_parts(
    patches: Patches, piece: Indices, outing: Indices, name: Indices, typed: Flags
) -> Indices:
    """Number the named patches by field, with -1 where the name is not that of a field."""
    part = COARSE.pieces(COARSE.keys(patches.lon, patches.lat, numbered(piece, name)), 1)
    if (shared := distinct(piece, part) > 1).any():
        grain = total(part, patches.grain)
        elsewhere = grain < greatest(numbered(outing, name, patches.year), grain)
        found = _rival_parts(
            patches[shared], piece[shared], part[shared], elsewhere[shared], typed[shared]
        )
        part[shared] = np.where(found < 0, -1, found + part.max() + 1)
    return part


def _rival_parts(
    patches: Patches, piece: Indices, part: Indices, mostly_elsewhere: Flags, typed: Flags
) -> Indices:
    """Keep those of a piece's several named parts that are fields, and give the others -1."""
    lon, lat, keys = patches.lon, patches.lat, patches.keys(piece)
    # Names that alternate pass by pass are those of loads or of machines, all in one field.
    typed = total(part, typed) > 0
    intermixed = _intermixed(patches, piece, part) & ~typed
    part[intermixed] = part.max() + 1 + FINE.pieces(keys[intermixed], 1)

    # A headland that was cut before the name was set lies around the rest.
    middle = FINE.keys(mean(part, lon), mean(part, lat), piece)
    hollow = np.isin(middle, keys) & (total(part, keys == middle) == 0)
    headland = hollow & (mean(part, _meets_another(patches, piece, part, 1)) > 0.5)

    grain = total(part, patches.grain)
    share = grain / total(piece, patches.grain).clip(1)
    left_over = mostly_elsewhere & (share < _LEFT_OVER_SHARE)
    mislabelled = (grain < SMALL_FIELD_RECORDS) & (share < MISLABELLED_SHARE)
    of_loads = (_intermixed(patches, piece, part) | headland) & ~typed
    return np.where(of_loads | left_over | mislabelled, -1, part)


def _intermixed(patches: Patches, piece: Indices, part: Indices) -> Flags:
    """The parts that lie among others, or run along another as one pass or as several strips."""
    among, along = (
        mean(part, _meets_another(patches, piece, part, reach)) > _INTERMIXED_SHARE
        for reach in (0, 1)
    )
    narrow = mean(part, is_broad(patches, patches.keys(part))) < 0.5
    return among | (along & (narrow | (scatter_across_m(patches, part) > _STRIP_SCATTER_M)))


def _meets_another(patches: Patches, piece: Indices, part: Indices, reach: int) -> Flags:
    """Where a patch has another part within `reach` cells."""
    cells, cell = np.unique(patches.keys(piece), return_inverse=True)
    only_part = np.zeros(len(cells), dtype=np.intp)
    only_part[cell] = part
    only_part[cell[only_part[cell] != part]] = -1
    meets = only_part < 0
    for _, place in FINE.around(cells, cells, reach):
        meets |= (place >= 0) & (only_part[place] != only_part)
    return meets[cell]


def _joined_across_gaps(
    patches: Patches, part: Indices, area: Indices, kind: Indices, name: Indices
) -> Indices:
    """Join the parts whose name goes on across a lane or a stream."""
    own_name = (name > 0) & (
        total(numbered(part, name), patches.grain) > total(part, patches.grain) / 2
    )
    lon, lat, among = patches.lon[own_name], patches.lat[own_name], part[own_name]
    near = COARSE.pieces(COARSE.keys(lon, lat, numbered(kind, name)[own_name]), 1)
    first = first_rows(near)[near]
    across = area[own_name] != area[own_name][first]
    return connected(part.max() + 1, among[across], among[first][across])[part]
