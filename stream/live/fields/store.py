"""The fields and their blocks of records, in a SQLite file beside the journal.

It is a cache: when it is missing, damaged or from another release, the journals rebuild it.
A commit is all or nothing, so a kill or a power cut only takes it back to the commit before.
"""

import json
import math
import os
import shutil
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...corrections.windows import changes, median_of
from ...fields.lattice import FINE, Keys, Lattice, sorted_cells
from ...limits import DAY_S, is_plausible_width
from ...reasons import Reason
from .drawing import SUMS
from .rows import BLOCK_RECORDS, ROW, Rows, Stretch, TrackKey, is_cutting, join

FILE_NAME = ".fields.sqlite"
NO_FIELD = 0
"""This id holds the latest rows of no field, since a stated width can yet make readings of them."""
DRAFT = 0
"""The stamp of a block that was corrected among a few neighbours only."""
TRACK = Lattice(10.0)
"""Its cells are fine enough to tell a block's next pass from the third."""
_FORMAT = f"5 {ROW.descr} {SUMS.descr}"
_LONGEST_INTERVAL_S = 5.0
_PRAGMAS = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
PRAGMA journal_size_limit = 4000000; PRAGMA cache_size = -512; PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS state (key PRIMARY KEY, value TEXT);
"""
_OF_BLOCK = "block INTEGER PRIMARY KEY REFERENCES blocks ON DELETE CASCADE"
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS fields (key PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS texts (key PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS tracks (key PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS pieces (field, key, value TEXT, PRIMARY KEY (field, key));
CREATE TABLE IF NOT EXISTS blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, field, track, place, version, stamp, size, readings,
    waiting, first, last, time_s, interval_s, width_m, lon, lat);
CREATE TABLE IF NOT EXISTS ground ({_OF_BLOCK}, cells BLOB, cut_cells BLOB);
CREATE TABLE IF NOT EXISTS rows ({_OF_BLOCK}, value BLOB);
CREATE TABLE IF NOT EXISTS pixels ({_OF_BLOCK}, value BLOB);
CREATE INDEX IF NOT EXISTS by_field ON blocks (field, track, place);
CREATE INDEX IF NOT EXISTS by_number ON blocks (track, last);
"""


class Block(NamedTuple):
    """One field's share of `BLOCK_RECORDS` consecutive records of a track.

    Blocks are cut by the records' ranks, so they do not depend on how the records were batched.
    """

    id: int
    field: int
    track: int
    place: int
    """Counts the blocks along the track."""
    version: int
    """Counts the changes to the set of its records."""
    stamp: int | None
    """The key of the piece that corrected it, or `DRAFT`, or `None` if it has changed since."""
    size: int
    readings: int
    waiting: int
    """How many of its records have had no settled verdict."""
    first: int
    last: int
    """The numbers of its first and last records in their journal."""
    time_s: float | None
    """When its middle record was cut. A date alone counts as its midnight."""
    interval_s: float | None
    width_m: float | None
    """The usual logged width."""
    lon: float
    lat: float


class TrackTally(NamedTuple):
    records: int = 0
    start_s: float = math.inf
    end_s: float = -math.inf


