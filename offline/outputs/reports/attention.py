"""Which fields need a look first. All of it comes from their entries in `summary.json`."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from ....stream.crops import find_crop
from ....stream.reasons import Reason

_Entry = TypeVar("_Entry", bound=Mapping[str, Any])

_NOT_HARVEST = (Reason.ROAD, Reason.HEADER_UP, Reason.OUTSIDE_BOUNDARY, Reason.ZERO_YIELD)
_USUAL_LOSS = 0.25
"""Sound logs lose up to this share of their readings, or of their area, to turns and overlap."""
_WHOLE_FIELD_SETTINGS = ("year", "crop")
"""If one of these is wrong, the whole field is filed, and compared with others, wrongly."""
_PER_WARNING = 0.1
"""The share at stake in a warning whose cause has no figure in the summary."""


def distinct_records(field: Mapping[str, Any]) -> int:
    """The records without second copies, which are neither kept nor removed."""
    return field["records"] - field["removed"].get(Reason.DUPLICATE.label, 0)


def worst_first(fields: Iterable[_Entry]) -> list[_Entry]:
    """Empty maps, then the fields with a warning, then the rest; each by what is at stake."""
    return sorted(
        fields,
        key=lambda field: (
            field["mean_kg_ha"] is not None,
            not field["warnings"],
            -_share_at_stake(field),
        ),
    )


def _share_at_stake(field: Mapping[str, Any]) -> float:
    """Roughly how much of the field's result may be wrong. It serves only to order the fields.

    A fault that concerns the whole field counts for more than all faults of degree together.
    """
    estimates, crop = field["estimates"], find_crop(field["crop"])
    remedies = {
        each["setting"] for advice in field.get("advice", ()) for each in advice["remedies"]
    }
    monitor_ha = ((field.get("reconciliation") or {}).get("monitor") or {}).get("area_ha")
    whole_field_faults = (
        bool(crop and (field["mean_kg_ha"] or 0) > crop.max_kg_ha)
        + bool(field.get("failure"))
        + len(remedies.intersection(_WHOLE_FIELD_SETTINGS))
    )
    idle = sum(field["removed"].get(why.label, 0) for why in _NOT_HARVEST)
    removed = 1 - field["kept"] / max(distinct_records(field) - idle, 1)
    factors = [*field["gain"].values(), estimates.get("weighbridge_factor", 1)]
    gap_ha = estimates.get("gap_ha", 0)
    of_degree = (
        max(removed - _USUAL_LOSS, 0)
        + (max(1 - field["area_ha"] / monitor_ha - _USUAL_LOSS, 0) if monitor_ha else 0)
        + max(abs(factor - 1) for factor in factors)
        + gap_ha / (gap_ha + field["area_ha"] or 1)
        + _PER_WARNING * len(field["warnings"])
    )
    return whole_field_faults + of_degree / (1 + of_degree)
