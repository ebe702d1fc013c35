"""A journal's records, under the numbers that its verdicts carry."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from ...stream.columns.layout import Layout
from ...stream.columns.table import Columns, from_records
from ...stream.journal import Entry, JournalReader
from ...stream.read_options import ReadOptions
from ..harvest import SourceInfo

_BATCH_FRAMES = 50_000


def read(path: Path, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    info.format = "journal"
    reader = JournalReader(path)
    frames = iter(reader)
    naming = Layout({}, crop=options.crop)
    while batch := list(islice(frames, _BATCH_FRAMES)):
        info.damaged += sum(isinstance(frame, bytes) for frame in batch)
        entries = [frame for frame in batch if isinstance(frame, Entry)]
        if entries:
            info.rows += len(entries)
            columns = from_records(entry.record for entry in entries)
            columns["crop"] = columns["crop"].map(naming.crop_name)
            yield columns | {"record": np.array([entry.number for entry in entries])}
    if reader.damaged:
        info.damaged += reader.damaged
        info.notes.append(f"{reader.damaged_bytes:,} damaged bytes of the journal were passed over")
