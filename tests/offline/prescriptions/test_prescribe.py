import json
import re
import shutil
import zipfile

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Geod
from yieldstream.offline import finalize
from yieldstream.offline.prescriptions.run import prescribe
from yieldstream.offline.prescriptions.terminals import TERMINALS, short_names
from yieldstream.stream.errors import InputError, OutputError, SettingsError

from tests.logs import log, passes, save
from tests.offline.prescriptions.support import dbf_columns, read_tasks
from tests.pages import phone_page

HILL, SOUTH, NEW = "<b>Hill</b> & Søn", "Pampa", "New"
CORNERS = {HILL: (-4.7, 41.6), SOUTH: (179.999, -38.2), NEW: (-4.68, 41.6)}
LEVELS = np.array([[0, 2, 1, 0], [1, 0, 2, 2], [2, 1, 0, 1], [2, 0, 1, 0]])
"""The yield's level in blocks of 64 m, from the south-west. No mirror image is the same."""
BLOCKS = [(32 + 64 * c, 32 + 64 * r, level) for (r, c), level in np.ndenumerate(LEVELS)]
GAP = (160, 160)
"""The middle of a block that was never cut."""
CUT_BLOCKS = [block for block in BLOCKS if block[:2] != GAP]
UREA = {"product": "Urea", "unit": "kg/ha", "rates": "80,100,130"}


def place(field, x_m, y_m):
    lon, lat = CORNERS[field]
    lon += x_m / 111_195 / np.cos(np.radians(lat))
    return (lon + 180) % 360 - 180, lat + y_m / 111_195


