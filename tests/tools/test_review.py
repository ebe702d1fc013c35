"""The review page in Chromium, and the guards of its server."""

import json
import shutil
import signal
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pandas as pd
import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import finalize
from yieldstream.tools.review import serving

from tests.logs import log, passes, save

NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    simulate(Scenario(seed=2, hectares=3)).write_csv(folder / "north.csv")
    few = save(folder, few=log(passes(east=-9000, across=16, along=60, field=NAME)))
    finalize([folder / "north.csv", *few], folder / "maps", format="parquet", report=False)
    return folder / "maps"


@pytest.fixture
def maps(made, tmp_path):
    return shutil.copytree(made, tmp_path / "maps")


@contextmanager
def reviewing(browser, maps, width=1366):
    with (
        serving(maps) as url,
        closing(browser.new_page(viewport={"width": width, "height": 768})) as page,
    ):
        errors, requested = [], []
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("request", lambda request: requested.append(urlsplit(request.url).netloc))
        page.goto(url)
        settled(page)
        yield page
    assert not errors
    assert set(requested) == {urlsplit(url).netloc}


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    assert page.get_attribute("#message", "class") != "error", page.text_content("#message")


def click(page, selector):
    page.click(selector)
    settled(page)


def selected(page):
    return int(page.inner_text("#selected").split()[0].replace(",", ""))


def at(page, pane, across, down):
    box = page.locator(pane).bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, pane, *places):
    page.mouse.move(*at(page, pane, *places[0]))
    page.mouse.down()
    for place in places[1:]:
        page.mouse.move(*at(page, pane, *place), steps=3)
    page.mouse.up()


def pick_a_pass(page):
    page.click("#tools [value=pass]")
    page.mouse.click(*at(page, "#records", 0.5, 0.5))
    page.wait_for_selector("#actions [value=remove]:enabled")
    return selected(page)


def test_edits_on_a_real_log_are_there_after_a_rerun(browser, shared, tmp_path):
    sample, maps = shared / "data/agleader-corn/sample3.txt", tmp_path / "maps"
    (before,) = finalize(sample, maps, format="parquet")["fields"]
    with reviewing(browser, maps) as page:
        page.select_option("#layer", "reason")
        legend, pane = page.locator("#records-legend button").last.bounding_box(), "#records-figure"
        assert legend["y"] + legend["height"] <= at(page, pane, 0, 1)[1] <= 768
        assert at(page, "#records", 0, 1)[1] == at(page, "#map", 0, 1)[1]
        in_pass = pick_a_pass(page)
        click(page, "#actions [value=remove]")
        page.click("#reasons [value=turn]")
        page.select_option("#mode", "within")
        page.click("#tools [value=lasso]")
        drag(page, "#records", (0.01, 0.1), (0.5, 0.1), (0.5, 0.9), (0.01, 0.9))
        turns = selected(page)
        click(page, "#actions [value=keep]")
        click(page, "#save")
    assert 0 < turns < before["removed"]["turn"]
    assert "by_hand" in json.loads((maps / "summary.json").read_text())["fields"][0]["removed"]
    (after,) = finalize(sample, maps, format="parquet")["fields"]
    assert after["removed"]["turn"] == before["removed"]["turn"] - turns
    assert 0.7 * in_pass < after["removed"]["by_hand"] <= in_pass
    assert after["area_ha"] >= before["area_ha"] * 0.9999


def test_reading_selecting_and_changing_settings(browser, maps):
    table = pd.read_parquet(maps / "north/records.parquet")
    with reviewing(browser, maps) as page:
        assert page.locator("#field option").first.inner_text().startswith(f"⚠ {NAME}")
        page.select_option("#field", "north")
        settled(page)
        for pane, words in (("#records", "% moisture"), ("#map", "Standard error")):
            page.mouse.move(*at(page, pane, 0.5, 0.5), steps=2)
            page.wait_for_selector(f"#reading:has-text('{words}')")
        for layer in ("reason", "machine", "time", "speed", "moisture", "raw"):
            page.select_option("#layer", layer)
            assert page.locator("#records-legend button").count()
        page.fill("#range [name=low]", "1000.05")
        page.fill("#range [name=high]", "4000.05")
        page.click("#range button")
        assert selected(page) == table.raw_kg_ha.between(1000.05, 4000.05).sum()
        drag(page, "#histogram", (0.5, 0.3), (0.001, 0.3))
        lower = selected(page)
        drag(page, "#histogram", (0.5, 0.3), (0.999, 0.3))
        assert float(page.input_value("#range [name=low]")) > 0
        assert (
            selected(page) == (table.raw_kg_ha >= int(page.input_value("#range [name=low]"))).sum()
        )
        assert 0 < lower == table.raw_kg_ha.notna().sum() - selected(page) < len(table)

        saved, picture = page.inner_text("#totals"), page.locator("#map").screenshot()
        page.fill("[name=gain]", "1.2")
        click(page, "#settings button")
        assert "was" in page.inner_text("#totals") and page.locator("#map").screenshot() != picture
        click(page, "#as-saved")
        assert page.locator("#map").screenshot() == picture
        page.keyboard.press("Control+z")
        settled(page)
        assert page.inner_text("#totals") == saved and page.is_disabled("#save")
        click(page, "#redo")
        page.reload()
        settled(page)
        assert page.input_value("[name=gain]") == "1.2"
    assert not (maps / "edits.geojson").exists()


def test_the_page_fits_a_phone(browser, maps):
    with reviewing(browser, maps, width=360) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def post(url, path, headers):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request("POST", path, headers={k: v for k, v in headers.items() if v})
        return connection.getresponse().status


def test_only_the_page_that_was_opened_is_answered(maps):
    with serving(maps) as url:
        parts = urlsplit(url)
        right = {"X-Token": parts.fragment, "Origin": f"http://{parts.netloc}"}
        assert parts.hostname == "127.0.0.1" and post(url, "/open", right) == 200
        for wrong in (
            *({"X-Token": token} for token in (None, "wrong", "é")),
            *({"Origin": origin} for origin in (None, "null", "http://other.invalid")),
            {"Host": "other.invalid", "Origin": "http://other.invalid"},
        ):
            assert post(url, "/open", right | wrong) == 403
        assert post(url, "/save", right | {"Content-Length": "999999999"}) == 413


def test_the_command_prints_its_address_and_ends_on_ctrl_c(command, maps):
    arguments = [command, "review", maps, "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        process.send_signal(signal.SIGINT)
    assert line.startswith("Review at http://127.0.0.1:") and process.returncode == 0
