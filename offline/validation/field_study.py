"""One field under every level, reduced to what the analyses need."""

from dataclasses import dataclass

import numpy as np

from ...stream.arrays import Flags, Floats
from ...stream.grid import Grid
from ...stream.reasons import Reason
from ..cleaning.protocols import clean_levels
from ..cleaning.settings import PROTOCOLS, CleanSettings
from ..mapping.plain import logged_shares
from ..model.field import Field
from ..model.grid import field_grid
from .erased_zones import CutGround
from .radius_sweep import SWEPT_LEVEL, Sweep, sweep

MIN_RECORDS, MIN_PIXELS = 100, 30
"""A field with fewer records or pixels has quartiles and a variogram that are mostly chance."""


@dataclass(frozen=True)
class LevelResult:
    """One field as cleaned by one level."""

    record_kg_ha: Floats
    kept: Flags
    map_kg_ha: Floats
    """The map that `finalize` writes, with NaN where it was filled from neighbours."""
    plain_kg_ha: Floats
    """The plain mean of the kept records. For the study's levels it is the map itself."""
    erased: Flags
    zones: int
    """The pixels of the zones that the level erased, and the number of those zones."""

    @property
    def kept_kg_ha(self) -> Floats:
        return self.record_kg_ha[self.kept]


@dataclass(frozen=True)
class FieldStudy:
    field: Field
    grid: Grid
    levels: dict[str, LevelResult]
    sweep: Sweep
    typical_kg_ha: float
    """The median positive yield. Every level's noise is given as a share of it."""

    @property
    def logged(self) -> Flags:
        """The pixels that hold any record."""
        return np.isfinite(self.levels["raw"].map_kg_ha)


def why_too_small(field: Field) -> str | None:
    yielding = (field.unusable() == Reason.KEPT) & (field.raw_kg_ha > 0)
    pixels = len(np.unique(field_grid(field).pixel_of(field.x_m[yielding], field.y_m[yielding])))
    if yielding.sum() >= MIN_RECORDS and pixels >= MIN_PIXELS:
        return None
    return (
        f"{field.name}: too small to validate: {yielding.sum()} records with a yield "
        f"on {pixels} pixels of 10 m, where the analyses need {MIN_RECORDS} on {MIN_PIXELS}"
    )


def study_field(field: Field, settings: CleanSettings, threads: int = 1) -> FieldStudy:
    shares = logged_shares(field)
    ground = CutGround(field, shares.grid)
    levels = {}
    for name, cleaned in clean_levels(field, PROTOCOLS, settings, threads).items():
        kept = cleaned.reasons == Reason.KEPT
        measured = np.where(cleaned.map.count > 0, cleaned.map.yield_kg_ha, np.nan)
        plain = shares.mean_map(cleaned.yield_kg_ha, kept, cleaned.map.cut_share).yield_kg_ha
        if np.array_equal(plain, measured, equal_nan=True):
            plain = measured
        levels[name] = LevelResult(
            cleaned.yield_kg_ha, kept, measured, plain, *ground.erased(cleaned)
        )

    swept = levels[SWEPT_LEVEL]
    raw_kg_ha = levels["raw"].kept_kg_ha
    return FieldStudy(
        field,
        shares.grid,
        levels,
        sweep(field.x_m[swept.kept], field.y_m[swept.kept], swept.kept_kg_ha),
        float(np.median(raw_kg_ha[raw_kg_ha > 0])),
    )
