"""Fields follow from the set of records, however they are filed and whatever lies far away."""

import numpy as np
import pandas as pd
import pytest
from yieldstream.stream.fields.groups import connected, median
from yieldstream.stream.fields.lattice import FINE, fill_from_nearest
from yieldstream.stream.geo import offsets_m

from tests.logs import log, passes, road, track


def in_turns(east, start):
    """Two unnamed combines on two lands, their rows sorted by time."""
    lands = (log(passes(east + 120 * n, across=48, seed=east + n), start=start) for n in (0, 1))
    return pd.concat(lands).sort_values("time", kind="stable")


def farm():
    """Two days of two combines, a left-over name, a road with a trickle, strays and a copy."""
    second = passes(1500, field="B")
    second.loc[:250, "field"] = "A"
    lone = log(
        passes(north=800, field="A"),
        road((120, 900), (1500, 0), step=5.5, kg_ha=60),
        second,
        track([4000, 4001], [0, 0]),
        start="2024-07-21",
    )
    days = in_turns(0, "2024-07-18"), in_turns(48, "2024-07-19")
    return pd.concat([*days, lone], ignore_index=True)


def outcome(fields):
    """Each record's field, machine and reason, by its place and time."""
    tables = [
        field.records.reindex(columns=["lon", "lat", "time_s"]).assign(
            field=name, machine=field.machines[0], reason=field.set_aside
        )
        for name, field in fields.items()
    ]
    table = pd.concat(tables).sort_values(["time_s", "lon", "lat", "reason"], ignore_index=True)
    machine = (table["field"] + table["machine"].astype(str)).where(table["reason"] == 0)
    return table.assign(field=pd.factorize(table["field"])[0], machine=pd.factorize(machine)[0])


@pytest.mark.parametrize("seed", range(6))
def test_any_cuts_in_any_order_give_the_fields_and_machines_of_one_file(split, seed):
    table, random = farm(), np.random.default_rng(seed)
    copy = table[3000:3400].drop(columns="field")
    whole = split(whole=table, copy=copy)
    assert sorted(len(field.machines[1]) for field in whole.values()) == [1, 1, 2]
    edges = [0, *np.unique(random.integers(1, len(table), 2 + 3 * seed)), len(table)]
    files = {
        f"{random.integers(1e6)}": table[edges[n] : edges[n + 1]]
        for n in random.permutation(len(edges) - 1)
    }
    pd.testing.assert_frame_equal(outcome(split(**files, copy=copy)), outcome(whole))


def test_logs_far_away_change_no_field(split):
    near = {"farm": farm(), "tiny": log(passes(-3000, across=16, along=20, field="A"), start=None)}
    far = log(passes(across=400, field="A", kg_ha=12_000), passes(400, field="B"), lon=-3.0)
    together = split(far=far, **near)
    own = {name: field for name, field in together.items() if field.records["lon"].max() < -4}
    pd.testing.assert_frame_equal(outcome(own), outcome(split(**near)))


def test_a_bare_copy_of_the_whole_gives_way_to_a_full_part(split):
    whole = log(passes(width_m=8))
    (field,) = split(a=whole[["lon", "lat", "yield_kg_ha"]], part=whole[:600]).values()
    used = field.records["source"][field.set_aside == 0].value_counts()
    assert used.to_dict() == {"a.csv": 900, "part.csv": 600}


@pytest.mark.parametrize(("lon", "lat"), [(-4.7, 41.6), (179.9995, -17.0), (18.0, 69.0)])
def test_the_lattice_finds_the_neighbours_that_distances_do(lon, lat):
    random = np.random.default_rng(0)
    table = log(track(*random.uniform(0, 400, (2, 120))), lon=lon, lat=lat)
    lons, lats = table["lon"].to_numpy(), table["lat"].to_numpy()
    keys = FINE.keys(lons, lats)
    apart_m = np.abs(offsets_m(lons[:, None], lats[:, None], lons, lats)).max(axis=0)
    is_near = (FINE.neighbours(keys, 2)[:, :, None] == keys).any(axis=1)
    assert is_near[apart_m < 30].all() and not is_near[apart_m > 70].any()
    found = FINE.nearest(keys[:60], keys[60:], 2)
    assert ((found >= 0) == is_near[:60, 60:].any(axis=1)).all()
    side = np.where(np.arange(120) < 60, -1, lats > lat + 200 / 111_195)
    clear = np.abs(lats - lat - 200 / 111_195) > 80 / 111_195
    assert (fill_from_nearest(side, lons, lats) == (lats > lat + 200 / 111_195))[clear].all()


def test_groups_agree_with_scipy_and_pandas():
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    random = np.random.default_rng(0)
    these, those = random.integers(0, 500, (2, 400))
    links = coo_array((np.ones(400), (these, those)), shape=(500, 500))
    assert (connected(500, these, those) == connected_components(links, directed=False)[1]).all()
    values = np.where(random.random(400) < 0.3, np.nan, those)
    lower = pd.Series(values).groupby(these // 9).transform("quantile", 0.5, "lower")
    np.testing.assert_array_equal(median(these // 9, values), lower)
