"""Small harvest logs laid out by hand, in metres from a corner, as plain CSV tables."""

import numpy as np
import pandas as pd

START = "2024-07-18T08:00:00Z"


def passes(east=0, north=0, across=120, along=200, swath=8, step=2, kg_ha=5000, seed=0, **columns):
    """A rectangle cut up and down, one record a second."""
    xs, ys = np.arange(swath / 2, across, swath), np.arange(0, along, step, dtype=float)
    x = np.repeat(xs, len(ys))
    y = np.concatenate([ys[:: 1 if number % 2 == 0 else -1] for number in range(len(xs))])
    return track(east + x, north + y, kg_ha, seed, **columns)


def road(start, end, step=8, kg_ha=0, **columns):
    count = int(np.hypot(end[0] - start[0], end[1] - start[1]) / step)
    return track(*np.linspace(start, end, count).T, kg_ha, 1, **columns)


def track(x, y, kg_ha=5000, seed=0, **columns):
    noise = np.random.default_rng(seed).normal(1, 0.08, len(x))
    return pd.DataFrame({"x": x, "y": y, "yield_kg_ha": (kg_ha * noise).round(1), **columns})


def log(*legs, start=START, lon=-4.7, lat=41.6):
    """The legs one after another. `start=None` gives a log without time."""
    table = pd.concat(legs, ignore_index=True)
    east_deg = table.pop("x") / 111_195 / np.cos(np.radians(lat))
    table["lon"] = ((lon + east_deg + 180) % 360 - 180).round(7)
    table["lat"] = (lat + table.pop("y") / 111_195).round(7)
    if start:
        moments = pd.Timestamp(start) + pd.to_timedelta(table.index, "s")
        table["time"] = moments.strftime("%Y-%m-%dT%H:%M:%SZ")
    return table


def save(folder, **tables):
    """Each table as NAME.csv. Returns the paths."""
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in tables]
