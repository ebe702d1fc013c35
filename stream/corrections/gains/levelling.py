"""Levelling: each machine's flow sensor has a gain of its own, which can change overnight.

The ratio of two machines' means would erase a real difference between the parts that they cut. So
the gains come from the steps in yield where their passes adjoin. A *sensor* here is one machine on
one day.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...advice import Advice, Remedy
from ...arrays import Flags, Floats, Indices
from ..log import Log
from ..passes.abeam import Abeam
from ..passes.seams import Seams, measure_seams
from ..settings import CorrectionSettings
from ..track.model import Track
from .evidence import (
    BETWEEN_DAYS,
    BETWEEN_MACHINES,
    LEAST_DIFFERENCE,
    LOG_RATIOS,
    Difference,
    SeamModel,
)

NIGHT_S = 4 * 3_600
"""A pause longer than this begins a new day for a machine. No meal or unloading takes as long."""
MAX_DAYS = 30
"""The most days of one machine on one field. More come from a broken clock, and count as one."""
SURE = 0.75
"""The field is levelled if two sensors differ with this chance, which is odds of three to one."""
NOTABLE_STEP, NOTABLE_M, NOTABLE_SHARE = 0.08, 100.0, 0.05
"""A step on a lone seam that is left in draws a warning from this size and length, if each side has
this share of the field. A lesser one does not show on a map."""
_FIXED_WEIGHT = 1e6

Differences = dict[tuple[int, int], Difference]


class Gains(NamedTuple):
    """The sensors' gains. A gain is how much too high a sensor read, and divides its yields."""

    per_record: Floats
    error: Floats
    """The relative standard error of each record's gain, whether it was levelled or not."""
    by_machine: Floats
    """Each machine's gain, averaged over its days."""
    by_day: dict[int, list[float]]
    """The gain of each day, for each machine whose gain was estimated."""
    sensor: Indices
    """Each record's sensor, counted from 0."""
    differences: Differences
    """The evidence on each two sensors that adjoin."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def none(cls, machines: int, records: int) -> "Gains":
        ones, zeros = (np.broadcast_to(value, records) for value in (1.0, 0.0))
        return cls(ones, zeros, np.ones(machines), {}, np.broadcast_to(0, records), {})


def level_sensors(
    log: Log,
    track: Track,
    abeam: Abeam,
    passes: Indices,
    relative_yield: Floats,
    swath_m: Floats,
    settings: CorrectionSettings,
) -> Gains:
    """Estimate each sensor's gain from the seams.

    `relative_yield` is over the typical yield, and NaN for a removed record. Only ratios can be
    measured, so the machines' gains average 1 unless the settings fix one.
    """
    sensor = _sensors(log, track)
    machine = np.zeros(sensor.max() + 1, np.intp)
    machine[sensor] = track.machine
    fixed = np.array([settings.gain.get(name, np.nan) for name in log.machine_names])
    if len(machine) == 1 and np.isnan(fixed).all():
        return Gains.none(len(fixed), len(track))
    treatment = log["treatment"][track.record]
    seams = measure_seams(track, abeam, passes, relative_yield, sensor, treatment)
    differences = seam_differences(seams, machine, np.isfinite(fixed))
    area_m2 = np.bincount(sensor, swath_m * track.step_m).astype(np.float64) + 1e-9
    gain, measured = solve_gains(differences, machine, fixed, area_m2)
    days = _day_shares(machine, len(fixed), area_m2)

    def by_machine(gain: Floats) -> Floats:
        means = np.where(days.any(axis=1), days @ gain, 1.0)
        return np.where(np.isfinite(fixed), fixed, means.round(3))

    def gains_if(pair: tuple[int, int], log_ratio: float) -> dict[str, float]:
        """The machines' gains if this were the true ratio of two sensors."""
        sure = differences[pair]._replace(log_ratio=log_ratio, error=1e-3, chance_unequal=1.0)
        others = differences if _is_levelled(differences) else {}
        gains = by_machine(solve_gains(others | {pair: sure}, machine, fixed, area_m2)[0])
        return dict(zip(log.machine_names, gains.tolist(), strict=True))

    names = _names(machine, log.machine_names)
    return Gains(
        per_record=gain[sensor],
        error=_errors(differences, area_m2)[sensor],
        by_machine=by_machine(gain),
        by_day={m: gain[machine == m].round(3).tolist() for m in set(machine[measured].tolist())},
        sensor=sensor,
        differences=differences,
        warnings=tuple(_lone_seams(differences, gain, area_m2, machine, names, gains_if)),
    )


