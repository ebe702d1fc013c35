"""Flow delay: grain reaches the sensor some seconds after it was cut.

Passes driven in opposite directions then disagree about where the field's features lie. The delay
is the shift of the flow at which adjoining passes disagree least. Where that minimum is shallow,
the other signs of the delay are pooled with it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...advice import Advice, Remedy
from ...arrays import Flags, Floats
from ..passes.abeam import Abeam
from ..track.model import Track
from .agreement import Agreement
from .fit import DEEP, SHIFTS_S, Scan, refine_delays, scan_delays
from .pass_timing import time_pass_ends
from .speed_timing import time_speed_changes
from .witnesses import Belief, Witness, pool_witnesses

NO_DELAY_S = (-1.0, 0.6)
"""A delay in this range only moves the footprints: some monitors log an interval's middle."""
NEAR_NONE_S = 3.0
"""A sharp minimum this close to no delay, and no better than none, shows that there is none."""
ONE_WAY = 0.1
"""With a smaller share of opposite neighbours, the passes all run one way."""
PASSES_ERROR_S, SPEED_ERROR_S, ENDS_ERROR_S = 3.0, 2.0, 3.0
"""The standard errors of a shallow minimum, of the changes of speed, and of the passes' ends."""
ENDS_TRUST = 0.97
"""The chance that a steady lag at the ends of the passes is a delay, and not the driver's habit."""
SURE, SURE_ERROR_S = 0.95, 4.0
"""Pooled signs shift the flow if a long delay has this chance, and is known this well."""
LIKELY = 0.8
"""From this chance on, a long delay that is left in draws a warning."""
AS_LOGGED, BY_PASSES = "passes agree best as logged", "a clear minimum"
POOLED = "from the pass ends, the changes of speed and the adjoining passes together"


