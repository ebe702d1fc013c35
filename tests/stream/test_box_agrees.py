"""The box and `finalize` find the same fields, under the same names."""

import pandas as pd
import pytest
from yieldstream.offline import read
from yieldstream.offline.fields import split_fields
from yieldstream.offline.readers import iter_records

from tests.agreement import compare_fields
from tests.logs import log, passes, road, save, track
from tests.stream_kit import Box


def small(east=0, **told):
    return passes(east, **{"across": 80, "along": 160, "width_m": 8} | told)


def days(*legs):
    """Each leg is a table and its start."""
    return pd.concat([log(table, start=start) for table, start in legs])


def trickle(start, end, **told):
    return road(start, end, step=4, kg_ha=60, width_m=8, **told)


LEFT_OVER = small(1000, across=160, field="B")
LEFT_OVER.loc[:200, "field"] = "A"
BRISK_ROAD = road((2028, 0), (2148, 0), step=6, kg_ha=900, width_m=8)
CASES = {
    "a gap of 90 m under one name": (log(small(field="A"), small(170, field="A")), ["A"]),
    "a gap of 390 m under one name": (
        log(small(470, field="A"), small(field="A")),
        ["A 1", "A 2"],
    ),
    "names of loads": (
        log(*(small(16 * n, across=16, seed=n, field=f"Load {n % 2}") for n in range(5))),
        ["Load 0"],
    ),
    "a left-over name": (log(small(field="A"), LEFT_OVER), ["A", "B"]),
    "a GPS week rollover": (
        days((small(across=96), "2024-07-18"), (small(96), "2004-12-02")),
        ["a"],
    ),
    "a corner cut 120 days later": (
        days((small(), "2024-07-18"), (small(80, across=32, along=60), "2024-11-15")),
        ["a"],
    ),
    "2 km of road at 60 kg/ha": (
        log(small(), trickle((80, 0), (2080, 0)), small(2080, seed=1)),
        ["a 1", "a 2"],
    ),
    "a road under the last field's name": (
        log(small(field="A"), trickle((80, 0), (900, 0), field="A"), small(900, field="B")),
        ["A", "B"],
    ),
    "strays before the field": (log(track(range(900, 980, 2), [0] * 40), small()), ["a"]),
    "two tiny fields": (
        log(small(across=16, along=20), small(900, across=16, along=20)),
        ["a 1", "a 2"],
    ),
    "two years under two names": (
        days((small(field="N"), "2023-07-18"), (small(field="North", seed=1), "2024-07-18")),
        ["North 2023", "North 2024"],
    ),
    "two cuts of grass": (
        days(*((small(seed=m, field="A", crop="grass"), f"2024-0{m}-18") for m in (5, 7))),
        ["A 1", "A 2"],
    ),
    "two undated harvests": (
        log(small(across=112), small(3, across=112, seed=1), start=None),
        ["a 1", "a 2"],
    ),
    "a short road at about road speed, which must not pass between two fields for ever": (
        days(
            (small(1500, along=100, crop="barley"), "2024-07-18"),
            (small(1980, across=48, along=200, kg_ha=3000, crop="wheat"), "2024-08-27T08:08:20"),
            (
                pd.concat([BRISK_ROAD, small(2148, across=16, along=200)]).assign(crop="wheat"),
                "2025-08-27T08:18:20",
            ),
        ),
        ["a 2024 barley", "a 2024 wheat", "a 2025"],
    ),
    "crops side by side": (
        log(*(small(80 * n, crop=crop) for n, crop in enumerate(["wheat", "barley", "wheat"]))),
        ["a barley", "a wheat 1", "a wheat 2"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_box_and_finalize_agree(tmp_path, case):
    table, names = CASES[case]
    paths = save(tmp_path, a=table)
    assert sorted(field.name for field in split_fields(read(paths))) == names
    on_box, finalized, share_alike = compare_fields(paths, tmp_path / "journal")
    assert on_box == finalized == names
    assert share_alike > 0.995


def on_box(folder, records, records_a_tick):
    with Box(folder, corrects=False, records_a_tick=records_a_tick) as box:
        box.cut(records)
        box.stop()
    return sorted((field["name"], round(field["area_ha"], 1)) for field in box.fields)


@pytest.mark.parametrize("case", ["a left-over name", "a road under the last field's name"])
def test_the_fields_follow_neither_the_pace_nor_the_order(tmp_path, case):
    (path,) = save(tmp_path, a=CASES[case][0])
    records = [record for record in iter_records(path) if not isinstance(record, bytes)]
    at_once = on_box(tmp_path / "at once", records, len(records))
    assert [name for name, _ in at_once] == CASES[case][1]
    assert on_box(tmp_path / "slowly", records, 60) == at_once
    late = [r._replace(machine=str(n // 400)) for n, r in enumerate(records)]
    late.sort(key=lambda record: int(record.machine) * 5 % 7)
    assert on_box(tmp_path / "late", late, 200) == at_once
