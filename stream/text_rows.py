"""What one line of delimited text is: a header, a row of a known form, or a row of a table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .columns.cells import iso_time, label, number, shape
from .columns.layout import Layout
from .columns.names import TABLE, listed, match_name, match_names
from .columns.resolver import ENOUGH_TO_DOUBT, Context, missing, resolve
from .columns.table import Texts
from .columns.units import find_unit
from .errors import InputError, NoYieldError
from .read_options import ReadOptions
from .record import Record

SEPARATORS = ",;\t| "
MAX_COLUMNS = 2000
PLAIN_CSV = "plain CSV"
_PLAIN_NAMES = {"time", *Record._fields}


def split(line: str, separator: str) -> list[str]:
    """A line's cells; none if its quotes make no sense."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    elif '"' not in line:
        return line.split(separator)
    try:
        # The empty line after it is only reached from inside a quote that was never closed.
        reader = csv.reader([line, ""], delimiter=separator, skipinitialspace=True)
        cells = next(reader)
    except csv.Error:
        return []
    return cells if reader.line_num == 1 else []


def is_empty(line: str) -> bool:
    return not line.strip(SEPARATORS + '"\r\n\x1a\ufeff')


class Heading(NamedTuple):
    """How a table's lines are cut, and what its columns are called."""

    separator: str
    names: tuple[str, ...]
    form: dict[str, Any] | None = None
    """The entry of names.toml, where the text has no header line."""

    @property
    def format(self) -> str:
        if self.form:
            return self.form["name"]
        plain = "yield_kg_ha" in self.names and {*self.names} <= _PLAIN_NAMES
        return PLAIN_CSV if plain else "delimited text"

    @property
    def known(self) -> int:
        return sum(match_name(name) is not None for name in self.names)

    def with_units(self, line: str) -> "Heading | None":
        """This heading with the units that a line below it gives, if it is such a line."""
        cells = split(line, self.separator)
        if self.form or re.search("[ns]", shape(cells).replace("s", "", 1)):
            return None
        names = list(self.names)
        for place, (name, cell) in enumerate(zip(self.names, cells, strict=False)):
            match = match_name(name)
            if match and not match.stated and find_unit(match.quantity, cell):
                names[place] = f"{name} ({cell.strip(' ()[]')})"
        return self._replace(names=tuple(names)) if tuple(names) != self.names else None


def _cuts(line: str) -> list[tuple[str, list[str]]]:
    cuts = ((mark, split(line, mark)) for mark in SEPARATORS if 0 < line.count(mark) < MAX_COLUMNS)
    return [(mark, cells) for mark, cells in cuts if len(cells) > 1]


def _names(cells: Sequence[str]) -> tuple[str, ...]:
    names = [label(cell.lstrip("\ufeff#")) or "" for cell in cells]
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def header_in(line: str, options: ReadOptions, context: Context) -> Heading | None:
    """The heading, if the line names the columns of a yield log."""
    cuts = _cuts(line)
    for separator, cells in cuts or [(",", [line])]:
        if separator == " " and len(cuts) > 1:  # A title or a sentence.
            continue
        names = _names(cells)
        try:
            if names and not missing(match_names(names, options), context):
                return Heading(separator, names)
        except InputError:  # It lacks a column that the user named.
            continue
    return None


def row_form(line: str, options: ReadOptions) -> Heading | None:
    """The heading, if the line is a row of the user's `header` or of a known headerless form."""
    for separator, cells in _cuts(line) or [(",", [line])]:
        if options.header:
            if len(cells) == len(options.header) and re.search("[ns]", shape(cells)):
                return Heading(separator, tuple(options.header))
            continue
        letters = shape(cells) if len(cells) < 20 else ""
        for form in TABLE["headerless"]:
            if re.fullmatch(form["shape"] + "t?", letters):
                lon, lat = (
                    abs(number(cell, ",")) if re.search(r"\d", cell) else 999 for cell in cells[:2]
                )
                if lon <= 180 and lat <= 90:
                    spare = ("",) * (len(cells) - len(form["columns"]))
                    return Heading(separator, (*form["columns"], *spare), form)
    return None


