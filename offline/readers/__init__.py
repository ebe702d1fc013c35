"""Reads any yield file, zip, folder or journal into a harvest table. See docs/formats.md."""

from .reading import iter_records, read, read_batches
from .sources import Source, find_sources

__all__ = ["Source", "find_sources", "iter_records", "read", "read_batches"]
