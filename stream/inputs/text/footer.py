"""Recognises the totals and remarks that people and spreadsheets put below a table."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ...words import words
from ..columns.cells import is_blank
from ..columns.names import match_names
from ..read_options import ReadOptions
from .headings import SEPARATORS, split

MAX_FOOTER_LINES = 20
_SUMMARY = re.compile(
    r"(sub)?total(s|es|e)?|sum(s|me|a)?|som(me|a)|gesamt\w*|(mittel|durchschnitt)(wert)?|"
    r"average|avg|mean|median|media|promedio|moyenne|(min|max)(imum|imo)?|count|std?dev"
)
_BLANKS = (SEPARATORS + '"\r\n').encode()


def cut_last_lines(block: bytes) -> tuple[bytes, bytes]:
    """Cut a block of whole lines before those that could be a footer and the row above it."""
    cut = len(block)
    for _ in range(MAX_FOOTER_LINES + 1):
        while cut and not block[max(cut - 256, 0) : cut].strip(_BLANKS):
            cut = max(cut - 256, 0)
        while cut and block[cut - 1] in _BLANKS:
            cut -= 1
        after_lf = block.rfind(b"\n", 0, cut) + 1
        cut = max(after_lf, block.rfind(b"\r", after_lf, cut) + 1)
    # A spreadsheet may end in a million empty rows, which need not be kept.
    last = (line for line in block[cut:].splitlines(keepends=True) if line.strip(_BLANKS))
    return block[:cut], b"".join(last)


def position_places(names: Sequence[str], options: ReadOptions) -> list[int]:
    matches = match_names(names, options)
    return [m.place for q in ("lon", "lat", "x", "y", "point") for m in matches.get(q, ())]


def is_footer(lines: Sequence[str], above: str, separator: str, axes: list[int]) -> bool:
    """Whether all of a table's last `lines` only sum up, or remark on, the rows down to `above`."""
    row = split(above, separator)
    if len(row) <= max(axes, default=0) or not re.search(r"\d[.,]\d", above):
        return False
    told = [at for at, cell in enumerate(row) if at not in axes and not is_blank(cell)]
    for before, line in pairwise([above, *lines]):
        cells = split(line, separator)
        # A field or a machine that is called Max is so in row after row.
        if any(map(_SUMMARY.fullmatch, {*words(line)} - {*words(before)})):
            continue
        if len(cells) < len(row):
            # Unlike a remark, a row that was cut short begins as the others do.
            is_remark = line.isprintable() and re.match(r'["#* ]*[^\W\d]', line)
            if not (cells and is_remark and not above.startswith(line[:3])):
                return False
        # A record that lacks its fix still has most of its other values.
        elif not all(is_blank(cells[at]) for at in axes) or (
            2 * sum(is_blank(cells[at]) for at in told) <= len(told)
        ):
            return False
    return True
