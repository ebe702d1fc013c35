"""Parses the lines of one table, by the layout that a sample of them shows."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np

from ...errors import InputError
from ..columns.cells import Parser, is_blank, number
from ..columns.names import match_name
from ..columns.resolver import Context, resolve_layout
from ..columns.table import Texts
from ..columns.units import POSSIBLE
from ..read_options import ReadOptions
from .headings import Heading, row_form, split
from .lines import MAX_FILE_LINE_BYTES

_DECIMAL = re.compile(r"\s*-?\d+([.,]\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[1-9]\d?,\d{3}(\.\d+)?\s*")


class RowParser:
    def __init__(
        self, heading: Heading, sample: Sequence[str], options: ReadOptions, context: Context
    ) -> None:
        self.heading = heading
        rows = [split(line, heading.separator) for line in sample]
        names = _names_as_used(heading, rows)
        self.width = len(names)
        self.has_unnamed_cells = _has_unnamed_cells(heading, rows, self.width)
        """Whether rows may end in cells that the header does not name. They are not read."""
        rows = [cells for cells in rows if self._fits(cells)]
        if not rows:
            raise InputError(
                f"no line has the {self.width} cells that its header names: it is cut short, or "
                "its names or numbers hold the separator"
            )
        context = context._replace(format_units=heading.form["units"] if heading.form else ())
        self.layout = resolve_layout(names, lambda at: [row[at] for row in rows], options, context)
        if self.has_unnamed_cells:
            self.layout.notes.append("its rows end in cells that the header does not name")
        if heading.names == options.header:
            self.layout.used_options.add("header")
        self.example = rows[len(rows) // 2]
        self._parsers = [(c.place, c.parse or str) for c in self.layout.columns.values()]

    def _fits(self, cells: list[str]) -> bool:
        if len(cells) <= self.width or self.has_unnamed_cells:
            return len(cells) >= self.width
        rest = "".join(cells[self.width :]).strip()
        return not rest or (not self.heading.form and _is_remark(rest, cells[self.width - 1]))

    def parse(self, line: str) -> list[Any] | None:
        """Return the cells that the layout uses; `None` for a line that is no whole row."""
        cells, form = split(line, self.heading.separator), self.heading.form
        if not self._fits(cells):
            if not (form and (other := row_form(line, ReadOptions())) and other.form is form):
                return None
            # Ag Leader's last columns differ from one monitor to the next.
            named = dict(zip(other.names, cells, strict=True))
            cells = [named.get(name, "") for name in self.heading.names]
        try:
            row = [parse(cells[place]) for place, parse in self._parsers]
        except ValueError:
            return None
        # A title or a remark in an unread column leaves a row without a single number.
        return row if any(type(value) is float and value == value for value in row) else None

    def stack(self, rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
        """Turn parsed rows into the columns that the layout converts."""
        columns = zip(self.layout.columns.items(), zip(*rows, strict=True), strict=True)
        return {
            quantity: np.array(cells, np.float64) if column.parse else Texts.of(cells)
            for (quantity, column), cells in columns
        }


def parse_by_column(block: bytes, parser: RowParser, encoding: str) -> dict[str, Any] | None:
    """Parse whole lines at once without Arrow, or return `None` if one is no ordinary row."""
    lines, separator = block.splitlines(), parser.heading.separator
    if not lines or max(map(len, lines)) > MAX_FILE_LINE_BYTES:
        return None
    text = b"\n".join(lines).decode(encoding, "replace")
    if separator == " " or '"' in text:
        rows = list(map(split, text.split("\n"), repeat(separator)))
        widths, in_a_row = set(map(len, rows)), list(chain.from_iterable(rows))
    else:
        widths = {count + 1 for count in set(map(str.count, text.split("\n"), repeat(separator)))}
        in_a_row = text.replace("\n", separator).split(separator)
    width = len(parser.example) if parser.has_unnamed_cells else parser.width
    if widths != {width}:
        return None
    try:
        cells = {
            quantity: parse_cells(in_a_row[column.place :: width], column.parse)
            for quantity, column in parser.layout.columns.items()
        }
    except ValueError:
        return None
    numbers = [values for values in cells.values() if not isinstance(values, Texts)]
    return None if np.isnan(numbers).all(axis=0).any() else cells


def parse_cells(cells: Sequence[str], parse: Parser | None) -> Any:
    """Parse a column into `Texts` or numbers. A cell that is no number raises `ValueError`."""
    if parse is None:
        return Texts.of(cells)
    is_plain = getattr(parse, "func", None) is number and parse("1.500") == 1.5
    if is_plain and "_" not in "".join(cells):
        with suppress(ValueError):
            return np.array(cells, np.float64)
    return Texts.of(cells).numbers(parse)


def _names_as_used(heading: Heading, rows: Sequence[list[str]]) -> tuple[str, ...]:
    """Fit the names to the rows: R adds an unnamed first column; others omit empty last ones."""
    names = heading.names
    usual = Counter(map(len, rows)).most_common(1)[0][0] if len(rows) > 2 else len(names)
    firsts = {row[0] for row in rows if row and row[0].isdigit() and len(row[0]) < 9}
    numbered = len(firsts) == len(rows)  # A longer number is a time.
    if usual == len(names) + 1 and numbered and any(row[-1].strip() for row in rows):
        return ("", *names)
    # Between spaces, a name of two words would shift all that follow it.
    return names[:usual] if usual * 2 > len(names) and heading.separator != " " else names


def _is_remark(rest: str, last_cell: str) -> bool:
    """Whether someone typed words beside a row, rather than a separator inside one of its names."""
    return rest.isprintable() and not re.search(r"\d", rest) and bool(_DECIMAL.fullmatch(last_cell))


def _has_unnamed_cells(heading: Heading, rows: Sequence[list[str]], width: int) -> bool:
    """Whether many rows are longer than the header, and not because a cell holds the separator."""
    longer = [cells for cells in rows if "".join(cells[width:]).strip()]
    if heading.form or heading.separator == " " or len(longer) <= max(len(rows) / 10, 1):
        return False
    longer = longer[:: 1 + len(longer) // 100]
    measured = [
        place
        for place, name in enumerate(heading.names[:width])
        if (match := match_name(name)) and match.quantity in (*POSSIBLE, "lon", "lat", "x", "y")
    ]

    def is_shifted(cells: list[str]) -> bool:
        if any(re.match(r"\s*[^\W\d]", cells[at]) and not is_blank(cells[at]) for at in measured):
            return True
        if heading.separator != ",":
            return False
        has_points = any("." in cells[at] for at in measured)  # Else the comma is the decimal mark.
        pairs = (f"{cells[at]},{cells[at + 1]}" for at in measured)
        return not has_points or any(map(_THOUSANDS.fullmatch, pairs))

    return sum(map(is_shifted, longer)) < len(longer) / 2