class Delays(NamedTuple):
    """The flow delays. Arrays have an entry per machine."""

    delay_s: Floats
    """The delay that is taken off: positive where the flow lags, and 0 where it stays as logged."""
    ahead_s: Floats
    """For a flow that is not shifted, the travel time by which its footprints move ahead."""
    doubt_s: Floats
    """The root mean square of the delay that may be left, where the passes did not settle it."""
    evidence: dict[int, dict[str, Any]]
    """For each machine whose delay was estimated: the verdict, the error and the curve."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def none(cls, machines: int) -> "Delays":
        return cls(np.zeros(machines), np.zeros(machines), np.zeros(machines), {})


def find_delays(
    track: Track,
    abeam: Abeam,
    flow_kg_s: Floats,
    typical_kg_m: Floats,
    kept: Flags,
    turning: Flags,
    fixed_s: Floats,
    machine_names: Sequence[str],
) -> Delays:
    """Estimate the delay of each machine for which `fixed_s` has NaN.

    `typical_kg_m` is the grain that a metre of each record's swath usually gives.
    """
    found = Delays.none(len(fixed_s))._replace(delay_s=np.nan_to_num(fixed_s))
    unknown = np.flatnonzero(np.isnan(fixed_s)).tolist()
    if not unknown:
        return found
    agreement = Agreement(track, abeam, flow_kg_s, typical_kg_m, kept, turning)
    timing = time_pass_ends(track, flow_kg_s, len(fixed_s))
    scans = scan_delays(agreement, fixed_s)
    deep = [machine for machine, scan in scans.items() if scan.depth > DEEP]

    def witnesses(machine: int) -> list[Witness]:
        if machine not in unknown:
            return [Witness(fixed_s[machine], 1.0, 1.0)]
        own, heard = track.machine == machine, []
        if scan := scans.get(machine):
            heard.append(Witness.of_minimum(scan.shift_s, scan.depth, PASSES_ERROR_S))
        if np.isfinite(timing.delay_s[machine]):
            heard.append(Witness(timing.delay_s[machine], ENDS_ERROR_S, ENDS_TRUST))
        if len(deep) < len(unknown) and own.any():
            by_speed = time_speed_changes(track, flow_kg_s, typical_kg_m, own)
            heard.append(Witness.of_minimum(*by_speed, SPEED_ERROR_S))
        return heard

    beliefs = pool_witnesses([witnesses(machine) for machine in range(len(fixed_s))])
    # Passes of two machines show only the sum of their delays, so the others' are put in first.
    start_s = found.delay_s.copy()
    for machine in unknown:
        belief = beliefs[machine]
        start_s[machine] = (
            scans[machine].shift_s if machine in deep else belief.delay_s * _is_sure(belief)
        )
    fit = refine_delays(agreement, start_s, np.array(deep, np.intp), timing.onset_s)

    warnings = []
    for machine in unknown:
        belief, scan = beliefs[machine], scans.get(machine)
        fitted_s, error_s = round(fit.delay_s[machine].item(), 1), fit.error_s[machine].item()
        if fit.clear[machine] and NO_DELAY_S[0] < fitted_s < NO_DELAY_S[1]:
            verdict, found.ahead_s[machine] = AS_LOGGED, -fitted_s
        elif fit.clear[machine]:
            verdict, found.delay_s[machine] = BY_PASSES, fitted_s
        elif error_s < 1 and abs(fitted_s) < NEAR_NONE_S:
            verdict = AS_LOGGED
        elif _is_sure(belief):
            verdict, found.delay_s[machine] = POOLED, belief.delay_s
            found.doubt_s[machine] = error_s = belief.error_s
        else:
            verdict = "no clear minimum" if scan else "too few adjoining passes to tell"
            found.doubt_s[machine] = belief.chance_long**0.5 * np.hypot(*belief[1:])
            error_s = np.nan
            is_one_way = bool(scan) and _opposite_share(agreement, machine) < ONE_WAY
            warnings += _doubts(machine_names[machine], belief, is_one_way)
        if track.assumed_rate[track.machine == machine].any():
            verdict += " (the log has no time, so its seconds are assumed)"
        found.evidence[machine] = _evidence(found.delay_s[machine].item(), error_s, verdict, scan)
    return found._replace(warnings=tuple(warnings))


def _is_sure(belief: Belief) -> bool:
    return belief.chance_long > SURE and belief.error_s < SURE_ERROR_S


def _opposite_share(agreement: Agreement, machine: int) -> float:
    """The share of a machine's neighbours that were driven the opposite way."""
    opposite = (agreement.direction[1:] < 0)[:, agreement.machine[0] == machine]
    return float(opposite.mean()) if opposite.size else 1.0


def _doubts(name: str, belief: Belief, is_one_way: bool) -> list[Advice]:
    """The warning, if any, for a machine whose flow is left as logged for want of evidence."""
    left_in = "The map may be displaced along the passes, and its standard error allows for that."
    if belief.chance_long > LIKELY and belief.error_s < 2 * SURE_ERROR_S:
        fact = (
            f"The flow of machine {name} may lag by about {belief.delay_s:.0f} s, but the evidence "
            f"is too weak to correct it. {left_in}"
        )
        delay_s = {name: round(belief.delay_s)}
        return [Advice(fact, Remedy("If its other fields show such a delay", "delay_s", delay_s))]
    if is_one_way:
        fact = (
            f"The passes of machine {name} all run one way, so no flow delay could be measured. "
            f"{left_in}"
        )
        return [Advice(fact, Remedy("If its other fields show its delay", "delay_s"))]
    return []


def _evidence(delay_s: float, error_s: float, verdict: str, scan: Scan | None) -> dict[str, Any]:
    """What the summary says of one machine's delay. `error_s` is NaN if it is not known."""
    evidence = {"delay_s": delay_s, "verdict": verdict, "conclusive": bool(np.isfinite(error_s))}
    if np.isfinite(error_s):
        evidence["standard_error_s"] = round(error_s, 2)
    if scan:
        evidence["best_shift_s"], evidence["depth"] = scan.shift_s, round(scan.depth, 1)
        evidence["shift_s"] = SHIFTS_S.tolist()
        evidence["disagreement_pct"] = (100 * scan.disagreement).round(3).tolist()
    return evidence
