"""Calibration: each flow sensor's gain, from weighed loads and from the seams between sensors.

The unknowns are the log gains g of each machine on each day, and a bend b for each machine:

    load:  log(logged / weighed) = g + b · log(flow / usual flow) + e
    seam:  log ratio = g₁ − g₂ + e

The prior makes a machine's gains on near days alike, so that a day without a load follows the
nearest loads. The posterior is Gaussian. Loads far from what the others predict are weighted down
in rounds, and then left out. The bend stays 0 unless the loads' flows differ widely:
ordinary tanks all have about the same mean flow.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from ...arrays import Flags, Floats, Indices
from .calibration_loads import is_explicable

UNCALIBRATED_ERROR = 0.1
"""The relative standard error of a sensor that no weight has checked."""
SCALE_ERROR = 0.01
"""The relative standard error of a farm scale's weight, with its moisture test."""
MACHINE_SD, WEEK_SD, DAY_SD, FIELD_SD = 0.3, 0.02, 0.015, 0.007
"""The prior: parts of a log gain that hold for the season, for weeks, for a day and for a field."""
WEEK_S, DAY_S = 10 * 86_400.0, 10 * 3_600.0
"""How long the second and the third part last."""
RECALIBRATED_SCALE, RECALIBRATED_LOG_ODDS = 4.0, -3.0
"""The days of a machine that was recalibrated differ this much more, at these prior odds."""
DRIFT_SD, DRIFT_S = 0.017, 3_600.0
"""A gain drifts within a day, so that the loads of one hour share an error."""
RUNNING_VARIANCE_S = 0.2
"""Over a load's duration, the variance of the errors that run on along a pass. Real passes of two
minutes differ from their neighbours by 3 to 8%."""
UNLOGGED_ERROR = 0.5
"""A load's error from breaks in its log, as a share of the grain that they could hold."""
PRIOR_LOADS = 4
"""The expected scatter of the loads counts as much as this many measured ones."""
FULL_WEIGHT_ERRORS, OUTLIER_ERRORS = 1.5, 3.5
"""A load counts less from the first of these distances, and is left out beyond the second."""
BEND_SD, UNSEEN_BEND_SD = 0.25, 0.1
"""The prior of a bend that is fitted, and the size to expect of one that no load can show."""
LEAST_FLOW_SPREAD, LEAST_CURVE_LOADS = 0.12, 4
"""A curve needs this many loads, whose log flows have this deviation without any one of them."""
CURVE_REACH = 1.5
"""The curve is followed to this factor beyond the loads' flows, and is level from there on."""
_ROUNDS, _SETTLED = 6, 0.02
"""The loads are weighted anew so many times, or until no variance changes by more than this."""


class SensorDay(NamedTuple):
    """One machine's work on one day in one field: the unit that has a gain of its own."""

    machine: str
    crop: str | None
    time_s: float | None
    """The middle of that work, or `None` if the log has no date."""
    field: str = ""
    grain_kg: float = 1.0
    flow_kg_s: float | None = None
    step: float = 0.0
    """The log ratio to the machine's other days in the field, where levelling has found one."""


class MeasuredLoad(NamedTuple):
    """Both masses are on one moisture basis. The logged mass and flow are before any gain."""

    day: SensorDay
    weighed_kg: float
    logged_kg: float
    duration_s: float
    flow_kg_s: float | None = None
    timing_variance_s2: float = 0.0
    unlogged_kg: float = 0.0
    """The grain that could have been cut during breaks in the log."""
    other_day: SensorDay | None = None
    """The day that cut the rest, if the tank was not emptied between two days or fields."""
    other_share: float = 0.0


class SeamRatio(NamedTuple):
    first: SensorDay
    second: SensorDay
    log_ratio: float
    """How much higher the first reads."""
    error: float


class Curve(TypedDict):
    """The gain is multiplied by (flow / `flow_kg_s`) ** `bend`, between the two limits."""

    bend: float
    flow_kg_s: float
    least_kg_s: float
    most_kg_s: float


class SensorGain(TypedDict):
    gain: float
    """How much too high the sensor read."""
    curve: Curve | None
    error: float
    """The relative standard error of all the calibrated grain of its field."""


class Calibration(NamedTuple):
    gains: dict[SensorDay, SensorGain]
    """Only the days of machines that have a load, or that seams link to one that has."""
    used: list[bool]
    """For each load, whether it was believed."""


