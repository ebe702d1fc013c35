"""A season of Sentinel-2-like scenes over a simulated field: a cartoon, not radiative transfer.

Leaf area follows the true yield, but only roughly, as a real canopy does. Each pixel mixes soil,
leaves and straw. Scenes are stored as L2A products are: a file per band at 10 or 20 m, with
the offset of 1,000 in the numbers and a scene classification.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import rasterio
from scipy import ndimage

from ..stream.arrays import Floats
from .harvest import SimulatedHarvest
from .truth import PIXEL_M

# Pixels per cell, then the reflectance of soil, leaves, straw and cloud.
_BANDS = {
    "B02": (1, 0.09, 0.025, 0.08, 0.55),
    "B03": (1, 0.13, 0.060, 0.13, 0.53),
    "B04": (1, 0.18, 0.025, 0.21, 0.52),
    "B05": (2, 0.21, 0.090, 0.25, 0.54),
    "B06": (2, 0.23, 0.360, 0.28, 0.55),
    "B07": (2, 0.25, 0.470, 0.31, 0.56),
    "B08": (1, 0.26, 0.490, 0.33, 0.57),
    "B8A": (2, 0.27, 0.500, 0.34, 0.57),
    "B11": (2, 0.36, 0.170, 0.37, 0.42),
    "B12": (2, 0.30, 0.070, 0.24, 0.33),
}
_SEASON_DAYS = 170
_MARGIN_PIXELS = 8
_UNSEEN_SHARE = 0.05
"""How far canopy and yield differ, in patches."""
_NOISE = 0.006
_VEGETATION, _BARE, _SHADOW, _CLOUD = 4, 5, 3, 9


def write_scenes(
    harvest: SimulatedHarvest, folder: Path | str, clear_days: int = 13, cloudy_days: int = 4
) -> list[Path]:
    """A folder for each scene, oldest first. The same harvest always gives the same scenes."""
    rng = np.random.default_rng([harvest.scenario.seed, 2])
    truth = harvest.truth
    # The corner and both sides must be whole 20 m cells.
    left = _MARGIN_PIXELS + round(truth.west_m / PIXEL_M) % 2
    top = _MARGIN_PIXELS + round(truth.north_m / PIXEL_M) % 2
    rows, columns = truth.yield_kg_ha.shape
    margins = [(near, near + side % 2) for near, side in ((top, rows), (left, columns))]
    relative = np.pad(truth.yield_kg_ha, margins, constant_values=np.nan)
    relative /= np.nanmean(relative)
    west_m, north_m = truth.west_m - left * PIXEL_M, truth.north_m + top * PIXEL_M

    def patches(size_pixels: float) -> Floats:
        smooth = ndimage.gaussian_filter(rng.normal(size=relative.shape), size_pixels)
        return (smooth - smooth.mean()) / smooth.std()

    vigour = np.nan_to_num(relative, nan=0.7) * (1 + _UNSEEN_SHARE * patches(2))
    soil_brightness = 1 + 0.06 * patches(5)
    total = clear_days + cloudy_days
    cloudy = rng.choice(total, cloudy_days, replace=False)
    start = datetime.fromtimestamp(harvest.scenario.start_s, UTC) - timedelta(_SEASON_DAYS)
    written = []
    for number in range(total):
        age = number / total
        cloud = np.zeros(relative.shape)
        if number in cloudy:
            thickness = patches(6)
            clear_share = rng.uniform(0.1, 0.7)
            edge = np.quantile(thickness[np.isfinite(relative)], clear_share)
            cloud = np.clip(2 * (thickness - edge), 0, 1)
        day = start + timedelta(round(age * _SEASON_DAYS))
        scene = Path(folder, f"SIMULATED_MSIL2A_{day:%Y%m%d}T105000_N0510_R000")
        scene.mkdir(parents=True, exist_ok=True)
        for band, cells in _picture(vigour, soil_brightness, cloud, age, rng).items():
            cell_m = PIXEL_M * len(relative) / len(cells)
            transform = rasterio.Affine(cell_m, 0, west_m, 0, -cell_m, north_m)
            _write(scene / f"{band}_{cell_m:.0f}m.tif", cells, truth.epsg, transform)
        written.append(scene)
    return written


def _picture(
    vigour: Floats, soil_brightness: Floats, cloud: Floats, age: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The crop's look at an `age` from 0 (emergence) to 1 (harvest). A poor crop ripens first."""
    leaf_area = 3.2 * vigour / (1 + np.exp(-12 * (age - 0.3)))
    cover = 1 - np.exp(-0.55 * leaf_area)
    green = 1 / (1 + np.exp(18 * (age - 0.7 - 0.1 * vigour)))
    shadow = np.roll(cloud, (-5, -3), axis=(0, 1)) * (1 - cloud)
    bands = {}
    for band, (step, soil, leaves, straw, white) in _BANDS.items():
        ground = (1 - cover) * soil * soil_brightness + cover * (straw + green * (leaves - straw))
        seen = (1 - cloud) * ground * (1 - 0.6 * shadow) + cloud * white
        blurred = ndimage.gaussian_filter(seen, 0.45 * step) * rng.normal(1, 0.02)
        cells = _coarser(blurred, step)
        reflectance = cells + rng.normal(0, _NOISE, cells.shape)
        bands[band] = np.rint(10_000 * reflectance + 1000).astype(np.uint16)
    kinds = [_coarser(part, 2) > 0.15 for part in (cloud, shadow, cover * green)]
    bands["SCL"] = np.select(kinds, [_CLOUD, _SHADOW, _VEGETATION], _BARE).astype(np.uint8)
    return bands


def _coarser(values: Floats, step: int) -> Floats:
    return values.reshape(len(values) // step, step, -1, step).mean(axis=(1, 3))


def _write(path: Path, cells: np.ndarray, epsg: int, transform: rasterio.Affine) -> None:
    rows, columns = cells.shape
    with rasterio.open(
        path, "w", "GTiff", columns, rows, 1, f"EPSG:{epsg}", transform, cells.dtype, 0
    ) as raster:
        raster.write(cells, 1)
