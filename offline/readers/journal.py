"""Reads a journal's records, under the numbers that its verdicts carry."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, zip_longest
from operator import itemgetter
from pathlib import Path

import numpy as np

from ...stream.crops import crop_name
from ...stream.errors import NoYieldError
from ...stream.inputs.columns.table import TEXT_FIELDS, Columns, Texts, joined
from ...stream.inputs.read_options import ReadOptions
from ...stream.journal import JournalReader, Settings
from ...stream.journal.folder import lost_last_file
from ...stream.journal.format import RECORD, record_values
from ...stream.journal.pieces import Journal, find_journals
from ...stream.journal.reader import Rows
from ...stream.live.early_lines import EarlyLines
from ...stream.record import Record
from ..model.harvest import SourceInfo
from .journal_gaps import Span, warn_of_gaps
from .journal_statements import CabStatements
from .unused_options import options_in_force

_BATCH_RECORDS = 50_000


def read(path: Path, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    """Yields batches, each of live input or of one replayed file, named in the column `log`.

    The records of a second journal in the folder are numbered on from the first's. Those of
    lines that came before the header follow last.
    """
    info.format = "journal"
    reader = JournalReader(path)
    journals, logs = find_journals(reader.segments), _LogNames()
    first_number, recovered = 0, []
    for place, journal in enumerate(journals):
        early_lines, statements = EarlyLines(), CabStatements(journal)
        for columns in _batches(reader, journal, place, logs, early_lines, options, info):
            columns = statements.applied(_with_crop(columns, options))
            yield columns | {"record": columns["record"] + first_number}
        statements.hand_over_loads(info)
        first_number += journal.next_number
        recovered += early_lines.decode(options)
        info.damaged += early_lines.damaged
    if recovered:
        info.rows += len(recovered)
        info.used_options += vars(options)
        info.notes.append(f"{len(recovered):,} lines that came before the header were decoded")
        rows = [[RECORD, n, *record_values(r)] for n, r in enumerate(recovered, first_number)]
        yield _with_crop(_columns(rows), options)
    if len(journals) > 1:
        info.notes.append(f"it holds {len(journals)} journals, numbered one after the other")
    if reader.damaged:
        info.damaged += reader.damaged
        info.notes.append(f"{reader.damaged_bytes:,} damaged bytes of the journal were passed over")
    if len(journals) == 1 and info.journal_spans:
        folder = journals[0].pieces[-1].path.resolve().parent if path.is_dir() else path
        max(info.journal_spans, key=itemgetter("last"))["lost_file"] = lost_last_file(folder)
    if not (info.rows or info.damaged):  # Such as the copy from a box that has not cut yet.
        raise NoYieldError("it holds no records")
    warn_of_gaps([info])


class _LogNames:
    """Tells apart replayed files of one name: those of two journals, and the two exports of one
    harvest that 0.1.0 journaled as a single file."""

    def __init__(self) -> None:
        self._names: dict[tuple[int, str, int], str] = {}
        self._places: dict[tuple[int, str], list[np.ndarray]] = {}
        """For each export of a file, a hash of each record's position and time."""

    def name(self, journal: int, settings: Settings, columns: Columns) -> str | None:
        if settings.source is None:
            return None
        export = 0
        if settings.next_number is None:
            export = self._export(self._places.setdefault((journal, settings.source), []), columns)
        key = journal, settings.source, export
        if key not in self._names:
            names = (f"{settings.source} ({n})" if n > 1 else settings.source for n in count(1))
            self._names[key] = next(name for name in names if name not in self._names.values())
        return self._names[key]

    @staticmethod
    def _export(exports: list[np.ndarray], columns: Columns) -> int:
        """Assigns the records to the first export that does not have most of them already."""
        places = np.zeros(len(columns["lon"]), np.uint64)
        for name in ("lon", "lat", "time_s"):
            if name in columns:
                places = places * np.uint64(0x9E3779B97F4A7C15) + columns[name].view(np.uint64)
        for export, known in enumerate(exports):
            if np.isin(np.unique(places), known).mean() < 0.5:
                exports[export] = np.concatenate([known, places])
                return export
        exports.append(places)
        return len(exports) - 1


def _batches(
    reader: JournalReader,
    journal: Journal,
    place: int,
    logs: _LogNames,
    early_lines: EarlyLines,
    options: ReadOptions,
    info: SourceInfo,
) -> Iterator[Columns]:
    settings, waiting, waiting_records = Settings(), [], 0
    spans: list[tuple[Span, str | None]] = []
    held: Counter[str | None] = Counter()
    in_file: dict[str | None, int] = {}
    last_file_end = -1

    def batch() -> Columns:
        columns = joined(waiting)
        columns["record"] = np.concatenate([part["record"] for part in waiting])
        waiting.clear()
        rows = len(columns["lon"])
        info.rows += rows
        held[settings.source] += rows
        spans.extend((span, settings.source) for span in _spans(columns))
        return columns | {"log": Texts.same(logs.name(place, settings, columns), rows)}

    for block in reader.blocks(journal.pieces):
        early_lines.see(block)
        if isinstance(block, list):
            waiting.append(_columns(block))
            waiting_records += len(block)
        is_settings = isinstance(block, Settings)
        ends_log = is_settings and (block.source != settings.source or block.next_number is None)
        if waiting and (ends_log or waiting_records >= _BATCH_RECORDS):
            yield batch()
            waiting_records = 0
        if is_settings:
            settings = block
            info.used_options += options_in_force(options, block.options or {})
            if block.source_records:
                in_file[block.source] = block.source_records
            if block.continued and block.next_number:
                last_file_end = max(last_file_end, block.next_number - 1)
    if waiting:
        yield batch()
    about = journal.settings or Settings()
    info.journal_spans += [
        span
        | {"journal": about.journal, "box": about.box, "place": place}
        | {"refilled": source in in_file and held[source] + held[None] >= in_file[source]}
        | {"continued": span["last"] == last_file_end}
        for span, source in spans
    ]


def _columns(rows: Rows) -> Columns:
    _, numbers, *values = zip_longest(*rows)
    columns: Columns = {"record": np.array(numbers), "basis": Texts.same(None, len(rows))}
    for name, column in zip(Record._fields, values, strict=False):
        is_constant = column[0] == column[-1] and column.count(column[0]) == len(column)
        if name in TEXT_FIELDS:
            columns[name] = Texts.same(column[0], len(rows)) if is_constant else Texts.of(column)
        elif is_constant:
            columns[name] = np.full(len(rows), np.array(column[0], np.float64))
        else:
            columns[name] = np.array(column, np.float64)
    return columns | {"basis": columns["basis"].map(lambda basis: basis or "as-logged")}


def _with_crop(columns: Columns, options: ReadOptions) -> Columns:
    crops = columns.get("crop") or Texts.same(None, len(columns["lon"]))
    return columns | {"crop": crops.map(lambda logged: crop_name(logged, options.crop))}


def _spans(columns: Columns) -> Iterator[Span]:
    numbers = columns["record"]
    time_s = columns.get("time_s", np.full(len(numbers), np.nan))
    breaks = np.flatnonzero(np.diff(numbers) != 1) + 1
    for start, end in zip([0, *breaks], [*breaks, len(numbers)], strict=True):
        told = time_s[start:end][np.isfinite(time_s[start:end])]
        from_s, to_s = (float(told[0]), float(told[-1])) if len(told) else (None, None)
        first, last = int(numbers[start]), int(numbers[end - 1])
        yield {"first": first, "last": last, "from_s": from_s, "to_s": to_s}
