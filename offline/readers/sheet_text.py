"""Run as a script: writes a workbook's sheets to standard output, as pickled pieces of CSV.

Calamine holds a sheet as a full rectangle of cells, so one stray cell can ask for gigabytes, and it
aborts if it cannot have them. In a process of its own, with a limit on its memory, that costs the
caller nothing, and a sound sheet's memory is given back before the cleaning starts.
"""

import csv
import gc
import io
import pickle
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum

_BATCH_CELLS = 500_000
_MAX_COLUMNS = 1999
_ROW_END = "\x1e"
"""The record separator, which XML does not allow in a cell."""


def _pieces(path: str) -> Iterator[tuple[str, bytes]]:
    with CalamineWorkbook.from_path(path) as book:
        for title in (s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet):
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            yield title, "\ufeff".encode()
            rows = sheet.iter_rows() if sheet.width else iter(())
            while batch := list(islice(rows, 1 + _BATCH_CELLS // max(sheet.width, 1))):
                yield title, _as_csv(batch)


def _as_csv(rows: list[list[Any]]) -> bytes:
    """Return a line for each row. Line breaks inside cells become spaces."""
    if len(rows[0]) == 1:  # This is CSV that was opened with the wrong separator.
        return "".join(" ".join(str(cell).split()) + "\n" for (cell,) in rows).encode(
            errors="replace"
        )
    lines = io.StringIO()
    csv.writer(lines, lineterminator=_ROW_END).writerows(row[:_MAX_COLUMNS] for row in rows)
    text = lines.getvalue().replace("\r", " ").replace("\n", " ").replace(_ROW_END, "\n")
    return text.encode(errors="replace")


def main(path: str, memory_bytes: int) -> None:
    """Write the pieces. The last pickle is `None`, or the reason that the workbook cannot be read.

    Output that ends with neither tells that the cells did not fit in memory.
    """
    if sys.platform == "linux":
        import resource

        most = min(memory_bytes, resource.getrlimit(resource.RLIMIT_AS)[0] % 2**64)  # -1 is none.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    gc.disable()
    try:
        for piece in _pieces(path):
            pickle.dump(piece, sys.stdout.buffer)
        pickle.dump(None, sys.stdout.buffer)
    except BaseException as error:  # A panic in calamine is no `Exception`.
        if not isinstance(error, MemoryError) and "limit" not in str(error):
            pickle.dump(str(error), sys.stdout.buffer)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
