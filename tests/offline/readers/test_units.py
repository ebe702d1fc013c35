"""Tables whose names do not tell their units."""

import numpy as np
import pandas as pd
import pytest
from pyproj import Transformer
from yieldstream.offline.readers import read
from yieldstream.stream.errors import AmbiguousInputError, InputError, SettingsError

from tests.yield_files import ACRE_HA, FT, LB, harvest, write_csv

SPAIN, IOWA = harvest(), harvest(lon=-93.2, lat=41.5)


@pytest.fixture
def table(tmp_path):
    def table(values, log=SPAIN, name="log.csv", **options):
        place = {} if {"x", "WKT"} & {*values} else {"lon": log.lon, "lat": log.lat}
        return read(write_csv(tmp_path / name, place | values), **options).records

    return table


def bushels(kg_ha, pounds):
    return kg_ha * ACRE_HA / (pounds * LB)


@pytest.mark.parametrize(
    ("log", "length", "speed", "flow", "per_area"),
    [
        (SPAIN, 1, 1, 1, 1),
        (SPAIN, 1, 1 / 3.6, 1 / 3.6, 1000),
        (SPAIN, 0.01, 1 / 3.6, 1, 100),
        (IOWA, FT, 0.44704, LB, LB / ACRE_HA),
        (IOWA, 0.0254, 0.44704, LB, 56 * LB / ACRE_HA),
    ],
)
def test_the_track_and_the_flow_tell_every_unit(table, log, length, speed, flow, per_area):
    columns = {
        "Time": log.time_s,
        "Distance": log.speed / length,
        "Swath": log.width / length,
        "Speed": log.speed / speed,
        "Flow": log.flow / flow,
        "Yield": log.kg_ha / per_area,
    }
    shuffled = np.random.default_rng(0).permutation(len(log))
    found = table({k: v[shuffled] for k, v in columns.items()}, log.loc[shuffled])
    np.testing.assert_allclose(
        found[["yield_kg_ha", "flow_kg_s", "speed_m_s", "width_m", "distance_m"]],
        log.loc[shuffled, ["kg_ha", "flow", "speed", "width", "speed"]],
    )


@pytest.mark.parametrize("noise", [0, 0.03])
def test_the_flow_overrules_the_crops_bushel(table, noise):
    flow = IOWA.flow / LB * np.random.default_rng(0).normal(1, noise, len(IOWA))
    columns = {"speed": IOWA.speed / 0.44704, "swath": 9 / FT, "flow": flow}
    found = table(columns | {"yield": bushels(IOWA.kg_ha, 60)}, IOWA, crop="barley")
    np.testing.assert_allclose(found.yield_kg_ha, IOWA.kg_ha)


def test_a_wet_mass_tells_the_bushel_and_the_drying(table):
    dry = IOWA.kg_ha * np.minimum((100 - IOWA.moisture) / 85, 1)
    columns = {"VRYIELDVOL": bushels(dry, 56), "WetMass": IOWA.kg_ha * ACRE_HA / LB}
    found = table(columns | {"Moisture": IOWA.moisture}, IOWA)
    np.testing.assert_allclose(found.yield_kg_ha, dry)
    assert {*found.basis} == {"dry"}
    assert {*found.standard_moisture_pct} == {15}


def test_each_crop_in_a_file_has_its_own_bushel(table):
    crops = np.where(IOWA.index < 200, "Corn", "Oats")
    columns = {"Yield (bu/ac)": bushels(IOWA.kg_ha, np.where(crops == "Corn", 56, 32))}
    np.testing.assert_allclose(table(columns | {"Crop": crops}, IOWA).yield_kg_ha, IOWA.kg_ha)


def test_bushels_need_a_crop_which_the_files_name_may_give(table):
    columns = {"Yield (bu/ac)": bushels(IOWA.kg_ha, 48)}
    with pytest.raises(AmbiguousInputError, match=r"--crop barley gives a median of 5,9\d\d"):
        table(columns, IOWA)
    np.testing.assert_allclose(table(columns, IOWA, "north_barley.csv").yield_kg_ha, IOWA.kg_ha)


def test_a_bare_yield_is_not_guessed(table):
    with pytest.raises(AmbiguousInputError) as refusal:
        table({"yield": SPAIN.kg_ha}, crop="wheat")
    median = SPAIN.kg_ha.median()
    assert f"--yield-unit kg/ha gives a median of {median:,.0f}" in str(refusal.value)
    assert f"--yield-unit lb/ac gives a median of {median * 1.120851:,.0f}" in str(refusal.value)
    found = table({"yield": SPAIN.kg_ha / 1000}, yield_unit="t/ha")
    np.testing.assert_allclose(found.yield_kg_ha, SPAIN.kg_ha)


def test_an_open_flow_unit_is_asked_for_and_can_be_given(table):
    columns = {"Caudal": SPAIN.flow * 3.6, "Ancho (m)": 9, "Velocidad (km/h)": SPAIN.speed * 3.6}
    with pytest.raises(AmbiguousInputError, match='--column "flow=Caudal:t/h" gives a median'):
        table(columns)
    found = table(columns, columns={"flow": "Caudal:t/h"})
    np.testing.assert_allclose(found.yield_kg_ha, SPAIN.kg_ha)


