import dataclasses
import json
from importlib import metadata

import pytest
from typer.testing import CliRunner
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.stream.errors import SettingsError
from yieldstream.tools import progress
from yieldstream.tools.cli import app

from tests.logs import log, passes, save

SETTINGS = """
out = "maps"
protocol = "pp"
report = false
min_yield = 100
max-yield = 9000
delay_s = { red = 4, "green one" = -2.5 }
width_m = 8
min_speed_m_s = 0.3
max_speed_change_pct = 30
max_turn_deg_m = 5
pass_start_s = 3
pass_end_s = 2
max_overlap_pct = 40
local_radius_m = 20
local_iqrs = 3
noise_pct = 9
fill_gaps = true
skip = ["ends", "smooth"]
baud = 9600

[gain]
red = 1.05

[column]
moisture = ""
"""


@pytest.fixture
def finalize(tmp_path, monkeypatch):
    monkeypatch.setattr("yieldstream.tools.running.tune_process", lambda: None)
    (source,) = save(tmp_path, one=log(passes(machine="red")))

    def finalize(settings, *options, encoding="utf-8"):
        (tmp_path / "farm.toml").write_text(settings, encoding=encoding)
        arguments = ["finalize", str(source), "--settings", str(tmp_path / "farm.toml"), *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return finalize


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_reaches_every_setting_and_typed_options_win(finalize, tmp_path, encoding):
    assert finalize(SETTINGS, "--min-yield", "200", encoding=encoding).exit_code == 0
    summary = json.loads((tmp_path / "maps/summary.json").read_text())
    used = summary["settings"]
    for name, default in json.loads(json.dumps(dataclasses.asdict(CleanSettings()))).items():
        assert used[name] != default, name
    assert (used["protocol"], used["min_yield_kg_ha"], used["report"]) == ("PP", 200, False)
    assert used["delay_s"] == {"red": 4, "green one": -2.5}
    assert used["skip"] == ["ends", "smooth"]
    assert "'green one'" in summary["warnings"][-1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("protocoll = 'PP'", "did you mean 'protocol'"),
        ("protocol = PP", "cannot read the settings.*line 1"),
        ("delay_s = 'soon'", "MACHINE=NUMBER"),
        ("format = 'xls'", "unknown format"),
        ("jobs = 0", "1 or more"),
    ],
)
def test_mistakes_are_named(finalize, tmp_path, settings, cause):
    with pytest.raises(SettingsError, match=cause):
        finalize(settings, "--out", str(tmp_path / "maps"))
    assert not (tmp_path / "maps").exists()


def test_a_log_gets_a_line_now_and_then_with_the_time_left(monkeypatch, capsys):
    clock_s = iter([100, 101, 110, 111, 140])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock_s))
    with progress.show_progress() as report:
        for done in (0, 1, 10, 11, 40):
            report("Fields done", done, 40)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["Fields done: 10 of 40, 0:00:30 left", "Fields done: 40 of 40"]


def test_version_needs_no_command(run):
    assert run("--version").stdout == f"yieldstream {metadata.version('yieldstream')}\n"
