"""What one field shows about its sensors and about the loads that were cut in it."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np

from ....stream.arrays import Flags, Floats, Indices
from ....stream.corrections.gains.calibration_loads import CutGrain, Load, cut_grain, name_key
from ....stream.limits import DAY_S, EARLIEST_S, LATEST_S
from ....stream.reasons import Reason
from ...model.cleaned import CleanedField
from ...model.field import Field
from ..weighed import field_basis_pct
from .grain import RecordGrain, moments_s, record_grain
from .unlogged import UnloggedWork, unlogged_work

PAUSE_S = 600.0
"""A longer pause in a machine's log ends a span of work."""
_MOST_SPANS = 200
"""Only a broken clock gives more. The longest pauses are then the ones that end a span."""


class MachineWork(TypedDict):
    name: str
    named: bool
    """Whether the log names it. If not, it is called after its file."""
    width_m: float | None
    spans_s: list[list[float]]
    """The first and last time of each span of work."""
    utc_offset_s: float
    """How far the log's own clock is ahead of those times."""
    load_names: list[str]


class DayWork(TypedDict):
    """One machine's work on one day. The fields from `time_s` on are those of `SensorDay`."""

    machine: str
    first_s: float | None
    time_s: float | None
    grain_kg: float
    flow_kg_s: float | None
    step: float


class SeamStep(TypedDict):
    days: list[int]
    """The two places in `days`. The first reads higher by `log_ratio`."""
    log_ratio: float
    error: float


class LoadShare(TypedDict):
    """The part of a load that one machine cut on one day. The mass is levelled."""

    day: int
    reading_s: float
    """What was added to the ticket's times to settle a date that it leaves open."""
    mass_kg: float
    unlogged_kg: float
    """What breaks in the log could hold. The mass includes what they seem to hold."""
    levelling: float
    duration_s: float
    flow_kg_s: float | None
    moisture_pct: float | None
    basis_pct: float | None
    span_s: list[float] | None


class FieldEvidence(TypedDict):
    """Plain JSON. The last three entries are empty until the field is measured."""

    names: list[str]
    """What a ticket may call it: its own name, and that of its ground."""
    crop: str | None
    year: int | None
    machines: list[MachineWork]
    days: list[DayWork]
    seams: list[SeamStep]
    loads: dict[str, list[LoadShare]]
    """By `Load.key`."""


def outline(parts: Sequence[Field]) -> FieldEvidence:
    """What a field shows without being cleaned. `parts` are its parts by moisture basis."""
    machines = [work for part in parts for work in _machines_at_work(part)]
    first = parts[0]
    return FieldEvidence(
        names=sorted({name_key(first.name), name_key(first.ground or first.name)}),
        crop=first.crop,
        year=first.year,
        machines=machines,
        days=[],
        seams=[],
        loads={},
    )


def loads_for(field: FieldEvidence, loads: Sequence[Load]) -> list[Load]:
    """The loads that may have been cut in this field. Its outline is enough."""
    times_s = [time_s for work in field["machines"] for span in work["spans_s"] for time_s in span]
    # A season has thousands of loads, and its dates alone rule out nearly all of them.
    first_s, last_s = min(times_s, default=0) - DAY_S, max(times_s, default=0) + DAY_S
    near = (
        load
        for load in loads
        if not (load.start_s and load.end_s and load.start_s > DAY_S)
        or (load.start_s < last_s and load.end_s > first_s)
        or (load.start_s + load.swapped_s < last_s and load.end_s + load.swapped_s > first_s)
    )
    return [
        load
        for load in near
        if any(any(_readings(load, work, field)) for work in field["machines"])
    ]


def needs_measuring(field: FieldEvidence, loads: Sequence[Load]) -> bool:
    """Whether the season needs more than this field's outline: for a load, or for its seams."""
    return bool(loads) and (len(field["machines"]) > 1 or bool(loads_for(field, loads)))