class FieldStore:
    def __init__(self, folder: Path, afresh: bool = False) -> None:
        self._path = folder / FILE_NAME
        self._db = self._connect(afresh)
        if (state := self.state()) and state.get("format") != _FORMAT:
            self._db.close()
            self._db = self._connect(afresh=True)
        self._db.executescript(_SCHEMA)
        self._put("state", {"format": _FORMAT})
        self._stat = self._path.stat()
        self._texts = [tuple(texts) for texts in self._table("texts").values()]
        self._text_ids = {texts: id for id, texts in enumerate(self._texts)}
        stored = self._table("tracks").values()
        self.tracks = [TrackKey(*track) for track, _ in stored]
        """A block's `track` is a place in this list."""
        self.tallies = [TrackTally(*tally) for _, tally in stored]
        self._track_ids = {track: id for id, track in enumerate(self.tracks)}
        self._grown_tracks: set[int] = set()

    @property
    def is_moved(self) -> bool:
        """Whether its file is no longer in the journal's folder. The next commit puts it back."""
        try:
            return not os.path.samestat(self._stat, self._path.stat())
        except FileNotFoundError:
            return True

    def close(self) -> None:
        self._db.close()

    def state(self) -> dict[str, Any]:
        return self._table("state")

    def fields(self) -> dict[int, Any]:
        return self._table("fields")

    def commit(self, state: Mapping[str, Any], fields: Mapping[int, Any]) -> None:
        """Saves these JSON values, and all changes to blocks since the last commit."""
        self._put("state", state)
        self._put("fields", fields)
        self._put("tracks", {id: (self.tracks[id], self.tallies[id]) for id in self._grown_tracks})
        self._db.commit()
        self._grown_tracks.clear()
        if self.is_moved and self._path.parent.is_dir():
            moved = self._connect(afresh=True)
            self._db.backup(moved)
            self._db.close()
            self._db, self._stat = moved, self._path.stat()

    def link_into(self, folder: Path) -> None:
        """Gives the file a second name, which stays behind if the journal's folder is moved."""
        self._db.execute("PRAGMA wal_checkpoint")
        spare = folder / FILE_NAME
        with suppress(OSError):  # It takes a file system with hard links, and one disk.
            if not (spare.exists() and spare.samefile(self._path)):
                spare.unlink(missing_ok=True)
                spare.hardlink_to(self._path)

    def enter(self, logged: Stretch) -> None:
        """Gives new rows their ranks on their track, and the number of their logged texts."""
        label, rows = logged
        texts = label.name, label.crop, label.cut
        if texts not in self._text_ids:
            self._put("texts", {len(self._texts): texts})
            self._text_ids[texts] = len(self._texts)
            self._texts.append(texts)
        id = self._track_ids.setdefault(label.track, len(self.tracks))
        if id == len(self.tracks):
            self.tracks.append(label.track)
            self.tallies.append(TrackTally())
        count, start_s, end_s = self.tallies[id]
        rows["rank"], rows["texts"] = np.arange(count, count + len(rows)), self._text_ids[texts]
        start_s = float(np.fmin.reduce(rows["time_s"], initial=start_s))
        end_s = float(np.fmax.reduce(rows["time_s"], initial=end_s))
        self.tallies[id] = TrackTally(count + len(rows), start_s, end_s)
        self._grown_tracks.add(id)

    def blocks(self, field: int) -> list[Block]:
        """A field's blocks, track by track."""
        query = "* FROM blocks WHERE field = ? ORDER BY track, place"
        return list(map(Block._make, self._query(query, field)))

    def blocks_between(self, journal: str, first: int, end: int) -> list[Block]:
        """The blocks of any field that may hold these record numbers of a journal."""
        query = "* FROM blocks WHERE track = ? AND last >= ? AND first < ? ORDER BY place"
        return [
            Block._make(found)
            for id, track in enumerate(self.tracks)
            if track.journal == journal
            for found in self._query(query, id, first, end)
        ]

    def spans(self, field: int, journal: str) -> list[tuple[int, int]]:
        """The runs of a journal's records in a field: each one's first number, and its end."""
        found = self._query("track, first, last FROM blocks WHERE field = ? ORDER BY first", field)
        spans: list[tuple[int, int]] = []
        for track, first, last in found:
            if self.tracks[track].journal != journal or last < 0:
                continue
            if spans and first <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(spans[-1][1], last + 1)
            else:
                spans.append((first, last + 1))
        return spans

    def cells(self, field: int) -> dict[int, bytes]:
        """By block, the cells of `TRACK` that the header ran over."""
        return dict(self._of_field("id, cells", "ground", field))

    def cut_cells(self, field: int) -> Keys:
        """The cells of `FINE` that hold a reading, sorted."""
        found = self._of_field("cut_cells", "ground", field)
        return sorted_cells(np.frombuffer(b"".join(cells for (cells,) in found), np.int64))

    def pixels(self, field: int) -> list[tuple[int, float | None, bytes]]:
        """The track, the time and the `SUMS` of each block that has been corrected."""
        return list(self._of_field("track, time_s, value", "pixels", field))

    def rows(self, blocks: Iterable[Block]) -> Rows:
        found = (self._query("value FROM rows WHERE block = ?", b.id).fetchone() for b in blocks)
        return np.frombuffer(bytearray().join(value for (value,) in found), ROW)

    def as_logged(self, block: Block, rows: Rows) -> Iterator[Stretch]:
        """Cuts a block's rows into views that share their logged texts."""
        for start, end in pairwise([*np.flatnonzero(changes(rows["texts"])).tolist(), len(rows)]):
            texts = self._texts[rows["texts"][start]]
            yield Stretch.of(self.tracks[block.track], texts, rows[start:end])

    def append(self, field: int, stretch: Stretch) -> None:
        """Adds rows to the field's blocks. A row that is there already is not added again."""
        track, places = self._track_ids[stretch.label.track], stretch.rows["rank"] // BLOCK_RECORDS
        query = "* FROM blocks WHERE field = ? AND track = ? AND place = ?"
        for start, end in pairwise([*np.flatnonzero(changes(places)).tolist(), len(places)]):
            rows, key = stretch.rows[start:end], (field, track, int(places[start]))
            if found := self._query(query, *key).fetchone():
                rows = join([self.rows([block := Block._make(found)]), rows])
                self.replace_rows(block, rows.take(np.unique(rows["rank"], return_index=True)[1]))
            else:
                self._write_block((None, *key, 0), rows)

    def replace_rows(self, block: Block, rows: Rows) -> None:
        """Gives a block other records. With none, it is deleted."""
        if len(rows):
            self._write_block((*block[:4], block.version + 1), rows)
        else:
            self._db.execute("DELETE FROM blocks WHERE id = ?", (block.id,))

    def put_rows(self, block: Block, rows: Rows) -> None:
        """Saves new results and verdicts for the records that a block has."""
        waiting = len(rows) - int(np.count_nonzero(rows["settled"]))
        self._db.execute("UPDATE rows SET value = ? WHERE block = ?", (rows.tobytes(), block.id))
        self._db.execute("UPDATE blocks SET waiting = ? WHERE id = ?", (waiting, block.id))

    def put_pixels(self, block: Block, pixels: bytes, stamp: int) -> None:
        self._db.execute("REPLACE INTO pixels VALUES (?, ?)", (block.id, pixels))
        self._db.execute("UPDATE blocks SET stamp = ? WHERE id = ?", (stamp, block.id))

    def clear_pixels(self, field: int) -> None:
        query = "DELETE FROM pixels WHERE block IN (SELECT id FROM blocks WHERE field = ?)"
        self._db.execute(query, (field,))
        self._db.execute("UPDATE blocks SET stamp = NULL WHERE field = ?", (field,))
        self._db.execute("DELETE FROM pieces WHERE field = ?", (field,))

    def finding(self, field: int, key: int) -> Any:
        """What was found in the piece with this key, or `None`."""
        found = self._query("value FROM pieces WHERE field = ? AND key = ?", field, key).fetchone()
        return json.loads(found[0]) if found else None

    def put_finding(self, field: int, key: int, value: Any) -> None:
        self._db.execute("REPLACE INTO pieces VALUES (?, ?, ?)", (field, key, json.dumps(value)))

    def keep_findings(self, field: int, keys: Collection[int]) -> None:
        stored = self._query("field, key FROM pieces WHERE field = ?", field)
        stale = [each for each in stored if each[1] not in keys]
        self._db.executemany("DELETE FROM pieces WHERE field = ? AND key = ?", stale)

    def reassign(self, field: int, to: int) -> None:
        """Gives all of a field's blocks to a field that has none."""
        self._db.execute("UPDATE blocks SET field = ? WHERE field = ?", (to, field))

    def trim(self, field: int, most_blocks: int) -> None:
        """Deletes a field's oldest blocks."""
        oldest = "SELECT id FROM blocks WHERE field = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        self._db.execute(f"DELETE FROM blocks WHERE id IN ({oldest})", (field, most_blocks))

    def delete(self, field: int) -> None:
        for rest in ("blocks WHERE field", "pieces WHERE field", "fields WHERE key"):
            self._db.execute(f"DELETE FROM {rest} = ?", (field,))

    def _write_block(self, identity: tuple[Any, ...], rows: Rows) -> None:
        cutting, width_m, numbers = is_cutting(rows), rows["logged_width_m"], rows["number"]
        lon, lat, time_s, day = rows[["lon", "lat", "time_s", "day"]][len(rows) // 2].item()
        block = Block._make(
            (
                *identity,
                None,
                len(rows),
                int(np.count_nonzero(cutting)),
                len(rows) - int(np.count_nonzero(rows["settled"])),
                int(numbers[numbers >= 0].min(initial=numbers.max())),
                int(numbers.max()),
                day * DAY_S if math.isnan(time_s) else time_s,  # SQLite stores NaN as NULL.
                _interval_s(rows),
                median_of(width_m[is_plausible_width(width_m)]),
                lon,
                lat,
            )
        )
        # An upsert, since `REPLACE` would delete the pixels that the block still shows.
        values, names = ", ".join("?" * len(block)), ", ".join(Block._fields[1:])
        query = f"INSERT INTO blocks VALUES ({values}) ON CONFLICT (id) DO UPDATE SET ({names})"
        cursor = self._db.execute(f"{query} = ({values[3:]})", (*block, *block[1:]))
        id = block.id or cursor.lastrowid
        cells = sorted_cells(
            TRACK.keys(rows["lon"], rows["lat"])[rows["live"] != Reason.HEADER_UP]
        ).tobytes()
        cut_cells = sorted_cells(FINE.keys(rows["lon"], rows["lat"])[cutting]).tobytes()
        self._db.execute("REPLACE INTO ground VALUES (?, ?, ?)", (id, cells, cut_cells))
        self._db.execute("REPLACE INTO rows VALUES (?, ?)", (id, rows.tobytes()))

    def _of_field(self, columns: str, table: str, field: int) -> sqlite3.Cursor:
        joined = f"blocks JOIN {table} ON block = id"
        return self._query(f"{columns} FROM {joined} WHERE field = ? ORDER BY track, place", field)

    def _query(self, selection: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(f"SELECT {selection}", values)

    def _table(self, name: str) -> dict[Any, Any]:
        return {key: json.loads(text) for key, text in self._query(f"* FROM {name} ORDER BY key")}

    def _put(self, table: str, values: Mapping[Any, Any]) -> None:
        texts = [(key, json.dumps(value)) for key, value in values.items()]
        self._db.executemany(f"REPLACE INTO {table} VALUES (?, ?)", texts)

    def _connect(self, afresh: bool) -> sqlite3.Connection:
        for path in self._path.parent.glob(f"{FILE_NAME}*") if afresh else ():
            path.unlink()
        db = sqlite3.connect(self._path, check_same_thread=False)
        try:
            db.executescript(_PRAGMAS)
        except sqlite3.Error:
            db.close()
            raise
        return db


def restore_from(spare_folder: Path, folder: Path) -> None:
    """Copies the file that `link_into` left behind to a journal's folder that has none."""
    if (spare_folder / FILE_NAME).is_file() and not (folder / FILE_NAME).exists():
        shutil.copyfile(spare_folder / FILE_NAME, unfinished := folder / f"{FILE_NAME}.new")
        unfinished.rename(folder / FILE_NAME)


def _interval_s(rows: Rows) -> float | None:
    """The usual time between the records, also if their clock ticks more slowly."""
    steps_s = np.diff(rows["time_s"])
    steps_s = steps_s[(steps_s >= 0) & (steps_s <= _LONGEST_INTERVAL_S)]
    return max(float(steps_s.mean()), 0.01) if np.count_nonzero(steps_s) > 2 else None
