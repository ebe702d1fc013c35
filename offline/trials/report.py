"""The trial's page: for each trial the answer, then the figures behind it, then the maps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...stream.colours import class_breaks
from ..outputs.reports import charts
from ..outputs.reports.maps import MapFrame, MapView
from ..outputs.reports.page import render
from ..outputs.reports.wording import in_units
from ..outputs.units import Shown, Units
from .analysis import Findings, Trial
from .answers import history_sentence, per_area, reasons
from .effects import POWER, Entry
from .factors import Factor
from .parts import TrialPart

_TEMPLATES = Path(__file__).with_name("templates")
_TREATMENT_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""
_FIELD_COLOUR = "#e4e7e1"


def trial_page(summary: Mapping[str, Any], trials: Sequence[Trial], factors: list[Factor]) -> str:
    """The latest trial with an answer comes first, and the run's warnings stand beside it."""
    trials = sorted(trials, key=lambda t: (not t.findings.effects, -(t.about["year"] or 0)))
    sections = [
        _section(trial, factors, summary["warnings"] if trial is trials[0] else [])
        for trial in trials
    ]
    return render(_TEMPLATES / "trial.html", summary=summary, sections=sections)


def _section(trial: Trial, factors: list[Factor], run_warnings: list[str]) -> str:
    about, findings, units = trial.about, trial.findings, trial.units
    answered = {effect["factor"] for effect in findings.effects}
    unanswered = [entry for entry in findings.not_estimated if entry["factor"] in answered]
    warnings = [
        in_units(text, units, about["name"]) for text in (*about["warnings"], *run_warnings)
    ]
    return render(
        _TEMPLATES / "trial_field.html",
        field=about,
        units=units,
        money=per_area(units),
        has_effects=bool(findings.effects),
        history=about["history"] and history_sentence(about["history"]),
        warnings=[*reasons(unanswered, units), *warnings],
        factors=[_factor_view(factor, findings, units) for factor in factors],
        power=POWER,
        maps=[_maps(part, units) for part in trial.parts],
    )


def _factor_view(factor: Factor, findings: Findings, units: Units) -> dict[str, Any]:
    """Gather one factor's table and charts."""
    own = findings.of(factor)
    verdict = own.profits[0] if own.profits else None
    effects = {entry["treatment"]: entry for entry in own.effects}
    profits = {entry["treatment"]: entry for entry in verdict["treatments"]} if verdict else {}
    curve = own.curves[0] if own.curves else None
    return {
        "factor": factor,
        "colours": _colours(factor),
        "rows": [(m, effects.get(m["treatment"]), profits.get(m["treatment"])) for m in own.means],
        "has_effects": bool(effects),
        "verdict": verdict,
        "yield_chart": curve and _yield_chart(curve, units.yields),
        "profit_chart": curve and verdict and _profit_chart(verdict, per_area(units)),
    }


def _maps(part: TrialPart, units: Units) -> dict[str, Any]:
    yields_kg_ha, frame = part.map.yield_kg_ha, MapFrame(part.map.grid)
    breaks, ground = class_breaks(units.yields(yields_kg_ha)), np.isfinite(yields_kg_ha) - 1
    return {
        "name": part.about["name"],
        "breaks": breaks,
        "yield": frame.yield_map(yields_kg_ha, breaks, units.yields),
        "ground": MapView(frame, frame.image(ground, [_FIELD_COLOUR])),
        "plots": _outlines(part, frame),
    }


def _outlines(part: TrialPart, frame: MapFrame) -> list[tuple[str, Any]]:
    """Return each plot's SVG path, around the ground whose records count, and its treatments."""
    if part.plots is None:
        return []
    half_header_m = 0.5j * part.width_m
    paths = []
    for places_m in part.plots.places_m:
        ends_m = np.append(places_m + half_header_m, places_m - half_header_m) * part.axis
        hull = shapely.convex_hull(shapely.linestrings(ends_m.real, ends_m.imag))
        paths.append(frame.svg_path(shapely.simplify(hull, frame.px_m / 4)))
    return list(zip(paths, part.plots.values, strict=True))


def _colours(factor: Factor) -> list[str]:
    """Rates, and more treatments than there are distinct colours, run from pale to dark."""
    count = len(factor.values)
    if not factor.is_rate and count <= len(_TREATMENT_COLOURS):
        return list(_TREATMENT_COLOURS[:count])
    return [
        f"hsl({40 - 30 * share:.0f} 90% {78 - 58 * share:.0f}%)"
        for share in np.linspace(0, 1, count)
    ]


def _yield_chart(curve: Entry, unit: Shown) -> dict[str, Any]:
    dots = unit(np.array([curve[f"{key}_kg_ha"] for key in ("effect", "low", "high")]))
    if not (fitted := curve["fitted"]):
        return _chart(curve["rates"], dots) | {"line": None, "shape": None}
    line = unit(np.array(fitted["effect_kg_ha"]))
    chart = _chart(curve["rates"], dots, line)
    points = charts.svg_points(chart["x"].at(np.array(fitted["rates"])), chart["y"].at(line))
    return chart | {"line": points, "shape": fitted["shape"]}


def _profit_chart(verdict: Entry, money: Shown) -> dict[str, Any]:
    rows = verdict["treatments"]
    dots = np.array([[row[f"{key}_per_ha"] for row in rows] for key in ("profit", "low", "high")])
    return _chart([row["treatment"] for row in rows], money(dots))


def _chart(rates: list[float], dots: Any, line: Any = ()) -> dict[str, Any]:
    """Place a dot and an interval at each rate. `dots` has the rows estimate, low and high."""
    x, y = charts.axes_around(np.array(rates), np.append(dots, line), x_margin=0.04)
    marks = [(rate, x.at(rate), *y.at(own)) for rate, own in zip(rates, dots.T, strict=True)]
    return {"x": x, "y": y, "marks": marks}
