"""The maps' masses beside the totals that the monitor itself counted for each task."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...stream.fields.groups import connected, rows_by
from ...stream.reasons import Reason
from ..model.field import Field
from ..model.harvest import SourceInfo
from .summary import FieldSummary

AGREEMENT_PCT = 5.0
_LEAST_SHARE = 0.02

Task = dict[str, Any]


def counted_tasks(name: str, source: SourceInfo) -> list[Task]:
    return [total | {"source": name} for total in source.totals if total.get("mass_kg")]


def tasks_in(field: Field, tasks: Sequence[Task]) -> list[tuple[str, int]]:
    """The source and first record of each task that did a part of the field."""
    record = field.numbers("record")
    cut = (field.set_aside == Reason.KEPT) & (field.raw_kg_ha > 0)
    found = []
    for task in tasks:
        own = (record >= task["first_record"]) & (record < task["first_record"] + task["records"])
        count = (own & cut & (field.records["source"] == task["source"])).sum()
        if count > _LEAST_SHARE * min(cut.sum(), task["records"]):
            found.append((task["source"], task["first_record"]))
    return found


def compare_totals(
    tasks: Sequence[Task], fields: Sequence[FieldSummary], done_by: Sequence[Sequence[Any]]
) -> list[dict[str, Any]]:
    """One entry for each set of tasks and fields that share their records."""
    if not tasks:
        return []
    place = {(task["source"], task["first_record"]): n for n, task in enumerate(tasks)}
    links = [(place[tuple(key)], len(tasks) + n) for n, keys in enumerate(done_by) for key in keys]
    group = connected(len(tasks) + len(fields), *np.array(links, int).reshape(-1, 2).T)
    return [
        _comparison(
            [tasks[n] for n in rows if n < len(tasks)],
            [fields[n - len(tasks)] for n in rows if n >= len(tasks)],
        )
        for rows in rows_by(group)
        if rows[0] < len(tasks)
    ]


def _added(entries: Sequence[Mapping[str, Any]], key: str) -> float:
    return sum(entry.get(key) or 0 for entry in entries)


def _comparison(tasks: list[Task], fields: list[FieldSummary]) -> dict[str, Any]:
    entry = {
        "tasks": [task["task"] for task in tasks],
        "fields": [field["name"] for field in fields],
        "task_mass_kg": _added(tasks, "mass_kg"),
        "task_area_ha": _added(tasks, "area_ha"),
        "logged_mass_kg": _added(tasks, "logged_mass_kg"),
        "map_mass_kg": _added(fields, "mass_kg"),
        "map_area_ha": _added(fields, "area_ha"),
    }
    entry["difference_pct"] = round(100 * (entry["map_mass_kg"] / entry["task_mass_kg"] - 1), 1)
    agrees = abs(entry["difference_pct"]) <= AGREEMENT_PCT
    return entry | {"why": None if agrees else " ".join(_causes(entry, fields))}


def _causes(entry: dict[str, Any], fields: list[FieldSummary]) -> Iterator[str]:
    """Follow the mass from the counter through the logged flow to the map."""
    if not fields:
        yield "No map was made from this task's log."
        return
    if any(field["weighed"] for field in fields):
        yield "The map is scaled to the weighbridge, not to the monitor."
    if any(field["basis"].startswith("dry") for field in fields):
        yield "The counter is of wet mass, and the map of dry."
    logged_kg = entry["logged_mass_kg"]
    if logged_kg:
        yield f"The logged flow sums to {_against(logged_kg, entry['task_mass_kg'])} the counter."
    if entry["task_area_ha"] and entry["map_area_ha"] and entry["map_mass_kg"]:
        area = _against(entry["map_area_ha"], entry["task_area_ha"])
        mean = _against(
            entry["map_mass_kg"] / entry["map_area_ha"],
            entry["task_mass_kg"] / entry["task_area_ha"],
        )
        yield (
            f"The ground under the logged track, counted once, is {area} the monitor's area, "
            f"and the mean of the kept yields is {mean} the monitor's."
        )
    else:
        yield "The map's mass is the mean of the kept yields times the ground under the track."


def _against(value: float, reference: float) -> str:
    share = value / reference - 1
    if abs(share) < 0.005:
        return "the same as"
    return f"{abs(share):.0%} {'more' if share > 0 else 'less'} than"
