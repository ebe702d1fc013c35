"""Reads tables with typed columns, such as a layer's attributes or a DataFrame."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import pandas as pd

from ...stream.errors import AmbiguousInputError, InputError
from ...stream.inputs.columns.layout import Layout
from ...stream.inputs.columns.resolver import Context, resolve_layout
from ...stream.inputs.columns.sample import RawColumn
from ...stream.inputs.columns.sections import SectionMerger
from ...stream.inputs.columns.table import Columns, joined
from ...stream.inputs.read_options import ReadOptions
from ..model.harvest import SourceInfo
from .arrow_columns import as_array, parse_column, raw_column, zone_offsets_s

ColumnAt = Callable[[int], Any]
"""Gives the numpy or Arrow array at a place. It is asked only for those of use."""
_SAMPLE_ROWS = 8000


def find_layout(
    names: Sequence[str], column: ColumnAt, options: ReadOptions, context: Context
) -> Layout:
    @cache
    def sample(place: int) -> RawColumn:
        # From the middle, since a log often opens with the road and an empty machine.
        start = max(0, (len(column(place)) - _SAMPLE_ROWS) // 2)
        return raw_column(column(place)[start : start + _SAMPLE_ROWS])

    with suppress(AmbiguousInputError):
        layout = resolve_layout(names, sample, options, context)
        if layout.saw_grain:
            return layout
    # All rows may settle it, and give the medians to quote if not.
    return resolve_layout(names, cache(lambda place: raw_column(column(place))), options, context)


def convert(layout: Layout, column: ColumnAt) -> Columns:
    cells = {quantity: parse_column(column(c.place), c) for quantity, c in layout.columns.items()}
    columns = layout.convert(cells)
    if (
        "time" in cells
        and (offsets_s := zone_offsets_s(column(layout.columns["time"].place))) is not None
    ):
        columns["utc_offset_s"] = offsets_s
    return columns


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with texts for column names, and with a named index as a column."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return frame.set_axis(list(map(str, frame.columns)), axis="columns")


def read_frame(frame: pd.DataFrame, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    """Yield a DataFrame's records. A GeoDataFrame's points are read as well-known text."""
    if frame.empty:
        raise InputError("it holds no records")
    frame = flattened(frame)
    column = cache(lambda place: as_array(frame.iloc[:, place].array))
    layout = find_layout(list(frame), column, options, Context())
    columns = convert(layout, column)
    info.rows += len(frame)
    info.learn("table", layout)
    merger = SectionMerger()
    yield joined(merger.feed(columns) + merger.flush()) if layout.sectioned else columns
