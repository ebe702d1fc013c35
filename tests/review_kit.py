"""Drives the review page in Chromium, and walks through it at random beside a plain model."""

import json
import random
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from yieldstream.offline import finalize
from yieldstream.stream.corrections.settings import SKIPPABLE

from tests.logs import START, log, passes, save

FIELDS = ("North", "Middle", "South")
MACHINES = ("red", "green")
RECORDS = 300
VIEWPORT = {"width": 1100, "height": 450}
OPTIONS = {"format": "parquet", "report": False, "jobs": 1}
KEEP_ALL = {"skip": [step for step in SKIPPABLE if step != "machines"]}


def numbered_field(place, name, east=0, **more):
    """Two machines cut half a field each. A record's yield is 5000 kg/ha plus its row."""
    halves = [
        passes(east + 40 * n, -68 * place, across=40, along=60, field=name, machine=machine, **more)
        for n, machine in enumerate(MACHINES)
    ]
    start = pd.Timestamp(START) + pd.Timedelta(hours=place, minutes=east)
    return log(*halves, start=start).assign(yield_kg_ha=5000.0 + np.arange(RECORDS))


def make_farm(folder):
    """Three adjoining fields in `folder/maps`, of which the cleaning keeps every record."""
    logs = {name: numbered_field(n, name, crop="wheat") for n, name in enumerate(FIELDS)}
    finalize(save(folder, **logs), folder / "maps", **OPTIONS, **KEEP_ALL)
    return folder / "maps"


def features(maps, name):
    path = maps / f"{name}.geojson"
    return json.loads(path.read_text())["features"] if path.exists() else []


def results(maps):
    return {
        each["name"]: each for each in json.loads((maps / "summary.json").read_text())["fields"]
    }


def removed_rows(maps, folder):
    table = pd.read_parquet(maps / folder / "records.parquet")
    return set(table.record[table.reason == "by_hand"])


class Tab:
    def __init__(self, page):
        self.page, self.errors = page, []
        page.on("pageerror", lambda error: self.errors.append(error))
        self.dialogs, self._asked = [], None
        page.on("request", lambda request: setattr(self, "_asked", request))
        page.on("dialog", lambda dialog: (self.dialogs.append(dialog.type), dialog.accept()))

    def visit(self, url):
        self.page.goto("about:blank")
        self.page.goto(url)
        return self.settled()

    def reload(self):
        self.page.reload()
        return self.settled()

    def settled(self):
        """Wait for all answers, and return the message."""
        done = "() => document.body.ariaBusy === 'false' && [message.textContent]"
        (message,) = self.page.wait_for_function(done, polling=10, timeout=120_000).json_value()
        assert not self.errors
        return message

    def wait_for_background(self):
        """The page asks for a field's passes without being busy."""
        self.page.evaluate("0")
        self._asked.response()

    def open(self, folder):
        """Choose a field, even if the tab's list is from before it had that name."""
        self.page.evaluate(
            """(folder) => {
                const list = document.getElementById("field");
                list.add(new Option(folder, folder, false, true));
                list.dispatchEvent(new Event("change"));
            }""",
            folder,
        )
        return self.settled()

    def press(self, selector):
        self.page.dispatch_event(selector, "click")
        return self.settled()

    def key(self, key):
        self.page.evaluate("document.activeElement.blur()")
        self.page.keyboard.press(key)
        return self.settled()

    def select(self, first, last):
        """Select these rows of a `numbered_field`."""
        self.page.select_option("#layer", "raw")
        self.page.fill("#range [name=low]", str(4999.5 + first))
        self.page.fill("#range [name=high]", str(5000.5 + last))
        self.page.dispatch_event("#range button", "click")

    def edit(self, action, first, last):
        self.select(first, last)
        return self.press(f"#actions [value={action}]")

    def type_gain(self, machine, gain):
        self.page.fill(f"[aria-label='Gain of {machine}']", str(gain))

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def marked(self):
        options = "(all) => all.filter((o) => o.text.includes('unsaved')).map((o) => o.value)"
        return set(self.page.locator("#field option").evaluate_all(options))

    def kept(self):
        return int(self.texts("#totals dd")[-1].split()[0].replace(",", ""))

    @property
    def folder(self):
        return self.page.input_value("#field")


class Server:
    """`yieldstream review` in a process of its own."""

    def __init__(self, command, maps):
        self._arguments = [command, "review", maps, "--no-browser"]
        self.start()

    def start(self):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(self._arguments, **pipes)
        line = self.process.stdout.readline()
        assert line, self.process.communicate()[1]
        self.url = line.split()[-1]

    def close(self):
        self.process.kill()
        self.process.communicate()


