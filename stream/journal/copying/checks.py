"""Checks the frames that another computer sent, so that no reader of the copy can trip on them."""

from collections.abc import Sequence
from functools import lru_cache
from types import NoneType
from typing import Any, get_args, get_type_hints

from ...framing import frame_end
from ...record import MoistureBasis, Record
from ..format import RECORD, SETTINGS, STATEMENT, UNDECODED, VERSION, journal_framing

_MAX_NUMBER = 1 << 31
"""No record's number is this high: it takes 120,000 hours at five records a second."""
_MAX_RUN = 1 << 16
_RECORD_TYPES = [
    {str, NoneType} if str in get_args(hint) or hint == MoistureBasis
    else {bytes, NoneType} if bytes in get_args(hint)
    else {int, float, bool, NoneType}
    for hint in get_type_hints(Record).values()
]  # fmt: skip
_SETTING_TYPES = dict.fromkeys(("source", "mark", "box", "journal"), str) | {
    "filter": dict,
    "options": dict,
    "header": list,
    "next_number": int,
    "source_records": int,
    "empty_share": float,
}


def checked_frames(data: bytes, is_end: bool) -> bytes:
    """Returns `data` up to the end of its last sound frame, with zeros in place of damage.

    The zeros keep the copy as long as the original, and readers count them as damage. Unless the
    file ends here, long damage at the end is passed too, so that the copy gets beyond it.
    """
    framing, checked = journal_framing(), bytearray(data)
    at = sound_end = 0
    for found in framing.feed(data) + (framing.flush() if is_end else []):
        end = at + len(found) if type(found) is bytes else frame_end(data, at)
        if type(found) is list and _is_sound(found):
            sound_end = end
        else:
            checked[at:end] = bytes(end - at)
        at = end
    return bytes(checked[: sound_end if is_end else sound_end or at])


def _is_sound(values: list[Any]) -> bool:
    kind = values[0]
    if kind == RECORD:
        return len(values) >= 5 and _is_count(values[1]) and _is_record(values[2:])
    if kind == SETTINGS:
        match values:
            case [_, int(version), *_] if version > VERSION:
                return True  # A later release can read it.
            case [_, int(), dict(settings), *flags]:
                return _are_settings(settings) and all(map(_are_flags, flags))
        return False
    if kind == UNDECODED:
        match values:
            case [_, bytes(), *fixes]:
                return all(type(fix) is list and _is_record(fix) for fix in fixes[:1])
        return False
    # A statement is checked whenever it is read, and other kinds are skipped.
    return type(kind) is int and kind >= STATEMENT


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < _MAX_NUMBER


def _is_record(values: Sequence[Any]) -> bool:
    return _are_record_types(tuple(map(type, values[: len(_RECORD_TYPES)])))


@lru_cache(maxsize=256)
def _are_record_types(types: tuple[type, ...]) -> bool:
    return all(own in allowed for own, allowed in zip(types, _RECORD_TYPES, strict=False))


def _are_settings(settings: dict[str, Any]) -> bool:
    return (
        all(type(settings.get(name)) in (kind, NoneType) for name, kind in _SETTING_TYPES.items())
        and _is_count(settings.get("next_number") or 0)
        and all(type(name) is str for name in settings.get("header") or ())
    )


def _are_flags(flags: Any) -> bool:
    return type(flags) is dict and all(
        type(stage) is dict and all(map(_are_runs, stage.values())) for stage in flags.values()
    )


def _are_runs(runs: Any) -> bool:
    is_pairs = type(runs) is list and len(runs) % 2 == 0 and all(map(_is_count, runs))
    return is_pairs and sum(runs[1::2]) < _MAX_RUN
