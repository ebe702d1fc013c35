"""What the user may fix about the corrections. Each setting is declared once.

Its option, its help and its check are derived from the declaration. This module loads no numpy,
so that `--help` stays fast.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ..errors import SettingsError
from ..limits import MAX_WIDTH_M, MIN_WIDTH_M

SKIPPABLE = {
    "jumps": "mends positions that leap off the track and return",
    "motion": "removes stops, turns, sharp changes of speed and road travel",
    "delay": "moves the grain flow back to where the grain was cut",
    "overlap": "corrects for a header that ran partly over cut ground",
    "ends": "removes the filling and emptying at the ends of a pass",
    "mixing": "makes up for a flow that trails a pass's start or a new speed",
    "machines": "levels the flow sensors where their passes adjoin",
    "field": "removes outliers against the whole field",
    "local": "removes outliers against the nearby records",
    "smooth": "estimates each pixel from the passes around it",
}
"""The names that `--skip` takes, each with what that part of `auto` does."""
EVERY_MACHINE = ""
"""In a setting that is given by machine, this key holds the value for all machines."""


class Setting(NamedTuple):
    """The declaration of one setting: its help, its allowed range and where it applies."""

    help: str
    metavar: str = ""
    low: float = 0.0
    high: float = math.inf
    """Its numbers must lie from `low` to `high`, both included."""
    protocols: tuple[str, ...] | None = ("auto",)
    """The protocols that use it. `None` means all but `raw`."""
    option: str | None = None
    """The name of its command-line option, where that differs from the setting's name."""

    def field(self, **default: Any) -> Any:
        """Make the dataclass field, which defaults to `None` unless another default is given."""
        return dataclasses.field(metadata={"setting": self}, **(default or {"default": None}))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorrectionSettings:
    """The settings of the corrections. `None` leaves a value to be estimated from the log."""

    min_yield_kg_ha: float | None = Setting(
        "Remove yields up to this.", "KG_HA", protocols=None, option="min_yield"
    ).field()
    max_yield_kg_ha: float | None = Setting(
        "Remove yields above this.", "KG_HA", protocols=None, option="max_yield"
    ).field()
    delay_s: Mapping[str, float] = Setting(
        "Fix the flow delay. Repeatable.", "[MACHINE=]S", -120, 120
    ).field(default_factory=dict)
    gain: Mapping[str, float] = Setting(
        "Fix how much too high a machine reads. Repeatable.", "MACHINE=X", 1e-3, 1e3
    ).field(default_factory=dict)
    width_m: float | None = Setting(
        "The header's full width.", "M", MIN_WIDTH_M, MAX_WIDTH_M, ("auto", "natale")
    ).field()
    min_speed_m_s: float | None = Setting("Slower than this is a stop.", "M_S").field()
    max_speed_change_pct: float | None = Setting("The sharpest speed change kept.", "PCT").field()
    max_turn_deg_m: float | None = Setting("The tightest curve kept.", "DEG_M").field()
    pass_start_s: float | None = Setting("Time removed at the start of a pass.", "S").field()
    pass_end_s: float | None = Setting("Time removed at the end of a pass.", "S").field()
    max_overlap_pct: float | None = Setting("The most overlap that is corrected.", "PCT").field()
    skip: tuple[str, ...] = Setting(
        f"Switch off steps of auto: {', '.join(SKIPPABLE)}.", "STEP,..."
    ).field(default=())

    def __post_init__(self) -> None:
        # As on the command line: one number is every machine's, and steps may be one text.
        if isinstance(self.delay_s, int | float):
            object.__setattr__(self, "delay_s", {EVERY_MACHINE: self.delay_s})
        if not isinstance(self.gain, Mapping):
            raise SettingsError(f"gain takes a number for each machine's name, not {self.gain!r}")
        steps = self.skip if isinstance(self.skip, str) else ",".join(self.skip)
        object.__setattr__(self, "skip", tuple(steps.lower().replace(",", " ").split()))
        for step in self.skip:
            if step not in SKIPPABLE:
                raise SettingsError(f"unknown step {step!r}: choose from {', '.join(SKIPPABLE)}")
        for field, setting in self.declared():
            value = getattr(self, field.name)
            for number in value.values() if isinstance(value, Mapping) else [value]:
                if isinstance(number, int | float):
                    _check_range(field.name, number, setting)
        low, high = self.min_yield_kg_ha, self.max_yield_kg_ha
        if low is not None and high is not None and low >= high:
            raise SettingsError(f"the lowest yield ({low:g}) must be below the highest ({high:g})")

    def delays_s(self, machine_names: Sequence[str]) -> list[float]:
        """Each machine's fixed delay, or NaN where none is set."""
        every_s = self.delay_s.get(EVERY_MACHINE, math.nan)
        return [self.delay_s.get(name, every_s) for name in machine_names]

    @classmethod
    def declared(cls) -> Iterator[tuple[dataclasses.Field[Any], Setting]]:
        """Each setting's dataclass field, with its declaration."""
        for field in dataclasses.fields(cls):
            if "setting" in field.metadata:
                yield field, field.metadata["setting"]


def _check_range(name: str, number: float, setting: Setting) -> None:
    if not (math.isfinite(number) and setting.low <= number <= setting.high):
        upper = "or more" if setting.high == math.inf else f"to {setting.high:g}"
        raise SettingsError(
            f"{name} must be a finite number, {setting.low:g} {upper}, not {number}"
        )


class Threshold(NamedTuple):
    """A value that a step used, and where it came from."""

    value: float
    origin: Literal["setting", "estimate", "constant"]

    @classmethod
    def choose(
        cls, setting: float | None, estimate: float = -math.inf, constant: float = -math.inf
    ) -> "Threshold":
        """The user's setting if there is one, else the larger of the estimate and the constant."""
        if setting is not None:
            return cls(setting, "setting")
        return (
            cls(float(estimate), "estimate") if estimate > constant else cls(constant, "constant")
        )


Thresholds = dict[str, Threshold]
