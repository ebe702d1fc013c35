"""The plots: the units of a trial. Each gives one mean yield, however many records it holds."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from ...stream.arrays import Flags, Floats, Indices
from ...stream.corrections.gains.levelling import NIGHT_S
from ..fields.groups import connected, rows_by
from ..model.cleaned import CleanedField
from ..model.field import Field
from .assignment import LEAD_IN_M, LEAD_OUT_M, TrialRecords, Vectors
from .design import Design

MIN_RECORDS = 4
_LEAST_SHARE = 0.05
"""Of the second largest plot's records. A smaller plot is a sliver, and not of the usual size."""
_OVERSIZE = 2.5
"""A plot this many times the usual size is the ground around the trial, or many plots joined."""
_MAX_CELLS = 2_000_000


class Plots(NamedTuple):
    """One entry for each plot."""

    rows: list[Indices]
    """Its records, as rows of the field."""
    places_m: list[Vectors]
    """Their positions, as in `TrialRecords`."""
    values: Indices
    """A column for each factor, with the place of the plot's value."""
    patches: Indices
    """A column for each factor. Plots that adjoin and have the same value share a number."""
    yield_kg_ha: Floats
    machine_shares: Floats
    sensor_shares: Floats
    """The share of its records that each machine cut, and each machine on each day."""


def find_plots(cleaned: CleanedField, records: TrialRecords, design: Design) -> Plots | None:
    """A plot is a polygon of the design or, in a log, a connected patch of one treatment.

    Polygons of one treatment that the combine cut end to end are one strip. Ground that surrounds
    the trial counts only between the plots, and is cut into plots of their size. `None` if no plot
    holds enough records.
    """
    if records.usable.any():
        records = records.only(records.usable & ~_is_surround(records))
    if not records.usable.any():
        return None
    plot = _strips(records) if design.is_drawn else _patches(records, records.treatment)
    size_m = _usual_size_m(records, plot)
    tiles = (tile for own in rows_by(plot) for tile in _tiles(own, records, size_m))
    members = [tile for tile in tiles if len(tile) >= MIN_RECORDS]
    if not members:
        return None
    first = [own[0] for own in members]
    values = design.combinations[records.treatment]
    rows, field = [records.row[own] for own in members], cleaned.field
    # A record stands for the ground driven, and a slow machine logs more of them.
    speed_m_s = field.numbers("speed_m_s")
    weight = speed_m_s if (speed_m_s[records.row] > 0).all() else np.ones(len(speed_m_s))
    machine, day = field.machines[0], _days(field)
    return Plots(
        rows,
        [records.place_m[own] for own in members],
        values[first],
        np.column_stack([_patches(records, column)[first] for column in values.T]),
        np.array([np.average(cleaned.yield_kg_ha[own], weights=weight[own]) for own in rows]),
        _shares(machine, rows),
        _shares(pd.factorize(machine * (day.max() + 1) + day)[0], rows),
    )


