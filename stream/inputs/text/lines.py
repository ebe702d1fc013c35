"""Cuts bytes that come in any chunks into whole lines, in a bounded buffer."""

import codecs

from ...errors import LimitError

MAX_FILE_LINE_BYTES = 1 << 20
_HEAD_BYTES = 1 << 16
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
"""The encodings that are tried. The first in which a text makes sense is taken."""


def encoding_of(head: bytes) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")


def cut_whole_lines(data: bytes) -> tuple[bytes, bytes]:
    """Return the whole lines and the rest. A line ends at CR, LF or both."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    return data[:end], data[end:]


class FileLines:
    """Gives a file's bytes as blocks of whole lines."""

    def __init__(self) -> None:
        self.encoding = ""
        """The blocks' encoding, which is told from the first bytes that are not ASCII."""
        self._wide: codecs.IncrementalDecoder | None = None
        self._rest = b""

    def feed(self, data: bytes, final: bool = False) -> bytes:
        if not self.encoding:
            self._rest += data
            if len(self._rest) < _HEAD_BYTES and not final:
                return b""
            self._find_encoding(self._rest[:_HEAD_BYTES])
            data, self._rest = self._rest.removeprefix(codecs.BOM_UTF8), b""
        if self._wide:
            data = self._wide.decode(data, final).encode()
        data = self._rest + data
        block, self._rest = (data, b"") if final else cut_whole_lines(data)
        refuse_long(self._rest)
        if self.encoding == "ascii" and not block.isascii():
            line = next(line for line in block.splitlines() if not line.isascii())
            self.encoding = encoding_of(b" " + line)  # Past the start, no bytes are a BOM.
        return block

    def _find_encoding(self, head: bytes) -> None:
        whole_lines = head[: head.rfind(b"\n") + 1] if b"\n\0" not in head else head
        self.encoding = "ascii" if head.isascii() else encoding_of(whole_lines or head)
        if self.encoding.startswith(("utf_16", "utf_32")):
            self._wide = codecs.getincrementaldecoder(self.encoding)("replace")
            self.encoding = "utf_8"


def refuse_long(line: bytes) -> None:
    if len(line) > MAX_FILE_LINE_BYTES:
        limit = f"the limit of {MAX_FILE_LINE_BYTES:,} bytes"
        raise LimitError(f"it has a line past {limit}: it is binary or damaged, or no table")
