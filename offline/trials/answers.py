"""Put a trial's findings into sentences, for the terminal and the page alike."""

from collections.abc import Sequence
from typing import NamedTuple

from ..outputs.reports.wording import in_units
from ..outputs.units import Shown, Units
from .analysis import Findings
from .effects import Entry
from .factors import Factor, Treatment


class _Naming(NamedTuple):
    factor: Factor
    is_alone: bool
    """Whether it is the trial's only factor."""

    def __call__(self, *values: Treatment, last: str = "and") -> str:
        """Name treatments. A number means little without its factor's name or a unit."""
        text = self.series(values, last)
        return (
            text if self.is_alone and self._speak_for_themselves else f"{self.factor.name} {text}"
        )

    def series(self, values: Sequence[Treatment], last: str) -> str:
        *others, final = map(self.factor.label, values)
        return f"{', '.join(others)} {last} {final}" if others else final

    @property
    def control(self) -> str:
        """The control's name. "More than 0" would read as an amount."""
        label = self.factor.label(self.factor.values[self.factor.control])
        return label if self._speak_for_themselves else f"the control {self.kind} of {label}"

    @property
    def _speak_for_themselves(self) -> bool:
        return isinstance(self.factor.values[0], str) or bool(self.factor.unit)

    @property
    def kind(self) -> str:
        return "rate" if self.factor.is_rate else "treatment"


def headlines(findings: Findings, factors: list[Factor], units: Units) -> list[str]:
    """Say of each factor, in two sentences, whether it paid and whether that is settled."""
    lines = []
    for factor in factors:
        own, name = findings.of(factor), _Naming(factor, len(factors) == 1)
        if own.profits:
            lines.append(_on_profit(own, name, units))
        elif own.effects:
            lines.append(_on_yield(own.effects, name, units.yields))
        else:
            treatments = name(*(entry["treatment"] for entry in own.not_estimated), last="or")
            why = in_units(own.not_estimated[0]["why"], units)
            lines.append(f"This trial cannot tell whether {treatments} paid. {why}")
    return lines


def per_area(units: Units) -> Shown:
    """Return the unit of money on an area. The currency is that of the user's prices."""
    return Shown(f"per {units.area.name}", 1 / units.area.size, 0 if units.area.size == 1 else 2)


def _on_profit(own: Findings, name: _Naming, units: Units) -> str:
    verdict, money = own.profits[0], per_area(units)
    best, control, rivals = verdict["best"], verdict["control"], verdict["rivals"]
    tried = [entry for entry in verdict["treatments"] if entry["treatment"] != control]
    top = max(tried, key=lambda entry: entry["profit_per_ha"])
    amount, versus = money.text(abs(top["profit_per_ha"])), name.control
    interval = _interval(top["low_per_ha"], top["high_per_ha"], money)
    if best != control:
        paid = "paid" if top["low_per_ha"] > 0 else "may have paid"
        paid += " best" if len(tried) > 1 else ""
        first = f"{name(best)} {paid}: it earned {amount} more than {versus} ({interval})."
    elif len(tried) == 1:
        paid = "did not pay" if top["high_per_ha"] < 0 else "seems not to have paid"
        first = (
            f"{name(top['treatment'])} {paid}: it earned {amount} less than {versus} ({interval})."
        )
    else:
        first = (
            f"No other {name.kind} paid better than {name(control)}: the nearest, "
            f"{name.factor.label(top['treatment'])}, earned {amount} less ({interval})."
        )
    if verdict["settled"]:
        second = "That is settled"
    else:
        subject = f"The best {name.kind}" if len(tried) > 1 else "That"
        others = name.series(rivals, "or")
        second = f"{subject} is not settled: {others} may really pay more"
    return f"{first} {second}{_beyond(best, own, name.factor)}."


def _beyond(best: Treatment, own: Findings, factor: Factor) -> str:
    """Add what is known past the best rate, if it is the highest or lowest with an effect."""
    compared = [entry["treatment"] for entry in own.profits[0]["treatments"]]
    if not factor.is_rate or best not in (compared[0], compared[-1]) or best == 0:
        return ""
    at, is_top = factor.values.index(best), best == compared[-1]
    side = "higher" if is_top else "lower"
    if at != (len(factor.values) - 1 if is_top else 0):
        return f"; a {side} rate was tried, but could not be compared"
    # A class of measured rates holds higher and lower ones than its name.
    return f"; no {side} rate was tried" if factor.has_targets else ""


