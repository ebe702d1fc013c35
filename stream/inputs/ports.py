"""Ports that wait for their device, and come back after it is unplugged."""

import contextlib
import io
import select
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import serial

from ..errors import SettingsError

WAIT_S = 0.1
"""The longest that a read waits, and so how soon a request to stop is seen."""
_RETRY_S = 0.25
_POLL_S = 0.002
_CHUNK_BYTES = 1 << 14
_DEAD_LINK_S = 60.0


class Port(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.trouble: str | None = None
        """Why the port will not open, or gives nothing."""
        self._device: Any = None
        self._retry_at_s = 0.0

    def read(self) -> bytes | None:
        """Return the bytes that have come, if any, or `None` if the line has just broken."""
        if self._device is None and time.monotonic() < self._retry_at_s:
            time.sleep(WAIT_S / 2)
            return b""
        try:
            if self._device is None:
                self._device, self.trouble = self._open(), None
            return self._read()
        except Exception as error:  # drivers raise OSError, termios.error, CanError and more
            was_open = self._device is not None
            self.trouble = None if was_open else f"{self.name}: {_cause(error)}"
            self._retry_at_s = time.monotonic() + _RETRY_S
            self.close()
            return None if was_open else b""

    def close(self) -> None:
        if self._device is not None:
            with contextlib.suppress(Exception):  # a device that is gone cannot be told
                self._close()
            self._device = None

    @abstractmethod
    def _open(self) -> Any: ...

    @abstractmethod
    def _read(self) -> bytes: ...

    @abstractmethod
    def _close(self) -> None: ...


def _cause(error: BaseException) -> str:
    """Return the message of the innermost error, without what the libraries wrap around it."""
    while error.__context__:
        error = error.__context__
    return getattr(error, "strerror", None) or str(error)


class SerialPort(Port):
    """Reads a serial device or a pyserial URL."""

    def __init__(self, name: str, baud: int) -> None:
        super().__init__(name)
        if Path(name).is_file() or Path(name).is_dir():
            raise SettingsError(f"{name} is not a port: give a log file to `replay`")
        try:
            self._serial: Any = serial.serial_for_url(
                name, baud, timeout=0, exclusive=True, do_not_open=True
            )
        except (ValueError, OSError) as error:
            raise SettingsError(f"cannot use the port {name}: {error}") from None
        # Opening would throw away what has come already, which may be the only header line.
        self._serial.reset_input_buffer = self._serial._reset_input_buffer = lambda: None
        self._heard_s = 0.0

    def _open(self) -> Any:
        self._serial.close()  # An earlier attempt may have failed half way.
        self._serial.open()
        self._heard_s = time.monotonic()
        return self._serial

    def _read(self) -> bytes:
        try:
            select.select([self._device.fileno()], [], [], WAIT_S)
        except io.UnsupportedOperation:  # Windows' ports and some URLs have nothing to wait on
            time.sleep(_POLL_S)
        data = self._device.read(_CHUNK_BYTES)
        if data:
            self._heard_s = time.monotonic()
        elif "://" in self.name and time.monotonic() - self._heard_s > _DEAD_LINK_S:
            # A serial server that lost its power never closes the connection.
            raise TimeoutError("the connection is silent")
        return data

    def _close(self) -> None:
        self._device.close()
