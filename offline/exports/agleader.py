"""The kept records as Ag Leader advanced text, with the flow that gives the corrected yield.

The format has no yield. A program that reads it computes the wet yield as flow x interval /
(distance x swath), and dries that to the crop's standard moisture. Its units are always US.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...stream.arrays import Flags, Floats
from ...stream.crops import POUND_KG, dried, find_crop
from ...stream.geo import steps_between_m
from ..model.harvest import numbers
from ..outputs.read_back import as_logged
from ..outputs.records import spreadsheet_text
from ..outputs.summary import Summary

_INCH_M, _FOOT_M = 0.0254, 0.3048
_NEW_PASS_RECORDS = 4
"""In a log without pass numbers, a pass is taken to end where this many records were removed."""


def write_agleader(path: Path, records: pd.DataFrame, kept: Flags, summary: Summary) -> None:
    from pyarrow import csv

    logged = as_logged(records)
    interval_s, distance_m = _steps(logged)
    usual_width_m = 10_000 * summary["area_ha"] / distance_m[logged["yield_kg_ha"] > 0].sum()
    width_m = _first_positive(numbers(logged, "width_m"), usual=usual_width_m)
    # Real files hold whole seconds and inches. The distance carries each record's rounding on to
    # the next, so the area stays, and the flow is worked out from the values as they are written.
    clock_s, interval_s = interval_s.cumsum(), interval_s.round().clip(1)
    swath_in = (width_m / _INCH_M).round().clip(1)
    travelled_in = np.where(kept, distance_m * width_m / _INCH_M**2 / swath_in, 0).cumsum()
    distance_in = np.diff(travelled_in.round(), prepend=0).clip(1)
    moisture_pct, wet_per_dry = _moisture(logged, summary)
    ground_ha = distance_in * swath_in * _INCH_M**2 / 10_000
    flow_lb_s = numbers(records, "yield_kg_ha") * wet_per_dry * ground_ha / interval_s / POUND_KG

    time_s, passes = numbers(logged, "time_s"), numbers(logged, "pass_number")
    if not np.isfinite(time_s[kept]).all():
        time_s = clock_s
    if not np.isfinite(passes[kept]).all():
        passes[:] = 0
        passes[kept] = 1 + np.cumsum(
            np.diff(np.flatnonzero(kept), prepend=kept.argmax()) > _NEW_PASS_RECORDS
        )
    machines = logged["machine" if "machine" in logged else "source"]
    columns = {
        "lon": numbers(logged, "lon").round(8),
        "lat": numbers(logged, "lat").round(8),
        "flow": flow_lb_s.round(5),
        "time": np.floor(time_s + 0.5),
        "interval": interval_s,
        "distance": distance_in,
        "swath": swath_in,
        "moisture": moisture_pct,
        "header down": 1,
        "pass": passes,
        "serial": pd.factorize(machines, use_na_sentinel=False)[0] + 1,
        "field": _text(summary["name"]),
        "load": _texts(logged, "load", "L1"),
        "crop": _text(summary["crop"] or ""),
        "variety": _texts(logged, "variety", ""),
    }
    if "elevation_m" in logged:
        columns["altitude"] = np.nan_to_num(numbers(logged, "elevation_m") / _FOOT_M).round(2)
    table = pa.Table.from_pandas(pd.DataFrame(columns)[kept], preserve_index=False)
    with path.open("wb") as file:
        csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def _steps(logged: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each record's interval (s) and distance (m): as logged, or else from the track."""
    step_s = np.diff(numbers(logged, "time_s"), prepend=np.nan)
    step_m = np.append(np.nan, steps_between_m(numbers(logged, "lon"), numbers(logged, "lat")))
    interval_s = _first_positive(numbers(logged, "interval_s"), _without_gaps(step_s), usual=1.0)
    by_speed_m = numbers(logged, "speed_m_s") * interval_s
    choices = numbers(logged, "distance_m"), by_speed_m, _without_gaps(step_m)
    return interval_s, _first_positive(*choices, usual=1.0)


def _without_gaps(steps: Floats) -> Floats:
    """Blank the steps of over three times the median, which span a pause in the log."""
    return np.where(steps <= 3 * pd.Series(steps[steps > 0]).median(), steps, np.nan)


def _first_positive(*choices: Floats, usual: float) -> Floats:
    """Take each record's first positive choice, else the others' median, else `usual`."""
    found = np.select([choice > 0 for choice in choices], choices, np.nan)
    known = np.isfinite(found)
    return np.where(known, found, np.median(found[known]) if known.any() else usual)


def _moisture(logged: pd.DataFrame, summary: Summary) -> tuple[Floats, Floats | float]:
    """The moisture to write (%), and the factor that undoes the importer's drying.

    Some importers only shrink wet grain, and others also swell dry grain to the standard. They
    agree at the standard and above, so no lower moisture is written. Yields that are not dry at
    the crop's standard are given that standard, which every importer leaves as it is.
    """
    crop, moisture_pct = find_crop(summary["crop"]), numbers(logged, "moisture_pct")
    stated_pct = pd.Series(numbers(logged, "standard_moisture_pct")).median()
    standard_pct = crop.standard_moisture_pct if crop else None
    if standard_pct is None:
        if summary["basis"] == "wet" or (crop and summary["basis"] == "as logged"):
            return np.nan_to_num(moisture_pct).round(2), 1.0
        # With no standard known, the moisture is 0, which stands for "not measured".
        return np.full(len(logged), np.nan_to_num(stated_pct)), 1.0
    if summary["basis"] in ("wet", "as logged") or abs(stated_pct - standard_pct) > 0:
        return np.full(len(logged), standard_pct), 1.0
    moisture_pct = _first_positive(moisture_pct, usual=standard_pct).round(2).clip(standard_pct, 99)
    return moisture_pct, 1 / dried(1.0, moisture_pct, standard_pct)


def _texts(logged: pd.DataFrame, column: str, missing: str) -> Any:
    if column not in logged:
        return missing
    return logged[column].map(_text, na_action="ignore").astype(object).fillna(missing).to_numpy()


def _text(name: str) -> str:
    """Drop commas and quotes, since many readers of this format split at every comma."""
    return spreadsheet_text(re.sub(r'[,"\s]+', " ", name).strip())
