"""Finds each machine's flow delay in a field, piece by piece.

`finalize`'s estimate runs on each piece, and the results are pooled by the inverse of their
variance. Until a field shows a delay, a borrowed or a guessed one serves its drafts.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...corrections.corrected import Corrected
from ...corrections.delay.estimate import NO_DELAY_S
from ...corrections.delay.flow import rebuild_flow
from ...corrections.delay.speed_timing import time_speed_changes
from ...corrections.log import Log
from ...corrections.pipeline import correct
from ...corrections.settings import CorrectionSettings
from .correcting import LoadedPiece, copies, sampled
from .estimates import Delay

_SETTINGS = CorrectionSettings(skip=("overlap", "ends", "mixing", "machines"))
_TENTATIVE_DEPTH, _USUAL_DELAYS_S = 2.0, (5, 16)
"""A shallower minimum than `finalize` asks for serves the drafts, if it lies where the delays of
uncorrected monitors do. Waiting would leave the first passes 20 m out of step."""
_SPEED_DEPTH = 1.0
"""The least depth for a guess from changes of speed. A first lap has few, so it is never deep."""
_LEAST_ERROR_S = 0.1
_SURE_S = 0.25
"""With a smaller error, half a metre of travel, no further piece is looked at."""
_MOST_PIECES = 4
"""A machine that has shown no sure delay in this many pieces is unlikely to show one."""
_NOTABLE_CHANGE_S = 0.3
"""A smaller change is not worth correcting the field again while it is being cut."""


class DelayEvidence(NamedTuple):
    """What one piece shows of one machine's delay."""

    delay_s: float | None
    error_s: float | None
    """The standard error, or `None` if the delay is only a guess."""


def measure_delays(loaded: LoadedPiece) -> dict[str, DelayEvidence]:
    samples = sampled(loaded)
    _, corrected = correct(samples.log, _SETTINGS, copies(loaded, samples))
    found = dict.fromkeys(samples.log.machine_names, DelayEvidence(None, None))
    for place, evidence in corrected.delays.evidence.items() if corrected else ():
        machine = samples.log.machine_names[place]
        if evidence["conclusive"]:
            found[machine] = DelayEvidence(evidence["delay_s"], evidence["standard_error_s"])
        elif corrected:
            guesses_s = _guesses_s(samples.log, corrected, place)
            usual_s = (s for s in guesses_s if _USUAL_DELAYS_S[0] <= s <= _USUAL_DELAYS_S[1])
            found[machine] = DelayEvidence(next(usual_s, None), None)
    return found


def is_enough(evidence: Sequence[DelayEvidence]) -> bool:
    """Whether further pieces would add nothing that matters to one machine's evidence."""
    return len(evidence) >= _MOST_PIECES or sum(map(_weight, evidence)) >= _SURE_S**-2


def own_delays(evidence: Mapping[str, Sequence[DelayEvidence]]) -> dict[str, Delay]:
    """The delays that the field itself shows, by machine."""
    delays = {}
    for machine, found in evidence.items():
        weights = list(map(_weight, found))
        if any(weights):
            mean_s = round(float(np.average([e.delay_s or 0 for e in found], weights=weights)), 1)
            is_none = NO_DELAY_S[0] < mean_s < NO_DELAY_S[1]
            delays[machine] = Delay(0.0 if is_none else mean_s, "this field")
    return delays


def guessed_delays(evidence: Mapping[str, Sequence[DelayEvidence]]) -> dict[str, Delay]:
    return {
        machine: Delay(float(each.delay_s), "first passes")
        for machine, found in evidence.items()
        for each in found
        if each.delay_s is not None
    }


def steadied(delays: Mapping[str, Delay], before: Mapping[str, Delay]) -> dict[str, Delay]:
    """Keeps each delay at its earlier value, unless it has changed notably."""
    return {
        machine: delay._replace(seconds=before[machine].seconds)
        if machine in before and abs(delay.seconds - before[machine].seconds) < _NOTABLE_CHANGE_S
        else delay
        for machine, delay in delays.items()
    }


def _weight(evidence: DelayEvidence) -> float:
    return 0.0 if evidence.error_s is None else max(evidence.error_s, _LEAST_ERROR_S) ** -2


def _guesses_s(log: Log, corrected: Corrected, machine: int) -> Iterator[float]:
    """Yields delays that are likely but not sure, the more exact kind first."""
    evidence, track = corrected.delays.evidence[machine], corrected.track
    if evidence.get("depth", 0) > _TENTATIVE_DEPTH:
        yield evidence["best_shift_s"]
    width_m, rows = corrected.widths.logged_m, track.record
    flow_kg_s = rebuild_flow(track, log.yield_kg_ha[rows], width_m, log["flow_kg_s"][rows])
    if (own := track.machine == machine).any():
        delay_s, depth = time_speed_changes(track, flow_kg_s, width_m, own)
        if depth > _SPEED_DEPTH:
            yield delay_s
