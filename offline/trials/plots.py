"""The plots are the units of a trial. Each gives one mean yield, however many records it holds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage
from scipy.linalg import block_diag

from ...stream.arrays import Flags, Floats, Indices
from ...stream.corrections.gains.levelling import NIGHT_S
from ...stream.fields.groups import connected, numbered, rows_by
from ..model.cleaned import CleanedField
from ..model.field import Field
from .assignment import LEAD_IN_M, LEAD_OUT_M, TrialRecords, Vectors
from .design import Design
from .whole_plots import whole_plots

MIN_RECORDS = 4
_LEAST_SHARE = 0.05
"""A plot with less than this share of the second largest plot's records is a sliver."""
_OVERSIZE = 2.5
"""A plot this many times the usual size is the ground around the trial, or many plots joined."""
_MAX_CELLS = 2_000_000
_LEAST_SHARE_RANGE = 0.2
"""A sensor whose share of every plot is about the same cannot favour any, and needs no term."""


class Plots(NamedTuple):
    """Each member has one entry, or one row, for each plot."""

    rows: list[Indices]
    """The plot's records, as rows of its field's table."""
    places_m: list[Vectors]
    """The positions of those records, as in `TrialRecords`."""
    values: Indices
    """A column for each factor, with the index of the plot's value."""
    whole_plots: Indices
    """A column for each factor. Where factors cross, the pieces of one strip share a number."""
    patches: Indices
    """A column for each factor. Plots that adjoin and have the same value share a number."""
    yield_kg_ha: Floats
    field_shares: Floats
    machine_shares: Floats
    sensor_shares: Floats
    """The shares of the plot's records by field, by machine, and by each machine's day."""
    expected_kg_ha: Floats
    """How far above its field's mean the earlier harvests put the plot. Zero without them."""


def pooled(parts: Sequence[Plots]) -> Plots:
    """Join the plots of several fields. Each field keeps its own level, machines and patches."""

    def numbered_on(numbers: list[Indices]) -> Indices:
        firsts = np.cumsum([0, *(own.max() + 1 for own in numbers)])
        return np.vstack([own + first for own, first in zip(numbers, firsts, strict=False)])

    return Plots(
        [own for part in parts for own in part.rows],
        [own for part in parts for own in part.places_m],
        np.vstack([part.values for part in parts]),
        numbered_on([part.whole_plots for part in parts]),
        numbered_on([part.patches for part in parts]),
        np.concatenate([part.yield_kg_ha for part in parts]),
        block_diag(*(part.field_shares for part in parts)),
        block_diag(*(part.machine_shares for part in parts)),
        block_diag(*(part.sensor_shares for part in parts)),
        np.concatenate([part.expected_kg_ha for part in parts]),
    )


def find_plots(cleaned: CleanedField, records: TrialRecords, design: Design) -> Plots | None:
    """Find the plots: polygons of the design or, in a log, connected patches of one treatment.

    Polygons of one treatment that the combine cut end to end are one strip. Ground that surrounds
    the trial counts only between the plots, and is cut into plots of their size. Returns `None` if
    no plot holds enough records.
    """
    if records.usable.any():
        records = records.only(records.usable & ~_is_surround(records))
    if not records.usable.any():
        return None
    sizes = [layer.combinations for layer in design.layers]
    by_layer = [
        _layer_plots(records, number, design.layers[number].is_drawn, treatment)
        for number, treatment in enumerate(np.unravel_index(records.treatment, sizes))
    ]
    members = [own for own in rows_by(numbered(*by_layer)) if len(own) >= MIN_RECORDS]
    if not members:
        return None
    first = [own[0] for own in members]
    values = design.values_of(records.treatment)
    own_values = np.hsplit(values, np.cumsum([len(layer.sizes) for layer in design.layers])[:-1])
    wholes = [whole_plots(records, n, by_layer[n], own) for n, own in enumerate(own_values)]
    rows, field = [records.row[own] for own in members], cleaned.field
    # A record stands for the ground driven, and a slow machine logs more of them.
    speed_m_s = field.numbers("speed_m_s")
    weight = speed_m_s if (speed_m_s[records.row] > 0).all() else np.ones(len(speed_m_s))
    machine, day = field.machines[0], _days(field)
    return Plots(
        rows,
        [records.place_m[own] for own in members],
        values[first],
        np.hstack(wholes)[first],
        np.column_stack([_patches(records, column)[first] for column in values.T]),
        np.array([np.average(cleaned.yield_kg_ha[own], weights=weight[own]) for own in rows]),
        np.ones((len(rows), 1)),
        _shares(machine, rows),
        _shares(pd.factorize(machine * (day.max() + 1) + day)[0], rows),
        np.zeros(len(rows)),
    )


def _layer_plots(records: TrialRecords, layer: int, is_drawn: bool, treatment: Indices) -> Indices:
    """Number the plots of one layer, as if there were no other."""
    plot = _strips(records, layer) if is_drawn else _patches(records, treatment)
    size_m = _usual_size_m(records, plot)
    tiles = [tile for own in rows_by(plot) for tile in _tiles(own, records, size_m)]
    for number, own in enumerate(tiles):
        plot[own] = number
    return plot


