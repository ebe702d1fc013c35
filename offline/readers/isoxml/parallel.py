"""Joins TimeLogs that ran side by side, each with a part of one machine's values."""

from collections.abc import Hashable

import numpy as np

from ....stream.arrays import Floats
from ....stream.inputs.devices import Channel
from ....stream.inputs.process_data import MEASURES
from .timelog import TimeLog

_MAX_PARALLEL_LOGS = 16
_COVERED = 0.95
"""A log with readings of its own only completes another that covers this share of its time."""


def group_logs(logs: list[TimeLog]) -> dict[TimeLog, list[TimeLog]]:
    """Return each log that gives records, with the logs that ran beside it and complete it.

    Two logs of the same sensor, or of two harvesters, both give records.
    """
    ranks = {quantity: rank for rank, quantity in enumerate(MEASURES)}
    with_crop = [log for log in logs if log.measures]
    harvesters = {log.measures[0].device for log in with_crop}
    groups: dict[TimeLog, list[TimeLog]] = {}
    taken: set[TimeLog] = set()
    for main in sorted(
        with_crop, key=lambda g: (not g.has_position, ranks[g.measures[0].quantity])
    ):
        if main not in taken:
            others = harvesters - {main.measures[0].device}
            beside = (log for log in logs if log not in groups and _completes(log, main, others))
            groups[main] = list(beside)[:_MAX_PARALLEL_LOGS]
            taken.update(groups[main])
    return {log: groups[log] for log in logs if log in groups}


def _completes(log: TimeLog, main: TimeLog, other_harvesters: set[Hashable]) -> bool:
    shared_s = min(log.end_s, main.end_s) - max(log.start_s, main.start_s)
    needed_s = _COVERED * (log.end_s - log.start_s) if log.measures else 0
    return (
        shared_s >= needed_s
        and other_harvesters.isdisjoint(log.devices)
        and set(log.measures).isdisjoint(main.measures)
    )


def channel_changes(main: TimeLog, beside: list[TimeLog]) -> dict[Channel, Floats]:
    """Return the times and the new values at which each channel that `main` lacks changes."""
    parts: dict[Channel, list[Floats]] = {}
    for batch in (batch for log in beside for batch in log.batches()):
        for channel, values in batch.values.items():
            # Another device may be on a tractor that drives alongside.
            is_foreign = channel.device != main.measures[0].device
            if channel not in main.extremes and not (is_foreign and "speed" in channel.quantity):
                changed = np.isfinite(values) & np.append(True, np.diff(values) != 0)
                points = np.array([batch.terminal_s[changed], values[changed]])
                parts.setdefault(channel, []).append(points)
    joined = {channel: np.hstack(points) for channel, points in parts.items()}
    return {
        channel: each[:, np.argsort(each[0], kind="stable")] for channel, each in joined.items()
    }
