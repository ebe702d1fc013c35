"""The loop that `listen` and `replay` share: journal each record, judge it, then report."""

import json
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..flags.filter import FilterSettings, StreamFilter
from ..flags.verdict import Verdict
from ..journal import JournalReader, Settings
from ..journal.format import to_entry
from ..journal.held import Numbered
from ..journal.stored_flags import REASONS
from ..journal.writer import JournalWriter
from ..record import Record
from .fields.keeper import Keeper
from .fields.restating import RecordRestater
from .fields.rows import Judged
from .fields.schedule import ScheduleClock
from .fields.settling import Settled
from .flag_log import FlagLog
from .judge_process import JudgeProcess
from .outlet import VerdictOutlet
from .status import Status

LOW_DISK_BYTES = 200 << 20
_FLUSH_VERDICTS = 1000
_RESTORED_RECORDS = 30_000
"""A restart puts this many back among the live rule's neighbours: 50 ha at one record a second,
in under a second. The fields' maps and totals do not depend on it."""
_THREAD_TURN_S = 0.0001
"""The longest that the corrections' thread may keep the interpreter from the live verdicts'. By
default that is 5 ms, each of the several times that a record needs it."""


class SessionCounts(NamedTuple):
    """What a session did."""

    counts: dict[str, int]
    """`records` and `undecoded` always, and whatever else was counted, such as `disconnects`."""
    flags: dict[str, int]
    """The settled flags, by name."""


class _Taken(NamedTuple):
    source: str | None
    numbers: list[int]
    logged: list[Record]
    records: list[Record]
    """The records under what the driver has stated."""


def given(*groups: Any) -> dict[str, Any]:
    """Collects the settings of some dataclasses that are not at their defaults, for a journal."""
    changed = {
        name: value
        for group in groups
        for name, value in asdict(group).items()
        if value != getattr(type(group)(), name)
    }
    return json.loads(json.dumps(changed))


