"""Options that take one of a few words."""

from collections.abc import Collection

from ...stream.errors import SettingsError


def one_of(known: Collection[str], given: str, what: str) -> str:
    """Return `given` in lower case, or raise if it is not one of the `known` words."""
    if given.lower() not in known:
        raise SettingsError(f"unknown {what} {given!r}: choose from {', '.join(known)}")
    return given.lower()