@dataclass
class ModelField:
    """An edit is (number, action, value). No two have the same number."""

    name: str
    saved: list = field(default_factory=list)
    drafts: list = field(default_factory=list)
    undone: list = field(default_factory=list)

    def removed(self):
        rows = set()
        for _, action, value in (*self.saved, *self.drafts):
            if action in ("remove", "keep", "reset"):
                rows = rows | value if action == "remove" else rows - value
        return rows

    def gains(self):
        return dict(value for _, action, value in (*self.saved, *self.drafts) if action == "gain")

    def add(self, edit):
        self.drafts.append(edit)
        self.undone.clear()

    def save(self):
        if self.drafts:
            self.name = [self.name, *(v for _, action, v in self.drafts if action == "field")][-1]
            self.saved, self.drafts, self.undone = [*self.saved, *self.drafts], [], []

    def view(self):
        return self.name, list(self.drafts), self.undone[-1:]


class Walk:
    """After every step, both files and the acting tab must agree with the model."""

    def __init__(self, maps, server, tabs, seed):
        self.maps, self.server, self.tabs, self.random = maps, server, tabs, random.Random(seed)
        self.fields = [ModelField(name) for name in FIELDS]
        self.shown, self.seen, self.counts = {}, {}, Counter()
        self._visit()

    def step(self, number, kill=False):
        tab = self.random.choice(self.tabs)
        weights = {"verdict": 8, "gain": 3, "rename": 1, "go_back": 5, "save": 3, "switch": 3}
        (kind,) = self.random.choices([*weights, "reload"], [*weights.values(), 1])
        kind = "kill" if kill else kind
        self.counts[kind] += 1
        getattr(self, f"_{kind}")(tab, self.shown[tab], number)
        self._look(tab)
        assert self._on_disk() == self._expected()

    def finish(self):
        """Save everything, and compare the results themselves."""
        tab = self.tabs[0]
        for own in self.fields:
            tab.open(own.name.lower())
            tab.key("Control+s")
            own.save()
        assert not (self.maps / "unsaved-edits.geojson").exists()
        made = results(self.maps)
        assert set(made) == {own.name for own in self.fields}
        for own in self.fields:
            assert removed_rows(self.maps, own.name.lower()) == own.removed()
            assert (made[own.name]["edits"] or {}).get("settings", {}).get(
                "gain", {}
            ) == own.gains()
        self.counts["saved edits"] = sum(len(own.saved) for own in self.fields)

    def _is_stale(self, tab, own, message, parts):
        """A tab that has not seen these parts of the field must be refused, and be told."""
        is_stale = self.seen[tab][:parts] != own.view()[:parts]
        assert is_stale == any(w in message for w in ("not applied", "out of date", "not done"))
        self.counts["refused as stale"] += is_stale
        return is_stale

    def _rows(self):
        first = self.random.randrange(RECORDS - 30)
        return first, first + self.random.randrange(30)

    def _verdict(self, tab, own, number):
        action, (first, last) = self.random.choice(["remove"] * 3 + ["keep", "reset"]), self._rows()
        if action != "remove" and own.removed():
            first = last = self.random.choice(sorted(own.removed()))
        message, rows = tab.edit(action, first, last), set(range(first, last + 1))
        if not self._is_stale(tab, own, message, 1):
            has_effect = bool(rows - own.removed() if action == "remove" else rows & own.removed())
            assert has_effect != ("Nothing changed" in message)
            if has_effect:
                own.add((number, action, rows))

    def _gain(self, tab, own, number):
        value = self.random.choice(MACHINES), round(1.01 + number / 10_000, 4)
        tab.type_gain(*value)
        if self.random.random() < 0.5:
            if not self._is_stale(tab, own, tab.press("#settings > button"), 1):
                own.add((number, "gain", value))
            return
        message, is_same_field = tab.key("Control+s"), self.seen[tab][0] == own.name
        has_unseen = own.drafts not in ([], self.seen[tab][1])
        if is_same_field:
            own.add((number, "gain", value))
        assert ("Saved" in message) == (is_same_field and not has_unseen)
        if "Saved" in message:
            own.save()

    def _rename(self, tab, own, number):
        tab.page.fill("#stated [name=name]", name := f"Plot{number}")
        if not self._is_stale(tab, own, tab.press("#stated > button"), 1):
            own.add((number, "field", name))

    def _go_back(self, tab, own, number):
        request = self.random.choice(["undo", "undo", "redo", "redo", "discard"])
        if request == "discard" and not self.seen[tab][1]:
            request = "undo"
        keys = {"undo": "Control+z", "redo": "Control+y"}
        message = tab.key(keys[request]) if request in keys else tab.press("#discard")
        if self._is_stale(tab, own, message, 3 if request == "redo" else 2):
            return
        if request == "redo":
            own.drafts += own.undone.pop() if own.undone else []
        elif own.drafts:
            first = -1 if request == "undo" else 0
            own.undone.append(own.drafts[first:])
            del own.drafts[first:]

    def _save(self, tab, own, _):
        message = tab.key("Control+s")
        is_saved = not self._is_stale(tab, own, message, 2) and bool(own.drafts)
        assert ("Saved" in message) == is_saved
        if is_saved:
            own.save()
        assert ("Saved." in message) == (is_saved and not any(f.drafts for f in self.fields))

    def _switch(self, tab, *_):
        """Delete is pressed on the old selection before the next field can have come."""
        tab.select(*self._rows())
        tab.page.evaluate(
            """(share) => {
                const list = document.getElementById("field");
                list.selectedIndex = Math.floor(share * list.length);
                list.dispatchEvent(new Event("change"));
                dispatchEvent(new KeyboardEvent("keydown", {key: "Delete"}));
            }""",
            self.random.random(),
        )
        tab.settled()

    def _reload(self, tab, *_):
        tab.reload()

    def _kill(self, tab, own, number):
        """A request under way is done wholly or not at all, and wholly if it was answered."""
        tab.open(tab.folder)
        self._look(tab)
        own, (first, last) = self.shown[tab], self._rows()
        rows, is_save = set(range(first, last + 1)), own.drafts and self.random.random() < 0.7
        tab.select(first, last)
        before = self._expected()
        tab.page.dispatch_event("#save" if is_save else "#actions [value=remove]", "click")
        time.sleep(10 ** self.random.uniform(-3, -0.3))
        self.server.close()
        is_answered = "no longer running" not in tab.settled()
        self.counts["kills before the answer"] += not is_answered
        self.server.start()
        if is_answered or self._on_disk() != before:
            if is_save:
                own.save()
            elif rows - own.removed():
                own.add((number, "remove", rows))
        for each in self.fields:
            each.undone.clear()
        self._visit()

    def _visit(self):
        for tab in self.tabs:
            tab.visit(self.server.url)
            self._look(tab)

    def _look(self, tab):
        (own,) = (each for each in self.fields if each.name.lower() == tab.folder)
        self.shown[tab], self.seen[tab] = own, own.view()
        assert tab.kept() == RECORDS - len(own.removed())
        assert len(tab.texts("#drafts li")) == len(own.drafts)
        assert tab.marked() == {each.name.lower() for each in self.fields if each.drafts}
        boxes = tab.page.locator("[name=gain]").evaluate_all("(all) => all.map((b) => b.value)")
        assert {m: float(v) for m, v in zip(MACHINES, boxes, strict=True) if v} == own.gains()

    def _expected(self):
        return {
            (name, place): [(action, None if action == "gain" else v) for _, action, v in edits]
            for place, own in enumerate(self.fields)
            for name, edits in (("edits", own.saved), ("unsaved-edits", own.drafts))
        }

    def _on_disk(self):
        """Read each edit's field and rows from its times or its place, whatever it is labelled."""
        found = {key: [] for key in self._expected()}
        for name in ("edits", "unsaved-edits"):
            for feature in features(self.maps, name):
                said = feature["properties"]
                if said["action"] == "field":
                    lat = np.array(feature["geometry"]["coordinates"][0])[:, 1].mean()
                    place = round((30 - (lat - 41.6) * 111_195) / 68)
                    found[name, place].append(("field", said["name"]))
                    continue
                seconds = np.array(said["time_s"]) - pd.Timestamp(START).timestamp()
                (place,), rows = set(seconds // 3600), set(seconds % 3600)
                is_gain = said["action"] == "settings"
                found[name, place].append(("gain", None) if is_gain else (said["action"], rows))
        return found


def random_walk(browser, command, maps, seed, steps, kills):
    """Walk through a `make_farm` in two tabs. Returns how often each thing happened."""
    with ExitStack() as stack:
        server = stack.enter_context(closing(Server(command, maps)))
        context = stack.enter_context(closing(browser.new_context(viewport=VIEWPORT)))
        walk = Walk(maps, server, [Tab(context.new_page()) for _ in range(2)], seed)
        killed = set(walk.random.sample(range(steps // 4, steps), kills))
        for number in range(steps):
            walk.step(number, number in killed)
        walk.finish()
    return walk.counts
