"""Read one column of a design as a factor: its treatments, and which of them is the control."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...stream.arrays import Floats, Indices
from ...stream.errors import InputError, LimitError, SettingsError
from ...stream.inputs.columns.cells import decimal_mark, is_blank, number, or_nan
from ...stream.words import squeezed, words
from .rates import MAX_TARGETS, close_rates_joined, target_rates

Treatment = str | int | float

MAX_TREATMENTS = 50
"""The most treatments of one factor. A column with more different values names the plots."""
RATE_NAME = re.compile(r"rate|dos[ei]|appl(?:ie)?d|rtapd")
VARIETY_NAME = re.compile(r"variet|variedad|hybrid|cultivar")
_CONTROL_TOLERANCE = 0.05
"""How far `--control` may be from the rate really applied, as a share of the range of rates."""

_CHECK = {"control", "check", "ctrl", "testigo", "testemunha", "temoin", "kontrolle"}
_UNTREATED = {"untreated", "utc", "none", "nil", "no", "unbehandelt"}
_USUAL_PRACTICE = {"standard", "std", "farm", "farmer", "grower", "conventional"}
_FILLER = {"strip", "plot", "treatment", "rate", "practice", "s", "the"}
_NO_INPUT = _UNTREATED | {"zero"}

_AMOUNT = re.compile(r"([^\W\d_][^\d]*?)??[\s_:=]*(\d(?:[\d.,' ]*\d)?|[.,]\d+) ?([^\W\d_]\D*|%)?")
_COUNTER = r"(?P<word>(?:rep(?:licat(?:e|ion))?|block|blk|strip|plot|r)[\s_#.-]*)?(?P<count>\d+)"
_WITH_REPLICATE = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<stem>.+?)[\s_#.,/(-]+{_COUNTER}\)?",
        rf"{_COUNTER}[\s_.,:/)-]+(?P<stem>.+)",
        r"(?P<stem>.*[^\W\d_])(?P<word>)(?P<count>\d)",
        r"(?P<stem>.+?)[\s_(-]+(?P<word>)(?P<count>[a-h])\)?",
    )
)
"""The ways to write a replicate into a name: `Check_1`, `Rep 1 Check`, `Check1` and `Check A`."""


class Factor(NamedTuple):
    name: str
    values: list[Treatment]
    """The treatments, in rising order."""
    control: int
    """The index of the control in `values`."""
    is_rate: bool
    unit: str = ""
    """The unit that the design writes after each rate, if any."""
    has_targets: bool = True
    """False for a measured rate that was cut into classes, each of which spans many rates."""

    def label(self, value: Treatment) -> str:
        return value if isinstance(value, str) else f"{value:,g} {self.unit}".strip()


def read_factor(
    name: str, column: pd.Series, points_m: Floats | None
) -> tuple[Indices, Factor, list[str]]:
    """Return each row's index among the treatments (-1 if blank), the factor, and any warnings.

    `points_m` holds the rows' positions if they are the readings of a log, and not plots.
    """
    cell, texts = _distinct_texts(column)
    warnings = []
    amounts = _amounts(name, texts)
    if amounts is None and (stems := _without_replicates(texts, cell, points_m is not None)):
        text, stem = next(pair for pair in zip(texts, stems, strict=True) if pair[0] != pair[1])
        warnings.append(f"Names such as {text!r} were read as replicates of {stem!r}.")
        texts, amounts = stems, _amounts(name, stems)
    if amounts is None:
        code, factor = _named_factor(name, texts)
        code = code[cell]
    else:
        code, factor = _numeric_factor(name, amounts[0][cell], amounts[1], points_m)
    if not factor.has_targets:
        warnings.append(
            f"The rates in {name} show no distinct targets, so they were cut into equal "
            "classes. If they follow the ground or the driving, so do their effects: give "
            "the planned plots as the design if there are any."
        )
    if len(factor.values) < 2:
        raise InputError(f"the design's column {name} holds only one treatment or none")
    if len(factor.values) > MAX_TREATMENTS:
        raise LimitError(
            f"the design's column {name} has over {MAX_TREATMENTS} different treatments"
        )
    return code, factor, warnings


def _distinct_texts(column: pd.Series) -> tuple[Indices, list[str]]:
    """Return each row's index into the distinct cells, and those as text. A blank cell is ""."""
    cell, cells = pd.factorize(column.astype(object).where(column.notna(), ""))
    texts = [" ".join(str(each).split()) for each in cells]
    # "None" and "nil" are blank in a yield log, but in a trial they name the control.
    return cell, ["" if is_blank(t) and t.lower() not in _UNTREATED else t for t in texts]


