"""What the user may say about a source, for what it cannot tell itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import SettingsError
from ..limits import MAX_WIDTH_M, MIN_WIDTH_M, is_plausible_width

DATE_ORDERS = ("dmy", "mdy", "ymd")
FIRST_YEAR, LAST_YEAR = 1980, 2100


def check_width(width_m: float | None) -> None:
    if width_m is not None and not is_plausible_width(width_m):
        raise SettingsError(
            f"the width must be between {MIN_WIDTH_M} and {MAX_WIDTH_M:g} m: {width_m:g}"
        )


@dataclass(frozen=True)
class ReadOptions:
    """Says how to read logs. `crop`, `crs` and `yield_unit` give way to a source's own.

    So one set of options serves a folder of mixed files. `columns` overrules any source.
    """

    crop: str | None = None
    crs: str | None = None
    yield_column: str | None = None
    yield_unit: str | None = None
    standard_moisture_pct: float | None = None
    """What a yield computed from flow is dried to, in place of the crop's own standard."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Each quantity's column, as `NAME` or `NAME:UNIT`. An empty name leaves it unread."""
    header: tuple[str, ...] = ()
    """The column names, in order, of text that has no header line."""
    date_order: str | None = None
    """How to read 03/04/2024."""
    year: int | None = None
    """The harvest year. It overrules the sources' clocks, which may be wrong or missing."""
    bushel_lb: float | None = None
    """The monitor's weight of a bushel, for a volume that has no mass beside it."""
    width_m: float | None = None
    """The header's width, for a log of flow that has neither a width nor a yield."""

    def __post_init__(self) -> None:
        check_width(self.width_m)
        moisture = self.standard_moisture_pct
        if moisture is not None and not 0 <= moisture < 100:
            raise SettingsError(f"the standard moisture must be 0 to below 100 %, not {moisture}")
        if self.year is not None and not FIRST_YEAR <= self.year <= LAST_YEAR:
            raise SettingsError(f"the year must be {FIRST_YEAR} to {LAST_YEAR}, not {self.year}")
        if self.bushel_lb is not None and not 0 < self.bushel_lb <= 200:
            raise SettingsError(
                f"a bushel must weigh above 0 and up to 200 lb, not {self.bushel_lb}"
            )
        if self.date_order not in (None, *DATE_ORDERS):
            raise SettingsError(
                f"unknown date order {self.date_order!r}: choose from {', '.join(DATE_ORDERS)}"
            )