def test_several_yields_are_not_chosen_among(table):
    columns = {"yield 2023 t/ha": 3.0, "yield 2024 t/ha": SPAIN.kg_ha / 1000}
    with pytest.raises(AmbiguousInputError, match='--yield-column "yield 2023 t/ha"'):
        table(columns)
    found = table(columns, yield_column="Yield 2024 t/ha")
    np.testing.assert_allclose(found.yield_kg_ha, SPAIN.kg_ha)


def test_any_column_can_be_mapped_or_left_out(tmp_path):
    columns = {"a": SPAIN.lon, "b": SPAIN.lat, "c": SPAIN.kg_ha / 100, "d": 900, "Field": "x"}
    path = write_csv(tmp_path / "log.csv", columns)
    mapping = {"lon": "a", "lat": "b", "yield": "c:dt/ha", "width": "d:cm", "field": ""}
    found = read(path, columns=mapping).records
    np.testing.assert_allclose(found[["yield_kg_ha", "width_m"]], SPAIN[["kg_ha", "width"]])
    assert "field" not in found
    with pytest.raises(InputError, match="no column 'e'; its columns are 'a', 'b'"):
        read(path, columns=mapping | {"speed": "e"})
    for wrong in ({"colour": "d"}, {"width": "d:furlong"}):
        with pytest.raises(SettingsError, match="choose from"):
            read(path, columns=mapping | wrong)


def test_options_give_way_to_what_a_file_states(table):
    columns = {"yield_kg_ha": SPAIN.kg_ha, "crop": "corn"}
    found = table(columns, crop="wheat", yield_unit="t/ha", crs="EPSG:32720")
    np.testing.assert_allclose(found[["lon", "yield_kg_ha"]], SPAIN[["lon", "kg_ha"]])
    assert {*found.crop} == {"corn"}


def test_projected_coordinates_need_a_crs(table):
    x, y = Transformer.from_crs(4326, 32630, always_xy=True).transform(SPAIN.lon, SPAIN.lat)
    columns = {"x": x, "y": y, "yield_kg_ha": SPAIN.kg_ha}
    with pytest.raises(AmbiguousInputError, match=r"--crs.*UTM.*42° N"):
        table(columns)
    with pytest.raises(SettingsError, match="unknown CRS"):
        table(columns, crs="EPSG:1")
    np.testing.assert_allclose(table(columns, crs="EPSG:32630").lat, SPAIN.lat)


