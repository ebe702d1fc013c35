"""A field's report: the map and its totals for the grower, then the detail for the analyst."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ....stream.arrays import Floats, Indices
from ....stream.colours import YIELD_COLOURS, class_breaks, class_labels, yield_classes
from ....stream.corrections.windows import median_of
from ....stream.grid import PIXEL_M
from ....stream.limits import USUAL_WIDTH_M, is_plausible_width
from ....stream.reasons import Reason
from ...mapping.parts import Part, parts_of_field
from ...model.cleaned import CleanedField
from ...model.statistics import describe
from ..units import Shown, Units, units_for
from . import charts
from .attention import distinct_records
from .maps import MapFrame, MapView, png
from .page import TEMPLATES, render
from .season import ARTICLE
from .weights import calibration_sentences
from .wording import CAUSES, REASON_COLOURS, date_range, described, in_units, set_by_user

_THUMBNAIL_PX = 140


def write_field_report(
    folder: Path,
    cleaned: CleanedField,
    summary: Mapping[str, Any],
    settings: Mapping[str, Any],
    version: str,
) -> str:
    """Write `report.html`, and its article for the season's page. Returns a thumbnail's URI."""
    units = units_for(settings["units"], cleaned.field.crop)
    yield_map, frame = cleaned.map, MapFrame(cleaned.map.grid)
    shown = np.round(units.yields(yield_map.yield_kg_ha), units.yields.digits)
    breaks = class_breaks(shown)
    classes = yield_classes(shown, breaks)
    article = render(
        TEMPLATES / "field_article.html",
        field=summary,
        units=units,
        warnings=[in_units(text, units, summary["name"]) for text in summary["warnings"]],
        dates=summary["harvest_dates"] and date_range(summary["harvest_dates"]),
        clean_map=frame.yield_map(yield_map.yield_kg_ha, breaks, units.yields),
        classes=_area_by_class(cleaned, classes, breaks),
        calibration=calibration_sentences(summary),
        loads=summary["calibration"]["loads"] if summary["calibration"] else [],
        varieties=_varieties(cleaned),
        reconciliation=_reconciliation_table(summary, units),
        **_detail(cleaned, summary, frame, breaks, units),
        settings=set_by_user(settings, units),
    )
    page = render(TEMPLATES / "field.html", field=summary, article=article, version=version)
    (folder / "report.html").write_text(page, encoding="utf-8")
    (folder / ARTICLE).write_text(article, encoding="utf-8")
    return MapFrame(yield_map.grid, _THUMBNAIL_PX).image(classes, YIELD_COLOURS)


def _area_by_class(cleaned: CleanedField, classes: Indices, breaks: Floats) -> list[dict[str, Any]]:
    """The rows of the yield classes, the highest first. The areas add up to the field's."""
    mapped = (classes >= 0) & (cleaned.map.cut_share > 0)
    if not mapped.any():
        return []
    cut = np.bincount(classes[mapped], cleaned.map.cut_share[mapped], len(YIELD_COLOURS))
    return [
        {"label": label, "colour": colour, "share": share, "area_ha": share * cleaned.area_ha}
        for label, colour, share in zip(
            class_labels(breaks), YIELD_COLOURS, cut / cut.sum(), strict=True
        )
    ][::-1]


def _varieties(cleaned: CleanedField) -> list[Part]:
    if "variety" not in cleaned.field.records:
        return []
    parts = parts_of_field(cleaned, "variety")
    return parts if any(part.label for part in parts) else []


def _reconciliation_table(summary: Mapping[str, Any], units: Units) -> dict[str, Any] | None:
    """The table in the report's units. Running totals are rounded, so that the parts add up."""
    if not summary["reconciliation"]:
        return None
    monitor, parts = summary["reconciliation"]["monitor"], summary["reconciliation"]["parts"]
    columns: dict[str, tuple[str, Shown]] = {
        "area_ha": ("Area", units.area),
        "mean_kg_ha": ("Mean", units.yields),
        "mass_kg": ("Harvest", units.mass),
    }
    columns = {key: column for key, column in columns.items() if monitor[key] is not None}
    totals = np.array(
        [
            np.round(unit(np.cumsum([monitor[key], *(part[key] for part in parts)])), unit.digits)
            for key, (_, unit) in columns.items()
        ]
    ).T
    return {
        "columns": list(columns.values()),
        "monitor": totals[0],
        "parts": [
            (*CAUSES[part["cause"]], change)
            for part, change in zip(parts, np.diff(totals, axis=0), strict=True)
            if change.any()
        ],
        "map": totals[-1],
        "difference_pct": {
            key: 100 * (summary[key] / monitor[key] - 1) for key in columns if monitor[key]
        },
    }


