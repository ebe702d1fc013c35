import json

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from yieldstream.offline import export, finalize
from yieldstream.stream.errors import SettingsError

from tests.logs import log, passes, save


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    """`Søn` is 144 by 200 m. Every third strip of 16 m has a variety that yields a fifth more."""
    folder = tmp_path_factory.mktemp("farm")
    strips = passes(across=144, field="Søn", crop="wheat", width_m=8, basis="dry")
    better = strips.x // 16 % 3 == 1
    strips["yield_kg_ha"] *= np.where(better, 1.2, 1)
    strips["variety"] = np.where(better, "=Best", np.where(strips.x > 128, None, "Plain"))
    strips["moisture_pct"] = np.where(better, 16, 14)
    strips["protein_pct"] = np.where(better, 11, 13)
    plain = passes(900, across=40, field="-East", kg_ha=3000)
    logs = save(folder, a=log(strips), b=log(plain, start="2023-08-01"))
    fields = finalize(logs, folder / "maps", report=False)["fields"]
    return folder / "maps", {field["name"]: field for field in fields}


def table(maps, out, **options):
    (path,) = export(maps, out, "table", **options)["files"]
    return pd.read_csv(path)


def polygons(path, *rows):
    """Each row has attributes, and the west and east edge in metres from the field's corner."""
    metre_deg = 1 / 111_195 / np.cos(np.radians(41.6))
    boxes = (
        shapely.box(-4.7 + w * metre_deg, 41.599, -4.7 + e * metre_deg, 41.603) for _, w, e in rows
    )
    features = [
        {"type": "Feature", "properties": row[0], "geometry": box.__geo_interface__}
        for row, box in zip(rows, boxes, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def assert_adds_up(rows, field):
    assert rows.area_ha.sum() == pytest.approx(round(field["area_ha"], 4), abs=1e-9)
    assert rows.mass_kg.sum() == pytest.approx(round(field["mass_kg"], 1), abs=1e-6)
    np.testing.assert_allclose(rows.area_ha * rows.mean_kg_ha, rows.mass_kg, rtol=1e-3)


def test_each_field_is_a_row_and_its_name_stays_text(farm, tmp_path, run):
    maps, fields = farm
    done = run("export", maps, "--as", "table", "--out", tmp_path, "--units", "us")
    assert (tmp_path / "table.csv").read_bytes().startswith(b"\xef\xbb\xbffield,year,crop,basis,")
    rows = pd.read_csv(done.stdout.strip())
    assert rows[["field", "year"]].to_numpy().tolist() == [["'-East", 2023], ["Søn", 2024]]
    wheat = rows.iloc[1]
    for name in ("area_ha", "mean_kg_ha", "mass_kg", "moisture_pct"):
        assert wheat[name] == pytest.approx(fields["Søn"][name], rel=1e-4)
    assert wheat.mean_bu_ac == pytest.approx(wheat.mean_kg_ha / 67.2511, abs=0.01)
    assert wheat.area_ac == pytest.approx(wheat.area_ha * 2.47105, abs=0.001)
    assert np.isnan(rows.mean_bu_ac[0])


def test_varieties_in_narrow_strips_keep_their_difference_and_add_up(farm, tmp_path):
    maps, fields = farm
    rows = table(maps, tmp_path, by="Variety")
    assert rows.variety.tolist() == ["(remainder)", "'=Best", "Plain", "(remainder)"]
    own = rows[rows.field == "Søn"]
    assert_adds_up(own, fields["Søn"])
    np.testing.assert_allclose(own.area_ha / own.area_ha.sum(), [3 / 9, 5 / 9, 1 / 9], atol=0.015)
    np.testing.assert_allclose(own.mean_kg_ha, [6000, 5000, 5000], rtol=0.02)
    assert (own.moisture_pct.tolist(), own.protein_pct.tolist()) == ([16, 14, 14], [11, 13, 13])


def test_polygons_split_the_ground_and_the_smaller_of_two_counts(farm, tmp_path):
    maps, fields = farm
    soils = polygons(
        tmp_path / "soils.geojson",
        ({"id": 1, "county": "A", "kind": "loam"}, -50, 96),
        ({"id": 2, "county": "A", "kind": "clay"}, 16, 32),
        ({"id": 3, "county": "A", "kind": "clay"}, 64, 80),
        ({"id": 4, "county": "A", "kind": "peat"}, 5000, 6000),
    )
    own = table(maps, tmp_path, by=soils).query("field == 'Søn'")
    assert own.kind.tolist() == ["clay", "loam", "(remainder)"]
    assert_adds_up(own, fields["Søn"])
    np.testing.assert_allclose(own.area_ha / own.area_ha.sum(), [2 / 9, 4 / 9, 3 / 9], atol=0.01)
    assert own.moisture_pct.tolist()[:2] == [16, 14]
    assert own.mean_kg_ha.iloc[0] > 1.05 * own.mean_kg_ha.iloc[1]
    by_id = table(maps, tmp_path, by=soils, by_column="ID").query("field == 'Søn'")
    assert by_id.id.tolist() == ["1", "2", "3", "(remainder)"]


def test_polygons_that_cover_the_field_leave_no_remainder(farm, tmp_path):
    rows = ({"field": "Ann"}, -50, 70), ({"field": "Bob"}, 70, 2000)
    parts = table(farm[0], tmp_path, by=polygons(tmp_path / "parcels.geojson", *rows))
    assert parts["field class"].tolist() == ["Bob", "Ann", "Bob"]


def test_points_keep_the_variety_and_the_protein(farm, tmp_path):
    (path,) = export(farm[0] / farm[1]["Søn"]["folder"], tmp_path, "points")["files"]
    points = pyogrio.read_arrow(path)[1].to_pandas()
    assert points.groupby("variety").protein.mean().to_dict() == {"=Best": 11, "Plain": 13}


def test_mistakes_are_named(farm, tmp_path):
    with pytest.raises(SettingsError, match="one of variety, load"):
        export(farm[0], tmp_path, "table", by="soil")
    with pytest.raises(SettingsError, match="goes with --as table"):
        export(farm[0], tmp_path, "grid", by="variety")
    soils = polygons(tmp_path / "soils.geojson", ({"kind": "loam"}, 0, 90))
    with pytest.raises(SettingsError, match="no column 'type': choose from kind"):
        export(farm[0], tmp_path, "table", by=soils, by_column="type")
