"""Flow delay: grain reaches the sensor some seconds after it was cut.

Passes driven in opposite directions then disagree about where the field's features lie. The delay
is the shift of the flow at which adjoining passes disagree least.
"""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import Flags, Floats
from ..passes.abeam import Abeam
from ..track.model import Track
from .agreement import Agreement
from .fit import SHIFTS_S, fit_delays
from .pass_timing import ERROR_S, time_pass_ends

NO_DELAY_S = (-1.0, 0.6)
"""A monitor may give the position for the middle of its interval: that only moves footprints."""
NEAR_NONE_S = 3.0
"""A sharp minimum this close to no delay, and no better than none, shows that there is none."""
ONE_WAY = 0.1
"""With a smaller share of opposite neighbours, the passes all run one way."""
AS_LOGGED = "passes agree best as logged"


class Delays(NamedTuple):
    """By machine."""

    delay_s: Floats
    """Positive where the flow lags; 0 where nothing is to be shifted."""
    ahead_s: Floats
    """For a flow that is not shifted, the travel time by which its footprints move ahead."""
    evidence: dict[int, dict[str, Any]]
    """For each machine whose delay was estimated: the verdict, the error and the curve."""
    unseen: Flags
    """Its passes all run one way, so a delay would move the map without showing."""

    @classmethod
    def none(cls, machines: int) -> "Delays":
        return cls(np.zeros(machines), np.zeros(machines), {}, np.zeros(machines, bool))

    @property
    def warnings(self) -> tuple[str, ...]:
        message = (
            "The passes all run one way, so no flow delay could be measured. Unless the monitor "
            "corrects it, the map is displaced along the passes: give --delay-s from another field."
        )
        return (message,) if self.unseen.any() else ()


def find_delays(
    track: Track,
    abeam: Abeam,
    flow_kg_s: Floats,
    typical_kg_m: Floats,
    kept: Flags,
    turning: Flags,
    fixed_s: Floats,
) -> Delays:
    """`fixed_s` has each machine's known delay, or NaN for one that is to be estimated.

    `typical_kg_m` is the grain that a metre of each record's swath usually gives.
    """
    if not np.isnan(fixed_s).any():
        return Delays.none(len(fixed_s))._replace(delay_s=fixed_s)
    agreement = Agreement(track, abeam, flow_kg_s, typical_kg_m, kept, turning)
    timing = time_pass_ends(track, flow_kg_s, len(fixed_s))
    fit = fit_delays(agreement, fixed_s, timing.onset_s)
    evidence, unseen = {}, np.zeros(len(fixed_s), bool)
    delays_s, ahead_s = np.nan_to_num(fixed_s), np.zeros(len(fixed_s))
    for machine in np.flatnonzero(np.isnan(fixed_s)).tolist():
        own, found_s = track.machine == machine, round(fit.delay_s[machine].item(), 1)
        learnt: dict[str, Any] = {}
        if machine not in fit.curves:
            verdict = "too few adjoining passes to tell"
        elif not fit.clear[machine]:
            near_none = fit.error_s[machine] < 1 and abs(found_s) < NEAR_NONE_S
            verdict = AS_LOGGED if near_none else "no clear minimum"
        elif NO_DELAY_S[0] < found_s < NO_DELAY_S[1]:
            verdict, ahead_s[machine] = AS_LOGGED, -found_s
        else:
            verdict, delays_s[machine] = "a clear minimum", found_s
        learnt["conclusive"] = verdict in (AS_LOGGED, "a clear minimum")
        if learnt["conclusive"]:
            learnt["standard_error_s"] = round(fit.error_s[machine].item(), 2)
        elif np.isfinite(timing.delay_s[machine]):
            verdict, delays_s[machine] = (
                "from the ends of the passes",
                timing.delay_s[machine].round(1),
            )
            learnt |= {"conclusive": True, "standard_error_s": ERROR_S}
        elif machine in fit.curves:
            opposite = (agreement.direction[1:] < 0)[:, agreement.machine[0] == machine]
            unseen[machine] = opposite.sum() < ONE_WAY * opposite.size
        if machine in fit.curves:
            learnt["best_shift_s"], learnt["depth"] = np.round(fit.minima[machine], 1).tolist()
            learnt["shift_s"] = SHIFTS_S.tolist()
            learnt["disagreement_pct"] = (100 * fit.curves[machine]).round(3).tolist()
        if track.assumed_rate[own].any():
            verdict += " (the log has no time, so its seconds are assumed)"
        evidence[machine] = {"delay_s": delays_s[machine].item(), "verdict": verdict} | learnt
    return Delays(delays_s, ahead_s, evidence, unseen)
