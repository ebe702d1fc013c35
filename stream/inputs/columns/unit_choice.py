"""Chooses the units that a source does not state, by its own numbers.

Each combination of the possible units is a *choice*. A choice must be physically possible. It
should then agree with the track (logged distance against the steps between positions) and with
itself (flow = yield x speed x width), and keep to one system of units. If choices with different
yields are left, the user is asked.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from ...arrays import Floats
from ...crops import POUND_KG, Crop, yield_from_flow
from ...errors import AmbiguousInputError
from ...geo import steps_between_m
from ...limits import CEILING_HEADROOM
from .sample import ColumnSample
from .table import typical
from .units import METRIC, POSSIBLE, US, USUAL_BUSHEL_KG, Unit, is_possible

Choice = dict[str, Unit]
"""A unit for each quantity."""
T = TypeVar("T")

_YIELD_RANGE_KG_HA = (100.0, 150_000.0)
"""The range of a field's median, where no crop sets a ceiling."""
_LEAST_LIKELY_KG_HA = {"dt/ha": 1200.0, "sc/ha": 1200.0, "": 400.0}
"""Once the system of units is known, a yield below its unit's value gives way to a likelier one."""
_STEP_TOLERANCE = 1.4
"""How far a step may differ from its logged distance. Inches and centimetres differ 2.54 times."""
_HEADER_M = 1.3
"""The narrowest header, a plot combine's. Less is one section of a header."""


def narrowed(items: Sequence[T], test: Callable[[T], object]) -> list[T]:
    """Return the items that pass, or all if none does, since the test then tells nothing."""
    return [item for item in items if test(item)] or list(items)


def ask(question: str, answers: Iterable[str]) -> AmbiguousInputError:
    return AmbiguousInputError("\n  ".join([f"{question}. Pass one of:", *answers]))


def gives(median_kg_ha: float) -> str:
    return f" gives a median of {median_kg_ha:,.0f} kg/ha" if median_kg_ha > 0 else ""


