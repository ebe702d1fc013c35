import pytest
from yieldstream.offline.trials.run import trial

from tests.logs import log, save
from tests.offline.trials.support import write_design


@pytest.fixture
def analyse(tmp_path):
    def analyse(table, plots=None, **options):
        inputs = save(tmp_path, north=table if "lon" in table else log(table))
        options = {"design": plots and write_design(tmp_path, plots), "report": False} | options
        return trial(inputs, tmp_path / "out", **options)

    return analyse
