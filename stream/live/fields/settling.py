"""Settled verdicts: the corrections' reasons, then the median/IQR rule on the corrected yields."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Flags, Floats, Indices, Reasons, batches
from ...flags.discs import tiled_quartiles
from ...flags.filter import FilterSettings
from ...geo import to_metres
from ...grid import PIXEL_M
from ...reasons import Reason
from .drawing import BoxMap
from .rows import Rows

_FILLED_SHARE = 0.9
"""A disc counts as filled when this share is cut. Position error keeps the share below 1."""
_QUOTED = np.array(["null", *(f'"{reason.label}"' for reason in list(Reason)[1:])], object)
_LINE = (
    '{"record": %d, "stage": "settled", "flag": %s, "yield_kg_ha": %r, "corrected_kg_ha": %.1f, '
    '"median": %.1f, "iqr": %.1f}\n'
)
_LINES_AT_ONCE = 250


class Settled(NamedTuple):
    """Verdicts, column by column. NaN where there is no value."""

    numbers: Indices
    reasons: Reasons
    yield_kg_ha: Floats
    corrected_kg_ha: Floats
    median: Floats
    iqr: Floats

    @classmethod
    def of(cls, rows: Rows) -> "Settled":
        """Makes verdicts of the reasons that the rows have."""
        median, iqr = np.full((2, len(rows)), np.nan)
        columns = (rows[name] for name in ("number", "reason", "yield_kg_ha", "corrected_kg_ha"))
        return cls(*map(np.array, columns), median, iqr)  # pyright: ignore[reportCallIssue]

    def json_lines(self) -> Iterator[str]:
        """Yields a few lines at a time, so that a live verdict never queues behind many."""
        for part in batches(len(self.numbers), _LINES_AT_ONCE):
            values = np.array([column[part] for column in self[2:]], np.float64)
            values[~np.isfinite(values)] = np.nan
            cells = np.vstack([self.numbers[part], _QUOTED[self.reasons[part]], values])
            lines = _LINE * cells.shape[1] % tuple(cells.T.ravel().tolist())
            yield lines.replace(": nan", ": null")


def settle(rows: Rows, gain: Floats, chosen: Flags, epsg: int, rule: FilterSettings) -> Settled:
    """Judges the chosen rows. Their neighbours must be among `rows`."""
    verdicts = Settled.of(rows.compress(chosen))
    corrected_kg_ha = rows["corrected_kg_ha"] / gain
    verdicts.corrected_kg_ha[:] = corrected_kg_ha[chosen]
    kept = (rows["reason"] == Reason.KEPT) & np.isfinite(corrected_kg_ha)
    x_m, y_m = to_metres(epsg).transform(rows["lon"][kept], rows["lat"][kept])
    points = np.column_stack([x_m, y_m, corrected_kg_ha[kept]])
    own = points[chosen[kept]]
    count, lower, median, upper = tiled_quartiles(own, points, rule.radius_m).T
    median[count < rule.min_neighbours] = np.nan
    iqr = upper - lower + 0 * median
    # Corrections leave rounding in equal yields, and that alone must not flag them.
    reach = np.maximum(rule.iqrs * iqr, 1e-4 * median)
    judged = np.flatnonzero(kept[chosen])
    verdicts.median[judged], verdicts.iqr[judged] = median, iqr
    verdicts.reasons[judged[own[:, 2] < median - reach]] = Reason.LOCAL_LOW
    verdicts.reasons[judged[own[:, 2] > median + reach]] = Reason.LOCAL_HIGH
    return verdicts


class FilledGround:
    """Knows where a field is cut all around, so that no further neighbour can come."""

    def __init__(self, drawn: BoxMap, radius_m: float) -> None:
        self._grid, reach = drawn.grid, math.ceil(radius_m / PIXEL_M)
        side = 2 * reach + 1
        share = np.pad(np.nan_to_num(drawn.cut_share), [(reach + 1, reach)] * 2)
        sums = share.cumsum(axis=0, dtype=np.float64).cumsum(axis=1)
        across = sums[:, side:] - sums[:, :-side]
        self._filled = (across[side:] - across[:-side] >= _FILLED_SHARE * side**2).ravel()

    def holds(self, rows: Rows) -> Flags:
        x_m, y_m = to_metres(self._grid.epsg).transform(rows["lon"], rows["lat"])
        return self._filled[self._grid.pixel_of(x_m, y_m)]
