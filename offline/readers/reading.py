"""Reads sources into harvest tables."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd

from ...stream.errors import InputError, NoYieldError
from ...stream.inputs.columns.names import check_options
from ...stream.inputs.columns.table import Columns, take, to_records
from ...stream.inputs.read_options import ReadOptions
from ...stream.inputs.text import naming
from ...stream.record import Record
from ...stream.words import words
from ..model.harvest import Harvest, SourceInfo, harvest_table, join_tables
from .formats import load_reader
from .hindsight import with_hindsight
from .journal_gaps import warn_of_gaps
from .limits import MAX_RECORDS, refuse_above
from .sources import Inputs, Source, find_sources
from .tables import read_frame
from .unused_options import unused_options


def _read(source: Source, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    if source.frame is not None:
        yield from read_frame(source.frame, options, info)
    elif source.problem or source.reader is None:
        raise source.problem or InputError("no reader takes it")
    else:
        with source.on_disk() as path:
            batches = load_reader(source.reader)(path, options, info)
            yield from with_hindsight(batches, options, info) if source.is_journal else batches


def _first_spelling(seen: dict[str, str], name: str | None) -> str | None:
    """`Combine 1` and `COMBINE 1.` are one machine, as `Alto` and `ALTO` are one variety."""
    return name and seen.setdefault(" ".join(words(name)) or name, name)


def _batches(source: Source, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    check_options(options)
    spellings: dict[str, dict[str, str]] = {"machine": {}, "variety": {}}
    crops: set[str] = set()

    with naming(source.name):
        try:
            for columns in _read(source, options, info):
                info.records += len(columns["lon"])
                refuse_above(info.records, MAX_RECORDS, "records or more")
                for name in columns.keys() & spellings.keys():
                    columns[name] = columns[name].map(partial(_first_spelling, spellings[name]))
                if options.crop:
                    crops.update(filter(None, columns["crop"].used_labels()))
                yield columns
        except NoYieldError as error:
            if source.given:
                raise
            info.skipped = str(error)
            return
        if not info.records:
            raise InputError("it holds no records" + (", only damage" if info.damaged else ""))
    info.warnings += unused_options(options, info, crops)
    info.notes[:] = dict.fromkeys(info.notes)
    info.warnings[:] = dict.fromkeys(info.warnings)


def read_batches(source: Source, options: ReadOptions, info: SourceInfo) -> Iterator[pd.DataFrame]:
    """Yield one source as harvest tables of bounded size. `info` is complete after the last.

    A file that lay in a folder or zip and is no yield log gives none, and `info.skipped` says why.
    Anything else that cannot be read raises an `InputError` that names the source.
    """
    for columns in _batches(source, options, info):
        yield harvest_table(columns, source.name, info.records - len(columns["lon"]))


def read(inputs: Inputs, options: ReadOptions | None = None, **settings: Any) -> Harvest:
    """Read journals, yield files, zips and folders into one table.

    `settings` are the fields of `ReadOptions`, as in `read("north.shp", crop="barley")`.
    """
    options = ReadOptions(**{**vars(options or ReadOptions()), **settings})
    tables, infos = [], []
    for source in find_sources(inputs):
        infos.append(SourceInfo(source.name))
        tables += read_batches(source, options, infos[-1])
    if not tables:
        raise nothing_read(infos)
    warn_of_gaps(infos)
    return Harvest(join_tables(tables), infos)


class Records(Iterator[Record]):
    """Iterates over records. `replay` reads `batches` instead, which name each record's file."""

    def __init__(self, batches: Iterator[tuple[str, list[Record]]]) -> None:
        self.batches = batches
        self._records = chain.from_iterable(records for _, records in batches)

    def __next__(self) -> Record:
        return next(self._records)


def iter_records(inputs: Inputs, options: ReadOptions | None = None) -> Records:
    """Iterate over the records that `read` would return, without holding them all."""
    return Records(_record_batches(inputs, options or ReadOptions()))


def _record_batches(inputs: Inputs, options: ReadOptions) -> Iterator[tuple[str, list[Record]]]:
    infos = []
    for source in find_sources(inputs):
        infos.append(SourceInfo(source.name))
        for columns in _batches(source, options, infos[-1]):
            name = ("log" in columns and columns["log"].labels[0]) or source.name
            for start in range(0, len(columns["lon"]), 5000):
                yield name, to_records(take(columns, slice(start, start + 5000)))
    if not any(info.records for info in infos):
        raise nothing_read(infos)


def nothing_read(infos: list[SourceInfo]) -> InputError:
    reasons = "".join(f"\n  {info.name}: {info.skipped}" for info in infos[:20])
    return InputError(f"no yield log was found{':' if reasons else ''}{reasons}")