def _sensors(log: Log, track: Track) -> Indices:
    """Each record's sensor. They are numbered by machine, and then by day."""
    sensor, time_s = np.zeros(len(track), np.intp), log["time_s"][track.record]
    time_s = np.where(np.isnan(time_s), 86_400 * log["day"][track.record], time_s)
    count = 0
    for machine in np.unique(track.machine):
        own = np.flatnonzero(track.machine == machine)
        # A record without a time goes with the one before it.
        timed = np.maximum.accumulate(np.where(np.isfinite(time_s[own]), own, own[0]))
        moments_s = np.sort(time_s[timed])
        mornings_s = moments_s[1:][np.diff(moments_s) > NIGHT_S]
        mornings_s = mornings_s[: 0 if len(mornings_s) >= MAX_DAYS else None]
        sensor[own] = count + np.searchsorted(mornings_s, np.nan_to_num(time_s[timed]), "right")
        count += len(mornings_s) + 1
    return sensor


def seam_differences(seams: Seams, machine: Indices, is_fixed: Flags) -> Differences:
    """Compare each two sensors that adjoin, unless the user has fixed both machines' gains."""
    # No sensor reads over twice another, so such a step is a narrow pass or a failed crop.
    seams = Seams._make(column[np.abs(seams.step) < LOG_RATIOS[-1]] for column in seams)
    model, differences = SeamModel(seams), {}
    for first, second in np.unique(seams.sensors, axis=0).tolist():
        one_machine = machine[first] == machine[second]
        if first != second and (one_machine or not is_fixed[machine[[first, second]]].all()):
            prior = BETWEEN_DAYS if one_machine else BETWEEN_MACHINES
            differences[first, second] = model.difference(seams, first, second, prior)
    return differences


def _is_levelled(differences: Differences) -> bool:
    return any(each.chance_unequal > SURE for each in differences.values())


def _day_shares(machine: Indices, machines: int, area_m2: Floats) -> Floats:
    """A row per machine, with each sensor's share of the area that the machine cut."""
    days = (machine == np.arange(machines)[:, None]) * area_m2
    return days / np.maximum(days.sum(axis=1, keepdims=True), 1e-300)


def solve_gains(
    differences: Differences, machine: Indices, fixed: Floats, area_m2: Floats
) -> tuple[Floats, Flags]:
    """The sensors' gains by weighted least squares on their logs, and which were measured.

    `machine` gives each sensor's machine. `fixed` has each machine's known gain, or NaN.
    """
    differences = differences if _is_levelled(differences) else {}
    unit, days = np.eye(len(machine)), _day_shares(machine, len(fixed), area_m2)
    rows = [(unit[a] - unit[b]) / each.error for (a, b), each in differences.items()]
    targets = [each.log_ratio / each.error for each in differences.values()]
    measured = np.isin(machine, machine[np.array(list(differences), np.intp)])
    # A day that adjoins nothing keeps the gain of the machine's other days.
    for a, b in pairwise(range(len(machine))):
        if machine[a] == machine[b] and (a, b) not in differences:
            rows.append((unit[a] - unit[b]) / BETWEEN_DAYS.sd)
            targets.append(0.0)
    for each in np.flatnonzero(np.isfinite(fixed)):
        rows.append(days[each] * _FIXED_WEIGHT)
        targets.append(np.log(fixed[each]) * _FIXED_WEIGHT)
    if not rows:
        return np.ones(len(machine)), measured
    gain = np.exp(_robust_solution(np.array(rows), np.array(targets), len(differences)).round(9))
    voting = np.unique(machine[measured])
    if len(voting) and np.isnan(fixed[voting]).all():
        # No sensor is known to be the right one. Each machine has a vote, less if it cut little.
        cut_m2 = np.bincount(machine, area_m2)[voting]
        votes = np.minimum(cut_m2, cut_m2.mean() / 2)
        gain[measured] /= np.average(days[voting] @ gain, weights=votes)
    return gain, measured


