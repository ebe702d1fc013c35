"""One field's records as arrays: what the corrections start from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Floats, Indices

COLUMNS = (
    *("time_s", "interval_s", "distance_m", "speed_m_s", "width_m", "flow_kg_s", "moisture_pct"),
    *("header_down", "pass_number", "sequence", "fix_quality", "day", "treatment", "driven"),
)
"""The optional columns that the corrections can use, named as in `Record`. `day` counts days, for
a log with dates but no times, and `treatment` numbers a trial's treatments. `driven`
ranks the records in the order driven, where that is known better than their times tell."""


@dataclass(frozen=True)
class Log:
    """Records in any order, from any number of machines. Positions are in one UTM zone."""

    x_m: Floats
    y_m: Floats
    yield_kg_ha: Floats
    machine: Indices
    """Each record's index into `machine_names`."""
    machine_names: Sequence[str]
    columns: Mapping[str, Floats] = field(default_factory=dict)
    """The optional columns, by their names in `COLUMNS`, with NaN for a missing value."""
    crop: str | None = None
    coarse: bool = False
    """Whether the positions are rounded too far to show the passes."""

    def __len__(self) -> int:
        return len(self.x_m)

    def __getitem__(self, name: str) -> Floats:
        """Return one of `COLUMNS`, read-only. It is all NaN if the log lacks it."""
        return self.columns.get(name, np.broadcast_to(np.nan, len(self)))
