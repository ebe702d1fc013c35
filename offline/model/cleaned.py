"""What a protocol makes of a field."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ...stream.arrays import Floats, Reasons
from .field import Field
from .grid import YieldMap

if TYPE_CHECKING:
    from ...stream.corrections.gains.evidence import Difference


@dataclasses.dataclass(frozen=True)
class CleanedField:
    field: Field
    protocol: str
    yield_kg_ha: Floats
    """Per record, as corrected."""
    reasons: Reasons
    map: YieldMap
    area_ha: float
    """The ground harvested, whatever was removed."""
    mean_kg_ha: float | None
    """`None` when no record was kept."""
    delay_s: dict[str, float]
    """By machine; positive when the flow lags, 0 when nothing was shifted."""
    gain: dict[str, float]
    """By machine: how much too high it read; 1 when it was not levelled."""
    estimates: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What was learnt from the log, as plain JSON values, apart from what the user set."""
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    """The steps that did not run, each with why."""
    constants: dict[str, float] = dataclasses.field(default_factory=dict)
    """The thresholds that were neither set nor estimated."""
    warnings: tuple[str, ...] = ()
    passes: np.ndarray | None = None
    """Per record, the number of its pass; 0 for none. The per-record arrays from here on are
    `None` under a protocol that does not work them out."""
    heading_deg: np.ndarray | None = None
    """Per record, clockwise from the grid's north."""
    record_gain: Floats | None = None
    """Per record, what levelling divided its yield by."""
    cut_m2: Floats | None = None
    """Per record, the standing crop that it cut, whether it was kept or not."""
    sensor: np.ndarray | None = None
    """Per record, levelling's number for its machine and day; -1 for a record off the track."""
    sensor_differences: "Mapping[tuple[int, int], Difference]" = dataclasses.field(
        default_factory=dict
    )
    """What the seams say about the gains of each two sensors that adjoin."""
    redraw: "Callable[[Reasons], CleanedField] | None" = dataclasses.field(default=None, repr=False)

    def redrawn(self, reasons: Reasons) -> "CleanedField":
        """The map and totals under other verdicts. A removed record keeps its ground."""
        return self.redraw(reasons) if self.redraw else dataclasses.replace(self, reasons=reasons)

    @property
    def mass_kg(self) -> float | None:
        return None if self.mean_kg_ha is None else self.mean_kg_ha * self.area_ha
