import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyproj import Transformer
from scipy.spatial import cKDTree
from yieldstream.offline.cleaning.discs import disc_quartiles
from yieldstream.offline.cleaning.levels import level_reasons
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import LEVELS, CleanSettings
from yieldstream.stream.reasons import Reason

from tests import logs, reference
from tests.offline.cleaning.support import made_field, read_field

STUDY = ("raw", "P0", "PP", *LEVELS, "3SD")
# On a lattice of 8 m, many records share a place and many pairs lie exactly 40 m apart.
PLACES = st.integers(0, 12).map(lambda step: step * 8.0)
TIED = st.sampled_from([np.nan, -5, 0, 500, 501, 3900, 4000, 4000, 4000, 4100, 10_000, 10_001])
ROWS = st.one_of(
    st.lists(st.tuples(PLACES, PLACES, TIED), min_size=1, max_size=25),
    st.lists(st.tuples(*[st.floats(0, 90)] * 2, st.floats(0, 11_000)), min_size=1, max_size=25),
)


def assert_as_the_reference(field, x_m, y_m, levels=STUDY, ceiling_kg_ha=10_000):
    present = field.set_aside == 0
    reasons = level_reasons(field, levels, CleanSettings(), threads=2)
    columns = x_m[present], y_m[present], field.raw_kg_ha[present]
    for level in levels:
        kept = reference.level(level, *columns, ceiling_kg_ha)
        assert np.array_equal(reasons[level][present] == 0, kept), level
        assert np.array_equal(reasons[level][~present], field.set_aside[~present])
    return reasons


@settings(max_examples=40)
@given(ROWS)
@example([(0, 0, 4000)])
@example([(0, 0, 0)])
@example([(step, 0, 4000) for step in range(9)] + [(4, 1, 4000.1), (4, 2, 3999.9)])
def test_every_level_equals_the_reference(rows):
    field = made_field(*zip(*rows, strict=True))
    assert_as_the_reference(field, field.x_m, field.y_m)


def test_every_level_equals_the_reference_on_a_real_log(shared, tmp_path):
    lines = (shared / "data/agleader-soy/sample1.txt").read_bytes().splitlines(keepends=True)
    (tmp_path / "part.txt").write_bytes(b"".join(lines[:1500]))
    field = read_field(tmp_path / "part.txt")
    reasons = assert_as_the_reference(field, field.x_m, field.y_m, ceiling_kg_ha=12_000)
    assert len({reasons[level].tobytes() for level in LEVELS}) > 15, "the levels hardly differ"


@pytest.mark.parametrize(
    ("lon", "lat", "epsg"),
    [(-58.4, -34.6, 32721), (-6.0003, 41.6, 32630), (179.9994, -17, 32760), (30.5, -2e-4, 32636)],
    ids=["south", "zone edge", "180th meridian", "equator"],
)
def test_distances_are_those_of_the_fields_own_zone(tmp_path, lon, lat, epsg):
    table = logs.log(logs.passes(across=96, along=90, step=3, crop="wheat"), lon=lon, lat=lat)
    field = read_field(*logs.save(tmp_path, log=table))
    assert (field.epsg, len(field.records), field.set_aside.any()) == (epsg, len(table), False)
    metres = Transformer.from_crs(4326, epsg, always_xy=True).transform(table.lon, table.lat)
    reasons = assert_as_the_reference(field, *metres, levels=["G2.5L1.0", "G2.5L1.5"])
    assert Reason.LOCAL_LOW in reasons["G2.5L1.0"]


def test_each_removed_record_has_the_reason_of_the_first_rule_it_fails():
    rich, poor = np.linspace(5900, 6100, 20), np.linspace(3900, 4100, 20)
    odd = {
        "no_yield": (0, np.nan),
        "zero_yield": (0, 0),
        "below_minimum": (0, 500),
        "above_maximum": (0, 10_001),
        "global_low": (0, 600),
        "global_high": (0, 10_000),
        "local_low": (0, 4000),
        "local_high": (100, 6000),
    }
    x_m, values = zip(*odd.values(), strict=True)
    field = made_field([*x_m, *[0] * 20, *[100] * 20], [0] * 48, [*values, *rich, *poor])
    reasons = clean_field(field, CleanSettings("G1.0L2.5")).reasons
    assert [Reason(reason).label for reason in reasons] == [*odd, *[""] * 40]


@pytest.mark.parametrize(
    ("crop", "limits", "kept"),
    [
        ("barley", {}, [501, 10_000]),
        ("corn", {}, [501, 10_000, 20_000]),
        (None, {}, [501, 10_000, 20_000, 60_000]),
        ("barley", {"min_yield_kg_ha": 100, "max_yield_kg_ha": 20_000}, [300, 501, 10_000, 20_000]),
    ],
)
def test_the_limits_follow_the_crop_unless_they_are_given(crop, limits, kept):
    field = made_field(range(5), range(5), [300, 501, 10_000, 20_000, 60_000], crop)
    cleaned = clean_field(field, CleanSettings("PP", **limits))
    assert cleaned.yield_kg_ha[cleaned.reasons == 0].tolist() == kept


@pytest.mark.parametrize(("radius_m", "threads"), [(0.5, 1), (15, 2), (40, 3), (200, 1)])
def test_disc_quartiles_are_numpys_to_the_last_bit(radius_m, threads):
    rng = np.random.default_rng(0)
    # A field, a machine standing in it, and a record 30 km away.
    points_m = np.vstack([rng.uniform(0, 400, (12_000, 2)), np.full((500, 2), 70.0), [[3e4, 0]]])
    values = rng.lognormal(8, 0.3, len(points_m)).round(-1)
    found = disc_quartiles(*points_m.T, values, radius_m, threads=threads)
    sample = np.arange(0, len(values), 50)
    discs = cKDTree(points_m).query_ball_point(points_m[sample], radius_m)
    exact = [np.percentile(values[disc], [25, 50, 75]) for disc in discs]
    assert np.array_equal(found.T[sample], exact) and np.isfinite(found).all()
