"""A layer: one table of attributes and shapes, whatever file it is in."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

BATCH_ROWS = 20_000


class Features(NamedTuple):
    attributes: dict[str, Any]
    """By name, an Arrow array, a numpy array or a list."""
    shapes: Any
    """Shapely geometries, with `None` where a row has none; or `None` for a plain table."""


class Layer(NamedTuple):
    format: str
    names: list[str]
    crs: str | None
    batches: Callable[[list[str]], Iterator[Features]]
    """Reads the named attributes and the shapes. It can be called once, before the next layer."""
