"""Finds how a column's cells are written, from a sample of them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...limits import DAY_S
from . import cells, times
from .layout import Column
from .names import Match
from .table import Texts, typical
from .units import POSSIBLE, Unit, find_units, in_inner_unit, is_possible

_TEXT_QUANTITIES = (
    *("machine", "serial", "dataset", "field", "crop", "product", "basis", "cut"),
    *("variety", "load"),
)
RawColumn = Floats | Sequence[str]
"""A column as a source holds it: numbers (a time as Unix seconds), or text."""
ENOUGH_ROWS = 100
"""With fewer rows, a column is believed to be what its name says."""
_WORD_PARSERS = {"header": cells.state, "east_west": cells.side, "north_south": cells.side}


class ColumnSample(NamedTuple):
    match: Match
    parse: cells.Parser | None
    values: Any
    """`Texts`, or `Floats` in the source's own unit."""
    warning: str = ""

    def column(self, unit: Unit | None = None) -> Column:
        return Column(self.match.place, self.match.name, self.parse, unit or self.match.unit)

    def in_units(self, units: Sequence[Unit]) -> "ColumnSample":
        return self._replace(match=self.match.in_units(units))

    def seconds(self) -> Floats:
        return in_inner_unit(self.values, self.match.unit)

    def true_quantity(self) -> str:
        """Return what it holds: exports often put a date under `Time`, or a time under `Date`."""
        if self.match.quantity not in ("time", "date"):
            return self.match.quantity
        seconds = self.seconds()[np.isfinite(self.values)]
        if len(seconds) < 2 or np.median(seconds) <= DAY_S:
            return self.match.quantity
        # A spreadsheet that saved only the minutes has left too little to order the rows by.
        coarse = len(np.unique(seconds)) * 10 < len(seconds) and not (seconds % 60).any()
        return "date" if coarse or not (seconds % DAY_S).any() else "time"


def parsed(column: RawColumn, parse: cells.Parser | None) -> Any:
    """Parse a whole column into `Texts` or `Floats`, with NaN for what cannot be read."""
    if isinstance(column, np.ndarray):
        return column if parse else Texts.of_numbers(column).map("{:.15g}".format)
    if parse and cells.or_nan(parse, "1.500") == 1.5:
        with suppress(ValueError):  # Ten times as fast, where all cells are plain numbers.
            return np.array(column, np.float64)
    return Texts.of(column).numbers(partial(cells.or_nan, parse)) if parse else Texts.of(column)


def usual_decimal(columns: Iterable[Sequence[str]], otherwise: str = ".") -> str:
    marks = Counter(cells.decimal_mark(cell) for column in columns for cell in {*_some(column, 20)})
    return max((otherwise, ".", ","), key=lambda mark: marks[mark])


def _some(column: Sequence[str], count: int = 40) -> Sequence[str]:
    return column[:: 1 + len(column) // count]


def sample_column(
    match: Match, column: RawColumn, decimal: str, orders: Sequence[str]
) -> ColumnSample | None:
    """Choose a column's parser, or return `None` if most cells are not what its name promises.

    `decimal` is the other columns' decimal mark, and `orders` the date orders, likeliest first.
    """
    quantity = match.quantity
    if quantity in _TEXT_QUANTITIES:
        return ColumnSample(match, None, parsed(column, None))
    if isinstance(column, np.ndarray):
        return _with_time_unit(ColumnSample(match, cells.number, column))
    filled = [cell for cell in _some(column) if not cells.is_blank(cell)]
    is_time = quantity in ("time", "date")
    if filled and not is_time:
        match = match.in_units(find_units(quantity, cells.split_unit(filled[0])))
    unit = match.units[0].name if match.stated else ""
    mark = _decimal_mark(match, filled, decimal)
    parse = partial(cells.number, decimal=mark, quantity=quantity, unit=unit)
    parse = _WORD_PARSERS.get(quantity, parse)
    if _share_read(filled, parse) > 0.5 and (filled or not is_time):
        return _with_time_unit(ColumnSample(match, parse, parsed(column, parse)))
    if is_time and _share_read(filled, times.iso_time) > 0.9:
        parse = times.iso_time if filled else times.any_time
        return ColumnSample(match._replace(units=()), parse, parsed(column, parse))
    return _written_times(match._replace(units=()), column, filled, orders) if is_time else None


def _decimal_mark(match: Match, filled: Sequence[str], usual: str) -> str:
    """Choose the mark. Cells like `6,028` follow the other columns, if the value is likely."""
    telling = [*islice(filter(cells.decimal_mark, dict.fromkeys(filled)), 9)]
    if telling or match.quantity not in POSSIBLE or len(filled) < 5:
        return usual_decimal([telling], usual)

    def possible(mark: str) -> bool:
        median = typical(parsed(filled, partial(cells.number, decimal=mark)))
        return any(is_possible(match.quantity, median, unit) for unit in match.units)

    return next(filter(possible, (usual, ".", ",")), usual)


def _share_read(filled: Sequence[str], parse: cells.Parser) -> float:
    return float(np.mean(~np.isnan(parsed(filled, parse)))) if filled else 1.0


def _with_time_unit(sample: ColumnSample) -> ColumnSample:
    match = sample.match
    if match.quantity not in ("time", "date") or match.stated:
        return sample
    if match.quantity == "date" and 1980 < typical(sample.values) < 2200:
        return sample._replace(match=match._replace(quantity="year"))
    unit = times.time_unit(sample.values, is_date=match.quantity == "date")
    return sample.in_units(find_units("time", unit))


def _written_times(
    match: Match, column: Sequence[str], filled: Sequence[str], orders: Sequence[str]
) -> ColumnSample | None:
    """Choose the order of day and month that reads most cells, and then spans the least time."""
    filled, guessed = [*filled, column[-1]], len(orders) > 1
    if guessed and re.match(r"\s*\d\d?\.\d\d?\.", filled[0]):
        orders = ("dmy",)  # No country writes the month first with points.
    read = {order: parsed(filled, partial(times.written_time, order=order)) for order in orders}
    read = {order: values[np.isfinite(values)] for order, values in read.items()}
    scores = {order: (-len(v), np.ptp(v) if len(v) else 0) for order, v in read.items()}
    best = min(orders, key=scores.__getitem__)
    if len(read[best]) <= len(filled) / 2:
        return None
    is_tied = any(scores[o] == scores[best] and (read[o] != read[best]).any() for o in orders)
    warning = f"{filled[0]!r} was read as {best}, as is usual in that country: see --date-order"
    parse = partial(times.written_time, order=best, may_swap=guessed)
    return ColumnSample(match, parse, parsed(column, parse), warning if is_tied else "")
