"""The stored files of a folder of maps. Each is named after its contents, and never changed."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ...stream.disk import sync_folder
from ...stream.errors import InputError, OutputError
from ...stream.folders import slug
from ..model.bounds import bounds_of
from ..model.harvest import numbers
from ..outputs.staging import writing_to
from .index import LOGS, LogFile

WORK = ".yieldstream-work"
"""The subfolder where a run's files wait until they are complete."""
CACHE = ".yieldstream-cache"
"""The subfolder of things that only save time."""
_DIGEST_CHARACTERS = 12


class LogStore(NamedTuple):
    """A new file waits in the work folder until `keep` makes it part of the folder of maps."""

    maps: Path

    @property
    def work(self) -> Path:
        return self.maps / WORK

    @property
    def cache(self) -> Path:
        return self.maps / CACHE

    def add(self, title: str, suffix: str, data: bytes | pa.Buffer) -> str:
        """Returns the name of the new file."""
        self.require_reach()
        name = f"{slug(title)}.{_digest(data)}{suffix}"
        draft = self.work / os.urandom(8).hex()  # Two workers may be given equal contents.
        with writing_to(self.maps):
            draft.write_bytes(data)
            draft.replace(self.work / name)
        return name

    def add_records(self, title: str, records: pd.DataFrame, threads: int = 1) -> LogFile:
        """Store a harvest table as a compressed Arrow file, without the name of its source."""
        table = pa.table({n: pa.array(own.array) for n, own in records.items() if n != "source"})
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=threads > 1)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, table.schema, options=options) as file:
            file.write_table(table)
        name = self.add(title, ".arrow", sink.getvalue())
        return LogFile(name, bounds_of(numbers(records, "lon"), numbers(records, "lat")))

    def read(self, name: str) -> bytes:
        path = self.work / name if (self.work / name).exists() else self.maps / LOGS / name
        data = path.read_bytes() if path.exists() else None
        if data is None or _digest(data) not in name:
            raise InputError(
                f"{path} is {'missing' if data is None else 'damaged'}: restore it, "
                "give its log again, or take the log out with --forget"
            )
        return data

    def records(self, name: str, source: str, rows: np.ndarray | None = None) -> pd.DataFrame:
        """A stored harvest table, or the rows of it that are flagged."""
        options = pa.ipc.IpcReadOptions(use_threads=False)
        table = pa.ipc.open_file(self.read(name), options=options).read_all()
        if rows is not None and not rows.all():
            table = table.take(np.flatnonzero(rows))
        records = table.to_pandas(use_threads=False, split_blocks=True)
        codes = np.zeros(len(records), np.int8)
        records.insert(0, "source", pd.Categorical.from_codes(codes, pd.Index([source], dtype=str)))
        return records

    def keep(self, names: Collection[str]) -> None:
        """Move those that are new into place, so that they outlast a power cut."""
        (self.maps / LOGS).mkdir(exist_ok=True)
        for path in (path for path in sorted(self.work.iterdir()) if path.name in names):
            kept = self.maps / LOGS / path.name
            if not (kept.exists() and _digest(kept.read_bytes()) in kept.name):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
                path.replace(kept)
        sync_folder(self.maps / LOGS)

    def require_reach(self) -> None:
        if not self.maps.exists():
            raise OutputError(
                f"a worker cannot see {self.maps}: all machines of a cluster need the inputs "
                "and the results' folder at the same paths"
            )


def _digest(data: bytes | pa.Buffer) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGEST_CHARACTERS]
