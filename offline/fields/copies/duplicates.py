"""Count a harvest once that was given twice: choose the copy to use, and say which it was."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....stream.arrays import Flags, Indices
from ....stream.fields.groups import rows_by
from ....stream.geo import has_position, to_metres, utm_epsg
from ....stream.record import Record
from ...model.harvest import numbers
from ..recordings import Readings, Recording, by_recording, file_list
from .twins import MIN_MATCHES, SAME_FIX_M, find_twins, may_be_copies

_NEARLY_ALL = 0.9
"""Exports of one whole log differ by up to a tenth of its rows: the turns and the zero yields."""
_SAME_CALIBRATION = 0.005
"""Rounding alone moves the ratio of two copies' yields by less than this."""


class Copies(NamedTuple):
    twin: Indices
    """For each record, the row that is used in its place, or -1."""
    records: pd.DataFrame
    """The records, with what only an unused copy holds brought to the used one's calibration."""
    warnings: list[str]


def find_copies(
    records: pd.DataFrame,
    recordings: list[Recording],
    readings: Readings,
    usable: Flags,
    redated: Collection[str],
) -> Copies:
    """`redated` are the files whose dates a copy has corrected."""
    twin, rows = np.full(len(records), -1), np.flatnonzero(usable)
    suspect = np.zeros(len(records), bool)
    suspect[rows] = may_be_copies(readings if usable.all() else readings[rows])
    parts = [rows[own] for own in rows_by(readings.recording[rows])] if suspect.any() else []
    parts = [own for own in parts if suspect[own].any()]
    if not parts:
        return Copies(twin, records, [])
    if len(parts) > 1:
        parts.sort(
            key=lambda own: _preference(
                records, own, suspect, recordings[readings.recording[own[0]]], redated
            )
        )
    twin = _twins(readings, parts, suspect)
    # A copy of one part gives way to the whole, even if it has more columns, but not to a bare one.
    wholes_first = sorted(
        parts,
        key=lambda own: _is_bare(records, own) or not _is_the_whole(own, twin, readings.recording),
    )
    if any(a is not b for a, b in zip(parts, wholes_first, strict=True)):
        parts, twin = wholes_first, _twins(readings, wholes_first, suspect)
    copies = [copy for own in parts if len(copy := own[twin[own] >= 0]) >= MIN_MATCHES]
    warnings = list(_warnings(readings, recordings, copies, twin))
    return Copies(twin, _on_one_calibration(records, parts, twin), warnings)


