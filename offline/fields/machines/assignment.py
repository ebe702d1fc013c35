"""Decide which machine drove each record of a field, and in what order."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....stream.arrays import Flags, Indices
from ....stream.corrections.track.order import restore_misplaced, shortest_order
from ....stream.fields.groups import rows_by
from ...model.harvest import numbers
from ..columns import texts
from ..copies.twins import MIN_MATCHES
from ..recordings import Readings, Recording, file_list
from .drives import Drive, rejoined, split_by_machine
from .fleet import join_drives


class _Track(NamedTuple):
    """All that one machine drove."""

    drives: list[Drive]
    logged: Indices
    """Its rows in the order logged."""
    driven: Indices
    """Its rows with the misplaced ones put back."""

    @property
    def misplaced(self) -> Indices:
        return self.driven[self.driven != self.logged]


def with_machines(
    records: pd.DataFrame,
    recordings: list[Recording],
    readings: Readings,
    usable: Flags,
    twin: Indices,
) -> tuple[pd.DataFrame, list[str]]:
    """The records with their machines and their order, and warnings.

    `machine` is filled in wherever the file's name is not the whole answer. `driven`, each
    record's rank in the order driven, is added where the rows are in another order.
    """
    rows = np.flatnonzero(usable)
    keys = readings.time_s, numbers(records, "sequence")
    logged = [
        Drive(recordings[readings.recording[rows[own[0]]]], rows[own])
        for own in rows_by(readings.recording[rows])
    ]
    whole = [
        Drive(recording, shortest_order(readings.x_m, readings.y_m, keys, own))
        for recording, own in rejoined(logged, readings)
    ]
    # By name, so that the order in which the files were given decides nothing.
    whole.sort(key=lambda drive: (len(drive.recording.file), drive.recording))
    tracks = _tracks(whole, records, readings, twin)
    # Misplaced rows alternate with the others as a second machine's would, but are of one track.
    mended = {drive.recording for each in tracks if len(each.misplaced) for drive in each.drives}
    drives = [
        Drive(recording, part)
        for recording, own in whole
        for part in (
            [own] if recording.machine or recording in mended else split_by_machine(readings, own)
        )
    ]
    if len(drives) > len(whole):
        tracks = _tracks(drives, records, readings, twin)

    machine, driven = np.full(len(records), -1), np.full(len(records), np.nan)
    columns, warnings = {}, []
    for number, track in enumerate(tracks):
        machine[track.driven], driven[track.driven] = number, np.arange(len(track.driven))
        if len(misplaced := track.misplaced):
            files = file_list(
                {recordings[n].file for n in np.unique(readings.recording[misplaced])}
            )
            warnings.append(
                f"{len(misplaced):,} rows of {files} were out of place, as after a faulty table "
                "join. They were put back into the gaps in the track that they fit."
            )
            if "time_s" in records:
                time_s = columns.setdefault("time_s", readings.time_s.copy())
                time_s[track.driven] = readings.time_s[track.logged]
    if any((np.diff(track.driven) < 0).any() for track in tracks):
        columns["driven"] = driven
    if len(recordings) > 1 or len(tracks) > 1 or "log" in records:
        names = _names([track.drives for track in tracks])
        columns["machine"] = _machine_column(names, machine, recordings, readings.recording, twin)
    return records.assign(**columns), warnings


def _tracks(
    drives: list[Drive], records: pd.DataFrame, readings: Readings, twin: Indices
) -> list[_Track]:
    fleet = [[0]]
    if len(drives) > 1:
        same = _copies_of_each_other(drives, readings.recording, twin)
        width_m, date = numbers(records, "width_m"), texts(records, "date")[1]
        fleet = join_drives(drives, same, readings, width_m, date)
    x_m, y_m, keys = readings.x_m, readings.y_m, (readings.time_s, numbers(records, "sequence"))
    tracks = []
    for own in fleet:
        logged = np.concatenate([drives[n].rows for n in own])
        if len(own) > 1:
            logged = shortest_order(x_m, y_m, keys, logged)
        driven = restore_misplaced(x_m, y_m, logged)
        tracks.append(_Track([drives[n] for n in own], logged, driven))
    return tracks


def _copies_of_each_other(
    drives: list[Drive], recording: Indices, twin: Indices
) -> list[tuple[int, int]]:
    """Find the pairs of drives that are one machine's, because one repeats part of the other."""
    copied = np.flatnonzero(twin >= 0)
    if not len(copied):
        return []
    drive_of = np.full(len(twin), -1)
    for number, drive in enumerate(drives):
        drive_of[drive.rows] = number
    own = [recording[drive.rows[0]] for drive in drives]
    same = []
    for rows in rows_by(recording[copied]):
        repeating, used = recording[copied[rows[0]]], np.bincount(drive_of[twin[copied[rows]]])
        if own.count(repeating) == 1 and used.max() >= max(MIN_MATCHES, 0.9 * len(rows)):
            same.append((own.index(repeating), int(used.argmax())))
    return same


def _names(fleet: list[list[Drive]]) -> list[str]:
    """Name each machine as logged, or after its first file, such as `a.csv` or `a.csv:2`."""
    names = []
    for drives in fleet:
        named = [drive for drive in drives if drive.recording.machine]
        largest = max(named, key=lambda drive: len(drive.rows), default=None)
        names.append(largest.recording.machine if largest else drives[0].recording.file)
    uses, seen = Counter(names), Counter[str]()
    for place, name in enumerate(names):
        seen[name] += 1
        names[place] = f"{name}:{seen[name]}" if uses[name] > 1 else name
    return names


def _machine_column(
    names: list[str],
    machine: Indices,
    recordings: list[Recording],
    recording: Indices,
    twin: Indices,
) -> pd.Categorical:
    """Each record's machine. One that is set aside has its twin's, or that of the next row."""
    machine[twin >= 0] = machine[twin[twin >= 0]]
    for rows in rows_by(recording) if (machine < 0).any() else ():
        known = rows[machine[rows] >= 0]
        if len(known):
            machine[rows] = machine[known[np.searchsorted(known, rows).clip(max=len(known) - 1)]]
        else:
            name = recordings[recording[rows[0]]].machine or names[0]
            names = names if name in names else [*names, name]
            machine[rows] = names.index(name)
    return pd.Categorical.from_codes(machine, pd.Index(names, dtype=str))
