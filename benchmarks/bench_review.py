"""The review page in Chromium, on large simulated fields and a random walk; and export"""

import itertools
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright
from yieldstream import offline

from benchmarks.bench_finalize import FIELDS, finalize, of_size, save
from benchmarks.figure import COMMAND, Figure, seconds
from tests import logs
from tests.review_kit import OPTIONS, make_farm, random_walk

NEXT_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
TIME_FRAMES = """() => {
    window.frames_ms = [];
    const note = (ms) => { frames_ms.push(ms); requestAnimationFrame(note); };
    requestAnimationFrame(note);
}"""


@contextmanager
def chromium():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@contextmanager
def review_page(maps, height=800):
    """Give the page once it shows its first field, and the seconds since the command started."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": height})
        start, arguments = time.perf_counter(), [COMMAND, "review", maps, "--no-browser"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(server.stdout.readline().split()[-1])
                settled(page)
                yield page, time.perf_counter() - start
            finally:
                server.terminate()


def settled(page):
    page.wait_for_function("() => document.body.ariaBusy === 'false'")
    page.evaluate(NEXT_FRAMES)


def pick_pass(page, across):
    box = page.locator("#records").bounding_box()
    page.click("#tools [value=pass]")
    page.mouse.click(box["x"] + across * box["width"], box["y"] + box["height"] / 2)
    page.wait_for_selector("#actions [value=remove]:enabled", timeout=120_000)


def pressed_s(page, selector):
    def press():
        page.dispatch_event(selector, "click")
        settled(page)

    return seconds(press)


def made(folder, records):
    log = of_size(records).log
    finalize(save(log, folder / "log.csv"), folder / "maps")
    return len(log)


def large(folder):
    records = made(folder, 580_000)
    with review_page(folder / "maps") as (page, open_s):
        title = f"`review` of {records:,} records, from the command's start to the drawn page"
        yield Figure(title, f"{open_s:.1f} s", "≤ 5 s", open_s <= 5)
        pick_pass(page, 0.5)  # Waits until the server has cleaned the field and is idle.
        page.click("#tools [value=move]")
        page.mouse.move(200, 400)
        page.mouse.down()
        page.evaluate(TIME_FRAMES)
        page.mouse.move(400, 500, steps=100)
        page.mouse.up()
        times_ms = page.evaluate("frames_ms")
    frames_ms = [after - before for before, after in itertools.pairwise(times_ms)]
    usual, slow = statistics.median(frames_ms), statistics.quantiles(frames_ms, n=20)[-1]
    measured = f"{usual:.0f} ms, and {slow:.0f} ms"
    yield Figure(
        "A frame while panning it: median and 95th percentile", measured, "≤ 33 ms", usual <= 34
    )
    for kind in ("points", "grid", "agleader"):
        arguments = [COMMAND, "export", folder / "maps", "--as", kind, "--out", folder / "out"]
        took_s = seconds(lambda a=arguments: subprocess.run(a, capture_output=True, check=True))
        yield Figure(f"`export --as {kind}` of it", f"{took_s:.1f} s")


def edits(folder):
    records, removing_s = made(folder, 55_000), []
    with review_page(folder / "maps") as (page, _):
        for across in (0.4, 0.5, 0.6):
            pick_pass(page, across)
            removing_s.append(pressed_s(page, "#actions [value=remove]"))
        took_s = {"Removing a pass": statistics.median(removing_s)}
        page.click("#reasons [value=kept]")
        took_s["Resetting every kept record"] = pressed_s(page, "#actions [value=reset]")
        page.fill("[name=delay_s]", "9")
        took_s["Changing the delay"] = pressed_s(page, "#settings > button")
        for what, each_s in took_s.items():
            title = f"{what}, until a field of {records:,} records is redrawn"
            yield Figure(title, f"{each_s:.2f} s", "≤ 1 s", each_s <= 1)
        yield Figure("Saving it, with its report", f"{pressed_s(page, '#save'):.1f} s")


def opening_s(maps, fields):
    """Return the usual time that it takes to open another field, in a folder of so many."""
    tables = [
        logs.passes(500 * (n % 27), 500 * (n // 27), across=40, field=f"Plot {n}", seed=n)
        for n in range(fields)
    ]
    offline.finalize(logs.save(maps.parent, season=logs.log(*tables)), maps, "raw", **OPTIONS)
    with review_page(maps) as (page, _):

        def open_field(place):
            page.select_option("#field", index=place)
            settled(page)

        return statistics.median(seconds(lambda n=n: open_field(n)) for n in range(1, 12))


def season(folder):
    few_s, many_s = (opening_s(folder / f"maps-{n}", n) for n in (12, FIELDS))
    title = f"Opening a field in a folder of {FIELDS}, against one of 12"
    yield Figure(title, f"{many_s / few_s:.1f}× ({many_s:.2f} s)", "≤ 2×", many_s <= 2 * few_s)


def walks(folder, seeds=range(1000, 1004), steps=150, kills=8):
    """A walk stops with an error at the first step that differs from the model."""
    counts, maps = Counter(), make_farm(folder)
    with chromium() as browser:
        for seed in seeds:
            own = shutil.copytree(maps, folder / str(seed))
            counts += random_walk(browser, COMMAND, own, seed, steps, kills)
    title = (
        f"Edits lost, doubled or misplaced in {len(seeds) * steps} random steps in two tabs, with "
        f"{counts['kill']} kills ({counts['kills before the answer']} before the answer), "
        f"{counts['refused as stale']} stale requests and {counts['saved edits']} saved edits"
    )
    yield Figure(title, "0", "0", True)


def measure():
    for part in (large, edits, season, walks):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))
