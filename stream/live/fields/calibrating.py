"""Calibrates the season's fields from the loads that the drivers have weighed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...corrections.gains.calibration import MeasuredLoad, SeamRatio, SensorDay, SensorGain, fit
from ...corrections.gains.calibration_loads import Load, basis_moisture_pct, cut_grain
from ...geo import to_metres
from ...journal.statements import MarkedLoad
from ...limits import DAY_S, EARLIEST_S, LATEST_S
from .drawing import BoxMap
from .estimates import Estimates, LoadPart
from .rows import BASES, Rows
from .work import FieldWork

WeighedLoads = Mapping[tuple[str, int], MarkedLoad]
"""The loads that are complete and weighed, by their journal and key."""
_BETWEEN_SEASONS_S = 200 * DAY_S


class BoxCalibration(NamedTuple):
    gains: dict[int, list[SensorGain | None]]
    """By field, for each of its `days`. A field that no load reaches has no entry."""
    loads: dict[tuple[str, int], dict[str, Any]]
    """For each load that was found: its `field`, `sensed_kg` as the scale would show it, and
    whether it `is_used`."""


def measure_loads(
    work: FieldWork, estimates: Estimates, levelled: BoxMap, loads: WeighedLoads
) -> Iterator[LoadPart]:
    """Adds up the corrected grain of the ground that was cut for each load in one field.

    A removed record has the map's yield, since its grain went into the tank all the same.
    """
    layout = work.layout
    # Position error makes footprints overlap, and the map counts that ground once.
    ha_per_m2 = levelled.totals["area_ha"] / (estimates.cut_m2 or 1)
    for (journal, key), load in sorted(loads.items()):
        by_day, end = defaultdict(list), load.end or 0
        for block in layout.blocks:
            is_in_load = block.first < end and block.last >= load.first
            if is_in_load and layout.tracks[block.track].journal == journal:
                by_day[estimates.day_of(block.track, block.time_s)].append(block)
        for day, blocks in by_day.items():
            rows = work.store.rows(blocks)
            rows = rows[(rows["number"] >= load.first) & (rows["number"] < end)]
            if not len(rows := rows[rows["cut_m2"] > 0]):
                continue
            pixel = levelled.grid.pixel_of(
                *to_metres(estimates.epsg).transform(rows["lon"], rows["lat"])
            )
            mapped_kg_ha = np.nan_to_num(
                levelled.yield_kg_ha.ravel()[pixel], nan=levelled.totals["mean_kg_ha"]
            )
            kg_ha = np.where(
                rows["is_mapped"], rows["corrected_kg_ha"], mapped_kg_ha * estimates.levels[day]
            )
            grain = cut_grain(
                kg_ha.astype(np.float64) * rows["cut_m2"] * ha_per_m2,
                np.where(rows["is_mapped"], rows["sensed_kg_s"], np.nan),
                _column(rows, "moisture_pct"),
            )
            bases = {BASES[basis] for basis in np.unique(rows["basis"])}
            basis_pct = basis_moisture_pct(partial(_column, rows), bases, work.field.crop)
            if grain.mass_kg:
                yield LoadPart(journal, key, day, *grain, basis_pct)


def calibrate(fields: Mapping[int, tuple[str, Estimates]], loads: WeighedLoads) -> BoxCalibration:
    """`fields` has each field's crop and estimates, by its id."""
    found = BoxCalibration({}, {})
    for ids in _seasons({id: estimates for id, (_, estimates) in fields.items()}):
        days = {id: _sensor_days(id, *fields[id]) for id in ids}
        parts = defaultdict(list)
        for id in ids:
            for part in fields[id][1].loads:
                if part[:2] in loads:
                    parts[part[:2]].append((id, part))
        measured = {}
        for key, own in sorted(parts.items()):
            id, main = max(own, key=lambda each: each[1].mass_kg)
            load, day = loads[key], days[id][main.day]
            mass, unit = (load.mass_kg, "kg") if load.mass_kg else (load.bushels or 0, "bu")
            ticket = Load(mass, unit, moisture_pct=load.moisture_pct)
            logged_kg = sum(part.mass_kg for _, part in own)
            duration_s = sum(part.duration_s for _, part in own)
            if weighed_kg := ticket.on_basis_kg(day.crop, main.basis_pct, main.moisture_pct):
                measured[key] = MeasuredLoad(day, weighed_kg, logged_kg, duration_s, main.flow_kg_s)
                scale_kg = ticket.on_basis_kg(day.crop, None, None) or weighed_kg
                found.loads[key] = {"field": id, "sensed_kg": logged_kg * scale_kg / weighed_kg}
        if not measured:
            continue
        seams = [
            SeamRatio(days[id][first], days[id][second], log_ratio, error)
            for id in ids
            for first, second, log_ratio, error in fields[id][1].steps
        ]
        gains, used = fit([*measured.values()], [day for id in ids for day in days[id]], seams)
        for key, is_used in zip(measured, used, strict=True):
            found.loads[key]["is_used"] = is_used
        for id in ids:
            if any(own := [gains.get(day) for day in days[id]]):
                found.gains[id] = own
    return found


def _column(rows: Rows, name: str) -> Floats:
    return rows[name].astype(np.float64)


def _seasons(fields: Mapping[int, Estimates]) -> Iterator[Sequence[int]]:
    """Groups the fields' ids, since last year's loads say nothing of this year's sensor."""
    begun = sorted((min(day.from_s for day in e.days), id) for id, e in fields.items() if e.days)
    breaks = np.flatnonzero(np.diff([time_s for time_s, _ in begun]) > _BETWEEN_SEASONS_S) + 1
    return (season.tolist() for season in np.split(np.array([id for _, id in begun]), breaks))


def _sensor_days(id: int, crop: str, estimates: Estimates) -> list[SensorDay]:
    levels, machines = np.log(estimates.levels), np.array([day.machine for day in estimates.days])
    return [
        SensorDay(
            machine,
            crop or None,
            from_s if EARLIEST_S <= from_s < LATEST_S else None,
            f"{id} {place}",
            step=float(levels[place] - levels[machines == machine].mean()),
        )
        for place, (machine, from_s) in enumerate(estimates.days)
    ]