class UnitChooser:
    def __init__(
        self,
        found: Mapping[str, ColumnSample],
        lon: Floats,
        lat: Floats,
        crop: Crop | None,
        width_m: float | None,
    ) -> None:
        """`width_m` is the user's, which serves a log of flow that has none."""
        self._usual = {"width": width_m} if width_m and "yield" not in found else {}
        self.found, self.crop = {q: found[q] for q in POSSIBLE if q in found}, crop
        self.grain = found["yield" if "yield" in found else "flow"].values
        self.medians = {q: typical(each.values[self.grain > 0]) for q, each in self.found.items()}
        # The distance and time from each row's predecessor on the same machine.
        time_s = found["time"].seconds() if "time" in found else lon * np.nan
        keys = [found[q].values for q in ("sequence", "time", "section") if q in found]
        keys += [found[q].values.codes for q in ("dataset", "machine", "field") if q in found]
        order = np.lexsort([np.arange(len(lon)), *keys])
        self.step_m, self.step_s = np.full((2, len(lon)), np.nan)
        self.step_m[order[1:]] = steps_between_m(lon[order], lat[order])
        self.step_s[order[1:]] = np.diff(time_s[order])
        self.usual_interval_s = _usual_interval_s(self.step_s)
        self._usual["interval"] = self.usual_interval_s
        if self._usual.get("width") and not self.medians.get("width", 0) > 0:
            self.found.pop("width", None)
        if "section" in found and "time" in found and "width" in self.found:
            self.medians["width"] *= len(lon) / len(np.unique(time_s))

    def choices(self, system: str | None) -> list[Choice]:
        """Return the choices that the numbers allow. `system` is what other columns have shown."""
        units = [self._possible_units(quantity) for quantity in self.found]
        left = [dict(zip(self.found, each, strict=True)) for each in itertools.product(*units)]
        if len(left) == 1:
            return left
        for test in (self._has_possible_speed, self._fits_track, self._speed_fits_distance):
            left = narrowed(left, test)
        for test in (self._has_possible_yield, self._flow_fits_yield, self._mass_fits_area):
            left = narrowed(left, test)
        left = narrowed(_in_one_system(left, system), self._has_whole_header)
        left = _in_one_system(left, system)
        return narrowed(left, self._has_likely_yield) if system or _shown_system(left) else left

    def nearest_to_track(self, unit_sets: Sequence[str]) -> Choice:
        """Return the set of units whose distances match the steps between positions, or the first.

        This works from two rows on. A column that states its own unit keeps it.
        """
        choices = [
            {
                quantity: narrowed(
                    sample.match.units, lambda unit, n=names: unit.name in n.split()
                )[0]
                for quantity, sample in self.found.items()
            }
            for names in unit_sets
        ]

        def matching_rows(choice: Choice) -> int:
            distance_m = self.values("distance", choice)
            # Some monitors log the distance of the step that follows.
            misfits = np.abs(np.log([distance_m[1:], distance_m[:-1]] / self.step_m[1:]))
            return int((misfits < np.log(_STEP_TOLERANCE)).sum(axis=1).max())

        return max(choices, key=matching_rows)

    def settle(self, choices: list[Choice]) -> Choice:
        """Return the units on which all choices agree. They must agree on the yield."""
        unsettled = [q for q in self.found if len({choice[q] for choice in choices}) > 1]
        from_area = "yield" not in self.found or choices[0]["yield"].per_record
        needed = {"yield", "flow", "width", "distance", "speed"} if from_area else {"yield"}
        needed -= {"speed"} if {"distance", "interval"} <= self.found.keys() else set()
        if asked := [quantity for quantity in unsettled if quantity in needed]:
            names = " and ".join(repr(self.found[quantity].match.name) for quantity in asked)
            answers = dict.fromkeys(self._answer(choice, asked) for choice in choices)
            raise ask(f"nothing in it tells the unit of {names}", answers)
        return {q: unit for q, unit in choices[0].items() if q not in unsettled}

    def _answer(self, choice: Choice, asked: list[str]) -> str:
        options = {q: f'--column "{q}={self.found[q].match.name}:{choice[q].name}"' for q in asked}
        options |= {"yield": f"--yield-unit {choice['yield'].name}"} if "yield" in asked else {}
        return " ".join(options.values()) + gives(self.median_kg_ha(choice))

    def values(self, quantity: str, choice: Choice) -> Floats:
        """Return a quantity in the unit used inside, or NaN if nothing tells it."""
        if quantity not in choice:
            return np.full(len(self.step_m), self._usual.get(quantity, np.nan))
        values = self.found[quantity].values * choice[quantity].factor
        return values * 10_000 / self._area_m2(choice) if choice[quantity].per_record else values

    def _speed_m_s(self, choice: Choice) -> Floats:
        speed_m_s = self.values("distance", choice) / self.values("interval", choice)
        return self.values("speed", choice) if np.isnan(speed_m_s).all() else speed_m_s

    def _area_m2(self, choice: Choice) -> Floats:
        travel_m = self.values("speed", choice) * self.values("interval", choice)
        travel_m = self.values("distance", choice) if "distance" in choice else travel_m
        return travel_m * self.values("width", choice)

    def flow_kg_ha(self, choice: Choice) -> Floats:
        """Return the wet yield that flow, travel and width give."""
        flow_kg_s, width_m = self.values("flow", choice), self.values("width", choice)
        return yield_from_flow(flow_kg_s, self._speed_m_s(choice), width_m)

    def kg_ha(self, choice: Choice) -> Floats:
        """Return the logged yield, or else the flow's. A volume takes the crop's usual bushel."""
        if "yield" not in choice:
            return self.flow_kg_ha(choice)
        bushel_kg = (self.crop and self.crop.bushel_kg) or USUAL_BUSHEL_KG
        return self.values("yield", choice) * (bushel_kg if choice["yield"].volume else 1)

    def median_kg_ha(self, choice: Choice) -> float:
        return typical(self.kg_ha(choice))

    def _possible_units(self, quantity: str) -> list[Unit]:
        units, median = self.found[quantity].match.units, self.medians[quantity]
        if quantity == "yield":  # Its size is weighed later, by the crop and the flow.
            has_area = "width" in self.found and self.found.keys() & {"distance", "speed"}
            return narrowed(units, lambda unit: has_area or not unit.per_record)
        return narrowed(units, lambda unit: is_possible(quantity, median, unit))

    def _has_possible_speed(self, choice: Choice) -> bool:
        return POSSIBLE["speed"][0] <= typical(self._speed_m_s(choice)) <= POSSIBLE["speed"][1]

    def _fits_track(self, choice: Choice) -> bool:
        # A step over rows that were thinned out or not logged is longer than the logged distance.
        step_m = np.where(self.step_s > 1.5 * self.values("interval", choice), np.nan, self.step_m)
        speed_fits = _agree(self.values("speed", choice), self.step_m / self.step_s)
        return speed_fits and _agree(self.values("distance", choice), step_m)

    def _speed_fits_distance(self, choice: Choice) -> bool:
        distance_m = self.values("distance", choice) if "distance" in choice else self.step_m
        return _agree(self.values("speed", choice) * self.values("interval", choice), distance_m)

    def _has_possible_yield(self, choice: Choice) -> bool:
        least, most = _YIELD_RANGE_KG_HA
        most = CEILING_HEADROOM * self.crop.max_kg_ha if self.crop else most
        return least <= self.median_kg_ha(choice) <= most

    def _flow_fits_yield(self, choice: Choice) -> bool:
        ratio = typical(self.flow_kg_ha(choice) / self.values("yield", choice))
        if "yield" in choice and choice["yield"].volume:
            return 23 * POUND_KG < ratio < 80 * POUND_KG
        return 0.88 < ratio < 1.35  # Wet grain weighs more than dry.

    def _mass_fits_area(self, choice: Choice) -> bool:
        """A record's mass grows with its area (a log-log slope of up to 1); a yield does not."""
        logs = np.log([self._area_m2(choice), self.grain])
        logs = logs[:, np.isfinite(logs).all(axis=0)]
        if "yield" not in choice or logs.shape[1] < 30 or logs[0].std() < 0.02:
            return True
        slope = np.polyfit(logs[0], logs[1], 1)[0]
        return slope > 0.1 if choice["yield"].per_record else slope < 0.5

    def _has_whole_header(self, choice: Choice) -> bool:
        return "width" in choice and self.medians["width"] * choice["width"].factor >= _HEADER_M

    def _has_likely_yield(self, choice: Choice) -> bool:
        unit = choice["yield"].name if "yield" in choice else ""
        return self.median_kg_ha(choice) >= _LEAST_LIKELY_KG_HA.get(unit, _LEAST_LIKELY_KG_HA[""])


