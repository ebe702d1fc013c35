"""Which fields get a prescription, and from which maps."""

from pathlib import Path

import numpy as np

from ...stream.grid import PIXEL_M
from ..batch.field import FieldMap
from ..fields.ground.boundaries import read_boundaries
from ..model.shapes import in_metres
from ..zoning.stack import centres_in_degrees, cut_pixels
from .prescription import Target

_LEAST_SHARED = 0.25
"""Share of a map or an outline, whichever is smaller, that makes them one field."""
_WHOLE_SHARE = 0.9
"""A warning names the ground of which the outlines hold less than this."""


def find_targets(
    grounds: dict[str, list[FieldMap]], boundaries: Path | str | None
) -> tuple[list[Target], list[str]]:
    """Give the fields and any warnings. Each outline is a field, with the maps that lie in it."""
    if not boundaries:
        return [Target(name, maps) for name, maps in grounds.items()], []
    outlines = read_boundaries(boundaries)
    held: dict[int, list[FieldMap]] = {}
    targets, warnings = [], []
    for name, maps in grounds.items():
        largest = max(maps, key=lambda each: each.map.cut_share.sum())
        holder = outlines.holding(*centres_in_degrees(largest.map))
        numbers, pixels = np.unique(holder[holder >= 0], return_counts=True)
        shapes_m = in_metres(outlines.polygons[numbers], largest.map.grid.epsg)
        sizes = np.array([shape.area / PIXEL_M**2 for shape in shapes_m])
        own = pixels >= _LEAST_SHARED * np.minimum(sizes, len(holder))
        for number in numbers[own].tolist():
            held.setdefault(number, []).extend(maps)
        if not own.any():
            targets.append(Target(name, maps))
            warnings.append(f"{name} is in none of the boundaries, so its cut ground is used.")
        elif (share := _share_within(largest, np.isin(holder, numbers[own]))) < _WHOLE_SHARE:
            warnings.append(f"{1 - share:.0%} of {name} is outside its boundary, and gets no rate.")
    for number, maps in held.items():
        boundary = outlines.ground_of(np.array([number]), None)
        targets.append(Target(outlines.names[number], maps, boundary))
    if empty := [name for number, name in enumerate(outlines.names) if number not in held]:
        more = f" and {len(empty) - 10} more" if len(empty) > 10 else ""
        warnings.append(f"No map, and so no prescription: {', '.join(empty[:10])}{more}.")
    return sorted(targets, key=lambda target: target.name), warnings


def _share_within(harvest: FieldMap, is_within: np.ndarray) -> float:
    """The share of a map's cut area that lies in the marked ones of its cut pixels."""
    return float(np.average(is_within, weights=harvest.map.cut_share.flat[cut_pixels(harvest.map)]))