def held_by(records: pd.DataFrame, others: pd.DataFrame) -> Flags:
    """Which of the records the other harvest table holds too, in any export."""
    columns = "lon", "lat", "time_s", "yield_kg_ha"
    both = pd.DataFrame({n: np.append(numbers(others, n), numbers(records, n)) for n in columns})
    lon, lat = numbers(both, "lon"), numbers(both, "lat")
    own, placed = np.arange(len(both)) >= len(others), has_position(lon, lat)
    if not (placed & own).any():
        return np.zeros(len(records), bool)
    middle = int(np.flatnonzero(placed & own)[(placed & own).sum() // 2])
    x_m, y_m = to_metres(utm_epsg(lon[middle], lat[middle])).transform(lon, lat)
    readings = by_recording(both.assign(source=pd.Categorical(own)), x_m, y_m)[1]
    twin = _twins(readings, [np.arange(len(both))], placed & np.isfinite(x_m))
    # Too few records prove no copy, but equal ones need no proof.
    key = pd.util.hash_pandas_object(both.drop(columns="time_s"), index=False)
    return (((twin >= 0) & ~own[twin]) | key.isin(key[~own]).to_numpy())[own]


def _preference(
    records: pd.DataFrame,
    rows: Indices,
    suspect: Flags,
    recording: Recording,
    redated: Collection[str],
) -> tuple:
    """Rank a copy: by the most columns, the right date, the most records, the least rounding.

    After that the shorter name is likelier the original's, as in `north.csv`, `north (1).csv`.
    """
    sample = records.iloc[rows[:: len(rows) // 5000 + 1]]
    columns = sample.filter(Record._fields).notna().to_numpy().sum() / len(sample)
    # Unrounded values are mostly different. How many more than half of them are says nothing.
    detail = (sample[["lat", "lon", "yield_kg_ha"]].nunique() / len(sample)).clip(upper=0.5).sum()
    repeated = records[["lon", "lat", "yield_kg_ha"]].iloc[rows[suspect[rows]]].duplicated().sum()
    file = recording.file
    size = len(rows) - repeated
    return -round(columns), file in redated, -size, -round(detail, 1), len(file), recording


def _twins(readings: Readings, parts: list[Indices], searched: Flags) -> Indices:
    """Each row's twin, where earlier parts are preferred."""
    order, twin = np.concatenate(parts), np.full(len(readings), -1)
    order = order[searched[order]]
    found = find_twins(readings[order])
    twin[order] = np.where(found >= 0, order[found], -1)
    return twin


def _is_bare(records: pd.DataFrame, rows: Indices) -> bool:
    """Whether the rows have no more than a position and a yield to be corrected with."""
    told = records.filter(["time_s", "flow_kg_s", "speed_m_s", "width_m", "moisture_pct"])
    return not told.iloc[rows[:: len(rows) // 100 + 1]].notna().to_numpy().any()


def _is_the_whole(rows: Indices, twin: Indices, recording: Indices) -> bool:
    """Whether the recording holds much more than the others that it repeats."""
    used = twin[rows][twin[rows] >= 0]
    used = used[recording[used] != recording[rows[0]]]
    if not MIN_MATCHES <= len(used) < _NEARLY_ALL * len(rows):
        return False
    return len(used) > _NEARLY_ALL * np.isin(recording, np.unique(recording[used])).sum()


def _ratio(values: np.ndarray, rows: Indices, twin: Indices) -> float:
    """The rows' values over their twins', or 1 where too few tell."""
    both = rows[(values[rows] > 0) & (values[twin[rows]] > 0)]
    if len(both) < MIN_MATCHES:
        return 1.0
    # Sums undo rounding, which a median of ratios would not, but spikes must stay out of them.
    usual = both[values[twin[both]] <= np.quantile(values[twin[both]], 0.95)]
    return float(values[usual].sum() / values[twin[usual]].sum())


def _on_one_calibration(records: pd.DataFrame, parts: list[Indices], twin: Indices) -> pd.DataFrame:
    """Where two exports overlap, convert the rest of the second by their ratio in the overlap."""
    overlapping = [own for own in parts if MIN_MATCHES <= (twin[own] >= 0).sum() < len(own)]
    if not overlapping:
        return records
    scaled = {n: numbers(records, n).copy() for n in ("yield_kg_ha", "flow_kg_s") if n in records}
    basis_of = np.arange(len(records))
    for own in overlapping:
        copied, rest = own[twin[own] >= 0], own[twin[own] < 0]
        copied = copied[~np.isin(twin[copied], rest)]
        if len(copied) < MIN_MATCHES:
            continue
        for values in scaled.values():
            if abs((ratio := _ratio(values, copied, twin)) - 1) > _SAME_CALIBRATION:
                values[rest] /= ratio
        basis_of[rest] = basis_of[twin[copied[0]]]
    basis = records.filter(["basis", "standard_moisture_pct"]).items()
    return records.assign(**scaled, **{name: column.array[basis_of] for name, column in basis})


def _warnings(
    readings: Readings, recordings: list[Recording], copies: list[Indices], twin: Indices
) -> Iterator[str]:
    """Give a warning for each way in which copies differ. Equal copies need none."""
    differing: dict[str, list[Indices]] = {}
    for rows in copies:
        own, other = readings.yield_kg_ha[rows], readings.yield_kg_ha[twin[rows]]
        ratio = _ratio(readings.yield_kg_ha, rows, twin)
        if abs(ratio - 1) > _SAME_CALIBRATION:
            how = f"yields {abs(ratio - 1):.0%} {'higher' if ratio > 1 else 'lower'}"
        elif np.isclose(own, other, rtol=1e-4, equal_nan=True).mean() < 0.8:
            how = "other yields of the same mean"
        elif np.median(readings.apart_m(rows, twin[rows])) > SAME_FIX_M:
            how = "slightly other positions"
        else:
            continue
        differing.setdefault(how, []).append(rows)
    for how, parts in differing.items():
        rows = np.concatenate(parts)
        unused, used = (
            file_list({recordings[number].file for number in np.unique(readings.recording[each])})
            for each in (rows, twin[rows])
        )
        if used == unused:
            yield f"{len(rows):,} records come again in {used}, with {how}. The first were used."
        else:
            yield (
                f"{len(rows):,} records of {used} come again in {unused}, with {how}. "
                f"Those of {used} were used."
            )
