"""Describes an input for `inspect`, in plain JSON values."""

import dataclasses
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from ...stream.errors import InputError
from ...stream.inputs.read_options import ReadOptions
from ...stream.limits import EARLIEST_S, LATEST_S
from ..model.harvest import SourceInfo
from .reading import nothing_read, read_batches
from .sources import Inputs, find_sources


class _Tally:
    """Keeps three numbers a record, for exact medians, and the distinct names."""

    def __init__(self) -> None:
        self.numbers: dict[str, list[Any]] = defaultdict(list)
        self.names: dict[str, set[str]] = defaultdict(set)

    def add(self, table: pd.DataFrame) -> None:
        lon, lat, yields = (table[name].to_numpy() for name in ("lon", "lat", "yield_kg_ha"))
        placed = np.isfinite(lon) & ((lon != 0) | (lat != 0))
        for name, values in (
            ("lon", lon[placed]),
            ("lat", lat[placed]),
            ("yield", yields[yields > 0]),
        ):
            self.numbers[name].append(values)
        for name in {"basis", "crop", "field", "machine", "variety", "date"} & {*table.columns}:
            self.names[name].update(table[name].cat.categories)
        if "standard_moisture_pct" in table:
            standards = table["standard_moisture_pct"].dropna().unique()[:20]
            self.names["standard"].update(f"{standard:g}" for standard in standards)
        if "time_s" in table:
            dated = table["time_s"][table["time_s"].between(EARLIEST_S, LATEST_S)]
            ends = [dated.min(), dated.max()] if len(dated) else []
            self.names["day"].update(str(np.datetime64(int(end), "s"))[:10] for end in ends)

    def extend(self, other: "_Tally") -> None:
        for name, values in other.numbers.items():
            self.numbers[name] += values
        for name, names in other.names.items():
            self.names[name] |= names

    def median(self, name: str, digits: int) -> float | None:
        values = np.concatenate(self.numbers[name])
        return round(float(np.median(values)), digits) if len(values) else None


def inspect_inputs(inputs: Inputs, options: ReadOptions | None = None) -> dict[str, Any]:
    """Describe the inputs. Bad sources are listed under `failed`; if all are bad, this raises."""
    tally, infos, failures = _Tally(), [], []
    for source in find_sources(inputs):
        info, part = SourceInfo(source.name), _Tally()
        try:
            for table in read_batches(source, options or ReadOptions(), info):
                part.add(table)
        except InputError as failure:
            failures.append(failure)
            continue
        tally.extend(part)
        infos.append(info)
    read = [info for info in infos if info.records]
    if not read and failures:
        raise type(failures[0])("\n".join(map(str, failures[:20])))
    if not read:
        raise nothing_read(infos)
    days = sorted(tally.names["day"] or tally.names["date"])
    return {
        "format": ", ".join(dict.fromkeys(info.format for info in read)),
        "records": sum(info.rows for info in read),
        "merged_records": sum(info.records for info in read),
        "damaged": sum(info.damaged for info in read),
        "median_kg_ha": tally.median("yield", 1),
        "basis": " and ".join(sorted(tally.names["basis"])),
        "standard_moisture_pct": sorted(map(float, tally.names["standard"])),
        "lon": tally.median("lon", 6),
        "lat": tally.median("lat", 6),
        "days": sorted({*days[:1], *days[-1:]}),
        **{f"{name}s": sorted(tally.names[name]) for name in ("crop", "field", "machine")},
        "varieties": sorted(tally.names["variety"]),
        "columns": read[0].columns,
        "sources": [dataclasses.asdict(info) for info in infos],
        "failed": [str(failure) for failure in failures],
    }
