"""Applies what the driver has said of a field's name, crop and header to rows and records."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from ...fields.stated import COLUMNS, full_width_m, restate
from ...flags.screening import screen
from ...journal.statements import Labels, Stated
from ...reasons import Reason
from ...record import Record
from .rows import BASES, BLOCK_RECORDS, RESTATED, Rows, Stretch, StretchLabel, usual_basis

_DRY, _WET = BASES.index("dry"), BASES.index("wet")


def has_labels(stated: Stated) -> bool:
    return any(map(any, stated.labels))


def changed_spans(before: Stated, after: Stated, end: int) -> list[tuple[int, int]]:
    """The runs of record numbers below `end` that the two label differently."""
    starts = sorted(start for start in {*before.starts, *after.starts} if start < end)
    return [span for span in pairwise([*starts, end]) if before.at(span[0]) != after.at(span[0])]


def as_stated(logged: Stretch, stated: Stated, header_m: float | None = None) -> Iterator[Stretch]:
    """Cuts a stretch where the statements change, and rewrites its rows in place to match them.

    `header_m` is the header that the monitor was set to. By default these rows tell it.
    """
    runs = np.searchsorted(stated.starts, logged.rows["number"], "right")
    for rows in np.split(logged.rows, np.flatnonzero(np.diff(runs)) + 1):
        labels = stated.at(int(rows["number"][0]))
        _rewrite(rows, logged.label, labels, header_m)
        label = logged.label._replace(
            name=labels.field or logged.label.name,
            crop=labels.crop or logged.label.crop,
            basis=usual_basis(rows),
            is_stated=bool(labels.field),
        )
        yield Stretch(label, rows)


def _rewrite(rows: Rows, logged: StretchLabel, labels: Labels, header_m: float | None) -> None:
    for name in RESTATED:
        rows[name] = rows[f"logged_{name}"]
    if labels.crop or labels.width_m:
        restated = restate(
            {name: rows[name] for name in COLUMNS},
            rows["basis"] == _DRY,
            logged.crop or None,
            is_wet=rows["basis"] == _WET,
            crop=labels.crop,
            header_m=labels.width_m,
            logged_header_m=header_m,
        )
        rows["yield_kg_ha"], rows["width_m"], rows["standard_moisture_pct"] = restated[:3]
        rows["basis"][restated.is_dry] = _DRY
    # Another yield or crop can make a reading of a row that was none, and the reverse.
    down = (rows["live"] != Reason.NO_POSITION) & (rows["live"] != Reason.HEADER_UP)
    crop, screened = labels.crop or logged.crop, rows[["lon", "lat", "yield_kg_ha", "speed_m_s"]]
    rows["live"][down] = rows["reason"][down] = [
        screen(Record(lon, lat, yield_kg_ha, speed_m_s=speed_m_s, crop=crop))
        for lon, lat, yield_kg_ha, speed_m_s in screened[down].tolist()
    ]


class RecordRestater:
    """Restates records as they come, for their live verdicts and the yield that is shown now."""

    def __init__(self) -> None:
        self._widths_m: deque[float] = deque(maxlen=BLOCK_RECORDS)

    def restated(self, stated: Stated, numbers: list[int], records: list[Record]) -> list[Record]:
        if not has_labels(stated):
            return records
        runs = groupby(zip(numbers, records, strict=True), lambda r: (stated.at(r[0]), r[1].crop))
        return [
            record
            for (labels, _), run in runs
            for record in self._restated([record for _, record in run], labels)
        ]

    def _restated(self, records: list[Record], labels: Labels) -> list[Record]:
        """The records share their logged crop."""
        if not (labels.crop or labels.width_m):
            return records
        self._widths_m.extend(record.width_m or math.nan for record in records)
        restated = restate(
            {name: [getattr(record, name) for record in records] for name in COLUMNS},
            np.array([record.basis == "dry" for record in records]),
            records[0].crop,
            is_wet=np.array([record.basis == "wet" for record in records]),
            crop=labels.crop,
            header_m=labels.width_m,
            logged_header_m=full_width_m(np.array(self._widths_m)),
        )
        told = (
            [None if math.isnan(value) else value for value in column.tolist()]
            for column in (restated.yield_kg_ha, restated.width_m)
        )
        return [
            record._replace(yield_kg_ha=kg_ha, width_m=width_m, crop=labels.crop or record.crop)
            for record, kg_ha, width_m in zip(records, *told, strict=True)
        ]
