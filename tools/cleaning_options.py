"""The options that fix what a protocol would otherwise estimate."""

from typing import Annotated

from ..offline.cleaning.settings import AUTO_STEPS, EVERY_MACHINE, CleanSettings
from ..stream.errors import SettingsError
from .options import option

Number = float | None
Texts = list[str] | None


def clean_settings(
    min_yield: Annotated[Number, option("KG_HA", "Remove yields up to this.")] = None,
    max_yield: Annotated[Number, option("KG_HA", "Remove yields above this.")] = None,
    delay_s: Annotated[Texts, option("[MACHINE=]S", "Fix the flow delay. Repeatable.")] = None,
    gain: Annotated[
        Texts, option("MACHINE=X", "Fix how much too high a machine reads. Repeatable.")
    ] = None,
    width_m: Annotated[Number, option("M", "The header's full width.")] = None,
    min_speed_m_s: Annotated[Number, option("M_S", "Slower than this is a stop.")] = None,
    max_speed_change_pct: Annotated[
        Number, option("PCT", "The sharpest speed change kept.")
    ] = None,
    max_turn_deg_m: Annotated[Number, option("DEG_M", "The tightest curve kept.")] = None,
    pass_start_s: Annotated[Number, option("S", "Time removed at the start of a pass.")] = None,
    pass_end_s: Annotated[Number, option("S", "Time removed at the end of a pass.")] = None,
    max_overlap_pct: Annotated[Number, option("PCT", "The most overlap that is corrected.")] = None,
    local_radius_m: Annotated[Number, option("M", "The radius of the local rule.")] = None,
    local_iqrs: Annotated[Number, option("N", "The local rule keeps median +- N IQRs.")] = None,
    noise_pct: Annotated[Number, option("PCT", "One record's noise: more smooths more.")] = None,
    skip: Annotated[
        Texts, option("STEP,...", f"Switch off steps of auto: {', '.join(AUTO_STEPS)}.")
    ] = None,
) -> CleanSettings:
    return CleanSettings(
        min_yield_kg_ha=min_yield,
        max_yield_kg_ha=max_yield,
        delay_s=_by_machine(delay_s, "--delay-s"),
        gain=_by_machine(gain, "--gain"),
        width_m=width_m,
        min_speed_m_s=min_speed_m_s,
        max_speed_change_pct=max_speed_change_pct,
        max_turn_deg_m=max_turn_deg_m,
        pass_start_s=pass_start_s,
        pass_end_s=pass_end_s,
        max_overlap_pct=max_overlap_pct,
        local_radius_m=local_radius_m,
        local_iqrs=local_iqrs,
        noise_pct=noise_pct,
        skip=tuple(",".join(skip or ()).lower().replace(",", " ").split()),
    )


def _by_machine(given: Texts, flag: str) -> dict[str, float]:
    values = {}
    for text in given or ():
        machine, _, number = text.rpartition("=")
        try:
            values[machine.strip() or EVERY_MACHINE] = float(number)
        except ValueError:
            raise SettingsError(f"{flag} takes MACHINE=NUMBER, not {text!r}") from None
    return values
