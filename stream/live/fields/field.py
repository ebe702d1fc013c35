"""What a field's records tell of it. Only the tracker changes this."""

from dataclasses import dataclass, field
from datetime import date, timedelta

LISTED_RECORDS = 30
"""With fewer readings of the crop, a place is taken for bad fixes and is not shown."""
LISTED_CELLS = 3
"""Nor is a place where the machine only stood."""


@dataclass
class Field:
    """One harvest of one piece of ground. All values are plain JSON."""

    id: int
    lon: float
    lat: float
    """Where it was begun."""
    bounds_m: list[float]
    """West, south, east and north of that place, around the ground that was cut."""
    source: str = ""
    name: str = ""
    crop: str = ""
    cut: str = ""
    days: list[float] = field(default_factory=list)
    """The first and the last, since 1970. Empty if no record had a date."""
    cutting: dict[str, int] = field(default_factory=dict)
    """The readings of the crop, counted by their moisture basis."""
    cells: int = 0
    records: int = 0
    visited: int = 0
    """How many readings there had been in all fields when it was last cut."""
    is_past: bool = False
    """Its ground has since been harvested again."""
    width_m: float | None = None
    """The widest header that was logged."""

    @property
    def readings(self) -> int:
        return sum(self.cutting.values())

    @property
    def is_listed(self) -> bool:
        return self.readings >= LISTED_RECORDS and self.cells >= LISTED_CELLS

    @property
    def basis(self) -> str:
        return max(self.cutting, key=self.cutting.__getitem__, default="as-logged")

    @property
    def year(self) -> int | None:
        return (date(1970, 1, 1) + timedelta(self.days[0])).year if self.days else None
