"""The index of a folder of maps: its logs, their options, and the names that it has given."""

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ...stream.disk import replace_file, sync_folder
from ...stream.errors import InputError
from ..model.bounds import Bounds
from ..model.harvest import SourceInfo

LOGS = "stored-logs"
"""The subfolder that holds the index and the files that it lists."""
INDEX = f"{LOGS}/index.json"
_FORMAT = 1

Points = list[tuple[float, float]]
"""Longitudes and latitudes, spread over a field, that say which ground is meant."""


class LogFile(Struct, frozen=True):
    """One batch of a log's records, in a file that is named after its contents."""

    name: str
    bounds: Bounds | None


class StoredLog(Struct, omit_defaults=True):
    """One yield file, journal or table, as it was read."""

    name: str
    """Unique in the folder. A second `day.csv` becomes `day.csv (2)`."""
    info: SourceInfo
    """What reading it showed, under the name that it was given with."""
    files: list[LogFile]
    years: dict[str, int] = {}
    """The user's `--year`, for the log or for each file that was replayed into it."""


class Run(Struct, omit_defaults=True):
    """Logs that were given together, and what was said about them."""

    logs: list[StoredLog]
    options: dict[str, Any] = {}
    """The options that were given, under their Python names."""
    boundaries: str | None = None
    edits: str | None = None
    """The stored GeoJSON files of `--boundaries` and `--edits`."""


class KeptTotal(Struct, omit_defaults=True):
    """The weighed mass of a whole field."""

    row: dict[str, Any]
    """The `Total` as it was read."""
    years: list[int | None] = []
    """The harvest years of the logs that it was given with, or the year of its field."""
    field: str | None = None
    points: Points = []
    """The field that it was first matched with, by name and by ground."""
    crop: str | None = None
    days: list[int] = []
    sources: list[str] = []
    """The crop, the days since 1970 and the logs tell that harvest from others of its ground."""
    cells: int = 0
    """The size of that harvest, in cells of the lattice."""


class Tickets(Struct, omit_defaults=True):
    """What one `--weighed` file gave."""

    file: str
    totals: list[KeptTotal] = []
    loads: list[dict[str, Any]] = []


class GivenName(Struct, omit_defaults=True):
    """The names that a field has had. They stay reserved for its ground when it is gone."""

    name: str
    folder: str
    ground: str
    year: int | None
    points: Points
    """The ground that has the names. If it is empty, the field was misplaced and the names are
    free."""
    source: str = ""
    day: int = 0
    """The field's first log and its day since 1970 tell it from other cuts of that ground and
    year."""
    name_key: str | None = None
    ground_key: str | None = None
    """What the names were made from. They hold while that stays; `None` agrees with anything."""


class Index(Struct):
    format: int = _FORMAT
    runs: list[Run] = []
    """The oldest first. A run is dropped when all its logs have been given again."""
    weighed: list[Tickets] = []
    names: list[GivenName] = []

    @property
    def logs(self) -> list[StoredLog]:
        return [log for run in self.runs for log in run.logs]

    def files(self) -> set[str]:
        polygons = {name for run in self.runs for name in (run.boundaries, run.edits) if name}
        return polygons | {file.name for log in self.logs for file in log.files}


def read_index(maps: Path) -> Index:
    """Read the index. A new folder, or one of version 0.2.0 or earlier, has an empty one."""
    path = maps / INDEX
    if not path.exists():
        return Index()
    try:
        index = msgspec.json.decode(path.read_bytes(), type=Index)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}): restore it from a backup") from None
    if index.format > _FORMAT:
        raise InputError(f"{maps} was written by a later yieldstream: upgrade to open it")
    names = [*index.files(), *(given.folder for given in index.names)]
    if bad := [name for name in names if not re.fullmatch(r"\w[\w.-]*", name)]:
        raise InputError(f"{path} is damaged: {bad[0]!r} is not a plain file name")
    return index


def encoded(index: Index) -> bytes:
    text = msgspec.json.format(msgspec.json.encode(index, enc_hook=lambda number: number.item()))
    # Lists of numbers stay on one line.
    return re.sub(rb"\n *(?=[-\d\]]|\[\n *[-\d])", b"", text) + b"\n"


def write_index(maps: Path, data: bytes) -> None:
    replace_file(maps / INDEX, data)
    sync_folder(maps / LOGS)