def fit(
    loads: Sequence[MeasuredLoad], days: Iterable[SensorDay] = (), seams: Sequence[SeamRatio] = ()
) -> Calibration:
    """The gains of the loads' days, of the seams' days and of the further `days`.

    >>> day = SensorDay("red", "corn", 0.0)
    >>> tanks = [MeasuredLoad(day, kg, 8_960, 1_200) for kg in (8_000, 7_950, 5_080, 8_050)]
    >>> calibration = fit(tanks)
    >>> round(calibration.gains[day]["gain"], 2), calibration.used
    (1.12, [True, True, False, True])
    """
    every = {*days, *(load.day for load in loads), *(day for seam in seams for day in seam[:2])}
    every |= {load.other_day for load in loads if load.other_day}
    gains, used = {}, [False] * len(loads)
    # Sorted, so that the result does not depend on the order in which the fields were given.
    for group in _linked_days(sorted(every, key=repr), seams):
        members = set(group)
        given = [place for place, load in enumerate(loads) if load.day in members]
        own = [at for at in given if is_explicable(loads[at].logged_kg, loads[at].weighed_kg)]
        if not own:
            continue
        own_seams = [seam for seam in seams if seam.first in members]
        found, believed = _fit_linked([loads[place] for place in own], group, own_seams)
        # What spoils most loads, such as a wrong unit or clock, has probably spoilt the rest too.
        if 2 * believed.sum() >= len(given):
            gains |= found
            for place in np.array(own)[believed]:
                used[place] = True
    return Calibration(gains, used)


def record_gains(sensor: Mapping[str, Any], flow_kg_s: Floats) -> Floats:
    """What to divide each record's yield by, from a `SensorGain` and the flows read."""
    if (curve := sensor["curve"]) is None:
        return np.full(len(flow_kg_s), sensor["gain"])
    flow_kg_s = np.nan_to_num(flow_kg_s, nan=curve["flow_kg_s"])
    flow_kg_s = flow_kg_s.clip(curve["least_kg_s"], curve["most_kg_s"])
    return sensor["gain"] * (flow_kg_s / curve["flow_kg_s"]) ** curve["bend"]


def _linked_days(days: list[SensorDay], seams: Sequence[SeamRatio]) -> list[list[SensorDay]]:
    """The days, grouped by crop and by the machines that seams link."""
    fleet = {day[:2]: frozenset([day[:2]]) for day in days}
    for seam in seams:
        joined = fleet[seam.first[:2]] | fleet[seam.second[:2]]
        fleet |= dict.fromkeys(joined, joined)
    groups = defaultdict(list)
    for day in days:
        groups[fleet[day[:2]]].append(day)
    return list(groups.values())


def _fit_linked(
    loads: list[MeasuredLoad], days: list[SensorDay], seams: list[SeamRatio]
) -> tuple[dict[SensorDay, SensorGain], Flags]:
    model = _Model(loads, days, seams)
    variance = model.screen_loads(model.curve_candidates(np.ones(len(loads), bool)))
    believed = np.isfinite(variance)
    if not believed.any():
        return {}, believed
    bent = model.curve_candidates(believed)
    steady, changed = (model.solve(variance, bent, scale) for scale in (1, RECALIBRATED_SCALE))
    is_changed = changed.log_evidence + RECALIBRATED_LOG_ODDS > steady.log_evidence
    best = changed if is_changed else steady
    curves = [
        model.curve(machine, best, believed) if is_bent else None
        for machine, is_bent in enumerate(bent)
    ]
    errors = model.field_errors(best, believed, bent)
    # Rounded, so that a late load leaves the calibration of distant fields exactly as it was.
    return {
        day: SensorGain(
            gain=round(math.exp(best.mean[place]), 3),
            curve=curves[model.machine[place]],
            error=round(errors[day.field], 3),
        )
        for place, day in enumerate(days)
    }, believed


def _least_spread(values: Floats) -> float:
    """The standard deviation without the most extreme value, which may be a mistyped load's."""
    return float(np.delete(values, np.abs(values - values.mean()).argmax()).std())


class _Posterior(NamedTuple):
    mean: Floats
    covariance: Floats
    log_evidence: float


