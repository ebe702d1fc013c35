"""Maps for the pages: small palette images, on a frame that several maps can share."""

import io
import math
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ....stream.arrays import Floats, Indices
from ....stream.colours import YIELD_COLOURS, yield_classes
from ....stream.grid import PIXEL_M, Grid
from ..units import Shown
from .charts import round_step
from .page import data_uri

MAP_PX = 760
_LEAST_SIDE_M = 100.0


class MapView(NamedTuple):
    """What the `map_figure` macro shows."""

    frame: "MapFrame"
    image: str
    """A data URI."""
    readings: dict[str, Any] | None = None
    """The values that pointing at the map reads out; see page.js."""


class MapFrame:
    """The ground that an image shows: the grid, padded so that no field is a sliver."""

    def __init__(self, grid: Grid, longest_px: int = MAP_PX) -> None:
        self.grid = grid
        width_m, height_m = grid.columns * PIXEL_M, grid.rows * PIXEL_M
        self.width_m = max(width_m, 0.7 * height_m, _LEAST_SIDE_M)
        self.height_m = max(height_m, 0.4 * self.width_m)
        self.west_m = grid.west_m - (self.width_m - width_m) / 2
        self.north_m = grid.north_m + (self.height_m - height_m) / 2
        self.px_m = max(self.width_m, self.height_m) / longest_px
        self.shape = round(self.height_m / self.px_m), round(self.width_m / self.px_m)

    def yield_map(self, values: Floats, breaks: Floats, unit: Shown) -> MapView:
        """A grid of metric values in the yield colours. `breaks` are in `unit`."""
        shown = np.round(unit(values), unit.digits)
        image = self.image(yield_classes(shown, breaks), YIELD_COLOURS)
        # A grid finer than the image needs no more readings than the image has dots.
        stride = math.ceil(self.px_m / PIXEL_M)
        sampled, cell_m = shown[::stride, ::stride], stride * PIXEL_M
        texts = (
            "" if math.isnan(x) else f"{x:z,.{unit.digits}f}" for x in sampled.ravel().tolist()
        )
        readings = {
            "values": ";".join(texts),
            "unit": unit.name,
            "columns": sampled.shape[1],
            # The frame's top left corner and its size, in cells.
            "left": (self.west_m - self.grid.west_m) / cell_m,
            "top": (self.grid.north_m - self.north_m) / cell_m,
            "width": self.width_m / cell_m,
            "height": self.height_m / cell_m,
        }
        return MapView(self, image, readings)

    def image(self, classes: Indices, palette: Sequence[str]) -> str:
        """A data URI of the grid's pixels, each in its class's colour; class -1 is clear."""
        grid = self.grid
        down_m, right_m = ((np.arange(side) + 0.5) * self.px_m for side in self.shape)
        row = (grid.north_m - self.north_m + down_m) // PIXEL_M
        column = (self.west_m - grid.west_m + right_m) // PIXEL_M
        places = (
            (at + 1).clip(0, size + 1).astype(np.intp)
            for at, size in zip((row, column), grid.shape, strict=True)
        )
        return png(np.pad(classes, 1, constant_values=-1)[np.ix_(*places)], palette)

    def nearest_record(self, x_m: Floats, y_m: Floats, reach_m: float) -> Indices:
        """An image of the record nearest to each dot, -1 where none is within reach."""
        reach = max(1, round(reach_m / self.px_m))
        rows, columns = (side + 2 * reach for side in self.shape)
        row = ((self.north_m - y_m) / self.px_m).astype(np.intp).clip(0, self.shape[0] - 1)
        column = ((x_m - self.west_m) / self.px_m).astype(np.intp).clip(0, self.shape[1] - 1)
        dots, record = np.unique((row + reach) * columns + column + reach, return_index=True)
        image = np.full(rows * columns, -1)
        span = range(-reach, reach + 1)
        steps = [(down**2 + right**2, down * columns + right) for down in span for right in span]
        for distance, step in sorted(steps, reverse=True):
            if distance <= reach * (reach + 1):
                image[dots + step] = record
        return image.reshape(rows, columns)[reach:-reach, reach:-reach]

    def svg_path(self, polygons: Any) -> str:
        """The outline of a shapely polygon or multipolygon, given in the grid's metres."""
        import shapely

        rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(polygons)))
        dots = ((ring - (self.west_m, self.north_m)) / (self.px_m, -self.px_m) for ring in rings)
        return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in dots)

    def scale_bar(self, length: Shown) -> tuple[float, float]:
        """A round length in that unit, and the percentage of the frame's width that it spans."""
        size = round_step(length(self.width_m) / 6)
        return size, 100 * size / length(self.width_m)


def png(classes: Indices, palette: Sequence[str]) -> str:
    """A data URI of an image whose dots have their class's colour, given as `#rrggbb`.

    Class -1 is clear.
    """
    image, file = Image.fromarray((classes + 1).astype(np.uint8)), io.BytesIO()
    image.putpalette(bytes.fromhex("".join(colour[1:] for colour in ("#ffffff", *palette))))
    # Run lengths pack a map as tightly as the default does, in a quarter of the time.
    image.save(file, "PNG", transparency=0, compress_type=zlib.Z_RLE)
    return data_uri(file.getvalue())
