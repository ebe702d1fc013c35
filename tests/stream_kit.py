"""What the stream's tests and benchmarks share: made-up logs, scores and a listening process."""

import json
import random
import subprocess
import sys
import time
import tomllib
from importlib.metadata import distribution
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from packaging.requirements import Requirement
from pyproj import Transformer
from yieldstream.stream import FilterSettings, JournalReader, Record, Status, StreamFilter
from yieldstream.stream.flags.screening import screen
from yieldstream.stream.journal import Settings, is_journal
from yieldstream.stream.journal.writer import JournalWriter
from yieldstream.stream.live.outlet import VerdictOutlet
from yieldstream.stream.live.session import Session

from tests.reference import local_rule

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("yieldstream"))
START_S = 1_721_289_600.0


def passes(count, step_m=1.8, length_m=200, lon=-4.7, lat=41.6, seed=0, rate_hz=1, **told):
    """To and fro, 9 m apart, with a spike in every fiftieth record or so."""
    rng, per_pass = random.Random(seed), round(length_m / step_m)
    lon_degree_m = 111_200 * np.cos(np.radians(lat)).item()
    for number in range(count):
        lane, along = divmod(number, per_pass)
        north_m = (per_pass - 1 - along if lane % 2 else along) * step_m
        kg_ha = rng.gauss(5000, 400) * (rng.choice([0.3, 2]) if rng.random() < 0.02 else 1)
        yield Record(
            round((lon + lane * 9 / lon_degree_m + 180) % 360 - 180, 8),
            round(lat + north_m / 111_200, 8),
            round(kg_ha, 1),
            START_S + number / rate_hz,
            round(kg_ha * 9 * step_m * rate_hz / 10_000, 3),
            step_m * rate_hz,
            9.0,
            True,
            15.0,
            **{"machine": "combine", "field": "North", "crop": "wheat"} | told,
        )


def judge(records, settings=None):
    stream = StreamFilter(settings)
    return [verdict for record in records for verdict in stream.push(record)] + [*stream.flush()]


def in_metres(records):
    lon, lat, values = np.array([record[:3] for record in records]).T
    epsg = (32601 if lat[0] >= 0 else 32701) + int((lon[0] + 180) // 6)
    return *Transformer.from_crs(4326, epsg, always_xy=True).transform(lon, lat), values


def scores(records, verdicts, **rule):
    """By stage: precision, recall and F1 against the exact rule over the records that entered."""
    flags = {"live": {}, "settled": {}}
    for verdict in verdicts:
        if verdict.flag in (None, "local_low", "local_high"):
            flags[verdict.stage][verdict.record] = verdict.flag is not None
    entered = sorted(flags["live"])
    exact = ~local_rule(*in_metres([records[number] for number in entered]), **rule)
    found = {}
    for stage, by_number in flags.items():
        flagged = np.array([by_number[number] for number in entered])
        both = (flagged & exact).sum()
        found[stage] = (
            both / flagged.sum(),
            both / exact.sum(),
            2 * both / (flagged.sum() + exact.sum()),
        )
    return found


def journaled(folder):
    return list(JournalReader(folder).records()) if is_journal(folder) else []


def read_verdicts(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def wait_for(condition, timeout_s=60):
    give_up_s = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < give_up_s, "waited in vain"
        time.sleep(0.02)
    return found


def start(*arguments, command=(COMMAND,), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([*command, *map(str, arguments)], **options)


def edge_only(folder):
    """Options for `start`: an interpreter that finds only the `edge` group and what that needs."""
    site = folder / "site"
    (site / "yieldstream").mkdir(parents=True)
    for package in ("stream", "offline", "firmware_sim", "tools"):
        (site / "yieldstream" / package).symlink_to(ROOT / package)
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["edge"]
    for needed in map(Requirement, wanted):  # the list grows with what these need in turn
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            found = distribution(needed.name)
            wanted += found.requires or []
            for top in {file.parts[0] for file in found.files}:
                if not (site / top).exists():
                    (site / top).symlink_to(found.locate_file(top))
    script = "from yieldstream.tools.cli import main; main()"
    return {"command": (sys.executable, "-S", "-c", script), "cwd": site}


class Box:
    """A session as `listen` runs it, but in one thread and on a clock that the records advance.

    Leaving it is a kill: nothing more is saved or settled, unless `stop` was called.
    """

    def __init__(self, folder, corrects=True, records_a_tick=30, name=None):
        self.status, self._now_s, self._records_a_tick = Status(), 0.0, records_a_tick
        self.journal = JournalWriter(folder / "j", Settings(box=name))
        self._outlet = VerdictOutlet(folder / "verdicts", self.journal.next_number == 0, None)
        clock = SimpleNamespace(monotonic=lambda: self._now_s, thread_time=lambda: self._now_s)
        maps = folder / "maps"
        self._session = Session(
            self.journal, FilterSettings(), corrects, maps, self._outlet, self.status, clock
        )

    def __enter__(self):
        self._session.restore()
        self._kept = self._session.fields_kept(is_live=True, has_thread=False)
        self._kept.__enter__()
        return self

    def __exit__(self, *_):
        self._kept.__exit__(KeyboardInterrupt, KeyboardInterrupt(), None)
        self._outlet.close()
        self.journal.close()

    @property
    def fields(self):
        return self.status.snapshot()["fields"]

    @property
    def field(self):
        return self.status.snapshot()["field"]

    def take(self, records):
        """Journals and judges records, and gives the keeper no turn."""
        self._session.take((record, None) for record in records)

    def cut(self, records):
        records = iter(records)
        while batch := list(islice(records, self._records_a_tick)):
            self.take(batch)
            self.wait(self._records_a_tick)

    def cut_in_time(self, records, rate=1, turn_s=120, pause_s=30):
        """The clock follows the records' times, or else one a second.

        The keeper gets a turn every `turn_s`, and when cutting has paused for `pause_s`.
        """
        batch, last_s, since_turn_s, since_cut_s = [], None, 0.0, 0.0
        for record in records:
            step_s = record.time_s - last_s if record.time_s and last_s else 1.0
            step_s, last_s = min(max(step_s, 0), 600) / rate, record.time_s
            has_paused = since_cut_s <= pause_s < since_cut_s + step_s
            if has_paused or since_turn_s >= turn_s:
                self.take(batch)
                self.wait(since_turn_s)
                batch, since_turn_s = [], 0.0
            if has_paused:
                self.wait(pause_s)
            batch.append(record)
            since_turn_s += step_s
            since_cut_s = since_cut_s + step_s if screen(record) else 0.0
        self.take(batch)
        self.wait(since_turn_s)

    def wait(self, seconds):
        self._now_s += seconds
        self._session.take([])
        self._session.keep_fields_up(is_hurried=False)
        self._session.report()

    def stop(self):
        self._kept.__exit__(None, None, None)
        return self._session.finish()
