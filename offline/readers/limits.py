"""How much one input may hold. Each limit is far above a real season's files."""

import zipfile

from ...stream.errors import InputError, LimitError

MAX_RECORDS = 100_000_000
"""The most records in a text file or a journal, which are read in batches."""
MAX_TABLE_RECORDS = 10_000_000
"""The most records in a layer of shapes or a TimeLog."""
MAX_DOCUMENT_BYTES = 256 << 20
"""The most bytes in a GeoJSON feature, a TimeLog's binary file, or a workbook without sheets."""
MAX_XML_BYTES = 64 << 20
MAX_XML_TAGS = 1_000_000
MAX_UNPACKED_BYTES = 16 << 30
MAX_PACKING_RATIO = 200
FREE_UNPACKED_BYTES = 32 << 20
"""Below this size, any packing ratio passes."""
FREE_SHEET_BYTES, SHEET_BYTES_PER_BYTE = 1 << 30, 6
"""A workbook's cells may take the first amount of memory, plus this multiple of its size."""
MAX_FILES = 100_000
MAX_ZIP_DEPTH = 3
MAX_FOLDER_DEPTH = 32
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def refuse_above(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise LimitError(f"it holds {amount:,} {what}, past the limit of {limit:,}")


def check_unpacked(unpacked_bytes: int, packed_bytes: int) -> None:
    refuse_above(unpacked_bytes, MAX_UNPACKED_BYTES, "bytes when unpacked")
    if unpacked_bytes > max(FREE_UNPACKED_BYTES, MAX_PACKING_RATIO * packed_bytes):
        raise LimitError(
            f"it unpacks to {unpacked_bytes:,} bytes, past the limit of {MAX_PACKING_RATIO} times "
            "its own size"
        )


def unpacked_bytes(archive: zipfile.ZipFile) -> int:
    """Return the size that a zip declares. Unpacking stops there, so it cannot lie."""
    refuse_above(len(archive.filelist), MAX_FILES, "files")
    # Other methods unpack in memory with no bound, whatever size they declare.
    if any(member.compress_type not in _METHODS for member in archive.filelist):
        raise InputError("it is packed by an unusual method: unpack it first")
    return sum(member.file_size for member in archive.filelist)
