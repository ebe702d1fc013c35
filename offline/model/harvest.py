"""A harvest: the records of any number of sources in one table, and what is known of each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ...stream.arrays import Floats
from ...stream.inputs.columns.layout import Layout
from ...stream.inputs.columns.table import STATED_FIELDS, Columns, Texts
from ...stream.record import Record

REQUIRED = ("lon", "lat", "yield_kg_ha", "basis")
COLUMNS = ("source", "record", "log", *Record._fields, *STATED_FIELDS)


@dataclass
class SourceInfo:
    """What reading a source showed. `dataclasses.asdict` gives plain JSON values."""

    name: str
    format: str = ""
    rows: int = 0
    """The number of rows in the source, which may have one for each section of the header."""
    records: int = 0
    damaged: int = 0
    """Lines, frames or stretches of bytes that were no record."""
    columns: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """The `column` that each quantity was read from, and its `unit`."""
    notes: list[str] = field(default_factory=list)
    """How the source was read, for whoever looks it up."""
    warnings: list[str] = field(default_factory=list)
    """What the user must be told, since the result may be wrong or incomplete."""
    totals: list[dict[str, Any]] = field(default_factory=list)
    """The monitor's own counters, per task: `task`, `field`, `mass_kg` (wet), `area_ha`, the
    `logged_mass_kg` that its flow adds up to, and its `records` from `first_record` on."""
    loads: list[dict[str, Any]] = field(default_factory=list)
    """The weighed loads that a journal carries."""
    journal_spans: list[dict[str, Any]] = field(default_factory=list)
    """The unbroken runs of record numbers in a journal, from which missing records are found."""
    assumed_bushel_kg: float | None = None
    """The bushel used for volumes of a log that names no crop, by `--crop` or the file's name."""
    used_options: list[str] = field(default_factory=list)
    """The reading options that had a say, or that agree with what the source states."""
    skipped: str | None = None
    """Why a file found in a folder or zip was passed over as no yield log."""

    def learn(self, container: str, layout: Layout) -> None:
        """Take in how a table of the source was read."""
        self.format = f"{layout.maker} {container}" if layout.maker else container
        self.columns |= layout.describe()
        self.assumed_bushel_kg = layout.assumed_bushel_kg or self.assumed_bushel_kg
        self.used_options = sorted({*self.used_options, *layout.used_options})
        self.notes += layout.notes
        self.warnings += layout.warnings


@dataclass(frozen=True)
class Harvest:
    records: pd.DataFrame
    """A harvest table: `source`, `record` (the place there, from 0) and `Record`'s fields.

    Numbers are float64 with NaN, `header_down` too; texts are categorical; `footprint` holds WKB
    or `None`. Of the fields, only `lon`, `lat`, `yield_kg_ha` and `basis` are always there.
    In a journal, `log` names the file that a record was replayed from. `STATED_FIELDS`
    hold what the user or the cab said, apart from what was logged.
    """
    sources: list[SourceInfo]

    def __len__(self) -> int:
        return len(self.records)


def numbers(records: pd.DataFrame, column: str) -> Floats:
    """Return a numeric column, with NaN where the source did not tell."""
    if column not in records:
        return np.full(len(records), np.nan)
    return records[column].to_numpy(dtype=np.float64, na_value=np.nan)


def harvest_table(columns: Columns, source: str, first_record: int = 0) -> pd.DataFrame:
    """Turn record columns into a harvest table, without the columns that tell nothing."""
    rows = len(columns["lon"])
    table: dict[str, Any] = {
        "source": _categorical(Texts.same(source, rows)),
        "record": columns.get("record", np.arange(first_record, first_record + rows)),
    }
    for name in (name for name in COLUMNS if name in columns and name not in table):
        column = columns[name]
        if name == "footprint":
            column = pd.Series(np.array(column.labels, object)[column.codes], dtype=object)
        elif isinstance(column, Texts):
            column = _categorical(column)
        if name in REQUIRED or not (pd.isna(column[:1]).all() and pd.isna(column).all()):
            table[name] = column
    return pd.DataFrame(table, copy=False)


def _categorical(texts: Texts) -> pd.Categorical:
    first = texts.codes[:1]
    used = first if (texts.codes == first).all() else pd.unique(texts.codes)
    labels = sorted({texts.labels[code] for code in used} - {None})
    places = {label: place for place, label in enumerate(labels)}
    kind = np.int8 if len(labels) < 127 else np.int32
    codes = np.array([places.get(label, -1) for label in texts.labels], kind)[texts.codes]
    return pd.Categorical.from_codes(codes, dtype=_categories(*labels), validate=False)


@lru_cache(maxsize=64)
def _categories(*labels: str) -> pd.CategoricalDtype:
    """Cache the types, since batches repeat the same few labels and pandas is slow to index
    them."""
    return pd.CategoricalDtype(pd.Index(labels, dtype=str))


def join_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join harvest tables end to end, indexed from 0, with their texts still categorical."""
    if len(tables) == 1:
        return tables[0].reset_index(drop=True)
    joined: dict[str, Any] = {}
    for name in COLUMNS:
        example = next((table[name] for table in tables if name in table), None)
        if example is None:
            continue
        nothing = example.array[:0]
        parts = [
            table[name].array
            if name in table
            else nothing.take(np.full(len(table), -1), allow_fill=True)
            for table in tables
        ]
        if isinstance(example.dtype, pd.CategoricalDtype):
            joined[name] = pd.api.types.union_categoricals(parts, sort_categories=True)
        else:
            values = np.concatenate([np.asarray(part) for part in parts])
            if values.dtype == object:
                values[pd.isna(values)] = None
                values = pd.Series(values, dtype=object)
            joined[name] = values
    return pd.DataFrame(joined, copy=False)
