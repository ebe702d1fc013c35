"""What the user may set about cleaning. Nothing has to be set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...stream.errors import SettingsError

IQR_MULTIPLES = (1.0, 1.5, 2.0, 2.5)
LEVELS = tuple(f"G{n}" for n in IQR_MULTIPLES) + tuple(
    f"G{n}L{m}" for n in IQR_MULTIPLES for m in IQR_MULTIPLES
)
PROTOCOLS = ("raw", "P0", "PP", *LEVELS, "3SD", "natale", "auto")
AUTO_STEPS = ("jumps", "delay", "motion", "ends", "overlap", "machines", "field", "local", "smooth")
EVERY_MACHINE = ""
"""The key, in `delay_s`, of a value meant for all machines."""


class Weighed(NamedTuple):
    """A field's weighbridge total."""

    mass_kg: float
    moisture_pct: float | None = None


@dataclass(frozen=True)
class CleanSettings:
    """`None` leaves a value to the protocol, which under `auto` estimates it from the log."""

    protocol: str = "auto"
    min_yield_kg_ha: float | None = None
    max_yield_kg_ha: float | None = None
    delay_s: Mapping[str, float] = field(default_factory=dict)
    """Flow delay by machine."""
    gain: Mapping[str, float] = field(default_factory=dict)
    """By machine: how much too high it reads. Its yields are divided by this."""
    width_m: float | None = None
    """The header's full width."""
    min_speed_m_s: float | None = None
    max_speed_change_pct: float | None = None
    max_turn_deg_m: float | None = None
    pass_start_s: float | None = None
    pass_end_s: float | None = None
    max_overlap_pct: float | None = None
    local_radius_m: float | None = None
    local_iqrs: float | None = None
    noise_pct: float | None = None
    """The noise of one record. The more there is, the more the map is smoothed."""
    skip: tuple[str, ...] = ()
    """Steps of `auto` to switch off, from `AUTO_STEPS`."""

    def __post_init__(self) -> None:
        spelled = {name.lower(): name for name in PROTOCOLS}.get(self.protocol.strip().lower())
        if spelled is None:
            raise SettingsError(
                f"unknown protocol {self.protocol!r}: choose from {', '.join(PROTOCOLS)}"
            )
        object.__setattr__(self, "protocol", spelled)
        for step in self.skip:
            if step not in AUTO_STEPS:
                raise SettingsError(f"unknown step {step!r}: choose from {', '.join(AUTO_STEPS)}")
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not 0 <= value < math.inf:
                raise SettingsError(f"{name} must be a finite number, 0 or more, not {value}")
        for name, limit in (("width_m", 100), ("local_radius_m", 200), ("noise_pct", 200)):
            value = getattr(self, name)
            if value is not None and not 0 < value <= limit:
                raise SettingsError(f"{name} must be above 0 and at most {limit}, not {value}")
        if not all(0 < gain < math.inf for gain in self.gain.values()):
            raise SettingsError("a machine's gain must be above 0")
        if not all(abs(delay_s) <= 120 for delay_s in self.delay_s.values()):
            raise SettingsError("a flow delay must lie between -120 and 120 s")
        low, high = self.min_yield_kg_ha, self.max_yield_kg_ha
        if low is not None and high is not None and low >= high:
            raise SettingsError(f"the lowest yield ({low:g}) must be below the highest ({high:g})")
