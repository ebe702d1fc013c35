"""Decodes delimited text, from a file or a serial line, with nothing heavier than numpy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import InputError
from .files import TextDecoder as TextDecoder

TEXT_SUFFIXES = (".csv", ".txt", ".tsv", ".tab", ".dat", ".xyz", ".asc")


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a source's name before whatever goes wrong in reading it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name}: {(error.strerror or str(error)).lower()}") from None


def chunks(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(size), b"")
