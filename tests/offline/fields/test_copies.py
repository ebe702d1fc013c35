import numpy as np
import pandas as pd
import pytest
from yieldstream.offline import read
from yieldstream.offline.fields import split_fields
from yieldstream.offline.fields.copies.duplicates import held_by

from tests.logs import log, passes, save, track
from tests.offline.fields.support import FULL, aside, sizes


def test_the_same_data_counts_once_however_it_was_exported(split):
    whole = log(passes(), track([60] * 30, [201] * 30, 0))
    rounded = whole.drop(columns="time").round({"lon": 5, "lat": 5})
    rounded["yield_kg_ha"] *= 1.04
    for copy in (whole, rounded, whole.sample(frac=1, random_state=0)):
        (field,) = split(a=whole, b=copy).values()
        assert aside(field) == {"duplicate": len(whole)}
        assert set(field.records["source"][field.set_aside > 0]) == {"b.csv"}
    (field,) = split(early=whole[:900], late=whole[600:]).values()
    assert aside(field) == {"duplicate": 300}
    (field,) = split(**dict.fromkeys("abcdef", whole)).values()
    assert aside(field) == {"duplicate": 5 * len(whole)}


def test_other_readings_on_the_same_spots_are_no_duplicates(split):
    first, second = (log(passes(seed=seed), start=None) for seed in (0, 1))
    assert sizes(split(a=first, b=second)) == {"a": 2 * FULL}
    assert sum(sizes(split(a=pd.concat([first, second]))).values()) == 2 * FULL


def test_a_real_shapefile_and_its_text_export_count_once(shared):
    (field,) = split_fields(read(shared / "data/basswood-corn"))
    assert aside(field) == {"duplicate": 4240}


WHOLE = log(passes())
EXPORTS = {
    "rounded to 0.5 t": WHOLE.assign(yield_kg_ha=(WHOLE.yield_kg_ha / 500).round() * 500),
    "recalibrated": WHOLE.assign(yield_kg_ha=WHOLE.yield_kg_ha**1.2 / 5),
    "in another unit": WHOLE.assign(yield_kg_ha=WHOLE.yield_kg_ha / 1.12),
    "shuffled": WHOLE.round({"yield_kg_ha": -1}).sample(frac=1, random_state=0),
    "partial": WHOLE[500:600].assign(yield_kg_ha=WHOLE.yield_kg_ha * 1.1),
    "thinned": WHOLE[::3].round({"lon": 6, "lat": 6, "yield_kg_ha": -2}),
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("given", ["as a file", "appended", "appended, untimed", "sorted in"])
def test_a_re_export_counts_once_and_the_copy_used_is_named(split, export, given):
    both = pd.concat([WHOLE, EXPORTS[export]])
    (field,) = split(
        **{
            "as a file": {"again": EXPORTS[export], "a": WHOLE},
            "appended": {"a": both},
            "appended, untimed": {"a": both.drop(columns="time")},
            "sorted in": {"a": both.sort_values("time", kind="stable")},
        }[given]
    ).values()
    counted = field.raw_kg_ha[field.set_aside == 0]
    np.testing.assert_array_equal(counted[:FULL], WHOLE.yield_kg_ha)
    # Without times, a copy's row that comes right after its twin looks like a machine at rest.
    assert len(counted) <= FULL + 2 * (given == "appended, untimed")
    assert field.machines[1] == ["a.csv"]
    (warning,) = field.warnings
    assert warning.endswith("Those of a.csv were used." if given == "as a file" else "were used.")


def test_equal_copies_need_no_warning(split):
    assert split(a=WHOLE, b=WHOLE)["a"].warnings == ()


def test_a_copy_with_another_flow_delay_is_known_by_its_times(split):
    shifted = WHOLE.assign(yield_kg_ha=np.roll(WHOLE.yield_kg_ha, 9))
    assert sizes(split(a=WHOLE, b=shifted)) == {"a": FULL}


def test_a_part_gives_way_to_the_whole_though_it_has_more_columns(split):
    (field,) = split(part=EXPORTS["partial"].assign(width_m=8), whole=WHOLE).values()
    assert set(field.records["source"][field.set_aside == 0]) == {"whole.csv"}


def test_overlapping_exports_are_brought_to_one_calibration(split):
    late = WHOLE[700:].assign(yield_kg_ha=WHOLE.yield_kg_ha * 1.1)
    (field,) = split(early=WHOLE[:1000], late=late).values()
    np.testing.assert_allclose(field.raw_kg_ha[field.set_aside == 0], WHOLE.yield_kg_ha)
    assert field.machines[1] == ["early.csv"]
    assert "with yields 10% higher" in field.warnings[0]


@pytest.mark.parametrize("order", ["logged", "shuffled"])
def test_a_fast_log_that_holds_its_readings_is_no_copy_of_itself(split, order):
    fast = log(passes(across=32, step=0.3))
    fast["time"] = fast["time"][::5].reindex(fast.index).ffill()
    fast["yield_kg_ha"] = fast["yield_kg_ha"][::5].reindex(fast.index).ffill()
    fast = fast if order == "logged" else fast.sample(frac=1, random_state=0)
    assert sizes(split(a=fast)) == {"a": len(fast)}


def test_held_by_knows_a_re_export_but_not_another_year(tmp_path):
    next_year = log(passes(seed=1), start="2025-07-18")
    whole, part, other = (
        read(path).records for path in save(tmp_path, a=WHOLE, b=EXPORTS["partial"], c=next_year)
    )
    assert np.flatnonzero(held_by(whole, part)).tolist() == list(range(500, 600))
    assert held_by(part, whole).all() and held_by(whole[:3], whole).all()
    assert not held_by(whole, other).any()
