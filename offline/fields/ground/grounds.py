"""Name the grounds of finished maps, by the rule that named those of their records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....stream.arrays import Floats
from ....stream.fields.grounds import find_grounds
from ....stream.fields.lattice import FINE, sorted_cells
from ....stream.fields.naming import FoundField, NameOrigin, ground_names


class Harvested(NamedTuple):
    """One field of one year."""

    name: str
    year: int | None
    crop: str | None
    lon: Floats
    lat: Floats
    """Points that cover it no more than 20 m apart: its records, or the centres of its pixels."""
    name_is_provisional: bool = False
    """`name` is only that of a file, or of one year's part. It yields to the others' names."""


def name_grounds(harvests: Sequence[Harvested]) -> list[str]:
    """The name of each harvest's ground, which is shared by its years and by no other ground."""
    fields = [
        FoundField(
            name=each.name,
            origin=NameOrigin.FILE if each.name_is_provisional else NameOrigin.LOGGED,
            year=each.year,
            crop=each.crop,
            lon=float(np.median(each.lon)),
            lat=float(np.median(each.lat)),
        )
        for each in harvests
    ]
    cells = [sorted_cells(FINE.keys(each.lon, each.lat)) for each in harvests]
    return [str(name) for name in ground_names(fields, find_grounds(fields, cells))]
