"""What a folder of maps keeps of `--weighed`: its files' rows, corrected by later ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from ...stream.corrections.gains.calibration_loads import Load
from ..readers.weighbridge import Weights
from .index import Index, KeptTotal, Tickets


def enter_tickets(
    index: Index,
    file: str,
    weights: Weights,
    years: Sequence[int | None],
    folder_years: Collection[int | None],
) -> tuple[Tickets, list[KeptTotal]]:
    """Add a file's rows to the index. Returns them, and the totals of the file that it corrects.

    `years` are those of the run's logs, and `folder_years` those of all fields.
    A file that keeps the name of an earlier one, and half of its masses or their sum, is that file
    corrected: a row that it now lacks is withdrawn. Otherwise the name is only used again.
    """
    earlier = defaultdict(list)
    for load in loads_of(index):
        earlier[load._replace(year=None).key].append(load)
    likeliest = {*(years or folder_years)}
    year = likeliest.pop() if len(likeliest) == 1 else None
    loads = [_with_year(load, earlier[load.key], year) for load in weights.loads]
    new = Tickets(
        file,
        [KeptTotal(row.as_json(), [row.year] if row.year else [*years]) for row in weights.totals],
        [load.as_json() for load in loads],
    )
    keys = {load.key for load in loads}
    kept, corrected = [], []
    for old in index.weighed:
        if file and old.file == file and _is_corrected(old, new):
            corrected += old.totals
        else:
            old.loads = [row for row in old.loads if Load.from_json(row).key not in keys]
            kept.append(old)
    # A row that comes again unchanged is for the same harvest, whichever logs it now comes with.
    tied = {tuple(old.row.items()): old for old in corrected if old.field}
    new.totals = [tied.get(tuple(total.row.items()), total) for total in new.totals]
    index.weighed = [*kept, new]
    return new, corrected


def _with_year(load: Load, earlier: list[Load], year: int | None) -> Load:
    """A load's name comes again next season, so it is for the year of the logs that it came with.

    A ticket that comes again unchanged stays with its year, and so does the correction of one.
    """
    if load.year or load.start_s is not None:
        return load
    same = [each for each in earlier if each.mass == load.mass or (not year and len(earlier) == 1)]
    return load._replace(year=same[-1].year if same else year)


def loads_of(index: Index) -> list[Load]:
    """The loads from the cab and from files. A later one replaces one of the same records."""
    rows = [row for log in index.logs for row in log.info.loads]
    rows += [row for tickets in index.weighed for row in tickets.loads]
    return list({load.key: load for load in map(Load.from_json, rows)}.values())


def _is_corrected(old: Tickets, new: Tickets) -> bool:
    before, now = _masses(old), _masses(new)
    unchanged = (Counter(before) & Counter(now)).total()
    return 2 * unchanged >= len(before) or math.isclose(sum(before), sum(now))


def _masses(tickets: Tickets) -> list[float]:
    return [row["mass"] for row in (*(total.row for total in tickets.totals), *tickets.loads)]
