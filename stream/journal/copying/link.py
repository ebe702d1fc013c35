"""Asks another box for its files over HTTP. Every answer is bounded in size and time."""

import json
import socket
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote, urlsplit

from ...errors import InputError, SettingsError
from .protocol import (
    CHUNK_BYTES,
    DIGEST_HEADER,
    FILE_ID,
    FILES_PATH,
    JOURNAL_KEY,
    OfferedFile,
    content_digest,
)

SILENCE_S = 4.0
"""A link that is silent for this long is taken for cut."""
ANSWER_S = 60.0
_MAX_LIST_BYTES = 8 << 20
"""A list of this size names 70,000 files, or 140 GB of journals."""
_MAX_JOURNALS = 1000
_MAX_FILE_BYTES = 1 << 32


class LinkError(InputError):
    """A box is out of reach, or its answer cannot be used."""


class Link:
    """A connection to one box. It follows no redirect and uses no proxy."""

    def __init__(self, url: str, patience_s: float = SILENCE_S) -> None:
        """Once connected, it waits `patience_s` for each part of an answer."""
        self._patience_s = patience_s
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            port, host = parts.port or 80, parts.hostname or ""
            if parts.scheme != "http" or not host.encode("idna") or "@" in parts.netloc:
                raise ValueError
            HTTPConnection(host, port)
        except (ValueError, HTTPException):
            raise SettingsError(
                f"{url!r} is not the address of a cab page, such as http://10.42.0.1:8080"
            ) from None
        self._address, self._path = (host, port), quote(parts.path.rstrip("/"))
        self.url = f"http://{parts.netloc}{self._path}"
        self._socket: socket.socket | None = None

    def files(self) -> list[OfferedFile]:
        body = self._get(FILES_PATH, _MAX_LIST_BYTES)
        try:
            files = [_offered(entry) for entry in json.loads(body or b"")["files"]]
        except (ValueError, TypeError, KeyError, RecursionError):
            files = None
        if files is None or len({file.journal for file in files}) > _MAX_JOURNALS:
            raise LinkError("it gives no list of journal files: is it the cab page of a box?")
        return files

    def read(self, file: OfferedFile, start: int) -> bytes | None:
        """Fetches a chunk of a file, or `None` if the box no longer has it."""
        return self._get(f"{FILES_PATH}/{file.journal}/{file.id}?from={start}", CHUNK_BYTES)

    def cut(self) -> None:
        """Ends the request that another thread is waiting on."""
        with suppress(OSError):
            if open_socket := self._socket:
                open_socket.shutdown(socket.SHUT_RDWR)

    def _get(self, path: str, max_bytes: int) -> bytes | None:
        # A socket's timeout alone would let an answer trickle in for ever.
        deadline = threading.Timer(ANSWER_S, self.cut)
        deadline.daemon = True
        deadline.start()
        try:
            with closing(HTTPConnection(*self._address, timeout=SILENCE_S)) as connection:
                connection.request("GET", self._path + path)
                self._socket = connection.sock
                connection.sock.settimeout(self._patience_s)
                with connection.getresponse() as response:
                    if response.status == HTTPStatus.NOT_FOUND:
                        return None
                    if response.status != HTTPStatus.OK:
                        raise LinkError(_refusal(response.status))
                    body, digest = response.read(max_bytes), response.getheader(DIGEST_HEADER)
        except OSError as error:
            raise LinkError(f"no contact ({(error.strerror or 'no answer').lower()})") from None
        except (HTTPException, ValueError):
            raise LinkError("its answer is cut short, or is not HTTP") from None
        finally:
            deadline.cancel()
        if digest is None:
            raise LinkError("its answer has no checksum: is it the cab page of a box?")
        if digest != content_digest(body):
            raise LinkError("its answer is cut short or damaged")
        return body


def _offered(entry: Any) -> OfferedFile:
    """Checks a listed file. Its key and id become a path, so only their exact form is taken."""
    file = OfferedFile(entry["journal"], entry["id"], entry["length"])
    is_named = JOURNAL_KEY.fullmatch(file.journal) and FILE_ID.fullmatch(file.id)
    if not (is_named and type(file.length) is int and 0 <= file.length < _MAX_FILE_BYTES):
        raise ValueError
    return file


def _refusal(status: int) -> str:
    if status == HTTPStatus.FORBIDDEN:
        return "it does not answer under this name: give its IP address"
    return f"it answers with HTTP status {status}"