def _patches(records: TrialRecords, kind: Indices) -> Indices:
    """Number the connected patches of one kind, bridging the gaps in the log."""
    places_m = np.array([records.place_m.real, records.place_m.imag])
    cell_m = max(records.width_m / 3, np.sqrt(np.ptp(places_m, axis=1).prod() / _MAX_CELLS), 1.0)
    cells = tuple(((places_m - places_m.min(axis=1, keepdims=True)) // cell_m).astype(np.intp))
    image = np.full(np.max(cells, axis=1) + 1, -1)
    image[cells] = kind
    image = _bridged(image)
    nearest = ndimage.distance_transform_edt(image < 0, return_distances=False, return_indices=True)
    image, patch = image[tuple(nearest)], np.zeros(len(kind), np.intp)
    for each in np.unique(kind):
        patch[kind == each] = ndimage.label(image == each)[0][cells][kind == each]
    return pd.factorize(patch * (kind.max() + 1) + kind)[0]


def _bridged(image: Indices) -> Indices:
    """Fill each gap along a pass that has the same kind at both ends. Passes run down the columns.

    Otherwise the passes on either side would meet in the gap, and cut the strip in two.
    """
    wide = image.copy()  # A header is three cells wide.
    np.copyto(wide[:, 1:], image[:, :-1], where=wide[:, 1:] < 0)
    np.copyto(wide[:, :-1], image[:, 1:], where=wide[:, :-1] < 0)
    row, column = np.ogrid[: len(image), : image.shape[1]]
    before = np.maximum.accumulate(np.where(wide >= 0, row, 0))
    after = np.minimum.accumulate(np.where(wide >= 0, row, len(image) - 1)[::-1])[::-1]
    is_on_pass = (image[before, column] >= 0) | (image[after, column] >= 0)
    is_gap = (wide < 0) & is_on_pass & (wide[before, column] == wide[after, column])
    return np.where(is_gap, wide[before, column], wide)


def _strips(records: TrialRecords, layer: int) -> Indices:
    """Number the polygons, joining those of one treatment that follow each other along a pass."""
    shape = pd.factorize(records.shape[:, layer])[0]
    start_m, end_m = pd.Series(records.place_m.real).groupby(shape).agg(["min", "max"]).to_numpy().T
    joins = np.diff(records.stretch[:, layer]) == 0
    before, after = shape[:-1][joins], shape[1:][joins]
    # A pass may also wander between two polygons that lie side by side.
    abreast_m = np.minimum(end_m[before], end_m[after]) - np.maximum(
        start_m[before], start_m[after]
    )
    end_to_end = abreast_m < LEAD_IN_M
    return connected(len(start_m), before[end_to_end], after[end_to_end])[shape]


def _size_m(places_m: Vectors, width_m: float) -> Floats:
    """Return the length and width of the ground that these records stand for."""
    return np.array(
        [np.ptp(places_m.real) + LEAD_IN_M + LEAD_OUT_M, np.ptp(places_m.imag) + width_m]
    )


def _usual_size_m(records: TrialRecords, plot: Indices) -> Floats:
    least = _LEAST_SHARE * np.sort(np.bincount(plot))[-2:][0]
    plots = (records.place_m[own] for own in rows_by(plot) if len(own) >= least)
    return np.quantile([_size_m(own, records.width_m) for own in plots], 0.5, 0, method="lower")


def _is_surround(records: TrialRecords) -> Flags:
    """Mark the records of a border's or whole field's treatment that lie outside the other plots.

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
    """Return a plot's records whole or, if it is oversize, in tiles of about the usual size."""
    places_m, tile = records.place_m[own], np.zeros(len(own), np.intp)
    ratios = _size_m(places_m, records.width_m) / size_m
    for metres, ratio in zip((places_m.real, places_m.imag), ratios, strict=True):
        if ratio >= _OVERSIZE:
            tile = tile * round(ratio) + pd.cut(metres, round(ratio), labels=False)
    return [own[rows] for rows in rows_by(tile)]


def _days(field: Field) -> Indices:
    """Number the days of work: by the pauses in the clock, or else by the logged date."""
    time_s = field.numbers("time_s")
    moments_s = np.sort(time_s[np.isfinite(time_s)])
    days = np.searchsorted(moments_s[1:][np.diff(moments_s) > NIGHT_S], time_s, side="right")
    if "date" in field.records:
        dated = days.max() + 2 + pd.factorize(field.records["date"])[0]
        return np.where(np.isfinite(time_s), days, dated)
    return days


def _shares(group: Indices, rows: list[Indices]) -> Floats:
    count = group.max() + 1
    shares = np.array([np.bincount(group[own], minlength=count) / len(own) for own in rows])
    return shares[:, np.ptp(shares, axis=0) >= _LEAST_SHARE_RANGE]