def harvest(field, year, crop, kg_ha, **columns):
    """Yields are 0.7, 1 and 1.3 times `kg_ha`."""
    table = passes(across=256, along=256, step=4, field=field, crop=crop, width_m=8)
    level = LEVELS[(table.y // 64).astype(int), (table.x // 64).astype(int)]
    table = table.assign(yield_kg_ha=kg_ha * (0.7 + 0.3 * level), **{"basis": "dry"} | columns)
    table = table[(abs(table.x - GAP[0]) > 32) | (abs(table.y - GAP[1]) > 32)]
    lon, lat = CORNERS[field]
    return log(table, start=f"{year}-07-18", lon=lon, lat=lat)


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("farm")
    years = ((2023, "soybean", 3000), (2024, "corn", 10_000))
    tables = [harvest(field, *year) for field in (HILL, SOUTH) for year in years]
    tables.append(harvest(NEW, 2023, "corn", 10_000, basis="wet", moisture_pct=25))
    logs = save(folder, **{f"log{number}": table for number, table in enumerate(tables)})
    finalize(logs, folder / "maps", protocol="raw", report=False, format="parquet", jobs=1)
    return folder / "maps"


@pytest.fixture(scope="module")
def hill(maps):
    fields = json.loads((maps / "summary.json").read_text())["fields"]
    return [maps / field["folder"] for field in fields if "Hill" in field["name"]]


@pytest.fixture(scope="module")
def outline(tmp_path_factory):
    """Hill with 60 m more in the east, which has no map, and a pond in its first block."""
    shape = shapely.box(*place(HILL, 0, 0), *place(HILL, 316, 256))
    shape -= shapely.box(*place(HILL, 15, 15), *place(HILL, 45, 45))
    feature = {
        "type": "Feature",
        "properties": {"name": "Top"},
        "geometry": shape.__geo_interface__,
    }
    path = tmp_path_factory.mktemp("outline") / "fields.geojson"
    path.write_text(json.dumps(feature))
    return path, shape


def rates_and_shapes(path):
    about, table = pyogrio.read_arrow(path)
    assert about["crs"] == "EPSG:4326"
    return table["RATE"].to_numpy(), shapely.from_wkb(table["wkb_geometry"].to_pylist())


def test_an_independent_reader_finds_each_rate_north_and_south_of_the_equator(maps, tmp_path):
    made = prescribe(maps, tmp_path, "isoxml", **UREA)
    document, tasks = read_tasks(tmp_path)
    assert [task.name for task in tasks] == [f"{name} Urea" for name in (HILL, NEW, SOUTH)]
    for field, task in zip((HILL, NEW, SOUTH), tasks, strict=True):
        # 80 kg/ha is 80,000,000 mg on 10,000 m².
        wanted = (10_000,) * 3 if field == NEW else (8_000, 10_000, 13_000)
        for x_m, y_m, level in CUT_BLOCKS:
            assert task.at(*place(field, x_m, y_m)) == wanted[level]
        assert task.at(*place(field, *GAP)) == 10_000 and min(task.cells) > 0
        assert (task.ddi, task.fallbacks) == (6, {10_000})
    assert [field["flat"] for field in made["fields"]] == [False, True, False]
    assert "flat rate" in made["fields"][1]["reason"]
    ids = [each.getAttribute("A") for each in document.documentElement.getElementsByTagName("*")]
    for task in tasks:
        assert all(task.element.getAttribute(key) in ids for key in "CDE")


@pytest.mark.parametrize(
    ("unit", "rate", "ddi", "counts", "order_per_ha"),
    [
        ("t/ha", 2.5, 6, 250_000, 2.5),
        ("lbs/acre", 100, 6, 11_209, 247.105),  # 45.359 kg on 4,046.86 m² is 11,208.5 mg/m².
        ("ton/ac", 2, 6, 448_340, 4.9421),
        ("l/ha", 200, 1, 2_000_000, 200),  # 20 mL/m² is 20,000 mm³/m².
        ("m³/ha", 30, 1, 300_000_000, 30),
        ("gal/ac", 10, 1, 935_396, 24.7105),  # 37.854 L on 4,046.86 m² is 9,353.96 mm³/m².
        ("seeds/ha", 80_000, 11, 8_000, 80_000),  # 8 seeds/m².
        ("seeds/m2", 350, 11, 350_000, 3_500_000),
        ("seeds/ac", 32_000, 11, 7_907, 79_073.7),
    ],
)
def test_each_unit_matches_a_hand_calculation(
    hill, tmp_path, unit, rate, ddi, counts, order_per_ha
):
    made = prescribe(hill[0], tmp_path, product="X", unit=unit, rates=[rate, rate])
    document, (task,) = read_tasks(tmp_path)
    assert (task.ddi, set(task.cells), task.fallbacks) == (ddi, {counts}, {counts})
    scale = document.getElementsByTagName("VPN")[0].getAttribute("C")
    assert re.fullmatch(r"\d+(\.\d+)?", scale)
    assert float(scale) * counts == pytest.approx(rate, rel=1e-4)
    assert made["amount"] / made["area_ha"] == pytest.approx(order_per_ha, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "middling_kg_ha"),
    [
        ({"replace": "p2o5"}, 72.5),  # The latest year: 10 t of corn at 7.25 kg.
        ({"replace": "K2O", "content_pct": 60, "years": "2023"}, 115.75),  # 3 t × 23.15 / 0.6.
        (
            {"replace": "p2o5", "content_pct": 52, "years": "2023-2024"},
            220.19,
        ),  # (42 + 72.5) / 0.52.
        ({"replace": "p2o5", "removal_kg_t": ["10", "Maize=6"], "years": [2023, 2024]}, 90),
    ],
)
def test_replacement_matches_a_hand_calculation(hill, tmp_path, options, middling_kg_ha):
    made = prescribe(hill, tmp_path, product="P", unit="lb/ac", **options)
    (task,) = read_tasks(tmp_path)[1]
    for x_m, y_m, level in CUT_BLOCKS:
        wanted = middling_kg_ha * (0.7 + 0.3 * level)
        assert task.at(*place(HILL, x_m, y_m)) / 100 == pytest.approx(wanted, rel=0.04)
    assert task.at(*place(HILL, *GAP)) / 100 == pytest.approx(middling_kg_ha, rel=0.01)
    assert made["mean_rate"] * 1.12085 == pytest.approx(middling_kg_ha, rel=0.01)
    assert any("pure" in text for text in made["warnings"]) == ("content_pct" not in options)


def test_wet_grain_is_dried_and_rates_keep_to_their_limits(maps, tmp_path):
    limits = {"min_rate": 50, "max_rate": 80}
    made = prescribe(maps, tmp_path, product="P2O5", unit="kg/ha", replace="p2o5", **limits)
    task = read_tasks(tmp_path)[1][1]
    assert 5_000 <= min(task.cells) < 5_100 and 7_900 < max(task.cells) <= 8_000
    # 10 t at 25% moisture are 8.876 t at 15.5%.
    assert task.at(*place(NEW, 160, 32)) == pytest.approx(6_435, rel=0.02)
    assert "New has no map of 2024, so its rates follow the harvest of 2023." in made["warnings"]


def test_a_boundary_is_filled_and_its_hole_is_left(hill, outline, tmp_path):
    path, shape = outline
    made = prescribe(hill, tmp_path, boundaries=path, **UREA)
    document, (task,) = read_tasks(tmp_path)
    assert task.name == "Top Urea" and task.fallbacks == {10_000}
    assert (task.at(*place(HILL, 30, 30)), task.at(*place(HILL, 290, 96))) == (0, 10_000)
    assert task.at(*place(HILL, 96, 32)) == 13_000
    edge = shapely.get_coordinates(shape.buffer(-2e-6).boundary.segmentize(2e-5))
    assert min(task.at(*corner) for corner in edge) >= 8_000
    assert [ring.getAttribute("A") for ring in document.getElementsByTagName("LSG")] == ["1", "2"]
    assert made["area_ha"] == pytest.approx(3.16 * 2.56 - 0.09, rel=0.005)


@pytest.mark.parametrize(
    ("terminal", "files"),
    [
        ("deere", ["Rx/Top_Urea.shp"]),
        ("agleader", ["Top_Urea.shp"]),
        ("trimble", ["AgData/Prescriptions/Top_Urea.shp", "AgGPS/Prescriptions/Top_Urea.shp"]),
        ("cnh", ["Shapefile/Top_Urea.shp"]),
        ("fieldview", ["Top_Urea.zip"]),
    ],
)
def test_shapefiles_meet_their_terminals_limits(hill, outline, tmp_path, terminal, files):
    made = prescribe(hill, tmp_path, terminal, boundaries=outline[0], **UREA)
    assert sorted(tmp_path.rglob("*.[sz][hi]p")) == [tmp_path / name for name in files]
    path = tmp_path / files[0]
    if terminal == "fieldview":
        with zipfile.ZipFile(path) as archive:
            archive.extractall(tmp_path / "unzipped")
        path = tmp_path / "unzipped/Top_Urea.shp"
    assert path.read_bytes()[32] == 5 and path.with_suffix(".shx").exists()
    assert dbf_columns(path.with_suffix(".dbf").read_bytes()) == [("RATE", "N", 2)]
    rates, shapes = rates_and_shapes(path)
    assert len(shapes) <= 100 and shapely.is_valid(shapes).all()
    assert {shape.geom_type for shape in shapes} == {"Polygon"}
    assert shapely.get_num_interior_rings(shapes).any() == (terminal != "trimble")
    assert shapely.union_all(shapes).symmetric_difference(outline[1]).area < 1e-4 * outline[1].area
    for x_m, y_m, level in CUT_BLOCKS[1:]:
        (rate,) = rates[shapely.contains_xy(shapes, *place(HILL, x_m, y_m))]
        assert rate == (80, 100, 130)[level]
    areas_ha = [abs(Geod(ellps="WGS84").geometry_area_perimeter(each)[0]) / 1e4 for each in shapes]
    assert rates @ areas_ha == pytest.approx(made["amount"], rel=0.002)


def test_too_many_polygons_become_one_row_for_each_rate(hill, tmp_path, monkeypatch):
    monkeypatch.setitem(TERMINALS, "deere", TERMINALS["deere"]._replace(most_polygons=5))
    prescribe(hill, tmp_path, "deere", **UREA)
    rates, shapes = rates_and_shapes(*tmp_path.glob("Rx/*.shp"))
    assert rates.tolist() == [80, 100, 130] and shapely.is_valid(shapes).all()
    assert shapes[1].contains(shapely.Point(place(HILL, *GAP)))


def test_a_stick_holds_one_run_and_keeps_a_terminals_own_tasks(hill, tmp_path):
    prescribe(hill, tmp_path / "stick", "trimble", **UREA)
    prescribe(hill, tmp_path / "stick", "agleader", **UREA)
    prescribe(hill, tmp_path / "stick", "deere", **UREA | {"product": "Lime"})
    assert [path.name for path in tmp_path.rglob("*.shp")] == ["BHillBSn_Lime.shp"]
    (tmp_path / "stick/TASKDATA").mkdir()
    (tmp_path / "stick/TASKDATA/TASKDATA.XML").write_text("a season's logs")
    with pytest.raises(OutputError, match="is in the way"):
        prescribe(hill, tmp_path / "stick", "isoxml", **UREA)
    assert (tmp_path / "stick/TASKDATA/TASKDATA.XML").read_text() == "a season's logs"


def test_short_names_differ_and_keep_what_tells_fields_apart():
    fields = [
        "Smith home farm north",
        "Smith home farm south",
        "Поле",
        "Луг",
        "a 1",
        "A-1",
        "9" * 40,
    ]
    assert short_names(fields, "MAP") == [
        *("SmiHomFarNor_MAP", "SmiHomFarSou_MAP", "Field_MAP", "Field-2_MAP"),
        *("A1_MAP", "A1-2_MAP", "999999999999_MAP"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "t/ac"}, "cannot be given rates in 't/ac'"),
        ({"unit": "seeds/ac", "rates": "28,32,36"}, "too few"),
        ({"unit": "seeds/ac", "rates": "28,000,32,000,36,000"}, "thousands separator"),
        ({"unit": "t/ha", "rates": "0.004,0.005"}, "more decimals"),
        ({"unit": "m3/ha", "rates": "100,300"}, "more than a terminal can hold"),
        ({"rates": "0,0"}, "nothing to apply"),
        ({"rates": ""}, "give either"),
        ({"replace": "k2o"}, "give either"),
        ({"max_rate": 90}, "go with --replace"),
        ({"years": "24"}, "takes years"),
        ({"rates": "", "replace": "n"}, "unknown nutrient"),
        ({"rates": "", "replace": "k2o", "unit": "L/ha"}, "unit of mass"),
        ({"rates": "", "replace": "k2o", "content_pct": 0.6}, "is a percentage"),
        ({"rates": "", "replace": "k2o", "min_rate": 9, "max_rate": 8}, "in that order"),
    ],
)
def test_what_a_terminal_would_misread_is_refused(hill, tmp_path, options, message):
    with pytest.raises(SettingsError, match=message):
        prescribe(hill, tmp_path / "out", **UREA | options)
    assert not (tmp_path / "out").exists()


