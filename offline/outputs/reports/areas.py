"""Labelled polygons over a map, such as zones and rates. `templates/areas.html` draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from PIL import ImageColor

from .maps import MapFrame, MapView

_LABEL_RADIUS_PX = 13


def blank_map(frame: MapFrame) -> MapView:
    return MapView(frame, frame.image(np.full(frame.grid.shape, -1), ()))


def drawn_area(
    frame: MapFrame, shape: Any, text: str, colour: str, hatched: bool
) -> dict[str, Any]:
    """What `draw_areas` needs of a shape in metres. Each part with room for `text` shows it."""
    radii = shapely.maximum_inscribed_circle(shapely.get_parts(shape), 2 * frame.px_m)
    roomy = shapely.length(radii) >= _LABEL_RADIUS_PX * frame.px_m * max(len(text) / 2, 1)
    middles_m = shapely.get_coordinates(shapely.get_point(radii[roomy], 0))
    dots = (middles_m - (frame.west_m, frame.north_m)) / (frame.px_m, -frame.px_m)
    path, spots = frame.svg_path(shape), dots.round().astype(int).tolist()
    return {"path": path, "spots": spots, "text": text, "colour": colour, "hatched": hatched}


def blend(colours: Sequence[str], place: float) -> str:
    """The colour at a fractional index into a scale of colours."""
    channels = np.transpose([ImageColor.getrgb(colour) for colour in colours])
    return "#" + "".join(f"{round(np.interp(place, range(len(c)), c)):02x}" for c in channels)
