"""`collect`: brings the boxes' journals to the office."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import NamedTuple

from filelock import FileLock, Timeout

from ...errors import OutputError, SettingsError
from .copies import CopyFolder
from .fetch import Fetcher
from .link import Link, LinkError

_TRIES = 3
"""A box is given up after this many tries in a row that bring nothing new."""
_RETRY_S = 0.5
_PATIENCE_S = 10.0
"""A box that has just started may take a while to list a season's files."""
_MAX_LINKS_AT_ONCE = 16


class Collected(NamedTuple):
    """What came from one box."""

    url: str
    new_bytes: int
    journals: tuple[str, ...]
    """The folders of the journals that it offers: its own, and its copies of others."""
    problem: str | None
    """Why the copy is not complete. What did come is kept, and the next call goes on from there."""


def collect(urls: str | Iterable[str], journal: Path | str) -> list[Collected]:
    """Copies what is new on each box into the folder `journal`, ready for `finalize`.

    Each URL is that of a box's cab page. A box that is out of reach holds up no other.
    """
    given = (Link(url, _PATIENCE_S) for url in ([urls] if isinstance(urls, str) else urls))
    links, folder = list({link.url: link for link in given}.values()), Path(journal).absolute()
    if not links:
        raise SettingsError("give the address of at least one box")
    copies, stop = CopyFolder(folder), Event()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(folder / ".collect.lock", timeout=0),
            ThreadPoolExecutor(_MAX_LINKS_AT_ONCE) as pool,
        ):
            try:
                return list(pool.map(lambda link: _collect_one(Fetcher(link, copies), stop), links))
            finally:
                stop.set()
                for link in links:
                    link.cut()
    except Timeout:
        raise OutputError(f"another yieldstream is collecting into {folder}") from None
    except OSError as error:
        cause = "it is a file, not a folder" if folder.is_file() else error.strerror
        raise OutputError(f"cannot keep journals in {folder}: {cause}") from None


def _collect_one(fetcher: Fetcher, stop: Event) -> Collected:
    failures = 0
    while True:
        before_bytes = fetcher.new_bytes
        try:
            journals = {file.journal: None for file in fetcher.catch_up(stop, lambda _: True)}
            return Collected(fetcher.link.url, fetcher.new_bytes, tuple(journals), None)
        except LinkError as error:
            failures = 0 if fetcher.new_bytes > before_bytes else failures + 1
            if failures == _TRIES or stop.is_set():
                return Collected(fetcher.link.url, fetcher.new_bytes, (), str(error))
            time.sleep(_RETRY_S * failures)
