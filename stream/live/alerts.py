"""Watches one machine's records for faults that the operator should act on.

Each fault must last some seconds, so that it means the same at any logging rate.
"""

from collections import deque
from collections.abc import Mapping

from ..flags.verdict import Verdict
from ..reasons import Reason
from ..record import Record

NO_POSITION_S = 3.0
STUCK_S = 20.0
NO_FLOW_S = 90.0
"""Crossing a drowned patch with the header down seldom takes longer."""
ODD_RUN_S, ODD_SHARE = 90.0, 0.8
"""A poor patch or a narrow pass gives a run of flags too, but seldom so long and so unbroken."""
_CUTTING_M_S = 0.5
_LONGEST_STEP_S = 6.0
"""A longer time between records is a pause in logging, and counts for nothing."""
_NO_POSITION, _ABOVE_MAXIMUM = Reason.NO_POSITION.label, Reason.ABOVE_MAXIMUM.label


class RecordWatch:
    def __init__(self) -> None:
        self._last_s: float | None = None
        self._without_position_s = 0.0
        self._flow: float | None = None
        self._same_flow_s = 0.0
        self._readings: deque[tuple[float, bool]] = deque()
        """The seconds that each of the latest readings of the crop stands for, and if flagged."""
        self._reading_s = self._flagged_s = 0.0
        self._is_odd_run = False

    def see(self, record: Record, live: Verdict, arrived_s: float) -> None:
        """Takes in a record. `arrived_s` stands in for its time if the monitor sends none."""
        time_s = arrived_s if record.time_s is None else record.time_s
        step_s = 0.0 if self._last_s is None else time_s - self._last_s
        if record.time_s is None and record.interval_s:
            step_s = record.interval_s
        self._last_s, step_s = time_s, step_s if 0 < step_s <= _LONGEST_STEP_S else 0.0
        self._without_position_s = (self._without_position_s + step_s) * (live.flag == _NO_POSITION)
        self._watch_flow(record, step_s)
        if step_s and (live.entered or live.flag == _ABOVE_MAXIMUM):
            self._watch_flags(step_s, live.flag is not None)

    def alerts(self) -> dict[str, str]:
        alerts = {}
        if self._without_position_s >= NO_POSITION_S:
            alerts["no_position"] = "No position. Check the GPS receiver and its antenna."
        if self._same_flow_s >= NO_FLOW_S and self._flow == 0:
            alerts["stuck_flow"] = "No grain flow with the header down. Check the flow sensor."
        elif self._same_flow_s >= STUCK_S and self._flow:
            alerts["stuck_flow"] = "The flow sensor seems stuck. Check it for dirt or crop."
        if self._is_odd_run:
            alerts["run_of_flags"] = "A run of odd readings. Check the width and the flow sensor."
        return alerts

    def _watch_flow(self, record: Record, step_s: float) -> None:
        flow = record.yield_kg_ha if record.flow_kg_s is None else record.flow_kg_s
        moving = record.speed_m_s is None or record.speed_m_s > _CUTTING_M_S
        # No flow is a fault only when the header is known to be down.
        cutting = moving and (record.header_down or (record.header_down is None and bool(flow)))
        is_same = cutting and flow is not None and flow == self._flow
        self._flow, self._same_flow_s = flow, self._same_flow_s + step_s if is_same else 0.0

    def _watch_flags(self, step_s: float, flagged: bool) -> None:
        self._readings.append((step_s, flagged))
        self._reading_s += step_s
        self._flagged_s += step_s * flagged
        while self._reading_s > ODD_RUN_S:
            step_s, flagged = self._readings.popleft()
            self._reading_s -= step_s
            self._flagged_s -= step_s * flagged
        # It clears at half the share, so that one run raises one alert.
        self._is_odd_run = self._flagged_s >= ODD_SHARE * ODD_RUN_S / (1 + self._is_odd_run)


def machine_alerts(watches: Mapping[str | None, RecordWatch]) -> dict[str, str]:
    """Gathers the alerts of all machines, by kind. Each names the machines that it is about."""
    machines: dict[str, dict[str, list[str]]] = {}
    for machine, watch in watches.items():
        for kind, text in watch.alerts().items():
            named = machines.setdefault(kind, {}).setdefault(text, [])
            named += [machine] if machine else []
    return {
        kind: " ".join(
            f"{', '.join(names)}: {text}" if names else text for text, names in by.items()
        )
        for kind, by in machines.items()
    }