def _amounts(name: str, texts: list[str]) -> tuple[Floats, str] | None:
    """Read texts such as `1,125`, `50 kg` or `N50` as numbers, with the unit that they share.

    Returns `None` if they are names. Among numbers, `untreated` is zero.
    """
    plain = pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy(np.float64)
    if (~np.isnan(plain) | (np.array(texts) == "")).all():
        return np.where(np.isinf(plain), np.nan, plain), ""
    parts = {}
    for text in filter(None, texts):
        if found := _AMOUNT.fullmatch(text):
            parts[text] = [part or "" for part in found.groups()]
        elif not (own := set(words(text))) & _NO_INPUT or own - _NO_INPUT - _CHECK - _FILLER:
            return None
    if not parts or VARIETY_NAME.search(squeezed(name)):
        return None
    before, digits, after = zip(*parts.values(), strict=True)
    marks = Counter(map(decimal_mark, digits))
    decimal = "," if marks[","] > marks["."] else "."
    numbers = {text: or_nan(lambda x: number(x, decimal), own[1]) for text, own in parts.items()}
    prefixes = {squeezed(text) for text in before} - {""}
    units = {re.sub(r"s?(per)?(ha|ac|acre)?$", "", squeezed(text)) for text in after} - {""}
    if len(prefixes) > 1 or len(units) > 1 or np.isnan(list(numbers.values())).any():
        return None
    if prefixes and not units:
        # "N50" is a rate, but "N1" is a level's code and "P1197" a variety.
        distinct = np.unique(list(numbers.values()))
        is_likely = prefixes == {"n"} or RATE_NAME.search(squeezed(name)) or 0 in distinct
        if _is_numbering(distinct) or not is_likely:
            return None
    amounts = [numbers.get(text, 0.0) if text else np.nan for text in texts]
    return np.array(amounts), max(after, key=len)


def _without_replicates(texts: list[str], cell: Indices, is_log: bool) -> list[str] | None:
    """Return the names without their replicates, or `None` if they do not carry any.

    Numbers are replicates where two names or more come in series that count from one, unless the
    numbered names are themselves repeated over the plots, as treatments A1, A2, B1 and B2 would be.
    """
    names = {text.casefold() for text in texts if text}
    is_repeated = not is_log and 2 * len(names) <= (np.array(texts) != "")[cell].sum()
    for pattern in _WITH_REPLICATE:
        found = {text: m for text in texts if (m := pattern.fullmatch(text)) and _is_counter(m)}
        stems = [found[text]["stem"] if text in found else text for text in texts]
        pairs = {(s.casefold(), t.casefold()) for s, t in zip(stems, texts, strict=True) if t}
        series = sorted(Counter(stem for stem, _ in pairs).values(), reverse=True)
        is_marked = all(match["word"] for match in found.values())
        counts = {match["count"].lower().lstrip("0") for match in found.values()}
        is_series = not is_repeated and counts & {"1", "2", "a", "101"}
        if len(series) > 1 and series[1] > 1 and (is_marked or is_series):
            return stems
    return None


def _is_counter(match: re.Match[str]) -> bool:
    """Tell a replicate (1 to 24, or a plot number such as 203) from a rate or a product's code."""
    return bool(match["word"] or re.fullmatch(r"\D|0?[1-9]|1\d|2[0-4]|[1-9]0[1-9]", match["count"]))


