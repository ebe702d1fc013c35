"""Recognises a table's start: a header line, or a row of a known export that has none."""

import csv
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...errors import InputError, NoYieldError
from ...words import squeezed
from ..columns.cells import label, number, or_nan, state
from ..columns.names import OWN_NAMES, TABLE, match_name, match_names, quoted_names
from ..columns.resolver import Context, missing, refuse_other_work
from ..columns.units import find_units
from ..read_options import ReadOptions

SEPARATORS = ",;\t| "
MAX_COLUMNS = 2000
_DECIMAL_CELL = re.compile(r'(?:^|[,;\t|])[ "]*-?\d+[.,]\d')
_LONGEST_FORM = 20


def split(line: str, separator: str) -> list[str]:
    """Return a line's cells, or none if its quotes make no sense."""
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
    return not line.strip(SEPARATORS + '"\x1a\ufeff')


class Heading(NamedTuple):
    """How a table's lines are cut, and what its columns are called."""

    separator: str
    names: tuple[str, ...]
    form: dict[str, Any] | None = None
    """The entry of names.toml, where the text has no header line."""

    @property
    def known(self) -> list[str]:
        return [name for name in self.names if match_name(name)]

    @property
    def is_plain(self) -> bool:
        """Whether it has yieldstream's own column names, which leave nothing to be guessed."""
        known = set(map(squeezed, self.known))
        return "yieldkgha" in known and known <= OWN_NAMES

    @property
    def format(self) -> str:
        if self.form:
            return self.form["name"]
        return "plain CSV" if self.is_plain else "delimited text"

    def with_units(self, line: str) -> "Heading | None":
        """Return this heading with the units that the line below it gives, if it is such a line."""
        if self.form or _DECIMAL_CELL.search(line):
            return None
        names = list(self.names)
        for place, cell in enumerate(split(line, self.separator)[: len(names)]):
            match = match_name(names[place])
            if match and not match.stated and find_units(match.quantity, cell):
                names[place] += f" ({cell.strip(' ()[]')})"
        return self._replace(names=tuple(names)) if tuple(names) != self.names else None


def _splits(line: str) -> list[tuple[str, list[str]]]:
    """Return the line's cells by each separator that it may have."""
    cuts = ((mark, split(line, mark)) for mark in SEPARATORS if 0 < line.count(mark) < MAX_COLUMNS)
    found = [(mark, cells) for mark, cells in cuts if len(cells) > 1]
    return [cut for cut in found if cut[0] != " "] or found or [(",", [line])]


def _names(cells: Sequence[str], separator: str) -> tuple[str, ...]:
    names: list[str] = []
    for cell in cells:
        name = label(cell.lstrip("\ufeff#")) or ""
        if separator == " " and names and name.startswith(("(", "[")):
            names[-1] += f" {name}"
        elif (separator, cell) != (" ", "#"):
            names.append(name)
    while names and not names[-1]:
        names.pop()
    return tuple(names)


def header_in(line: str, options: ReadOptions, context: Context) -> Heading | None:
    """Return the heading, if the line names the columns of a yield log."""
    for separator, cells in [] if _DECIMAL_CELL.search(line) else _splits(line):
        names = _names(cells, separator)
        try:
            if not missing(match_names(names, options), context):
                return Heading(separator, names)
        except InputError:  # It lacks a column that the user named.
            continue
    return None


def _letter(cell: str) -> str:
    value = or_nan(state, cell)
    return "s" if value in (0, 1, 32, 33) else "t" if math.isnan(value) else "n"


def row_form(line: str, options: ReadOptions) -> Heading | None:
    """Return the heading, if the line is a row under the user's `header` or of a known form."""
    for separator, cells in _splits(line):
        shape = "".join(map(_letter, cells[: len(options.header) or _LONGEST_FORM]))
        if len(cells) == len(options.header) and shape.strip("t"):
            return Heading(separator, tuple(options.header))
        for form in () if options.header else TABLE["headerless"]:
            names = form["columns"].split(", ")
            if re.fullmatch(form["shape"] + "t?", shape):
                lon, lat = (or_nan(number, cells[names.index(axis)]) for axis in ("lon", "lat"))
                filled = len(cells) - (not cells[-1].strip())
                names += form.get("endings", {}).get(str(filled), "").split(", ")
                names = [*names, *[""] * len(cells)][: len(cells)]
                starts_right = names[0] == "lon" or or_nan(number, cells[0]) > 180
                if abs(lon) <= 180 and abs(lat) <= 90 and starts_right:
                    return Heading(separator, tuple(names), form)
    return None


def why_no_table(lines: Sequence[str], options: ReadOptions, context: Context) -> InputError:
    """Return the error for text in which no line began a table, from its first lines."""
    if not lines:
        return InputError("it is empty")
    text = "".join(line[:1000] for line in lines)
    if len(re.findall(r"[\x00-\x08\x0e-\x1a\ufffd]", text)) > len(text) / 50:
        return InputError("it is binary data, not text or any known yield format")
    if options.header:
        return InputError(f"no line has the {len(options.header)} columns given by --columns")
    worded = [line for line in lines if not _DECIMAL_CELL.search(line)]
    headings = [Heading(by, _names(cells, by)) for line in worded for by, cells in _splits(line)]
    # Words with spaces between are a sentence, unless most of them name a quantity.
    tables = [h for h in headings if h.separator != " " or len(h.known) * 2 > len(h.names)]
    best = max(tables, key=lambda heading: len(heading.known), default=Heading(",", ()))
    if not best.known and _DECIMAL_CELL.search(lines[0]):
        return InputError(
            "it has no header line and is no known export, or it is cut short: "
            "name its columns in order, as in --columns lon,lat,yield_kg_ha"
        )
    matches = match_names(best.names, options)
    refuse_other_work(best.names, matches)
    lack = missing(matches, context)
    # Notes, or a table of fields or weights, may well lie beside the logs.
    beside = bool(matches) or context.title.lower().endswith(".txt")
    error = NoYieldError if beside and not matches.keys() & {"lon", "x", "flow"} else InputError
    if len(best.names) < 2 or lack is None:
        return error("it holds no table with coordinates and a yield")
    return error(f"no column is known to hold {lack}. Its columns are {quoted_names(best.names)}")
