"""One fit for all fields of a season, and the part of it that concerns each field."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from ....stream.corrections.gains.calibration import (
    Calibration,
    MeasuredLoad,
    SeamRatio,
    SensorDay,
    fit,
)
from ....stream.corrections.gains.calibration_loads import Load, is_explicable, name_key
from ...model.cleaned import DayCalibration, FieldCalibration, LoadComparison
from .evidence import PAUSE_S, FieldEvidence, LoadShare, MachineWork, has_date
from .identities import crop_groups, machine_identities

_LONGEST_MOVE_S = 3 * 3_600
"""A load can go on in the next field after this long. Later, its name has been used again."""
_MOST_BUSY = 1.2
"""One machine's time of cutting, which is an estimate, is at most this many times the clock's."""
_HOUR_S, _MOST_ZONE_H = 3_600, 14
_MOST_NAMED = 10
"""A warning names this many loads, and counts the rest."""


class SeasonCalibration(NamedTuple):
    fields: dict[str, FieldCalibration]
    """By the keys of the evidence. A field that no load concerns has no entry."""
    warnings: list[str]
    """These name the loads that were left out, and say why."""


def season_calibration(
    evidence: Mapping[str, FieldEvidence], loads: Sequence[Load]
) -> SeasonCalibration:
    """Calibrate every field. The keys of `evidence` are the caller's own names for the fields.

    A field needs to be measured only if `needs_measuring` says so. Of two loads with the same key,
    the later counts.
    """
    if not loads:
        return SeasonCalibration({}, [])
    season = _Season(evidence)
    by_key = {load.key: load for load in loads}
    matched, left_out = season.match([by_key[key] for key in sorted(by_key)])
    calibration = fit(
        [each.measured for each in matched],
        [day for days in season.days for day in days],
        season.seams(),
    )
    compared: dict[int, list[LoadComparison]] = defaultdict(list)
    loaded = set()
    for each, used in zip(matched, calibration.used, strict=True):
        for place in each.places:
            compared[place].append(each.comparison(used))
        if used:
            loaded.add(each.measured.day[:2])
        else:
            why, label = _disagreement(each)
            left_out[why].append(label)
    parts = (
        (key, season.part(place, calibration, compared[place], loaded))
        for place, key in enumerate(season.keys)
    )
    warnings = [_left_out_warning(why, labels) for why, labels in left_out.items()]
    return SeasonCalibration({key: part for key, part in parts if part}, warnings)


class _Doubt(NamedTuple):
    """Why a load is left out."""

    cause: str
    advice: str


class _Share(NamedTuple):
    place: int
    """The field's place in the season."""
    work: MachineWork
    day: SensorDay
    cut: LoadShare

    @property
    def read_kg(self) -> float:
        """The mass before levelling."""
        return self.cut["mass_kg"] * self.cut["levelling"]


class _Matched(NamedTuple):
    load: Load
    measured: MeasuredLoad
    main: _Share
    """Where most of it was cut."""
    places: list[int]

    def comparison(self, used: bool) -> LoadComparison:
        measured, span_s = self.measured, self.main.cut["span_s"]
        start_s = span_s[0] + self.main.work["utc_offset_s"] if span_s else None
        return LoadComparison(
            label=_label(self.load),
            machine=self.main.work["name"],
            start=_clock(start_s) if start_s and has_date(start_s) else None,
            weighed_kg=round(measured.weighed_kg, 1),
            logged_kg=round(measured.logged_kg, 1),
            flow_kg_s=measured.flow_kg_s and round(measured.flow_kg_s, 2),
            used=used,
        )


