import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from pyarrow import parquet
from pyproj import CRS, Transformer
from yieldstream.offline.readers import read
from yieldstream.offline.readers.attributes import read_outlines
from yieldstream.stream.errors import AmbiguousInputError, InputError

from tests.yield_files import ACRE_HA, FT, LB, harvest, write_shapes

LOG = harvest()
X, Y = Transformer.from_crs(4326, 32630, always_xy=True).transform(LOG.lon, LOG.lat)
DEGREES, METRES = shapely.points(LOG.lon, LOG.lat), shapely.points(X, Y)
COLUMNS = {"yield_t_ha": LOG.kg_ha / 1000}
HOME_MADE = (
    'PROJCS["My farm",GEOGCS["Mine",DATUM["D_unknown",SPHEROID["WGS84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["Degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],'
    'PARAMETER["latitude_of_origin",0],PARAMETER["central_meridian",-3],'
    'PARAMETER["scale_factor",0.9996],PARAMETER["false_easting",500000],'
    'PARAMETER["false_northing",0],UNIT["Meter",1]]'
)


def assert_is_the_log(records):
    np.testing.assert_allclose(records[["lon", "lat"]], LOG[["lon", "lat"]], rtol=0, atol=1e-7)
    np.testing.assert_allclose(records.yield_kg_ha, LOG.kg_ha)


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson"])
@pytest.mark.parametrize(("shapes", "crs"), [(DEGREES, "EPSG:4326"), (METRES, "EPSG:32630")])
def test_points_in_each_container(tmp_path, suffix, shapes, crs):
    path = write_shapes(tmp_path / f"log.{suffix}", shapes, COLUMNS, crs)
    folder = tmp_path / "Año 1! (copy)"
    folder.mkdir()
    for file in tmp_path.glob("log.*"):
        file.rename(folder / file.name.upper())
    assert_is_the_log(read(folder / path.name.upper()).records)


def test_geoparquet(tmp_path):
    times = pd.to_datetime(LOG.time_s, unit="s", utc=True)
    table = pa.table(COLUMNS | {"time": times, "shape": shapely.to_wkb(METRES)})
    geo = {"primary_column": "shape", "columns": {"shape": {"crs": CRS(32630).to_json_dict()}}}
    parquet.write_table(
        table.replace_schema_metadata({"geo": json.dumps(geo)}), tmp_path / "a.parquet"
    )
    records = read(tmp_path / "a.parquet").records
    assert_is_the_log(records)
    assert list(records.time_s) == list(LOG.time_s)


@pytest.mark.parametrize(
    ("shapes", "prj"),
    [(METRES, HOME_MADE), (DEGREES, None), (DEGREES, "rubbish"), (DEGREES, HOME_MADE)],
    ids=["home-made", "none", "damaged", "another file's"],
)
def test_awkward_prj(tmp_path, shapes, prj):
    path = write_shapes(tmp_path / "log.shp", shapes, COLUMNS)
    path.with_suffix(".prj").write_text(prj) if prj else path.with_suffix(".prj").unlink()
    assert_is_the_log(read(path).records)


def test_metres_without_prj_need_a_crs_or_columns_in_degrees(tmp_path):
    path = write_shapes(tmp_path / "log.shp", METRES, COLUMNS)
    path.with_suffix(".prj").unlink()
    with pytest.raises(AmbiguousInputError, match=r"log\.shp: .*--crs"):
        read(path)
    assert_is_the_log(read(path, crs="EPSG:32630").records)
    write_shapes(path, METRES, COLUMNS | {"Long": LOG.lon, "Lat": LOG.lat})
    path.with_suffix(".prj").unlink()
    assert_is_the_log(read(path).records)


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson"])
def test_a_null_geometry_is_a_record_without_position(tmp_path, suffix):
    shapes = DEGREES.copy()
    shapes[[0, 7]] = None
    records = read(write_shapes(tmp_path / f"log.{suffix}", shapes, COLUMNS)).records
    assert list(np.flatnonzero(records.lon.isna())) == [0, 7]
    np.testing.assert_allclose(records.yield_kg_ha, LOG.kg_ha)


def test_polygons_stand_at_their_centroids_and_keep_their_ground(tmp_path):
    boxes = shapely.box(X - 4.5, Y - 0.8, X + 4.5, Y + 0.8)
    records = read(
        write_shapes(tmp_path / "a.shp", boxes, COLUMNS, "EPSG:32630", "Polygon")
    ).records
    assert_is_the_log(records)
    footprints = shapely.from_wkb(records.footprint.to_numpy())
    assert shapely.contains_xy(footprints, LOG.lon, LOG.lat).all()


