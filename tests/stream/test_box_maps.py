"""The box's corrections, against the simulator's truth and against `finalize`."""

import json

import numpy as np
import pytest
import rasterio
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.stream import replay
from yieldstream.stream.errors import OutputError
from yieldstream.stream.grid import Grid
from yieldstream.stream.live.fields import work

from tests.reference import local_rule
from tests.scoring import on_truth
from tests.stream_kit import Box, in_metres, judge, passes, read_verdicts

DELAY_S, LANE = 11.0, 111


@pytest.fixture(scope="module")
def harvest():
    return simulate(Scenario(hectares=6, machines=(Machine("green", delay_s=DELAY_S),)))


@pytest.fixture(scope="module")
def replayed(harvest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replayed")
    harvest.write_csv(folder / "log.csv")
    replay(folder / "log.csv", folder / "j", maps=folder / "maps", verdicts=folder / "verdicts")
    return folder


def fields_in(maps):
    return json.loads((maps / "summary.json").read_text())["fields"]


def check_against_truth(maps, truth):
    [field] = fields_in(maps)
    assert field["delay_s"]["green"] == pytest.approx(DELAY_S, abs=1)
    assert field["area_ha"] == pytest.approx(truth.area_ha, rel=0.03)
    assert field["mass_kg"] == pytest.approx(truth.mass_kg, rel=0.03)
    with rasterio.open(maps / field["folder"] / "yield.tif") as raster:
        grid, bands = Grid(0, raster.bounds.left, raster.bounds.top, *raster.shape), raster.read()
    assert np.nansum(bands[0] * bands[3]) / 100 == pytest.approx(field["mass_kg"], rel=1e-4)
    misses = on_truth(bands[0], grid, truth) - truth.yield_kg_ha.ravel()
    assert np.sqrt(np.nanmean(misses**2)) < 0.06 * field["mean_kg_ha"]


def test_a_replay_gives_the_true_map_on_the_grid_of_finalize(harvest, replayed):
    check_against_truth(replayed / "maps", harvest.truth)
    with rasterio.open(next(replayed.glob("maps/*/yield.tif"))) as raster:
        assert raster.crs.to_epsg() == harvest.truth.epsg and raster.res == (10, 10)
        assert raster.bounds.left % 10 == raster.bounds.top % 10 == 0 and np.isnan(raster.nodata)
        assert raster.descriptions[::3] == ("yield_kg_ha", "cut_share")


def test_so_does_cutting_in_small_pieces_with_no_stop(harvest, tmp_path, monkeypatch):
    monkeypatch.setattr(work, "PIECE", work.PIECE._replace(least=1000, most=2500))
    with Box(tmp_path, records_a_tick=400) as box:
        box.cut(harvest.records())
        box.wait(10)
        check_against_truth(tmp_path / "maps", harvest.truth)
    assert any(verdict["median"] for verdict in settled_in(tmp_path))


def test_a_fast_log_is_averaged_and_maps_alike(tmp_path):
    harvest = simulate(Scenario(hectares=2.5, rate_hz=10, machines=(Machine("green", delay_s=11),)))
    with Box(tmp_path, records_a_tick=50_000) as box:
        box.cut(harvest.records())
    check_against_truth(tmp_path / "maps", harvest.truth)


def test_a_lone_spike_at_the_edge_stays_off_the_map(tmp_path):
    records = list(passes(600))
    spike = records[-1]._replace(lon=records[-1].lon + 3e-4, yield_kg_ha=20_000.0)
    with Box(tmp_path, records_a_tick=1000) as box:
        box.cut([*records, spike._replace(time_s=spike.time_s + 60)])
        assert np.nanmax(box.status.field_map(box.field["id"]).yield_kg_ha) < 7000


def settled_in(folder):
    settled = (v for v in read_verdicts(folder / "verdicts") if v["stage"] == "settled")
    return sorted(settled, key=lambda verdict: verdict["record"])


def test_settled_verdicts_are_true_reasons_then_the_rule_on_corrected_yields(harvest, replayed):
    records, settled = list(harvest.records()), settled_in(replayed)
    assert [v["yield_kg_ha"] for v in settled] == pytest.approx(
        [r.yield_kg_ha for r in records], 1e-3
    )
    assert {"header_up", "near_stop", "pass_start"} <= {verdict["flag"] for verdict in settled}
    judged = [v for v in settled if v["flag"] in (None, "local_low", "local_high")]
    x_m, y_m, _ = in_metres([records[verdict["record"]] for verdict in judged])
    kept = local_rule(x_m, y_m, np.array([verdict["corrected_kg_ha"] for verdict in judged]))
    assert (~kept).sum() > 20
    assert (kept != [verdict["flag"] is None for verdict in judged]).sum() <= 2


def test_the_last_fields_delay_serves_the_drafts_of_that_machine_and_crop_only(harvest, tmp_path):
    crop = harvest.scenario.crop
    with Box(tmp_path, records_a_tick=10_000) as box:
        box.cut(harvest.records())
        for lat, told, delay_s in [
            (10, {"machine": "green", "crop": crop}, {"green": pytest.approx(DELAY_S, abs=1)}),
            (11, {"machine": "green", "crop": "flax"}, {}),
            (12, {"machine": "red", "crop": crop}, {}),
        ]:
            box.cut(passes(100, lat=lat, **told))
            assert box.field["delay_s"] == delay_s
        box.stop()
        assert [bool(field["delay_s"]) for field in box.fields] == [True, False, False, False]


def test_without_corrections_the_verdicts_are_the_plain_rules(tmp_path):
    Monitor("frames").capture(records := list(passes(500)), tmp_path / "log")
    arguments = {"verdicts": tmp_path / "v", "maps": tmp_path / "maps", "correct": False}
    replay(tmp_path / "log", tmp_path / "j", **arguments)
    assert (tmp_path / "v").read_text() == "".join(each.json_line() for each in judge(records))
    assert fields_in(tmp_path / "maps")[0]["delay_s"] == {}


def test_a_folder_of_maps_grows_and_keeps_what_is_not_its_own(tmp_path):
    maps = tmp_path / "maps"
    (maps / "north").mkdir(parents=True)
    (maps / "north/yield.tif").write_text("mine")
    for journal, lat, name in [("a", 41, "North"), ("b", 42, "../<Süd>"), ("c", 41, "North")]:
        Monitor().capture(passes(300, lat=lat, field=name), tmp_path / "log.csv")
        replay(tmp_path / "log.csv", tmp_path / journal, maps=maps)
    assert [field["folder"] for field in fields_in(maps)] == ["süd", "north-2"]
    assert (maps / "north/yield.tif").read_text() == "mine"
    with rasterio.open(maps / "süd/yield.tif") as raster:
        assert raster.tags()["field"] == "../<Süd>"
    (maps / "summary.json").write_text('{"fields": []}')
    with pytest.raises(OutputError, match="not written by listen or replay"):
        replay(tmp_path / "log.csv", tmp_path / "d", maps=maps)
    assert fields_in(maps) == []


def test_without_corrections_no_yield_on_the_map_is_changed(tmp_path, monkeypatch):
    """Slow mixing, which shows at the start of every pass even with no delay to move."""
    scenario = Scenario(hectares=12, machines=(Machine("green", delay_s=3, mixing_s=6),))
    simulate(scenario).write_csv(tmp_path / "log.csv")
    correct_piece, ratios = work.correct_piece, []

    def watched(loaded, *rest):
        result, rows = correct_piece(loaded, *rest), loaded.rows
        ratios.extend((rows["corrected_kg_ha"] / rows["yield_kg_ha"].clip(1))[rows["reason"] == 0])
        return result

    monkeypatch.setattr(work, "correct_piece", watched)
    replay(tmp_path / "log.csv", tmp_path / "j", maps=tmp_path / "maps", correct=False)
    assert len(ratios) > 5000 and set(np.round(ratios, 6)) <= {0, 1}


@pytest.mark.parametrize("delay_s", [0, 8, 13])
def test_the_first_lap_shows_the_delay_by_its_changes_of_speed(tmp_path, delay_s):
    harvest = simulate(Scenario(hectares=20, machines=(Machine("green", delay_s=delay_s),)))
    with Box(tmp_path, records_a_tick=100) as box:
        box.cut(list(harvest.records())[:700])
        assert box.field["delay_from"] == ("first passes" if delay_s else None)
        assert box.field["delay_s"].get("green", 0) == pytest.approx(delay_s, abs=2)


def test_a_step_between_days_is_levelled_across_all_pieces(tmp_path, monkeypatch):
    """Every other pass was left for the next day, when the sensor read a quarter higher."""
    monkeypatch.setattr(work, "PIECE", work.PIECE._replace(least=800, most=1600))
    records = list(passes(LANE * 20))
    lanes = [records[at : at + LANE] for at in range(0, LANE * 20, LANE)]
    later = [r._replace(time_s=r.time_s + 86_400) for lane in lanes[1::2] for r in lane]
    with Box(tmp_path) as box:
        box.take(record for lane in lanes[::2] for record in lane)
        box.take(r._replace(yield_kg_ha=1.25 * r.yield_kg_ha, flow_kg_s=None) for r in later)
        box.stop()
    corrected = [verdict["corrected_kg_ha"] or np.nan for verdict in settled_in(tmp_path)]
    first_kg_ha, second_kg_ha = np.nanmedian(np.reshape(corrected, (2, -1)), axis=1)
    assert second_kg_ha == pytest.approx(first_kg_ha, rel=0.02)