def _detail(
    cleaned: CleanedField, summary: Mapping[str, Any], frame: MapFrame, breaks: Floats, units: Units
) -> dict[str, Any]:
    """What the folded sections show."""
    field, yield_map, removed = cleaned.field, cleaned.map, summary["removed"]
    raw = units.yields(field.raw_kg_ha[field.unusable() == Reason.KEPT])
    kept = units.yields(cleaned.yield_kg_ha[cleaned.reasons == Reason.KEPT])
    errors_kg_ha = yield_map.standard_error_kg_ha
    reasons = [why for why in Reason if why.label in removed and why != Reason.DUPLICATE]
    highest = 1.4 * max(breaks[-1], np.percentile(kept, 98) if len(kept) else 0)
    estimates = dict(summary["estimates"])
    machines = estimates.pop("machines", {})
    return {
        "protocol": cleaned.protocol,
        "breaks": breaks,
        **_record_maps(cleaned, frame, breaks, units),
        "pixel_m": PIXEL_M,
        "filled_pixels": int(((yield_map.count == 0) & np.isfinite(yield_map.yield_kg_ha)).sum()),
        "error_kg_ha": describe(errors_kg_ha[np.isfinite(errors_kg_ha)]).median_kg_ha,
        "records": distinct_records(summary),
        "reasons": [
            (why, removed[why.label], REASON_COLOURS[why])
            for why in sorted(reasons, key=lambda why: -removed[why.label])
        ],
        "histograms": charts.histograms([raw, kept], highest, breaks),
        "statistics": [describe(raw), describe(kept)],
        "machines": [
            _machine(name, learnt, cleaned.delay_s.get(name, 0), units)
            for name, learnt in machines.items()
        ],
        "estimates": described(estimates, units),
        "constants": described(cleaned.constants, units),
        "skipped": {step: in_units(why, units) for step, why in summary["skipped"].items()},
        "stream": _stream_against_final(cleaned),
    }


def _record_maps(
    cleaned: CleanedField, frame: MapFrame, breaks: Floats, units: Units
) -> dict[str, MapView]:
    """Each record drawn as wide as its header: by raw yield, and by why it was removed."""
    field = cleaned.field
    on = (field.set_aside == Reason.KEPT) & (cleaned.reasons != Reason.DUPLICATE)
    x_m, y_m, reasons = field.x_m[on], field.y_m[on], cleaned.reasons[on].astype(np.intp)
    widths_m = field.numbers("width_m")[on]
    width_m = median_of(widths_m[is_plausible_width(widths_m)], USUAL_WIDTH_M)
    nearest = frame.nearest_record(x_m, y_m, 0.6 * max(width_m, 4))
    raw = np.append(yield_classes(units.yields(field.raw_kg_ha[on]), breaks), -1)[nearest]
    # Where records lie on each other, a removed one is the one to show.
    removed = reasons != Reason.KEPT
    spots = frame.nearest_record(x_m[removed], y_m[removed], width_m / 5)
    ground = np.where(nearest >= 0, Reason.KEPT, -1)
    by_reason = np.where(spots >= 0, np.append(reasons[removed], 0)[spots], ground)
    return {
        "raw_map": MapView(frame, png(raw, YIELD_COLOURS)),
        "removed_map": MapView(frame, png(by_reason, [REASON_COLOURS[why] for why in Reason])),
    }


def _machine(name: str, learnt: Mapping[str, Any], delay_s: float, units: Units) -> dict[str, Any]:
    estimates = dict(learnt)
    delay = estimates.pop("delay", {})
    estimates["gain_by_day"] = [f"{gain:.3g}" for gain in estimates.get("gain_by_day", ())]
    return {
        "name": name,
        "delay_s": delay_s,
        "verdict": delay.get("verdict"),
        "curve": charts.curve(delay.get("shift_s", []), delay.get("disagreement_pct", [])),
        "estimates": described({"delay_s": delay.get("delay_s")} | estimates, units),
    }


def _stream_against_final(cleaned: CleanedField) -> list[dict[str, Any]]:
    """Compare the live and the settled flags of a journal's records with the final verdicts."""
    stages = []
    for stage in ("live", "settled"):
        flags = cleaned.field.numbers(f"{stage}_flag")
        judged = ~np.isnan(flags) & (cleaned.reasons != Reason.DUPLICATE)
        flagged, removed = flags[judged] > 0, cleaned.reasons[judged] > 0
        if judged.any():
            stages.append(
                {
                    "stage": stage,
                    "both": int((flagged & removed).sum()),
                    "stream_only": int((flagged & ~removed).sum()),
                    "final_only": int((~flagged & removed).sum()),
                    "agree_pct": 100 * float((flagged == removed).mean()),
                }
            )
    return stages
