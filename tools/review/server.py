"""Serves the review page on loopback, to the browser that was given its address and no other."""

import json
import logging
import secrets
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...stream.errors import OutputError, SettingsError, YieldstreamError
from .requests import Review

MAX_REQUEST_BYTES = 80_000_000
"""Four bytes for each selected record of the largest field that can be read."""
_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html; charset=utf-8", ".css": "text/css", ".js": "text/javascript"}
# Bokeh styles its elements inline, and its icons are data URIs.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


def review(maps: Path | str, *, port: int = 0, browser: bool = True) -> None:
    """Serve the review page for a folder of maps until Ctrl-C."""
    with serving(maps, port=port) as url, suppress(KeyboardInterrupt):
        print(f"Review at {url}\nPress Ctrl-C here to stop. Unsaved edits are kept.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        # A wait with no end is deaf to Ctrl-C on Windows.
        while not threading.Event().wait(1):
            pass


@contextmanager
def serving(maps: Path | str, *, port: int = 0) -> Iterator[str]:
    """Serve in the background, and give the page's address, which holds its secret token."""
    if not 0 <= port <= 0xFFFF:
        raise SettingsError(f"the port must be 0 to 65535, not {port}")
    work, files = Review(Path(maps)), _files()
    try:
        server = _Server(port, work, files)
    except OSError as error:
        raise OutputError(f"cannot serve the review at port {port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            # A browser never sends the part after # to any server, nor as a referrer.
            yield f"http://127.0.0.1:{server.server_port}/#{server.token}"
        finally:
            server.shutdown()
            work.close()


def _files() -> dict[str, Path]:
    """Return all that is served from disk, by its path in a request."""
    bokeh = find_spec("bokeh")
    if bokeh is None or bokeh.origin is None:
        raise SettingsError('review needs Bokeh: pip install ".[review]", or pip install bokeh')
    scripts = Path(bokeh.origin).parent / "server" / "static" / "js"
    files = [*_PAGE.glob("*.*"), scripts / "bokeh.min.js", scripts / "bokeh-api.min.js"]
    return {f"/{path.name}": path for path in files} | {"/": _PAGE / "page.html"}


class _Server(ThreadingHTTPServer):
    def __init__(self, port: int, work: Review, files: dict[str, Path]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.work, self.files, self.token = work, files, secrets.token_urlsafe(24)

    def handle_error(self, request: Any, client_address: Any) -> None:
        logging.getLogger(__name__).debug("a request was broken off", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    timeout = 30
    server: Any

    def do_GET(self) -> None:
        path = self.server.files.get(self.path)
        if not self._is_our_host():
            self._refuse(HTTPStatus.FORBIDDEN, "this page is served under 127.0.0.1 only")
        elif path is None:
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such page")
        else:
            self._send(HTTPStatus.OK, path.read_bytes(), _TYPES[path.suffix])

    def do_POST(self) -> None:
        """All that reads or changes the maps comes this way."""
        token, length = self.headers.get("X-Token", ""), self.headers.get("Content-Length", "")
        from_our_page = self.headers.get("Origin") == f"http://{self.headers.get('Host')}"
        has_token = secrets.compare_digest(token.encode(), self.server.token.encode())
        if not (self._is_our_host() and from_our_page and has_token):
            self._refuse(HTTPStatus.FORBIDDEN, "open the address that `yieldstream review` printed")
        elif not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the request is too large")
        else:
            self._answer(self.rfile.read(int(length)))

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal is kept for the page's address and for warnings."""

    def _is_our_host(self) -> bool:
        """Check the Host, since another site could point its own name at loopback."""
        host = self.headers.get("Host", "")
        return host.partition(":")[0] in ("127.0.0.1", "localhost")

    def _answer(self, body: bytes) -> None:
        try:
            answer = self.server.work.answer(self.path, body)
        except (YieldstreamError, OSError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except Exception as error:
            logging.getLogger(__name__).debug("a request failed", exc_info=True)
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"a fault stopped it: {error!r}")
        else:
            self._send(HTTPStatus.OK, answer, "application/octet-stream")

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, json.dumps({"error": message}).encode(), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)
