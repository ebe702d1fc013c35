"""What an installed copy needs, which an editable install would not miss."""

import ast
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
SETUP = PROJECT["tool"]["setuptools"]
MAY_IMPORT = {
    "stream": {"stream"},
    "offline": {"stream", "offline"},
    "firmware_sim": {"stream", "firmware_sim"},
    "tools": {"stream", "offline", "firmware_sim", "tools"},
}
LAYERS = {
    "stream": [
        "advice arrays colours crops disk errors folders framing geo grid limits names reasons "
        "record threads words",
        *("journal", "fields", "corrections flags", "inputs", "live", "__init__"),
    ],
    "offline": [
        *(
            "compiled memory model threads",
            "mapping",
            "cleaning",
            "readers",
            "edits fields",
            "outputs",
            "batch",
        ),
        *(
            "finalizing",
            "exports prescriptions trials validation zoning",
            "api cleaned_table",
            "__init__",
        ),
    ],
}
"""Lowest first. A part imports from its own layer and from those before it."""
# The page of `review` serves Bokeh's scripts from its wheel, and Python never imports it.
NOT_IMPORTED = {"xgboost-cpu", "bokeh"}
# Neither has a distribution of its own to ask for, or of the same name on every system.
COMES_WITH = {"pystac": "pystac-client", "xgboost": "xgboost"}


def files(folder):
    found = (path.relative_to(ROOT) for path in (ROOT / folder).rglob("*") if path.is_file())
    return [path for path in found if "__pycache__" not in path.parts and path.name[0] != "."]


def package_of(path):
    return ".".join(("yieldstream", *path.parent.parts))


def imports(folder):
    """Each file with each full name that it imports, in functions too."""
    for path in files(folder):
        if path.suffix == ".py":
            for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
                if isinstance(node, ast.Import):
                    yield from ((path, alias.name) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    base = resolve_name("." * node.level + (node.module or ""), package_of(path))
                    yield from ((path, f"{base}.{alias.name}") for alias in node.names)


def canonical(requirements):
    return {re.sub(r"[_.]", "-", re.match(r"[\w.-]+", text)[0]).lower() for text in requirements}


@pytest.fixture(scope="module")
def libraries():
    """By folder and imported name, the distributions that could provide it."""
    providers = packages_distributions() | {name: [own] for name, own in COMES_WITH.items()}
    return {
        folder: {
            top: canonical(providers.get(top, [top]))
            for top in {name.partition(".")[0] for _, name in imports(folder)}
            if top not in sys.stdlib_module_names and top != "yieldstream"
        }
        for folder in MAY_IMPORT
    }


def test_every_package_is_found():
    sources = [path for folder in MAY_IMPORT for path in files(folder) if path.suffix == ".py"]
    assert all((ROOT / path.parent / "__init__.py").exists() for path in sources)
    assert SETUP["package-dir"] == {f"yieldstream.{folder}": folder for folder in MAY_IMPORT}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_types_templates_and_tables_ship(folder):
    shipped = {
        path.relative_to(ROOT)
        for package in set(map(package_of, files(folder)))
        for pattern in SETUP["package-data"]["*"]
        for path in ROOT.joinpath(*package.split(".")[1:]).glob(pattern)
    }
    assert Path(folder, "py.typed") in shipped
    assert [path for path in files(folder) if path.suffix != ".py" and path not in shipped] == []


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    own = [(path, name) for path, name in imports(folder) if name.startswith("yieldstream.")]
    assert own
    assert [pair for pair in own if pair[1].split(".")[1] not in MAY_IMPORT[folder]] == []


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_within_a_folder_follow_its_layers(folder):
    layer = {part: n for n, parts in enumerate(LAYERS[folder]) for part in parts.split()}
    upward = [
        (path, name)
        for path, name in imports(folder)
        if name.startswith(f"yieldstream.{folder}.")
        and layer[name.split(".")[2]] > layer[path.parts[1].removesuffix(".py")]
    ]
    assert upward == []


def test_no_modules_import_each_other():
    graph = {}
    for path, name in (pair for folder in MAY_IMPORT for pair in imports(folder)):
        parts = name.split(".")[1:] if name.startswith("yieldstream.") else []
        targets = (Path(*parts[:end]).with_suffix(".py") for end in range(len(parts), 0, -1))
        graph.setdefault(path, set()).update(each for each in targets if (ROOT / each).exists())
    assert any(graph.values())
    TopologicalSorter(graph).prepare()


def test_the_architecture_page_names_every_part_and_no_other():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(rf"`((?:{'|'.join(MAY_IMPORT)})/[\w/.]*)`", page))
    assert [name for name in named if not (ROOT / name).exists()] == []
    parts = {
        f"{path.parts[0]}/{path.parts[1]}/"
        for f in MAY_IMPORT
        for path in files(f)
        if len(path.parts) > 2
    }
    assert parts - named == set()


def test_the_libraries_imported_are_those_declared(libraries):
    project = PROJECT["project"]
    extras = [text for texts in project["optional-dependencies"].values() for text in texts]
    declared = canonical(project["dependencies"] + extras)
    used = {name: own for names in libraries.values() for name, own in names.items()}
    assert [name for name, own in used.items() if not own & declared] == []
    assert declared - set().union(*used.values()) == NOT_IMPORTED


def test_the_stream_needs_only_the_edge_group(libraries):
    edge = PROJECT["dependency-groups"]["edge"]
    assert set(edge) <= set(PROJECT["project"]["dependencies"])
    allowed = canonical(edge + PROJECT["project"]["optional-dependencies"]["can"])
    assert [name for name, own in libraries["stream"].items() if not own & allowed] == []
