"""Read a run's logs into the store, and enter them in the index with their options."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import NamedTuple

import msgspec
import pandas as pd

from ...stream.arrays import batches
from ...stream.fields.survey import merged
from ...stream.inputs.read_options import ReadOptions
from ..batch.runner import Batch
from ..batch.workers import Failure
from ..fields.ground.years import given_years
from ..model.harvest import SourceInfo
from ..readers import Source, read_batches
from ..readers.journal_gaps import warn_of_gaps
from .given_again import identities, replacement
from .index import Index, Run, StoredLog
from .options import READING, Options, as_typed, combined
from .planning import STREAM_FLAGS, surveys_of
from .polygons import added_boundaries, added_edits
from .store import LogStore
from .surveys import SurveyTask, write_survey

_WORTH_PROCESSES_BYTES = 60_000_000
_MOST_RECORDS_PER_FILE = 100_000
"""A field's worker unpacks every file that holds one of its records."""


class _ReadTask(NamedTuple):
    store: LogStore
    source: Source
    options: ReadOptions
    with_stream_flags: bool


def read_logs(store: LogStore, run: Run, sources: Sequence[Source], batch: Batch) -> None:
    """Fill `run` with the logs of those sources that can be read."""
    options = Options.of(run.options)
    with_flags = options.output.report
    tasks = [
        _ReadTask(store, each, options.reading, with_flags and each.is_journal) for each in sources
    ]
    large = sum(source.size_bytes for source in sources) > _WORTH_PROCESSES_BYTES
    results = batch.workers.results("Reading files", _read_log, tasks, large, batch.progress)
    for source, log in zip(sources, results, strict=True):
        if isinstance(log, Failure):
            named = "" if log.cause.startswith(source.name) else f"{source.name}: "
            batch.failed.append({"source": source.name, "error": named + log.cause})
        else:
            batch.sources.append(log.info)
            run.logs += [log] * bool(log.files)
    if run.logs and options.reading.year:
        surveys = {
            log.name: merged([each.survey for each in surveys_of(own, batch)])
            for log in run.logs
            for own in [[SurveyTask(store, file.name, log.name) for file in log.files]]
        }
        years = given_years(merged(list(surveys.values())), options.reading.year)
        for log in run.logs:
            files = sorted({label.file for label in surveys[log.name].labels})
            log.years = {file: years[file] for file in files if file in years}


def _read_log(task: _ReadTask, threads: int) -> StoredLog:
    store, name = task.store, task.source.name
    log, flags = StoredLog(name, SourceInfo(name), []), {}
    for table in read_batches(task.source, task.options, log.info):
        if task.with_stream_flags:
            flags = flags or _stream_flags(task.source)
            table = table.assign(
                **{n: f.reindex(table["record"]).to_numpy() for n, f in flags.items()}
            )
        for rows in batches(len(table), _MOST_RECORDS_PER_FILE):
            records = table[rows]
            log.files.append(store.add_records(name.rpartition("/")[2], records, threads))
            surveying = SurveyTask(store, log.files[-1].name, name)
            if not (store.cache / surveying.key).exists():
                write_survey(surveying, threads, records)
    return log


def _stream_flags(journal: Source) -> dict[str, pd.Series]:
    from ...stream.live.audit import journal_flags

    with journal.on_disk() as path:
        return dict(zip(STREAM_FLAGS, map(pd.Series, journal_flags(path)), strict=True))


def enter_run(store: LogStore, index: Index, run: Run, batch: Batch, prune: bool) -> dict[str, int]:
    """Add the run to the index, and drop the logs that it gives again, or with `prune` all others.

    Returns how many records each trimmed log has lost, by its name.
    """
    stored = defaultdict(dict)
    for earlier in index.runs:
        for log in earlier.logs:
            for identity in identities(log):
                stored[identity][log.name] = log, earlier
    replaced: dict[str, StoredLog] = {}
    trimmed = {}
    other = {id(earlier): _other_reading(earlier, run) for earlier in index.runs}
    for new in run.logs:
        candidates = {name: own for key in identities(new) for name, own in stored[key].items()}
        for name, (old, earlier) in sorted(candidates.items(), key=lambda pair: pair[0]):
            if name not in replaced and (found := replacement(store, old, new, other[id(earlier)])):
                replaced[name] = new
                trimmed |= {name: found.trimmed} if found.trimmed else {}
                if found.moved:
                    _free_names(index, old)
                if found.is_older_copy:
                    new.files, new.info = old.files, replace(old.info, name=new.info.name)
                    batch.notices.append(f"The folder already holds a later copy of {new.name}.")
    batch.notices += _options_dropped(index.runs, run, replaced)
    if prune:
        _drop(index, {log.name for log in index.logs} - replaced.keys())
    _name_apart(run, index.logs, replaced)
    _drop(index, replaced)
    index.runs.append(run)
    warn_of_gaps([replace(log.info, name=log.name) for log in index.logs])
    return trimmed


