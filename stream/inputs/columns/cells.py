"""Parses one cell into a number, a state or a label. Any other cell raises `ValueError`."""

import math
import re
import unicodedata
from collections.abc import Callable

from ...words import squeezed
from .units import find_units

Parser = Callable[[str], float]

MAX_CELL_LENGTH = 200
"""A longer cell is no number, and a longer name is cut."""
_BLANK = re.compile("|na[nt]?|null|none|nil|nd|sd|ka|missing|unknown|nodata")
_NUMBER = re.compile(r"([-+(]?)\s*([\d.,](?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)([-)]?)\s*(.*)", re.S)
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_ANGLE = re.compile(
    r"(-?)([NSEWO]?) ?(\d+(?:\.\d+)?) ?[°o]? ?"
    r"""(?:([\d.]+) ?['′] ?(?:([\d.]+) ?["'′]*)?)? ?([NSEWO]?)"""
)
_POINT = re.compile(r"(?:SRID=\d+;)?(?:MULTI)?POINT ?Z?M? ?\(+([^\s()]+) ([^\s()]+)[^,]*", re.I)
_DOWN = (
    "down on in true yes y t working work engaged harvesting si sim oui ja ein an abajo bas unten"
)
_UP = "up off out false no n f idle disengaged nao non nein aus arriba haut oben"
_STATES = dict.fromkeys(_DOWN.split(), 1.0) | dict.fromkeys(_UP.split(), 0.0)


def is_blank(cell: str) -> bool:
    """Whether a cell says that it has no value: empty, `n/a`, `-`, a spreadsheet's `#DIV/0!`."""
    if (cell := cell.strip()).lstrip("-")[:1].isdigit():
        return False
    sign = re.fullmatch(r"#[A-Z/0]+[!?]?|[-–—.?]*", cell)
    return bool(sign or _BLANK.fullmatch(re.sub(r"[/.#]", "", cell.lower())))


def split_unit(cell: str) -> str:
    """Return what is typed after a cell's number."""
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip())
    return found[4] if found else ""


def number(cell: str, decimal: str = ".", quantity: str = "", unit: str = "") -> float:
    """Parse a number however it is typed: `1.234,5`, `1 234.5`, `(4.7)`, `12 %`, `41°36'N`.

    `decimal` only settles `1,234` and `1.234`. A unit beside the number must be `unit`.
    """
    if decimal == "." and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    if is_blank(cell):
        return math.nan
    if len(cell.strip()) > MAX_CELL_LENGTH:
        raise ValueError(cell)
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace("’", "'")
    if quantity in ("lon", "lat") and re.search("[°NSEWO]", text) and "E+" not in text:
        return _degrees(text.replace(",", "."))
    found = _NUMBER.fullmatch(text)
    if not found or (found[4] and unit not in (u.name for u in find_units(quantity, found[4]))):
        raise ValueError(cell)
    digits = re.sub(r"[' ](?=\d{3}(\D|$))", "", found[2])
    mark = decimal_mark(digits) or decimal
    whole, _, fraction = digits.partition(mark)
    grouping = "," if mark == "." else "."
    if _GROUPED[grouping].fullmatch(whole):
        whole = whole.replace(grouping, "")
    value = float(f"{whole}.{fraction}" if fraction else whole)
    return -value if {found[1], found[3]} & {"-", "("} else value


def decimal_mark(cell: str) -> str | None:
    """Return the decimal mark that a cell proves: `12,5` does, `1,234` does not."""
    digits = cell.strip(" -+−()")
    last = max(".,", key=digits.rfind)
    if digits.count(last) > 1:
        return "," if last == "." else "."
    return None if last not in digits or _GROUPED[last].fullmatch(digits) else last


def _degrees(text: str) -> float:
    found = _ANGLE.fullmatch(text)
    if not found:
        raise ValueError(text)
    minus, before, degrees, minutes, seconds, after = found.groups()
    value = float(degrees) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
    return -value if minus or (before or after) in ("S", "W", "O") else value


def point_axis(cell: str, axis: int) -> float:
    """Parse one coordinate of a point in well-known text, as in `POINT (-4.7 41.6)`."""
    if is_blank(cell) or cell.strip().upper().endswith("EMPTY"):
        return math.nan
    if not (found := _POINT.fullmatch(cell.strip())):
        raise ValueError(cell)
    return float(found[1 + axis])


def state(cell: str) -> float:
    """Parse a header's state from a word or a status number."""
    try:
        return number(cell)
    except ValueError:
        return _STATES[word] if (word := squeezed(cell)) in _STATES else number(cell, ",")


def side(cell: str) -> float:
    """Return the sign that a hemisphere's letter gives to its coordinate."""
    letter = cell.strip().upper()[:1]
    if letter not in "NESW":  # O is east in German, and west in Spanish.
        raise ValueError(cell)
    return -1.0 if letter in ("S", "W") else 1.0


def or_nan(parse: Parser, cell: str) -> float:
    try:
        return parse(cell)
    except ValueError:
        return math.nan


def label(cell: str) -> str | None:
    """Return a name without the padding, quotes and control characters that exports leave on it."""
    text = re.sub(r"\x1b\[[\d;]*m", "", cell.strip()[:MAX_CELL_LENGTH])
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).split())
    # Quotes, the apostrophe that keeps a formula text, and the .0 of a code saved as a number.
    text = re.sub(r'^"(.*)"$|^\'([=+\-@].*)$|^(\d\d+|\d(?=\.0$))\.0+$', r"\1\2\3", text).strip()
    if re.fullmatch(r"\d{1,3}([,. ]\d{3}){2,}", text):
        text = re.sub(r"\D", "", text)
    blank = text.lower() in ("", "na", "n/a", "nan", "null")
    return None if blank else unicodedata.normalize("NFC", text)