def _usual_interval_s(step_s: Floats) -> float:
    """Return the usual time between rows. Steps of rounded times are right only on average."""
    median_s = typical(step_s)
    usual = step_s[(step_s > 0.4 * median_s) & (step_s < 2.5 * median_s)]
    mean_s = usual.mean() if len(usual) else np.nan
    rounded_s = float(f"{mean_s:.1g}")
    return rounded_s if abs(mean_s / rounded_s - 1) < 0.06 else median_s


def _shown_system(choices: list[Choice]) -> str | None:
    """Return the system that a quantity besides the yield has in every choice, if just one does."""
    per_quantity = [{choice[q].system for choice in choices} for q in choices[0] if q != "yield"]
    shown = [system for system in (METRIC, US) if {system} in per_quantity]
    return shown[0] if len(shown) == 1 else None


def _in_one_system(choices: list[Choice], system: str | None) -> list[Choice]:
    unused = {METRIC, US} - {system or _shown_system(choices)}
    return narrowed(choices, lambda choice: unused - {unit.system for unit in choice.values()})


def _agree(one: Floats, other: Floats) -> bool:
    """Whether many rows agree within 15%. With under five to compare, there is no objection."""
    ratio = one / other
    ratio = ratio[np.isfinite(ratio) & (ratio > 0)]
    return len(ratio) < 5 or float(np.mean(np.abs(np.log(ratio)) < 0.15)) > 0.35