class _Season:
    """The evidence in the kernel's terms."""

    def __init__(self, evidence: Mapping[str, FieldEvidence]) -> None:
        self.keys = sorted(evidence)
        self.fields = [evidence[key] for key in self.keys]
        self.works = [work for field in self.fields for work in field["machines"]]
        self.spellings = {name for work in self.works for name in _spellings(work)}
        self.has_named = any(work["named"] for work in self.works)
        self.crops = crop_groups(self.fields)
        self.machines = machine_identities(self.fields, self.crops)
        self.days = [list(self._days(place)) for place in range(len(self.fields))]

    def seams(self) -> list[SeamRatio]:
        return [
            SeamRatio(
                days[seam["days"][0]], days[seam["days"][1]], seam["log_ratio"], seam["error"]
            )
            for field, days in zip(self.fields, self.days, strict=True)
            for seam in field["seams"]
        ]

    def match(self, loads: Sequence[Load]) -> tuple[list[_Matched], dict[_Doubt, list[str]]]:
        """The loads whose ground is known, and the labels of the others by the reason."""
        found: dict[str, list[_Share]] = defaultdict(list)
        for place, field in enumerate(self.fields):
            works = {work["name"]: work for work in field["machines"]}
            for key, cuts in field["loads"].items():
                for cut in cuts:
                    work = works[field["days"][cut["day"]]["machine"]]
                    found[key].append(_Share(place, work, self.days[place][cut["day"]], cut))
        matched, left_out = [], defaultdict(list)
        wrong_hour = self._wrong_hour([load for load in loads if has_date(load.start_s)], found)
        for load, shares in zip(loads, self._of_own_machines(loads, found), strict=True):
            shares = self._in_own_field(load, shares)
            if why := (has_date(load.start_s) and wrong_hour) or self._doubt(load, shares):
                left_out[why].append(_label(load))
            else:
                matched.append(self._added_up(load, shares))
        return matched, left_out

    def part(
        self,
        place: int,
        calibration: Calibration,
        loads: list[LoadComparison],
        loaded: set[tuple[str, str | None]],
    ) -> FieldCalibration | None:
        field, machines, error = self.fields[place], defaultdict(list), None
        days = [(day, calibration.gains.get(day)) for day in self.days[place]]
        if field["days"]:
            stretches = [
                (work["machine"], work["first_s"], [day])
                for work, day in zip(field["days"], days, strict=True)
            ]
        else:
            # The field was not measured, so its own levelling will tell its days apart.
            stretches = [
                (name, None, [each for each in days if each[0].machine == identity])
                for name, identity in self.machines[place].items()
            ]
        for name, first_s, own in sorted(stretches, key=lambda each: (each[0], each[1] or 0)):
            if gains := [gain for _, gain in own if gain]:
                mean = np.average([g["gain"] for g in gains], weights=[d.grain_kg for d, _ in own])
                error = max(error or 0, gains[0]["error"])
                machines[name].append(
                    DayCalibration(
                        first_s=first_s,
                        gain=round(float(mean), 3),
                        curve=gains[0]["curve"],
                        across_seams=own[0][0][:2] not in loaded,
                    )
                )
        if not machines and not loads:
            return None
        loads = sorted(loads, key=lambda load: (load["start"] or "", load["label"]))
        return FieldCalibration(machines=dict(machines), error=error, loads=loads)

    def _days(self, place: int) -> Iterator[SensorDay]:
        field, machines = self.fields[place], self.machines[place]
        crop, key = self.crops[place], self.keys[place]
        for day in field["days"]:
            about = day["grain_kg"], day["flow_kg_s"], day["step"]
            yield SensorDay(machines[day["machine"]], crop, day["time_s"], key, *about)
        for work in () if field["days"] else field["machines"]:
            # Until the field is measured, the time worked stands in for the grain.
            worked_s: dict[float | None, float] = defaultdict(float)
            for first_s, last_s in work["spans_s"] or [[0.0, 0.0]]:
                middle_s = (first_s + last_s) / 2
                near = (at for at in worked_s if at and middle_s - at < 43_200)
                worked_s[next(near, middle_s) if has_date(middle_s) else None] += (
                    last_s - first_s + 1
                )
            for time_s, duration_s in worked_s.items():
                yield SensorDay(machines[work["name"]], crop, time_s, key, duration_s)

    def _of_own_machines(
        self, loads: Sequence[Load], found: Mapping[str, list[_Share]]
    ) -> list[list[_Share]]:
        """Each load's shares, without those of a machine that its ticket does not mean.

        A ticket's machine is the log's unnamed one if no log has that name, and if the tickets of
        its records name no other.
        """
        claims = defaultdict(set)
        for load in loads:
            if load.machine and name_key(load.machine) not in self.spellings:
                for share in found.get(load.key, ()):
                    claims[share.day[:2]].add(name_key(load.machine))
        return [
            [
                share
                for share in found.get(load.key, ())
                if not load.machine
                or name_key(load.machine) in _spellings(share.work)
                or claims[share.day[:2]] == {name_key(load.machine)}
            ]
            for load in loads
        ]

    def _wrong_hour(
        self, timed: Sequence[Load], found: Mapping[str, list[_Share]]
    ) -> _Doubt | None:
        """The doubt of all timed loads, if only some meet records but all would at another hour.

        Those that meet records then do so by chance, on the wrong ground.
        """
        lost = [load for load in timed if load.key not in found]
        # A ticket that misses only by its machine's name says nothing of the clock.
        if len(lost) == len(timed) or all(self._is_at_work(load, 0) for load in lost):
            return None
        for hours in sorted(range(-_MOST_ZONE_H, _MOST_ZONE_H + 1), key=abs)[1:]:
            if all(self._is_at_work(load, hours * _HOUR_S) for load in (*lost, *timed)):
                way = "later" if hours > 0 else "earlier"
                return _Doubt(
                    f"some tickets match no record, while all would {abs(hours)} h {way}",
                    f"Correct the times, or remove those of {_some([*map(_label, lost)])}. "
                    f"{self._about_times}",
                )
        return None

    def _is_at_work(self, load: Load, shift_s: float) -> bool:
        """Whether a machine was at work both when the shifted load began and when it ended."""
        ends_s = [time_s + shift_s for time_s in (load.start_s, load.end_s) if time_s]
        return any(
            all(
                any(
                    first_s - PAUSE_S <= time_s - offset_s <= last_s + PAUSE_S
                    for first_s, last_s in work["spans_s"]
                )
                for time_s in ends_s
            )
            for work in self.works
            for offset_s in [0 if load.zoned else work["utc_offset_s"]]
        )

    def _in_own_field(self, load: Load, shares: list[_Share]) -> list[_Share]:
        """The shares in the ticket's field, unless the load went straight on into another."""
        if _is_one_stretch(shares) and len({share.day.machine for share in shares}) == 1:
            return shares
        name = name_key(load.field or "")
        return [share for share in shares if name in self.fields[share.place]["names"]] or shares

    def _doubt(self, load: Load, shares: list[_Share]) -> _Doubt | None:
        """Why the load's ground cannot be told, if it cannot."""
        if not shares:
            return _Doubt("no record matches", self._advice(load))
        if len({share.cut["reading_s"] for share in shares}) > 1:
            return _Doubt("the times fit several days", "Write the date as year-month-day.")
        if len({share.day.machine for share in shares}) > 1:
            return _Doubt("the records are those of several machines", "Add a column `machine`.")
        if len({share.day.crop for share in shares}) > 1:
            return _Doubt(
                "the records are of several crops or years", "Add a column `field` or `year`."
            )
        if not _is_one_stretch(shares):
            return _Doubt("the ticket fits several fields", "Add a column `field`.")
        if load.on_basis_kg(self.fields[shares[0].place]["crop"], None, None) is None:
            return _Doubt(
                "the crop's bushel is not known", "Give the mass in kg or lb, or give --crop."
            )
        return None

    def _advice(self, load: Load) -> str:
        if load.machine and name_key(load.machine) not in self.spellings and self.has_named:
            return self._about_machines
        return self._about_load_names if load.start_s is None else self._about_times

    @cached_property
    def _about_machines(self) -> str:
        return f"The logs' machines are: {_some(sorted({work['name'] for work in self.works}))}."

    @cached_property
    def _about_load_names(self) -> str:
        if names := sorted({name for work in self.works for name in work["load_names"]}):
            return f"Check the name and the field. The logs' loads are: {_some(names)}."
        return (
            "The logs name no loads: give each load's start and end or, to add the rows up as a "
            "field's total, remove the column `load`."
        )

    @cached_property
    def _about_times(self) -> str:
        times_s = [
            time_s + work["utc_offset_s"]
            for work in self.works
            for span_s in work["spans_s"]
            for time_s in span_s
            if has_date(time_s)
        ]
        if not times_s:
            return "The logs have no date and time: give each load's name."
        span = f"{_clock(min(times_s))} to {_clock(max(times_s))}"
        if any(work["utc_offset_s"] for work in self.works):
            return f"By their own clock, the logs run from {span}."
        return (
            f"By their own clock, the logs run from {span}. That is UTC, unless they name no zone. "
            "If the tickets are in local time, add its offset to each time, as in 11:55 -06:00."
        )

    def _added_up(self, load: Load, shares: list[_Share]) -> _Matched:
        """The load as its sensor read it, so that a wrong levelling cannot falsify it."""
        main, *others = sorted(shares, key=lambda share: -share.read_kg)
        crop, logged_kg, ratio = self.fields[main.place]["crop"], 0.0, 0.0
        for share in shares:
            cut, mass_kg = share.cut, share.read_kg
            logged_kg += mass_kg
            ratio += mass_kg / (load.on_basis_kg(crop, cut["basis_pct"], cut["moisture_pct"]) or 1)
        flows = [(flow, s.cut["mass_kg"]) for s in shares if (flow := s.cut["flow_kg_s"])]
        log_flow = sum(math.log(flow) * kg for flow, kg in flows) / (
            sum(kg for _, kg in flows) or 1
        )
        measured = MeasuredLoad(
            day=main.day,
            weighed_kg=logged_kg / ratio,
            logged_kg=logged_kg,
            duration_s=sum(share.cut["duration_s"] for share in shares),
            flow_kg_s=math.exp(log_flow) if flows else None,
            timing_variance_s2=load.timing_variance_s2,
            unlogged_kg=sum(share.cut["unlogged_kg"] * share.cut["levelling"] for share in shares),
            other_day=others[0].day if others else None,
            other_share=sum(share.read_kg for share in others) / logged_kg,
        )
        return _Matched(load, measured, main, sorted({share.place for share in shares}))


