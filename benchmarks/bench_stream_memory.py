"""The stream: peak resident memory"""

import json
import re
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from yieldstream.firmware_sim.ports import open_line
from yieldstream.firmware_sim.wires import CSV_HEADER, csv_line

from benchmarks.figure import Figure
from tests.stream_kit import passes, start

LIMIT_MB = 120
SHORT, LONG = 300_000, 3_000_000
ROUTES = {
    "four hours of standing still at 5 Hz": {"count": 72_000, "step_m": 1e-5, "rate_hz": 5},
    "a 50 km trip that logs a yield": {"count": 10_000, "step_m": 5, "length_m": 50_000},
    "one field of 500 ha": {"count": 300_000, "length_m": 2000},
    "20 Hz": {"count": 200_000, "step_m": 0.09, "rate_hz": 20},
}


def as_csv(records):
    return b"".join(map(csv_line, records))


def season(count):
    """Fields of 25 ha, 11 km apart. One field's text, moved, is far quicker than 200."""
    field = as_csv(passes(15_000, length_m=500))
    return (field.replace(b",41.6", b",%.1f" % (41.6 + n / 10)) for n in range(count // 15_000))


def peak_mb_so_far(process):
    """Linux's own high-water mark, which no short peak escapes. 0 once the process has ended."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def peak_mb(process):
    peak = 0
    while process.poll() is None:
        peak = max(peak, peak_mb_so_far(process))
        time.sleep(0.05)
    assert process.returncode == 0
    return peak


def replay_mb(log):
    with tempfile.TemporaryDirectory() as folder:
        arguments = "replay", log, "--journal", folder, "--verdicts", "-"
        arguments += "--maps", Path(folder, "maps")
        with start(*arguments, stdout=subprocess.DEVNULL) as process:
            return peak_mb(process)


def listen_mb(log):
    """As on a combine: from a settings file, with a phone that keeps asking for the map."""
    with tempfile.TemporaryDirectory() as folder, closing(open_line()) as line:
        (settings := Path(folder, "box.toml")).write_text('journal = "j"\nmaps = "m"\nhttp = 0\n')
        arguments = "listen", line.name, "--settings", settings, "--verdicts", "-"
        with start(*arguments, stdout=subprocess.DEVNULL) as process:
            page = process.stderr.readline().split()[-1]

            def play():
                with log.open("rb") as file:
                    while chunk := file.read(1 << 21):
                        line.send(chunk)
                        if field := json.load(urlopen(f"{page}status.json"))["field"]["id"]:
                            with suppress(HTTPError):
                                urlopen(f"{page}map.json?field={field}").read()
                line.unplug()
                process.terminate()

            threading.Thread(target=play).start()
            return peak_mb(process)


def measure():
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        log = Path(folder, "log.csv")

        def peaks_mb(fields):
            with log.open("wb") as file:
                file.write(CSV_HEADER)
                file.writelines(fields)
            running = {"listen": pool.submit(listen_mb, log), "replay": pool.submit(replay_mb, log)}
            return {name: peak.result() for name, peak in running.items()}

        short, long = peaks_mb(season(SHORT)), peaks_mb(season(LONG))
        for name in short:
            met = long[name] <= min(LIMIT_MB, 1.1 * short[name])
            measured = f"{short[name]:.1f} MB, {long[name]:.1f} MB"
            target = f"≤ {LIMIT_MB} MB, at most 10% more"
            yield Figure(
                f"`{name}`, 20 fields and 200, with 3 million records", measured, target, met
            )
        for route, shape in ROUTES.items():
            peaks = peaks_mb([as_csv(passes(**shape))])
            measured = ", ".join(f"{peak:.1f} MB" for peak in peaks.values())
            met = max(peaks.values()) <= LIMIT_MB
            yield Figure(f"`listen` and `replay`, {route}", measured, f"≤ {LIMIT_MB} MB", met)
