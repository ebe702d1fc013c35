"""Estimate each treatment's effect against the control, or say why the layout cannot show it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...stream.arrays import Floats, Indices
from ...stream.errors import LimitError
from ...stream.fields.groups import numbered, rows_by
from . import gls
from .factors import Factor
from .plots import Plots

MAX_PLOTS = 2500
POWER = 0.8
"""The least detectable effect is the one that would be found in this share of trials."""
MAX_INFLATION = 10.0
"""An effect whose variance another term multiplies by more than this is confounded with it."""

Entry = dict[str, Any]
"""An object in `trial.json`."""


class Response(NamedTuple):
    """The effects of one factor's treatments on yield, against its control."""

    factor: Factor
    plots: Indices
    """The number of plots of each of the factor's values."""
    control_kg_ha: float
    estimated: list[int]
    """The indices of the values that have an effect, in rising order. The control is among them."""
    effect_kg_ha: Floats
    draws_kg_ha: Floats
    """Joint draws of the effects, with a column for each of `estimated`. The control's is zero."""
    degrees_of_freedom: int
    why_not: dict[int, str]
    """The reason why each other value has no effect, by its index."""

    def effects(self) -> list[Entry]:
        """Return an entry for each effect.

        The least detectable effect is (t₀.₉₇₅ + t₀.₈) standard errors. An effect is settled if it
        is clear even with the intervals widened to hold together, as in Dunnett's test.
        """
        if len(self.estimated) == 1:
            return []
        freedom, (low, high) = self.degrees_of_freedom, gls.interval(self.draws_kg_ha)
        for_power = 1 + stdtrit(freedom, POWER) / stdtrit(freedom, 0.975)
        half = np.where(high > low, (high - low) / 2, np.inf)
        widening = np.quantile((np.abs(self.draws_kg_ha - self.effect_kg_ha) / half).max(1), 0.95)
        is_settled = np.abs(low + high) / 2 > half * (widening if len(half) > 2 else 1)
        return [
            self._comparison(value)
            | {
                "effect_kg_ha": self.effect_kg_ha[at],
                "low_kg_ha": low[at],
                "high_kg_ha": high[at],
                "settled": bool(is_settled[at]),
                "detectable_kg_ha": for_power * (high[at] - low[at]) / 2,
                "control_kg_ha": self.control_kg_ha,
                "degrees_of_freedom": freedom,
            }
            for at, value in enumerate(self.estimated)
            if value != self.factor.control
        ]

    def not_estimated(self) -> list[Entry]:
        return [self._comparison(value) | {"why": why} for value, why in self.why_not.items()]

    def _comparison(self, value: int) -> Entry:
        factor = self.factor
        return {
            "factor": factor.name,
            "treatment": factor.values[value],
            "control": factor.values[factor.control],
            "plots": int(self.plots[value]),
            "control_plots": int(self.plots[factor.control]),
        }


def no_response(factor: Factor, why: str) -> Response:
    """Return the response of a factor that has no plots at all."""
    why_not = {value: why for value in range(len(factor.values)) if value != factor.control}
    plots = np.zeros(len(factor.values), np.intp)
    return Response(factor, plots, 0.0, [factor.control], np.zeros(1), np.zeros((1, 1)), 0, why_not)


def estimate(plots: Plots, factors: list[Factor]) -> list[Response]:
    """Fit the factors that share their plots together. All effects are taken to add up."""
    if len(plots.rows) > MAX_PLOTS:
        raise LimitError(
            f"the design has {len(plots.rows):,} plots here; the limit is {MAX_PLOTS:,}"
        )
    by_plots: dict[bytes, list[int]] = {}
    for number, whole in enumerate(plots.whole_plots.T):
        by_plots.setdefault(whole.tobytes(), []).append(number)
    found = {}
    for numbers in by_plots.values():
        found.update(zip(numbers, _fit_whole_plots(plots, factors, numbers), strict=True))
    return [found[number] for number in range(len(factors))]


