"""The tables that go with a report, as CSV."""

from pathlib import Path

import pandas as pd

from ..records import spreadsheet_text


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file. The user's text, in cells and headings, is never a formula."""
    texts = table.select_dtypes(["object", "string"])
    safe = texts.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
    table = table.assign(**safe).rename(columns=spreadsheet_text)
    table.to_csv(path, index=False, float_format="%.10g")
