"""Turn the few settings that a user changed into the whole values that the edits file holds."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...stream.corrections.settings import EVERY_MACHINE
from ...stream.errors import SettingsError
from ..cleaning.settings import CleanSettings
from ..edits.file import with_settings


def changed_settings(
    before: CleanSettings, changes: Mapping[str, Any], machines: Sequence[str]
) -> dict[str, Any]:
    """Return the new value of each setting that `changes` names. Raises for one out of range.

    `gain` and `delay_s` name only the machines that change, with null to go back to the estimate.
    `skip` has true or false for only the steps that change.

    >>> before = CleanSettings(gain={"red": 1.1}, skip=("ends",))
    >>> changes = {"gain": {"green": 0.9}, "skip": {"ends": False}}
    >>> changed_settings(before, changes, ["red", "green"])
    {'gain': {'red': 1.1, 'green': 0.9}, 'skip': []}
    """
    values = dict(changes)
    try:
        for name in ("delay_s", "gain"):
            if name in changes:
                values[name] = _by_machine(getattr(before, name), changes[name], machines)
        if len(machines) == 1 and list(values.get("delay_s", ())) == list(machines):
            # This also holds for a file that is renamed, or a machine that comes later.
            values["delay_s"] = {EVERY_MACHINE: values["delay_s"][machines[0]]}
        if "skip" in changes:
            skipped = dict.fromkeys(before.skip, True) | changes["skip"]
            values["skip"] = [step for step, is_skipped in skipped.items() if is_skipped]
        with_settings(before, values)
    except (TypeError, ValueError, AttributeError):
        raise SettingsError(f"these are not valid settings: {dict(changes)}") from None
    return values


def _by_machine(
    before: Mapping[str, float], changes: Mapping[str, float | None], machines: Sequence[str]
) -> dict[str, float]:
    values = {name: before.get(name, before.get(EVERY_MACHINE)) for name in machines}
    values |= changes
    return {name: float(value) for name, value in values.items() if value is not None}
