"""How ISOBUS process data adds up over a machine, on a CAN bus and in an ISOXML log alike.

Each value belongs to a device and to one of its elements: the machine, its header, a section or a
sensor. Values are numbers or arrays, with NaN for "unknown".
"""

import math
from collections.abc import Hashable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .process_data import ADDITIVE, NOMINAL_WIDTHS, SECTION_STATES, WIDTHS

_ON, _NOT_INSTALLED = 1, 3
_WIDEST_HEADER_M = 16.0
"""Two equal widths that add up to more are one header, reported twice."""
_MAX_ELEMENTS = 256
"""The most elements kept for one device and quantity. The standard has no more sections."""


class Channel(NamedTuple):
    device: Hashable
    element: int
    """Element 0 is the device as a whole."""
    quantity: str


Values = Mapping[Channel, Any]


class Devices:
    """Turns the values of devices' elements into values for the whole harvester.

    `parents` maps a device and element to the element above it. A log states that tree; on a bus
    it is inferred from the sizes of the values that `note` has been given.
    """

    def __init__(self, parents: Mapping[tuple[Hashable, int], int] | None = None) -> None:
        self._parents = parents or {}
        self._sizes: dict[str, dict[Hashable, dict[int, float]]] = {}
        self._parts: dict[tuple[str, Hashable], list[Channel]] = {}
        self._full_width_m = math.nan

    def note(self, channel: Channel, value: float) -> bool:
        """Learn a channel's size: a width's largest value, a count of sections, or a usual value.

        Returns False for a channel beyond the limit, which is ignored.
        """
        sizes = self._sizes.setdefault(channel.quantity, {}).setdefault(channel.device, {})
        if channel.element not in sizes and len(sizes) >= _MAX_ELEMENTS:
            return False
        size = sizes.get(channel.element, 0.0)
        if channel.quantity.startswith("section_states"):
            size = max(size, _section_count(int(value)))
        elif channel.quantity in WIDTHS or not size:
            size = max(size, value)
        elif value > 0:
            size += (value - size) / 20
        sizes[channel.element] = size
        if len(sizes) > 1 or not self._parts.get((channel.quantity, channel.device)):
            self._parts[channel.quantity, channel.device] = self._choose_parts(channel, sizes)
        return True

    def size(self, channel: Channel) -> float:
        """Return the size that `note` has learnt, or 0 for a channel that was always 0."""
        return self._sizes[channel.quantity][channel.device][channel.element]

    def reporters(self, quantity: str) -> list[Hashable]:
        return list(self._sizes.get(quantity, ()))

    def parts(self, quantity: str, device: Hashable) -> list[Channel]:
        """Return the channels that make up a quantity, never an element with its parent."""
        return self._parts.get((quantity, device), [])

    def _choose_parts(self, channel: Channel, sizes: dict[int, float]) -> list[Channel]:
        device, _, quantity = channel
        # An element that only ever says 0 has no such sensor.
        elements = sorted([element for element, size in sizes.items() if size] or sizes)
        if len(elements) > 1:
            if elements[0] == 0:
                elements = [0]
            elif any((device, element) in self._parents for element in elements):
                elements = [e for e in elements if not self._ancestors(device, e) & {*elements}]
            elif _first_is_parent(quantity, [sizes[element] for element in elements]):
                elements = elements[:1]
        return [Channel(device, element, quantity) for element in elements]

    def value(self, quantity: str, device: Hashable, values: Values) -> Any:
        """Combine a device's elements. Widths and flows add up, and work states are on if any is.
        The rest is averaged over the elements that have a value above 0, since a section that is
        off reports 0."""
        parts = [values.get(channel, math.nan) for channel in self.parts(quantity, device)]
        if len(parts) < 2:
            return parts[0] if parts else math.nan
        largest = reduce(np.fmax, parts)
        if quantity == "work_state":
            return largest
        total = sum(np.nan_to_num(part) for part in parts) + 0 * largest
        if quantity in ADDITIVE:
            return total
        return total / np.maximum(sum(np.greater(part, 0).astype(int) for part in parts), 1)

    def source(self, quantities: tuple[str, ...], harvester: Hashable) -> Hashable:
        """Return the harvester if it reports one of these, else that with the most."""
        if any(self.size(part) for name in quantities for part in self.parts(name, harvester)):
            return harvester
        sizes = {
            device: sum(map(self.size, self.parts(quantity, device)))
            for quantity in reversed(quantities)
            for device in self.reporters(quantity)
        }
        return max(sizes, key=sizes.__getitem__, default=harvester)

    def any_value(self, quantity: str, harvester: Hashable, values: Values) -> Any:
        """Return the harvester's value, or else another device's, such as a sensor's."""
        if quantity not in self._sizes:
            return math.nan
        return self.value(quantity, self.source((quantity,), harvester), values)

    def header(self, harvester: Hashable, values: Values) -> tuple[Any, Any]:
        """Return the width that is cutting, and the work state (1 is on).

        Section states reduce the width, unless the reported width already allows for them.
        """
        device = self.source(WIDTHS, harvester)
        width_m = self.value("width_m", device, values)
        nominal = next((name for name in NOMINAL_WIDTHS if self.parts(name, device)), None)
        nominal_m = self.value(nominal, device, values) if nominal else math.nan
        stated_by = harvester if self.parts("work_state", harvester) else device
        state = self.value("work_state", stated_by, values)
        share = self._share_on(device, values)
        if share is None:
            return np.where(np.isnan(width_m), nominal_m, width_m), state
        all_on_m = np.fmax.reduce(np.where(share == 1, width_m, np.nan), axis=None)
        self._full_width_m = np.fmax(self._full_width_m, all_on_m)
        full_m = nominal_m if np.isnan(self._full_width_m) else self._full_width_m
        is_full = np.isnan(width_m) | (width_m >= 0.99 * full_m)
        width_m = np.where(is_full, full_m * np.nan_to_num(share, nan=1), width_m)
        return width_m, np.fmin(state, np.ceil(share))

    def _share_on(self, device: Hashable, values: Values) -> Any:
        """Return the share of the header's width whose sections are on; `None` without sections."""
        condensed = self._sizes.keys() & SECTION_STATES.values()
        if not condensed and len(self._sizes.get("work_state", {}).get(device, ())) < 2:
            return None
        widths_m = {
            element: size
            for quantity in reversed(WIDTHS)
            for element, size in self._sizes.get(quantity, {}).get(device, {}).items()
            if element and size
        }
        on = [
            values.get(channel, math.nan) // 4**section % 4
            for channel in sorted(
                Channel(device, element, quantity)
                for quantity in condensed
                for element in self._sizes[quantity].get(device, ())
            )
            for section in range(int(self.size(channel)))
        ]
        above = {parent for element in widths_m for parent in self._ancestors(device, element)}
        sections = sorted(widths_m.keys() - above)
        if not on:
            states = [Channel(device, element, "work_state") for element in sections]
            if len(states) < 2 or not all(state in values for state in states):
                return None
            on = [values[state] for state in states]
        weights = [widths_m[e] for e in sections] if len(sections) == len(on) else [1] * len(on)
        cutting = sum(w * (state == _ON) + 0 * state for w, state in zip(weights, on, strict=True))
        return cutting / sum(weights)

    def _ancestors(self, device: Hashable, element: int) -> set[int]:
        found = {element}
        above = element
        while (above := self._parents.get((device, above), element)) not in found:
            found.add(above)
        return found - {element}


def _first_is_parent(quantity: str, sizes: list[float]) -> bool:
    """Whether the lowest-numbered element stands for the others, judged by their sizes."""
    first, *others = sizes
    if quantity not in ADDITIVE:
        return False
    if len(others) > 1 and math.isclose(first, sum(others), rel_tol=0.1):
        return True
    if quantity not in WIDTHS:
        return False
    # A header is at least twice as wide as its sections; 1.8 allows for unequal ones.
    return first > 1.8 * max(others) or (others == [first] and 2 * first > _WIDEST_HEADER_M)


def _section_count(states: int) -> int:
    """Count the sections among 16 two-bit states. Some senders pad with "off"."""
    each = [states >> 2 * section & 3 for section in range(16)]
    if _NOT_INSTALLED in each:
        return each.index(_NOT_INSTALLED)
    return max((section + 1 for section, state in enumerate(each) if state), default=0)
