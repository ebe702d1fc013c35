"""A field's totals split by a logged column, such as the variety, into parts that add up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...stream.arrays import Flags, Floats, Indices
from ...stream.grid import PIXEL_M
from ...stream.reasons import Reason
from ..model.cleaned import CleanedField
from ..model.field import Field
from ..model.grid import YieldMap

_MOST_CELLS_PER_SIDE = 5
"""A pixel is shared among its records in cells of 2 m, narrower than any header."""
_MOST_CELLS = 2_000_000
"""Larger fields get coarser cells, which bounds the time and the memory."""


class Part(NamedTuple):
    label: str | None
    """`None` for the remainder, which has no label."""
    area_ha: float
    mean_kg_ha: float | None
    mass_kg: float | None
    moisture_pct: float | None
    protein_pct: float | None


class Mapped(NamedTuple):
    """What splitting needs of a cleaned field, whether it was just cleaned or read back."""

    field: Field
    yield_kg_ha: Floats
    kept: Flags
    map: YieldMap
    area_ha: float
    mass_kg: float | None


def parts_of_field(cleaned: CleanedField, column: str) -> list[Part]:
    """Split a cleaned field by one of its records' columns. See `parts_by_column`."""
    kept = cleaned.reasons == Reason.KEPT
    mapped = Mapped(
        cleaned.field, cleaned.yield_kg_ha, kept, cleaned.map, cleaned.area_ha, cleaned.mass_kg
    )
    return parts_by_column(mapped, column)


def parts_by_column(mapped: Mapped, column: str) -> list[Part]:
    """Give one part for each value of a column, in their order, and the remainder last.

    Cut ground belongs to the nearest record. A part's yield is that of its kept records, since the
    map blurs narrow strips of two varieties into each other.
    """
    field, kept = mapped.field, mapped.kept
    values = field.records.get(column, pd.Series(np.nan, field.records.index))
    codes, found = pd.factorize(values, sort=True)
    labels = [label_text(each) for each in found]
    part = np.where(codes < 0, len(labels), codes)
    cutting = kept | (field.set_aside == Reason.KEPT) & (field.raw_kg_ha > 0)
    if kept.any() and np.ptp(part[cutting]):
        area, map_mass = _nearest_ground(mapped, np.flatnonzero(cutting))
    else:
        area = map_mass = cutting.astype(float)

    def total(per_record: Floats) -> Floats:
        return np.bincount(part, per_record, len(labels) + 1).astype(float)

    kept_area, kept_mass = total(area * kept), total(np.where(kept, area * mapped.yield_kg_ha, 0))
    # A part whose records were all removed has only the map to go by.
    mass = np.divide(kept_mass * total(area), kept_area, total(map_mass), where=kept_area > 0)
    return adding_up(mapped, labels, part, total(area), mass)


def adding_up(
    mapped: Mapped, labels: Sequence[str], part: Indices, area: Floats, mass: Floats
) -> list[Part]:
    """Share the field's area and mass in proportion to `area` and `mass`.

    Both have an entry for each label and one more for the remainder. `part` is each record's place
    among those. Parts without ground are left out.
    """
    if not mapped.mass_kg or not mass.sum() > 0:
        mean_kg_ha = None if mapped.mass_kg is None else 0.0
        return [Part(None, mapped.area_ha, mean_kg_ha, mapped.mass_kg, None, None)]
    area_ha, mass_kg = mapped.area_ha * area / area.sum(), mapped.mass_kg * mass / mass.sum()
    moisture, protein = (
        _grain_means(mapped, column, part, len(area)) for column in ("moisture_pct", "protein_pct")
    )
    rows = zip([*labels, None], area_ha.tolist(), mass_kg.tolist(), moisture, protein, strict=True)
    return [Part(label, ha, kg / ha, kg, *contents) for label, ha, kg, *contents in rows if ha > 0]


def label_text(value: object) -> str:
    """A value as a part's label, with 3.0 written as 3."""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def _nearest_ground(mapped: Mapped, records: Indices) -> tuple[Floats, Floats]:
    """For each record, the cut area nearest to it and the map's mass there, in arbitrary units."""
    from scipy.ndimage import distance_transform_edt

    made, field, grid = mapped.map, mapped.field, mapped.map.grid
    side = int(np.clip(np.sqrt(_MOST_CELLS / grid.size), 1, _MOST_CELLS_PER_SIDE))
    owner = np.full((grid.rows * side, grid.columns * side), -1)
    offsets_m = grid.north_m - field.y_m[records], field.x_m[records] - grid.west_m
    row, column = (
        (offset_m * side / PIXEL_M).astype(np.intp).clip(0, size - 1)
        for offset_m, size in zip(offsets_m, owner.shape, strict=True)
    )
    owner[row, column] = records
    nearest = distance_transform_edt(owner < 0, return_distances=False, return_indices=True)
    owner = owner[tuple(nearest)].ravel()

    def by_record(raster: Floats) -> Floats:
        cells = raster.repeat(side, axis=0).repeat(side, axis=1)
        return np.bincount(owner, cells.ravel(), len(field.x_m)).astype(float)

    return by_record(made.cut_share), by_record(made.cut_share * map_yields(made))


def map_yields(made: YieldMap) -> Floats:
    """The map's yields, with their mean in the pixels that have none."""
    known = np.isfinite(made.yield_kg_ha)
    return np.where(known, made.yield_kg_ha, made.yield_kg_ha[known].mean() if known.any() else 0)


def _grain_means(mapped: Mapped, column: str, part: Indices, count: int) -> list[float | None]:
    """Each part's mean percentage, weighted by yield. A sensor that is off logs 0."""
    pct = mapped.field.numbers(column)
    sensed = mapped.kept & (pct > 0) & (pct < 100) & (mapped.yield_kg_ha > 0)
    weight = mapped.yield_kg_ha[sensed]
    sums, weights = (np.bincount(part[sensed], w, count) for w in (weight * pct[sensed], weight))
    return [round(float(s / w), 2) if w else None for s, w in zip(sums, weights, strict=True)]
