"""What a field's records tell of it. Only the tracker changes this."""

from dataclasses import dataclass, field
from typing import Any

from ...fields.areas import SMALL_FIELD_RECORDS
from ...fields.naming import NameOrigin

_LISTED_CELLS = 3
"""On fewer cells than this, the machine has only stood."""


@dataclass(eq=False)
class BoxField:
    """One harvest of one piece of ground. All values are plain JSON."""

    id: int
    lon: float
    lat: float
    """Where it was begun."""
    source: str = ""
    bounds_m: list[float] = field(default_factory=lambda: [0.0] * 4)
    """West, south, east and north of that place, around the ground that was cut."""
    name: str = ""
    """It is empty if no record names the field."""
    origin: int = NameOrigin.FILE
    crop: str = ""
    cut: str = ""
    day: float | None = None
    """When it was last cut, or once it is left, its middle day. Counts days since 1970."""
    year: int | None = None
    ground: list[Any] | None = None
    """The values of its `Ground`, once the field rules have been asked."""
    is_harvest: bool | None = None
    """Whether the field rules, once asked, take it for a field and not for road or strays."""
    is_past: bool = False
    """Its ground has since been harvested again, with no date to show it."""
    cutting: dict[str, int] = field(default_factory=dict)
    """The readings of the crop, counted by their moisture basis."""
    cells: int = 0
    records: int = 0
    visited: int = 0
    """How many readings there had been in all fields when it was last cut."""
    width_m: float | None = None
    """The widest header that was logged."""

    @property
    def readings(self) -> int:
        return sum(self.cutting.values())

    @property
    def span_m(self) -> float:
        """Its width and its length together."""
        west, south, east, north = self.bounds_m
        return east - west + north - south

    @property
    def is_listed(self) -> bool:
        if self.is_harvest is None:
            return self.readings >= SMALL_FIELD_RECORDS and self.cells >= _LISTED_CELLS
        return self.is_harvest

    @property
    def basis(self) -> str:
        return max(self.cutting, key=self.cutting.__getitem__, default="as-logged")
