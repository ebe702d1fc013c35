"""Applies what the driver said in the cab to a journal's records."""

from collections import Counter

import numpy as np

from ...stream.arrays import Indices
from ...stream.corrections.gains.calibration_loads import Load
from ...stream.fields.stated import COLUMNS, Restated, full_width_m, restate
from ...stream.inputs.columns.table import Columns, Texts
from ...stream.journal import Settings
from ...stream.journal.copying.protocol import journal_key
from ...stream.journal.pieces import Journal, stored_statements
from ...stream.journal.statements import Labels, MarkedLoad, Timeline, resolve
from ..model.harvest import SourceInfo

_TELLING_RECORDS = 2000
"""Fewer records than this, at the edge of a batch, may all be of a partly used header."""


class CabStatements:
    """The statements of one journal. Give `applied` each batch, and then call `hand_over_loads`."""

    def __init__(self, journal: Journal) -> None:
        self._stated = resolve(stored_statements(journal.pieces))
        self._tag = journal_key(journal.settings or Settings())[-4:]
        self._loads = [load for load in self._stated.loads if load.end is not None]
        self._held: Counter[int] = Counter()
        self._headers_m: dict[tuple[int, str | None], float] = {}

    def applied(self, columns: Columns) -> Columns:
        """Gives a batch, numbered as in its journal, the stated names, crops, widths and loads."""
        if not self._stated.statements:
            return columns
        numbers, labels, shown = columns["record"], self._stated.labels, self._stated.shown_names
        runs = _places(self._stated, numbers)
        columns = columns | self._load_column(columns)
        columns["cab_field"] = Texts(runs, [label.field for label in labels])
        columns["shown_field"] = Texts(_places(shown, numbers), list(shown.labels))
        for run in np.unique(runs).tolist():
            if labels[run].crop or labels[run].width_m:
                self._restate(columns, np.flatnonzero(runs == run), run, labels[run])
        return columns

    def hand_over_loads(self, info: SourceInfo) -> None:
        for load in self._loads:
            held, marked = self._held[load.key], (load.end or 0) - load.first
            if not (load.is_weighed and held):
                continue
            label = f"load {load.ticket} of {info.name}"
            if not load.is_held(held):
                info.warnings.append(
                    f"The weight of load {load.ticket} is not used: the journal lacks "
                    f"{marked - held:,} of its {marked:,} records."
                )
                continue
            ticket = Load(
                load.mass_kg or load.bushels or 0.0,
                "kg" if load.mass_kg else "bu",
                name=self._name(load),
                moisture_pct=load.moisture_pct,
                label=label,
            )
            info.loads.append(ticket.as_json())

    def _name(self, load: MarkedLoad) -> str:
        """Names a load uniquely: every journal has a load 1, and so may the monitor."""
        return f"cab {self._tag} load {load.ticket}"

    def _load_column(self, columns: Columns) -> Columns:
        numbers, changed = columns["record"], {}
        lowest, highest = numbers.min(), numbers.max()
        for load in self._loads:
            if load.first <= highest and (end := load.end or 0) > lowest:
                rows = np.flatnonzero((numbers >= load.first) & (numbers < end))
                self._held[load.key] += len(rows)
                changed["load"] = _with_text(columns | changed, "load", rows, self._name(load))
        return changed

    def _restate(self, columns: Columns, rows: Indices, run: int, labels: Labels) -> None:
        for name in COLUMNS:
            columns.setdefault(name, np.full(len(columns["lon"]), np.nan))
        is_dry = columns["basis"].numbers(lambda basis: basis == "dry") > 0
        is_wet = columns["basis"].numbers(lambda basis: basis == "wet") > 0
        logged_width_m = columns["width_m"].copy()
        for machine, own in _groups(columns, "machine", rows):
            header_m = full_width_m(logged_width_m[own])
            if len(own) < _TELLING_RECORDS:
                header_m = float(np.fmax(header_m, self._headers_m.get((run, machine), np.nan)))
            self._headers_m[run, machine] = header_m
            for crop, part in _groups(columns, "crop", own):
                restated = restate(
                    {name: columns[name][part] for name in COLUMNS},
                    is_dry[part],
                    crop,
                    is_wet=is_wet[part],
                    crop=labels.crop,
                    header_m=labels.width_m,
                    logged_header_m=header_m,
                )
                for name, values in zip(Restated._fields, restated, strict=True):
                    (is_dry if name == "is_dry" else columns[name])[part] = values
        columns["basis"] = _with_text(columns, "basis", rows[is_dry[rows]], "dry")
        if labels.crop:
            columns["crop"] = _with_text(columns, "crop", rows, labels.crop)
        if "footprint" in columns:  # The monitor drew its polygons with the wrong width too.
            redrawn = np.abs(columns["width_m"] - logged_width_m) > 0.01 * logged_width_m
            columns["footprint"] = _with_text(columns, "footprint", np.flatnonzero(redrawn), None)


def _places(timeline: Timeline, numbers: Indices) -> Indices:
    return np.searchsorted(timeline.starts, numbers, side="right") - 1


def _groups(columns: Columns, name: str, rows: Indices) -> list[tuple[str | None, Indices]]:
    """Splits some rows by their text in a column."""
    texts = columns.get(name) or Texts.same(None, len(columns["lon"]))
    distinct = Texts.of(texts.labels)
    codes = distinct.codes[texts.codes[rows]]
    return [(distinct.labels[code], rows[codes == code]) for code in np.unique(codes)]


def _with_text(columns: Columns, name: str, rows: Indices, text: str | None) -> Texts:
    texts = columns.get(name) or Texts.same(None, len(columns["lon"]))
    codes = texts.codes.astype(np.intp)
    codes[rows] = len(texts.labels)
    return Texts(codes, [*texts.labels, text])