def measure(parts: Sequence[CleanedField], loads: Sequence[Load]) -> FieldEvidence:
    """The whole evidence of a field that is cleaned, but not yet calibrated or scaled.

    It depends on `loads_for` this field alone, and only on their keys.
    """
    evidence = outline([part.field for part in parts])
    loads = loads_for(evidence, loads)
    for part in parts:
        if part.mass_kg:
            _Measurer(part, evidence).add(loads)
    return evidence


def has_date(time_s: float | None) -> bool:
    """Whether a time is a true one, and not a monitor's own count of seconds."""
    return time_s is not None and EARLIEST_S <= time_s < LATEST_S


class _Measurer:
    """Adds one part of a field to its evidence."""

    def __init__(self, cleaned: CleanedField, evidence: FieldEvidence) -> None:
        self.cleaned, self.field, self.evidence = cleaned, cleaned.field, evidence
        self.grain: RecordGrain = record_grain(cleaned)
        self.time_s = self.field.numbers("time_s")
        self.moisture_pct = self.field.numbers("moisture_pct")
        self.basis_pct = field_basis_pct(self.field)
        machine, names = self.field.machines
        sensor = np.zeros_like(machine) if cleaned.sensor is None else cleaned.sensor
        cutting = np.flatnonzero(self.grain.grain_kg > 0)
        day = np.unique(
            sensor[cutting].astype(np.intp) * len(names) + machine[cutting], False, True
        )
        self.rows: list[Indices] = [cutting[day[1] == place] for place in range(len(day[0]))]
        self.machines = [names[machine[rows[0]]] for rows in self.rows]
        self.sensors = [int(sensor[rows[0]]) for rows in self.rows]

    def add(self, loads: Sequence[Load]) -> None:
        first = len(self.evidence["days"])
        self.evidence["days"] += self._days()
        place = {sensor: first + number for number, sensor in enumerate(self.sensors)}
        self.evidence["seams"] += [
            SeamStep(days=[place[a], place[b]], log_ratio=each.log_ratio, error=each.error)
            for (a, b), each in self.cleaned.sensor_differences.items()
            if a in place and b in place
        ]
        works = {work["name"]: work for work in _machines_at_work(self.field)}
        for number, rows in enumerate(self.rows):
            work, time_s = works[self.machines[number]], self.time_s[rows]
            unlogged = unlogged_work(self.cleaned, self.grain, rows) if loads else None
            for load in loads:
                for reading, reading_s in _readings(load, work, self.evidence):
                    by_name = reading.start_s is None
                    own = rows[self._has_name(load)[rows] if by_name else reading.covers(time_s)]
                    if len(own) and unlogged:
                        share = self._share(own, first + number, reading, reading_s, unlogged)
                        self.evidence["loads"].setdefault(load.key, []).append(share)

    def _days(self) -> Iterator[DayWork]:
        grain, time_s = self.grain, moments_s(self.field)
        cuts = [self._cut(rows) for rows in self.rows]
        levels = np.log([grain.levelling[rows[0]] for rows in self.rows])
        for rows, machine, cut, level in zip(self.rows, self.machines, cuts, levels, strict=True):
            own = np.array(self.machines) == machine
            times_s = time_s[rows][np.isfinite(time_s[rows])]
            middle_s = float(np.median(times_s)) if len(times_s) else None
            yield DayWork(
                machine=machine,
                first_s=float(times_s.min()) if len(times_s) else None,
                time_s=middle_s if has_date(middle_s) else None,
                grain_kg=cut.mass_kg,
                flow_kg_s=cut.flow_kg_s,
                step=float(level - levels[own].mean()),
            )

    def _cut(self, rows: Indices) -> CutGrain:
        grain = self.grain
        return cut_grain(grain.grain_kg[rows], grain.flow_kg_s[rows], self.moisture_pct[rows])

    def _share(
        self, rows: Indices, day: int, load: Load, reading_s: float, unlogged: UnloggedWork
    ) -> LoadShare:
        cut, time_s = self._cut(rows), self.time_s[rows]
        time_s = time_s[np.isfinite(time_s)]
        span_s = [float(time_s.min()), float(time_s.max())] if len(time_s) else None
        seeming_kg = unlogged_kg = 0.0
        if span_s:
            start_s, end_s = load.start_s or span_s[0], load.end_s or span_s[1]
            seeming_kg, unlogged_kg = unlogged.masses_kg(start_s, end_s)
        return LoadShare(
            day=day,
            reading_s=reading_s,
            mass_kg=cut.mass_kg + seeming_kg,
            unlogged_kg=unlogged_kg,
            levelling=float(self.grain.levelling[rows[0]]),
            duration_s=cut.duration_s,
            flow_kg_s=cut.flow_kg_s,
            moisture_pct=cut.moisture_pct,
            basis_pct=self.basis_pct,
            span_s=span_s,
        )

    def _has_name(self, load: Load) -> Flags:
        names = self.field.records["load"].astype("category").cat
        matches = [_load_key(str(name)) == _load_key(load.name) for name in names.categories]
        return np.append(matches, False)[names.codes.to_numpy()]


