import io
import os
import socket
import zipfile
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.request import urlopen

import pytest
import rasterio
from playwright.sync_api import expect
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.ports import open_line
from yieldstream.stream import Status, replay
from yieldstream.stream.live import session
from yieldstream.tools.cab.server import serve_cab

from tests.stream_kit import Box, journaled, passes, start, wait_for

PIXELS_OF = """(rgba) => {
    const map = document.getElementById("map");
    const pixels = map.getContext("2d").getImageData(0, 0, map.width, map.height).data;
    return [...new Uint32Array(pixels.buffer).entries()].filter(([, pixel]) => pixel === rgba);
}"""
MIDDLE_CLASS, MARKER = 0xFF8C9121, 0xFF1F5AFF
OVERFLOWS = """() => [document.documentElement, ...document.querySelectorAll("main div, main p")]
    .filter((box) => box.scrollWidth > box.clientWidth).length"""


@pytest.fixture
def page(browser):
    with closing(browser.new_page(viewport={"width": 360, "height": 640})) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def test_the_page_on_a_phone(page, tmp_path):
    records, requests = list(passes(1500, field="<b>North</b>")), []
    page.on("request", lambda request: requests.append(request.url))
    with (
        closing(open_line()) as line,
        start("listen", line.name, "--journal", tmp_path, "--http", 0) as listener,
    ):
        try:
            url = listener.stderr.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            Monitor().play(records, line)
            page.goto(url)
            expect(page.locator("#counts")).to_contain_text("1,500 records", timeout=30_000)
            expect(page.locator("#area")).to_have_text("2.4", timeout=30_000)
            expect(page.locator("#name")).to_have_text("<b>North</b>")
            expect(page.locator("#mean")).to_have_text("5.0")
            expect(page.locator("#legend-unit")).to_have_text("t/ha")
            assert len(page.evaluate(PIXELS_OF, MIDDLE_CLASS)) > 100
            assert page.evaluate("document.querySelector('main').offsetHeight") == 640
            marker = wait_for(lambda: page.evaluate(PIXELS_OF, MARKER))
            Monitor().play([records[100]._replace(header_down=False)] * 2, line)
            wait_for(lambda: page.evaluate(PIXELS_OF, MARKER) != marker)
            page.click("#units")
            expect(page.locator("#mean")).to_have_text("74")
            Monitor().play([record._replace(lon=0.0, lat=0.0) for record in records[:5]], line)
            expect(page.locator("#alerts")).to_contain_text("No position", timeout=30_000)
        finally:
            listener.kill()
    expect(page.locator("#alerts")).to_contain_text("No connection", timeout=30_000)
    page.click("#units")
    assert page.inner_text("#state") == "Offline"
    assert all(request.startswith(url) for request in requests)


def test_the_seasons_fields_and_their_downloads(page, tmp_path):
    forage = passes(300, lat=42, field="Meadow", crop="forage")
    records = [*passes(300), *(r._replace(yield_kg_ha=r[2] * 12, width_m=None) for r in forage)]
    with Box(tmp_path, records_a_tick=300) as box, serve_cab("0", box.status) as url:
        box.cut(records)
        page.goto(url)
        page.click("#units")
        expect(page.locator("#mean")).to_contain_text("53,")
        expect(page.locator("#note")).to_contain_text("No width is sent")
        assert page.evaluate(OVERFLOWS) == 0
        page.get_by_role("button", name="North").click()
        expect(page.locator("#name")).to_have_text("North")
        with page.expect_download() as download:
            page.locator("#fields a").last.click()
        with rasterio.open(download.value.path()) as raster:
            assert raster.tags()["field"] == "North"
        zipfile.ZipFile(io.BytesIO(urlopen(f"{url}journal.zip").read())).extractall(tmp_path)
        assert journaled(tmp_path / "journal") == records
        maps = zipfile.ZipFile(io.BytesIO(urlopen(f"{url}maps.zip").read()))
        assert maps.namelist() == ["north/yield.tif", "meadow/yield.tif", "summary.json"]
        expect(page.locator("#back")).to_have_text("Earlier field. Back to Meadow")
        page.click("#back")
        expect(page.locator("#name")).to_have_text("Meadow")
        page.goto("about:blank")


def test_the_page_outlasts_a_replay_and_tells_it_from_a_lost_connection(page, tmp_path):
    Monitor().capture([*passes(300), *passes(300, lat=42, field="South")], tmp_path / "a.csv")
    replay(tmp_path / "a.csv", tmp_path / "j", status=(status := Status()))
    unfinished = status.snapshot() | {"state": "replaying"}
    with serve_cab("0", status) as url:
        page.route("**/status.json", lambda route: route.fulfill(json=unfinished))
        page.goto(url)
        expect(page.locator("#name")).to_have_text("South")
        page.route("**/status.json", lambda route: route.abort())
        expect(page.locator("#state")).to_have_text("Offline")
        page.unroute("**/status.json")
        expect(page.locator("#state")).to_have_text("Replay ended")
    expect(page.locator("#note")).to_contain_text("Downloads went with the replay's server")
    expect(page.locator("a[download]:visible")).to_have_count(0)
    page.get_by_role("button", name="North").click()
    expect(page.locator("#name")).to_have_text("North")
    assert page.inner_text("#alerts") == "" and page.evaluate(PIXELS_OF, MIDDLE_CLASS)


@pytest.mark.parametrize("address", ["0", "0.0.0.0:0"])
def test_the_server_only_shows_its_own_page(address):
    with serve_cab(address, Status()) as url:
        for method, path, host, code in [
            ("GET", "/", "localhost", 200),
            ("GET", "/", "127.0.0.1:80", 200),
            ("POST", "/settings", "localhost", 403),
            ("GET", "/server.py", "localhost", 404),
            ("GET", "/map.tif?field=../x", "localhost", 404),
            ("GET", "/", "other.example", 403),
            ("GET", "/journal.zip", "localhost.other.example", 403),
        ]:
            with closing(HTTPConnection("127.0.0.1", int(url.split(":")[2][:-1]))) as client:
                client.request(method, path, headers={"Host": host})
                assert client.getresponse().status == code


def test_idle_connections_do_not_lock_the_page():
    with serve_cab("0", Status()) as url, ExitStack() as idle:
        for _ in range(80):
            idle.enter_context(socket.create_connection(("127.0.0.1", int(url.split(":")[2][:-1]))))
        assert b"<title>yieldstream" in urlopen(url, timeout=5).read()


def test_a_disk_that_is_nearly_full_is_an_alert(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "LOW_DISK_BYTES", 1 << 62)
    Monitor().capture(passes(5), tmp_path / "a.csv")
    replay(tmp_path / "a.csv", tmp_path / "j", status=(status := Status()))
    assert list(status.snapshot()["alerts"]) == ["disk_low"]


def test_a_terminal_gets_a_status_line(tmp_path):
    Monitor().capture(passes(600), tmp_path / "a.csv")
    terminal, its_end = os.openpty()
    arguments = "replay", tmp_path / "a.csv", "--journal", tmp_path / "j", "--rate", 20
    with start(*arguments, stderr=its_end) as replaying:
        os.close(its_end)
        shown = b""
        while b"% flagged" not in shown:
            shown += os.read(terminal, 1000)
        replaying.terminate()
    os.close(terminal)
    assert b"t/ha" in shown and replaying.returncode == 1
