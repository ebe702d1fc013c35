"""How a session is doing, for the status line and the cab page, which run in other threads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from ..flags.verdict import Verdict
from ..record import Record
from .alerts import RecordWatch, machine_alerts
from .fields.drawing import BoxMap
from .fields.keeper import Keeper
from .fields.overview import Overview
from .fleet import Fleet
from .peers import PeerRecords

SILENCE_S = 10.0
_MAX_MACHINES = 16
_NO_FIELD = dict.fromkeys(
    (
        *("id", "name", "crop", "year", "basis", "bushel_kg", "width_m", "epsg"),
        *("area_ha", "mean_kg_ha", "mass_kg", "flagged_pct", "state", "revision", "calibration"),
    )
) | {"delay_s": {}, "gain": {}}


class Status:
    """A session's progress. Pass one to `listen` or `replay`, and call `snapshot` in any thread."""

    def __init__(self) -> None:
        self.journal: Path | None = None
        """The journal's folder, once the session has begun."""
        self.peer_contacts: Callable[[], list[dict[str, Any]]] = list
        """Tells how the contact with each peer is. `listen` sets it."""
        self._lock = threading.Lock()
        self._keeper: Keeper | None = None
        self._state = "starting"
        self._counts: dict[str, int] = {}
        self._troubles: dict[str, str] = {}
        self._outside_troubles: dict[str, str] = {}
        self._record_at_s = time.monotonic()
        self._noise_at_s = -SILENCE_S
        self._last: tuple[Record, Verdict] | None = None
        self._recent_kg_ha: deque[float] = deque(maxlen=7)
        self._watches: dict[str | None, RecordWatch] = {}
        self._fleet = Fleet()
        self._machines: list[dict[str, Any]] = []

    def attach(self, keeper: Keeper, journal: Path, is_live: bool) -> None:
        self._keeper, self.journal = keeper, journal
        keeper.see_peer = self._see_peer
        self._state = "listening" if is_live else "replaying"

    def see(self, records: Sequence[Record], live: Sequence[Verdict]) -> None:
        with self._lock:
            self._record_at_s, self._last = time.monotonic(), (records[-1], live[-1])
            for record, verdict in zip(records, live, strict=True):
                self._watch_of(record.machine).see(record, verdict, self._record_at_s)
                if verdict.entered:
                    self._recent_kg_ha.append(record.yield_kg_ha or 0)
            self._fleet.see(None, records, self._record_at_s)

    def see_noise(self) -> None:
        self._noise_at_s = time.monotonic()

    def report(self, counts: dict[str, int], troubles: dict[str, str]) -> None:
        """Takes the session's counts, and what is wrong with its ports and files."""
        self._counts, self._troubles = counts, troubles
        # Here, because pyproj would set itself up anew in each of the page's threads.
        with self._lock:
            epsg = _current(self._overview.fields)["epsg"]
            self._machines = self._fleet.machines(epsg, time.monotonic())

    def alert(self, kind: str, text: str | None) -> None:
        """Raises or clears an alert from outside the session, such as the cab page's own."""
        with self._lock:
            self._outside_troubles.pop(kind, None)
            if text:
                self._outside_troubles[kind] = text

    def finish(self) -> None:
        self._state = "replayed" if self._state == "replaying" else "stopped"

    def snapshot(self) -> dict[str, Any]:
        """Returns plain JSON values: the `field` under way with its totals, all `fields`,
        `machines`, `peers`, `loads`, `counts`, `alerts` and the last live `flag`."""
        overview = self._overview
        field = _current(fields := overview.fields)
        with self._lock:
            record, verdict = self._last or (None, None)
            is_cutting = verdict and verdict.entered and not self._is_silent()
            now_kg_ha = median(self._recent_kg_ha) if is_cutting else None
        if now_kg_ha and record:
            now_kg_ha /= field["gain"].get(record.machine or field["name"], 1.0)
        return {
            "state": self._state,
            "field": field | {"now_kg_ha": now_kg_ha},
            "fields": fields,
            "machines": self._machines,
            "peers": self.peer_contacts(),
            "loads": {str(key): load for key, load in overview.loads.items()},
            "corrects": not self._keeper or self._keeper.corrects,
            "counts": self._counts,
            "alerts": self.alerts(),
            "flag": verdict.flag if verdict else None,
            "lacks_width": bool(record and not record.width_m and record.yield_kg_ha is None),
        }

    def alerts(self) -> dict[str, str]:
        """Tells what the operator should act on now, by kind."""
        with self._lock:
            alerts = self._troubles | self._outside_troubles
            if self._is_silent():
                return alerts | self._silence_alerts()
            return alerts | machine_alerts(self._watches)

    def field_map(self, id: int) -> BoxMap | None:
        """Draws one of the snapshot's `fields`."""
        return self._keeper.map_of(id) if self._keeper else None

    def spans_of(self, id: int) -> list[tuple[int, int]]:
        """Lists the runs of the box's own records in a field: each first number, and the end."""
        return self._keeper.spans_of(id) if self._keeper else []

    @property
    def _overview(self) -> Overview:
        return self._keeper.overview if self._keeper else Overview()

    def _see_peer(self, news: PeerRecords) -> None:
        with self._lock:
            self._fleet.see(news.key, news.records, time.monotonic())

    def _watch_of(self, machine: str | None) -> RecordWatch:
        if machine not in self._watches:
            if len(self._watches) == _MAX_MACHINES:
                del self._watches[next(iter(self._watches))]
            self._watches[machine] = RecordWatch()
        return self._watches[machine]

    def _is_silent(self) -> bool:
        return time.monotonic() - self._record_at_s > SILENCE_S

    def _silence_alerts(self) -> dict[str, str]:
        # A replay is silent while it corrects a large field, and that is no fault.
        if "port" in self._troubles or self._state.startswith("replay"):
            return {}
        if time.monotonic() - self._noise_at_s < SILENCE_S:
            return {"no_data": "No data that can be read. Check the baud rate, wire and columns."}
        return {"no_data": "No data from the monitor. Check that it is on and logging."}


def _current(fields: list[dict[str, Any]]) -> dict[str, Any]:
    return next((field for field in fields if field["is_current"]), _NO_FIELD)