def _spellings(work: MachineWork) -> set[str]:
    """What a ticket may call the machine. An unnamed one goes by its file, with any ending."""
    name = work["name"]
    return {name_key(name), name_key(name if work["named"] else PurePath(name).stem)}


def _is_one_stretch(shares: list[_Share]) -> bool:
    """Whether one machine can have cut all of it in one go.

    It may go on into the next field, or to and fro across the border of two.
    """
    if len({share.place for share in shares}) <= 1:
        return True
    by_field = defaultdict(list)
    for share in shares:
        by_field[share.place] += share.cut["span_s"] or [0.0]
    spans_s = sorted((min(times_s), max(times_s)) for times_s in by_field.values())
    moves_s = [later[0] - earlier[1] for earlier, later in pairwise(spans_s)]
    clock_s = max(last_s for _, last_s in spans_s) - spans_s[0][0]
    has_time = sum(share.cut["duration_s"] for share in shares) <= _MOST_BUSY * clock_s
    is_possible = min(moves_s) >= 0 or has_time
    return has_date(spans_s[0][0]) and max(moves_s) < _LONGEST_MOVE_S and is_possible


def _disagreement(matched: _Matched) -> tuple[_Doubt, str]:
    """Why a load that has its ground was left out, and its label with the figures."""
    load, measured = matched.load, matched.measured
    logged = load.mass * measured.logged_kg / measured.weighed_kg
    figures = f"{load.mass:,.0f} {load.unit} weighed, {logged:,.0f} {load.unit} logged"
    label = f"{_label(load)}, with {figures}"
    if is_explicable(measured.logged_kg, measured.weighed_kg):
        return _Doubt(
            "the weight disagrees with the other loads", "Check the mass and the times."
        ), label
    return _Doubt(
        "no calibration explains the weight", "Check the mass, its unit and the times."
    ), label


def _left_out_warning(why: _Doubt, labels: list[str]) -> str:
    count = "A load was" if len(labels) == 1 else f"{len(labels)} loads were"
    return f"{count} left out, because {why.cause}: {_some(labels, '; ')}. {why.advice}"


def _label(load: Load) -> str:
    return load.label or load.name or _clock(load.start_s or 0)


def _some(names: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return separator.join(names[:_MOST_NAMED]) + more


def _clock(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M}"
