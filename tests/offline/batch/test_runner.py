import numpy as np
import pandas as pd
import pytest
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import finalize
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.offline.finalizing.opening import open_batch

from tests.logs import log, passes, save


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "=north.csv"
    simulate(Scenario(seed=3, hectares=2)).write_csv(path)
    return path


@pytest.mark.parametrize("format", ["gpkg", "csv", "shp", "parquet"])
def test_a_folder_of_maps_gives_its_fields_back(logged, tmp_path, format):
    options = {"skip": ("ends",), "weighed": {"North": (9000, None)}}
    (told,) = finalize(logged, tmp_path, format=format, report=False, **options)["fields"]
    with open_batch([logged, tmp_path]) as batch:
        (from_log,), (from_maps,) = (field.load() for field in batch.fields)
        (again,) = batch.fields[1].cleaned(CleanSettings(), 1)
        (saved,) = batch.fields[1].maps(CleanSettings(), 1)
    pd.testing.assert_frame_equal(from_maps.records, from_log.records, check_like=True, rtol=1e-12)
    np.testing.assert_array_equal(from_maps.set_aside, from_log.set_aside)
    assert ((again.reasons == 0).sum(), again.mass_kg) == (told["kept"], pytest.approx(9000))
    assert saved.map.grid == again.map.grid
    np.testing.assert_allclose(saved.map.yield_kg_ha, again.map.yield_kg_ha, rtol=1e-5)


def test_a_file_or_a_field_that_fails_is_gathered_and_the_rest_are_done(tmp_path):
    logs = save(tmp_path, day=log(passes(field="A"), passes(east=900, along=100, field="B")))

    def only_large(field, threads):
        return 1500 // (field.records - 750)

    with open_batch([*logs, tmp_path / "gone.csv"]) as batch:
        ((field, result),) = batch.run("Counting", only_large)
    assert (field.plan.name, result) == ("A", 2)
    assert [failure.get("source") or failure["field"] for failure in batch.failed] == [
        "gone.csv",
        "B",
    ]