def _robust_solution(rows: Floats, targets: Floats, measured: int) -> Floats:
    """Least squares in which each of the first `measured` rows loses weight if the rest belie it.

    Where the sensors adjoin in a ring, that finds a seam whose step was a strip or a narrow pass.
    """
    weight, solution = np.ones(len(rows)), np.zeros(rows.shape[1])
    for _ in range(10):
        solution[:] = np.linalg.lstsq(rows * weight[:, None], targets * weight)[0]
        weight[:measured] = (1 + (rows @ solution - targets)[:measured] ** 2 / 2) ** -0.5
    return solution


def _errors(differences: Differences, area_m2: Floats) -> Floats:
    """Each sensor's standard error against the field's mean gain.

    A difference that was left in the map counts in full, as an error.
    """
    unit, levelled = np.eye(len(area_m2)), _is_levelled(differences)
    precision = np.zeros_like(unit)
    for (a, b), each in differences.items():
        variance = each.error**2 + (0 if levelled else each.log_ratio**2)
        precision += np.outer(unit[a] - unit[b], unit[a] - unit[b]) / variance
    from_mean = unit - area_m2 / area_m2.sum()
    return np.sqrt(np.abs(np.diag(from_mean @ np.linalg.pinv(precision) @ from_mean.T)))


def _names(machine: Indices, machine_names: Sequence[str]) -> list[str]:
    day = np.arange(len(machine)) - np.searchsorted(machine, machine) + 1
    return [
        f"day {number} of machine {machine_names[own]}"
        if (machine == own).sum() > 1
        else f"machine {machine_names[own]}"
        for own, number in zip(machine.tolist(), day.tolist(), strict=True)
    ]


def _lone_seams(
    differences: Differences,
    gain: Floats,
    area_m2: Floats,
    machine: Indices,
    names: list[str],
    gains_if: Callable[[tuple[int, int], float], dict[str, float]],
) -> Iterator[Advice]:
    """Warnings for large steps on one seam, where a gain looks just like a change of variety.

    A remedy is named only if it changes that step alone. No setting fixes the gain of one day.
    """
    applied = {(a, b): abs(np.log(gain[a] / gain[b])) for a, b in differences}
    for (a, b), each in differences.items():
        others = sum(d.seams for pair, d in differences.items() if {a, b} & set(pair)) - each.seams
        lone = each.seams < 2 and (others < 4 or len(differences) == len(names) - 1)
        shows = abs(each.step) > NOTABLE_STEP and each.length_m > NOTABLE_M
        shows &= min(area_m2[a], area_m2[b]) > NOTABLE_SHARE * area_m2.sum()
        if not (lone and (applied[a, b] > NOTABLE_STEP / 2 or shows)):
            continue
        high, low = (names[a], names[b]) if each.step > 0 else (names[b], names[a])
        fact = (
            f"The yield steps up by {np.expm1(abs(each.step)):.0%} from {low} to {high}, along "
            "the one line where they meet."
        )
        remedies, two_machines = [], machine[a] != machine[b]
        if applied[a, b] > abs(each.step) / 2:
            fact += " It was levelled as a difference of the flow sensors."
            condition = "If the variety or the treatment changes there"
            if all(size < LEAST_DIFFERENCE for pair, size in applied.items() if pair != (a, b)):
                remedies.append(Remedy(condition, "skip", ["machines"]))
            elif two_machines:
                remedies.append(Remedy(condition, "gain", gains_if((a, b), 0.0)))
        else:
            fact += " It was left in the map, since passes here often differ as much."
            if two_machines:
                condition = "If the flow sensors caused it"
                remedies.append(Remedy(condition, "gain", gains_if((a, b), each.step)))
        yield Advice(fact, *remedies)