def _on_yield(effects: list[Entry], name: _Naming, unit: Shown) -> str:
    control = name.control
    gains = [effect for effect in effects if effect["low_kg_ha"] > 0]
    if clear := gains or [effect for effect in effects if effect["high_kg_ha"] < 0]:
        top = max(clear, key=lambda effect: (effect["settled"], abs(effect["effect_kg_ha"])))
        first = (
            f"{name(top['treatment'])} yielded {unit.text(abs(top['effect_kg_ha']))} "
            f"{'more' if gains else 'less'} than {control} "
            f"({_interval(top['low_kg_ha'], top['high_kg_ha'], unit)})."
        )
        if not top["settled"]:
            return f"{first} That is not settled: in {len(effects)} tests it may be chance."
        if gains:
            return f"{first} That gain is settled; give the prices to see whether it paid."
        return f"{first} That loss is settled."
    least = unit.text(max(effect["detectable_kg_ha"] for effect in effects))
    treatments = name(*(effect["treatment"] for effect in effects))
    return (
        f"{treatments} made no clear difference to the yield, against {control}. Whether it paid "
        f"is not settled: this layout may miss an effect below {least}."
    )


def history_sentence(history: Entry) -> str:
    years, narrower = history["years"], 1 - history["width_ratio"]
    span = f"of {years[0]}" if len(years) == 1 else f"from {years[0]} to {years[-1]}"
    subject = f"The harvest {span}" if len(years) == 1 else f"{len(years)} harvests {span}"
    if abs(narrower) < 0.005:
        return f"{subject} made no difference to the intervals."
    change = "narrower" if narrower > 0 else "wider"
    return f"{subject} made the intervals {abs(narrower):.0%} {change}."


def reasons(not_estimated: Sequence[Entry], units: Units) -> list[str]:
    """Say which comparisons have no answer, and why. Those with one reason share a sentence."""
    alike: dict[tuple[str, str, str], list[str]] = {}
    for entry in not_estimated:
        key = entry["factor"], str(entry["control"]), entry["why"]
        alike.setdefault(key, []).append(str(entry["treatment"]))
    return [
        f"{factor} {', '.join(treatments)} against {control}: no answer. {in_units(why, units)}"
        for (factor, control, why), treatments in alike.items()
    ]


def details(findings: Findings, units: Units) -> list[str]:
    """Give the terminal a line for each effect, and the plain means where there is no verdict."""
    unit, money = units.yields, per_area(units)
    profit = {(p["factor"], e["treatment"]): e for p in findings.profits for e in p["treatments"]}
    lines = []
    for effect in findings.effects:
        size, low, high = (effect[f"{key}_kg_ha"] for key in ("effect", "low", "high"))
        kind = "a clear gain" if low > 0 else "a clear loss" if high < 0 else "no clear difference"
        share = f" ({size / effect['control_kg_ha']:+z.1%})" if effect["control_kg_ha"] > 0 else ""
        line = (
            f"{effect['factor']} {effect['treatment']} against {effect['control']}: {kind}, "
            f"{_signed(size, unit)} {unit.name}{share}, {_interval(low, high, unit)}"
        )
        if own := profit.get((effect["factor"], effect["treatment"])):
            amount, low, high = (
                _signed(own[f"{k}_per_ha"], money) for k in ("profit", "low", "high")
            )
            line += f"; profit {amount} {money.name}, {low} to {high}"
        lines.append(f"{line}.")
    answered = {effect["factor"] for effect in findings.effects}
    lines += reasons([e for e in findings.not_estimated if e["factor"] in answered], units)
    for factor in dict.fromkeys(entry["factor"] for entry in findings.not_estimated):
        means = (mean for mean in findings.means if mean["factor"] == factor)
        if texts := [f"{mean['treatment']}: {unit.text(mean['mean_kg_ha'])}" for mean in means]:
            lines.append(f"Plain means by {factor}, which include the ground: {'; '.join(texts)}.")
    return lines


def _signed(metric: float, unit: Shown) -> str:
    return f"{unit(metric):+z,.{unit.digits}f}"


def _interval(low: float, high: float, unit: Shown) -> str:
    return f"95% interval {_signed(low, unit)} to {_signed(high, unit)}"
