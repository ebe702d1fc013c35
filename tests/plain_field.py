"""A second, much plainer harvest than the simulator's, with other conventions.

Straight passes sample a known surface at each position, and the delay is a plain shift of the
readings. It shares no code with the simulator, so `auto` cannot pass by fitting that one's habits.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import Transformer
from yieldstream.offline.fields import split_fields
from yieldstream.offline.readers import read

WEST_M, SOUTH_M, EPSG = 400_003.0, 4_600_006.0, 32630
LENGTH_M, WIDTH_M, SPEED_M_S = 400.0, 8.0, 2.0


def surface(x_m, y_m):
    waves = 0.18 * np.sin(x_m / 37 + y_m / 90) + 0.12 * np.cos(y_m / 41 - x_m / 70)
    poor = 0.55 / (1 + np.exp((np.hypot(x_m - 130, y_m - 110) - 35) / 3))
    return 6_000 * (1 + waves) * (1 - poor)


def drive(turns="header_up", delay_s=0, passes=36, rate_hz=1.0, truth=surface, seed=0):
    """`turns`: driven with the header up or down, `unlogged`, or `instant`."""
    along_m = np.arange(0.5, LENGTH_M * rate_hz / SPEED_M_S) * SPEED_M_S / rate_hz
    arc = np.linspace(0, np.pi, 0 if turns == "instant" else int(14 * rate_hz) + 2)[1:-1]
    parts = []
    for number in range(passes):
        x_m = np.concatenate([along_m, LENGTH_M + 13 * np.sin(arc)])
        y_m = np.concatenate([0 * along_m, (1 - np.cos(arc)) / 2]) + number + 0.5
        down = np.arange(len(x_m)) < len(along_m)
        x_m = LENGTH_M - x_m if number % 2 else x_m
        parts.append(pd.DataFrame({"x_m": x_m, "y_m": y_m * WIDTH_M, "header_down": down}))
    log = pd.concat(parts, ignore_index=True)
    cut = (truth(log.x_m, log.y_m) * log.header_down).shift(round(delay_s * rate_hz), fill_value=0)
    log["yield_kg_ha"] = cut * np.random.default_rng(seed).normal(1, 0.08, len(log))
    log["time"] = pd.Timestamp("2024-07-18T10:00Z") + pd.to_timedelta(log.index / rate_hz, "s")
    log = log[log.header_down] if turns == "unlogged" else log
    down = (log.header_down | (turns == "header_down")).astype(int)
    return log.assign(header_down=down, speed_m_s=SPEED_M_S, width_m=WIDTH_M, crop="wheat")


def field_of(log):
    to_degrees = Transformer.from_crs(EPSG, 4326, always_xy=True)
    lon, lat = to_degrees.transform(log.x_m.to_numpy() + WEST_M, log.y_m.to_numpy() + SOUTH_M)
    with tempfile.TemporaryDirectory() as folder:
        table = log.drop(columns=["x_m", "y_m"]).assign(lon=lon, lat=lat)
        table.to_csv(Path(folder, "log.csv"), index=False)
        (field,) = split_fields(read(Path(folder, "log.csv")))
    return field


def pixels(cleaned, truth=surface, passes=36):
    """The pixels wholly inside the field: where they lie, what was mapped, and the truth."""
    grid = cleaned.map.grid
    x_m, y_m = np.array(grid.centres_m(np.arange(grid.size))) - [[WEST_M], [SOUTH_M]]
    offsets_m = np.arange(-4.5, 5)
    table = pd.DataFrame(
        {
            "x_m": x_m,
            "y_m": y_m,
            "mapped": cleaned.map.yield_kg_ha.ravel(),
            "error": cleaned.map.standard_error_kg_ha.ravel(),
            "true": np.mean([truth(x_m + a, y_m + b) for a in offsets_m for b in offsets_m], 0),
        }
    )
    return table[table.x_m.between(5, LENGTH_M - 5) & table.y_m.between(5, passes * WIDTH_M - 5)]


def rmse_pct(table):
    return 100 * np.sqrt(((table.mapped - table.true) ** 2).mean(skipna=False)) / table.true.mean()
