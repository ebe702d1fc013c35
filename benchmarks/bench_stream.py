"""The stream: flags, speed and latency"""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.ports import open_line
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.stream.inputs.text import TextDecoder
from yieldstream.stream.journal.writer import JournalWriter

from benchmarks.bench_finalize import baseline_rate, of_size
from benchmarks.figure import COMMAND, DATA, Figure, seconds
from benchmarks.released import VERSION, released_command
from tests.stream_kit import edge_only, judge, passes, scores, start

REAL_LOGS = ("agleader-soy/sample1.txt", "agleader-corn/sample3.txt")
SEASON_FIELDS, FIELD_RECORDS = 60, 50_000


def measure():
    yield from flags()
    with tempfile.TemporaryDirectory() as folder:
        yield from replay_speed(Path(folder))
        yield from latency(Path(folder))
        yield load_at_20_hz(Path(folder))
        yield from readiness(Path(folder))


def real_logs():
    return {log: DATA / log for log in REAL_LOGS if (DATA / log).exists()}


def flags():
    groups = {}
    for log, path in real_logs().items():
        decoder = TextDecoder()
        groups[log] = [decoder.feed(path.read_bytes()) + decoder.flush()]
    groups["8 simulated fields, the worst"] = (
        list(simulate(Scenario.random(seed, hectares=10)).records()) for seed in range(100, 108)
    )
    for name, logs in groups.items():
        found = [scores(records, judge(records)) for records in logs]
        f1 = min(each["settled"][2] for each in found)
        precision, recall, _ = np.min([each["live"] for each in found], axis=0)
        yield Figure(f"Settled flags' F1, {name}", f"{f1:.3f}", "≥ 0.95", f1 >= 0.95)
        yield Figure(f"Live flags' precision and recall, {name}", f"{precision:.2f}, {recall:.2f}")


def replay_speed(folder, size=500_000):
    """By the wall clock, since the second core counts."""
    harvest = of_size(size * 1.16)
    harvest.write_csv(folder / "log.csv")
    records, baseline = len(harvest.log), baseline_rate(harvest)

    def rate_of(run, *options):
        def replay():
            for name in ("replayed", "maps"):
                shutil.rmtree(folder / name, ignore_errors=True)
            outputs = "--journal", folder / "replayed", "--verdicts", folder / "verdicts"
            run("replay", folder / "log.csv", *outputs, *options)

        return records / seconds(replay, repeats=2)

    def run(*arguments):
        subprocess.run([COMMAND, *arguments], check=True, capture_output=True)

    maps = "--maps", folder / "maps"
    with released_command() as released:
        released_rate = rate_of(released, *maps)
    for name, options, least in (("`--no-correct`", ["--no-correct"], 1.8), ("maps", maps, 3)):
        rate = rate_of(run, *options)
        name = f"`replay` of {records:,} records with journal, verdicts and {name}"
        measured = f"{rate:,.0f} records/s, {rate / baseline:.1f}× the baseline's {baseline:,.0f}"
        if options == maps:
            measured += f"; {rate / released_rate:.2f}× the rate of {VERSION}"
        yield Figure(name, measured, f"≥ {least}×", rate >= least * baseline)
    size = sum(path.stat().st_size for path in (folder / "replayed").glob("*.ysj"))
    yield Figure("The journal, with all columns of plain CSV", f"{size / records:.0f} B/record")


def latency(folder):
    """From writing a line into a pseudo-terminal to reading its verdict from a pipe. At this pace
    the field is corrected again every second or two, and the slowest second is during that."""
    for wire in ("csv", "frames"):
        monitor, waits_ms = Monitor(wire), []
        arguments = "--journal", folder / wire, "--wire", wire, "--verdicts", "-"
        arguments += "--maps", folder / f"{wire}-maps"
        with closing(open_line()) as line, start("listen", line.name, *arguments) as listener:
            for number, record in enumerate(simulate(Scenario(hectares=20)).records()):
                message, heard = monitor.encode(record, number), b""
                time.sleep(0.001)
                sent_s = time.perf_counter()
                line.send(message)
                while b'%d, "stage": "live"' % number not in heard:
                    heard += os.read(listener.stdout.fileno(), 1 << 16)
                waits_ms.append((time.perf_counter() - sent_s) * 1000)
            listener.kill()
        median, p99 = np.percentile(waits_ms, [50, 99])
        measured = f"p99 {p99:.2f} ms, median {median:.2f} ms"
        name = f"Last byte to live verdict while the field is redrawn, `{wire}`"
        yield Figure(name, measured, "p99 ≤ 2 ms", p99 <= 2)


def load_at_20_hz(folder, watched_s=45):
    """In real time, with 10 ha of the field cut already."""
    records = list(simulate(Scenario(hectares=12, rate_hz=20)).records())
    start_at, monitor = len(records) * 5 // 6, Monitor()
    with JournalWriter(folder / "fast") as journal:
        for record in records[:start_at]:
            journal.add(record)
            journal.commit()
    Monitor().rehearse(records[start_at - 1 : start_at], folder / "fast")  # builds the cache
    arguments = "--journal", folder / "fast", "--maps", folder / "fast-maps", "--verdicts", "-"
    options = edge_only(folder) | {"stdout": subprocess.DEVNULL}
    with (
        closing(open_line()) as line,
        start("listen", line.name, *arguments, **options) as listener,
    ):
        monitor.play(records[start_at : start_at + 100], line, rate=1)
        used = psutil.Process(listener.pid).cpu_times
        before_s = sum(used()[:2])
        monitor.play(records[start_at + 100 : start_at + 100 + 20 * watched_s], line, rate=1)
        load_pct = 100 * (sum(used()[:2]) - before_s) / watched_s
        listener.kill()
    return Figure("`listen` at 20 Hz, of one core", f"{load_pct:.1f}%", "< 5%", load_pct < 5)


def readiness(folder):
    """The season's journal has no cache yet. It is rebuilt meanwhile, which is the slower case."""
    field = list(passes(FIELD_RECORDS, length_m=800))
    with JournalWriter(folder / "season") as journal:
        for _ in range(SEASON_FIELDS):
            for number, record in enumerate(field):
                journal.add(record)
                if number % 500 == 0:
                    journal.commit()

    def first_verdict(name):
        arguments = "--journal", folder / name, "--verdicts", "-"
        started_s = time.perf_counter()
        with closing(open_line()) as line, start("listen", line.name, *arguments) as listener:
            line.send(Monitor().encode(field[0], 0))
            next(text for text in listener.stdout if '"live"' in text)
            listener.kill()
            return time.perf_counter() - started_s

    for name, words, limit_s in (("new", "a new journal", 1), ("season", "3 million records", 3)):
        wait_s = min(first_verdict(name) for _ in range(3))
        name = f"Start to first verdict, on {words}"
        yield Figure(name, f"{wait_s:.2f} s", f"≤ {limit_s} s", wait_s <= limit_s)
