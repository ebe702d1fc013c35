"""A field and the crop that stands on it.

All is laid out in the field's own frame: metres from its centre, with the passes along x.
"""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage

from ..stream.arrays import Flags, Floats
from .scenario import Scenario

SOIL_CELL_M = 4.0
PATCH_EDGE_M = 12.0
CURVE_LENGTH_M = 420.0
UNCUT_WIDTH_M = 8.0, 25.0
"""Uncut strips are as wide as anything from a grassed waterway to a prairie strip."""


@dataclass(frozen=True)
class Patch:
    x_m: float
    y_m: float
    radius_m: float
    factor: float
    """What is left of the yield; 0 for a drowned patch."""

    def depth(self, x_m: Floats, y_m: Floats) -> Floats:
        """1 inside, 0 outside, and in between across the edge."""
        distance_m = np.hypot(x_m - self.x_m, y_m - self.y_m)
        return np.clip(0.5 + (self.radius_m - distance_m) / PATCH_EDGE_M, 0, 1)


class StandingCrop:
    """The boundary, the lines that the passes follow, and the true yield at any point.

    For a real route, `track_m` holds the points at which it cut. The boundary then only encloses
    them, and the ground that counts is what the headers sweep.
    """

    def __init__(
        self, scenario: Scenario, rng: np.random.Generator, track_m: Floats | None = None
    ) -> None:
        self.scenario = scenario
        self._track_m = track_m
        if track_m is None:
            self.boundary = _boundary(scenario, rng)
        else:
            self.boundary = shapely.LineString(track_m).convex_hull.buffer(scenario.width_m, 2)
        shapely.prepare(self.boundary)
        self.lanes_m = self._lanes_m(rng)
        west, south, east, north = self.boundary.bounds
        self._corner_m = west, south
        shape = int((east - west) / SOIL_CELL_M) + 2, int((north - south) / SOIL_CELL_M) + 2
        self._soil = _smooth_noise(rng, shape, 45.0) * 0.93 + _smooth_noise(rng, shape, 12.0) * 0.37
        self._wetness = _smooth_noise(rng, shape, 60.0)
        factors = [*rng.uniform(0.35, 0.6, scenario.poor_patches), *[0.0] * scenario.drowned_patch]
        self.patches = [self._patch(rng, float(factor)) for factor in factors]
        self._treated_place = rng.integers(3, size=len(self.lanes_m) + 1)
        self._cross_strips_m = self._leave_strips(rng)

    def on_cross_strip(self, x_m: Floats, y_m: Floats) -> Flags:
        """Where an uncut strip crosses the passes, so that the driver lifts the header."""
        on_strip = np.zeros(len(x_m), bool)
        for middle_m, width_m in self._cross_strips_m:
            on_strip |= np.abs(x_m - middle_m - 15 * np.sin(y_m / 60)) < width_m / 2
        return on_strip

    def swing_m(self, x_m: Floats) -> Floats:
        """How far a curved pass lies from its lane."""
        return self.scenario.curve_m * np.sin(2 * np.pi * x_m / CURVE_LENGTH_M)

    def treated(self, x_m: Floats, y_m: Floats) -> Flags:
        """Where the trial's strips lie: one of every three, drawn by lot."""
        # The earlier of two overlapping passes takes the ground that they share.
        lane = np.searchsorted(self.lanes_m + self.scenario.width_m / 2, y_m - self.swing_m(x_m))
        block, place = np.divmod(lane // self.scenario.strip_passes, 3)
        return place == self._treated_place[block]

    def yield_kg_ha(self, x_m: Floats, y_m: Floats) -> Floats:
        """The true yield at the crop's standard moisture, inside the boundary or not."""
        scenario = self.scenario
        spread = scenario.variation_pct / 100
        relative = np.exp(spread * self._sample(self._soil, x_m, y_m) - spread**2 / 2)
        for patch in self.patches:
            relative *= 1 - (1 - patch.factor) * patch.depth(x_m, y_m)
        if scenario.strip_effect_pct:
            relative *= 1 + self.treated(x_m, y_m) * scenario.strip_effect_pct / 100
        if scenario.halves_differ_pct:
            side = np.tanh((y_m - np.median(self.lanes_m)) / 20)
            relative *= (1 + scenario.halves_differ_pct / 100) ** (side / 2)
        return scenario.mean_kg_ha * relative

    def moisture_pct(self, x_m: Floats, y_m: Floats) -> Floats:
        return self.scenario.moisture_pct + 1.2 * self._sample(self._wetness, x_m, y_m)

    def _sample(self, surface: Floats, x_m: Floats, y_m: Floats) -> Floats:
        cells = (x_m - self._corner_m[0]) / SOIL_CELL_M, (y_m - self._corner_m[1]) / SOIL_CELL_M
        return ndimage.map_coordinates(surface, cells, order=1, mode="nearest")

    def _lanes_m(self, rng: np.random.Generator) -> Floats:
        scenario = self.scenario
        _, south, _, north = self.boundary.bounds
        south, north = south - scenario.curve_m, north + scenario.curve_m
        spacing_m = scenario.width_m * (1 - scenario.overlap_pct / 100)
        count = math.ceil((north - south) / spacing_m - 1e-6)
        steps_m = np.full(count + scenario.part_width_passes, spacing_m)
        for _ in range(scenario.part_width_passes):
            steps_m[rng.integers(len(steps_m))] = spacing_m * rng.uniform(0.3, 0.8)
        return south + scenario.width_m / 2 + np.cumsum(steps_m) - steps_m[0]

    def _leave_strips(self, rng: np.random.Generator) -> list[tuple[float, float]]:
        """Moves the lanes apart for the strips along them. Returns the others' x and width."""
        west, _, east, _ = self.boundary.bounds
        across = []
        for number in range(self.scenario.uncut_strips):
            place, width_m = rng.uniform(0.2, 0.8), rng.uniform(*UNCUT_WIDTH_M)
            if number % 2:
                across.append((west + place * (east - west), width_m))
            else:
                self.lanes_m[math.ceil(place * len(self.lanes_m)) :] += width_m
        return across

    def _patch(self, rng: np.random.Generator, factor: float) -> Patch:
        west, south, east, north = self.boundary.bounds
        radius_m = min(rng.uniform(25, 42), math.sqrt(self.boundary.area) / 8)
        if self._track_m is not None:
            x_m, y_m = rng.choice(self._track_m)
            return Patch(x_m, y_m, radius_m, factor)
        while True:
            x_m, y_m = rng.uniform(west, east), rng.uniform(south, north)
            if shapely.contains_xy(self.boundary, x_m, y_m):
                return Patch(x_m, y_m, radius_m, factor)


def _boundary(scenario: Scenario, rng: np.random.Generator) -> shapely.Polygon:
    area_m2, stretch = scenario.hectares * 10_000, math.sqrt(rng.uniform(1, 1.8))
    if not scenario.irregular:
        across_m = scenario.width_m * max(1, round(math.sqrt(area_m2) / stretch / scenario.width_m))
        along_m = area_m2 / across_m
        return shapely.box(-along_m / 2, -across_m / 2, along_m / 2, across_m / 2)
    count = rng.integers(5, 9)
    angles = (np.arange(count) + rng.uniform(-0.3, 0.3, count) + rng.random()) * 2 * np.pi / count
    corners = np.column_stack([np.cos(angles) * stretch, np.sin(angles) / stretch])
    corners *= rng.uniform(0.65, 1.2, (count, 1))
    return shapely.Polygon(corners * math.sqrt(area_m2 / shapely.Polygon(corners).area))


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, int], scale_m: float) -> Floats:
    surface = ndimage.gaussian_filter(rng.normal(size=shape), scale_m / SOIL_CELL_M, mode="wrap")
    return (surface - surface.mean()) / surface.std()
