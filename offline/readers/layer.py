"""A layer: one table of attributes and shapes, whatever file it is in."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

BATCH_ROWS = 20_000


class LayerRows(NamedTuple):
    attributes: dict[str, Any]
    """Each attribute's values, as an Arrow array, a numpy array or a list."""
    shapes: Any
    """Shapely geometries, with `None` where a row has none; or `None` for a plain table."""


class FileLayer(NamedTuple):
    format: str
    names: list[str]
    crs: str | None
    batches: Callable[[list[str]], Iterator[LayerRows]]
    """Reads the named attributes and the shapes. It can be called once, before the next layer."""
