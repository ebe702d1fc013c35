"""`field` edits: the records inside a polygon take the name, crop or header that the user gives."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ...stream.arrays import Indices
from ..fields.columns import texts
from ..fields.stated import with_stated
from ..model.harvest import numbers
from .file import Edit

NO_YEAR = 0
"""The harvest year of records that have none. Every edit applies to them."""


def with_field_edits(
    records: pd.DataFrame,
    edits: Sequence[Edit],
    harvest_year: Indices | int = NO_YEAR,
    bushel_kg: Mapping[str, float | None] = {},
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The harvest table under its `field` edits, and by digest how many records each one found.

    `harvest_year` is the year of each record's field, which a clock alone cannot tell. `bushel_kg`
    is the bushel that was assumed in reading each source. Edits of other kinds are passed over.
    """
    found = {}
    for edit in (edit for edit in edits if edit.action == "field"):
        if len(rows := _inside(records, edit, harvest_year)):
            found[edit.digest] = len(rows)
            names, source = texts(records, "source")
            for number in np.unique(source[rows]):
                own, assumed_kg = rows[source[rows] == number], bushel_kg.get(names[number])
                records = with_stated(records, own, **edit.stated, assumed_bushel_kg=assumed_kg)
    return records, found


def _inside(records: pd.DataFrame, edit: Edit, harvest_year: Indices | int) -> Indices:
    import shapely

    lon, lat = numbers(records, "lon"), numbers(records, "lat")
    west, south, east, north = edit.bounds
    near = (lon >= west) & (lon <= east) & (lat >= south) & (lat <= north)
    if edit.year:
        near &= np.isin(harvest_year, (edit.year, NO_YEAR))
    rows = np.flatnonzero(near)
    return rows[shapely.intersects_xy(edit.shape, lon[rows], lat[rows])]
