"""Finds the columns whose values show that they do not mean what their names mean elsewhere."""

from functools import partial

import numpy as np

from ...arrays import Floats
from ...record import Record
from .cells import label, number, or_nan, state
from .sample import ENOUGH_ROWS, ColumnSample
from .table import Texts, typical
from .units import find_units

_MOST_HEADER_STATES = 4
_MOST_NAMES = 25
"""The most loads or varieties that machines which log in turns can show in one sample of rows."""
_MOST_CUTS = 12
"""The most cuts in a season. Irrigated alfalfa in a desert is cut about once a month."""
_VAGUE = ("status", "header", "cabezal", "plataforma", "schneidwerk")
_TRUSTED_NAMES = {*Record._fields} - {"machine", "moisture_pct", "cut", "load", "variety"}


def drop_misnamed(found: dict[str, ColumnSample]) -> list[str]:
    """Drop misnamed columns from `found`, or read them as what they are. Returns notes."""
    grain, notes = found["yield" if "yield" in found else "flow"].values, []
    for quantity, sample in list(found.items()):
        match, values = sample.match, sample.values
        if match.forced or match.name in _TRUSTED_NAMES:
            continue
        if quantity in ("serial", "machine", "dataset"):
            # Some monitors log a counter there. One row cannot show that it is none.
            many = len(values.labels) > len(grain) / 5
            if many and (quantity == "serial" or len(grain) >= ENOUGH_ROWS):
                del found[quantity]
        elif quantity in ("load", "variety"):
            if "%" in match.name or _is_measured(values):  # Such as the engine's load.
                del found[quantity]
        elif quantity == "cut":
            is_switch = any(label(text) and or_nan(state, text) == 0 for text in values.labels)
            if is_switch or len(values.labels) > _MOST_CUTS:
                del found[quantity]
        elif quantity == "moisture" and (values > 0).sum() >= 5 and typical(values) < 1:
            if np.nanmax(values) <= 1:  # A spreadsheet shows 0.145 as 14.5%, under a heading of %.
                found[quantity] = sample.in_units(find_units(quantity, "fraction"))
        elif (grain > 0).sum() >= ENOUGH_ROWS and (why := _objection(sample, grain)):
            del found[quantity]
            if quantity == "interval" and "time" not in found:
                clock = match._replace(quantity="time", units=match.units[:1])
                found["time"] = sample._replace(match=clock)
            else:
                notes.append(f"{match.name!r} was left unread: {why}")
    return notes


def _is_measured(cells: Texts) -> bool:
    """Whether a column of names holds many numbers that change from row to row."""
    is_number = cells.numbers(partial(or_nan, partial(number, decimal=","))) >= 0
    changes = np.diff(cells.codes) != 0
    return len(cells.labels) > _MOST_NAMES and is_number.mean() > 0.5 and changes.mean() > 0.3


def _objection(sample: ColumnSample, grain: Floats) -> str | None:
    quantity, values = sample.match.quantity, sample.values
    if quantity in ("distance", "interval"):
        steps = np.diff(values)
        if np.mean(steps >= 0) > 0.95 and np.mean(steps > 0) > 0.5:
            return "it is a running total"
    if quantity in ("fix", "header"):
        off = (values if quantity == "fix" else values % 2) == 0
        off_share = off[grain > 0].mean()
        if off_share > 0.7:
            return "it is off while the grain flows"
        # Such as the header's height, or the receiver's status.
        counts = np.sort(np.unique(values[np.isfinite(values)], return_counts=True)[1])
        many_states = counts[:-_MOST_HEADER_STATES].sum() > 0.05 * counts.sum()
        same_crop = off_share > 0.2 and typical(grain[off]) > 0.95 * typical(grain[~off])
        is_vague = sample.match.name.lower() in _VAGUE
        if quantity == "header" and (many_states or (same_crop and is_vague)):
            return "it is no header switch"
    return None
