import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.stream.reasons import Reason

from tests.offline.cleaning.support import made_field, read_field
from tests.scoring import field_of

NATALE = CleanSettings("natale")


def sd(values):
    return values.std(ddof=1) if len(values) > 1 else 0.0


def plain_natale(points_m, values, machines, radius_m):
    """The paper's steps 1 to 5: the rows kept, and their levelled yields."""
    first = {}
    for row in np.flatnonzero(values > 0):
        first.setdefault((*points_m[row], values[row]), row)
    rows = np.array(list(first.values()), int)
    if not len(rows):
        return rows, values[rows]
    windows = cKDTree(points_m[rows]).query_ball_point(points_m[rows], radius_m)
    cv = np.array([sd(values[rows[window]]) / values[rows[window]].mean() for window in windows])
    rows = rows[[not (cv[window] > 0.2).all() for window in windows]]
    if len(rows):
        rows = rows[np.abs(values[rows] - values[rows].mean()) <= 3 * sd(values[rows])]
    kept, machines = values[rows], machines[rows]
    ratios = {name: kept.mean() / kept[machines == name].mean() for name in set(machines)}
    return rows, kept * [ratios[name] for name in machines]


def plain_inverse_distance(points_m, values, centre_m):
    distance_m = np.hypot(*(points_m - centre_m).T)
    near = distance_m <= max(12, np.sort(distance_m)[:12].max()) + 1e-9
    return np.average(values[near], weights=np.maximum(distance_m[near], 1e-6) ** -2)


def assert_as_the_reference(field, radius_m):
    cleaned = clean_field(field, NATALE)
    points_m = np.column_stack([field.x_m, field.y_m])
    values = np.where(field.set_aside == 0, field.raw_kg_ha, np.nan)
    rows, levelled = plain_natale(points_m, values, field.machines[0], radius_m)
    assert np.array_equal(np.flatnonzero(cleaned.reasons == 0), rows)
    assert cleaned.yield_kg_ha[rows] == pytest.approx(levelled)
    raster, grid = cleaned.map.yield_kg_ha, cleaned.map.grid
    row, column = np.nonzero(np.isfinite(raster))
    centres_m = np.column_stack([grid.west_m + 10 * column + 5, grid.north_m - 10 * row - 5])
    filled = [plain_inverse_distance(points_m[rows], levelled, centre) for centre in centres_m]
    assert raster[row, column] == pytest.approx(filled)
    assert np.isfinite(raster[cleaned.map.count > 0]).all()
    assert (cleaned.mean_kg_ha is None) == (len(rows) == 0)
    return cleaned


PLACES = st.integers(0, 10).map(lambda step: step * 3.0)
YIELDS = st.sampled_from([np.nan, 0, 900, 3800, 4000, 4000, 4150, 4400, 7000])


@given(st.lists(st.tuples(PLACES, PLACES, YIELDS, st.sampled_from("ab")), min_size=1, max_size=40))
@example([(15, 15, 4000, "a")])
@example([(0, 0, 1000, "a"), (1, 0, 9000, "b")])
def test_small_fields_equal_the_reference(rows):
    x_m, y_m, values, machines = zip(*rows, strict=True)
    assert_as_the_reference(made_field(x_m, y_m, values, machine=machines), radius_m=12)


def test_two_combines_equal_the_reference_and_are_levelled():
    machines = Machine("red", gain=1.1), Machine("green", gain=0.9)
    harvest = simulate(Scenario(hectares=3, machines=machines, width_m=6, rate_hz=0.5))
    cleaned = assert_as_the_reference(field_of(harvest), radius_m=9)
    assert cleaned.gain == pytest.approx({"red": 1.1, "green": 0.9}, abs=0.04)
    assert {Reason.ZERO_YIELD, Reason.LOCAL_VARIATION} <= set(cleaned.reasons)


def test_a_real_log_equals_the_reference(shared, tmp_path):
    lines = (shared / "data/agleader-soy/sample1.txt").read_bytes().splitlines(keepends=True)
    (tmp_path / "part.txt").write_bytes(b"".join(lines[:4000]))
    assert_as_the_reference(read_field(tmp_path / "part.txt"), radius_m=1.5 * 288 * 0.0254)


def test_the_fill_stays_inside_the_harvested_area():
    x_m, y_m = np.indices((30, 30)).reshape(2, -1) * 4 + 1.0
    cut = (np.abs(x_m - 60) > 20) | (np.abs(y_m - 60) > 20)  # round a pond of 16 pixels
    noisy = (x_m < 30) & (y_m < 30)
    values = np.where(noisy, np.resize([1000, 7000], len(x_m)), 4000)
    cleaned = assert_as_the_reference(made_field(x_m[cut], y_m[cut], values[cut]), radius_m=12)
    mapped = np.isfinite(cleaned.map.yield_kg_ha)
    assert (mapped.sum(), cleaned.area_ha) == (128, 1.28)
    assert (mapped & (cleaned.map.count == 0)).any()
