"""A field's log under correction: what the steps have found so far."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Indices, Reasons
from .delay.estimate import Delays
from .delay.flow import MovedFlow
from .delay.mixing import Mixing
from .gains.levelling import Gains
from .passes.abeam import Abeam
from .passes.footprints import Footprints
from .passes.overlap import Overlap
from .passes.strips import Crossings
from .passes.widths import Widths
from .removal import Removed, mark
from .settings import Thresholds
from .track.model import Track


@dataclass(frozen=True)
class Corrected:
    """The result of each step, which is neutral until that step has run.

    Arrays have an entry per record of the track. `track.record` leads back to the log.
    """

    track: Track
    reasons: Reasons
    typical_kg_ha: float
    """The median of the logged yields, which sets the scale of the field."""
    widths: Widths
    crossings: Crossings | None
    """Where the headers' lines cross other passes. It is large, and dropped after its last use."""
    abeam: Abeam
    turning: Flags
    cutting: Flags
    """Whether the header was in the crop, which may be a failed one."""
    swath_m: Floats
    """How much of the header was in the crop."""
    delays: Delays
    flow: MovedFlow
    overlap: Overlap
    mixing: Mixing
    gains: Gains
    thresholds: Thresholds
    skipped: dict[str, str]
    """The steps that do not run, each with the cause."""

    def updated(
        self, removed: Removed | None = None, thresholds: Thresholds | None = None, **found: Any
    ) -> "Corrected":
        """A copy with one step's removals, thresholds and results added."""
        reasons = self.reasons.copy()
        mark(reasons, removed or {})
        return replace(
            self, reasons=reasons, thresholds=self.thresholds | (thresholds or {}), **found
        )

    @property
    def kept(self) -> Flags:
        return self.reasons == 0

    @cached_property
    def yield_kg_ha(self) -> Floats:
        factor = self.overlap.yield_factor * self.mixing.yield_factor / self.gains.per_record
        return self.flow.yield_kg_ha * factor

    def relative_yield(self, among: Flags) -> Floats:
        """The chosen records' yields over the typical yield, and NaN for the others."""
        return np.where(among, self.yield_kg_ha / self.typical_kg_ha, np.nan)

    @cached_property
    def passes(self) -> Indices:
        """The number of each record's pass; 0 for none."""
        return self.track.passes(self.swath_m > 0, self.turning)

    @cached_property
    def footprints(self) -> Footprints:
        centre_m = self.abeam.uncut_centre_m
        return Footprints.within(self.widths.full_m, self.swath_m, centre_m, self.flow.ahead_s)

    @property
    def warnings(self) -> tuple[str, ...]:
        results = self.widths, self.delays, self.overlap, self.gains
        return tuple(warning for result in results for warning in result.warnings)