def test_a_removal_in_pounds_a_bushel_is_refused(hill, tmp_path):
    with pytest.raises(InputError, match="not in lb/bu"):
        prescribe(hill, tmp_path, product="K", unit="lb/ac", replace="k2o", removal_kg_t=0.25)


def test_a_harvest_in_two_folders_is_not_replaced_twice(maps, tmp_path):
    copy = shutil.copytree(maps, tmp_path / "copy")
    with pytest.raises(InputError, match="in two folders"):
        prescribe([maps, copy], tmp_path / "out", product="K", unit="kg/ha", replace="k2o", jobs=1)


def test_a_crop_without_a_figure_is_named_and_needs_no_year(tmp_path):
    logs = save(tmp_path, x=log(passes(across=40, crop="flax"), start=None))
    finalize(logs, tmp_path / "maps", protocol="raw", report=False)
    wanted = {"product": "K2O", "unit": "kg/ha", "replace": "k2o"}
    with pytest.raises(InputError, match="tonne of flax is not known: give it with --removal-kg-t"):
        prescribe(tmp_path / "maps", tmp_path / "out", **wanted)
    made = prescribe(tmp_path / "maps", tmp_path / "out", removal_kg_t=12, **wanted)
    assert made["mean_rate"] == pytest.approx(60, rel=0.01)


def test_the_page_fits_a_phone_and_shows_the_order(browser, maps, tmp_path, run):
    options = ("--for", "cnh", "--product", "Urea", "--unit", "lb/ac", "--rates", "80,100,130")
    done = run("prescribe", maps, "--out", tmp_path, *options)
    assert "New, 16." in done.stdout and "ac: a flat 100 lb/ac." in done.stdout
    order = re.search(r"To order: ([\d,]+ lb) of Urea", done.stdout)[1]
    with phone_page(browser) as page:
        page.goto((tmp_path / "prescription.html").as_uri())
        assert order in page.inner_text("#order")
        assert page.inner_text("#field-1 h2") == HILL
        assert "no zones, so it gets a flat rate" in page.inner_text("#field-2")
        assert "not been tried on any terminal" in page.inner_text("#loading")
