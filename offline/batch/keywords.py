"""The keywords of a Python call, sorted into the settings that they belong to."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ...stream.errors import SettingsError


def split_settings(settings: Mapping[str, Any], *kinds: Any) -> list[Any]:
    """Make one instance of each dataclass, from the keywords that are its fields."""
    names = [[field.name for field in dataclasses.fields(kind)] for kind in kinds]
    known = dict.fromkeys(name for own in names for name in own)
    if unknown := [name for name in settings if name not in known]:
        raise SettingsError(f"unknown setting {unknown[0]!r}: choose from {', '.join(known)}")
    return [
        kind(**{name: settings[name] for name in own if name in settings})
        for kind, own in zip(kinds, names, strict=True)
    ]


def as_list(inputs: Any) -> list[Any]:
    """The paths and tables of an argument that takes one or many."""
    return [inputs] if isinstance(inputs, str | os.PathLike | pd.DataFrame) else list(inputs)
