"""`yieldstream collect`"""

from pathlib import Path
from typing import Annotated

import typer

from ...stream.errors import InputError
from ..options import option, with_settings


@with_settings()
def collect(
    urls: Annotated[
        list[str], typer.Argument(metavar="URL...", help="The boxes' cab pages: http://HOST:PORT.")
    ],
    journal: Annotated[Path, option("DIR", "The folder for the copies.", "--journal")],
) -> None:
    """Copy what is new in the boxes' journals into one folder, ready for finalize."""
    from ...stream.journal.copying import collecting

    boxes = collecting.collect(urls, journal)
    for box in boxes:
        if box.new_bytes:
            print(f"{box.url}: {-(-box.new_bytes // 1000):,} kB copied")
        elif not box.problem:
            print(f"{box.url}: nothing new")
    if problems := [f"\n  {box.url}: {box.problem}" for box in boxes if box.problem]:
        raise InputError(f"not all was copied. Run this again to go on.{''.join(problems)}")
