"""How a command hands over its outcome: a JSON summary, a page, and its warnings."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .staging import log_warning, staged

Finish = Callable[[Mapping[str, Any], str | None], None]
"""Takes the command's summary, and its page if it has one."""


@contextmanager
def publishing(
    out: Path, command: str, summary_name: str, page_name: str
) -> Iterator[tuple[Path, Finish]]:
    """Stage a command's files. Once they are in `out`, the season's page links to the new page."""
    from .reports.links import link_from_season
    from .reports.page import write_page

    with staged(out, command) as stage:

        def finish(summary: Mapping[str, Any], page: str | None) -> None:
            write_json(stage / summary_name, summary)
            if page is not None:
                write_page(page, page_name, stage, out, command)

        yield stage, finish
    link_from_season(out)


def write_json(path: Path, summary: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def log_outcome(outcome: Mapping[str, Any], of_fields: Iterable[str] = ()) -> None:
    """Log the warnings of single fields, then the outcome's `warnings` and what `failed`."""
    errors = (failure["error"] for failure in outcome["failed"])
    for message in (*of_fields, *outcome["warnings"], *errors):
        log_warning(message)
