"""Corrects a journal's records by what was not yet known when they were written."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...stream.arrays import Flags
from ...stream.crops import standard_moisture_pct
from ...stream.inputs.columns.flow_yield import yield_columns
from ...stream.inputs.columns.layout import Layout
from ...stream.inputs.columns.table import Columns, Texts, typical
from ...stream.inputs.empty_elevator import flow_kg_s
from ...stream.inputs.read_options import ReadOptions
from ..model.harvest import SourceInfo

_RAW = ("blocked_share", "full_flow_kg_s", "empty_share", "empty_is_measured")
"""YieldFlo's raw values, which are of no use once the flow is settled."""
_LEAST_RECORDS = 100


def with_hindsight(
    batches: Iterable[Columns], options: ReadOptions, info: SourceInfo
) -> Iterator[Columns]:
    """Yield the batches with YieldFlo's best zero, the user's width, and silage as forage."""
    for columns in _with_best_zeros(batches, info):
        if options.width_m and "flow_kg_s" in columns:
            columns = _with_width(columns, options)
        yield _with_silage({n: c for n, c in columns.items() if n not in _RAW}, info)


def _with_best_zeros(batches: Iterable[Columns], info: SourceInfo) -> Iterator[Columns]:
    """A zero that was a guess gives way to the next measured one, or else to the last guess."""
    held: list[Columns] = []
    waiting: set[str | None] = set()
    for columns in batches:
        held.append(columns)
        for machine, rows in _metered_rows(columns):
            is_measured = columns["empty_is_measured"][rows[-1]] == 1
            waiting = waiting - {machine} if is_measured else waiting | {machine}
        if not waiting:
            yield from _rezeroed(held, info)
            held = []
    yield from _rezeroed(held, info)


def _metered_rows(columns: Columns) -> Iterator[tuple[str | None, np.ndarray]]:
    if "empty_is_measured" in columns:
        machines = columns.get("machine") or Texts.same(None, len(columns["lon"]))
        for machine in dict.fromkeys(machines.used_labels()):
            rows = np.flatnonzero(machines.equals(machine) & (columns["empty_share"] >= 0))
            if len(rows):
                yield machine, rows


def _rezeroed(batches: list[Columns], info: SourceInfo) -> list[Columns]:
    later: dict[str | None, float] = {}
    for columns in reversed(batches):
        for machine, rows in _metered_rows(columns):
            used = columns["empty_share"][rows]
            measured = np.flatnonzero(columns["empty_is_measured"][rows] == 1)
            zeros = np.append(used[measured], later.setdefault(machine, used[-1]))
            best = zeros[np.searchsorted(measured, np.arange(len(rows)))]
            later[machine] = best[0]
            if (best != used).any():
                raw = columns["blocked_share"][rows], best, columns["full_flow_kg_s"][rows]
                columns["flow_kg_s"][rows] = flow_kg_s(*raw)
                standard_pct = columns.get("standard_moisture_pct", columns["lon"] * np.nan)
                columns["yield_kg_ha"][rows] = yield_columns(columns, standard_pct)["yield_kg_ha"][
                    rows
                ]
                info.notes.append("YieldFlo's first flows were corrected by the zero found later")
    return batches


def _with_width(columns: Columns, options: ReadOptions) -> Columns:
    """Give the width to the records of flow that have neither a width nor a yield."""
    nothing = np.full(len(columns["lon"]), np.nan)
    lacking: Flags = np.isnan(columns.get("width_m", nothing)) & np.isnan(columns["yield_kg_ha"])
    lacking &= np.isfinite(columns["flow_kg_s"])
    if not lacking.any():
        return columns
    columns = columns | {
        "width_m": np.where(lacking, options.width_m or 0, columns.get("width_m", nothing))
    }
    wanted_pct = options.standard_moisture_pct
    found = yield_columns(
        columns, columns["crop"].numbers(lambda crop: standard_moisture_pct(crop, wanted_pct))
    )
    basis, logged = found.pop("basis"), columns["basis"]
    codes = np.where(lacking, basis.codes + len(logged.labels), logged.codes)
    columns["basis"] = Texts(codes, logged.labels + basis.labels)
    return columns | {
        name: np.where(lacking, found[name], columns.get(name, nothing)) for name in found
    }


def _with_silage(columns: Columns, info: SourceInfo) -> Columns:
    """A bus or a frame states its units, but its crop is only the word that `listen` was given."""
    layout, crops = Layout({}), columns["crop"]
    moisture_pct = columns.get("moisture_pct", columns["lon"] * np.nan)
    for crop in filter(None, dict.fromkeys(crops.used_labels())):
        if (rows := crops.equals(crop) & (columns["yield_kg_ha"] > 0)).sum() >= _LEAST_RECORDS:
            layout.settle_silage(
                crop, typical(columns["yield_kg_ha"][rows]), typical(moisture_pct[rows])
            )
    info.warnings += layout.warnings
    info.used_options += layout.used_options
    return columns | {"crop": crops.map(lambda crop: "forage" if crop in layout.silage else crop)}
