"""No unsaved edit is lost, doubled or put on another field, whatever happens around the page."""

import shutil
import signal
from contextlib import closing

import pytest
from yieldstream.offline import finalize
from yieldstream.tools.review import serving

from tests.logs import save
from tests.review_kit import (
    KEEP_ALL,
    OPTIONS,
    RECORDS,
    VIEWPORT,
    Server,
    Tab,
    features,
    make_farm,
    numbered_field,
    random_walk,
    removed_rows,
    results,
)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_farm(tmp_path_factory.mktemp("made"))


@pytest.fixture(scope="module")
def served(browser, made):
    """One server and two tabs serve all the tests, since loading the page is most of their time."""
    maps = shutil.copytree(made, made.with_name("served"))
    with serving(maps) as url, closing(browser.new_context(viewport=VIEWPORT)) as context:
        tabs = [Tab(context.new_page()) for _ in range(2)]
        for tab in tabs:
            tab.visit(url)
        yield maps, tabs


@pytest.fixture
def maps(made, served):
    maps, tabs = served
    for tab in tabs:
        tab.wait_for_background()
    shutil.rmtree(maps)
    return shutil.copytree(made, maps)


@pytest.fixture
def new_tab(served, maps):
    unused = list(served[1])

    def opened(folder):
        unused[0].open(folder)
        return unused.pop(0)

    return opened


def test_delete_while_another_field_loads_removes_nothing(new_tab, maps):
    tab, held = new_tab("north"), []
    tab.select(0, 99)
    tab.page.focus("#field")
    tab.page.route("**/open?*", lambda route: held.append(route))
    with tab.page.expect_request("**/open?*"):
        tab.page.select_option("#field", "south")
    tab.page.keyboard.press("Delete")
    assert "still loading" in tab.page.text_content("#message")
    held[0].continue_()
    tab.settled()
    tab.page.unroute("**/open?*")
    assert (tab.folder, tab.kept(), features(maps, "unsaved-edits")) == ("south", RECORDS, [])

    assert "Nothing is selected" in tab.key("Delete")
    assert "all 10 selected records are already kept" in tab.edit("keep", 0, 9)
    assert "nothing to undo" in tab.key("Control+z")
    assert "nothing to save" in tab.key("Control+s")
    assert "Nothing changed" in tab.press("#settings > button")


def test_edits_in_a_field_that_was_left_outlast_a_reload_and_ctrl_c(
    browser, new_tab, command, maps
):
    context = browser.new_context(viewport=VIEWPORT)
    with closing(context), closing(Server(command, maps)) as server:
        tab = Tab(context.new_page())
        tab.visit(server.url)
        tab.open("north")
        tab.edit("remove", 10, 19)
        tab.type_gain("red", 1.1)
        tab.open("south")
        tab.edit("remove", 0, 4)
        assert "Saved South only. Not yet saved: North." in tab.press("#save")
        tab.reload()
        assert (tab.folder, tab.marked()) == ("south", {"north"})
        tab.page.click("#fit")
        tab.dialogs.clear()
        with tab.page.expect_event("close"):
            tab.page.close(run_before_unload=True)
        assert tab.dialogs == ["beforeunload"]
        server.process.send_signal(signal.SIGINT)
        assert "edits of North are kept" in server.process.stderr.read()
        assert server.process.wait() == 0

    finalize([], maps, **OPTIONS)
    assert not removed_rows(maps, "north")
    tab = new_tab("north")
    assert tab.texts("#drafts li") == ["Remove 10 records", "Set the gain of red to 1.1"]
    assert "Discarded 2 edits" in tab.press("#discard") and not tab.marked()
    tab.press("#redo")
    assert tab.press("#save").startswith("Saved.")
    assert removed_rows(maps, "north") == set(range(10, 20))


def test_two_tabs_keep_each_others_gains_and_edits(new_tab, maps):
    one, two = new_tab("north"), new_tab("north")
    for tab, machine, gain in ((one, "red", 1.1), (two, "green", 0.9)):
        tab.type_gain(machine, gain)
        assert "Saved." in tab.press("#save")
    assert results(maps)["North"]["gain"] == {"red": 1.1, "green": 0.9}

    one.edit("remove", 0, 9)
    two.edit("remove", 20, 24)
    assert "out of date" in one.press("#undo")
    assert one.texts("#drafts li") == ["Remove 10 records", "Remove 5 records"]
    two.open("south")
    assert "Undone: Remove 5 records" in one.press("#undo")
    one.type_gain("red", 5000)
    assert "Gain must be" in one.press("#save")
    one.type_gain("red", "")
    assert "Saved." in one.press("#save")
    assert removed_rows(maps, "north") == set(range(10))
    assert results(maps)["North"]["edits"]["settings"] == {"gain": {"green": 0.9}}


