"""The polygons that a source logs for its records, in a field's metres."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...stream.arrays import Floats, batches
from ...stream.geo import METRES_PER_DEGREE, offsets_m
from .shapes import in_metres

_SLICE_RECORDS = 20_000


class LoggedPolygons:
    """The polygon of each record, or `None` for a point.

    A shapely polygon takes 400 bytes, four times its well-known binary, so they are made only when
    needed, a slice at a time.
    """

    def __init__(self, wkb_in_degrees: Any, epsg: int) -> None:
        self._wkb, self._epsg = pa.array(packed(wkb_in_degrees)), epsg

    @classmethod
    def of(cls, records: pd.DataFrame, epsg: int) -> "LoggedPolygons | None":
        return cls(records["footprint"].array, epsg) if "footprint" in records else None

    def shapes(self) -> np.ndarray:
        return np.concatenate([in_metres(shapes, self._epsg) for shapes in self._in_degrees()])

    @property
    def span_m(self) -> Floats:
        """The longer side of each polygon's bounding box, or NaN for a point."""
        return self._measures[0]

    @property
    def area_m2(self) -> Floats:
        return self._measures[1]

    @cached_property
    def _measures(self) -> Floats:
        """Span and area, scaled from degrees. That is good to 0.5%, and twice as fast as
        projecting."""
        import shapely

        parts = []
        for shapes in self._in_degrees():
            west, south, east, north = shapely.bounds(shapes).T
            wide_m, high_m = offsets_m(east, north, west, south)
            area_m2 = shapely.area(shapes) * METRES_PER_DEGREE**2 * np.cos(np.radians(south))
            parts.append([np.maximum(np.abs(wide_m), high_m), area_m2])
        return np.hstack(parts)

    def _in_degrees(self) -> Iterator[np.ndarray]:
        import shapely

        for rows in batches(len(self._wkb), _SLICE_RECORDS):
            wkb = self._wkb[rows].to_numpy(zero_copy_only=False)
            yield shapely.from_wkb(wkb, on_invalid="ignore")


def packed(wkb: Any) -> Any:
    """A column of well-known binary in one buffer, and not as a Python object for each."""
    return pd.arrays.ArrowExtensionArray(pa.array(wkb, pa.binary(), from_pandas=True))