def why_no_table(lines: Sequence[str], options: ReadOptions, context: Context) -> InputError:
    """The error for text in which no line began a table."""
    if not lines:
        return InputError("it is empty")
    text = "".join(line[:1000] for line in lines[:50])
    if len(re.findall(r"[\x00-\x08\x0e-\x1a\ud800-\udfff\ufffd]", text)) > len(text) / 50:
        return InputError("it is binary data, not text or any known yield format")
    headings = [Heading(mark, _names(cells)) for line in lines[:30] for mark, cells in _cuts(line)]
    headings = [
        h for h in headings if h.separator != " " or h.known * 2 >= len(h.names)
    ] or headings
    best = max(headings, key=lambda heading: heading.known, default=Heading(",", ()))
    if options.header:
        return InputError(f"no line has the {len(options.header)} columns given by --columns")
    if best.names and shape(best.names).count("t") * 2 < len(best.names):
        return InputError(
            "it has no header line and is no Ag Leader export, or it is cut short: "
            "name its columns in order, as in --columns lon,lat,yield_kg_ha"
        )
    matches = match_names(best.names, options)
    if not matches and (best.separator == " " or context.title.lower().endswith(".txt")):
        return NoYieldError("it is text, but no table with coordinates and a yield")
    # A table of fields or weights may well lie beside the logs. One of positions was meant as one.
    error = NoYieldError if matches and not matches.keys() & {"lon", "x", "yield"} else InputError
    lack = missing(matches, context)
    if not best.names or lack is None:
        return InputError("it holds no table with coordinates and a yield")
    return error(f"no column is known to hold {lack}. Its columns are {listed(best.names)}")


class Rows:
    """Reads the rows of one table, by the layout that a sample of them shows."""

    def __init__(
        self, heading: Heading, lines: Sequence[str], options: ReadOptions, context: Context
    ) -> None:
        self.heading = heading
        rows = [split(line, heading.separator) for line in lines]
        names = _names_for(heading.names, rows)
        self.width = len(names)
        rows = [cells for cells in rows if self._fits(cells)]
        if not rows:
            raise InputError(
                f"no line has the {self.width} cells that its header names: it is cut short, or "
                "its numbers hold the separator"
            )
        if heading.form and len(rows) < ENOUGH_TO_DOUBT:
            context = context._replace(units=heading.form.get("usual_units", {}))
        self.layout: Layout = resolve(names, lambda at: [row[at] for row in rows], options, context)
        self.example = rows[-1]
        self._parsers = [(c.place, c.parse or str) for c in self.layout.columns.values()]

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) == self.width or (
            len(cells) > self.width and not "".join(cells[self.width :]).strip()
        )

    def parse(self, line: str) -> list[Any] | None:
        """The cells that the layout uses; `None` for a line that is no whole row."""
        cells = split(line, self.heading.separator)
        if not self._fits(cells):
            return None
        try:
            return [parse(cells[place]) for place, parse in self._parsers]
        except (ValueError, OverflowError):
            return None

    def stack(self, rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
        """Parsed rows as the columns that the layout converts."""
        return {
            quantity: np.array(cells, np.float64) if column.parse else Texts.of(cells)
            for (quantity, column), cells in zip(
                self.layout.columns.items(), zip(*rows, strict=True), strict=True
            )
        }


def speaks_for_itself(heading: Heading, line: str) -> bool:
    """Whether one row is sample enough: each unit is stated and each cell plainly written."""
    if heading.form:
        return True
    cells = split(line, heading.separator)
    for name, cell in zip(heading.names, cells, strict=False):
        match = match_name(name)
        if match is None:
            continue
        if match.units and not match.stated or match.quantity in ("x", "y"):
            return False
        try:
            if match.quantity == "time" and not re.fullmatch(r"\d{10}(\.\d+)?", cell):
                iso_time(cell or "untold")
            elif match.units or match.quantity in ("lon", "lat"):
                float(cell or 0)
        except ValueError:
            return False
    return len(cells) == len(heading.names)


def _names_for(names: tuple[str, ...], rows: Sequence[list[str]]) -> tuple[str, ...]:
    """The names as the rows bear them out. R numbers its rows in a column that has no name."""
    usual = Counter(map(len, rows)).most_common(1)[0][0] if len(rows) > 2 else len(names)
    counted = len({row[0] for row in rows if row and row[0].isdigit()}) == len(rows)
    if usual == len(names) + 1 and counted and any(row[-1].strip() for row in rows):
        return ("", *names)
    return names[:usual]