def _named_factor(name: str, texts: list[str]) -> tuple[Indices, Factor]:
    spelled = {text.casefold(): text for text in reversed(texts) if text}
    keys = sorted(spelled, key=lambda key: re.sub(r"\d+", lambda run: run[0].zfill(12), key))
    index = {key: at for at, key in enumerate(keys)}
    values: list[Treatment] = [spelled[key] for key in keys]
    control = min(range(len(keys)), key=lambda at: _control_rank(keys[at]), default=0)
    code = np.array([index.get(text.casefold(), -1) for text in texts])
    return code, Factor(name, values, control, is_rate=False)


def _control_rank(name: str) -> int:
    """Rank how plainly a name says that it is the control, from 0 for the plainest."""
    in_order = words(name)
    own = set(in_order) - _FILLER
    in_brackets = set(words(" ".join(re.findall(r"\(.*?\)", name))))
    tests = (
        own & _CHECK and own <= _CHECK | _UNTREATED | _USUAL_PRACTICE,
        own and own <= _UNTREATED,
        # "Weed control" is a treatment, but "Alto (control)" and "Alto check" are not.
        own & {"check", "untreated", "utc"} or {*in_order[:1], *in_brackets} & _CHECK,
        re.match(r"(no|without|sin|sem|sans|ohne)[\s_]+(?!till)[^\W\d]", name),
        own and own <= _USUAL_PRACTICE,
    )
    return next((rank for rank, holds in enumerate(tests) if holds), len(tests))


def _is_numbering(distinct: Floats) -> bool:
    return distinct[:1].tolist() in ([0], [1]) and bool((np.diff(distinct) == 1).all())


def _numeric_factor(
    name: str, amounts: Floats, unit: str, points_m: Floats | None
) -> tuple[Indices, Factor]:
    known = amounts[np.isfinite(amounts)]
    distinct, has_targets = np.unique(known), True
    is_called_rate = bool(unit or RATE_NAME.search(squeezed(name)))
    is_rate = is_called_rate or not (_is_numbering(distinct) or VARIETY_NAME.search(squeezed(name)))
    if is_rate:
        # Planned rates are repeated exactly, and measured ones seldom are.
        is_measured = 2 * len(distinct) > len(known)
        if is_measured and (joined := close_rates_joined(amounts)) is not None:
            amounts = joined
        elif len(distinct) > MAX_TARGETS and (
            is_measured or is_called_rate or points_m is not None or (distinct % 1).any()
        ):
            amounts, has_targets = target_rates(amounts, points_m)
    code, found = pd.factorize(amounts, sort=True)
    values: list[Treatment] = [int(x) if x.is_integer() else float(f"{x:.6g}") for x in found]
    return code, Factor(name, values, 0, is_rate, unit, has_targets)


def with_controls(factors: list[Factor], controls: Sequence[Treatment]) -> list[Factor]:
    """Apply the user's controls, each given as `VALUE` or `FACTOR=VALUE`."""
    for control in map(str, controls):
        name, _, value = control.rpartition("=")
        meant = [n for n, factor in enumerate(factors) if squeezed(factor.name) == squeezed(name)]
        places = {
            n: place
            for n in meant or range(len(factors))
            if (place := index_of(factors[n], value if meant else control)) is not None
        }
        if not places:
            known = "; ".join(f"{f.name} has {', '.join(map(str, f.values))}" for f in factors)
            raise SettingsError(f"--control: no treatment is {control!r}: {known}")
        factors = [f._replace(control=places.get(n, f.control)) for n, f in enumerate(factors)]
    return factors


def index_of(factor: Factor, text: str) -> int | None:
    """Find the treatment that the user typed: a name in any case, or the nearest rate."""
    text = " ".join(text.split())
    if isinstance(factor.values[0], str):
        names = [str(value).casefold() for value in factor.values]
        return names.index(text.casefold()) if text.casefold() in names else None
    found = _AMOUNT.fullmatch(text)
    digits = found[2] if found else "0" if text.lower() in _NO_INPUT else text
    typed = [or_nan(lambda x, mark=mark: number(x, mark), digits) for mark in ".,"]
    misses = np.abs(np.subtract.outer(factor.values, typed)).min(axis=1)
    tolerance = _CONTROL_TOLERANCE * np.ptp(factor.values) if factor.is_rate else 0
    return int(misses.argmin()) if misses.min() <= tolerance else None
