"""What the stream says about a record."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

from ..reasons import Reason

Stage = Literal["live", "settled"]
LOCAL_LOW, LOCAL_HIGH = Reason.LOCAL_LOW.label, Reason.LOCAL_HIGH.label


class Verdict(NamedTuple):
    record: int
    stage: Stage
    flag: str | None
    """`local_low`, `local_high`, or why the record is no reading of the crop."""
    yield_kg_ha: float | None
    median: float | None = None
    """The median of the neighbours' yields. It and `iqr` are `None` if there are too few."""
    iqr: float | None = None

    @property
    def entered(self) -> bool:
        """Whether the record entered the buffer, as a reading of the crop."""
        return self.flag in (None, LOCAL_LOW, LOCAL_HIGH)

    def json_line(self) -> str:
        record, stage, flag, yield_kg_ha, median, iqr = self
        logged = "null" if yield_kg_ha is None or not math.isfinite(yield_kg_ha) else yield_kg_ha
        middle, end = _line_parts(stage, flag, median, iqr)
        return f'{{"record": {record}{middle}{logged}{end}'


@lru_cache(maxsize=8)  # A disc's quartiles serve several records in a row.
def _line_parts(
    stage: Stage, flag: str | None, median: float | None, iqr: float | None
) -> tuple[str, str]:
    quoted = f'"{flag}"' if flag else "null"
    spread = 'null, "iqr": null' if median is None else f'{median:.1f}, "iqr": {iqr:.1f}'
    return f', "stage": "{stage}", "flag": {quoted}, "yield_kg_ha": ', f', "median": {spread}}}\n'
