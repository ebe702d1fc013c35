"""Hands freed memory back to the system, between the stages of a large field."""

import pyarrow as pa

_LARGE_RECORDS = 200_000
"""Fields with fewer records are not worth the few milliseconds that a release takes."""


def release_memory(records: int) -> None:
    """Return freed memory, which the C allocator would keep from libraries that are loaded
    later."""
    if records > _LARGE_RECORDS:
        pa.system_memory_pool().release_unused()
