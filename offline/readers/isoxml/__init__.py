"""Reads ISOXML TaskData (ISO 11783-10): each task's TimeLogs, with its field, crop and totals."""

from collections.abc import Iterator
from pathlib import Path

from ....stream.errors import InputError, LimitError, NoYieldError
from ....stream.inputs.columns.table import Columns
from ....stream.inputs.read_options import ReadOptions
from ...model.harvest import SourceInfo
from .. import limits
from .parallel import group_logs
from .records import YieldLog
from .taskdata import Task, TaskData
from .timelog import TimeLog

MAX_TIMELOGS = 2_000
"""The most TimeLogs in a task. A terminal starts a new one each time that the task is resumed."""


def read(path: Path, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    data, records, problems = TaskData(path), 0, []
    for task in data.tasks():
        logs = _open_logs(data, task, problems)
        info.rows += sum(log.rows for log in logs)
        info.damaged += sum(log.damaged for log in logs)
        first_record, logged_kg = records, 0.0
        for main, parallel in group_logs(logs).items():
            log = YieldLog(data, task, main, parallel)
            try:
                layout = log.layout(options)
            except InputError as error:
                problems.append(f"TimeLog {main.name} was passed over: {error}")
                continue
            info.learn("ISOXML", layout)
            for columns in log.records(layout):
                records += len(columns["lon"])
                yield columns
            logged_kg += log.mass_kg
        info.notes += [f"TimeLog {log.name} has no yield" for log in logs if not log.measures]
        if records > first_record:
            info.totals.append(
                {
                    "task": task.name,
                    "field": task.field,
                    "mass_kg": task.mass_kg,
                    "area_ha": task.area_ha,
                    "logged_mass_kg": round(logged_kg) or None,
                    "first_record": first_record,
                    "records": records - first_record,
                }
            )
    if not records:
        error = InputError if problems else NoYieldError
        raise error("; ".join(["none of its tasks has a TimeLog with a yield", *problems[:5]]))
    info.warnings += problems
    if info.rows > records:
        info.notes.append(
            f"{info.rows - records:,} of its {info.rows:,} rows hold no new yield or flow; their "
            "other values go to the records that follow"
        )


def _open_logs(data: TaskData, task: Task, problems: list[str]) -> list[TimeLog]:
    limits.refuse_above(len(task.timelogs), MAX_TIMELOGS, "TimeLogs in one task")
    logs = []
    for name in task.timelogs:
        try:
            logs.append(TimeLog(data, name))
        except LimitError:
            raise
        except InputError as error:
            problems.append(f"TimeLog {name} was passed over: {error}")
    return logs
