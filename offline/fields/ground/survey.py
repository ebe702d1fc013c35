"""Survey a harvest table, so that its fields can be planned without holding its records."""

import numpy as np
import pandas as pd

from ....stream.arrays import Indices
from ....stream.fields.naming import field_name
from ....stream.fields.survey import COLUMNS, Label, Survey, numbered_by_runs, survey_patches
from ...model.dates import days_since_1970
from ...model.harvest import numbers
from ..columns import files, texts
from .boundaries import Boundaries


def survey(
    records: pd.DataFrame, boundaries: Boundaries | None, harvest_year: Indices | None = None
) -> tuple[Survey, Indices]:
    """The digest of some of a harvest table, and each record's patch in it.

    `harvest_year` has each record's year, or 0, for boundaries that hold in some years only.
    """
    names, name = texts(records, "field")
    words = [texts(records, "source"), files(records), ([*map(field_name, names)], name)]
    others = "crop", "cut", "stated_field", "stated_crop", "cab_field", "shown_field"
    words += [texts(records, column) for column in others]
    label, first = numbered_by_runs([place for _, place in words])
    labels = [Label(*(values[place[row]] for values, place in words)) for row in first]

    columns = {name: numbers(records, name) for name in COLUMNS}
    dates, date = texts(records, "date")
    year = np.array([float(text) if text.isdecimal() else np.nan for text in dates])[date]
    boundary = np.full(len(records), -1)
    if boundaries:
        boundary = boundaries.holding(columns["lon"], columns["lat"], harvest_year)
    patches, patch = survey_patches(columns, label, days_since_1970(dates)[date], year, boundary)
    return Survey(labels, patches), patch
