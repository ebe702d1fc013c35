"""Decoders for what comes down a wire. Like the text decoder, they do no I/O and read no clock."""

from collections.abc import Sequence
from typing import Literal, Protocol

from ...record import Record

Wire = Literal["csv", "agleader", "frames", "can", "yieldflo"]


class Decoder(Protocol):
    """Gives records and, in their places among them, the bytes that did not decode."""

    def feed(self, data: bytes) -> Sequence[Record | bytes]: ...

    def flush(self) -> Sequence[Record | bytes]:
        """Return what is left when the input has ended or the line has broken."""
        ...
