"""The monitor's end of a real port: a pseudo-terminal, or a socket on loopback."""

import contextlib
import os
import select
import socket
import tempfile
import time
from pathlib import Path

_DRAIN_S = 5.0
_SETTLE_S = 0.1
"""A program that opens a port may first throw away what waits in it."""


class SocketLine:
    """A line on a loopback socket, whose port is `name`. Sending waits for a listener."""

    def __init__(self) -> None:
        self._server = socket.create_server(("127.0.0.1", 0))
        self.name = f"socket://127.0.0.1:{self._server.getsockname()[1]}"
        self._client: socket.socket | None = None

    def send(self, data: bytes) -> None:
        if self._client is None:
            self._client, _ = self._server.accept()
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            time.sleep(_SETTLE_S)
        try:
            self._client.sendall(data)
        except ConnectionError:
            self.unplug()

    def unplug(self) -> None:
        """What was sent arrives first. The next `send` plugs the line in again."""
        if self._client is not None:
            with self._client as client, contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_WR)
                client.settimeout(_DRAIN_S)
                while client.recv(1024):
                    pass
            self._client = None

    def close(self) -> None:
        self._server.close()
        self.unplug()


class PtyLine:
    """A line on a pseudo-terminal. `name` is a link that outlasts an unplug, as udev's do."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="yieldstream-")
        self.name = str(Path(self._folder.name, "monitor"))
        self._master: int | None = None
        self._plug()

    def send(self, data: bytes) -> None:
        master = self._plug() if self._master is None else self._master
        if not _is_open(master):
            while not _is_open(master):
                time.sleep(_SETTLE_S / 10)
            time.sleep(_SETTLE_S)
        while data:
            data = data[os.write(master, data) :]

    def unplug(self) -> None:
        if self._master is None:
            return
        # Closing a pseudo-terminal throws away what its reader has not yet taken.
        slave = os.open(self.name, os.O_RDONLY | os.O_NOCTTY)
        give_up_s = time.monotonic() + _DRAIN_S
        while select.select([slave], [], [], _SETTLE_S)[0] and time.monotonic() < give_up_s:
            time.sleep(_SETTLE_S / 10)
        os.close(slave)
        Path(self.name).unlink()
        os.close(self._master)
        self._master = None

    def close(self) -> None:
        self.unplug()
        self._folder.cleanup()

    def _plug(self) -> int:
        import tty  # not on Windows

        self._master, slave = os.openpty()
        tty.setraw(slave)
        Path(self.name).symlink_to(os.ttyname(slave))
        os.close(slave)
        return self._master


class UdpLine:
    """Sends each piece of data as one packet to a free port on loopback, never as a broadcast."""

    def __init__(self) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            self._address = probe.getsockname()
        self.name = f"udp://127.0.0.1:{self._address[1]}"
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)

    def send(self, data: bytes) -> None:
        self._socket.sendto(data, self._address)

    def unplug(self) -> None:
        """There is no connection to break."""

    def close(self) -> None:
        self._socket.close()


def _is_open(master: int) -> bool:
    poller = select.poll()
    poller.register(master, select.POLLHUP)
    return not poller.poll(0)


Line = SocketLine | PtyLine | UdpLine


def open_line(as_socket: bool = False) -> Line:
    return SocketLine() if as_socket or os.name != "posix" else PtyLine()
