"""Reads delimited text with the stream's decoder, and its wholly regular blocks with Arrow."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ...stream.inputs.columns.layout import Column
from ...stream.inputs.columns.table import Columns, Texts, joined
from ...stream.inputs.columns.times import iso_time
from ...stream.inputs.read_options import ReadOptions
from ...stream.inputs.text import TextDecoder, chunks
from ...stream.inputs.text.row_parser import RowParser
from ..model.harvest import SourceInfo
from .arrow_columns import iso_type, parse_column, parser_mark

_CHUNK_BYTES = 4 << 20
_LONGEST_LINE_BYTES = 1 << 16
_SHOWN_DAMAGE_BYTES = 80
_COORDINATE = re.compile(rb"\d[.,]\d{4}(?<!\.20\d\d)|\d\.\d{5}")
"""Matches a coordinate, which a row has and a title or total lacks, but not 18.07.2024."""


def read(path: Path, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    return decode(chunks(path, _CHUNK_BYTES), path.name, options, info)


def decode(
    data: Iterable[bytes], title: str, options: ReadOptions, info: SourceInfo
) -> Iterator[Columns]:
    """Yield one batch for each piece of `data` that completes a record."""
    decoder = TextDecoder(options, title=title, bulk=parse_block)
    lost_rows, first_lost, title_lines, has_begun = 0, b"", 0, False

    def batch(parts: list[Columns | bytes]) -> list[Columns]:
        nonlocal lost_rows, first_lost, title_lines, has_begun
        runs = [part for part in parts if not isinstance(part, bytes)]
        titles = 0 if has_begun else len(list(takewhile(_is_title, parts)))
        title_lines, has_begun = title_lines + titles, has_begun or titles < len(parts)
        info.damaged += len(parts) - len(runs) - titles
        rows = [p for p in parts if isinstance(p, bytes) and _COORDINATE.search(p)]
        lost_rows, first_lost = lost_rows + len(rows), first_lost or next(iter(rows), b"")
        return [joined(runs)] if runs else []

    # The last piece is read as such, or its last lines would make a batch of their own.
    for piece, following in pairwise(chain(data, [None])):
        yield from batch(decoder.parts(piece or b"", final=following is None))
    info.rows += decoder.row_count
    for layout in decoder.layouts:
        info.learn(decoder.heading.format if decoder.heading else "delimited text", layout)
    for what, count in (("titles above", title_lines), ("totals below", decoder.footer_lines)):
        if count:
            info.notes.append(f"{what} the table were passed over (lines: {count})")
    if lost_rows:
        example = first_lost[:_SHOWN_DAMAGE_BYTES].decode(errors="replace")
        info.warnings.append(f"{lost_rows:,} of its rows could not be read, such as {example!r}")


def _is_title(part: Columns | bytes) -> bool:
    return isinstance(part, bytes) and not (_COORDINATE.search(part) or b"\0" in part)


def parse_block(block: bytes, parser: RowParser, encoding: str) -> dict[str, Any] | None:
    """Parse whole lines into columns, or return `None` if the line decoder might disagree."""
    separator, columns = parser.heading.separator, parser.layout.columns
    if block.startswith(codecs.BOM_UTF8) or _has_long_line(block):
        return None
    if not block.isascii():
        block = block.decode(encoding, "replace").encode()
    quoted = b'"' in block
    if separator == " " and not quoted:
        block = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]{2,}|\t", b" ", block))
    # Spaces are where the two parsers differ: before a quote, and between cells.
    elif quoted and re.search(_odd_spaces(separator), b"\n" + block):
        return None
    for typed in (True, False):  # Arrow's own parsers are faster, but take fewer spellings.
        try:
            table = _read_csv(block, parser, typed)
            cells = {q: parse_column(table[str(c.place)], c, True) for q, c in columns.items()}
        except (ValueError, OverflowError):  # Arrow's refusals are ValueErrors too.
            continue
        # An open quote swallows line ends, and shows as missing rows, except on the last line.
        last_line = block.rstrip(b"\r\n").rpartition(b"\n")[2].decode()
        if quoted and (table.num_rows != block.count(b"\n") or parser.parse(last_line) is None):
            return None
        numbers = np.array([values for values in cells.values() if not isinstance(values, Texts)])
        regular = table.num_rows and not (
            np.isnan(numbers).all(axis=0).any() or np.isinf(numbers).any()
        )
        return cells if regular else None
    return None


def _has_long_line(block: bytes) -> bool:
    starts = range(0, len(block) - _LONGEST_LINE_BYTES, _LONGEST_LINE_BYTES)
    ends = (b"\n", b"\r")
    return any(
        all(block.find(end, at, at + _LONGEST_LINE_BYTES) < 0 for end in ends) for at in starts
    )


def _odd_spaces(separator: str) -> bytes:
    return rb"  |\t|\n " if separator == " " else rb' (?<=[\n%s ] )"' % separator.encode()


def _read_csv(block: bytes, parser: RowParser, typed: bool) -> Any:
    columns, example = parser.layout.columns.values(), parser.example
    mark = next(filter(None, (parser_mark(column.parse) for column in columns)), ".")
    types = {
        str(c.place): _arrow_type(c, example[c.place], mark) if typed else pa.string()
        for c in columns
    }
    if zone := parser.layout.columns.get("zone"):  # It shares the time's column.
        types[str(zone.place)] = pa.string()
    if not parser.has_unnamed_cells:
        types |= {str(place): pa.null() for place in range(parser.width, len(example))}
    return csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(
            column_names=[str(place) for place in range(len(example))],
            use_threads=False,
            block_size=len(block) + 1,
        ),
        csv.ParseOptions(delimiter=parser.heading.separator, newlines_in_values=b'"' in block),
        csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=["", "NA"],
            decimal_point=mark,
        ),
    )


def _arrow_type(column: Column, example: str, mark: str) -> Any:
    if column.parse is None:
        return pa.dictionary(pa.int32(), pa.string())
    if column.parse is iso_time:
        return iso_type(example)
    is_plain = re.fullmatch(rf" *[-+]?[\d{mark}]*(e[-+]?\d+)? *", example, re.I)
    return pa.float64() if is_plain and parser_mark(column.parse) == mark else pa.string()
