"""Copying journals to other boxes and to the office"""

import random
import shutil
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path

from yieldstream.firmware_sim.ports import open_line
from yieldstream.offline.readers import read
from yieldstream.stream import JournalReader, collect
from yieldstream.stream.inputs.wires.frames import encode_frame

from benchmarks.figure import Figure
from tests.cab_kit import link_to, offered, request, write_journal
from tests.stream_kit import journaled, passes, start, wait_for

KILLS = 100
CONTACTS = 10
PASS_RECORDS, PASS_HA = 111, 0.18


def measure():
    yield office_after_kills()
    yield time_to_show_a_pass()
    yield from speed()


@contextmanager
def running_box(journal, *options):
    """Gives the process, its page's URL and its monitor's line. Leaving is a kill."""
    arguments = "--journal", journal, "--wire", "frames", "--http", 0, *options
    with closing(open_line()) as line, start("listen", line.name, *arguments) as box:
        try:
            yield box, box.stderr.readline().split()[-1], line
        finally:
            box.kill()


def send(line, records):
    line.send(b"".join(encode_frame(n, record) for n, record in enumerate(records)))


def office_after_kills():
    """Two boxes copy each other, and the office collects from both. Each round kills the box, the
    peer or `collect` while data is under way, and a third of all answers are cut short."""
    rng, urls, cuts = random.Random(0), {}, []
    records = {name: passes(10**9, lat=41 + n, machine=name) for n, name in enumerate("ab")}
    under_way = threading.Event()

    def harm(answer):
        if b"octet-stream" in answer[:300]:
            under_way.set()
        if rng.random() < 1 / 3:
            cuts.append(1)
            return answer[: rng.randrange(len(answer) + 1)]
        return answer

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, boxes, lines = Path(name), {}, {}
        office = folder / "office"
        links = {n: stack.enter_context(link_to(lambda n=n: urls[n], harm)) for n in "ab"}

        def boot(own):
            boxes[own] = stack.enter_context(ExitStack())
            options = "--peer", links["b" if own == "a" else "a"], "--no-correct"
            _, urls[own], lines[own] = boxes[own].enter_context(running_box(folder / own, *options))

        with offered(folder / "none") as urls["b"]:
            boot("a")
        boot("b")
        for _ in range(KILLS):
            for own in "ab":
                send(lines[own], islice(records[own], rng.randrange(100, 1000)))
            under_way.clear()
            with start("collect", *links.values(), "--journal", office) as collector:
                under_way.wait(5)
                time.sleep(rng.uniform(0, 0.3))
                if (victim := rng.choice(["a", "b", "collect"])) == "collect":
                    collector.kill()
                else:
                    boxes[victim].close()
                    boot(victim)
        for box in boxes.values():
            box.close()
        with offered(folder / "a") as a, offered(folder / "b") as b:
            assert not any(box.problem for box in collect([a, b], office))
        wanted = Counter((r.machine, r.time_s) for own in "ab" for r in journaled(folder / own))
        table = read(office).records
    found = Counter(zip(table["machine"], table["time_s"], strict=True))
    lost, doubled = (wanted - found).total(), (found - wanted).total()
    return Figure(
        f"The office after {KILLS} kills of two boxes and `collect`, and {len(cuts)} cut answers",
        f"{lost} lost, {doubled} doubled, of {wanted.total():,} records",
        "none",
        not (lost or doubled),
    )


def time_to_show_a_pass():
    """The peer cuts a pass while the link swallows every answer, as one out of range does."""
    rng, in_range, urls, waits_s = random.Random(0), threading.Event(), {}, []
    records = passes(10**9, machine="b")

    def hold(answer):
        if in_range.is_set():
            return answer
        time.sleep(10)
        return b""

    def area_ha():
        return request(urls["a"], "/status.json")[1]["field"]["area_ha"] or 0

    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        _, urls["b"], line = stack.enter_context(running_box(Path(name, "b")))
        link = stack.enter_context(link_to(lambda: urls["b"], hold))
        _, urls["a"], own = stack.enter_context(running_box(Path(name, "a"), "--peer", link))
        send(own, islice(passes(10**9, lon=-4.70011, machine="a"), PASS_RECORDS))
        wait_for(area_ha)
        for done in range(CONTACTS):
            in_range.clear()
            time.sleep(rng.uniform(2, 7))
            send(line, islice(records, PASS_RECORDS))
            time.sleep(0.5)
            in_range.set()
            contact_s = time.monotonic()
            wait_for(lambda done=done: time.sleep(0.1) or area_ha() > (done + 1.6) * PASS_HA)
            waits_s.append(time.monotonic() - contact_s)
    return Figure(
        f"From contact until a peer's pass is on the map, {CONTACTS} times",
        f"{sorted(waits_s)[CONTACTS // 2]:.1f} s, at worst {max(waits_s):.1f} s",
        "≤ 10 s",
        max(waits_s) <= 10,
    )


def speed(records=500_000):
    def used_s(action):
        before_s = time.process_time()
        action()
        return time.process_time() - before_s

    with tempfile.TemporaryDirectory() as name:
        box, office = Path(name, "box"), Path(name, "office")
        write_journal(box, passes(records))
        reading_s = used_s(lambda: sum(1 for _ in JournalReader(box).entries()))
        with offered(box) as url:
            first_s, again_s = (used_s(lambda: collect(url, office)) for _ in range(2))
        shutil.copytree(box, Path(name, "twin"))
        once_s, thrice_s = (used_s(lambda own=own: read(own)) for own in (box, name))
    yield Figure(
        f"Both sides of `collect` of {records:,} records, over reading them once; with nothing new",
        f"{first_s / reading_s:.2f}×; {again_s / reading_s:.3f}×",
    )
    yield Figure("Reading that journal with two copies, over alone", f"{thrice_s / once_s:.2f}×")
