"""Analyse one trial, from the plots of its fields to its entries in `trial.json`."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..outputs.units import Units
from . import gls
from .assignment import LEAD_IN_M, LEAD_OUT_M
from .curves import LEAST_RATES, response_curve
from .effects import Entry, Response, estimate, no_response
from .factors import Factor
from .parts import TrialPart
from .plots import Plots
from .pooling import pooled_plots
from .profit import Prices, profits


class Findings(NamedTuple):
    """The lists of `trial.json`, for one trial."""

    effects: list[Entry]
    not_estimated: list[Entry]
    means: list[Entry]
    profits: list[Entry]
    curves: list[Entry]

    def of(self, factor: Factor) -> "Findings":
        return Findings(
            *([each for each in kind if each["factor"] == factor.name] for kind in self)
        )


class Trial(NamedTuple):
    about: Entry
    """The trial's entry under `fields` in `trial.json`."""
    findings: Findings
    parts: list[TrialPart]
    units: Units


def analyse(
    parts: list[TrialPart], factors: list[Factor], prices: Prices | None, units: Units
) -> Trial:
    plots = pooled_plots(parts)
    if plots:
        responses = estimate(plots, factors)
    else:
        why = (
            "No plot holds records that measure one treatment alone. A plot must be as wide as the "
            f"header ({parts[0].width_m:.1f} m), longer than {LEAD_IN_M + LEAD_OUT_M:.0f} m, and "
            "cut along its length."
        )
        responses = [no_response(factor, why) for factor in factors]
    found = Findings([], [], [], [], [])
    for number, response in enumerate(responses):
        factor, profit = response.factor, None
        found.not_estimated.extend(response.not_estimated())
        found.means.extend(_plain_means(response, number, plots, parts))
        if len(response.estimated) == 1:
            continue
        found.effects.extend(response.effects())
        if prices and factor.name in prices.costs:
            found.profits.append(profit := profits(response, prices, units))
        if factor.is_rate and len(response.estimated) >= LEAST_RATES:
            found.curves.append(response_curve(response, profit))
    about = _about(parts) | {"history": _history(parts, plots, responses)}
    return Trial(about, found, parts, units)


def _plain_means(
    response: Response, number: int, plots: Plots | None, parts: list[TrialPart]
) -> list[Entry]:
    """Return each treatment's mean over its plots or, if it has none, over all its kept records."""
    counts, sums = np.sum([part.record_totals[number] for part in parts], axis=0)
    factor, means = response.factor, []
    for value in np.flatnonzero(counts):
        own = plots.yield_kg_ha[plots.values[:, number] == value] if plots else np.zeros(0)
        means.append(
            {
                "factor": factor.name,
                "treatment": factor.values[value],
                "plots": int(response.plots[value]),
                "mean_kg_ha": own.mean() if len(own) else sums[value] / counts[value],
            }
        )
    return means


def _about(parts: list[TrialPart]) -> Entry:
    abouts = [part.about for part in parts]
    names, left_out = [about["name"] for about in abouts], Counter[str]()
    for about in abouts:
        left_out.update(about["left_out"])
    return abouts[0] | {
        "name": " + ".join(names),
        "parts": names,
        "gain": {
            machine if len(parts) == 1 else f"{about['name']}: {machine}": gain
            for about in abouts
            for machine, gain in about["gain"].items()
        },
        "warnings": list(dict.fromkeys(text for about in abouts for text in about["warnings"])),
        "plots": sum(about["plots"] for about in abouts),
        "records_used": sum(about["records_used"] for about in abouts),
        "left_out": dict(left_out),
    }


def _history(
    parts: list[TrialPart], plots: Plots | None, responses: list[Response]
) -> Entry | None:
    """Return the years used, and the intervals' median width over their width without them."""
    years = sorted({year for part in parts for year in part.history_years})
    if not years or plots is None or all(len(each.estimated) == 1 for each in responses):
        return None
    unaided = plots._replace(expected_kg_ha=np.zeros(len(plots.rows)))
    widths, unaided_widths = (
        np.concatenate([np.ptp(gls.interval(each.draws_kg_ha), axis=0) for each in own])
        for own in (responses, estimate(unaided, [each.factor for each in responses]))
    )
    is_effect = unaided_widths > 0
    return {"years": years, "width_ratio": np.median(widths[is_effect] / unaided_widths[is_effect])}
