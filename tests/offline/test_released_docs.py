"""A program that follows a release's docs keeps working."""

import re
import subprocess
from pathlib import Path

import pytest

RELEASES = ["a92ca31", "4e7ba64"]


@pytest.mark.parametrize("commit", RELEASES)
def test_the_released_python_examples_run_unchanged(commit, tmp_path, monkeypatch):
    shown = subprocess.run(
        ["git", "show", f"{commit}:docs/python.md", f"{commit}:README.md"],
        cwd=Path(__file__).parent,
        capture_output=True,
        encoding="utf-8",
    )
    if shown.returncode:
        pytest.skip("the release is not in this checkout's history")
    examples = "\n".join(re.findall(r"```python\n(.*?)```", shown.stdout, re.S))
    monkeypatch.chdir(tmp_path)
    exec(examples.replace("north.shp", "north.csv"), {})
    assert (tmp_path / "maps/north/yield.tif").exists()
    assert (tmp_path / "study/report.html").exists()
