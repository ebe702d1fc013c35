"""The box: several combines on one map, with the link cut half of the time"""

import os
import random
import select
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.ports import open_line
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.offline.fields import split_fields
from yieldstream.offline.readers import read
from yieldstream.stream.journal import Settings
from yieldstream.stream.journal.writer import JournalWriter

from benchmarks.bench_box_pace import read_maps
from benchmarks.bench_stream_memory import peak_mb_so_far
from benchmarks.figure import Figure
from tests.cab_kit import offered, request
from tests.fleet_kit import cut_together
from tests.scoring import on_truth
from tests.stream_kit import edge_only, start, wait_for

SEED, FIELDS_EACH = 23_000, 2
NAMES = "green", "red", "yellow"
RATE_HZ, WATCHED_S = 5, 90


def measure():
    yield from with_broken_links()
    yield from with_two_peers()


def fleet(count, seed):
    rng = random.Random(seed)
    return tuple(
        Machine(name, rng.uniform(0.88, 1.12), rng.uniform(6, 14)) for name in NAMES[:count]
    )


def with_broken_links():
    seeds = iter(range(SEED, SEED + 100))
    for count in (2, 3):
        for sharing, words in (("alternate", "alternate passes"), ("blocks", "separate lands")):
            ratios = [
                r for _ in range(FIELDS_EACH) for r in error_ratios(next(seeds), count, sharing)
            ]
            name = f"RMSE over `finalize`'s, {count} boxes on {words}, {FIELDS_EACH} fields"
            measured = f"median {np.median(ratios):.2f}×, worst {max(ratios):.2f}×"
            yield Figure(name, measured, "≤ 1.3×", max(ratios) <= 1.3)


def error_ratios(seed, count, sharing):
    """For each box, its map's error over that of `finalize` on all the journals."""
    fixed = {"machines": fleet(count, seed), "sharing": sharing, "rate_hz": 1, "hectares": 14}
    harvest, rng, links = simulate(Scenario.realistic(seed, **fixed)), random.Random(seed), {}

    def is_linked(turn, *pair):
        return links.setdefault((turn, pair), rng.random() < 0.5)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        boxes = cut_together(harvest.records(), folder, is_linked, turn_s=300)
        journals = [path for box in boxes.values() for path in box.journal.folder.glob("*.ysj")]
        [field] = split_fields(read(journals))
        final = clean_field(field, CleanSettings()).map
        for box in boxes:
            [(grid, yield_kg_ha, *_)] = read_maps(folder / box / "maps")
            maps = [on_truth(yield_kg_ha, grid, harvest.truth)]
            maps.append(on_truth(final.yield_kg_ha, final.grid, harvest.truth))
            misses = np.array(maps) - harvest.truth.yield_kg_ha.ravel()
            yield np.divide(*np.sqrt(np.mean(misses[:, np.isfinite(misses).all(0)] ** 2, 1)))


def with_two_peers():
    """The real process in real time, with a phone on its page and 25 ha of the field cut."""
    harvest = simulate(Scenario(hectares=30, rate_hz=RATE_HZ, machines=fleet(3, SEED)))
    records = list(harvest.records())
    tracks = {name: [r for r in records if r.machine == name] for name in NAMES}
    cut = min(map(len, tracks.values())) * 5 // 6
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, writers, peers = Path(name), {}, []
        for machine, own in tracks.items():
            writer = stack.enter_context(JournalWriter(folder / machine, Settings(box=machine)))
            for number, record in enumerate(own[:cut]):
                writer.add(record)
                if number % 500 == 0:
                    writer.commit()
            writer.commit()
            writers[machine] = writer
        writers.pop(NAMES[0]).close()
        for writer in writers.values():
            peers += "--peer", stack.enter_context(offered(writer.folder))
        arguments = "--journal", folder / NAMES[0], "--maps", folder / "maps", "--http", 0
        line, monitor = stack.enter_context(closing(open_line())), Monitor()
        arguments += "--verdicts", "-", *peers
        box = stack.enter_context(start("listen", line.name, *arguments, **edge_only(folder)))
        stack.callback(box.kill)
        page = box.stderr.readline().split()[-1]
        verdicts = box.stdout.fileno()

        def is_caught_up():
            time.sleep(1)
            read_until(verdicts, b"")
            field = request(page, "/status.json")[1]["field"]
            return field["state"] == "resting" and field["area_ha"] > 20

        wait_for(is_caught_up, 600)
        used, waits_ms = psutil.Process(box.pid).cpu_times, []
        before_s, started_s = sum(used()[:2]), time.monotonic()
        for step in range(RATE_HZ * WATCHED_S):
            for machine, writer in writers.items():
                writer.add(tracks[machine][cut + step])
                writer.commit()
            if step % RATE_HZ == 0:
                field = request(page, "/status.json")[1]["field"]
            if step % (3 * RATE_HZ) == 0:
                request(page, f"/map.json?field={field['id']}")
            time.sleep(max(started_s + step / RATE_HZ - time.monotonic(), 0))
            read_until(verdicts, b"")
            message, sent_s = (
                monitor.encode(tracks[NAMES[0]][cut + step], step),
                time.perf_counter(),
            )
            line.send(message)
            read_until(verdicts, b'%d, "stage": "live"' % (cut + step))
            waits_ms.append((time.perf_counter() - sent_s) * 1000)
        load_pct = 100 * (sum(used()[:2]) - before_s) / (time.monotonic() - started_s)
        peak_mb, (median, p99) = peak_mb_so_far(box), np.percentile(waits_ms, [50, 99])
    name = f"`listen` with two peers at {RATE_HZ} Hz"
    yield Figure(f"{name}, peak memory", f"{peak_mb:.0f} MB", "≤ 130 MB", peak_mb <= 130)
    measured = f"p99 {p99:.2f} ms, median {median:.2f} ms, of {len(waits_ms)}"
    yield Figure(f"{name}, last byte to live verdict", measured, "p99 ≤ 2 ms", p99 <= 2)
    yield Figure(f"{name}, of one core", f"{load_pct:.1f}%", "< 10%", load_pct < 10)


def read_until(pipe, wanted):
    """Reads what has come, and waits for more until it holds the `wanted` bytes."""
    heard = b""
    while select.select([pipe], [], [], 0 if wanted in heard else 60)[0]:
        heard += (data := os.read(pipe, 1 << 16))
        assert data, "the box has stopped"
