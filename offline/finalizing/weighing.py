"""Give each field its weighed total, and its calibration from the loads of the whole season.

Loads are compared with cleaned fields, so those fields are measured first. What each shows is
cached, and a later load measures only the fields that it may lie in.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...stream.corrections.gains.calibration_loads import Load, name_key
from ..batch.field import BatchField
from ..batch.one_field import clean_parts
from ..batch.runner import Batch
from ..cleaning.calibration.evidence import (
    FieldEvidence,
    loads_for,
    measure,
    needs_measuring,
    outline,
)
from ..cleaning.calibration.season import season_calibration
from ..cleaning.weighed import Total
from ..outputs.staging import read_json, writing_to
from .store import LogStore
from .surveys import fingerprint
from .totals import Shared


class _Task(NamedTuple):
    store: LogStore
    field: BatchField
    inputs: str
    """The fingerprint of the field without its weights."""
    loads: Sequence[Load]
    is_split: bool
    """Whether it shares a total with other fields, in proportion to their grain."""

    def cached(self) -> tuple[FieldEvidence | None, list[str]]:
        """The evidence that the season needs, if the cache has it, and the names of its files."""
        names = [f"{self.inputs}.json"]
        found = read_json(self.store.cache / names[0])
        if found and (name := self.measured_name(FieldEvidence(**found))):
            names.append(name)
            found = read_json(self.store.cache / name)
        return FieldEvidence(**found) if found else None, names

    def measured_name(self, outlined: FieldEvidence) -> str | None:
        if not (self.is_split or needs_measuring(outlined, self.loads)):
            return None
        keys = sorted(load.key for load in loads_for(outlined, self.loads))
        return f"{fingerprint(self.inputs, keys)}.json"


def with_weights(
    store: LogStore,
    fields: Sequence[BatchField],
    inputs: Sequence[str],
    totals: Sequence[Shared],
    loads: Sequence[Load],
    batch: Batch,
) -> tuple[list[BatchField], set[str]]:
    """The fields with their weights, and the names of the cached files that are in use."""
    split = {place for each in totals if len(each.fields) > 1 for place in each.fields}
    tasks = {
        place: _Task(store, field, inputs[place], loads, place in split)
        for place, field in enumerate(fields)
        if loads or place in split
    }
    cached = {place: task.cached() for place, task in tasks.items()}
    if lacking := {place: tasks[place] for place, (found, _) in cached.items() if found is None}:
        own = list(lacking.values())
        batch.run_tasks("Comparing with the weights", _measure, [task.field for task in own], own)
        cached |= {place: task.cached() for place, task in lacking.items()}
    evidence = {place: found for place, (found, _) in cached.items() if found}
    season = season_calibration({fields[n].plan.name: each for n, each in evidence.items()}, loads)
    batch.notices += season.warnings

    grain_kg = {n: sum(day["grain_kg"] for day in each["days"]) for n, each in evidence.items()}
    shares = defaultdict(list)
    for total, places in totals:
        if len(places) == 1:
            shares[places[0]].append(total)
            continue
        parts = {fields[n].plan.name: grain_kg.get(n, 0.0) for n in places}
        divided, notice = _divided(total, parts, fields[places[0]].plan.crop)
        batch.notices.append(notice)
        for place, part in zip(places, divided, strict=True):
            shares[place] += [part] * bool(part.mass)
    weighed = [
        field._replace(
            totals=[*_added_up(shares[place], field), *field.totals],
            calibration=season.fields.get(field.plan.name),
        )
        for place, field in enumerate(fields)
    ]
    return weighed, {name for _, names in cached.values() for name in names}


def _measure(task: _Task, threads: int) -> None:
    field, parts = task.field, task.field.load()
    outlined = outline(parts)
    found = {f"{task.inputs}.json": outlined}
    if name := task.measured_name(outlined):
        cleaned = clean_parts(parts, field.settings, field.edits, threads)
        found[name] = measure([part.cleaned for part in cleaned], task.loads)
    with writing_to(task.store.maps):
        for name, evidence in found.items():
            (task.store.cache / name).write_text(json.dumps(evidence), encoding="utf-8")


def _divided(total: Total, grain_kg: dict[str, float], crop: str | None) -> tuple[list[Total], str]:
    """Divide the total of a field that has been split, given each part's logged grain by name.

    A field is often split because it had taken in a neighbour. Then the total was only ever that
    of the part which keeps the name, and lies nearer to that part's grain than to the whole's.
    """
    all_kg, weighed = sum(grain_kg.values()) or 1, total.weighed(crop)
    named = next((name for name in grain_kg if name_key(name) == name_key(total.field)), None)
    if named and weighed and weighed.mass_kg**2 < grain_kg[named] * all_kg:
        shares, how = [float(name == named) for name in grain_kg], f"fits {named} alone"
    else:
        shares = [kg / all_kg for kg in grain_kg.values()]
        how = f"is divided between {' and '.join(grain_kg)}, so that all are scaled alike"
    notice = (
        f"{total.field} has been split since it was weighed, and its total {how}. "
        "If that is wrong, give each part's total with --weighed."
    )
    return [total._replace(mass=total.mass * share) for share in shares], notice


def _added_up(totals: list[Total], field: BatchField) -> list[Total]:
    """One total under the field's present name, from those of the fields that it was made of."""
    name, weighed = field.plan.name, [total.weighed(field.plan.crop) for total in totals]
    if len(totals) == 1 or not all(weighed):
        return [total._replace(field=name, year=None) for total in totals]
    masses = [each for each in weighed if each]
    tested = [(kg, pct) for kg, pct in masses if pct is not None]
    moisture_pct = (
        sum(kg * pct for kg, pct in tested) / sum(kg for kg, _ in tested) if tested else None
    )
    return [Total(name, sum(kg for kg, _ in masses), "kg", moisture_pct)] if masses else []
