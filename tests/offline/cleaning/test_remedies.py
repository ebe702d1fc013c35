"""Each warning of `finalize` that names a remedy: follow it, in the same folder, as a user would.

The result must then be right, and the warning gone.
"""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Transformer
from yieldstream.offline import finalize

from tests.plain_field import EPSG, SOUTH_M, WEST_M, drive, surface

PASS, PASSES = 214, 12
"""Records, with the turn, and passes."""
TO_DEGREES = Transformer.from_crs(EPSG, 4326, always_xy=True)
AREA_HA, MEAN_KG_HA = PASSES * 0.32, 6_000


def even(x_m, y_m):
    return MEAN_KG_HA + 0 * x_m


def plain(**options):
    return drive("unlogged", **{"passes": PASSES, "truth": even, "rate_hz": 1.0} | options)


class Maps:
    """A folder of maps, and the files that go into it."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, log, name="north.csv", decimals=8):
        lon, lat = TO_DEGREES.transform(log.x_m.to_numpy() + WEST_M, log.y_m.to_numpy() + SOUTH_M)
        table = log.drop(columns=["x_m", "y_m"])
        table = table.assign(lon=lon.round(decimals), lat=lat.round(decimals))
        table.to_csv(self.folder / name, index=False)
        return self.folder / name

    def polygons(self, name, *boxes_and_properties):
        def in_degrees(points):
            return np.column_stack(TO_DEGREES.transform(*(points + np.array([WEST_M, SOUTH_M])).T))

        features = [
            {
                "type": "Feature",
                "geometry": shapely.transform(shapely.box(*box), in_degrees).__geo_interface__,
                "properties": properties,
            }
            for box, properties in boxes_and_properties
        ]
        text = json.dumps({"type": "FeatureCollection", "features": features})
        (self.folder / name).write_text(text)
        return self.folder / name

    def table(self, text):
        (self.folder / "weighed.csv").write_text(text)
        return self.folder / "weighed.csv"

    def run(self, inputs, **options):
        fast = {"jobs": 1, "report": False, "format": "parquet"}
        summary = finalize(inputs, self.folder / "maps", **fast | options)
        self.fields, self.failed = summary["fields"], [each["error"] for each in summary["failed"]]
        self.warnings = summary["warnings"] + [w for f in self.fields for w in f["warnings"]]
        self.warnings += self.failed
        return self.fields[0]

    def warns(self, words, inputs, **options):
        """Runs, and notes the warning that is to go."""
        self.words, self.inputs = words, inputs
        field = self.run(inputs, **options)
        assert any(words in warning for warning in self.warnings), self.warnings
        return field

    def mended(self, inputs=None, **options):
        field = self.run(self.inputs if inputs is None else inputs, **options)
        assert not any(self.words in warning for warning in self.warnings), self.warnings
        assert not self.failed
        return field

    def follow(self, number=0, **also):
        """Gives the setting that the warning itself holds as its remedy."""
        (advice,) = (each for each in self.fields[0]["advice"] if self.words in each["warning"])
        remedy = advice["remedies"][number]
        return self.mended(**{remedy["setting"]: remedy["value"]}, **also)


@pytest.fixture
def maps(tmp_path):
    return Maps(tmp_path)


def is_right(field, area_ha=AREA_HA, mean_kg_ha=MEAN_KG_HA):
    return (field["area_ha"], field["mean_kg_ha"]) == pytest.approx((area_ha, mean_kg_ha), rel=0.02)


def as_set_to(log, width_m, flow=True):
    """As logged by a monitor that was set to another width than the header's 8 m."""
    log = log.assign(flow_kg_s=log.yield_kg_ha * 2 * 8 / 1e4) if flow else log
    return log.assign(width_m=width_m, yield_kg_ha=log.yield_kg_ha * 8 / width_m)


@pytest.mark.parametrize(("width_m", "flow"), [(4.0, True), (4.0, False), (5.4, True)])
def test_too_narrow_a_width(maps, width_m, flow):
    before = maps.warns("seems too narrow", maps.write(as_set_to(plain(), width_m, flow)))
    after = maps.follow()
    assert is_right(after) and after["mass_kg"] == pytest.approx(before["mass_kg"], rel=0.02)
    assert not maps.warnings


