"""From a sample of a column's cells to the way they are written."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..read_options import DATE_ORDERS
from . import cells
from .layout import Column
from .names import Match
from .table import Floats, Texts, typical
from .units import Unit, find_unit

NAMES = ("machine", "serial", "dataset", "field", "crop", "basis")
"""The quantities that are text."""
Cells = Floats | Sequence[str]
"""A column as a source holds it: numbers (a time as Unix seconds), or text."""
_LOOKED_AT = 300


class Sampled(NamedTuple):
    match: Match
    parse: Callable[[str], float] | None
    values: Any
    """`Texts`, or `Floats` as the source gives them."""
    doubt: str = ""

    def column(self, unit: Unit | None = None) -> Column:
        unit = unit or (self.match.units[0] if len(self.match.units) == 1 else None)
        return Column(self.match.place, self.match.name, self.parse, unit)


def parsed(column: Cells, parse: Callable[[str], float] | None) -> Any:
    """A whole column as `Texts` or `Floats`, with NaN for what cannot be read."""
    if parse is None:
        if isinstance(column, np.ndarray):
            distinct, codes = np.unique(column, return_inverse=True)
            return Texts(codes, [f"{value:.15g}" for value in distinct.tolist()])
        return Texts.of(column)
    if isinstance(column, np.ndarray):
        return column

    def tolerant(cell: str) -> float:
        try:
            return parse(cell)
        except ValueError:
            return math.nan

    return Texts.of(column).numbers(tolerant)


def usual_decimal(columns: Iterable[Sequence[str]], otherwise: str = ".") -> str:
    marks = Counter(cells.decimal_mark(cell) for column in columns for cell in _some(column))
    return max((otherwise, ".", ","), key=lambda mark: marks[mark])


def _some(column: Sequence[str]) -> Sequence[str]:
    return column[:: 1 + len(column) // _LOOKED_AT]


def sample_column(
    match: Match, column: Cells, decimal: str, orders: Sequence[str]
) -> Sampled | None:
    """`None` when most cells are not what the name promises. `orders` are likeliest first."""
    if match.quantity in NAMES:
        return Sampled(match, None, parsed(column, None))
    if isinstance(column, np.ndarray):
        return _with_time_unit(Sampled(match, cells.number, column))
    told = [cell for cell in _some(column) if not cells.is_blank(cell)]
    if told and match.quantity not in ("time", "date"):
        match = match.in_unit(find_unit(match.quantity, cells.split_unit(told[0])))
    mark = usual_decimal([told], decimal)
    unit = match.units[0].name if match.stated else ""
    parse = partial(cells.number, decimal=mark, quantity=match.quantity, unit=unit)
    if match.quantity == "header":
        parse = cells.state
    if match.quantity in ("time", "date"):
        if not told or _share_read(told, cells.iso_time) > 0.9:
            return Sampled(match._replace(units=()), cells.iso_time, parsed(column, cells.iso_time))
        if _share_read(told, parse) <= 0.5:
            return _written_times(match._replace(units=()), column, told, orders)
    if _share_read(told, parse) <= 0.5:
        return None
    return _with_time_unit(Sampled(match, parse, parsed(column, parse)))


def _share_read(told: Sequence[str], parse: Callable[[str], float]) -> float:
    return float(np.mean(~np.isnan(parsed(told, parse)))) if told else 1.0


def _with_time_unit(sampled: Sampled) -> Sampled:
    """A number for a time counts seconds, milliseconds, or a spreadsheet's days."""
    if sampled.match.quantity not in ("time", "date") or sampled.match.stated:
        return sampled
    usual = typical(sampled.values)
    step = typical(np.diff(np.sort(sampled.values)))
    in_days = 30_000 < usual < 80_000 and (sampled.match.quantity == "date" or not step > 0.01)
    unit = find_unit("time", "days" if in_days else "ms" if usual > 1e11 else "s")
    if sampled.match.quantity == "date" and 1980 < usual < 2200:
        return sampled._replace(match=sampled.match._replace(quantity="year"))
    return sampled._replace(match=sampled.match.in_unit(unit))


def _written_times(
    match: Match, column: Sequence[str], told: Sequence[str], orders: Sequence[str]
) -> Sampled | None:
    """The order of day and month is the one that reads most cells, then spans the least time."""
    told = [*told, column[-1]]
    readings = {order: parsed(told, partial(cells.written_time, order=order)) for order in orders}
    counts = {order: int(np.isfinite(values).sum()) for order, values in readings.items()}
    if max(counts.values()) <= len(told) / 2:
        return None
    spans = {
        order: np.nanmax(values) - np.nanmin(values)
        for order, values in readings.items()
        if counts[order] == max(counts.values())
    }
    best, *others = [order for order in spans if spans[order] == min(spans.values())]
    parse = partial(cells.written_time, order=best)
    doubt = ""
    if any(not np.array_equal(readings[order], readings[best], equal_nan=True) for order in others):
        choices = "|".join(DATE_ORDERS)
        doubt = (
            f"the date in {told[0]!r} was read as {best}, as is usual where the field lies; "
            f"--date-order {choices} says otherwise"
        )
    return Sampled(match, parse, parsed(column, parse), doubt)
