"""Which fields were cut by the same machine, and hold the same crop, where the logs do not say."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from ....stream.corrections.gains.calibration_loads import name_key
from .evidence import PAUSE_S, FieldEvidence, MachineWork, has_date

_SAME_WIDTH = 1.03
"""Header widths within this ratio are one header's, logged in other units or rounded."""
_SAME_CROP_S = 3 * 86_400
"""Fields without a crop's name hold the same crop if they were cut within this time."""


def crop_groups(fields: Sequence[FieldEvidence]) -> list[str]:
    """For each field, a text that is equal for the fields of one crop and season."""
    groups = [f"{field['year']} {field['crop'] or place}" for place, field in enumerate(fields)]
    unnamed = sorted(
        (first_s, last_s, place)
        for place, field in enumerate(fields)
        if not field["crop"]
        for work in field["machines"]
        for first_s, last_s in work["spans_s"]
        if has_date(first_s)
    )
    for (_, ended_s, before), (began_s, _, place) in pairwise(unnamed):
        if began_s - ended_s < _SAME_CROP_S:
            groups[place] = groups[before]
    return groups


def machine_identities(
    fields: Sequence[FieldEvidence], groups: Sequence[str]
) -> list[dict[str, str]]:
    """For each field, its machines' identities in the season, by their names in that field.

    The unnamed machines of one crop are one machine, unless their headers differ in width, or two
    of them worked in one field or at one time. Then only the same file means the same machine.
    """
    identities: list[dict[str, str]] = [{} for _ in fields]
    unnamed: dict[str, list[tuple[int, MachineWork]]] = defaultdict(list)
    for place, field in enumerate(fields):
        for work in field["machines"]:
            identities[place][work["name"]] = name_key(work["name"])
            if not work["named"]:
                unnamed[groups[place]].append((place, work))
    for works in unnamed.values():
        for number, alike in enumerate(_by_width(works)):
            if not _are_several(alike):
                for place, work in alike:
                    # No name has two spaces in a row after `name_key`.
                    identities[place][work["name"]] = f"unnamed  {number}"
    return identities


def _by_width(works: list[tuple[int, MachineWork]]) -> list[list[tuple[int, MachineWork]]]:
    classes: list[list[tuple[int, MachineWork]]] = []
    for each in sorted(works, key=lambda each: each[1]["width_m"] or 0):
        if classes and (each[1]["width_m"] or 0) <= _SAME_WIDTH * (
            classes[-1][0][1]["width_m"] or 0
        ):
            classes[-1].append(each)
        else:
            classes.append([each])
    return classes


def _are_several(works: list[tuple[int, MachineWork]]) -> bool:
    named_in_fields = {(place, work["name"]) for place, work in works}
    if len(named_in_fields) > len({place for place, _ in works}):
        return True
    spans = sorted(
        (first_s, last_s, work["name"])
        for _, work in works
        for first_s, last_s in work["spans_s"]
        if has_date(first_s)
    )
    busy_until_s, busy_name = 0.0, ""
    for first_s, last_s, name in spans:
        if name != busy_name and min(busy_until_s, last_s) - first_s > PAUSE_S:
            return True
        busy_until_s, busy_name = max((busy_until_s, busy_name), (last_s, name))
    return False
