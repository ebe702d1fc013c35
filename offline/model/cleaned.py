"""What a protocol makes of a field."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from ...stream.arrays import Floats, Reasons
from ...stream.corrections.gains.calibration import UNCALIBRATED_ERROR, Curve
from ...stream.grid import PIXEL_HA
from .field import Field
from .grid import YieldMap

if TYPE_CHECKING:
    from ...stream.corrections.gains.evidence import Difference


class DayCalibration(TypedDict):
    """How much too high one machine read, from `first_s` until its next entry."""

    first_s: float | None
    gain: float
    curve: Curve | None
    across_seams: bool
    """The machine has no load of its own, and was compared with one that has."""


class LoadComparison(TypedDict):
    """One load, weighed and logged. Both masses are on the yields' moisture basis."""

    label: str
    machine: str
    start: str | None
    """The date and time of its first record, by the log's own clock."""
    weighed_kg: float
    logged_kg: float
    flow_kg_s: float | None
    used: bool


class FieldCalibration(TypedDict):
    """The part of a season's calibration that concerns one field, as plain JSON."""

    machines: dict[str, list[DayCalibration]]
    error: float | None
    """The relative standard error of those machines' grain."""
    loads: list[LoadComparison]
    """The loads that were cut in this field."""


@dataclasses.dataclass(frozen=True)
class CleanedField:
    field: Field
    protocol: str
    yield_kg_ha: Floats
    """Each record's corrected yield."""
    reasons: Reasons
    map: YieldMap
    area_ha: float
    """The ground harvested, whatever was removed."""
    mean_kg_ha: float | None
    """The map's mean, or `None` when no record was kept."""
    delay_s: dict[str, float]
    """Each machine's flow delay: positive when the flow lags, 0 when nothing was shifted."""
    gain: dict[str, float]
    """How much too high each machine read; 1 when it was neither levelled nor calibrated."""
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
    """Each record's heading, clockwise from the grid's north."""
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
    filled_share: Floats | float = 0.0
    """The part of the map's `cut_share` that has no log, and that `fill_gaps` added."""
    calibration: FieldCalibration | None = None
    """What weighed loads showed, as far as it was applied."""
    mass_error: float = UNCALIBRATED_ERROR
    """The relative standard error of the mass, which comes from the sensors' calibration."""
    redraw: "Callable[[Reasons], CleanedField] | None" = dataclasses.field(default=None, repr=False)

    def redrawn(self, reasons: Reasons) -> "CleanedField":
        """The map and totals under other verdicts. A removed record keeps its ground."""
        return self.redraw(reasons) if self.redraw else dataclasses.replace(self, reasons=reasons)

    def scaled(
        self, by_record: Floats | float, by_pixel: Floats | float, overall: float
    ) -> "CleanedField":
        """The field with its yields, its map and its mean multiplied by these factors."""
        return dataclasses.replace(
            self,
            yield_kg_ha=self.yield_kg_ha * by_record,
            map=dataclasses.replace(
                self.map,
                yield_kg_ha=self.map.yield_kg_ha * by_pixel,
                standard_error_kg_ha=self.map.standard_error_kg_ha * by_pixel,
            ),
            mean_kg_ha=self.mean_kg_ha and self.mean_kg_ha * overall,
        )

    @property
    def filled_kg(self) -> float:
        """The part of the mass that lies on filled ground."""
        return float(np.nansum(self.map.yield_kg_ha * self.filled_share) * PIXEL_HA)

    @property
    def mass_kg(self) -> float | None:
        return None if self.mean_kg_ha is None else self.mean_kg_ha * self.area_ha
