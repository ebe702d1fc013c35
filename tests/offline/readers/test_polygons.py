"""The one reader of polygons, on the same two plots in every format."""

import json
import struct
import zipfile

import numpy as np
import pytest
import shapely
from pyproj import Transformer
from yieldstream.offline import read
from yieldstream.offline.readers.attributes import read_attributes, read_outlines
from yieldstream.stream.errors import InputError

from tests.yield_files import plain_lines, timelog_records, write_shapes, write_taskdata

POND = shapely.box(-4.7008, 41.6004, -4.7006, 41.6006)
PLOTS = {
    "Peñas, west": shapely.box(-4.701, 41.6, -4.7, 41.601).difference(POND),
    "None": shapely.box(-4.7, 41.6, -4.699, 41.601),
}
GUIDANCE = shapely.LineString([(-4.701, 41.6), (-4.7, 41.601)])


def kml(path):
    def ring(tag, line):
        corners = "\n".join(f"{x}, {y},0" for x, y in line.coords)
        return f"<{tag}><LinearRing><coordinates>{corners}</coordinates></LinearRing></{tag}>"

    marks = "".join(
        f"<Placemark><name>{name}</name><MultiGeometry><Point><coordinates>0,0</coordinates>"
        f"</Point><Polygon>{ring('outerBoundaryIs', plot.exterior)}"
        f"{''.join(ring('innerBoundaryIs', hole) for hole in plot.interiors)}</Polygon>"
        "</MultiGeometry></Placemark>"
        for name, plot in PLOTS.items()
    )
    line = "<Placemark><LineString><coordinates>1,1 2,2</coordinates></LineString></Placemark>"
    text = f'<kml xmlns="http://earth.google.com/kml/2.1"><Folder>{line}{marks}</Folder></kml>'
    if path.suffix == ".kml":
        path.write_text(text, "utf-8")
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("doc.kml", text)


def wkt(path, separator=";", quote=""):
    rows = [f'"{name}"{separator}{quote}{plot.wkt}{quote}' for name, plot in PLOTS.items()]
    path.write_text("\n".join(["Trial 2024", "", f"name{separator}WKT", *rows]), "utf-8")


def projected_wkt(path):
    to_utm = Transformer.from_crs(4326, 32630, always_xy=True).transform
    rows = (
        f'"{name}","SRID=32630;{shapely.transform(plot, to_utm, interleaved=False).wkt}"'
        for name, plot in PLOTS.items()
    )
    path.write_text("\n".join(["name,geom", *rows]), "utf-8")


def pln(plot):
    rings = [(1, plot.exterior), *((2, hole) for hole in plot.interiors)]
    points = ("".join(f'<PNT C="{y}" D="{x}"/>' for x, y in ring.coords[:-1]) for _, ring in rings)
    lines = (f'<LSG A="{kind}">{own}</LSG>' for (kind, _), own in zip(rings, points, strict=True))
    return f'<PLN A="1">{"".join(lines)}</PLN>'


def taskdata(path, content):
    path.write_text(f"<ISO11783_TaskData>{content}</ISO11783_TaskData>", "utf-8")
    return path


def isoxml_zones(path):
    zones = (f'<TZN A="{n}" B="{name}">{pln(PLOTS[name])}</TZN>' for n, name in enumerate(PLOTS))
    taskdata(path, f'<TSK A="TSK1">{"".join(zones)}</TSK>')


def zip_with_lines(path):
    folder = path.with_suffix("")
    folder.mkdir()
    write_shapes(folder / "ab.shp", [GUIDANCE], {"line": "AB"}, kind="LineString")
    write_shapes(folder / "plots.shp", [*PLOTS.values()], {"name": [*PLOTS]}, kind="Polygon")
    (folder / "about.json").write_text(json.dumps({"made by": "a planner"}))
    with zipfile.ZipFile(path, "w") as archive:
        for file in folder.iterdir():
            archive.write(file, file.name)


WRITERS = {
    "a.kml": kml,
    "a.kmz": kml,
    "semicolons.csv": wkt,
    "quoted.csv": lambda path: wkt(path, ",", '"'),
    "unquoted.csv": lambda path: wkt(path, ","),
    "postgis.csv": projected_wkt,
    "TASKDATA.XML": isoxml_zones,
    "a.zip": zip_with_lines,
}