def _fit_whole_plots(plots: Plots, factors: list[Factor], numbers: list[int]) -> Iterator[Response]:
    """Yield the responses of these factors, with each of their whole plots as one observation.

    A strip that another factor crosses six times is still one replicate, and not six. A term that
    varies mostly within the whole plots is estimated there, and costs them no degree of freedom.
    """
    whole = numbered(plots.whole_plots[:, numbers[0]])
    pieces = rows_by(whole)

    def means(values: Floats) -> Floats:
        return np.array([values[own].mean(axis=0) for own in pieces])

    groups = [np.eye(len(f.values))[own] for f, own in zip(factors, plots.values.T, strict=True)]
    groups += [plots.field_shares, plots.machine_shares, plots.sensor_shares]
    columns = np.hstack(groups)
    between = means(columns)
    within = columns - between[whole]
    is_within = within.var(axis=0) > between[whole].var(axis=0)
    slopes = np.linalg.lstsq(within, plots.yield_kg_ha, rcond=1e-6)[0] * is_within
    yield_kg_ha = means(plots.yield_kg_ha - (columns - columns.mean(axis=0)) @ slopes)
    terms = between * ~is_within
    *blocks, field, machine, day = np.hsplit(terms, np.cumsum([g.shape[1] for g in groups])[:-1])
    nuisances = {"the field": field, "the machine": machine, "the day of harvest": day}
    posterior = None
    if len(terms) > np.linalg.matrix_rank(terms):
        places_m = [np.concatenate([plots.places_m[at] for at in own]) for own in pieces]
        posterior = gls.fit(yield_kg_ha, terms, places_m, means(plots.expected_kg_ha))

    for number in numbers:
        factor, own = factors[number], blocks[number]
        others = np.hstack([own[:, :0], *(block for block in blocks if block is not own)])
        rivals = {"another factor": others} | nuisances
        patch = plots.patches[[each[0] for each in pieces], number]
        why_not = {}
        for value in (n for n in range(len(factor.values)) if n != factor.control):
            why = _why_not(own, value, factor.control, patch, rivals)
            if why or posterior is None:
                why_not[value] = why or "There are too few plots to tell an effect from chance."
        response = no_response(factor, "")._replace(plots=own.sum(0).astype(int), why_not=why_not)
        estimated = [value for value in range(len(factor.values)) if value not in why_not]
        if posterior is not None and len(estimated) > 1:
            start = sum(block.shape[1] for block in blocks[:number])
            chosen, control = start + np.array(estimated), [start + factor.control]
            response = response._replace(
                control_kg_ha=yield_kg_ha[own[:, factor.control] > 0].mean(),
                estimated=estimated,
                effect_kg_ha=posterior.mean[chosen] - posterior.mean[control],
                draws_kg_ha=posterior.draws[:, chosen] - posterior.draws[:, control],
                degrees_of_freedom=posterior.degrees_of_freedom,
            )
        yield response


def _why_not(
    own: Floats, value: int, control: int, patch: Indices, rivals: dict[str, Floats]
) -> str | None:
    """Say why a value cannot be compared with the control, or return `None` if it can.

    `own` has a column for each value of the factor, which marks its plots.
    """
    counts = own.sum(axis=0)
    for name, count in (("treatment", counts[value]), ("control", counts[control])):
        can_choose = name == "control" and (counts > 1).sum() > 1
        advice = " To compare the others, choose one of them with --control." * int(can_choose)
        if count == 0:
            return f"The {name} has no plot with usable records on this field.{advice}"
        if count == 1 and counts[[value, control]].max() > 1:
            return (
                f"The {name} has one plot and no replicate, so its effect cannot be told from "
                f"the ground under it. Repeat each treatment in at least three strips.{advice}"
            )
    if len(np.unique(patch[own[:, [value, control]].any(axis=1)])) < 3:
        return (
            "The treatment and the control each lie in one block, with no replicate, so the effect "
            "cannot be told from a difference in the ground. Repeat them in strips, "
            "in random order."
        )
    contrast = np.zeros(len(counts))
    contrast[[value, control]] = 1, -1
    terms, alone = own, gls.contrast_variance(own, contrast)
    for rival, columns in rivals.items():
        terms = np.hstack([terms, columns])
        if gls.contrast_variance(terms, contrast) > MAX_INFLATION * alone:
            return (
                f"The treatment is confounded with {rival}: the two change together, so this "
                "layout cannot tell their effects apart."
            )
    return None
