import numpy as np
import pandas as pd
import pytest
import rasterio
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.firmware_sim.scenes import write_scenes


@pytest.mark.parametrize("lat", [41.6, -33.4])
def test_scenes_lie_on_the_sentinel_grid_and_follow_the_true_yield(tmp_path, lat):
    harvest = simulate(Scenario(hectares=4, lat=lat))
    scenes = write_scenes(harvest, tmp_path, clear_days=4, cloudy_days=2)
    truth = pd.Series(harvest.truth.yield_kg_ha.ravel())
    centres_m = harvest.truth.centres_m()[truth.notna()]

    def on_field(path):
        with rasterio.open(path) as raster:
            assert raster.crs.to_epsg() == harvest.truth.epsg
            assert not np.any(np.array(raster.bounds) % 20)
            return raster.read(1)[rasterio.transform.rowcol(raster.transform, *centres_m.T)]

    clear = [scene for scene in scenes if on_field(scene / "SCL_20m.tif").max() <= 5]
    assert (len(scenes), len(clear)) == (6, 4)
    follows = [np.corrcoef(on_field(s / "B08_10m.tif"), truth.dropna())[0, 1] for s in clear]
    assert 0.7 < max(follows) < 0.99
