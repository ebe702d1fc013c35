"""The days on which a field was harvested."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd

from ...stream.arrays import Flags, Floats
from ...stream.limits import DAY_S, EARLIEST_S, LATEST_S
from .field import Field

_LEAST_DAY_SHARE = 0.002
"""A day with a smaller share of the records is a glitch of the clock."""


def days_since_1970(dates: Iterable[str]) -> Floats:
    """NaN for a text that is no whole date, such as a bare year."""

    def days(text: str) -> float:
        try:
            return (date.fromisoformat(text) - date(1970, 1, 1)).days
        except ValueError:
            return np.nan

    return np.array([days(text) for text in dates], np.float64)


def harvest_dates(field: Field, among: Flags) -> tuple[date, date] | None:
    """The first and last day of the chosen records; `None` where the log tells no true date.

    Days follow the field's solar time, since in much of the world UTC's day ends in working hours.
    """
    time_s = (field.numbers("time_s") + field.numbers("lon") / 360 * DAY_S)[among]
    time_s = time_s[(time_s >= EARLIEST_S) & (time_s < LATEST_S)]
    days, counts = np.unique((time_s // DAY_S).astype("datetime64[D]"), return_counts=True)
    if not len(days) and "date" in field.records:
        codes, texts = pd.factorize(field.records["date"][among])
        days = days_since_1970(texts).astype("datetime64[D]")
        counts = np.bincount(codes[codes >= 0], minlength=len(days))
    worked = days[~np.isnat(days) & (counts >= _LEAST_DAY_SHARE * counts.sum())].tolist()
    if not worked:
        return None
    first, last = min(worked), max(worked)
    # A harvest in January may belong to the year before. Any other year shows a wrong clock.
    if field.year and not first.year - (first.month <= 3) <= field.year <= last.year:
        return None
    return first, last
