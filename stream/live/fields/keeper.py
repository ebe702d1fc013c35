"""Runs the `Mapper` for a session: where its records come from, and what a failure costs.

Under `listen` it has a thread of its own, so that no live verdict waits for it. The box's own
records come through a queue. Its peers' are read from the copies of their journals.
"""

import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...errors import OutputError
from ...flags.filter import FilterSettings
from ...flags.screening import screen
from ...journal.copying.protocol import journal_key
from ...journal.writer import JournalWriter
from ..peers import PeerCopies, PeerRecords
from .backfill import backfill
from .drawing import BoxMap
from .map_folder import MapFolder
from .mapper import Mapper
from .overview import Overview, overview_of
from .rows import Judged
from .schedule import Schedule, ScheduleClock
from .settling import Settled
from .store import FILE_NAME, FieldStore, restore_from
from .work import draw_field

_TICK_S = 1.0
_QUEUE_RECORDS = 2_000
"""What does not fit is read back from the journal."""
_PEER_RECORDS_A_TURN = 30_000
"""After this many, the box's own records get their turn again."""
_RETRY_S = 10.0
_REPLAY_THREADS = 2
"""Each holds a piece in memory. `listen` uses one, and leaves the other cores to the input."""


class Keeper:
    def __init__(
        self,
        journal: JournalWriter,
        rule: FilterSettings,
        corrects: bool,
        maps: Path | str | None,
        emit: Callable[[Settled], None],
        clock: ScheduleClock,
    ) -> None:
        self.overview = Overview()
        self.troubles: dict[str, str] = {}
        """These two are replaced whole, so other threads may read them."""
        self.see_peer: Callable[[PeerRecords], None] = lambda _: None
        """It is called in the keeper's thread with each batch of a peer's records."""
        self._journal, self._rule, self.corrects, self._emit = journal, rule, corrects, emit
        self._key = journal_key(journal.settings)
        self._maps = MapFolder(maps) if maps else None
        self._queue: deque[Judged] = deque()
        self._queued = self._taken = 0
        self._end = journal.next_number
        """The number after the last record that it was given."""
        self._store: FieldStore | None = None
        self._mapper: Mapper | None = None
        self._copies = PeerCopies(journal.folder)
        self._is_live = self._is_damaged = self._was_rebuilt = self._has_finished = False
        self._is_first_opening = True
        self._schedule = Schedule(clock)

    def map_of(self, id: int) -> BoxMap | None:
        """Any thread may call this, also after the session has ended."""
        with suppress(sqlite3.Error, OSError):
            if mapper := self._mapper:
                return mapper.map_of(id)
            folder, estimates = self._journal.folder, self.overview.estimates.get(id)
            if self._has_finished and estimates and (folder / FILE_NAME).exists():
                with closing(FieldStore(folder)) as store:
                    return draw_field(store, id, estimates)
        return None

    def spans_of(self, id: int) -> list[tuple[int, int]]:
        """Any thread may call this. Records not yet placed go with the record before them."""
        overview = self.overview
        return [
            (first, max(end, self._end) if end == overview.next_number else end)
            for first, end in overview.spans.get(id, [])
        ]

    def put(self, judged: Judged) -> None:
        """Never waits."""
        if self._queued - self._taken < _QUEUE_RECORDS:
            self._queued += len(judged.numbers)
            self._queue.append(judged)
        self._end = max(self._end, max(judged.numbers) + 1)

    @contextmanager
    def in_background(self, while_finishing: Callable[[], None]) -> Iterator[None]:
        """Serves `listen`. A failure is an alert, and the journal makes up for it later.

        On the way out it may have much to catch up with, and calls `while_finishing` now and then.
        """
        self._is_live, opened, done = True, threading.Event(), threading.Event()

        def keep_working() -> None:
            self._guarded(self._open)
            opened.set()
            while not done.wait(_TICK_S if self._mapper or self._is_damaged else _RETRY_S):
                self._guarded(lambda: self.work(is_hurried=False))
            # In this thread, which has the memory for it already.
            self._guarded(self._finish)

        thread = threading.Thread(target=keep_working, daemon=True)
        thread.start()
        opened.wait(_TICK_S)
        try:
            yield
        finally:
            done.set()
            while thread.is_alive():
                thread.join(_TICK_S)
                while_finishing()

    @contextmanager
    def in_foreground(self, is_live: bool) -> Iterator[None]:
        """Serves a caller that calls `work` itself, as `replay` does. A failure is an error."""
        self._is_live = is_live
        if self._maps:
            self._write_maps(self._maps.check)
            self._raise_trouble()
        try:
            try:
                self._open()
            except (sqlite3.DatabaseError, KeyError, TypeError, ValueError):
                self._is_damaged = True
                self._open()
            self.work(is_hurried=True)
            yield
            self._finish()
        except sqlite3.Error as error:
            if not isinstance(error, sqlite3.OperationalError):  # The next run rebuilds it.
                self._shut()
                FieldStore(self._journal.folder, afresh=True).close()
            raise OutputError(
                f"cannot keep the fields in {self._journal.folder}: {error}"
            ) from None
        finally:
            self._shut()
        self._raise_trouble()

    def work(self, is_hurried: bool) -> None:
        """Takes in what has come, and does whatever is due."""
        mapper = self._mapper or self._open()
        self._take_own(mapper)
        self._take_peers(mapper)
        self._keep_up(mapper, is_hurried)

    def _keep_up(self, mapper: Mapper, is_hurried: bool) -> None:
        self._schedule.do_what_is_due(mapper, is_hurried)
        if not is_hurried:
            self._publish(mapper)
        if self._schedule.is_save_due or mapper.store.is_moved:
            self._save(mapper)

    def _take_own(self, mapper: Mapper) -> None:
        end = self._end
        batches = [self._queue.popleft() for _ in range(len(self._queue))]
        self._taken += sum(len(batch.numbers) for batch in batches)
        mapper.hear(self._key, self._journal.stated)
        for judged in Judged.joined(batches):
            if min(judged.numbers) < (next_number := mapper.next_numbers[self._key]):
                is_new = [number >= next_number for number in judged.numbers]
                mapper.settle_again(judged.where([not new for new in is_new]))
                judged = judged.where(is_new)
            else:
                self._backfill(mapper, judged.numbers[0])
            if judged.numbers:
                mapper.add(self._key, judged)
        self._backfill(mapper, end)

    def _backfill(self, mapper: Mapper, end: int) -> None:
        if end <= (first := mapper.next_numbers[self._key]):
            return
        for judged, settled in backfill(self._journal.folder, self._journal.settings, first, end):
            mapper.add(self._key, judged, settled)
            self._keep_up(mapper, is_hurried=True)
        mapper.next_numbers[self._key] = end

    def _take_peers(self, mapper: Mapper) -> bool:
        """Returns whether more records may be waiting."""
        taken = 0
        for news in self._copies.news(mapper.next_numbers):
            if stated := self._copies.stated.get(news.key):
                mapper.hear(news.key, stated)
            mapper.add(news.key, Judged(*news[1:], list(map(screen, news.records))))
            self.see_peer(news)
            self._schedule.see_peer()
            if (taken := taken + len(news.numbers)) >= _PEER_RECORDS_A_TURN:
                return True
        for key, stated in self._copies.stated.items():
            mapper.hear(key, stated)
        return False

    def _finish(self) -> None:
        mapper = self._mapper or self._open()
        self._take_own(mapper)
        while self._take_peers(mapper):
            self._keep_up(mapper, is_hurried=True)
        mapper.close()
        self._save(mapper)
        self._has_finished = True
        self._shut()

    def _publish(self, mapper: Mapper) -> None:
        if mapper.is_changed:
            mapper.is_changed, self.overview = False, overview_of(mapper)

    def _save(self, mapper: Mapper) -> None:
        self._publish(mapper)
        mapper.save()
        self._schedule.saved()
        if maps := self._maps:

            def covers(id: int, lon: float, lat: float) -> bool:
                return mapper.tracker.covers(mapper.tracker.fields[id], lon, lat)

            def write() -> None:
                maps.write(self.overview.fields, self.map_of, covers)
                mapper.store.commit({"maps": maps.own}, {})
                if self._is_live:
                    mapper.store.link_into(maps.path)

            self._write_maps(write)

    def _write_maps(self, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            self.troubles = self.troubles | {"maps": f"Cannot write the maps: {error.strerror}."}
        else:
            self.troubles = {kind: text for kind, text in self.troubles.items() if kind != "maps"}

    def _open(self) -> Mapper:
        self._shut()
        journal, store = self._journal, self._open_store()
        state = store.state()
        former = [key for key in state.get("own", []) if key != self._key]
        own = {"own": [*former, self._key], "folder": str(journal.folder)}
        threads = 1 if self._is_live else _REPLAY_THREADS
        mapper = Mapper(store, self._key, self._rule, self.corrects, self._emit, threads)
        for key in former:
            mapper.release(key)
        if self._is_first_opening and mapper.next_numbers[self._key] > journal.earlier.next_number:
            mapper.go_back_to(journal.earlier.next_number)
        mapper.save()
        store.commit(own | {"corrects": self.corrects}, {})
        if self._maps:
            self._maps.own = state.get("maps", [])
        self._copies = PeerCopies(journal.folder, skipped_keys=own["own"])
        self._mapper, self._is_first_opening, self._is_damaged = mapper, False, False
        self.troubles = {kind: text for kind, text in self.troubles.items() if kind != "fields"}
        self._publish(mapper)
        return mapper

    def _open_store(self) -> FieldStore:
        """A live box goes on with its fields when its journal's files or folder were moved away."""
        folder = self._journal.folder
        was_moved = self._is_live and not self._journal.earlier.pieces
        if was_moved and self._maps:
            with suppress(OSError):
                restore_from(self._maps.path, folder)
        self._store = store = FieldStore(folder, afresh=self._is_damaged)
        if "own" in (state := store.state()):
            is_own = self._key in state["own"] or (was_moved and state["folder"] == str(folder))
            if not is_own or state["corrects"] != self.corrects:
                store.close()
                self._store = store = FieldStore(folder, afresh=True)
        return store

    def _shut(self) -> None:
        store, self._store, self._mapper = self._store, None, None
        if store:
            with suppress(sqlite3.Error):
                store.close()

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:  # Whatever it is, the journal and the live verdicts must go on.
            self.troubles = self.troubles | {"fields": f"The map is not kept up: {error}."}
            # A full disk leaves the cache sound. After anything else it is rebuilt, once a run.
            if not (self._was_rebuilt or isinstance(error, sqlite3.OperationalError | OSError)):
                self._is_damaged = self._was_rebuilt = True
            self._shut()

    def _raise_trouble(self) -> None:
        for text in self.troubles.values():
            raise OutputError(text[0].lower() + text[1:-1])
