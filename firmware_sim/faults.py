"""What goes wrong between a monitor and the box."""

import random
from dataclasses import dataclass

from ..stream.errors import SettingsError


@dataclass(frozen=True)
class Faults:
    """Each is the chance, per record sent, that it happens."""

    flip: float = 0.0
    """One bit is flipped."""
    drop: float = 0.0
    """A few bytes go missing."""
    noise: float = 0.0
    """Random bytes come between two records."""
    restart: float = 0.0
    """The monitor dies within a record, and boots again."""
    silence: float = 0.0
    """Nothing comes for a while."""
    unplug: float = 0.0
    """The port vanishes, and comes back."""

    def __post_init__(self) -> None:
        for name, chance in vars(self).items():
            if not 0 <= chance <= 1:
                raise SettingsError(f"the chance of the fault {name} must be from 0 to 1")

    def damage(self, message: bytes, rng: random.Random) -> bytes:
        data = bytearray(message)
        if rng.random() < self.flip:
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        if rng.random() < self.drop:
            start = rng.randrange(len(data))
            del data[start : start + rng.randint(1, 8)]
        if rng.random() < self.noise:
            data[:0] = rng.randbytes(rng.randint(1, 200))
        return bytes(data)
