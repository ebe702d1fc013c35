"""The route of a real log, along which a known crop can be cut."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..stream.errors import InputError
from ..stream.geo import has_position, offsets_m, to_metres
from ..stream.limits import is_plausible_width
from ..stream.record import Record
from .drive import TrueDrive
from .pass_spacing import evenly_spaced
from .real_track import LoggedTrack
from .scenario import MAX_HECTARES, MAX_RATE_HZ, Scenario
from .truth import Placement

MIN_RECORDS = 30
"""A machine with fewer records is left out."""
GRAIN_SHARE = 0.05
"""A reading below this share of the median yield is a trickle from an empty machine."""
MAX_SPAN_M = 2 * (MAX_HECTARES * 10_000) ** 0.5
_NUMBERS = [
    *("lon", "lat", "yield_kg_ha"),
    *("time_s", "sequence", "interval_s", "width_m", "header_down"),
]
_YEAR_1990_S = 631_152_000


class RealRoute:
    """Where and when each machine of a real log drove, and where it had grain.

    `log` holds one field's records: `Record`s, or a table or dictionary of arrays with their field
    names. `lon`, `lat` and `yield_kg_ha` are required; the yield only tells where a crop stood.
    Without `time_s` or `sequence`, the rows must be in the order driven. `width_m` replaces the
    logged widths; where there is neither, the scenario's is used.
    """

    def __init__(
        self,
        log: pd.DataFrame | Mapping[str, Any] | Iterable[Record],
        width_m: float | None = None,
    ) -> None:
        given = pd.DataFrame(log if isinstance(log, pd.DataFrame | Mapping) else list(log))
        table = given.reindex(columns=_NUMBERS).astype(float)
        names = given.reindex(columns=["machine"])["machine"]
        table["machine"] = names.astype(object).fillna("combine")
        table = table[has_position(table["lon"], table["lat"])]
        usual_kg_ha = table["yield_kg_ha"][table["yield_kg_ha"] > 0].median()
        table = table.assign(had_grain=table["yield_kg_ha"] > GRAIN_SHARE * usual_kg_ha)
        timed = table["time_s"].nunique() > len(table) / 100 + 1
        table = table.dropna(subset="time_s") if timed else table.assign(time_s=np.nan)

        self._tracks: dict[str, LoggedTrack] = {}
        self._widths_m: dict[str, float | None] = {}
        for name, own in table.groupby("machine", sort=False):
            grain = own["had_grain"] & (own["header_down"] != 0)
            if grain.sum() >= MIN_RECORDS and own["time_s"].nunique() != 1:
                self._tracks[str(name)] = LoggedTrack.from_log(own)
                self._widths_m[str(name)] = width_m or _header_width_m(own["width_m"])
        if not self._tracks:
            raise InputError(f"a route needs {MIN_RECORDS} records with a position and grain")

    def adapt(self, scenario: Scenario) -> Scenario:
        """The scenario with this route's place, direction, machines, width and logging rate."""
        tracks = list(self._tracks.values())
        lon = np.concatenate([track.lon[track.had_grain] for track in tracks])
        lat = np.concatenate([track.lat[track.had_grain] for track in tracks])
        east_m, north_m = offsets_m(lon, lat, lon[0], lat[0])
        if max(np.ptp(east_m), np.ptp(north_m)) > MAX_SPAN_M:
            raise InputError(
                f"a route must be one field, at most {MAX_SPAN_M / 1000:.0f} km across"
            )
        steps_m = np.diff(north_m) + 1j * np.diff(east_m)
        # Doubling the angles makes opposite directions count alike.
        heading_rad = np.angle(np.exp(2j * np.angle(steps_m[steps_m != 0])).sum()) / 2
        width_m = max(each or scenario.width_m for each in self._widths_m.values())
        hectares = np.median(np.abs(steps_m)) * len(lon) * width_m / 10_000
        start_s = min(track.time_s[0] for track in tracks)
        machines = scenario.with_machines(len(tracks)).machines
        return replace(
            scenario,
            lon=float(lon[0]),
            lat=float(lat[0]),
            heading_deg=float(np.degrees(heading_rad) % 180),
            hectares=round(float(np.clip(hectares, 0.1, MAX_HECTARES)), 1),
            machines=tuple(
                replace(machine, name=name)
                for machine, name in zip(machines, self._tracks, strict=True)
            ),
            width_m=width_m,
            rate_hz=float(np.clip(round(1 / tracks[0].interval_s, 2), 0.1, MAX_RATE_HZ)),
            start_s=float(start_s) if start_s > _YEAR_1990_S else scenario.start_s,
            logs_header_up=True,
            curve_m=0.0,
            uncut_strips=0,
            calibration_loads=0,
            drift_m=0.0,
        )

    def drives(self, scenario: Scenario) -> list[TrueDrive]:
        """Each machine's drive, for a scenario that `adapt` returned."""
        placement = Placement(scenario)
        tracks, project = list(self._tracks.values()), to_metres(placement.epsg).transform
        logs_m = [placement.from_utm(np.column_stack(project(t.lon, t.lat))) for t in tracks]
        smoothed_m = [track.smoothed(each) for track, each in zip(tracks, logs_m, strict=True)]
        cutting = np.concatenate([track.had_grain for track in tracks])
        true_m = evenly_spaced(np.vstack(smoothed_m), cutting, scenario.width_m)
        paths_m = np.split(true_m, np.cumsum([len(each) for each in logs_m])[:-1])
        start_s = min(track.time_s[0] for track in tracks)
        return [
            track.drive(path_m, logged_m, start_s, width_m or scenario.width_m, scenario.step_s)
            for track, path_m, logged_m, width_m in zip(
                tracks, paths_m, logs_m, self._widths_m.values(), strict=True
            )
        ]


def _header_width_m(logged_m: pd.Series) -> float | None:
    """The full header. A monitor logs less while part of it runs over stubble."""
    plausible_m = logged_m[is_plausible_width(logged_m)]
    return round(float(plausible_m.quantile(0.9)), 2) if len(plausible_m) else None