def test_a_local_grid_is_not_taken_for_degrees(table):
    with pytest.raises(AmbiguousInputError, match="--crs"):
        table({"x": np.arange(300) // 50 * 9, "y": np.arange(300) % 50 * 1.5, "yield_kg_ha": 1})


def test_positions_swapped_or_as_text(table):
    points = [f"Point ({r.lon} {r.lat})" for r in IOWA.itertuples()]
    for place in ({"x": IOWA.lat, "y": IOWA.lon}, {"WKT": points}):
        found = table(place | {"yield_kg_ha": IOWA.kg_ha})
        np.testing.assert_allclose(found[["lon", "lat"]], IOWA[["lon", "lat"]])


def written(form, offset_s=0):
    return pd.to_datetime(SPAIN.time_s + offset_s, unit="s").dt.strftime(form)


@pytest.mark.parametrize(
    "columns",
    [
        {"Time": SPAIN.time_s * 1000},
        {"Time": SPAIN.time_s / 86_400 + 25_569},
        {"Time": written("%m/%d/%Y %I:%M:%S %p")},
        {"Date": written("%d/%m/%Y %H:%M:%S")},
        {"Datum": written("%d.%m.%y"), "Uhrzeit": written("%H:%M:%S")},
        {"Date": written("%Y%m%d"), "UTC": written("%H%M%S")},
        {"Timestamp": written("%Y%m%d%H%M%S")},
    ],
)
def test_times_in_any_form(table, columns):
    found = table(columns | {"Yield t/ha": 4.2})
    np.testing.assert_allclose(found.time_s, SPAIN.time_s, rtol=0, atol=0.002)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y %H:%M"])
def test_a_time_too_coarse_to_order_by_is_a_date(table, form):
    found = table({"Time": written(form), "Yield t/ha": 4.2})
    assert "time_s" not in found
    assert {*found.date} == {"2024-07-18"}


def test_day_and_month_follow_the_data_then_the_place(table):
    one_day = {"Date": "07/08/2024", "Yield t/ha": 4.2}
    assert {*table(one_day).date} == {"2024-08-07"}
    assert (
        {*table(one_day, IOWA).date} == {*table(one_day, date_order="mdy").date} == {"2024-07-08"}
    )
    two_days = one_day | {"Date": ["07/08/2024"] * 150 + ["07/09/2024"] * 150}
    assert {*table(two_days).date} == {"2024-07-08", "2024-07-09"}


def test_a_status_that_is_off_while_cutting_is_no_header_state(table):
    assert "header_down" not in table({"Status": 0, "Yield t/ha": 4.2})
    states = ["Up"] * 10 + ["Down"] * 290
    assert table({"Status": states, "Yield t/ha": 4.2}).header_down.sum() == 290


@pytest.mark.parametrize("states", [[4, 5, 5], range(20, 45)], ids=["fix", "height"])
def test_a_column_that_is_no_header_switch_removes_nothing(table, states):
    columns = {"Header": np.resize(states, 300), "Yield t/ha": SPAIN.kg_ha / 1000}
    assert "header_down" not in table(columns)


def test_running_totals_are_no_steps(table):
    totals = {"Distance (m)": SPAIN.speed.cumsum(), "Seconds": SPAIN.index}
    found = table(totals | {"Flow (kg/s)": SPAIN.flow, "Width (m)": 9, "Speed (m/s)": SPAIN.speed})
    np.testing.assert_allclose(found.yield_kg_ha, SPAIN.kg_ha)
    assert list(found.time_s) == list(SPAIN.index)
    assert not {"distance_m", "interval_s"} & {*found}


@pytest.mark.parametrize("name", ["Yield t/ha", "Yield (kg per ha)"])
@pytest.mark.parametrize("mark", ".,")
def test_three_digits_after_the_mark_are_read_as_a_harvest_can_be(table, name, mark):
    cells = [f"{kg_ha / 1000:.3f}".replace(".", mark) for kg_ha in SPAIN.kg_ha]
    np.testing.assert_allclose(table({name: cells}).yield_kg_ha, SPAIN.kg_ha, atol=0.5)


def test_a_unit_that_the_numbers_belie_is_asked_for(table):
    columns = {"Yield (lb/ac)": SPAIN.kg_ha / 1000}
    with pytest.raises(AmbiguousInputError, match="--yield-unit t/ha gives a median of 5,9"):
        table(columns)
    np.testing.assert_allclose(table(columns, yield_unit="t/ha").yield_kg_ha, SPAIN.kg_ha)


def test_a_spreadsheets_percent_is_a_fraction(table):
    found = table({"Yield t/ha": 4.2, "Moisture (%)": SPAIN.moisture / 100})
    np.testing.assert_allclose(found.moisture_pct, SPAIN.moisture)


def test_hemispheres_in_columns_of_their_own(table):
    columns = {"x": -SPAIN.lon, "E/W": "W", "y": SPAIN.lat, "N/S": "N", "Yield t/ha": 4.2}
    np.testing.assert_allclose(table(columns)[["lon", "lat"]], SPAIN[["lon", "lat"]])


def test_german_length_and_width_are_a_position_only_for_want_of_another(table):
    columns = {"x": SPAIN.lon, "y": SPAIN.lat, "Länge": 1.7, "Breite": 9.0, "Ertrag t/ha": 4.2}
    np.testing.assert_allclose(table(columns).lat, SPAIN.lat)


@pytest.mark.parametrize("dry_first", [False, True])
def test_of_two_names_cut_alike_the_dried_one_is_taken(table, dry_first):
    dry = SPAIN.kg_ha * (100 - SPAIN.moisture) / 87
    masses = [SPAIN.kg_ha / 1000, dry / 1000][:: -1 if dry_first else 1]
    columns = dict(zip(["Masa_de_re", "Masa_de__1"], masses, strict=True))
    found = table(columns | {"Humedad___": SPAIN.moisture}, yield_unit="t/ha")
    np.testing.assert_allclose(found.yield_kg_ha, dry)
    assert {*found.basis} == {"dry"}
    with pytest.raises(AmbiguousInputError, match="several yields"):
        table({"Yield_2023": 3.0, "Yield_2024": 4.0}, yield_unit="t/ha")


def test_bushels_of_a_blank_or_unknown_crop_are_not_lost(table):
    columns = {"Yield (bu/ac)": bushels(IOWA.kg_ha, 56)}
    found = table(columns | {"Crop": ["Corn"] * 290 + [""] * 10}, IOWA)
    np.testing.assert_allclose(found.yield_kg_ha, IOWA.kg_ha)
    columns["Crop"] = ["Corn"] * 290 + ["DKC62"] * 10
    with pytest.raises(AmbiguousInputError, match=r"'DKC62'.*--crop"):
        table(columns, IOWA)
    np.testing.assert_allclose(table(columns, IOWA, crop="corn").yield_kg_ha, IOWA.kg_ha)


def test_a_spreaders_flow_is_no_yield(tmp_path):
    place = {"lon": SPAIN.lon, "lat": SPAIN.lat, "Width (m)": 9, "Speed (m/s)": SPAIN.speed}
    write_csv(tmp_path / "harvest.csv", place | {"Flow (kg/s)": SPAIN.flow})
    write_csv(tmp_path / "lime.csv", place | {"Flow (kg/s)": 3.0, "Rt Apd Ms(kg/ha)": 2000})
    write_csv(tmp_path / "seed.csv", place | {"AppliedRate": 180})
    found = read(tmp_path)
    assert {*found.records.source} == {"harvest.csv"}
    assert ["sowing" in info.skipped for info in found.sources[1:]] == [True, True]
