"""Warns of the reading options that had no effect on a source, and says what would have one."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...stream.crops import crop_name
from ...stream.inputs.read_options import ReadOptions
from ..model.harvest import SourceInfo

_WHY_UNUSED = {
    "crs": "--crs was not used for it: it states its own system, or is in degrees",
    "yield_unit": "--yield-unit was not used: it states its own unit, or logs only a flow. To "
    "overrule a column's unit, give --yield-column NAME as well",
    "bushel_lb": "--bushel-lb was not used: it logs masses, which need no bushel. To correct them, "
    "give --weighed",
    "date_order": "--date-order was not used: it has no dates such as 03/04/2024. To overrule its "
    "clock, give --year",
    "header": "--columns was not used: it names its own columns. To overrule one, give "
    "--column QUANTITY=NAME",
    "columns": "--column was not used: this format has no columns to choose from",
    "yield_column": "--yield-column was not used: this format has no columns to choose from",
}
"""The warning for each option that only acts in reading. The rest also act on every field."""
_FLAGS = {name: why.split()[0] for name, why in _WHY_UNUSED.items()}


def unused_options(options: ReadOptions, info: SourceInfo, crops: Collection[str]) -> Iterator[str]:
    """Yield a warning for each. `crops` are those of the source's records."""
    wanted = crop_name(None, options.crop)
    others = sorted(set(crops) - {wanted, "forage" if "crop" in info.used_options else None})
    if wanted and others:
        yield (
            f"--crop was not used where it names its own crop ({', '.join(others[:5])}). To "
            "overrule that, give the field its crop in `yieldstream review`, which saves a "
            "`field` edit"
        )
    for name, why in _WHY_UNUSED.items():
        if getattr(options, name) and name not in info.used_options:
            yield why if info.format != "journal" else _too_late(name)


def _too_late(name: str) -> str:
    return (
        f"{_FLAGS[name]} was not used: a journal's records were read when it was written. Give the "
        "option to `listen` or `replay`, or correct the yields with --weighed"
    )


def options_in_force(options: ReadOptions, written_with: Mapping[str, Any]) -> list[str]:
    """Return the names of the options that a journal was written with, at the same values."""
    given = vars(options) | {"header": list(options.header), "columns": dict(options.columns)}
    return [name for name in _WHY_UNUSED if given[name] == written_with.get(name)]
