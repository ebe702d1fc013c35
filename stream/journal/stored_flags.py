"""The stream's verdicts as the journal keeps them, so that nothing has to be judged twice.

They ride at the end of settings frames, as `{stage: {flag: [first, count, first, count...]}}`:
runs of record numbers, with "" for a record that was kept.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..arrays import Indices, Reasons, ranges
from ..reasons import Reason
from .format import SETTINGS, VERSION
from .pieces import Piece, frames_starting

REASONS = {reason.label: reason for reason in Reason}
_VERDICTS_PER_FRAME = 5000
"""A verdict takes at most 10 bytes, so this many fit in a frame."""
_FLAGS_START = bytes([0x94, SETTINGS, VERSION])


def packed(stage: str, numbers: Indices, reasons: Reasons) -> Iterator[dict[str, Any]]:
    """Packs one stage's verdicts into as many maps as they need, one for each frame."""
    order = np.argsort(numbers, kind="stable")
    for start in range(0, len(order), _VERDICTS_PER_FRAME):
        rows = order[start : start + _VERDICTS_PER_FRAME]
        some, why = numbers[rows], reasons[rows]
        starts = np.flatnonzero(np.append(True, (np.diff(some) != 1) | (np.diff(why) != 0)))
        runs = np.column_stack([some[starts], np.diff(starts, append=len(some))])
        labels = {Reason(reason).label: why[starts] == reason for reason in set(why.tolist())}
        yield {stage: {label: runs[own].ravel().tolist() for label, own in sorted(labels.items())}}


def stored(pieces: Iterable[Piece]) -> Iterator[tuple[str, Indices, Reason]]:
    """Yields each stored stage, record numbers and reason in order, without parsing the records."""
    for piece in pieces:
        for _, values in frames_starting(piece, _FLAGS_START):
            if isinstance(values[-1], dict):
                yield from _unpacked(values[-1])


def _unpacked(flags: dict[str, Any]) -> Iterator[tuple[str, Indices, Reason]]:
    for stage in ("live", "settled"):
        for label, runs in flags.get(stage, {}).items():
            if label in REASONS:
                first, count = np.array(runs, np.intp).reshape(-1, 2).T
                yield stage, ranges(first, count)[1], REASONS[label]
