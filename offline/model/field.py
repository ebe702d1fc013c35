"""One field's records on the ground: what cleaning, gridding and validation start from."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...stream.arrays import Floats, Indices, Reasons
from ...stream.reasons import Reason
from .harvest import numbers
from .polygons import LoggedPolygons

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry


@dataclass(frozen=True)
class Field:
    """One crop of one year on one piece of ground, from any number of sources and machines."""

    name: str
    records: pd.DataFrame
    """A harvest table, source by source in logged order, indexed from 0."""
    epsg: int
    """The field's UTM zone."""
    x_m: Floats
    y_m: Floats
    set_aside: Reasons
    """Why a record is listed here but takes no part: no position, a stray, the road..."""
    crop: str | None = None
    year: int | None = None
    basis: str = "as logged"
    """The moisture basis of every yield in the field, in words."""
    footprints: LoggedPolygons | None = None
    boundary: "BaseGeometry | None" = None
    """The user's polygon for this field, in metres, with its holes."""
    warnings: tuple[str, ...] = ()
    """What sorting the records into this field found worth telling the user."""
    ground: str | None = None
    """The name that every year of this piece of ground shares."""
    treatments: Indices | None = None
    """For a trial, each record's treatment as a number, or -1 for none. Sensors are levelled
    only where the same treatment adjoins."""
    part_of: str | None = None
    """For records whose moisture basis cannot be converted, the name of the field that has the
    rest: `Home` for `Home (wet)`."""

    def numbers(self, column: str) -> Floats:
        return numbers(self.records, column)

    @cached_property
    def raw_kg_ha(self) -> Floats:
        return self.numbers("yield_kg_ha")

    @cached_property
    def machines(self) -> tuple[Indices, list[str]]:
        """Each record's machine as a number, and their names, the first to start first.

        Sorting into fields has decided this. Without a name, a machine is called after its file.
        """
        named = self.records["source"].astype("category")
        if "machine" in self.records:
            machine = self.records["machine"]
            named = machine.astype(object).fillna(named) if machine.hasnans else machine
        numbers, names = pd.factorize(named)
        start_s = np.full(len(names), np.inf)
        if len(names) > 1:
            np.fmin.at(start_s, numbers, self.numbers("time_s"))
        order = np.argsort(start_s, kind="stable")
        return np.argsort(order)[numbers], [str(name) for name in names[order]]

    @cached_property
    def order(self) -> Indices:
        """The rows, machine by machine, in the order in which they were driven."""
        return np.lexsort((self.numbers("driven"), self.machines[0]))

    @cached_property
    def coarse_decimals(self) -> int | None:
        """The decimals that its degrees were cut to, if too few to tell its records apart."""
        on = self.set_aside == Reason.KEPT
        degrees = np.column_stack([self.numbers("lon")[on], self.numbers("lat")[on]])
        found, decimals = None, 4
        while decimals >= 0 and (np.abs(degrees - degrees.round(decimals)) < 1e-9).all():
            found, decimals = decimals, decimals - 1
        crowded = found is not None and len(np.unique(degrees, axis=0)) < 0.9 * len(degrees) - 50
        return found if crowded else None

    def unusable(self) -> Reasons:
        """The reasons that hold under every protocol, `raw` too, in a fresh array."""
        reasons = self.set_aside.copy()
        reasons[(reasons == Reason.KEPT) & ~np.isfinite(self.raw_kg_ha)] = Reason.NO_YIELD
        return reasons
