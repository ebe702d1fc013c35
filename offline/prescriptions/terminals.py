"""What each maker's terminal takes, and file names that all of them can show."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count
from typing import Literal, NamedTuple

_NAME_LETTERS = 16
_PRODUCT_LETTERS = 4


class Terminal(NamedTuple):
    title: str
    format: Literal["isoxml", "shapefile", "zipped shapefile"]
    folders: tuple[str, ...]
    """Where the files go on the stick. A maker's displays may differ, and then each gets a copy."""
    most_polygons: int = 1000
    """FieldView states 100, and exporters' notes give 1,000 for the Pro 700."""
    takes_holes: bool = True


# docs/zones.md says how sure each entry is. None was tried on a terminal.
TERMINALS = {
    "isoxml": Terminal("an ISOBUS terminal", "isoxml", ("TASKDATA",)),
    "deere": Terminal("a John Deere display", "shapefile", ("Rx",)),
    "agleader": Terminal("an Ag Leader display", "shapefile", ("",)),
    "trimble": Terminal(
        "a Trimble display",
        "shapefile",
        ("AgGPS/Prescriptions", "AgData/Prescriptions"),
        takes_holes=False,
    ),
    "cnh": Terminal("a Case IH or New Holland display", "shapefile", ("Shapefile",)),
    "fieldview": Terminal("Climate FieldView", "zipped shapefile", ("",), most_polygons=100),
}


def short_names(fields: Sequence[str], product: str) -> list[str]:
    """A different ASCII name for each field, which shows the product too: `NorthHill_MAP`."""
    ending = "_" + (_abbreviated(product, _PRODUCT_LETTERS) or "Rx")
    names, taken = [], set()
    for field in fields:
        suffixes = (f"{f'-{number}' if number > 1 else ''}{ending}" for number in count(1))
        tried = ((_abbreviated(field, _NAME_LETTERS - len(s)) or "Field") + s for s in suffixes)
        names.append(next(name for name in tried if name.lower() not in taken))
        taken.add(names[-1].lower())
    return names


def _abbreviated(name: str, letters: int) -> str:
    """Shorten the longest words first, so that `Smith farm north` and `south` still differ."""
    plain = unicodedata.normalize("NFKD", name[:200]).encode("ascii", "ignore").decode()
    words = [word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z]+|\d+", plain)]
    while sum(map(len, words)) > letters:
        place = max(range(len(words)), key=lambda n: len(words[n]) if words[n].isalpha() else 0)
        words[place] = words[place][:-1]
        words = [word for word in words if word]
    return "".join(words)
