"""The field's and the season's pages, in Chromium."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image, ImageColor
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import finalize, zones
from yieldstream.offline.outputs.reports.attention import worst_first
from yieldstream.offline.outputs.reports.season import season_page
from yieldstream.offline.outputs.reports.wording import date_range, described, in_units
from yieldstream.offline.outputs.units import units_for
from yieldstream.stream.colours import YIELD_COLOURS

from tests.logs import log, passes, save
from tests.pages import PHONE, phone_page, unfold

US_CORN = units_for("us", "corn")


@pytest.fixture
def page(browser):
    with phone_page(browser) as page:
        yield page


def numbers(cells):
    texts = cells.all_inner_texts()
    return [float(text.replace(",", "").replace("−", "-")) for text in texts]


def picture(page, title):
    source = page.get_by_alt_text(title).get_attribute("src")
    return np.array(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1]))).convert("RGBA"))


@pytest.fixture(scope="module")
def journal_report(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("journal")
    simulate(Scenario(hectares=5)).write_csv(folder / "log.csv")
    run("replay", folder / "log.csv", "--journal", folder / "j")
    (field,) = finalize(folder / "j", folder / "out", local_iqrs=2.25)["fields"]
    return field, (folder / "out" / field["folder"] / "report.html").as_uri()


@pytest.fixture(scope="module")
def two_yields(tmp_path_factory):
    """A square of 400 m in US units, whose north-west quarter yields half as much."""
    folder = tmp_path_factory.mktemp("square")
    table = passes(across=400, along=400, step=4, width_m=8, crop="corn")
    table["yield_kg_ha"] = np.where((table.x < 200) & (table.y > 200), 3000, 6000)
    inputs = save(folder, one=log(table, lon=-3))
    (field,) = finalize(inputs, folder / "out", units="us", min_yield_kg_ha=500)["fields"]
    return (folder / "out" / field["folder"] / "report.html").as_uri()


@pytest.mark.parametrize("screen", [PHONE, {"width": 1280, "height": 720}])
def test_the_first_screen_holds_the_map_its_totals_and_its_classes(page, journal_report, screen):
    field, address = journal_report
    page.set_viewport_size(screen)
    page.goto(address)
    tiles = page.locator(".tiles").inner_text()
    assert f"{field['mean_kg_ha']:,.0f} kg/ha" in tiles
    assert re.search(r"Moisture\s+\d+\.\d %\s+Harvested\s+\d+ \w+ 20\d\d", tiles)
    for part in page.locator(".overview > *").all():
        box = part.bounding_box()
        assert box["y"] + box["height"] <= screen["height"]
    areas = numbers(page.locator("#classes td:nth-child(2)"))
    assert sum(areas) == pytest.approx(field["area_ha"], abs=0.25)
    assert not page.locator("#reasons").is_visible()


def test_the_printed_parts_add_up_to_the_maps_figures(page, journal_report):
    field, address = journal_report
    page.goto(address)
    rows = np.reshape(numbers(page.locator("#reconciliation td")), (-1, 3))
    assert len(rows) > 3
    assert rows[:-1].sum(axis=0) == pytest.approx(rows[-1])
    ours = field["area_ha"], field["mean_kg_ha"], field["mass_kg"] / 1000
    assert list(rows[-1]) == [round(ours[0], 1), round(ours[1]), round(ours[2], 1)]


def test_a_folder_of_one_field_opens_with_that_fields_report(page, journal_report):
    page.goto(journal_report[1])
    article = page.inner_html("article")
    page.get_by_text("All fields in this folder").click()
    page.get_by_text("Files read").wait_for()
    assert page.inner_html("article") == article


def test_the_analysts_detail(page, journal_report):
    field, address = journal_report
    page.goto(address)
    unfold(page)
    counts = numbers(page.locator("#reasons td:nth-child(2)"))
    assert counts == sorted(field["removed"].values(), reverse=True)
    assert page.get_by_role("img", name="Histogram").count() == 2
    assert f"{field['kept']:,}" in page.locator("#statistics").inner_text()
    both, _, final_only = numbers(page.locator("#stream tr:last-child td:not(:last-child)"))
    assert both > 0
    assert both + final_only == field["records"] - field["kept"]
    assert page.locator("#estimated").get_by_role("img", name="flow delay").is_visible()
    assert "2.25" in page.locator("#settings").inner_text()
    assert "Max turn" in page.locator("#constants").inner_text()
    assert "2.25" not in page.locator("#estimated").inner_text()


def test_pointing_or_tapping_reads_a_spot_whose_colour_is_its_class(page, two_yields):
    page.goto(two_yields)
    box, dots = page.get_by_alt_text("Clean map").bounding_box(), picture(page, "Clean map")
    labels = page.locator("#classes tbody th").all_inner_texts()[::-1]
    for point, across, down, kg_ha in (
        (page.mouse.move, 0.25, 0.25, 3000),
        (page.touchscreen.tap, 0.75, 0.25, 6000),
        (page.touchscreen.tap, 0.3, 0.3, 3000),
        (page.mouse.move, 0.25, 0.75, 6000),
    ):
        point(box["x"] + across * box["width"], box["y"] + down * box["height"])
        value, unit = page.locator("output").inner_text().split()
        assert (float(value), unit) == (pytest.approx(kg_ha / 62.77, abs=0.3), "bu/ac")
        colour = tuple(dots[int(down * len(dots)), int(across * dots.shape[1]), :3])
        label = labels[[*map(ImageColor.getrgb, YIELD_COLOURS)].index(colour)]
        low, high = label.replace("< ", "0–").replace("≥ ", "").partition("–")[::2]
        assert float(low) <= float(value) < float(high or "inf")
    page.mouse.move(box["x"] + 1, box["y"] + 1)
    assert not page.locator("output").is_visible()


def test_maps_share_their_colours_and_have_a_true_scale_bar_and_legend(page, two_yields):
    page.goto(two_yields)
    unfold(page)
    raw, clean = picture(page, "Raw yield"), picture(page, "Clean map")
    near, far = len(raw) // 4, 3 * len(raw) // 4
    for spot in ((near, near), (near, far), (far, near)):
        np.testing.assert_array_equal(raw[spot], clean[spot])
    bar, image = page.locator(".scale-bar").first, page.get_by_alt_text("Clean map")
    feet, unit = bar.inner_text().split()
    field_px = (raw[far, :, 3] > 0).mean() * image.bounding_box()["width"]
    assert unit == "ft"
    assert float(feet) * 0.3048 / bar.bounding_box()["width"] == pytest.approx(400 / field_px, 0.03)
    colours, breaks = (
        [span.bounding_box() for span in page.locator(f".legend {row} span").all()]
        for row in (".colours", ".breaks")
    )
    middles = [label["x"] + label["width"] / 2 for label in breaks]
    assert middles == pytest.approx([colour["x"] for colour in colours[1:]], abs=1)
    assert max(label["height"] for label in breaks) < 20


def test_a_us_report_has_no_metric_quantity(page, two_yields):
    page.goto(two_yields)
    unfold(page)
    assert "7.97 bu/ac" in page.locator("#settings").inner_text()
    assert not re.findall(r"[\d,] (?:kg|ha|t|m|km)\b|°/m", page.inner_text("main"))


def test_messages_and_estimates_are_converted_but_names_are_not():
    message = "Back 40 ha has a gap of 1,000 m and 2.0 t/ha on 1 ha, in 3 machines."
    assert in_units(message, US_CORN, "Back 40 ha") == (
        "Back 40 ha has a gap of 3,281 ft and 31.9 bu/ac on 2.5 ac, in 3 machines."
    )
    assert described({"min_speed_m_s": 1, "max_turn_deg_m": 10, "unset_m": None}, US_CORN) == [
        ("Min speed", "2.24 mph"),
        ("Max turn", "3.05 °/ft"),
    ]


@pytest.mark.parametrize(
    ("days", "text"),
    [
        ("2024-08-03 2024-08-03", "3 Aug 2024"),
        ("2024-08-03 2024-08-05", "3–5 Aug 2024"),
        ("2024-07-30 2024-08-02", "30 Jul – 2 Aug 2024"),
        ("2024-12-30 2025-01-02", "30 Dec 2024 – 2 Jan 2025"),
    ],
)
def test_date_range(days, text):
    assert date_range(days.split()) == text


def test_the_seasons_page(page, tmp_path):
    name = "<b>x</b><script>document.title='run'</script>"
    fields = [
        passes(field="Good", crop="wheat"),
        passes(east=900, field="Other", crop="wheat"),
        passes(east=1800, field=name, crop="barley", kg_ha=480),
    ]
    inputs = [*save(tmp_path, week=log(*fields)), tmp_path / "missing.csv"]
    summary = finalize(inputs, tmp_path / "out", "PP")
    page.goto((tmp_path / "out/report.html").as_uri())
    assert "missing.csv" in page.locator(".notice.bad").inner_text()
    assert page.locator(".fields h3").first.inner_text() == name
    wheat_t = sum(each["mass_kg"] for each in summary["fields"] if each["crop"] == "wheat") / 1000
    wheat = page.locator("#totals tr", has_text="Wheat")
    assert wheat.locator("td").last.inner_text().split() == [f"{wheat_t:.1f}", "t"]
    unfold(page)
    page.locator("#look-first a").click()
    assert page.locator("h1").inner_text() == name
    assert page.title().startswith(name)


def entry(name, **changes):
    """A field as version 0.1.0 listed it."""
    plain = {"name": name, "folder": name, "crop": "wheat", "year": 2024, "basis": "wet"}
    counts = {"records": 1000, "kept": 900, "removed": {"turn": 100}, "warnings": []}
    totals = {"area_ha": 10, "mean_kg_ha": 6340, "mass_kg": 63_400, "gain": {}, "estimates": {}}
    return plain | counts | totals | changes


def test_empty_maps_come_first_then_warnings_by_what_is_at_stake():
    fields = [
        entry("sound"),
        entry("copied", records=9000, removed={"duplicate": 8000}, warnings=["!"]),
        entry("gain", gain={"a": 0.8}, warnings=["!"]),
        entry("half", kept=500, warnings=["!"]),
        entry("gaps", estimates={"gap_ha": 20}, gain={"a": 0.7}, warnings=["!"] * 3),
        entry("year", warnings=["!"], advice=[{"remedies": [{"setting": "year"}]}]),
        entry("unit", warnings=["!"] * 2, mean_kg_ha=63_000),
        entry("empty", mean_kg_ha=None, warnings=["!"]),
    ]
    names = [field["name"] for field in worst_first(fields)]
    assert names == ["empty", "unit", "year", "gaps", "half", "gain", "copied", "sound"]


def test_a_grounds_years_stand_together_and_copies_are_not_removed(page, tmp_path):
    copied = {"records": 2000, "removed": {"duplicate": 1000, "turn": 100}}
    fields = [
        entry("North 2024", ground="North", **copied),
        entry("South"),
        entry("North 2023", ground="North", year=2023),
    ]
    summary = dict.fromkeys(("failed", "warnings", "task_totals", "sources"), ())
    summary |= {"fields": fields, "settings": {"units": "metric", "protocol": "auto"}, "version": 1}
    html = season_page(summary, [None] * 3, tmp_path)
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".ground :is(h2, h3)").all_inner_texts() == ["North", "2023", "2024"]
    assert re.findall(r"(\d+) ?%", page.inner_text("main")) == ["90"] * 4
    assert page.inner_text("#look-first") == "No field needs a look."
    assert page.locator("a[href]").count() == 0


OVERLAPPING_TEXTS = """() => {
    const boxes = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, range = document.createRange();
        range.selectNode(node);
        if (node.data.trim() && node.parentElement.checkVisibility())
            for (const box of range.getClientRects()) boxes.push([box, node.data]);
    }
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    return boxes.flatMap(([a, text], place) => boxes.slice(0, place)
        .filter(([b]) => shared(a, b, "left", "right") > 0.5 && shared(a, b, "top", "bottom") > 5)
        .map(([, other]) => [text, other]));
}"""


@pytest.fixture(scope="module")
def weighed_strip(tmp_path_factory):
    """A long, narrow field of two varieties of beet, whose monitor reads a tenth too high."""
    folder = tmp_path_factory.mktemp("strip")
    table = passes(across=48, along=600, kg_ha=88_000, width_m=8, crop="sugar beet", field="Strip")
    table["variety"] = np.where(table.x < 24, "<Early>", "Late")
    table["yield_kg_ha"] *= 1 + 0.3 * (table.y / 600 - 0.5)
    table.loc[150::300, "yield_kg_ha"] *= 3
    table["load"] = table.index // 300
    rows = [f"{load},{38_400 if load else 25_000}" for load in range(6)]
    (folder / "loads.csv").write_text("\n".join(["load,mass_kg", *rows]))
    logs = save(folder, a=log(table))
    (field,) = finalize(logs, folder / "out", weighed=folder / "loads.csv", jobs=1)["fields"]
    return field, (folder / "out" / field["folder"] / "report.html").as_uri()


def test_the_page_shows_the_loads_and_the_varieties(page, weighed_strip):
    field, address = weighed_strip
    page.goto(address)
    said = page.inner_text("#calibration p")
    assert float(re.search(r"read ([\d.]+)% too high", said)[1]) == pytest.approx(10, abs=1.5)
    assert "Five small loads, each cut at another speed" in said
    assert numbers(page.locator("#loads td:nth-child(2)")) == [25_000, *[38_400] * 5]
    assert page.locator("#loads .left-out th").all_inner_texts() == ["load 0 left out"]
    assert page.locator("#varieties tbody th").all_inner_texts() == ["<Early>", "Late"]
    masses_t = numbers(page.locator("#varieties td:nth-child(4)"))
    assert sum(masses_t) == pytest.approx(field["mass_kg"] / 1000, abs=0.11)
    assert page.get_by_text("This comparison is no trial").is_visible()


def test_no_labels_overlap_on_the_smallest_phone(page, weighed_strip):
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(weighed_strip[1])
    assert page.get_by_text("All fields in this folder").bounding_box()["y"] < 20
    unfold(page)
    assert page.evaluate(OVERLAPPING_TEXTS) == []


def test_a_printed_page_says_once_what_was_removed_and_why(page, weighed_strip):
    field, address = weighed_strip
    page.goto(address)
    page.emulate_media(media="print")
    assert f"{field['records'] - field['kept']} of 1,800 records" in page.inner_text("main")
    assert page.inner_text("main").count("Why removed") == 1
    unfold(page)
    assert page.inner_text("main").count("Why removed") == 1


def test_the_seasons_page_links_to_zones_that_are_made_later(page, tmp_path):
    tables = {str(year): passes(seed=year, field="North", crop="wheat") for year in (2023, 2024)}
    logs = {year: log(table, start=f"{year}-07-18T08:00Z") for year, table in tables.items()}
    finalize(save(tmp_path, **logs), tmp_path / "maps", "PP", jobs=1)
    zones(tmp_path / "maps", tmp_path / "maps/next year", jobs=1)
    for _ in range(2):
        page.goto((tmp_path / "maps/report.html").as_uri())
        page.click("#pages a")
        page.wait_for_url("**/next%20year/zones.html")
        finalize([], tmp_path / "maps", "PP", jobs=1)
    assert not list(tmp_path.glob("maps/kept-*"))
