"""What the tests and benchmarks of the seat and of copying share. Every server is on loopback."""

import json
import socket
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from yieldstream.firmware_sim.monitor import Monitor
from yieldstream.firmware_sim.ports import SocketLine
from yieldstream.stream import Seat, Status, Wiring, listen
from yieldstream.stream.journal import Settings
from yieldstream.stream.journal.writer import JournalWriter
from yieldstream.tools.cab.pin import PinGuard
from yieldstream.tools.cab.server import serve_cab

from tests.stream_kit import wait_for

PIN = "pin-7319"


def write_journal(folder, records, box="box-a", claims=()):
    """One run of a box, without its maps."""
    with JournalWriter(folder, Settings(box=box)) as writer:
        for record in records:
            writer.add(record)
            if writer.next_number % 100 == 0:
                writer.commit()
        for claim in claims:
            writer.state(claim)


def offered(journal):
    """A cab server for a journal's folder, as a context that gives its URL."""
    status = Status()
    status.journal = journal
    return serve_cab("0", status)


def request(url, path, values=None, pin=PIN, headers=None):
    """POSTs the values, or GETs if there are none. Returns the HTTP status and the answer."""
    body = values if values is None or isinstance(values, bytes) else json.dumps(values)
    headers = ({"Authorization": f"Bearer {pin}"} if pin else {}) | (headers or {})
    with closing(HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=30)) as client:
        client.request("GET" if body is None else "POST", path, body, headers)
        response = client.getresponse()
        answer = response.read()
    is_json = response.getheader("Content-Type") == "application/json"
    return response.status, json.loads(answer) if is_json else answer


class Cab:
    """`listen` in a thread, with its page and a monitor on its port."""

    def __init__(self, journal, pin=PIN, **options):
        self.status, self.seat, self._stop = Status(), Seat(), threading.Event()
        self._line, self._monitor, self._stack = SocketLine(), Monitor("frames"), ExitStack()
        self._guard, self._sent = pin and PinGuard(pin), 0
        options |= {"status": self.status, "seat": self.seat, "stop": self._stop}
        options["wiring"] = Wiring("frames")
        arguments = self._line.name, journal
        self._thread = threading.Thread(target=listen, args=arguments, kwargs=options)

    def __enter__(self):
        self._thread.start()
        self._stack.callback(self._line.close)
        self.url = self._stack.enter_context(serve_cab("0", self.status, self.seat, self._guard))
        self._stack.callback(self._thread.join)
        self._stack.callback(self._stop.set)
        wait_for(self.seat.snapshot)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def cut(self, records):
        """Returns once they are journaled."""
        records = list(records)
        self._monitor.play(records, self._line)
        self._sent += len(records)
        wait_for(lambda: self.status.snapshot()["counts"].get("records") == self._sent)

    def post(self, path, **values):
        code, answer = request(self.url, path, values)
        assert code == 200, answer
        return answer

    def field_when(self, condition):
        """The field under way, once it has a map and meets the condition."""
        return wait_for(
            lambda: (
                (field := self.status.snapshot()["field"])["area_ha"] and condition(field) and field
            )
        )


@contextmanager
def answering(answer):
    """A server that sends whatever `answer(request_bytes, connection)` returns. Gives its URL."""

    class Handler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                self.request.sendall(answer(self.request.recv(1 << 16), self.request) or b"")

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def link_to(url, change):
    """A link to a box's page, on which `change` alters each answer's bytes. `url` is a callable."""

    def answer(asked, _):
        with socket.create_connection(("127.0.0.1", urlsplit(url()).port), 10) as box:
            box.sendall(asked)
            return change(b"".join(iter(lambda: box.recv(1 << 16), b"")))

    return answering(answer)
