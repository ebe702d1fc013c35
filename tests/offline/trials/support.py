"""Small logs with known effects, and the designs that lie on them."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.ndimage import gaussian_filter1d

from tests.logs import log, passes

STRIPS = "ABBAABBABAAB"
"""Each two headers of 8 m wide."""


def harvest(gain=lambda x, y: 1.0, along=200, **columns):
    """A field of 192 m that yields 4% more to the east, with grain mixed along the passes."""
    table = passes(across=192, along=along, width_m=8, **columns)
    factor = gaussian_filter1d(gain(table.x, table.y) + 0.0 * table.x, 2)
    table["yield_kg_ha"] *= factor * (0.98 + 0.04 * table.x / 192)
    return table


def strip_of(x, order=STRIPS):
    return np.array(list(order))[(np.asarray(x) // 16).astype(int)]


def b_gains(x, y):
    return np.where(strip_of(x) == "B", 1.1, 1.0)


def box(west, south, east, north):
    corners = log(pd.DataFrame({"x": [west, east], "y": [south, north]}), start=None)
    return shapely.box(*corners[["lon", "lat"]].to_numpy().ravel())


def strips(order=STRIPS, shift_m=0, cells=1):
    ends = np.linspace(-20, 220, cells + 1)
    return [
        (box(16 * n + shift_m, ends[at], 16 * n + 16 + shift_m, ends[at + 1]), {"Treatment": name})
        for n, name in enumerate(order)
        for at in range(cells)
    ]


def write_design(folder, plots):
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}
        for shape, properties in plots
    ]
    path = folder / "design.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def assert_ten_percent(summary, plots=12):
    (effect,) = summary["effects"]
    assert effect["effect_kg_ha"] == pytest.approx(500, abs=60)
    assert 350 < effect["low_kg_ha"] < 500 < effect["high_kg_ha"] < 650
    assert effect["plots"] + effect["control_plots"] == plots
    return effect