def _other_reading(one: Run, other: Run) -> set[str]:
    return {name for name in READING if one.options.get(name) != other.options.get(name)}


def amend_runs(store: LogStore, index: Index, said: Run, batch: Batch) -> None:
    """Options that come without a log are given to all the logs of the folder."""
    batch.notices += [
        f"{as_typed(name, value)} had no effect, as no log was read: give it with its log."
        for name, value in said.options.items()
        if name in READING
    ]
    options = {name: value for name, value in said.options.items() if name not in READING}
    boundaries = {run.boundaries for run in index.runs}
    boundaries = {old: added_boundaries(store, old, said.boundaries) for old in boundaries}
    edits = {old: added_edits(store, old, said.edits) for old in {run.edits for run in index.runs}}
    overruled = []
    for run in index.runs:
        run.options, own = combined(
            [run.options, {"report": run.options.get("report", True)} | options]
        )
        run.boundaries, run.edits = boundaries[run.boundaries], edits[run.edits]
        overruled += own
    batch.notices += [f"{text}." for text in dict.fromkeys(overruled)]


def forget(index: Index, names: Collection[str], batch: Batch) -> None:
    """Take these logs and files of weights out of the index, and the totals of those logs alone."""
    known = [*(log.name for log in index.logs), *(tickets.file for tickets in index.weighed)]
    some = ", ".join(known[:20]) + (f" and {len(known) - 20} more" if len(known) > 20 else "")
    batch.failed += [
        {"source": name, "error": f"cannot forget {name}: the folder holds {some or 'no log'}"}
        for name in names
        if name not in known
    ]
    _drop(index, names)
    index.weighed = [tickets for tickets in index.weighed if tickets.file not in names]
    for tickets in index.weighed:
        tickets.totals = [t for t in tickets.totals if not t.field or {*t.sources} - {*names}]


def _drop(index: Index, names: Collection[str]) -> None:
    runs = (
        msgspec.structs.replace(run, logs=[log for log in run.logs if log.name not in names])
        for run in index.runs
    )
    index.runs = [run for run in runs if run.logs]


def _name_apart(run: Run, stored: Sequence[StoredLog], replaced: dict[str, StoredLog]) -> None:
    """A log that is given again keeps its name. One whose name is taken gets a number."""
    kept = {
        new.name: old.name
        for old in reversed(stored)
        if (new := replaced.get(old.name))
        and old.info.name.rpartition("/")[2] == new.name.rpartition("/")[2]
    }
    taken = {*kept.values(), *(log.name for log in stored if log.name not in replaced)}
    renamed = {}
    for log in run.logs:
        renamed[log.name] = kept.get(log.name) or unused_name(log.name, taken)
        taken.add(renamed[log.name])

    def with_new_names(by_name: dict) -> dict:
        return {renamed.get(name, name): value for name, value in by_name.items()}

    # A machine that has no name goes by that of its file.
    run.options |= {
        n: with_new_names(run.options[n]) for n in ("delay_s", "gain") if n in run.options
    }
    for log in run.logs:
        log.name, log.years = renamed[log.name], with_new_names(log.years)


def unused_name(name: str, taken: Collection[str]) -> str:
    numbered = chain([name], (f"{name} ({number})" for number in count(2)))
    return next(each for each in numbered if each not in taken)


def _free_names(index: Index, misplaced: StoredLog) -> None:
    """A field that lay in the wrong place takes its name with it."""
    for given in index.names:
        if given.source == misplaced.name:
            given.points = []


def _options_dropped(runs: Sequence[Run], new: Run, replaced: Collection[str]) -> list[str]:
    notices = []
    for run in runs:
        logs = [log.name for log in run.logs if log.name in replaced]
        dropped = [
            as_typed(n, v) for n, v in run.options.items() if n not in {*new.options, "report"}
        ]
        dropped += [
            f"--{n}" for n in ("boundaries", "edits") if getattr(run, n) and not getattr(new, n)
        ]
        if logs and dropped:
            which = logs[0] + (f" and {len(logs) - 1} more" if len(logs) > 1 else "")
            notices.append(f"{which} had {' '.join(dropped)} before, and now came without.")
    return notices
