"""What the two sides of a copy agree on."""

import base64
import hashlib
import re
from typing import NamedTuple

from ..format import Settings

FILES_PATH = "/journal/files"
"""This address gives the list of files. `FILES_PATH/KEY/ID?from=N` gives a chunk of one."""
CHUNK_BYTES = 256 << 10
"""A chunk holds several of the largest frames, and is little to lose when a link is cut."""
DIGEST_HEADER = "Content-Digest"
PEERS_FOLDER = "peers"
"""The folder inside a box's journal that holds its copies of other journals."""
JOURNAL_KEY = re.compile(r"[a-z0-9-]{1,40}-[0-9a-f]{16}")
FILE_ID = re.compile(r"[0-9a-f]{24}")


class OfferedFile(NamedTuple):
    journal: str
    """The journal's key."""
    id: str
    length: int
    """The number of bytes that are safely on the box's disk."""


def journal_key(settings: Settings) -> str:
    """Names one journal of one box, alike on every computer. It serves as a folder's name.

    The box counts too, since boxes that were set up from one card image may share a journal's id.
    """
    box = re.sub(r"[^a-z0-9]+", "-", (settings.box or "").lower())[:40].strip("-") or "box"
    return f"{box}-{hex_digest(repr((settings.journal, settings.box)).encode())[:16]}"


def hex_digest(data: bytes) -> str:
    """Hashes bytes into the form of a file's id."""
    return hashlib.sha256(data).hexdigest()[:24]


def content_digest(body: bytes) -> str:
    return f"sha-256=:{base64.b64encode(hashlib.sha256(body).digest()).decode()}:"
