"""Holds records column by column in plain numpy, as every reader makes them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats
from ...record import Record


class Texts(NamedTuple):
    """A column of few distinct values. Work on it is done once per value, not per row."""

    codes: NDArray[np.integer]
    labels: list[Any]

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Texts":
        if isinstance(values, list) and values and values.count(values[0]) == len(values):
            return cls.same(values[0], len(values))
        code_of: dict[Any, int] = defaultdict(count().__next__)
        return cls(np.fromiter(map(code_of.__getitem__, values), np.intp), list(code_of))

    @classmethod
    def of_numbers(cls, values: Floats) -> "Texts":
        distinct, codes = np.unique(values, return_inverse=True)
        return cls(codes, distinct.tolist())

    @classmethod
    def same(cls, label: Any, rows: int) -> "Texts":
        return cls(np.zeros(rows, np.intp), [label])

    def map(self, change: Callable[[Any], Any]) -> "Texts":
        return Texts(self.codes, [change(label) for label in self.labels])

    def numbers(self, value: Callable[[Any], float | None]) -> Floats:
        return np.array(list(map(value, self.labels)), np.float64)[self.codes]

    def values(self) -> list[Any]:
        return np.fromiter(self.labels, object, len(self.labels)).take(self.codes).tolist()

    def equals(self, label: Any) -> NDArray[np.bool_]:
        return np.array([each == label for each in self.labels], bool)[self.codes]

    def used_labels(self) -> list[Any]:
        return [self.labels[code] for code in np.flatnonzero(np.bincount(self.codes))]

    def commonest(self) -> Any:
        counts = Counter(label for label in self.values() if label is not None)
        return max(counts, key=counts.__getitem__, default=None)


Columns = dict[str, Any]
"""Maps fields of `Record` to `Floats` or `Texts`, with NaN or `None` for missing values."""

STATED_FIELDS = ("stated_field", "stated_crop", "cab_field", "shown_field")
"""Columns beside a record's own: the field and the crop that the user stated, the name that was
typed in the cab, and the name that the cab listed."""
TEXT_FIELDS = (
    *("machine", "field", "crop", "basis", "date", "footprint", "cut", "variety", "load"),
    *("log", *STATED_FIELDS),
)
_WHOLE_FIELDS = {
    "header_down": bool,
    "pass_number": int,
    "sequence": int,
    "fix_quality": int,
    "empty_is_measured": bool,
}


def take(columns: Mapping[str, Any], rows: NDArray[np.intp] | slice) -> Columns:
    return {
        name: Texts(c.codes[rows], c.labels) if isinstance(c, Texts) else c[rows]
        for name, c in columns.items()
    }


def joined(runs: Sequence[Columns]) -> Columns:
    """Join runs of records end to end."""
    if len(runs) == 1:
        return runs[0]
    columns: Columns = {}
    for name in dict.fromkeys(name for run in runs for name in run):
        if name in TEXT_FIELDS:
            texts = [run.get(name) or Texts.same(None, len(run["lon"])) for run in runs]
            starts = np.cumsum([0, *(len(part.labels) for part in texts)])
            codes = [part.codes + start for part, start in zip(texts, starts, strict=False)]
            columns[name] = Texts(np.concatenate(codes), [x for part in texts for x in part.labels])
        else:
            parts = [run[name] if name in run else run["lon"] * np.nan for run in runs]
            columns[name] = np.concatenate(parts)
    return columns


def to_records(columns: Columns) -> list[Record]:
    rows, fields = len(columns["lon"]), []
    for name in Record._fields:
        if (column := columns.get(name)) is None:
            fields.append([Record._field_defaults[name]] * rows)
        elif isinstance(column, Texts):
            fields.append(column.values())
        elif (
            column.dtype == np.float64 and name not in _WHOLE_FIELDS and not np.isnan(column).any()
        ):
            fields.append(column.tolist())
        else:
            kind = _WHOLE_FIELDS.get(name, float)
            fields.append([kind(value) if value == value else None for value in column.tolist()])
    # As `Record._make`, without a Python call for each.
    return list(map(tuple.__new__, repeat(Record), zip(*fields, strict=True)))


def finite(values: Floats) -> Floats:
    """Return the values with NaN in place of infinities."""
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def typical(values: Floats) -> float:
    """Return the median of the positive, finite values; NaN when there is none."""
    usable = values[np.isfinite(values) & (values > 0)]
    return float(np.median(usable)) if len(usable) else np.nan
