"""Apply what the user states about some records to a harvest table."""

from typing import Any

import numpy as np
import pandas as pd

from ...stream.arrays import Flags, Indices
from ...stream.crops import crop_name
from ...stream.fields.groups import rows_by
from ...stream.fields.stated import COLUMNS, Restated, full_width_m, restate
from ..model.harvest import numbers
from .columns import files, texts


def with_stated(
    records: pd.DataFrame,
    rows: Flags | Indices | slice,
    name: str | None = None,
    crop: str | None = None,
    width_m: float | None = None,
    assumed_bushel_kg: float | None = None,
) -> pd.DataFrame:
    """A new table in which these rows are of that field and crop, cut with a header of that width.

    The name goes into `stated_field`, and the crop into both `crop` and `stated_crop`. A later
    statement overrules an earlier one. `stream.fields.stated.restate` says how yields change.
    """
    rows = np.arange(len(records))[rows]
    if not len(rows):
        return records
    columns = {}
    if name:
        columns["stated_field"] = _with_text(records, "stated_field", rows, " ".join(name.split()))
    if crop := crop and crop_name(None, crop):
        columns |= {each: _with_text(records, each, rows, crop) for each in ("crop", "stated_crop")}
    if crop or width_m:
        columns |= _restated(records, rows, crop or None, width_m, assumed_bushel_kg)
    return records.assign(**columns)


def _restated(
    records: pd.DataFrame,
    rows: Indices,
    crop: str | None,
    header_m: float | None,
    assumed_bushel_kg: float | None,
) -> dict[str, Any]:
    logged: dict[str, Any] = {name: numbers(records, name) for name in COLUMNS}
    logged["is_dry"], is_wet = ((records["basis"] == each).to_numpy() for each in ("dry", "wet"))
    restated = Restated(*(logged[name].copy() for name in Restated._fields))
    crops, logged_crop = texts(records, "crop")
    machines, machine = texts(records, "machine")
    recording = files(records)[1] * len(machines) + machine
    for own in (rows[places] for places in rows_by(recording[rows])):
        logged_header_m = full_width_m(logged["width_m"][own])
        for part in (own[places] for places in rows_by(logged_crop[own])):
            values = restate(
                {name: logged[name][part] for name in COLUMNS},
                logged["is_dry"][part],
                crops[logged_crop[part[0]]],
                crop=crop,
                header_m=header_m,
                logged_header_m=logged_header_m,
                assumed_bushel_kg=assumed_bushel_kg,
                is_wet=is_wet[part],
            )
            for column, new in zip(restated, values, strict=True):
                column[part] = new
    columns = restated._asdict()
    columns["basis"] = _with_text(records, "basis", np.flatnonzero(columns.pop("is_dry")), "dry")
    if "footprint" in records and header_m:
        # The monitor drew its polygons with the wrong width too.
        redrawn = np.abs(restated.width_m / logged["width_m"] - 1) > 0.01
        columns["footprint"] = records["footprint"].astype(object).where(~redrawn, None)
    return columns


def _with_text(records: pd.DataFrame, column: str, rows: Indices, text: str) -> pd.Categorical:
    known, place = texts(records, column)
    labels = sorted({*known[1:], text})
    codes = np.array([-1, *map(labels.index, known[1:])])[place]
    codes[rows] = labels.index(text)
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=str))
