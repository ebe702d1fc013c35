"""`replay`: sends a log through the same steps as live input."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from itertools import chain, islice
from os.path import realpath
from pathlib import Path
from threading import Event

from ..errors import InputError, OutputError, SettingsError
from ..flags.filter import FilterSettings
from ..inputs.pace import check_rate, paced
from ..inputs.read_options import ReadOptions
from ..inputs.rig import Rig
from ..journal import Settings, is_journal
from ..journal.carrying import StatementCarrier
from ..journal.held import Held, Numbered, file_mark
from ..journal.writer import JournalWriter
from ..record import Record
from .box import box_id
from .logs import Items, Reader, read_logs
from .ordering import in_order_driven
from .outlet import VerdictOutlet
from .session import Session, SessionCounts, given
from .status import Status

_BATCH = 1024
_LONG_RECORDS = 50_000
"""A replay that has come this far is worth the start of a second process."""
_TURN_S = 0.05
"""A paced replay keeps the fields up this often, and not after every record."""
_MAX_LEADING_DAMAGE = 20_000


def replay(
    log: Path | str,
    journal: Path | str,
    *,
    rate: float = 0,
    rig: Rig | None = None,
    options: ReadOptions | None = None,
    rule: FilterSettings | None = None,
    verdicts: Path | str | None = None,
    maps: Path | str | None = None,
    correct: bool = True,
    status: Status | None = None,
    stop: Event | None = None,
    reader: Reader | None = None,
) -> SessionCounts:
    """Plays a log in the order driven, at `rate` times real speed. 0 is as fast as it goes.

    `log` is delimited text, a candump log, captured frames or another journal. Any other format
    needs a `reader`, such as `yieldstream.offline.readers.iter_records`. Records that the journal
    holds already are judged again under their own numbers, and not journaled twice.
    """
    log = Path(log)
    rig, options, rule = rig or Rig(), options or ReadOptions(), rule or FilterSettings()
    check_rate(rate)
    if realpath(log) in (realpath(path) for path in (journal, verdicts) if path):
        raise SettingsError(f"{log} cannot be both read and written")
    files = _with_marks(log, read_logs(log, rig, options, reader))
    # Up to the first record now, so that a file without one leaves no journal behind.
    files = chain([next(files)], files)
    settings = Settings(box=box_id(), filter=asdict(rule), options=given(rig, options))
    stop, session, player, outlet = stop or Event(), None, None, None
    with JournalWriter(journal, settings) as writer, ExitStack() as stack:
        held, statements = Held(writer.earlier), StatementCarrier(log, writer)
        for name, mark, items in files:
            if not is_journal(log):
                items = in_order_driven(items, merges_machines=bool(rate))
            source, numbered = held.match(settings._replace(source=name, mark=mark), items)
            if session is None or player is None:
                outlet = VerdictOutlet(verdicts, held.is_only(source), None) if verdicts else None
                _check(outlet, verdicts)
                session = Session(writer, rule, correct, maps, outlet, status)
                stack.enter_context(session.fields_kept(is_live=False))
                player = _Player(session, writer, rate, stop, stack)
            writer.change(source=source, mark=mark, source_records=None)
            before = session.counts["records"]
            if not player.play(statements.noted(numbered)):
                break
            writer.change(source_records=session.counts["records"] - before)
        assert session
        statements.carry()
        stack.close()
        summary = session.finish()
        _check(outlet, verdicts)
        return summary


class _Player:
    def __init__(
        self, session: Session, journal: JournalWriter, rate: float, stop: Event, stack: ExitStack
    ) -> None:
        self._session, self._journal, self._rate, self._stop = session, journal, rate, stop
        self._stack = stack
        self._has_spare_core = session.corrects and not rate and (os.cpu_count() or 1) > 1
        self._turn_at_s = 0.0

    def play(self, numbered: Iterable[Numbered]) -> bool:
        """Returns whether the file was played to its end."""
        session, rate = self._session, self._rate
        numbered = paced(numbered, rate, lambda pair: pair[0])
        while batch := list(islice(numbered, 1 if rate else _BATCH)):
            if self._has_spare_core and session.counts["records"] >= _LONG_RECORDS:
                self._has_spare_core = False
                self._stack.enter_context(session.on_two_cores())
            session.take(batch)
            if not rate or time.monotonic() >= self._turn_at_s:
                session.keep_fields_up(is_hurried=not rate)
                session.report()
                self._turn_at_s = time.monotonic() + _TURN_S
            if self._journal.trouble or self._stop.is_set():
                return False
        return True


def _check(outlet: VerdictOutlet | None, verdicts: Path | str | None) -> None:
    if outlet and (trouble := outlet.trouble):
        outlet.close()
        raise OutputError(f"cannot write verdicts to {verdicts}: {trouble}")


def _with_marks(log: Path, files: Iterable[tuple[str, Items]]) -> Iterator[tuple[str, str, Items]]:
    """Yields the name, mark and items of each file that holds a record."""
    found = False
    for name, items in files:
        items, leading = iter(items), []
        for item in islice(items, _MAX_LEADING_DAMAGE):
            leading.append(item)
            if isinstance(item, Record):
                found = True
                yield name, file_mark(item), chain(leading, items)
                break
    if not found:
        raise InputError(f"{log}: it holds no reading of yield or grain flow")
