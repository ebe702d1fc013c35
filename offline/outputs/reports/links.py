"""The season's links to the other commands' pages that lie in its folder."""

import os
import re
from collections.abc import Iterator, Set
from pathlib import Path, PurePath

from ..staging import staged, written
from .page import TEMPLATES, render

PAGES = {
    "zones.html": "Zones",
    "prescription.html": "Prescription",
    "trial.html": "Trial",
    "validation.html": "Validation",
}
_DEPTH = 2
"""Pages are looked for this many folders below the season's."""
_SEASON = "report.html"
_LINKS = re.compile(r'<nav id="pages">.*?</nav>', re.S)


def links_html(maps: Path) -> str:
    """The list of links, which is empty where there are no such pages."""
    found = sorted(
        _pages(maps, PurePath(), PAGES.keys()),
        key=lambda page: (list(PAGES).index(page.name), page),
    )
    links = [
        (page.as_posix(), PAGES[page.name], page.parent.as_posix() if page.parent.name else "")
        for page in found
    ]
    return render(TEMPLATES / "links.html", links=links)


def link_from_season(out: Path) -> None:
    """Renew the links on the season's page, if `out` lies in a folder of maps that has one.

    A command calls this once its own page is in place.
    """
    out = out.resolve()
    for maps in (out, *out.parents[:_DEPTH]):
        if _SEASON not in written(maps, "finalize") or not (maps / _SEASON).is_file():
            continue
        page = (maps / _SEASON).read_text("utf-8", "replace")
        old, links = _LINKS.search(page), links_html(maps)
        if old and old[0] != links:
            page = page.replace(old[0], links, 1)
            with staged(maps, "finalize", keep_earlier=True) as stage:
                (stage / _SEASON).write_text(page, encoding="utf-8")


def _pages(maps: Path, below: PurePath, wanted: Set[str]) -> Iterator[PurePath]:
    """The wanted pages in a folder and below it. A page links to those of its kind below it."""
    try:
        entries = list(os.scandir(maps / below))
    except OSError:
        return
    here = {entry.name for entry in entries} & wanted
    yield from (below / name for name in here)
    for entry in entries if len(below.parts) < _DEPTH else ():
        # Hidden folders are unfinished work, and `kept-N` holds results that were replaced.
        if entry.is_dir(follow_symlinks=False) and not entry.name.startswith((".", "kept-")):
            # A page beside the season's own does not stand for those in the user's other folders.
            yield from _pages(maps, below / entry.name, wanted - here if below.parts else wanted)
