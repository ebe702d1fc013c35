"""The page shell. Templates extend `page.html`; all that they are given is escaped."""

import base64
import hashlib
import math
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ....stream.colours import YIELD_COLOURS
from ..staging import written

TEMPLATES = Path(__file__).with_name("templates")


def render(template: Path, **values: Any) -> str:
    """Fill a template, which may extend or include those beside it and those of this package."""
    return _environment(template.parent).get_template(template.name).render(**values)


def write_page(page: str, name: str, stage: Path, out: Path, command: str) -> None:
    """Stage a command's page under its own name, and as `report.html` too if that name is free.

    `finalize` may take `report.html` over later, and the page is then still there.
    """
    is_free = not (out / "report.html").exists() or "report.html" in written(out, command)
    for file in (name, "report.html") if is_free else (name,):
        (stage / file).write_text(page, encoding="utf-8")


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def number(value: float | None, digits: int = 0, signed: bool = False) -> str:
    """Write a number with thousands marked, and a dash for no value. `signed` adds a plus."""
    if value is None or not math.isfinite(value):
        return "–"
    text = f"{value:z,.{digits}f}" if abs(value) < 1e12 else f"{value:.2g}"
    return f"+{text}" if signed and round(value, digits) > 0 else text.replace("-", "−")


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates in a private temporary folder, as far as that can be written.

    Compiling them takes longer than filling them in. Jinja checks each against its source.
    """

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with suppress(OSError, RuntimeError):  # There is no safe temporary folder.
        environment.bytecode_cache = _CompiledTemplates()
    environment.filters["number"] = number
    # The pages' security policy lets this script run, and no other.
    script = (TEMPLATES / "page.js").read_text(encoding="utf-8")
    environment.globals.update(
        script=script,
        script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        yield_colours=YIELD_COLOURS,
    )
    return environment
