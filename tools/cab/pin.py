"""Checks the PIN, and slows down whoever guesses at it."""

import hashlib
import hmac
import math
import re
import threading
import time
from dataclasses import dataclass

from ...stream.errors import SettingsError

FIRST_DELAY_S, LONGEST_DELAY_S = 0.125, 30.0
"""Each wrong guess doubles the time until the next is looked at."""
HELD_S = 4.0
"""A guess that comes this much too soon waits for its turn. One that comes sooner is refused."""
_FORGOTTEN_S = 900.0


class TooSoonError(Exception):
    def __init__(self, wait_s: float) -> None:
        self.wait_s = math.ceil(wait_s)
        super().__init__(f"too many wrong PINs: try again in {self.wait_s} s")


@dataclass
class _Penalty:
    delay_s: float = 0.0
    until_s: float = -math.inf


class PinGuard:
    """Checks guesses at the PIN, no faster than the wrong ones so far allow.

    All strangers share one delay, so a new address buys no guess. An address that has given the
    right PIN has a delay of its own, so strangers cannot keep the driver out.
    """

    def __init__(self, pin: str) -> None:
        if not re.fullmatch(r"[!-~]{4,64}", pin):
            raise SettingsError("the PIN must be 4 to 64 digits, ASCII letters or signs")
        self._digest = _digest(pin)
        self._lock = threading.Lock()
        self._strangers = _Penalty()
        self._known: dict[str, _Penalty] = {}

    def accepts(self, guess: str, address: str) -> bool:
        wait_s = self._known.get(address, self._strangers).until_s - time.monotonic()
        if 0 < wait_s <= HELD_S:
            time.sleep(wait_s + 0.02)  # Some clocks tick that coarsely.
        with self._lock:
            penalty, now_s = self._known.get(address, self._strangers), time.monotonic()
            if now_s < penalty.until_s:
                raise TooSoonError(penalty.until_s - now_s)
            if hmac.compare_digest(_digest(guess), self._digest):
                self._known[address] = _Penalty()
                return True
            earlier_s = penalty.delay_s if now_s < penalty.until_s + _FORGOTTEN_S else 0
            penalty.delay_s = min(max(2 * earlier_s, FIRST_DELAY_S), LONGEST_DELAY_S)
            penalty.until_s = now_s + penalty.delay_s
            return False


def _digest(text: str) -> bytes:
    """Hashes a PIN, so that the time of a comparison does not give away its length."""
    return hashlib.sha256(text.encode()).digest()
