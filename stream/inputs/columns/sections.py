"""Merges rows that each describe one section of the header into records of the whole header."""

import numpy as np

from ...arrays import Floats, Indices
from .table import Columns, Texts, joined, take

MAX_SECTIONS = 256
_MAIN_SHARE = 0.74
"""A record is of a variety that fills three quarters of the header."""


class SectionMerger:
    """Holds the last record's rows back, since more of its sections may come."""

    def __init__(self) -> None:
        self._held: list[Columns] = []

    def feed(self, columns: Columns) -> list[Columns]:
        columns = joined([*self._held, columns])
        starts = _record_starts(columns)
        last = take(columns, slice(starts[-1], None))
        # Without the labels of the rows that have gone, which would pile up.
        texts = {name: Texts.of(c.values()) for name, c in last.items() if isinstance(c, Texts)}
        self._held = [last | texts]
        return [self.merge(take(columns, slice(starts[-1])), starts[:-1])] if starts[-1] else []

    def flush(self) -> list[Columns]:
        held, self._held = self._held, []
        return [self.merge(columns, np.zeros(1, np.intp)) for columns in held]

    def merge(self, columns: Columns, starts: Indices) -> Columns:
        """Add up the widths, and average position, yield, moisture and protein by width."""
        merged, rows = take(columns, starts), len(columns["lon"])
        width_m = columns.get("width_m", np.ones(rows))
        weight = np.where(width_m > 0, width_m, 1e-9)
        alone = np.diff(starts, append=rows) == 1

        def total(values: Floats) -> Floats:
            return np.add.reduceat(np.nan_to_num(values), starts)

        with np.errstate(all="ignore"):
            for name in {"lon", "lat", "yield_kg_ha", "moisture_pct", "protein_pct"} & {*columns}:
                mean = total(columns[name] * weight) / total(np.isfinite(columns[name]) * weight)
                merged[name] = np.where(alone, merged[name], mean)
        if "width_m" in columns:
            merged["width_m"] = np.where(alone, merged["width_m"], total(width_m))
        if "variety" in columns:
            merged["variety"] = _main_variety(columns["variety"], weight, starts)
        return merged


def _main_variety(varieties: Texts, weight: Floats, starts: Indices) -> Texts:
    """Return the variety that fills most of each header. A mixed header's yield is of neither."""
    distinct = Texts.of(varieties.labels)
    codes = distinct.codes[varieties.codes]
    main, needed = np.full(len(starts), -1), _MAIN_SHARE * np.add.reduceat(weight, starts)
    for code in np.unique(codes):
        main[np.add.reduceat(weight * (codes == code), starts) >= needed] = code
    return Texts(main % (len(distinct.labels) + 1), [*distinct.labels, None])


def _record_starts(columns: Columns) -> Indices:
    """Return each record's first row. Its rows share a machine and a time, but no section."""
    section, rows = columns["section"], np.arange(len(columns["lon"]))
    names = columns.get("machine") or Texts.same(None, len(rows))
    moments = [columns["time_s"], Texts.of(names.labels).codes[names.codes]]
    starts = np.diff(moments, prepend=np.nan).any(axis=0) | np.isnan(section)
    order, same_before = np.argsort(section, kind="stable"), np.full(len(rows), -1)
    same_before[order[1:]] = np.where(np.diff(section[order]) == 0, order[:-1], -1)
    first, last = np.maximum.accumulate(rows * starts), 0
    # Only a clock too coarse for the logging rate repeats a section within one moment.
    for row in np.flatnonzero((same_before >= first) | (rows - first >= MAX_SECTIONS)).tolist():
        last = max(last, first[row])
        if same_before[row] >= last or row - last >= MAX_SECTIONS:
            starts[row], last = True, row
    return np.flatnonzero(starts)
