"""Chooses among a table's yield columns, and finds how the monitor derived it from the wet mass."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...crops import CROPS, POUND_KG, Crop
from .names import Match
from .sample import ENOUGH_ROWS, ColumnSample
from .table import typical
from .unit_choice import ask, gives
from .units import UNITS, US, Unit, is_possible

_STANDARDS_PCT = (15.0, 13.5, 13.0, 14.5, 14.0, 15.5, 16.0, 12.5, 10.0, 9.0, 8.5, 0.0)
"""The moistures that monitors dry to: John Deere's for corn, the trade's, and dry matter."""
_USUAL_UNITS = ("kg/ha", "t/ha", "dt/ha", "sc/ha", "kg/m2", "lb/ac", "cwt/ac", "ton/ac")
_POSSIBLE_BUSHEL_KG = (10 * POUND_KG, 110 * POUND_KG)
"""Bushels range from grass seed's to the hundredweight that some monitors use for popcorn."""


class _Candidate(NamedTuple):
    """What the rules know of one yield column."""

    in_wanted_unit: bool
    has_stated_unit: bool
    """The source states one unit, and the column has values and the best column's basis."""
    is_mass: bool


_YIELD_RULES: tuple[Callable[[_Candidate], bool], ...] = (
    lambda column: column.in_wanted_unit,
    lambda column: column.has_stated_unit and column.is_mass,
    lambda column: column.has_stated_unit,
    lambda column: True,
)
"""The first rule that any column meets decides. Among those columns, the best name wins."""


def choose_yield(
    yields: Sequence[ColumnSample], wanted: Sequence[Unit], moisture_pct: Floats
) -> ColumnSample:
    """Return the column to read. `yields` come best name first; `wanted` is the user's unit."""
    alike = [sample for sample in yields if sample.match.basis == yields[0].match.basis]
    stated = {s.match for s in alike if s.match.stated and s.match.unit and typical(s.values) > 0}

    def facts(match: Match) -> _Candidate:
        is_mass = not any(unit.volume for unit in match.units)
        return _Candidate(bool({*wanted} & {*match.units}), match in stated, is_mass)

    best = next(sample for rule in _YIELD_RULES for sample in yields if rule(facts(sample.match)))
    _refuse_rivals(best, yields)
    return _in_final_unit(_dried_twin(best, alike, moisture_pct) or best, wanted)


def _refuse_rivals(best: ColumnSample, yields: Sequence[ColumnSample]) -> None:
    """Ask which is meant, if columns with equally good names differ, as those of two years do."""
    rivals = {
        sample.match.name: median
        for sample in yields
        if (sample.match.rank, sample.match.units) == (best.match.rank, best.match.units)
        and (median := typical(sample.values)) > 0
    }
    if len(set(rivals.values())) > 1:
        answers = (f'--yield-column "{name}" (median {m:,.6g})' for name, m in rivals.items())
        raise ask("it has several yields", answers)


def _dried_twin(
    best: ColumnSample, alike: Sequence[ColumnSample], moisture_pct: Floats
) -> ColumnSample | None:
    """Return the column that is `best` dried, where the names do not tell wet from dry."""
    for twin in alike if best.match.basis == "as-logged" else ():
        fit = fit_conversion(twin.values, Mass(best.values), moisture_pct, None, volume=False)
        if fit and fit.dried_to_pct is not None and twin.match.units == best.match.units:
            return twin
    return None


def _in_final_unit(best: ColumnSample, wanted: Sequence[Unit]) -> ColumnSample:
    """A stated unit beats the user's, unless no harvest gives such numbers in it."""
    match, median = best.match, typical(best.values)
    is_trusted = match.forced or match.name in ("yield_kg_ha", "raw_kg_ha")
    is_trusted |= (best.values > 0).sum() < ENOUGH_ROWS
    fits = any(unit.per_record or is_possible("yield", median, unit) for unit in match.units)
    if match.stated and (is_trusted or fits):
        return best.in_units([unit for unit in wanted if unit in match.units])
    if wanted or not match.stated:
        return best.in_units(wanted)
    name, usual = match.units[0].name, (u for u in UNITS["yield"] if u.name in _USUAL_UNITS)
    possible = (unit for unit in usual if is_possible("yield", median, unit))
    answers = [f"--yield-unit {unit.name}{gives(median * unit.factor)}" for unit in possible]
    question = f"{match.name!r} has a median of {median:,.6g}, which is no yield in {name}"
    raise ask(question, [*answers, f"--yield-unit {name} reads it all the same"])