def assert_plots(names, shapes):
    assert list(names) == list(PLOTS)
    for shape, plot in zip(shapes, PLOTS.values(), strict=True):
        assert shape.symmetric_difference(plot).area < 1e-6 * plot.area


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_plots(tmp_path, name):
    WRITERS[name](tmp_path / name)
    attributes, shapes = zip(*read_outlines(tmp_path / name), strict=True)
    assert_plots([each["name"] for each in attributes], shapes)
    table, shapes = read_attributes(tmp_path / name)
    assert list(table) == ["name"]
    assert_plots(table["name"], shapes)


def test_a_rough_box_is_in_degrees_too(tmp_path):
    (tmp_path / "a.geojson").write_text(
        shapely.to_geojson(box := shapely.box(-4.7, 41.5, -4.6, 41.7))
    )
    assert read_outlines(tmp_path / "a.geojson") == [({}, box)]


def test_a_driven_boundary_fits_in_one_cell(tmp_path):
    circle = shapely.Point(-4.7, 41.6).buffer(0.004, quad_segs=1500)
    (tmp_path / "a.csv").write_text(f'field,WKT\n007,"{circle.wkt}"\n')
    ((attributes, shape),) = read_outlines(tmp_path / "a.csv")
    assert (attributes, shape.area) == ({"field": "007"}, pytest.approx(circle.area))


@pytest.mark.parametrize("name", ["a.kml", "a.kmz", "quoted.csv", "TASKDATA.XML"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-40] + b'"' * name.endswith("csv"))
    with pytest.raises(InputError, match="cut short"):
        read_outlines(path)


def test_outlines_beside_a_log_are_passed_over(tmp_path):
    kml(tmp_path / "a.kmz")
    (tmp_path / "b.csv").write_text(
        "\n".join(["time,lon,lat,yield_kg_ha,,,,,,,,crop", *plain_lines()])
    )
    assert [source.records for source in read(tmp_path).sources] == [0, 300]


@pytest.mark.parametrize("kind", [1, 2])
def test_a_grid_lies_south_to_north_and_its_field_is_the_boundary(tmp_path, kind):
    kg_ha = np.array([[50, 50, 120], [80, 50, 120]])  # The southern row first.
    zones = "".join(f'<TZN A="{n}"><PDV A="0006" B="{n * 100}"/></TZN>' for n in (0, 50, 80, 120))
    grid = f'<GRD A="-33" B="151" C="0.001" D="0.002" E="3" F="2" G="GRD00001" I="{kind}" J="0"/>'
    field = f'<PFD A="PFD1" C="Home">{pln(PLOTS["None"])}</PFD>'
    path = taskdata(tmp_path / "TASKDATA.XML", f'{field}<TSK A="TSK1">{zones}{grid}</TSK>')
    (kg_ha.astype("u1") if kind == 1 else (kg_ha * 100).astype("<i4")).tofile(
        tmp_path / "GRD00001.BIN"
    )
    table, shapes = read_attributes(path)
    assert len(table) == len(read_outlines(path, zones=True)) == 3
    for (row, column), rate in np.ndenumerate(kg_ha):
        holds = shapely.contains_xy(shapes, 151.001 + 0.002 * column, -32.9995 + 0.001 * row)
        assert list(table["rate"][holds]) == [rate]
    assert [attributes for attributes, _ in read_outlines(path)] == [{"field": "Home"}]


def test_an_as_applied_log_gives_its_rates(tmp_path):
    folder = write_taskdata(tmp_path / "a", b"".join(timelog_records(5)))
    header = folder / "TLG00001.xml"
    header.write_text(header.read_text().replace("0054", "0007"))
    table, shapes = read_attributes(folder)
    counts = [struct.unpack_from("<i", record, 17)[0] for record in timelog_records(5)]
    assert list(table["rate"]) == pytest.approx([count / 100 for count in counts])
    assert shapely.get_x(shapes) == pytest.approx(-4.7)
