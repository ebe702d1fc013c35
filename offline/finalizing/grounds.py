"""One name for each piece of ground, also where its years were finalized in separate runs."""

import numpy as np

from ...stream.errors import InputError
from ...stream.geo import to_degrees
from ..batch.field import saved_bounds
from ..fields.ground.grounds import Harvested, name_grounds
from ..outputs.saved import SavedField
from ..outputs.summary import Summary


def with_linked_grounds(fields: list[SavedField]) -> list[Summary]:
    """The fields' summaries. Maps are read only where names and bounds disagree."""
    names = np.array([saved.summary.get("ground") or saved.name for saved in fields])
    years = np.array([saved.summary["year"] or 0 for saved in fields])
    bounds = np.reshape([saved_bounds(saved) for saved in fields], (-1, 4))
    low, high = bounds[:, :2], bounds[:, 2:]
    sizes, doubtful = (high - low).prod(axis=1), set()
    for own in range(len(fields)):
        shared = (np.minimum(high, high[own]) - np.maximum(low, low[own])).clip(0).prod(axis=1)
        same_place = shared >= np.minimum(sizes, sizes[own]) / 2
        same_name = names == names[own]
        if ((same_place & ~same_name & (years != years[own])) | (same_name & ~same_place)).any():
            doubtful.add(names[own])
    harvests = {
        own: harvest
        for own, saved in enumerate(fields)
        if names[own] in doubtful and (harvest := _harvested(saved, str(names[own])))
    }
    linked = dict(zip(harvests, name_grounds(list(harvests.values())), strict=True))
    return [
        saved.summary | {"ground": linked.get(own, str(names[own]))}
        for own, saved in enumerate(fields)
    ]


def _harvested(saved: SavedField, name: str) -> Harvested | None:
    try:
        made = saved.map()
    except InputError:
        return None
    pixels = np.flatnonzero(np.isfinite(made.yield_kg_ha))
    lon, lat = to_degrees(made.grid.epsg).transform(*made.grid.centres_m(pixels))
    summary = saved.summary
    return Harvested(name, summary["year"], summary["crop"], lon, lat) if len(pixels) else None