class Session:
    """Journals and judges records. Use `fields_kept` around all calls of `take`.

    With `corrects`, the filter gives only the live verdicts, and the fields the settled ones.
    """

    def __init__(
        self,
        journal: JournalWriter,
        rule: FilterSettings,
        corrects: bool,
        maps: Path | str | None,
        outlet: VerdictOutlet | None,
        status: Status | None,
        clock: ScheduleClock = time,
    ) -> None:
        self.counts = {"records": 0, "undecoded": 0}
        self._journal, self.corrects = journal, corrects
        self._judge = StreamFilter(rule, live_only=corrects)
        self._outlet, self._status = outlet, status
        self._flags = FlagLog(journal)
        self._has_thread = False
        self._process: JudgeProcess | None = None
        self._being_judged: _Taken | None = None
        self._restater, self._keeper = RecordRestater(), None
        if corrects or maps or status:
            self._keeper = Keeper(journal, rule, corrects, maps, self._settle, clock)

    @contextmanager
    def fields_kept(self, is_live: bool, has_thread: bool = True) -> Iterator[None]:
        """Live, a thread keeps the fields up. Without it, call `keep_fields_up`."""
        self._has_thread = has_thread = is_live and has_thread
        if self._keeper is None:
            yield
            return
        if self._status:
            self._status.attach(self._keeper, self._journal.folder, is_live)
        usual_turn_s = sys.getswitchinterval()
        sys.setswitchinterval(_THREAD_TURN_S if has_thread else usual_turn_s)
        try:
            # Taking no records still stores the settled flags, which would else pile up.
            keeper, store_flags = self._keeper, lambda: self.take(())
            with keeper.in_background(store_flags) if has_thread else keeper.in_foreground(is_live):
                yield
        finally:
            sys.setswitchinterval(usual_turn_s)

    @contextmanager
    def on_two_cores(self) -> Iterator[None]:
        """Judges in a second process, so verdicts come one `take` late. Take none after it."""
        with closing(JudgeProcess(self._judge)) as process:
            self._process, self._judge = process, StreamFilter(self._judge.settings)
            yield
            self._exchange(process, None)

    def keep_fields_up(self, is_hurried: bool) -> None:
        if self._keeper:
            self._keeper.work(is_hurried)

    def take(self, items: Iterable[Numbered]) -> None:
        numbers, records = self._keep(items)
        self._journal.commit()
        if records:
            self._judge_records(numbers, records)
        self._flags.store_if_due()

    def count(self, name: str) -> None:
        self.counts[name] = self.counts.get(name, 0) + 1

    def restore(self) -> Settings:
        """Rebuilds the buffer from the journal's end. Returns the last settings found there."""
        first_number = self._journal.next_number - _RESTORED_RECORDS
        pieces = [p for p in self._journal.earlier.pieces if p.next_number > first_number]
        last, reader = Settings(), JournalReader([])
        for block in reader.blocks(pieces):
            if isinstance(block, Settings):
                last = block._replace(
                    header=block.header or last.header,
                    empty_share=block.empty_share or last.empty_share,
                )
                if block.settled:
                    self._judge.restore_flush()
            elif isinstance(block, list):
                rows = [row for row in block if row[1] >= first_number]
                numbers, records = [row[1] for row in rows], [to_entry(row).record for row in rows]
                records = self._restater.restated(self._journal.stated, numbers, records)
                self._judge.push_live(records, numbers)
        self.counts["journal_damage"] = reader.damaged
        return last

    def report(self, **troubles: str) -> None:
        """Brings the counts and the status up to date, with the `troubles` of the input."""
        journal, outlet = self._journal, self._outlet
        self.counts |= {"lost": journal.lost, "verdicts_dropped": outlet.dropped if outlet else 0}
        if not self._status:
            return
        if journal.trouble:
            fate = "Records are being lost" if journal.lost else "Records wait in memory"
            troubles["disk_full"] = f"Cannot save: {journal.trouble}. {fate}: make room now."
        elif _free_bytes(journal.folder) < LOW_DISK_BYTES:
            troubles["disk_low"] = "The disk is nearly full. Move the journal's files off the box."
        if outlet and outlet.trouble:
            troubles["verdicts"] = f"Cannot write the verdicts: {outlet.trouble}."
        if self._keeper and not journal.trouble:
            troubles |= self._keeper.troubles
        self._status.report(self.counts | {"journal_records": journal.next_number}, troubles)

    def finish(self) -> SessionCounts:
        """Settles every record that is still waiting."""
        verdicts = iter(()) if self.corrects else self._judge.flush()
        while some := list(islice(verdicts, _FLUSH_VERDICTS)):
            self._tell(some)
        if self._outlet:
            self._outlet.close()
        self._flags.store()
        self._journal.change(settled=True)
        self.report()
        if self._status:
            self._status.finish()
        return SessionCounts(self.counts, self._flags.settled_counts)

    def _keep(self, items: Iterable[Numbered]) -> tuple[list[int], list[Record]]:
        numbers, records = [], []
        for item, held_as in items:
            if isinstance(item, bytes):
                self.count("undecoded")
                if held_as is None:
                    self._journal.add_undecoded(item)
                if self._status:
                    self._status.see_noise()
                continue
            if held_as is not None:
                self.count("held")
            numbers.append(self._journal.add(item) if held_as is None else held_as)
            records.append(item)
        return numbers, records

    def _judge_records(self, numbers: list[int], logged: list[Record]) -> None:
        records = self._restater.restated(self._journal.stated, numbers, logged)
        batch = _Taken(self._journal.settings.source, numbers, logged, records)
        self.counts["records"] += len(records)
        if self._process:
            self._exchange(self._process, batch)
        elif self.corrects:
            live = self._judge.push_live(records, numbers)
            self._pass_on(batch, live, live)
        else:
            judged = self._judge.push_each(records, numbers)
            self._pass_on(batch, [own[0] for own in judged], [v for own in judged for v in own])

    def _exchange(self, process: JudgeProcess, batch: _Taken | None) -> None:
        """Gives the process its next batch, and meanwhile passes on the one before."""
        before, self._being_judged = self._being_judged, batch
        live = process.receive() if before else []
        if batch:
            process.send(batch.records, batch.numbers)
        if before:
            self._pass_on(before, live, live)

    def _pass_on(self, batch: _Taken, live: list[Verdict], verdicts: list[Verdict]) -> None:
        self._tell(verdicts)
        if self._status:
            self._status.see(batch.records, live)
        if self._keeper:
            reasons = [REASONS[verdict.flag or ""] for verdict in live]
            self._keeper.put(Judged(batch.source, batch.numbers, batch.logged, reasons))

    def _tell(self, verdicts: list[Verdict]) -> None:
        if self._outlet:
            self._outlet.write("".join(map(Verdict.json_line, verdicts)))
        self._flags.add(verdicts)

    def _settle(self, verdicts: Settled) -> None:
        """The keeper calls this in its own thread."""
        if outlet := self._outlet:
            write = outlet.write_in_turn if self._has_thread else outlet.write
            for lines in verdicts.json_lines():
                write(lines)
        self._flags.add_settled(verdicts.numbers, verdicts.reasons)


def _free_bytes(folder: Path) -> int:
    try:
        return shutil.disk_usage(folder).free
    except OSError:  # the card was pulled
        return 0
