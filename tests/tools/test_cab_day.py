"""The operator's day, in Chromium on a phone's screen."""

import json
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect
from yieldstream.offline import finalize
from yieldstream.stream.live.fields import schedule
from yieldstream.tools.cab import server

from tests.cab_kit import PIN, Cab
from tests.stream_kit import passes

UPRIGHT, ON_ITS_SIDE = {"width": 360, "height": 640}, {"width": 640, "height": 340}
OUT_OF_VIEW = """(selector) => [...document.querySelectorAll(selector)].filter((each) => {
    const box = each.getBoundingClientRect();
    return box.right > innerWidth + 1 || box.bottom > innerHeight + 1 || box.left < 0 || box.top < 0
}).map((each) => each.id || each.name)"""
COUNT_WAKE_LOCKS = """window.wakeLocks = 0;
    if (navigator.wakeLock) navigator.wakeLock.request = async () => { window.wakeLocks += 1 };"""
RECORD_NAMES = """window.drawnTexts = new Set();
    const fillText = CanvasRenderingContext2D.prototype.fillText;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
        window.drawnTexts.add(text);
        fillText.call(this, text, ...place);
    };"""
expect.set_options(timeout=30_000)


@contextmanager
def phone(browser, viewport, **options):
    with closing(browser.new_page(viewport=viewport, has_touch=True, **options)) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(schedule, "IDLE_S", 0.5)
    monkeypatch.setattr(server, "_LAST_POLL_S", 0)


def submit(page, dialog, **typed):
    for name, text in typed.items():
        page.fill(f"#{dialog} [name={name}]", text)
    assert page.evaluate(OUT_OF_VIEW, f"#{dialog} :is(input, button)") == []
    page.tap(f"#{dialog} [name=save]")


@pytest.mark.parametrize("viewport", [UPRIGHT, ON_ITS_SIDE], ids=["upright", "on its side"])
def test_a_day_from_the_seat_to_the_office(browser, tmp_path, viewport):
    records = list(passes(1332, field=None, crop=None))  # 12 passes, 2.16 ha, 5 t/ha
    with phone(browser, viewport) as page:
        page.add_init_script(COUNT_WAKE_LOCKS)
        with Cab(tmp_path / "j") as cab:
            page.goto(cab.url)
            page.tap("#mark-load")
            submit(page, "unlock", pin="0000")
            expect(page.locator("#unlock p")).to_have_text("Wrong PIN.")
            submit(page, "unlock", pin=PIN)
            expect(page.locator("#mark-load")).to_have_text("End load 1")
            cab.cut(records[:666])
            page.tap("#mark-load")
            expect(page.locator("#loads")).to_contain_text("Load 1: not weighed")
            expect(page.locator("#area")).to_have_text("1.1")

            page.tap("#open-settings")
            page.check("[value=whole]")
            submit(page, "settings", field="<i>Nroth</i>", crop="Wheat", width="91")
            expect(page.locator("#settings p")).to_contain_text("width must be")
            submit(page, "settings", width="9,0")
            expect(page.locator("#name")).to_have_text("<i>Nroth</i>")
            page.locator("#labellings").get_by_text("Correct").tap()
            submit(page, "settings", field="North")
            expect(page.locator("#name")).to_have_text("North")
            page.tap("#mark-load")
            page.locator("#loads li", has_text="Load 2").get_by_text("Undo").tap()
            submit(page, "confirm")
            expect(page.locator("#mark-load")).to_have_text("Start load")
            assert page.evaluate("wakeLocks") == 1 and PIN not in page.content()
            page.goto("about:blank")

        with Cab(tmp_path / "j") as cab:  # after lunch, on another port and so without the PIN
            page.goto(cab.url)
            expect(page.locator("#counts")).to_contain_text("666 records")
            cab.cut(records[666:])
            page.locator("#loads").get_by_role("button", name="Weigh").tap()
            submit(page, "weight", amount="6,480")  # a fifth more than the sensor's 5.4 t
            submit(page, "unlock", pin=PIN)
            expect(page.locator("#loads")).to_contain_text("Load 1: 6,480 kg")
            expect(page.locator("#note")).to_contain_text("by 1 load.")
            expect(page.locator("#area")).to_have_text("2.2")
            assert float(page.inner_text("#mean")) == pytest.approx(6.0, abs=0.15)
            page.evaluate("scrollTo(0, 0)")
            assert page.evaluate(OUT_OF_VIEW, "main :is(canvas, b, button, #legend)") == []
            page.goto("about:blank")
    if viewport is UPRIGHT:
        finalize(tmp_path / "j", tmp_path / "maps", jobs=1)
        (field,) = json.loads((tmp_path / "maps" / "summary.json").read_text())["fields"]
        assert (field["name"], field["crop"]) == ("North", "wheat")
        assert field["mean_kg_ha"] == pytest.approx(6000, rel=0.025)


def test_two_combines_share_a_read_only_page_in_the_dark(browser, tmp_path):
    with (
        phone(browser, UPRIGHT, color_scheme="dark") as page,
        Cab(tmp_path / "red") as red,
        Cab(tmp_path / "green", pin=None, peers=[red.url]) as green,
    ):
        page.add_init_script(RECORD_NAMES)
        page.goto(green.url)
        green.cut(passes(333, machine="Green"))
        red.cut(passes(333, lon=-4.7 + 27 / 83_155, machine="Red"))
        expect(page.locator("#area")).to_have_text("1.1")
        page.wait_for_function("() => drawnTexts.has('Red') && drawnTexts.has('Green')")
        expect(page.locator("#machines li", has_text="This box")).to_contain_text("Green")
        expect(page.locator("#peers")).to_contain_text("Up to date")
        expect(page.locator("#controls")).to_be_hidden()
        uncut = page.evaluate("getComputedStyle(document.getElementById('map')).backgroundColor")
        poorest = page.evaluate("document.querySelector('#ramp i').style.background")
        assert (luminance(uncut) + 0.05) / (luminance(poorest) + 0.05) > 3  # WCAG, for graphics

        blind = [record._replace(lon=None, lat=None) for record in passes(9, machine="Blue")]
        green.cut(
            each for pair in zip(blind, passes(9, machine="Green"), strict=True) for each in pair
        )
        expect(page.locator("#alerts")).to_contain_text("Blue: No position")
        page.goto("about:blank")


def luminance(css):
    red, green, blue = ((int(part) / 255) ** 2.2 for part in css[4:-1].split(","))
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue
