"""Reads what `replay` is given, file by file: text, a capture, a journal, or any other format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from ..errors import InputError
from ..inputs.connection import capture_decoder
from ..inputs.read_options import ReadOptions
from ..inputs.rig import Completer, Rig
from ..inputs.text import TEXT_SUFFIXES, TextDecoder, chunks, naming
from ..inputs.text.row_parser import parse_by_column
from ..inputs.wires import Decoder
from ..journal import JournalReader, Settings, is_journal
from ..journal.format import to_entry
from ..journal.pieces import find_journals
from ..record import Record
from .early_lines import EarlyLines

Items = Iterable[Record | bytes]
Reader = Callable[[Path, ReadOptions], Items]
"""Reads any other format. Its result may have `batches` of (file name, records), which keep a
folder's files apart."""
_CHUNK_BYTES = 1 << 16


def read_logs(
    log: Path, rig: Rig, options: ReadOptions, reader: Reader | None
) -> Iterator[tuple[str, Items]]:
    """Yield the name and the items of each file in `log`."""
    if not log.exists():
        raise InputError(f"{log}: no such file")
    options, decoder = replace(options, width_m=options.width_m or rig.width_m), None
    batches: Iterable[tuple[str, Items]]
    if is_journal(log):
        batches = _journal_batches(log, options)
    elif log.is_file() and (decoder := _wire_decoder(log, rig, options)):
        batches = [(log.name, _decoded(log, decoder))]
    elif reader and not (log.is_file() and log.name.lower().endswith(TEXT_SUFFIXES)):
        items = reader(log, options)
        batches = getattr(items, "batches", [(log.name, items)])
    else:
        batches = [
            (log.name, _decoded(log, TextDecoder(options, title=log.name, bulk=parse_by_column)))
        ]
    for name, group in groupby(batches, itemgetter(0)):
        items = chain.from_iterable(batch for _, batch in group)
        if decoder is None and rig == Rig():
            yield name, items  # untouched, so that the journal and the file finalize alike
        else:
            complete = Completer(rig, options).complete
            yield name, (item if isinstance(item, bytes) else complete(item) for item in items)


def _journal_batches(log: Path, options: ReadOptions) -> Iterator[tuple[str, Items]]:
    reader = JournalReader(log)
    for journal in find_journals(reader.segments):
        name, early_lines = log.name, EarlyLines()
        for block in reader.blocks(journal.pieces):
            early_lines.see(block)
            if isinstance(block, Settings):
                name = block.source or log.name
            elif isinstance(block, bytes):
                yield name, [block]
            else:
                yield name, [to_entry(row).record for row in block]
        if recovered := early_lines.decode(options):
            yield log.name, recovered


def _wire_decoder(log: Path, rig: Rig, options: ReadOptions) -> Decoder | None:
    with log.open("rb") as file:
        return capture_decoder(file.read(_CHUNK_BYTES), rig, options)


def _decoded(log: Path, decoder: Decoder) -> Items:
    with naming(str(log)):
        for chunk in chunks(log, _CHUNK_BYTES):
            yield from decoder.feed(chunk)
        yield from decoder.flush()