def _readings(load: Load, work: MachineWork, field: FieldEvidence) -> Iterator[tuple[Load, float]]:
    """The readings of a ticket that meet this work, in the log's time, each with its `reading_s`.

    A ticket may leave open the order of day and month, or have no date. Any machine that it names
    may be the log's unnamed one. The season decides both.
    """
    if load.machine and work["named"] and name_key(load.machine) != name_key(work["name"]):
        return
    if load.start_s is None or load.end_s is None:
        in_field = not load.field or name_key(load.field) in field["names"]
        in_field &= load.year is None or field["year"] in (None, load.year)
        if in_field and _load_key(load.name) in work["load_names"]:
            yield load, 0.0
        return
    offset_s = 0 if load.zoned else work["utc_offset_s"]
    choices_s = {0.0, load.swapped_s}
    if load.start_s < DAY_S:
        ends_s = (time_s for span_s in work["spans_s"] for time_s in span_s if has_date(time_s))
        choices_s |= {(time_s + offset_s) // DAY_S * DAY_S for time_s in ends_s}
    for reading_s in sorted(choices_s):
        start_s, end_s = (each + reading_s - offset_s for each in (load.start_s, load.end_s))
        if any(start_s < last_s and end_s >= first_s for first_s, last_s in work["spans_s"]):
            yield load._replace(start_s=start_s, end_s=end_s), reading_s


def _machines_at_work(field: Field) -> Iterator[MachineWork]:
    records, (machine, names) = field.records, field.machines
    files = [
        str(file) for key in ("source", "log") if key in records for file in records[key].unique()
    ]
    time_s, width_m, offset_s = moments_s(field), *map(field.numbers, ("width_m", "utc_offset_s"))
    for number, name in enumerate(names):
        rows = np.flatnonzero((machine == number) & (field.set_aside == Reason.KEPT))
        if not len(rows):
            continue
        loads = records["load"].iloc[rows].dropna().unique() if "load" in records else ()
        yield MachineWork(
            name=name,
            # Several machines of one file are numbered after its name.
            named=not any(name == file or name.startswith(f"{file}:") for file in files),
            width_m=_quantile(width_m[rows], 0.9),
            spans_s=_spans_s(time_s[rows]),
            utc_offset_s=_quantile(offset_s[rows], 0.5) or 0.0,
            load_names=sorted({_load_key(str(load)) for load in loads}),
        )


def _load_key(name: str | None) -> str:
    """A load's name without the colons that monitors put in it: a ticket's `L1` is `L1:`."""
    return name_key((name or "").replace(":", " "))


def _spans_s(time_s: Floats) -> list[list[float]]:
    time_s = np.sort(time_s[np.isfinite(time_s)])
    if not len(time_s):
        return []
    pauses_s = np.diff(time_s)
    ends = np.flatnonzero(pauses_s > PAUSE_S)
    ends = np.sort(ends[np.argsort(-pauses_s[ends], kind="stable")[:_MOST_SPANS]])
    return np.column_stack([time_s[np.append(0, ends + 1)], time_s[np.append(ends, -1)]]).tolist()


def _quantile(values: Floats, share: float) -> float | None:
    values = values[np.isfinite(values)]
    return float(np.quantile(values, share, method="nearest")) if len(values) else None
