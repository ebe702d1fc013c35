"""Turns a TimeLog into records, one for each new reading of the crop."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ....stream.arrays import Flags, Floats
from ....stream.crops import crop_name, yield_from_flow
from ....stream.errors import AmbiguousInputError, InputError
from ....stream.inputs.columns.layout import Column, Layout
from ....stream.inputs.columns.table import Columns, Texts, typical
from ....stream.inputs.devices import Devices
from ....stream.inputs.process_data import (
    DDIS,
    MEASURE_LIFE_S,
    MEASURES,
    Measure,
    bushel_density_kg_l,
)
from ....stream.inputs.read_options import ReadOptions
from .parallel import channel_changes
from .taskdata import Task, TaskData
from .timelog import LogRows, TimeLog, speed_from_positions, utc_s

_SAME_SPEED = 0.15
"""A maker's own DDI is the ground speed if it is within this share of the positions' speed."""
_DDI_NAMES = {quantity: f"DDI {ddi}" for ddi, (quantity, _) in DDIS.items()}


class YieldLog:
    """A TimeLog that shows a crop, completed by the `parallel` ones."""

    def __init__(self, data: TaskData, task: Task, log: TimeLog, parallel: list[TimeLog]) -> None:
        self.mass_kg = 0.0
        """The mass that the flow of the records given so far adds up to."""
        self._log, self._harvester = log, log.measures[0].device
        self._task = task
        self._machine = data.machine(self._harvester)
        self._devices = Devices(data.parents)
        self._properties = {
            channel: value
            for each in (log, *parallel)
            for device in each.devices
            for channel, value in data.properties.get(device, {}).items()
            if channel.quantity not in MEASURES
        }
        self._changes = channel_changes(log, parallel)
        for channel, value in self._properties.items():
            self._devices.note(channel, value)
        for each in (log, *parallel):
            for channel, values in each.extremes.items():
                for value in values if each is log or channel in self._changes else ():
                    self._devices.note(channel, value)
        self._density_kg_l = math.nan
        self._given_width_m: float | None = None
        self._sample = self._completed(log.sample)
        self._speed = self._speed_quantity()
        shown = {c.quantity for c in log.measures if c.device == self._harvester}
        self._measure, *others = (measure for name, measure in MEASURES.items() if name in shown)
        self._stand_ins = [m for m in others if self._measure.per_area or not m.per_area]
        self._scales: dict[Measure, float] = {}

    def layout(self, options: ReadOptions) -> Layout:
        """Return how the log becomes records. Raises `InputError` if it gives no yield."""
        if not self._log.has_position:
            raise InputError("it holds no positions")
        crop = self._measure.crop or crop_name(self._task.crop, options.crop)
        self._density_kg_l = bushel_density_kg_l(crop, options.bushel_lb)
        best = self._reading(self._measure, self._sample)
        if self._measure.by_volume and not typical(best) > 0:
            raise AmbiguousInputError("its yield is a volume: pass --crop or --bushel-lb")
        for stand_in in self._stand_ins:
            self._scales[stand_in] = typical(_divided(best, self._reading(stand_in, self._sample)))
        cells = self._cells(self._sample)[0]
        if not self._measure.per_area and not typical(cells["width"]) > 0:
            if not options.width_m:
                raise InputError("it logs a flow, but no yield and no width: give --width-m")
            self._given_width_m = options.width_m
            cells = self._cells(self._sample)[0]

        names = {
            "x": "PTN B",
            "y": "PTN A",
            "time": "TIM A" if self._log.clock_offset_s is None else "PTN H and I",
            "elevation": "PTN C",
            "fix": "PTN D",
            "width": "DDI 66 to 70",
            "header": "DDI 141 or 161",
            "moisture": "DDI 99",
            "standard_moisture": "DDI 184",
            "protein": "DDI 406",
            "load": "DDI 322",
            "flow": "DDI 87",
            "yield" if "yield" in cells else "flow": _DDI_NAMES[self._measure.quantity],
            "speed": _DDI_NAMES.get(self._speed or "", self._speed or "the positions"),
        }
        used = [name for name, cell in cells.items() if name != "basis" and np.isfinite(cell).any()]
        layout = Layout({name: Column(0, names[name], None) for name in ("time", *used)}, crop=crop)
        if "yield" not in cells:
            layout.standard_moisture_pct = options.standard_moisture_pct
            layout.notes.append("the yield is computed from flow, speed and width")
        if self._given_width_m:
            layout.columns["width"] = Column(0, "--width-m", None)
        if self._measure.by_volume:
            layout.used_options.add("bushel_lb")
        kg_ha = cells["yield"] if "yield" in cells else self._per_area(cells["flow"], self._sample)
        layout.settle_silage(crop, typical(kg_ha), typical(cells["moisture"]))
        return layout

    def records(self, layout: Layout) -> Iterator[Columns]:
        offset_s = self._log.clock_offset_s or 0.0
        for batch in map(self._completed, self._log.batches()):
            cells, is_record = self._cells(batch)
            cells["time"], offset_s = utc_s(batch, offset_s)
            if "clock_offset_s" in batch.fields:
                cells["zone"] = _zone_s(batch.terminal_s - cells["time"])
            self.mass_kg += _integral_kg(cells["flow"], batch.terminal_s)
            if not is_record.any():
                continue
            rows = slice(None) if is_record.all() else is_record
            kept: dict[str, Any] = {name: cell[rows] for name, cell in cells.items()}
            if "basis" in kept:
                kept["basis"] = Texts(kept["basis"].astype(np.intp), ["wet", "dry"])
            loads = Texts.of_numbers(np.nan_to_num(kept["load"]))
            kept["load"] = loads.map(lambda number: f"{number:.0f}" if number else "")
            every = {name: Column(0, name, None) for name in kept}
            columns = replace(layout, columns=every).convert(kept)
            yield columns | {
                "machine": Texts.same(self._machine, len(kept["x"])),
                "field": Texts.same(self._task.field, len(kept["x"])),
                "variety": self._task.variety_at(batch.terminal_s[rows]),
            }

    def _completed(self, batch: LogRows) -> LogRows:
        """Add the values of the parallel logs and of the devices' descriptions to the rows."""
        values = {c: np.full(len(batch.terminal_s), v) for c, v in self._properties.items()}
        for channel, (changed_s, new_values) in self._changes.items():
            latest = np.searchsorted(changed_s, batch.terminal_s, "right")
            values[channel] = np.append(np.nan, new_values)[latest]
        return batch._replace(values=values | batch.values)

    def _value(self, quantity: str, batch: LogRows) -> Floats:
        return _per_row(self._devices.any_value(quantity, self._harvester, batch.values), batch)

    def _speed_quantity(self) -> str | None:
        """Return the quantity that holds the speed, or `None` if only the positions tell it."""
        if typical(self._value("speed_m_s", self._sample)) > 0:
            return "speed_m_s"
        travel_m_s = self._sample.fields.get("speed", np.nan)
        for quantity in (c.quantity for c in self._sample.values if "DDI" in c.quantity):
            ratio = typical(_divided(self._value(quantity, self._sample), travel_m_s))
            if abs(ratio - 1) < _SAME_SPEED:
                return quantity
        return None

    def _speed_m_s(self, batch: LogRows) -> Floats:
        if self._speed:
            return self._value(self._speed, batch)
        if "speed" not in batch.fields:
            batch.fields["speed"] = speed_from_positions(batch)
        return batch.fields["speed"]

    def _mass(self, measure: Measure, batch: LogRows) -> Floats:
        """Return a measure in kg/ha or kg/s."""
        values = self._devices.value(measure.quantity, self._harvester, batch.values)
        if measure.by_volume:
            logged_kg_l = self._value("density_kg_l", batch)
            values = values * np.where(logged_kg_l > 0, logged_kg_l, self._density_kg_l)
        return _per_row(values, batch)

    def _reading(self, measure: Measure, batch: LogRows) -> Floats:
        """Return a measure as a yield or as a flow, whichever the log's best measure is."""
        if measure.per_area or not self._measure.per_area:
            return self._mass(measure, batch)
        return self._per_area(self._mass(measure, batch), batch)

    def _per_area(self, flow_kg_s: Floats, batch: LogRows) -> Floats:
        width_m = self._header(batch)[0]
        with np.errstate(all="ignore"):
            return yield_from_flow(flow_kg_s, self._speed_m_s(batch), width_m)

    def _header(self, batch: LogRows) -> tuple[Any, Any]:
        width_m, work_state = self._devices.header(self._harvester, batch.values)
        return self._given_width_m or width_m, work_state

    def _timing(self, measure: Measure, batch: LogRows) -> tuple[Flags, Flags]:
        """Return whether each row logs the measure, and whether a recent row has."""
        fresh, current = np.zeros((2, len(batch.terminal_s)), bool)
        for channel in self._devices.parts(measure.quantity, self._harvester):
            fresh |= batch.fresh.get(channel, False)
            age_s = np.abs(batch.terminal_s - batch.logged_s.get(channel, np.nan))
            current |= age_s <= MEASURE_LIFE_S
        return fresh, current

    def _cells(self, batch: LogRows) -> tuple[dict[str, Floats], Flags]:
        """Return the quantities per row, under the names of `Layout`, and which rows are records.

        Where the best measure is missing, the next stands in, scaled by their usual ratio. A dry
        yield of 0 beside a wet one counts as missing: it waits for the moisture sensor.
        """
        best = self._measure
        reading, (is_record, current) = self._reading(best, batch), self._timing(best, batch)
        dry = np.full(len(reading), best.dry)
        for stand_in, scale in self._scales.items():
            waits = (reading == 0) & (best.dry and stand_in.per_area == best.per_area)
            if not (~current | waits).any():
                continue
            fresh, available = self._timing(stand_in, batch)
            used = available & (~current | waits)
            scaled = self._reading(stand_in, batch) * (scale if scale > 0 else 1)
            reading = np.where(used, scaled, reading)
            dry[used] = best.dry if scale > 0 else stand_in.dry
            is_record |= used & fresh & ~current
            current |= used

        width_m, work_state = self._header(batch)
        cells = {"x": batch.fields["lon"], "y": batch.fields["lat"]}
        cells |= {name: batch.fields[name] for name in ("elevation", "fix") if name in batch.fields}
        cells |= {"width": _per_row(width_m, batch), "header": _per_row(work_state, batch)}
        cells |= {
            "moisture": self._value("moisture_pct", batch),
            "protein": self._value("protein_pct", batch),
            "load": self._value("load_number", batch),
            "flow": self._mass(MEASURES["flow_kg_s"], batch),
        }
        if self._speed or not best.per_area:
            cells["speed"] = self._speed_m_s(batch)
        if not best.per_area and not best.dry:
            return cells | {"flow": reading}, is_record
        standard_pct = np.where(dry, self._value("standard_moisture_pct", batch), np.nan)
        kg_ha = reading if best.per_area else self._per_area(reading, batch)
        return cells | {"yield": kg_ha, "basis": dry, "standard_moisture": standard_pct}, is_record


def _zone_s(ahead_s: Floats) -> Floats:
    """Return the time zone that a terminal's lead on UTC shows, or NaN if its clock is far out."""
    return np.where(np.abs(ahead_s) <= 14.2 * 3600, np.round(ahead_s / 900) * 900, np.nan)


def _per_row(values: Any, batch: LogRows) -> Floats:
    return values if np.ndim(values) else np.full(len(batch.terminal_s), values)


def _divided(values: Floats, by: Floats | float) -> Floats:
    return values / np.where(np.greater(by, 0), by, np.nan)


def _integral_kg(flow_kg_s: Floats, time_s: Floats) -> float:
    """Add up a flow over time. A pause in the log counts as one usual step."""
    step_s = np.diff(time_s, prepend=np.nan)
    usual_s = typical(step_s)
    step_s = np.where(~(step_s >= 0) | (step_s > max(3 * usual_s, 5)), usual_s, step_s)
    return float(np.nansum(flow_kg_s * step_s))
