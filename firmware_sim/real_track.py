"""One machine's drive, recovered from a real log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import ndimage

from ..stream.arrays import Flags, Floats
from ..stream.geo import steps_between_m
from ..stream.limits import SURELY_ROAD_M_S
from .drive import DriveReadings, TrueDrive
from .interruptions import EMPTYING_S
from .real_clock import driven_order, logged_clock, rebuilt_clock

JUMP_M = 8.0
"""A position this far from the median of its neighbours is the receiver's fault, not a turn."""
SMOOTHING_S = 1.0
"""Takes out the rounding of logged positions, and keeps the stops and turns."""
HEADING_BASE_M = 2.0
"""The heading is measured this far ahead and behind, so that it holds while the machine stands."""


@dataclass(frozen=True)
class LoggedTrack:
    """One machine's real track. Its arrays have a value for each record, in the order driven."""

    lon: Floats
    lat: Floats
    time_s: Floats
    after_gap: Flags
    """Logging had been off before this record."""
    header_down: Flags
    had_grain: Flags

    @classmethod
    def from_log(cls, log: pd.DataFrame) -> "LoggedTrack":
        """Build a track from the columns of `RealRoute`. `time_s` is all known or all NaN."""
        timed = bool(log["time_s"].notna().all())
        columns = (log[name].to_numpy() for name in ("lon", "lat", "time_s", "sequence"))
        log = log.iloc[driven_order(*columns)]
        lon, lat = log["lon"].to_numpy(), log["lat"].to_numpy()
        steps_m = steps_between_m(lon, lat)
        if timed:
            time_s, gap = logged_clock(log["time_s"].to_numpy(), steps_m)
        else:
            time_s, gap = rebuilt_clock(log["interval_s"].fillna(1).to_numpy()[1:], steps_m)
        header_down = log["header_down"].to_numpy() != 0
        had_grain = log["had_grain"].to_numpy() & header_down
        return cls(lon, lat, time_s, np.append(True, gap), header_down, had_grain)

    @cached_property
    def interval_s(self) -> float:
        """The usual time between records."""
        return float(np.median(np.diff(self.time_s)[~self.after_gap[1:]]))

    def smoothed(self, logged_m: Floats) -> Floats:
        """The records' positions without the receiver's jumps and rounding."""
        runs_m = np.split(logged_m, np.flatnonzero(self.after_gap)[1:])
        return np.vstack([self._smoothed_run(run_m) for run_m in runs_m])

    def drive(
        self, path_m: Floats, logged_m: Floats, start_s: float, width_m: float, step_s: float
    ) -> TrueDrive:
        """Build the drive from the records' true and logged positions in the field's frame."""
        elapsed_s = np.diff(self.time_s, prepend=self.time_s[0] - self.interval_s)
        interval_s = np.where(self.after_gap, np.minimum(self.interval_s, elapsed_s), elapsed_s)
        to_step = np.cumsum(np.minimum(elapsed_s, EMPTYING_S + interval_s)) / step_s
        from_step = to_step - interval_s / step_s
        steps = np.arange(np.ceil(to_step[-1]) + 1)

        # The first record after a gap also covers an interval: extend its run backwards.
        ahead_m = np.diff(path_m, axis=0, append=path_m[-1:])
        ahead_m[np.append(self.after_gap[1:], True)] = 0
        resumed = np.flatnonzero(self.after_gap & (elapsed_s > interval_s))
        resumed = np.union1d([0], resumed)
        knots = np.insert(to_step, resumed, from_step[resumed])
        knots_m = np.insert(path_m, resumed, (path_m - ahead_m)[resumed], axis=0)
        knots_s = np.insert(self.time_s, resumed, (self.time_s - interval_s)[resumed])
        points_m = np.column_stack([np.interp(steps, knots, axis) for axis in knots_m.T])
        travelled_m = np.append(0, np.cumsum(np.hypot(*np.diff(points_m, axis=0).T)))

        record = np.minimum(np.searchsorted(to_step, steps), len(to_step) - 1)
        recorded = steps > from_step[record]
        # A record or two without grain is a dropout of the sensor, and the crop stood there too.
        had_grain = self.had_grain | ndimage.binary_closing(self.had_grain, np.ones(3))
        cutting = recorded & (had_grain & self.header_down)[record]
        cutting &= np.diff(travelled_m, prepend=0) < SURELY_ROAD_M_S * step_s
        stretch = np.cumsum(self.after_gap)[record] * 2 + recorded
        heading_rad = _heading_rad(points_m, travelled_m, stretch)
        # Between two stretches the header is put in place, not swung through the crop.
        cutting[1:] &= np.abs(np.diff(heading_rad)) < 0.5
        return TrueDrive(
            time_s=np.interp(steps, knots, knots_s) - start_s,
            points_m=points_m,
            heading_rad=heading_rad,
            travelled_m=travelled_m,
            cutting=cutting,
            in_pass=cutting,
            logged=np.ones(len(steps), bool),
            width_m=width_m,
            readings=DriveReadings(from_step, to_step, interval_s, self.header_down, logged_m),
        )

    def _smoothed_run(self, run_m: Floats) -> Floats:
        median_m = ndimage.median_filter(run_m, (11, 1), mode="nearest")
        good = np.hypot(*(run_m - median_m).T) < JUMP_M * max(self.interval_s, 1)
        records = np.arange(len(run_m))
        if good.any():
            run_m = np.column_stack([np.interp(records, records[good], x[good]) for x in run_m.T])
        if self.interval_s > 1.5 * SMOOTHING_S:
            return run_m
        sigma = SMOOTHING_S / self.interval_s
        margin = int(4 * sigma) + 1
        padded_m = np.pad(run_m, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
        return ndimage.gaussian_filter1d(padded_m, sigma, axis=0)[margin:-margin]


def _heading_rad(points_m: Floats, travelled_m: Floats, stretch: np.ndarray) -> Floats:
    """The direction of travel, measured within each stretch of equal number."""
    first, last = np.searchsorted(stretch, stretch), np.searchsorted(stretch, stretch, "right") - 1
    behind_m = np.maximum(travelled_m - HEADING_BASE_M, travelled_m[first])
    ahead_m = np.minimum(travelled_m + HEADING_BASE_M, travelled_m[last])
    dx_m, dy_m = (
        np.interp(ahead_m, travelled_m, axis) - np.interp(behind_m, travelled_m, axis)
        for axis in points_m.T
    )
    return np.unwrap(np.arctan2(dy_m, dx_m))
