"""Reads each sheet of a spreadsheet as the text that it would be saved as."""

import csv
import pickle
import re
import subprocess
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

from ...stream.errors import AmbiguousInputError, InputError, LimitError, NoYieldError
from ...stream.inputs.columns.table import Columns
from ...stream.inputs.read_options import ReadOptions
from ...stream.inputs.text import naming
from ...stream.inputs.text.headings import SEPARATORS, is_empty, split
from ...stream.inputs.text.lines import encoding_of
from ..model.harvest import SourceInfo
from . import limits
from .formats import reader_name
from .text import decode

_LONGEST_COVER_ROWS = 100
_SAMPLE_LINES = 500
_QUOTED_CELL = re.compile(r'(?<![^,;\t|\r\n]) *"[^"]*"')

WKT_SHAPE = re.compile(r"(?:SRID=(\d+);)?(?:MULTI)?(?:POLYGON|LINESTRING) ?Z?M? ?\(", re.I)
"""Matches the start of a polygon or a line in well-known text."""
_UNQUOTED_WKT = re.compile(
    rf'(?<![^,;\t|\r\n "])(?P<quote>"?){WKT_SHAPE.pattern}[-+\d.e ,()]*\)', re.I
)


def read(path: Path, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    refusals, lines = {}, Counter()

    def counted(sheet: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
        for title, text in sheet:
            lines[title] += text.count(b"\n")
            yield text

    with closing(_pieces(path)) as pieces:
        for title, sheet in groupby(pieces, itemgetter(0)):
            try:
                yield from decode(counted(sheet), path.name, options, info)
            except (AmbiguousInputError, LimitError, _DamagedWorkbook):
                raise
            except InputError as refusal:
                refusals[title] = refusal
    info.format = "xlsx"
    if refusals and not info.rows:
        raise max(refusals.values(), key=lambda refusal: len(str(refusal)))
    for title, why in refusals.items():
        may_be_log = lines[title] > _LONGEST_COVER_ROWS and not isinstance(why, NoYieldError)
        told = info.warnings if may_be_log else info.notes
        told.append(f"the sheet {title!r} was not read: {why}")


class _DamagedWorkbook(InputError):
    """Unlike a sheet that holds no log, this ends the reading."""


def _pieces(path: Path) -> Generator[tuple[str, bytes], None, None]:
    """Yield each sheet's title with pieces of its CSV text, from a process of its own."""
    damaged = "not a valid xlsx file: it is damaged or cut short"
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked_bytes = limits.unpacked_bytes(archive)
            held = sum(p.file_size for p in archive.filelist if "sheets/" not in p.filename)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise _DamagedWorkbook(f"{damaged} ({error})") from None
    limits.check_unpacked(unpacked_bytes, path.stat().st_size)
    limits.refuse_above(held, limits.MAX_DOCUMENT_BYTES, "bytes of texts and styles")
    memory_bytes = limits.FREE_SHEET_BYTES + limits.SHEET_BYTES_PER_BYTE * unpacked_bytes
    script = Path(__file__).with_name("sheet_text.py")
    command = [sys.executable, "-P", script, path, str(memory_bytes)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        try:
            while (piece := pickle.load(child.stdout)) is not None:
                if isinstance(piece, str):
                    raise _DamagedWorkbook(f"{damaged} ({piece})")
                yield piece
        except (EOFError, pickle.UnpicklingError):
            raise LimitError(
                f"its cells need more than the limit of {memory_bytes:,} bytes of memory: delete "
                "any stray cells far below or beside the table, or save it as CSV"
            ) from None
        finally:
            child.kill()


def read_rows(path: Path) -> list[list[str]]:
    """Return the rows of a small table that a person keeps, as text or as a first sheet."""
    return next(iter(read_sheets(path, most=1)), [])


def read_sheets(path: Path, most: int | None = None) -> list[list[list[str]]]:
    """Return the rows of each sheet, or of the first `most`. A text is one sheet."""
    with naming(path.name):
        limits.refuse_above(path.stat().st_size, limits.MAX_XML_BYTES, "bytes")
        if reader_name(path) == "sheets":
            with closing(_pieces(path)) as pieces:
                sheets = islice(groupby(pieces, itemgetter(0)), most)
                texts = [b"".join(piece for _, piece in sheet) for _, sheet in sheets]
            return [_rows(text.decode("utf-8-sig").split("\n"), ",") for text in texts]
        data = path.read_bytes()
    text = data.decode(encoding_of(data), "replace").lstrip("\ufeff")
    if '"' in text:
        text = _QUOTED_CELL.sub(lambda cell: " ".join(cell[0].split()), text)  # It may span lines.
    if "(" in text:
        text = _UNQUOTED_WKT.sub(
            lambda shape: shape[0] if shape["quote"] else f'"{shape[0]}"', text
        )
    csv.field_size_limit(limits.MAX_XML_BYTES)  # A driven boundary fills one cell with megabytes.
    lines = [line for line in text.splitlines() if not is_empty(line)]
    # A comma comes last, since it may be the decimal mark.
    marks = [*SEPARATORS[1:-1], ","]
    counts = {
        mark: sum(len(split(line, mark)) > 1 for line in lines[:_SAMPLE_LINES]) for mark in marks
    }
    separator = max(marks, key=counts.__getitem__)
    return [_rows(lines, separator if counts[separator] else " ")]


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    cut = (split(line, separator) for line in lines if not is_empty(line))
    return [list(map(str.strip, cells)) for cells in cut]
