"""From a protocol's name to a cleaned field."""

from collections.abc import Sequence
from dataclasses import replace

from ..model.cleaned import CleanedField
from ..model.field import Field
from .auto import clean_auto
from .levels import clean_by_levels
from .limits import limit_warnings
from .natale import clean_natale
from .settings import CleanSettings, Weighed
from .weighed import scale_to_weighed


def clean_field(
    field: Field, settings: CleanSettings, weighed: Weighed | None = None, threads: int = 1
) -> CleanedField:
    """The field under the settings' protocol, scaled to its weighed mass if that is given."""
    cleaned = clean_levels(field, [settings.protocol], settings, threads)[settings.protocol]
    return cleaned if weighed is None else scale_to_weighed(cleaned, weighed)


def clean_levels(
    field: Field, protocols: Sequence[str], settings: CleanSettings, threads: int = 1
) -> dict[str, CleanedField]:
    """The field under several protocols, sharing the work that they have in common."""
    levels = [name for name in protocols if name not in ("auto", "natale")]
    cleaned = clean_by_levels(field, levels, settings, threads) if levels else {}
    if "natale" in protocols:
        cleaned["natale"] = clean_natale(field, settings)
    if "auto" in protocols:
        cleaned["auto"] = clean_auto(field, settings, threads)
    if warnings := limit_warnings(field, settings):
        for name in cleaned.keys() - {"raw"}:
            cleaned[name] = replace(cleaned[name], warnings=warnings + cleaned[name].warnings)
    return {name: cleaned[name] for name in protocols}
