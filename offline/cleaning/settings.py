"""What the user may set about cleaning. Nothing has to be set."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from ...stream.corrections.settings import CorrectionSettings, Setting
from ...stream.errors import SettingsError

IQR_MULTIPLES = (1.0, 1.5, 2.0, 2.5)
LEVEL_IQRS: dict[str, tuple[float, float | None]] = {
    **{f"G{n}": (n, None) for n in IQR_MULTIPLES},
    **{f"G{n}L{m}": (n, m) for n in IQR_MULTIPLES for m in IQR_MULTIPLES},
}
"""Each of the study's levels, with the IQRs of its field rule and of its local rule, if any."""
LEVELS = tuple(LEVEL_IQRS)
PROTOCOLS = ("raw", "P0", "PP", *LEVELS, "3SD", "natale", "auto")


class Weighed(NamedTuple):
    """A field's weighbridge total."""

    mass_kg: float
    moisture_pct: float | None = None


@dataclass(frozen=True)
class CleanSettings(CorrectionSettings):
    """A protocol, the settings of the corrections, and those of the outlier rules and the map."""

    protocol: str = "auto"
    _: KW_ONLY
    local_radius_m: float | None = Setting("The radius of the local rule.", "M", 1e-3, 200).field()
    local_iqrs: float | None = Setting("The local rule keeps median +- N IQRs.", "N").field()
    noise_pct: float | None = Setting(
        "One record's noise: more smooths more.", "PCT", 1e-3, 200
    ).field()
    fill_gaps: bool = Setting("Map unlogged or uncut strips between passes too.").field(
        default=False
    )

    def __post_init__(self) -> None:
        spelled = {name.lower(): name for name in PROTOCOLS}.get(self.protocol.strip().lower())
        if spelled is None:
            raise SettingsError(
                f"unknown protocol {self.protocol!r}: choose from {', '.join(PROTOCOLS)}"
            )
        object.__setattr__(self, "protocol", spelled)
        super().__post_init__()

    def unused(self) -> list[str]:
        """The names of the settings that were given, but that the protocol does not use."""
        defaults = CleanSettings()
        return [
            field.name
            for field, setting in self.declared()
            if getattr(self, field.name) != getattr(defaults, field.name)
            and self.protocol not in (setting.protocols or PROTOCOLS[1:])
        ]

    def warnings(self) -> list[str]:
        return [
            f"The setting {name} has no effect under the protocol {self.protocol}."
            for name in self.unused()
        ]