def test_drafts_follow_a_field_that_finalize_changes(new_tab, maps, tmp_path):
    tab = new_tab("south")
    tab.edit("remove", 0, 2)
    tab.open("north")
    tab.edit("remove", 10, 19)
    # This log sorts first, so every row of the field moves.
    more = save(tmp_path, a=numbered_field(0, "North", east=80, crop="wheat"))
    finalize(more, maps, forget=["South.csv"], **OPTIONS, **KEEP_ALL)
    assert "was not applied" in tab.edit("remove", 50, 59)
    assert tab.kept() == 2 * RECORDS - 10
    assert tab.texts("#homeless li") == ["South: Remove 3 records"]
    assert "Not yet saved: South" in tab.press("#save")
    tab.press("#homeless button")
    assert removed_rows(maps, "north") == set(range(10, 20))
    assert not features(maps, "unsaved-edits")


def test_rename_correct_split_and_join(new_tab, maps):
    tab, before = new_tab("south"), results(maps)
    tab.edit("remove", 0, 9)
    tab.open("middle")
    tab.page.fill("#stated [name=name]", "north")
    assert "already a field north" in tab.press("#stated > button")
    tab.page.fill("#stated [name=name]", "<b>Hill")
    tab.page.fill("#stated [name=crop]", "Barley")
    tab.page.fill("#stated [name=width_m]", "8")
    assert "now in <b>Hill" in tab.press("#save")
    after = results(maps)
    hill = after.pop("<b>Hill")
    assert (hill["crop"], hill["records"], tab.folder) == ("barley", RECORDS, hill["folder"])
    assert after == {name: before[name] for name in ("North", "South")}
    assert [each["properties"]["year"] for each in features(maps, "edits")] == [2024] * 3

    tab.page.click("#tools [value=lasso]")
    box = tab.page.locator("#records").bounding_box()
    for n, (x, y) in enumerate(((0.01, 0.01), (0.5, 0.01), (0.5, 0.99), (0.01, 0.99))):
        tab.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        if not n:
            tab.page.mouse.down()
            tab.page.wait_for_timeout(400)  # A user may pause before drawing.
    tab.page.mouse.up()
    lassoed = int(tab.texts("#selected")[0].split()[0])
    tab.page.fill("#split input", "West")
    assert "split when you save" in tab.press("#split button")
    assert "West" in tab.press("#save")
    assert 100 < results(maps)["West"]["records"] == lassoed < 200

    tab.open("west")
    tab.page.select_option("#join select", "south")
    tab.press("#join button")
    tab.press("#save")
    assert (tab.folder, tab.kept()) == ("south", RECORDS + lassoed - 10)
    assert tab.texts("#drafts li") == ["Remove 10 records"]
    counts = {name: each["records"] for name, each in results(maps).items()}
    assert counts == {"North": RECORDS, "South": RECORDS + lassoed, "<b>Hill": RECORDS - lassoed}


def test_a_warning_has_a_button_and_a_weighed_field_says_so(new_tab, maps, tmp_path):
    (tmp_path / "tickets.csv").write_text("field,mass_kg\nNorth,2500\n")
    finalize([], maps, weighed=tmp_path / "tickets.csv", **OPTIONS)
    tab = new_tab("north")
    assert "scaled to its total again" in tab.edit("remove", 0, 99)
    assert tab.texts("#totals dd")[2] == "2.50 t" and "Weighed at" in tab.texts("#weighing")[0]

    finalize([], maps, min_yield_kg_ha=5.1, **OPTIONS)
    tab.open("south")
    assert "--" not in tab.texts("#warnings")[0]
    tab.press("#warnings button:has-text('lowest yield to 5,100 kg/ha')")
    assert tab.kept() == RECORDS - 101
    assert tab.page.input_value("[name=min_yield_kg_ha]") == "5100"


def test_a_random_walk_loses_and_misplaces_nothing(browser, command, made, tmp_path):
    maps = shutil.copytree(made, tmp_path / "maps")
    assert random_walk(browser, command, maps, seed=1, steps=16, kills=1)["saved edits"] > 3