@pytest.mark.parametrize("flow", [True, False])
def test_too_wide_a_width(maps, flow):
    maps.warns("width is given as 13.0", maps.write(as_set_to(plain(), 13.0, flow)))
    assert is_right(maps.follow()) and not maps.warnings


def test_the_width_of_one_section(maps):
    maps.warns("a part of the header", maps.write(plain().assign(width_m=8 / 6)))
    assert is_right(maps.follow(0)) and not maps.warnings


def test_a_narrow_header_that_cut_every_fourth_pass(maps):
    maps.warns("a part of the header", maps.write(plain().assign(width_m=2.0)))
    assert is_right(maps.follow(1), AREA_HA / 4)


def test_every_other_pass_whose_log_is_lost(maps):
    log = plain(passes=PASSES + 1)
    maps.warns("seems too narrow", maps.write(log[log.index // PASS % 2 == 0]))
    field = maps.follow(1)
    assert field["mean_kg_ha"] == pytest.approx(MEAN_KG_HA, rel=0.02)
    assert field["area_ha"] == pytest.approx(AREA_HA + 0.32, rel=0.05)


@pytest.mark.parametrize("is_lost", [True, False])
def test_missing_passes(maps, is_lost):
    log = plain()
    missing = (log.index // PASS).isin([3, 7, 8])
    maps.warns("seem to be missing", maps.write(log[~missing]))
    field = maps.follow() if is_lost else maps.mended(maps.write(log[missing], "more.csv"))
    assert is_right(field)


def two_halves(step, second="machine"):
    log = plain()
    later = log.index // PASS >= PASSES / 2
    log["yield_kg_ha"] *= np.where(later, 1 + step / 2, 1 - step / 2)
    if second == "day":
        return log.assign(time=log.time + pd.to_timedelta(20 * later, "h"))
    return log.assign(machine=np.where(later, "old red", "green"))


@pytest.mark.parametrize("second", ["machine", "day"])
def test_a_variety_that_was_levelled_as_a_gain(maps, second):
    maps.warns("It was levelled", maps.write(two_halves(0.2, second)))
    assert is_right(maps.follow())
    records = pd.read_parquet(next(maps.folder.glob("maps/*/records.parquet"))).query(
        "reason == ''"
    )
    first, last = records.yield_kg_ha[:500].mean(), records.yield_kg_ha[-500:].mean()
    assert last / first == pytest.approx(1.1 / 0.9, abs=0.03)


def uneven_passes(log):
    """Passes that differ so much that a step of 12% does not stand out."""
    factors = np.array([1.08, 0.92, 1.08, 0.92, 1.0, 1.0, 1.0, 1.0, 1.08, 0.92, 1.08, 0.92])
    return log.assign(yield_kg_ha=log.yield_kg_ha * factors[log.index // PASS])


def test_a_gain_that_was_left_in(maps):
    maps.warns("It was left in", maps.write(uneven_passes(two_halves(0.12))))
    field = maps.follow()
    assert field["gain"] == pytest.approx({"green": 0.94, "old red": 1.06}, abs=0.015)
    assert is_right(field) and not maps.warnings


def test_a_step_between_days_names_no_gain_since_that_would_scale_both(maps):
    field = maps.warns("It was left in", maps.write(uneven_passes(two_halves(0.12, "day"))))
    assert "--" not in " ".join(field["warnings"])


def test_passes_that_all_run_one_way(maps):
    log = plain(passes=2 * PASSES, delay_s=8, truth=lambda x_m, y_m: surface(x_m, y_m / 2))
    log = log[log.index // PASS % 2 == 0].eval("y_m = y_m / 2 + 2").query("x_m > 30")
    maps.warns("--delay-s", maps.write(log))
    assert set(maps.mended(delay_s=8)["delay_s"].values()) == {8}


def test_a_delay_that_stays_in_doubt(maps):
    """The second machine cut a few passes of even crop, so only the first shows a delay."""
    log = plain(passes=20, delay_s=9, truth=lambda x, y: np.where(y < 128, surface(x, y), 6_000))
    log = log[(log.y_m < 128) | (log.y_m > 140) & log.x_m.between(30, 370)]
    log = log.assign(machine=np.where(log.y_m < 128, "red", "green"))
    assert maps.warns("machine green may lag", maps.write(log))["delay_s"]["green"] == 0
    assert maps.follow()["delay_s"] == pytest.approx({"red": 9, "green": 9}, abs=1.5)


def test_a_limit_in_bushels_is_told_its_value_on_the_command_line(maps, run):
    command = "finalize", maps.write(plain()), "--out", maps.folder / "maps", "--no-report"
    done = run(*command, "--max-yield", 300, "--units", "us", status=1)
    printed = (done.stdout + done.stderr).splitlines()
    (line,) = (each for each in printed if "Limits are always in kg/ha" in each)
    options = shlex.split(line.partition("If you meant it in bu/ac, give ")[2].rstrip("."))
    assert options == ["--max-yield", "20175"]
    maps.words = "Limits"
    assert is_right(maps.mended([], max_yield_kg_ha=float(options[1])))


def test_a_lower_limit_in_bushels(maps):
    maps.warns("removes next to nothing", maps.write(plain()), min_yield_kg_ha=20)
    assert is_right(maps.follow())


def test_a_wrong_clock(maps):
    maps.warns("its dates say 2024", maps.write(plain(), "north 2021.csv"))
    assert maps.follow()["year"] == 2021 and len(maps.fields) == 1


def test_records_outside_every_boundary(maps):
    south, north = ((0, 0, 400, 48), {"name": "South"}), ((0, 48, 400, 96), {"name": "North"})
    outlines = maps.polygons("fields.geojson", south)
    maps.warns("add its polygon", maps.write(plain()), boundaries=outlines)
    maps.mended(boundaries=maps.polygons("fields.geojson", south, north))
    assert len(maps.fields) == 2 and all(is_right(each, AREA_HA / 2) for each in maps.fields)


def test_rounded_positions(maps):
    maps.warns("rounded to 4 decimals", maps.write(plain(), decimals=4))
    assert is_right(maps.mended(maps.write(plain(), decimals=6))) and len(maps.fields) == 1


def test_rows_out_of_order(maps):
    log = plain().sample(frac=1, random_state=0)
    maps.warns("add the time", maps.write(log.drop(columns="time")))
    assert is_right(maps.mended(maps.write(log))) and len(maps.fields) == 1


def test_a_log_that_was_cut_short(maps):
    maps.warns("rests on few records", maps.write(plain()[:80]))
    assert is_right(maps.mended(maps.write(plain()))) and len(maps.fields) == 1


def test_two_cuts_of_forage(maps):
    cuts = [plain(seed=cut).drop(columns="time").assign(crop="alfalfa", cut=cut) for cut in (1, 2)]
    maps.warns("add a column `cut`", maps.write(pd.concat(cuts).drop(columns="cut")))
    maps.mended(maps.write(pd.concat(cuts)))
    assert len(maps.fields) == 2 and all(map(is_right, maps.fields))


def test_two_years_without_dates(maps):
    logs = [plain(seed=seed).drop(columns="time").assign(machine="red") for seed in (1, 2)]
    maps.warns("put the year in their names", list(map(maps.write, logs, ["a.csv", "b.csv"])))
    renamed = [path.rename(maps.folder / f"{2022 + n}.csv") for n, path in enumerate(maps.inputs)]
    maps.mended(renamed)
    assert [field["year"] for field in maps.fields if is_right(field)] == [2022, 2023]


def test_a_column_whose_unit_is_not_known(maps):
    log = plain().drop(columns=["width_m", "speed_m_s"])
    maps.warns("is not read without --column", maps.write(log.assign(width=8_000_000)))
    assert is_right(maps.mended(columns={"width": ""}))


def in_bushels(log, pounds):
    kg_ha = pounds * 0.45359237 / 0.40468564224
    return log.drop(columns="yield_kg_ha").assign(**{"yield (bu/ac)": log.yield_kg_ha / kg_ha})


def test_a_bushel_that_varies(maps):
    maps.warns("--bushel-lb", maps.write(in_bushels(plain(), 34).assign(crop="oats")))
    assert is_right(maps.mended(bushel_lb=34))


def test_a_bushel_that_the_masses_contradict(maps):
    log = plain().assign(crop="corn")
    log = in_bushels(log.assign(**{"wet mass (lb/ac)": log.yield_kg_ha / 1.12085}), 47)
    maps.warns("give --bushel-lb 47", maps.write(log.assign(moisture_pct=15.5)))
    assert is_right(maps.mended(bushel_lb=47))


def test_a_date_that_reads_both_ways(maps):
    log = plain()
    log["time"] = log.time.dt.strftime("03/04/2024 %H:%M:%S")
    maps.warns("--date-order", maps.write(log))
    assert is_right(maps.mended(date_order="mdy")) and len(maps.fields) == 1


def test_a_reading_option_without_its_log(maps):
    path = maps.write(in_bushels(plain(), 62))
    maps.run(path)
    maps.warns("give it with its log", [], bushel_lb=62)
    assert is_right(maps.mended(path, bushel_lb=62))


def test_a_unit_that_the_column_overrules(maps):
    log = plain()
    path = maps.write(log.assign(yield_kg_ha=log.yield_kg_ha / 1.12085))
    maps.warns("--yield-column NAME as well", path, yield_unit="lb/ac")
    assert is_right(maps.mended(yield_unit="lb/ac", yield_column="yield_kg_ha"))


def test_a_crop_that_the_log_overrules(maps):
    maps.warns("saves a `field` edit", maps.write(plain()), crop="barley")
    edit = (-20, -20, 420, 120), {"action": "field", "crop": "barley"}
    assert maps.mended([], edits=maps.polygons("edit.geojson", edit))["crop"] == "barley"


def test_a_bushel_for_a_log_of_masses(maps):
    name = maps.warns("--bushel-lb was not used", maps.write(plain()), bushel_lb=62)["name"]
    field = maps.mended([], weighed=maps.table(f"field,mass_kg\n{name},24000\n"))
    assert field["mass_kg"] == pytest.approx(24_000)


def test_a_date_order_for_a_log_without_such_dates(maps):
    maps.warns("--date-order was not used", maps.write(plain()), date_order="dmy")
    assert maps.mended(year=2023)["year"] == 2023


def test_a_total_in_bushels_of_an_unknown_crop(maps):
    path = maps.write(plain().drop(columns="crop").assign(field="North"))
    maps.warns("bushel is not known", path, weighed=maps.table("field,bushels\nNorth,900\n"))
    assert maps.mended(crop="wheat")["mass_kg"] == pytest.approx(900 * 27.2155, rel=0.001)


def test_a_total_in_the_wrong_unit(maps):
    path = maps.write(plain().assign(field="North"))
    maps.warns("check both", path, weighed=maps.table("field,mass_kg\nNorth,32000\n"))
    assert is_right(maps.mended(weighed=maps.table("field,mass_kg\nNorth,23000\n")))


def test_a_total_that_fits_two_years(maps):
    log = plain().assign(field="North")
    earlier = plain(seed=1).assign(field="North", time=log.time - pd.Timedelta(days=366))
    maps.run(maps.write(earlier, "before.csv"))
    maps.run(maps.write(log))
    maps.warns("a column `year`", [], weighed=maps.table("field,mass_kg\nNorth,24000\n"))
    (name,) = (field["name"] for field in maps.fields if field["year"] == 2023)
    maps.mended([], weighed=maps.table(f"field,year,mass_kg\n{name},2023,24000\n"))
    assert {f["year"]: bool(f["weighed"]) for f in maps.fields} == {2023: True, 2024: False}


def test_loads_that_the_log_does_not_name(maps):
    path = maps.write(plain().assign(field="North"))
    rows = "field,load,mass_kg\nNorth,1,12000\nNorth,2,12000\n"
    maps.warns("The logs name no loads", path, weighed=maps.table(rows))
    field = maps.mended(weighed=maps.table("field,mass_kg\nNorth,12000\nNorth,12000\n"))
    assert field["mass_kg"] == pytest.approx(24_000)


def test_an_edit_that_matches_nothing(maps):
    edit = {"action": "remove"}
    far = maps.polygons("edit.geojson", ((900, 900, 950, 950), edit))
    maps.warns("match no record", maps.write(plain()), edits=far)
    field = maps.mended(edits=maps.polygons("edit.geojson", ((100, 0, 150, 50), edit)))
    assert field["removed"]["by_hand"] > 100


def test_the_halved_swath_of_a_real_log_keeps_its_grain(maps, shared):
    log = pd.read_csv(shared / "data" / "gartner-corn" / "gartner.corn.csv")
    log.assign(Swath=log.Swath / 2).to_csv(maps.folder / "half.csv", index=False)
    maps.warns("seems too narrow", maps.folder / "half.csv", crop="corn")
    assert maps.follow(crop="corn")["mass_kg"] == pytest.approx(234_000, rel=0.02)
    assert not maps.warnings