def system_of_twins(yields: Sequence[ColumnSample]) -> str | None:
    """Return `US` if a mass is 24 to 100 times the volume beside it, as pounds are to bushels."""
    masses = [s.values for s in yields if not any(unit.volume for unit in s.match.units)]
    volumes = [s.values for s in yields if all(unit.volume for unit in s.match.units)]
    return US if masses and volumes and 24 < typical(masses[0] / volumes[0]) < 105 else None


class Mass(NamedTuple):
    kg_ha: Floats
    basis: str = "wet"
    from_flow: bool = False


class Conversion(NamedTuple):
    bushel_kg: float
    """The bushel's mass, which is 1 for a column of masses."""
    dried_to_pct: float | None


def fit_conversion(
    logged: Floats, mass: Mass, moisture_pct: Floats, crop: Crop | None, volume: bool
) -> Conversion | None:
    """Return the bushel and the drying that turn a mass into the logged yield, row for row.

    logged = mass x (100 - moisture) / (100 - standard) / bushel, where many monitors cap the drying
    factor at 1. `logged` is in kg/ha, or in bushels/ha for a `volume`. A mass column can show any
    bushel. A mass from flow can only show a known one, since the yield may have been recalibrated.
    """
    ratio = mass.kg_ha / logged
    rows = np.flatnonzero(np.isfinite(ratio) & (ratio > 0))
    if len(rows) < 5:
        return None
    rows = rows[:: 1 + len(rows) // 500]
    crops = [crop, *CROPS.values()] if crop else [*CROPS.values()]
    own_pct = [crop.standard_moisture_pct] if crop and crop.standard_moisture_pct else []
    ratios: list[tuple[float | None, Floats]] = [(None, ratio[rows])]
    for standard in dict.fromkeys([*own_pct, *_STANDARDS_PCT]):
        drying = np.nan_to_num((100 - moisture_pct[rows]) / (100 - standard), nan=1.0)
        ratios += [(standard, ratio[rows] * factor) for factor in (np.minimum(drying, 1), drying)]
    bushels = [*dict.fromkeys(c.bushel_kg for c in crops if c.bushel_kg)] if volume else [1.0]
    is_free = volume and not mass.from_flow
    bushels = bushels[:1] if is_free and crop and crop.bushel_kg else bushels
    fits = [(bushel_kg, *each) for bushel_kg in bushels for each in ratios]
    if is_free and _POSSIBLE_BUSHEL_KG[0] < typical(ratio) < _POSSIBLE_BUSHEL_KG[1]:
        fits += [(typical(dried), standard, dried) for standard, dried in ratios]
    best, to_beat = None, 0.03 if is_free else 0.008
    for bushel_kg, standard, dried in fits:
        # The mean relative error, with outliers capped. Likelier fits come first, and stand unless
        # a later one halves it.
        error = float(np.minimum(np.abs(np.log(np.abs(dried) / bushel_kg)), 0.05).mean())
        if error + (0 if bushel_kg in bushels else 2e-4) < to_beat:
            best, to_beat = Conversion(bushel_kg, standard), error / 2 - 1e-5
    if best or not (volume and crop and crop.bushel_kg):
        return best
    # Too noisy to match row for row. It can still show a monitor left on wheat's or corn's bushel.
    other_kg = min((60 * POUND_KG, 56 * POUND_KG), key=lambda kg: abs(typical(ratio) - kg))
    medians = np.array([typical(dried) for _, dried in ratios[:3]])
    bias, other_bias = (np.abs(np.log(medians / kg)).min() for kg in (crop.bushel_kg, other_kg))
    return Conversion(other_kg, None) if bias > 0.1 and other_bias < 0.02 else None