def _patches(records: TrialRecords, kind: Indices) -> Indices:
    """Numbers the connected patches of one kind. Gaps in the log belong to the nearest record."""
    places_m = np.array([records.place_m.real, records.place_m.imag])
    cell_m = max(records.width_m / 3, np.sqrt(np.ptp(places_m, axis=1).prod() / _MAX_CELLS), 1.0)
    cells = tuple(((places_m - places_m.min(axis=1, keepdims=True)) // cell_m).astype(np.intp))
    image = np.full(np.max(cells, axis=1) + 1, -1)
    image[cells] = kind
    nearest = ndimage.distance_transform_edt(image < 0, return_distances=False, return_indices=True)
    image, patch = image[tuple(nearest)], np.zeros(len(kind), np.intp)
    for each in np.unique(kind):
        patch[kind == each] = ndimage.label(image == each)[0][cells][kind == each]
    return pd.factorize(patch * (kind.max() + 1) + kind)[0]


def _strips(records: TrialRecords) -> Indices:
    """Numbers the polygons, joining those of one treatment that follow each other along a pass."""
    shape = pd.factorize(records.shape)[0]
    start_m, end_m = pd.Series(records.place_m.real).groupby(shape).agg(["min", "max"]).to_numpy().T
    joins = (np.diff(records.treatment) == 0) & (np.abs(np.diff(records.place_m)) < LEAD_IN_M)
    before, after = shape[:-1][joins], shape[1:][joins]
    # A pass may also wander between two polygons that lie side by side.
    abreast_m = np.minimum(end_m[before], end_m[after]) - np.maximum(
        start_m[before], start_m[after]
    )
    end_to_end = abreast_m < LEAD_IN_M
    return connected(len(start_m), before[end_to_end], after[end_to_end])[shape]


def _size_m(places_m: Vectors, width_m: float) -> Floats:
    """The length and width of the ground that these records stand for."""
    return np.array(
        [np.ptp(places_m.real) + LEAD_IN_M + LEAD_OUT_M, np.ptp(places_m.imag) + width_m]
    )


def _usual_size_m(records: TrialRecords, plot: Indices) -> Floats:
    least = _LEAST_SHARE * np.sort(np.bincount(plot))[-2:][0]
    plots = (records.place_m[own] for own in rows_by(plot) if len(own) >= least)
    return np.quantile([_size_m(own, records.width_m) for own in plots], 0.5, 0, method="lower")


def _is_surround(records: TrialRecords) -> Flags:
    """The records of a border's or a whole field's treatment that lie outside the others' plots.

    Edges and headlands yield less, and would be charged to the one treatment that covers them.
    """
    patch = _patches(records, records.treatment)
    largest, size_m = patch == np.bincount(patch).argmax(), _usual_size_m(records, patch)
    others = records.treatment != records.treatment[largest][0]
    oversize = _size_m(records.place_m[largest], records.width_m) >= _OVERSIZE * size_m
    is_broad = np.ptp(records.place_m[largest].imag) > np.ptp(records.place_m.imag) / 2
    if not (oversize.any() and is_broad and others.any()):
        return np.zeros(len(patch), bool)
    others_m = records.place_m[others]
    usual = np.median(np.unique_counts(records.treatment[others]).counts)
    # If too little of that treatment lies between the others, a plot's width on each side counts.
    for margin_m in (records.width_m / 2, size_m[1] + records.width_m / 2):
        around_m = np.concatenate([others_m + 1j * margin_m, others_m - 1j * margin_m])
        hull = shapely.convex_hull(shapely.linestrings(around_m.real, around_m.imag))
        outside = ~others & ~shapely.intersects_xy(hull, records.place_m.real, records.place_m.imag)
        if (~others & ~outside).sum() >= 0.75 * usual:
            break
    return outside


def _tiles(own: Indices, records: TrialRecords, size_m: Floats) -> list[Indices]:
    """A plot's records: whole or, if it is oversize, in tiles of about the usual size."""
    places_m, tile = records.place_m[own], np.zeros(len(own), np.intp)
    ratios = _size_m(places_m, records.width_m) / size_m
    for metres, ratio in zip((places_m.real, places_m.imag), ratios, strict=True):
        if ratio >= _OVERSIZE:
            tile = tile * round(ratio) + pd.cut(metres, round(ratio), labels=False)
    return [own[rows] for rows in rows_by(tile)]


def _days(field: Field) -> Indices:
    """Numbers the days of work: by the pauses in the clock, or else by the logged date."""
    time_s = field.numbers("time_s")
    moments_s = np.sort(time_s[np.isfinite(time_s)])
    days = np.searchsorted(moments_s[1:][np.diff(moments_s) > NIGHT_S], time_s, side="right")
    if "date" in field.records:
        dated = days.max() + 2 + pd.factorize(field.records["date"])[0]
        return np.where(np.isfinite(time_s), days, dated)
    return days


def _shares(group: Indices, rows: list[Indices]) -> Floats:
    count = group.max() + 1
    shares = [np.bincount(group[own], minlength=count) / len(own) for own in rows]
    return np.reshape(shares, (-1, count))
