"""Everything that can vary between simulated harvests."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..stream.errors import SettingsError

MAX_HECTARES = 2_000
MAX_RATE_HZ = 50


@dataclass(frozen=True)
class Machine:
    name: str = "combine"
    gain: float = 1.0
    """How much too high its flow sensor reads."""
    delay_s: float = 6.0
    """The mean lag of the logged flow; negative where the monitor overcorrects it."""
    mixing_s: float = 2.0
    """The time constant with which grain from different ground blends inside the machine."""


@dataclass(frozen=True)
class Scenario:
    seed: int = 0

    hectares: float = 12.0
    lon: float = -4.7
    lat: float = 41.6
    field: str = "North"
    irregular: bool = True
    """Slanted sides give point rows; else the field is a rectangle."""

    crop: str = "wheat"
    mean_kg_ha: float = 5_000.0
    variation_pct: float = 15.0
    poor_patches: int = 2
    drowned_patch: bool = False
    strip_effect_pct: float = 0.0
    """A treatment on strips that follow the passes; 0 is no trial."""
    strip_passes: int = 2
    halves_differ_pct: float = 0.0
    """How much more one side of the field truly yields than the other."""
    moisture_pct: float = 15.0

    machines: tuple[Machine, ...] = (Machine(),)
    sharing: Literal["alternate", "blocks"] = "alternate"
    width_m: float = 9.0
    speed_m_s: float = 1.8
    heading_deg: float = 25.0
    headland_rounds: int = 2
    curve_m: float = 0.0
    """How far the passes swing to either side."""
    overlap_pct: float = 2.0
    part_width_passes: int = 1
    speed_variation_pct: float = 10.0
    stops_per_ha: float = 0.4
    header_left_down_pct: float = 20.0
    """The share of turns made with the header down."""
    start_s: float = 1_721_289_600.0
    """18 July 2024, 08:00 UTC."""

    rate_hz: float = 1.0
    logs_header_up: bool = True
    noise_pct: float = 8.0
    spikes_pct: float = 1.0
    position_noise_m: float = 0.02
    drift_m: float = 0.0
    jumps_per_hour: float = 2.0

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise SettingsError("the seed must be 0 or more")
        if not 0.1 <= self.hectares <= MAX_HECTARES:
            raise SettingsError(f"a simulated field has 0.1 to {MAX_HECTARES} hectares")
        if not 0.1 <= self.rate_hz <= MAX_RATE_HZ:
            raise SettingsError(f"a simulated monitor logs at 0.1 to {MAX_RATE_HZ} Hz")
        if not 1 <= self.width_m <= 20:
            raise SettingsError("a simulated header is 1 to 20 m wide")

    @classmethod
    def random(cls, seed: int, **fixed: Any) -> "Scenario":
        """A harvest drawn from the whole range that the simulator knows, but for what is fixed."""
        rng = np.random.default_rng([abs(seed), 1])

        def pick(*choices: Any) -> Any:
            return choices[rng.integers(len(choices))]

        crop, mean_kg_ha = pick(
            ("barley", 800.0), ("wheat", 3_500.0), ("wheat", 7_000.0), ("soybean", 3_200.0),
            ("barley", 4_500.0), ("corn", 10_000.0), ("corn", 15_000.0),
        )  # fmt: skip
        count = pick(1, 1, 1, 2, 3)
        gains = 1 + rng.permutation(np.linspace(-1, 1, count)) * rng.uniform(0.04, 0.1)
        machines = tuple(
            Machine(
                name=f"combine-{number + 1}",
                gain=round(float(gain / gains.mean()), 3),
                delay_s=round(rng.uniform(-4, 16), 1),
                mixing_s=round(rng.uniform(1, 3), 1),
            )
            for number, gain in enumerate(gains)
        )
        drift_m = pick(0.0, 0.0, 0.0, 0.3, 1.0)
        drawn = cls(
            seed=seed,
            hectares=round(rng.uniform(10, 25), 1),
            irregular=pick(True, True, False),
            crop=crop,
            mean_kg_ha=mean_kg_ha,
            variation_pct=rng.uniform(10, 22),
            poor_patches=pick(1, 2, 3),
            drowned_patch=pick(True, False, False),
            strip_effect_pct=pick(0.0, 0.0, 0.0, 30.0, -20.0),
            strip_passes=pick(1, 2, 3),
            moisture_pct=rng.uniform(11, 22),
            machines=machines,
            sharing=pick("alternate", "alternate", "blocks"),
            width_m=pick(6.0, 7.5, 9.0, 10.5, 12.0),
            speed_m_s=rng.uniform(1.4, 2.2),
            heading_deg=rng.uniform(0, 360),
            headland_rounds=pick(0, 1, 2, 2, 3),
            curve_m=pick(0.0, 0.0, 12.0),
            overlap_pct=pick(0.0, 2.0, 5.0),
            part_width_passes=pick(0, 1, 3),
            header_left_down_pct=pick(0.0, 20.0, 100.0),
            rate_hz=pick(0.2, 0.5, 1.0, 1.0, 1.0, 1.0, 2.0, 5.0),
            logs_header_up=pick(True, True, False),
            position_noise_m=0.02 + drift_m / 5,
            drift_m=drift_m,
        )
        return replace(drawn, **fixed)

    def flawless(self) -> "Scenario":
        """The same crop, cut by a perfect driver and logged by a monitor with only its noise."""
        return replace(
            self,
            irregular=False,
            machines=tuple(Machine(each.name, 1.0, 0.0, 0.0) for each in self.machines),
            headland_rounds=0,
            curve_m=0.0,
            overlap_pct=0.0,
            part_width_passes=0,
            speed_variation_pct=0.0,
            stops_per_ha=0.0,
            header_left_down_pct=0.0,
            spikes_pct=0.0,
            position_noise_m=0.02,
            drift_m=0.0,
            jumps_per_hour=0.0,
        )

    @property
    def step_s(self) -> float:
        """The simulation's time step: a whole share of the logging interval, 0.25 s at most."""
        return 1 / self.rate_hz / math.ceil(4 / self.rate_hz)
