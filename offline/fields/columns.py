"""A harvest table's texts as plain arrays, whether or not the source had them."""

import numpy as np
import pandas as pd

from ...stream.arrays import Indices


def texts(records: pd.DataFrame, column: str) -> tuple[list[str], Indices]:
    """A text column's values, the first being empty, and each record's place among them."""
    if column not in records:
        return [""], np.zeros(len(records), dtype=np.intp)
    values = records[column].array
    values = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
    return ["", *map(str, values.categories)], values.codes.astype(np.intp) + 1


def files(records: pd.DataFrame) -> tuple[list[str], Indices]:
    """The names of the files, the first being empty, and each record's place among them.

    A record that was replayed into a journal counts under the replayed file. So a journal and
    its files are sorted alike.
    """
    sources, source = texts(records, "source")
    if "log" not in records:
        return sources, source
    logs, log = texts(records, "log")
    return sources + logs, np.where(log > 0, log + len(sources), source)
