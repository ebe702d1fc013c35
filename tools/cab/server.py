"""Serves the cab page and the journal's files. Only a request with the PIN changes anything."""

import json
import math
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from ...stream.errors import OutputError, SettingsError, YieldstreamError
from ...stream.folders import slug
from ...stream.journal.copying.offer import JournalOffer
from ...stream.journal.copying.protocol import DIGEST_HEADER, FILES_PATH, content_digest
from ...stream.live.fields.geotiff import field_geotiff
from ...stream.live.seat import Seat
from ...stream.live.status import Status
from .changes import CHANGES, make_change
from .downloads import map_picture, write_journal_zip, write_maps_zip
from .pin import PinGuard, TooSoonError

_FILES = {
    "/": ("page.html", "text/html; charset=utf-8"),
    "/page.css": ("page.css", "text/css"),
    **{
        f"/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("page", "map", "seat", "shared")
    },
}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_MAX_BODY_BYTES = 4096
_MAX_DISCARDED_BYTES = 4 << 20
_MAX_CLIENTS, _MAX_ZIPS = 32, 2
_LAST_POLL_S = 2.5
"""A page that has not asked for this long is closed: an open one asks every second."""
_RETRY_S = 1.0
_IP_FREEBIND = 15


@contextmanager
def serve_cab(
    address: str, status: Status, seat: Seat | None = None, guard: PinGuard | None = None
) -> Iterator[str]:
    """Serves at `PORT` on loopback, or at `HOST:PORT`, and gives the page's URL.

    The page is read-only unless it has both a `seat` and a `guard`.
    """
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 0xFFFF:
        raise SettingsError(f"--http takes PORT or HOST:PORT, not {address!r}")
    try:
        server = _Server(host.strip("[]") or "127.0.0.1", int(port), status, seat, guard)
    except OSError as error:
        raise OutputError(f"cannot serve the cab page at {address}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{host or '127.0.0.1'}:{server.server_address[1]}/"
            # A page that is open gets the final map and totals before the server goes.
            if time.monotonic() - server.polled_at_s < _LAST_POLL_S:
                time.sleep(_LAST_POLL_S)
        finally:
            server.shutdown()


@contextmanager
def serve_cab_when_free(
    address: str,
    status: Status,
    seat: Seat | None,
    guard: PinGuard | None,
    announce: Callable[[str], None],
) -> Iterator[None]:
    """Serves the page without making `listen` wait. Until it is served, an alert says why not."""
    done = threading.Event()

    def keep_trying() -> None:
        while not done.is_set():
            try:
                with serve_cab(address, status, seat, guard) as url:
                    status.alert("page", None)
                    announce(url)
                    done.wait()
            except YieldstreamError as error:
                status.alert("page", f"No cab page: {error}.")
                done.wait(_RETRY_S)

    thread = threading.Thread(target=keep_trying, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class _Server(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = _MAX_CLIENTS

    def __init__(
        self, host: str, port: int, status: Status, seat: Seat | None, guard: PinGuard | None
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.status, self.polled_at_s = status, -math.inf
        self.seat, self.guard = seat, guard
        self.offer_of = cache(JournalOffer)
        own_name = socket.gethostname().lower()
        self.names = {"localhost", "127.0.0.1", "::1", host.lower(), own_name, f"{own_name}.local"}
        self.zipping = threading.Semaphore(_MAX_ZIPS)
        self._clients: dict[socket.socket, bool] = {}
        """The open connections, oldest first, and whether each is taking a zip."""
        self._clients_lock = threading.Lock()

    def server_bind(self) -> None:
        if sys.platform == "linux":
            # The box's Wi-Fi may get its address late or never, and the journal must not wait.
            self.socket.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
        super().server_bind()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Admits every client. If there are too many, the oldest connection is closed as idle."""
        with self._clients_lock:
            if len(self._clients) >= _MAX_CLIENTS:
                oldest = next(client for client, is_busy in self._clients.items() if not is_busy)
                del self._clients[oldest]
                with suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)
            self._clients[request] = False
        return True

    def keep(self, client: socket.socket) -> None:
        with self._clients_lock:
            self._clients[client] = True

    def shutdown_request(self, request: Any) -> None:
        with self._clients_lock:
            self._clients.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Logs nothing: phones and peers go out of range all the time."""


class _Handler(BaseHTTPRequestHandler):
    timeout = 10
    server: _Server  # pyright: ignore[reportIncompatibleVariableOverride]

    def do_GET(self) -> None:
        url, status = urlsplit(self.path), self.server.status
        if not self._is_for_this_box():
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open the page by the box's IP address")
        elif url.path == "/status.json":
            self.server.polled_at_s = time.monotonic()
            seat = self.server.seat and self.server.seat.snapshot()
            can_change = bool(seat and self.server.guard)
            self._send_json(status.snapshot() | {"seat": seat, "can_change": can_change})
        elif url.path.startswith(FILES_PATH):
            self._send_journal_files(url.path, dict(parse_qsl(url.query)))
        elif url.path in ("/map.json", "/map.tif"):
            self._send_map(url.path, dict(parse_qsl(url.query)))
        elif url.path == "/maps.zip":
            self._send_zip("maps.zip", partial(write_maps_zip, status))
        elif url.path == "/journal.zip" and status.journal:
            self._send_zip("journal.zip", partial(write_journal_zip, status.journal))
        elif url.path in _FILES:
            name, kind = _FILES[url.path]
            self._send(kind, files(__package__ or "").joinpath(name).read_bytes())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        path, seat, guard = urlsplit(self.path).path, self.server.seat, self.server.guard
        body = self._read_body()
        if not (self._is_for_this_box() and self._is_from_own_page()):
            self._refuse(HTTPStatus.FORBIDDEN, "changes are taken only from the box's own page")
        elif path not in CHANGES:
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such address")
        elif not (seat and guard):
            self._refuse(HTTPStatus.FORBIDDEN, "the page is read-only: start listen with --pin")
        elif body is None:
            too_large = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            self._refuse(too_large, f"a request needs a length, of {_MAX_BODY_BYTES} bytes at most")
        elif self._has_pin(guard):
            try:
                make_change(path, body, seat, self.server.status)
            except SettingsError as error:
                self._refuse(HTTPStatus.BAD_REQUEST, str(error))
            except OutputError as error:
                self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
            else:
                self._send_json(seat.snapshot())

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing: requests come every second, and would bury the alerts."""

    def _is_for_this_box(self) -> bool:
        """Checks the Host header, so that no other site can point its name at the box."""
        try:
            host = urlsplit(f"//{self.headers.get('Host', 'localhost')}").hostname
        except ValueError:
            return False
        reached_at = self.connection.getsockname()[0].removeprefix("::ffff:")
        return host in self.server.names or host == reached_at

    def _is_from_own_page(self) -> bool:
        """Checks the Origin header, which browsers send and other programs do not."""
        own = f"http://{self.headers.get('Host', '')}"
        return self.headers.get("Origin", own).lower() == own.lower()

    def _has_pin(self, guard: PinGuard) -> bool:
        """Checks the PIN, and sends the refusal if it is wrong."""
        scheme, _, guess = self.headers.get("Authorization", "").partition(" ")
        try:
            if scheme.lower() == "bearer" and guard.accepts(guess.strip(), self.client_address[0]):
                return True
            self._refuse(HTTPStatus.UNAUTHORIZED, "wrong PIN", {"WWW-Authenticate": "Bearer"})
        except TooSoonError as error:
            self._refuse(HTTPStatus.TOO_MANY_REQUESTS, str(error), {"Retry-After": error.wait_s})
        return False

    def _read_body(self) -> bytes | None:
        """Reads the request's body. One that is too long or of unknown length gives `None`."""
        told = self.headers.get("Content-Length", "0")
        if not (told.isdecimal() and len(told) < 20) or "Transfer-Encoding" in self.headers:
            return None
        if int(told) <= _MAX_BODY_BYTES:
            return self.rfile.read(int(told))
        # Closing on unread bytes would reset the connection before the refusal is read.
        if int(told) <= _MAX_DISCARDED_BYTES:
            for at in range(0, int(told), _MAX_BODY_BYTES):
                self.rfile.read(min(_MAX_BODY_BYTES, int(told) - at))
        return None

    def _send_journal_files(self, path: str, query: dict[str, str]) -> None:
        if not (journal := self.server.status.journal):
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain="The box is starting")
        offer, start = self.server.offer_of(journal), query.get("from", "0")
        match path.removeprefix(FILES_PATH).split("/"):
            case [""]:
                files = [file._asdict() for file in offer.files()]
                kind, body = "application/json", json.dumps({"files": files}).encode()
            case ["", key, id] if start.isdecimal() and len(start) < 20:
                kind, body = "application/octet-stream", offer.read(key, id, int(start))
            case _:
                kind, body = "", None
        if body is None:
            return self.send_error(HTTPStatus.NOT_FOUND)
        return self._send(kind, body, {DIGEST_HEADER: content_digest(body)})

    def _send_map(self, path: str, query: dict[str, str]) -> None:
        status = self.server.status
        fields = {str(field["id"]): field for field in status.snapshot()["fields"]}
        field = fields.get(query.get("field", ""))
        drawn = field and status.field_map(field["id"])
        try:
            per_unit = float(query.get("kg_ha_per_unit", 1000))
        except ValueError:
            per_unit = math.nan
        if not (field and drawn):
            self.send_error(HTTPStatus.NOT_FOUND)
        elif not 0.1 < per_unit < 1e4:
            self.send_error(HTTPStatus.BAD_REQUEST)
        elif path == "/map.tif":
            self._send(
                "image/tiff", field_geotiff(drawn, field), _saved_as(f"{slug(field['name'])}.tif")
            )
        else:
            self._send_json(map_picture(drawn, per_unit))

    def _send_zip(self, name: str, write: Callable[[Any], None]) -> None:
        if not self.server.zipping.acquire(blocking=False):
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain="Other downloads are running")
            return
        try:
            self.server.keep(self.connection)
            self._send("application/zip", None, _saved_as(name))
            write(self.wfile)
        finally:
            self.server.zipping.release()

    def _refuse(self, code: HTTPStatus, cause: str, headers: dict[str, Any] | None = None) -> None:
        self._send("application/json", json.dumps({"error": cause}).encode(), headers, code)

    def _send_json(self, value: Any) -> None:
        self._send("application/json", json.dumps(value).encode())

    def _send(
        self,
        kind: str,
        body: bytes | None,
        headers: dict[str, Any] | None = None,
        code: HTTPStatus = HTTPStatus.OK,
    ) -> None:
        """Sends an answer. Without a `body`, the caller writes one and then closes."""
        self.send_response(code)
        self.send_header("Content-Type", kind)
        if body is not None:
            self.send_header("Content-Length", str(len(body)))
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", _POLICY)
        self.end_headers()
        self.wfile.write(body or b"")


def _saved_as(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name)}"}
