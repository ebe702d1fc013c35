"""Turns the page's POST requests into calls of the `Seat`."""

import json
from typing import Any

from ...stream.errors import SettingsError
from ...stream.journal.statements import Labels
from ...stream.live.seat import MASS_UNITS, Seat
from ...stream.live.status import Status

CHANGES = {
    "/pin": (),
    "/settings": (*Labels._fields, "so_far", "onward", "corrects"),
    "/loads/start": (),
    "/loads/end": (),
    "/loads/weight": ("key", *MASS_UNITS, "moisture_pct"),
    "/withdraw": ("key",),
}
"""The keys that each address takes. `/pin` only checks the PIN."""


def make_change(path: str, body: bytes, seat: Seat, status: Status) -> None:
    """Makes the change that a request asks for, and returns once it is on the disk."""
    try:
        values = json.loads(body or b"{}")
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise SettingsError("the request must be a JSON object")
    if values.keys() - CHANGES[path]:
        raise SettingsError(f"{path} takes only these keys: {', '.join(CHANGES[path]) or 'none'}")
    match path:
        case "/settings":
            _set_labels(values, seat, status)
        case "/loads/start":
            seat.start_load()
        case "/loads/end":
            seat.end_load()
        case "/loads/weight":
            seat.weigh_load(values.pop("key", None), **values)
        case "/withdraw":
            seat.withdraw(values.get("key", -1))


def _set_labels(values: dict[str, Any], seat: Seat, status: Status) -> None:
    field_id, onward, key = (values.pop(name, None) for name in ("so_far", "onward", "corrects"))
    if key is not None:
        return seat.correct(key, **values)
    if field_id is None or field_id is False:
        return seat.label(**values)
    fields = status.snapshot()["fields"]
    field = next(
        (f for f in fields if (f["is_current"] if field_id is True else f["id"] == field_id)), None
    )
    if field_id is True and not field:  # Without a width, a flow gives no yield and so no field.
        return seat.label([seat.this_run()], onward is None or bool(onward), **values)
    if not (field and (ranges := status.spans_of(field["id"]))):
        raise SettingsError("this combine has cut nothing in that field")
    return seat.label(ranges, field["is_current"] if onward is None else bool(onward), **values)
