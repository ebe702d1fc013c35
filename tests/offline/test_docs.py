import json
import re
import shlex
import tomllib
from pathlib import Path

import pandas as pd
from typer.main import get_command
from yieldstream.offline.edits.file import parse_edits
from yieldstream.tools.cli import app

DOCS = Path(__file__).resolve().parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("python.md", "python")), {})
    assert (tmp_path / "maps/north/yield.tif").exists()
    assert (tmp_path / "study/report.html").exists()


def test_the_example_of_an_edits_file_is_valid():
    (example,) = blocks("review.md", "json")
    edits = parse_edits(json.loads(example)["features"])
    assert [edit.action for edit in edits] == ["remove", "keep"]


def test_the_options_that_the_manual_names_exist():
    parameters = get_command(app).commands["finalize"].params
    flags = {flag for each in parameters for flag in (*each.opts, *each.secondary_opts)}
    (settings,) = blocks("cleaning.md", "toml")
    named = set(re.findall(r"`(--[a-z-]+)", (DOCS / "cleaning.md").read_text(encoding="utf-8")))
    named |= {f"--{key.replace('_', '-')}" for key in tomllib.loads(settings)}
    assert named - flags == {"--help"}


def test_the_commands_of_the_season_run(tmp_path, monkeypatch):
    """Those that wait for a combine or a browser are only parsed. Their own tests run them."""
    monkeypatch.chdir(tmp_path)
    command = get_command(app)

    def run(words):
        assert not command.main(words, standalone_mode=False), words

    for line in "".join(blocks("season.md", "sh")).splitlines():
        _, name, *words = shlex.split(line)
        if name == "zones":
            run(shlex.split("simulate before.csv --hectares 8 --seed 2"))
            run(shlex.split("finalize before.csv --out maps --year 2023"))
        if name in ("listen", "collect", "review"):
            command.commands[name].make_context(name, words)
        else:
            run([name, *words])
    fields = json.loads((tmp_path / "maps/summary.json").read_text())["fields"]
    assert {field["year"]: bool(field["calibration"]) for field in fields} == {
        2023: False,
        2024: True,
    }
    made = "ledger/table.csv", "stick/TASKDATA/TASKDATA.XML", "maps/zones/zones.html", "stick-n/Rx"
    assert [name for name in made if not (tmp_path / name).exists()] == []
    assert len(pd.read_csv(tmp_path / "ledger/table.csv")) == 1


def test_every_link_in_the_manual_leads_to_a_page_and_a_heading():
    broken = []
    for page in (
        *DOCS.glob("*.md"),
        *DOCS.parent.glob("*.md"),
        *DOCS.parent.glob("benchmarks/*.md"),
    ):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            text = target.read_text("utf-8") if anchor and target.exists() else ""
            headings = (
                re.sub(r"[^\w -]", "", own.lower()) for own in re.findall("^#+ (.*)", text, re.M)
            )
            if not target.exists() or (
                anchor and anchor not in {h.replace(" ", "-") for h in headings}
            ):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