class _Model:
    """The unknowns are the days' log gains, followed by the machines' bends.

    Each observation is a weighted sum of four unknowns. The loads come first, then the seams.
    """

    def __init__(
        self, loads: list[MeasuredLoad], days: list[SensorDay], seams: list[SeamRatio]
    ) -> None:
        self.loads, self.days = loads, days
        place = {day: number for number, day in enumerate(days)}
        self.machine: Indices = np.unique([day.machine for day in days], return_inverse=True)[1]
        self.load_day = np.array([place[load.day] for load in loads])
        self.load_machine = self.machine[self.load_day]
        self.load_flow = np.log([load.flow_kg_s or np.nan for load in loads])
        known = np.isfinite(self.load_flow)
        count, total = (
            np.bincount(self.load_machine[known], each[known], self.machine.max() + 1)
            for each in (np.ones(len(loads)), self.load_flow)
        )
        self.usual_flow = total / np.maximum(count, 1)
        self.usual_flow[count == 0] = np.nan
        day_flow = np.log([day.flow_kg_s or np.nan for day in days])
        self.day_flow = np.nan_to_num(day_flow - self.usual_flow[self.machine])

        first = np.array([*self.load_day, *(place[seam.first] for seam in seams)])
        other_day = [place[load.other_day or load.day] for load in loads]
        second = np.array([*other_day, *(place[seam.second] for seam in seams)])
        other_share = np.array([*(load.other_share for load in loads), *np.zeros(len(seams))])
        is_seam = (np.arange(len(first)) >= len(loads)).astype(np.float64)
        flow = self.day_flow[first]
        flow[: len(loads)] = np.nan_to_num(self.load_flow - self.usual_flow[self.load_machine])
        bend = len(days) + self.machine
        self.unknowns = np.column_stack([first, bend[first], second, bend[second]])
        self.weights = np.column_stack(
            [1 - other_share, flow, other_share - is_seam, -is_seam * self.day_flow[second]]
        )
        ratios = [math.log(load.logged_kg / load.weighed_kg) for load in loads]
        self.observed = np.array([*ratios, *(seam.log_ratio for seam in seams)])
        self.seam_variance = np.array([seam.error**2 for seam in seams])
        self._priors: dict[float, tuple[Floats, float]] = {}

    def solve(self, load_variance: Floats, bent: Flags, day_scale: float = 1) -> _Posterior:
        """The posterior. A load of infinite variance takes no part."""
        precision = 1 / np.concatenate([load_variance, self.seam_variance])
        day_precision, prior_log_determinant = self._prior(day_scale)
        days = len(self.days)
        matrix = np.diag(np.append(np.zeros(days), np.where(bent, BEND_SD, 1e-6) ** -2.0))
        matrix[:days, :days] = day_precision
        weighted = self.weights * precision[:, None]
        np.add.at(matrix, self._pairs, weighted[:, :, None] * self.weights[:, None, :])
        pull = np.zeros(len(matrix))
        np.add.at(pull, self.unknowns, weighted * self.observed[:, None])
        covariance = np.asarray(np.linalg.inv(matrix), np.float64)
        mean = covariance @ pull
        log_evidence = (pull @ mean + prior_log_determinant - np.linalg.slogdet(matrix)[1]) / 2
        return _Posterior(mean, covariance, float(log_evidence))

    def screen_loads(self, bent: Flags) -> Floats:
        """Each load's variance: as expected, more if it stands out, or infinite if left out."""
        duration_s = np.maximum([load.duration_s for load in self.loads], 1.0)
        timing = np.array([load.timing_variance_s2 for load in self.loads]) / duration_s**2
        expected = SCALE_ERROR**2 + timing + RUNNING_VARIANCE_S / duration_s
        expected += DRIFT_SD**2 / (1 + duration_s / DRIFT_S)
        expected += np.square([UNLOGGED_ERROR * e.unlogged_kg / e.logged_kg for e in self.loads])
        variance, scatter, distance = expected, 1.0, np.zeros(len(expected))
        for _ in range(_ROUNDS):
            residual, of_others = self._left_out(self.solve(variance, bent), variance)
            distance = np.abs(residual) / np.sqrt(scatter * expected + of_others)
            sound = distance < OUTLIER_ERRORS
            squares = np.minimum(distance[sound], 2.0) ** 2 * scatter
            scatter = max((PRIOR_LOADS + squares.sum()) / (PRIOR_LOADS + sound.sum()), 1.0)
            before = variance
            variance = scatter * expected * np.maximum(distance / FULL_WEIGHT_ERRORS, 1) ** 2
            if np.allclose(variance, before, rtol=_SETTLED, atol=0):
                break
        return np.where(distance < OUTLIER_ERRORS, variance, np.inf)

    def curve_candidates(self, believed: Flags) -> Flags:
        """For each machine, whether its loads' flows differ enough to show a curve."""
        flows = (self._flows(machine, believed) for machine in range(len(self.usual_flow)))
        return np.array(
            [
                len(own) >= LEAST_CURVE_LOADS and _least_spread(own) >= LEAST_FLOW_SPREAD
                for own in flows
            ]
        )

    def curve(self, machine: int, posterior: _Posterior, believed: Flags) -> Curve:
        flows_kg_s = np.exp(self._flows(machine, believed))
        return Curve(
            bend=round(float(posterior.mean[len(self.days) + machine]), 3),
            flow_kg_s=round(math.exp(self.usual_flow[machine]), 3),
            least_kg_s=round(float(flows_kg_s.min() / CURVE_REACH), 3),
            most_kg_s=round(float(flows_kg_s.max() * CURVE_REACH), 3),
        )

    def field_errors(self, posterior: _Posterior, believed: Flags, bent: Flags) -> dict[str, float]:
        """The relative standard error of each field's grain."""
        grain_kg = np.array([day.grain_kg for day in self.days]) + 1e-9
        logged_kg = np.array([load.logged_kg for load in self.loads]) * believed
        weighed_kg = np.bincount(self.load_day, logged_kg, len(self.days))
        by_field, errors = defaultdict(list), {}
        for place, day in enumerate(self.days):
            by_field[day.field].append(place)
        for field, own in by_field.items():
            share = grain_kg[own] / grain_kg[own].sum()
            unknowns = np.append(own, len(self.days) + self.machine[own])
            weights = np.append(share, share * self.day_flow[own])
            variance = weights @ posterior.covariance[np.ix_(unknowns, unknowns)] @ weights
            unseen = share @ (self.day_flow[own] * ~bent[self.machine[own]])
            variance += (UNSEEN_BEND_SD * unseen) ** 2
            # All loads share their scale's error, and those of one hour share the sensor's drift.
            unweighed = max(1 - weighed_kg[own].sum() / grain_kg[own].sum(), 0)
            errors[field] = math.sqrt(variance + (SCALE_ERROR**2 + unweighed * DRIFT_SD**2) / 4)
        return errors

    @property
    def _pairs(self) -> tuple[Indices, Indices]:
        return self.unknowns[:, :, None], self.unknowns[:, None, :]

    def _flows(self, machine: int, believed: Flags) -> Floats:
        own = believed & (self.load_machine == machine) & np.isfinite(self.load_flow)
        return self.load_flow[own]

    def _left_out(self, posterior: _Posterior, variance: Floats) -> tuple[Floats, Floats]:
        """Each load's residual against all other observations, and their prediction's variance."""
        loads, weights = slice(len(self.loads)), self.weights
        fitted = (weights * posterior.mean[self.unknowns]).sum(axis=1)
        spread = np.einsum("ni,nij,nj->n", weights, posterior.covariance[self._pairs], weights)
        remaining = 1 - spread[loads] / variance
        return (self.observed - fitted)[loads] / remaining, spread[loads] / remaining

    def _prior(self, day_scale: float) -> tuple[Floats, float]:
        """The precision matrix of the days' log gains, and the log of its determinant."""
        if day_scale not in self._priors:
            time_s = np.array([day.time_s for day in self.days], np.float64)
            apart_s = np.nan_to_num(np.abs(time_s - time_s[:, None]), nan=100 * WEEK_S)
            np.fill_diagonal(apart_s, 0)
            passing = WEEK_SD**2 * np.exp(-apart_s / WEEK_S)
            passing += DAY_SD**2 * np.exp(-((apart_s / DAY_S) ** 2))
            covariance = MACHINE_SD**2 + day_scale**2 * passing
            covariance *= self.machine == self.machine[:, None]
            # One seam can show any step, but a day is no less certain than an unchecked sensor.
            steps = np.minimum([abs(day.step) for day in self.days], UNCALIBRATED_ERROR)
            covariance += np.diag(FIELD_SD**2 + steps**2)
            self._priors[day_scale] = np.linalg.inv(covariance), -np.linalg.slogdet(covariance)[1]
        return self._priors[day_scale]
