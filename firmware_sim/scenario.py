"""Everything that can vary between simulated harvests."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..stream.errors import SettingsError

MAX_HECTARES = 2_000
MAX_RATE_HZ = 50
MAX_DAYS = 30


@dataclass(frozen=True)
class Machine:
    name: str = "combine"
    gain: float = 1.0
    """How much too high its flow sensor reads."""
    delay_s: float = 6.0
    """The mean lag of the logged flow; negative where the monitor overcorrects it."""
    mixing_s: float = 2.0
    """The time constant with which grain from different ground blends inside the machine."""
    returns_pct: float = 0.0
    """The share of the grain that the returns elevator sends round again, each time."""
    returns_s: float = 12.0
    """How long one round takes. It comes on top of `delay_s`."""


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
    uncut_strips: int = 0
    """Grass or prairie, 8 to 25 m wide. They lie along the passes and across them, in turn."""
    speed_variation_pct: float = 10.0
    calibration_loads: int = 0
    """After the headland, each machine cuts this many loads, each at a speed of its own."""
    stops_per_ha: float = 0.4
    header_left_down_pct: float = 20.0
    """The share of turns made with the header down."""
    start_s: float = 1_721_289_600.0
    """18 July 2024, 08:00 UTC."""
    days: int = 1
    """The harvest is spread over this many days. A real route also keeps its own nights."""

    rate_hz: float = 1.0
    logs_header_up: bool = True
    unlogged_pct: float = 0.0
    """The share of the passes that are cut but missing from the log."""
    noise_pct: float = 8.0
    """White noise. This and the next three errors are standard deviations of the flow."""
    fast_error_pct: float = 0.0
    """An error that lasts for seconds."""
    slow_error_pct: float = 0.0
    """An error that lasts for about half a minute."""
    gain_drift_pct: float = 0.0
    """A drift of each sensor's gain that lasts for about half an hour."""
    day_step_pct: float = 0.0
    """How much higher the sensors read on the second day (and the fourth...) than on the others."""
    calibration_error_pct: float = 0.0
    """How much too high all the sensors read, on top of each machine's gain."""
    bend: float = 0.0
    """The sensors read flow ** (1 + bend), and are right at the scenario's usual flow."""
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
        if not 1 <= self.days <= MAX_DAYS:
            raise SettingsError(f"a simulated harvest takes 1 to {MAX_DAYS} days")
        if not 0 <= self.unlogged_pct <= 90:
            raise SettingsError("0 to 90% of the passes can be missing from a simulated log")

    @classmethod
    def random(cls, seed: int, **fixed: Any) -> "Scenario":
        """A harvest drawn from the seed, except for what is `fixed`. Its sensor noise is white."""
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

    @classmethod
    def realistic(cls, seed: int, **fixed: Any) -> "Scenario":
        """The field of `random(seed)`, logged with errors like those of real monitors.

        The sensor errors are set so that adjoining passes disagree as they do in real logs, which
        benchmarks/bench_realism.py measures. Half of the logs have the usual delay of 8 to 14 s;
        in the others the monitor has already corrected it, to within 3 s.
        """
        drawn = cls.random(seed)
        rng = np.random.default_rng([abs(seed), 3])
        delay_s = rng.uniform(8, 14) if rng.random() < 0.5 else rng.uniform(-3, 3)
        # Real combines on one field have been found 27% apart.
        spread = rng.permutation(np.linspace(-1, 1, len(drawn.machines))) * rng.uniform(0.01, 0.13)
        machines = tuple(
            Machine(
                name=machine.name,
                gain=round(float(1 + offset - spread.mean()), 3),
                delay_s=round(delay_s + rng.uniform(-1.5, 1.5), 1),
                mixing_s=round(rng.uniform(2, 6), 1),
                returns_pct=round(rng.uniform(3, 12), 1),
                returns_s=round(rng.uniform(8, 16), 1),
            )
            for machine, offset in zip(drawn.machines, spread, strict=True)
        )
        realistic = replace(
            drawn,
            machines=machines,
            rate_hz=float(rng.choice([1 / 3, 0.5, 1], p=[0.15, 0.15, 0.7])),
            noise_pct=rng.uniform(4, 7),
            fast_error_pct=rng.uniform(6, 11),
            slow_error_pct=rng.uniform(2, 7),
            gain_drift_pct=rng.uniform(0.5, 3),
            days=int(rng.choice([1, 2, 3], p=[0.55, 0.35, 0.1])),
            day_step_pct=round(rng.normal(0, 6), 1),
            unlogged_pct=float(rng.choice([0, 4, 12], p=[0.8, 0.1, 0.1])),
            uncut_strips=int(rng.choice([0, 1, 2, 3], p=[0.64, 0.12, 0.12, 0.12])),
        )
        return replace(realistic, **fixed)

    def with_machines(self, count: int) -> "Scenario":
        """The scenario with `count` copies of its first machine, with gains 8% apart about 1."""
        if count == len(self.machines):
            return self
        machines = tuple(
            replace(
                self.machines[0], name=f"combine-{n + 1}", gain=1 + 0.08 * (n - (count - 1) / 2)
            )
            for n in range(count)
        )
        return replace(self, machines=machines)

    def flawless(self) -> "Scenario":
        """The scenario with a perfect driver, and a monitor that has only white noise."""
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
            unlogged_pct=0.0,
            fast_error_pct=0.0,
            slow_error_pct=0.0,
            gain_drift_pct=0.0,
            day_step_pct=0.0,
            calibration_error_pct=0.0,
            bend=0.0,
            spikes_pct=0.0,
            position_noise_m=0.02,
            drift_m=0.0,
            jumps_per_hour=0.0,
        )

    @property
    def step_s(self) -> float:
        """The simulation's time step: a whole share of the logging interval, 0.25 s at most."""
        return 1 / self.rate_hz / math.ceil(4 / self.rate_hz)
