"""The part of a trial that lies in one field: its plots, and what to say about its records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...stream.reasons import Reason
from ..batch.field import FieldMap
from ..mapping.gaps import CoverageWarning
from ..model.cleaned import CleanedField
from ..model.grid import YieldMap
from ..outputs.summary import field_summary
from ..outputs.units import METRIC
from .assignment import Locator, TrialRecords, trial_records
from .design import Design
from .effects import Entry
from .factors import Factor
from .history import expected_yields
from .plots import Plots, find_plots

_OUTLIERS = (
    *(Reason.BELOW_MINIMUM, Reason.GLOBAL_LOW, Reason.LOCAL_LOW),
    *(Reason.ABOVE_MAXIMUM, Reason.GLOBAL_HIGH, Reason.LOCAL_HIGH),
)
_UNEVEN_CLEANING = 0.2
"""Warn if the shares of outliers in two treatments' records differ by more than this."""
_LEAST_RECORDS = 50


class TrialPart(NamedTuple):
    """All that the analysis and the page need of one field, without its records."""

    about: Entry
    """The field's entry in `trial.json`, before the analysis adds to it."""
    ground: str
    map: YieldMap
    axis: complex
    width_m: float
    plots: Plots | None
    """`None` if not one plot holds usable records."""
    plot_table: pd.DataFrame
    record_totals: Sequence[np.ndarray]
    """For each factor, a row with the count of each value's kept records, and one with their sum
    of yields. They give the plain means where there are no plots."""
    history_years: list[int]


def field_part(
    cleaned: CleanedField, design: Design, locator: Locator, history: Sequence[FieldMap] = ()
) -> TrialPart:
    field, summary = cleaned.field, field_summary(cleaned, "", None, METRIC)
    records = trial_records(cleaned, locator)
    plots, years = find_plots(cleaned, records, design), []
    if plots and history:
        expected_kg_ha, years = expected_yields(cleaned, plots.rows, history)
        plots = plots._replace(expected_kg_ha=expected_kg_ha)
    used = sum(map(len, plots.rows)) if plots else 0
    about_area = [text for text in cleaned.warnings if isinstance(text, CoverageWarning)]
    about = {key: summary[key] for key in ("name", "crop", "year", "basis", "gain")} | {
        "warnings": [
            *design.year_warnings(field.year),
            *_shift_warnings(records),
            *_cleaning_warnings(cleaned, design),
            *(text for text in summary["warnings"] if text not in about_area),
        ],
        "plots": len(plots.rows) if plots else 0,
        "records_used": used,
        "left_out": records.left_out | {"outside_plots": int(records.usable.sum()) - used},
    }
    yields = cleaned.yield_kg_ha[records.row]
    totals = [
        np.array([np.bincount(own, weights, len(factor.values)) for weights in (None, yields)])
        for factor, own in zip(design.factors, design.values_of(records.treatment).T, strict=True)
    ]
    table = _plot_table(cleaned, plots, design.factors)
    ground = field.ground or field.name
    return TrialPart(
        about, ground, cleaned.map, records.axis, records.width_m, plots, table, totals, years
    )


def _shift_warnings(records: TrialRecords) -> list[str]:
    shifts_m = records.off_centre_m[records.usable & (records.off_centre_m > 0)]
    if len(shifts_m) < min(_LEAST_RECORDS, 1 + 0.05 * records.usable.sum()):
        return []
    return [
        f"Strips one header wide lie about {np.median(shifts_m):.1f} m off the passes, as happens "
        "without RTK, so each was given the pass that lies mostly in it. If the combine really cut "
        "across their edges, their effects are larger than shown."
    ]


def _cleaning_warnings(cleaned: CleanedField, design: Design) -> list[str]:
    """Warn where cleaning removed far more of one treatment, since that may hide an effect."""
    treatments, warnings = cleaned.field.treatments, []
    assert treatments is not None
    judged = (treatments >= 0) & (cleaned.field.raw_kg_ha > 0)
    is_removed = np.isin(cleaned.reasons[judged], _OUTLIERS)
    for factor, own in zip(design.factors, design.values_of(treatments[judged]).T, strict=True):
        counts = np.bincount(own, minlength=len(factor.values))
        shares = np.bincount(own, is_removed, len(counts)) / np.maximum(counts, 1)
        shares[counts < _LEAST_RECORDS] = np.nan
        if np.isfinite(shares).any() and np.nanmax(shares) - np.nanmin(shares) > _UNEVEN_CLEANING:
            worst = factor.label(factor.values[np.nanargmax(shares)])
            warnings.append(
                f"Cleaning removed {np.nanmax(shares):.0%} of the records of {factor.name} "
                f"{worst} as outliers, and only {np.nanmin(shares):.0%} of another "
                "treatment's. Keep those that are sound with `yieldstream review`."
            )
    return warnings


def _plot_table(cleaned: CleanedField, plots: Plots | None, factors: list[Factor]) -> pd.DataFrame:
    """Make a row for each plot, for whoever wants to fit another model."""
    field, rows = cleaned.field, plots.rows if plots else []
    table = pd.DataFrame({"field": field.name, "plot": np.arange(len(rows)) + 1})
    for axis in ("lon", "lat"):
        degrees = field.numbers(axis)
        table[axis] = [degrees[own].mean().round(7) for own in rows]
    table["records"] = list(map(len, rows))
    table["yield_kg_ha"] = plots.yield_kg_ha.round(1) if plots else []
    if plots and plots.expected_kg_ha.any():
        table["history_kg_ha"] = plots.expected_kg_ha.round(1)
    for factor, places in zip(factors, plots.values.T if plots else (), strict=False):
        name = f"{factor.name} (factor)" if factor.name in table else factor.name
        table[name] = [factor.values[place] for place in places]
    return table