@pytest.mark.parametrize("by_section", [False, True])
def test_deere_sections_merge_and_the_json_names_units_and_crop(tmp_path, by_section):
    rows = pd.concat([LOG.assign(section=n, lon=LOG.lon + (n - 1) * 3e-5) for n in range(3)])
    rows = rows if by_section else rows.sort_values("time_s", kind="stable")
    columns = {
        "DISTANCE": rows.speed / FT,
        "SWATHWIDTH": 3 / FT,
        "VRYIELDVOL": rows.kg_ha * (0.9 + 0.1 * rows.section) * ACRE_HA / (48 * LB),
        "SECTIONID": rows.section,
        "Machine": 1,
        "IsoTime": pd.to_datetime(rows.time_s + 0.25, unit="s").dt.strftime(
            "%Y-%m-%dT%H:%M:%S.%fZ"
        ),
    }
    shapes = shapely.points(rows.lon, rows.lat)
    path = write_shapes(tmp_path / "a.shp", shapes, pd.DataFrame(columns).reset_index(drop=True))
    about = {
        "FieldName": "North",
        "CropToken": "BARLEY",
        "DataAttributes": [{"Name": "VRYIELDVOL", "Unit": "bu1ac-1"}],
        "MachineUsage": {"1": {"MachineSerial": "S770"}},
    }
    (tmp_path / "a-Deere-Metadata.json").write_text(json.dumps(about))
    found = read(path)
    assert_is_the_log(found.records)
    assert (found.sources[0].rows, found.sources[0].records) == (900, 300)
    np.testing.assert_allclose(found.records.width_m, 9)
    assert list(found.records.time_s) == list(LOG.time_s + 0.25)
    assert list(found.records.loc[0, ["field", "crop", "machine"]]) == ["North", "barley", "S770"]


@pytest.mark.parametrize(
    ("name", "keep", "cause"),
    [
        ("log.shp", 0.5, "cut short"),
        ("log.dbf", 0.5, "cut short"),
        ("log.shx", 0.5, "damaged"),
        ("log.dbf", None, r"\.dbf file is missing"),
        ("log.shp", None, r"log\.shp, which is missing"),
        ("log.gpkg", 0.5, "cut short"),
        ("log.geojson", 0.5, "cut short"),
        ("log.gpkg", 0, "empty"),
    ],
)
def test_a_damaged_file_is_refused_not_half_read(tmp_path, name, keep, cause):
    file = tmp_path / name
    write_shapes(file if name.startswith("log.g") else tmp_path / "log.shp", DEGREES, COLUMNS)
    data = file.read_bytes()
    file.unlink() if keep is None else file.write_bytes(data[: int(keep * len(data))])
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson", "parquet"])
def test_a_file_cannot_point_at_another(tmp_path, suffix):
    other = write_shapes(tmp_path / "other.shp", DEGREES, COLUMNS)
    (tmp_path / f"log.{suffix}").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>{other}</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / f"log.{suffix}")


def test_outlines_come_in_degrees_with_their_names(tmp_path):
    box = shapely.box(X.min() - 1, Y.min() - 1, X.max() + 1, Y.max() + 1)
    path = write_shapes(tmp_path / "b.gpkg", [box], {"name": "North"}, "EPSG:32630", "Polygon")
    ((attributes, outline),) = read_outlines(path)
    assert attributes == {"name": "North"}
    assert shapely.contains(outline, DEGREES).all()


def test_an_outline_with_an_endless_corner_is_refused(tmp_path):
    ring = [[0, 0], [1, 0], [1, float("inf")], [0, 1], [0, 0]]
    (tmp_path / "b.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    with pytest.raises(InputError, match="no number"):
        read_outlines(tmp_path / "b.geojson")


@pytest.mark.parametrize("encoding", ["UTF-8", "cp1252"])
@pytest.mark.parametrize("rows", [300, 2100], ids=["whole", "in batches"])
def test_accents_without_a_cpg_file(tmp_path, encoding, rows):
    columns = {"yield_t_ha": 4.2, "Talhão": "Caña"}
    path = write_shapes(tmp_path / "a.shp", np.resize(DEGREES, rows), columns, encoding=encoding)
    path.with_suffix(".cpg").unlink()
    assert {*read(path).records.field} == {"Caña"}
