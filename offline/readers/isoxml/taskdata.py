"""TASKDATA.XML: the tasks, and the devices whose values their TimeLogs hold."""

from collections.abc import Hashable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from ....stream.arrays import Floats
from ....stream.crops import find_crop, variety_name
from ....stream.errors import InputError, NoYieldError
from ....stream.inputs.columns.cells import label
from ....stream.inputs.columns.table import Texts
from ....stream.inputs.columns.units import find_units
from ....stream.inputs.devices import Channel
from ....stream.inputs.process_data import DDIS, to_value
from .. import limits
from ..safe_xml import parse_xml

_TOTAL_MASS_DDI, _TOTAL_AREA_DDI = 90, 116
_FIRST_PROPRIETARY_DDI = 0xE000


class Allocation(NamedTuple):
    """A variety, and when it was in the machine, by the terminal's clock."""

    variety: str
    start_s: float = -np.inf
    end_s: float = np.inf


class Task(NamedTuple):
    name: str | None
    field: str | None
    crop: str | None
    timelogs: list[str]
    mass_kg: int | None
    """The mass and the area are the monitor's own counters."""
    area_ha: float | None
    varieties: list[Allocation]

    def variety_at(self, terminal_s: Floats) -> Texts:
        """Return the variety that was allocated last before each time, unless that had ended."""
        varieties = sorted(self.varieties, key=lambda each: each.start_s)
        latest = np.searchsorted([each.start_s for each in varieties], terminal_s, "right")
        ends_s = np.array([-np.inf, *(each.end_s for each in varieties)])
        codes = np.where(terminal_s < ends_s[latest] + 1, latest, 0)  # Stamps are whole seconds.
        return Texts(codes, [None, *(each.variety for each in varieties)])


def integer(text: str | None, base: int = 10) -> int | None:
    try:
        return int((text or "")[:12], base)
    except ValueError:
        return None


class TaskData:
    def __init__(self, path: Path) -> None:
        self._files = {file.name.lower(): file for file in path.parent.iterdir()}
        self.root = self.xml(path.name)
        if not self.root.tag.endswith("ISO11783_TaskData"):
            raise NoYieldError("it is XML, but not ISOXML TaskData")
        for name in dict.fromkeys(link.get("A", "") for link in self.root.findall("XFR")):
            if f"{name}.xml".lower() in self._files:
                self.root.extend(self.xml(f"{name}.xml"))
        self._by_id = {element.get("A"): element for element in self.root}
        self._by_id |= {variety.get("A"): variety for variety in self.root.iterfind("CTP/CVT")}
        self.parents: dict[tuple[Hashable, int], int] = {}
        """The element above each element, by device and element number."""
        self.properties: dict[Hashable, dict[Channel, float]] = {}
        """The values that each device's description states once."""
        self.proprietary_speeds: dict[tuple[Hashable, int], float] = {}
        """The m/s per count of the makers' own DDIs that show as speeds, by device and DDI."""
        self._elements: dict[str | None, tuple[Hashable, int]] = {}
        for device in self.root.iterfind("DVC"):
            self._describe(device)

    def file(self, name: str) -> Path:
        """Return a file of this folder, whatever its letter case. No other file can be named."""
        file = self._files.get(name.lower())
        if file is None or not file.is_file():
            raise InputError(f"{name} is missing")
        return file

    def xml(self, name: str) -> Element:
        file = self.file(name)
        limits.refuse_above(file.stat().st_size, limits.MAX_XML_BYTES, f"bytes in {name}")
        return parse_xml(file.read_bytes(), name)

    def tasks(self) -> Iterator[Task]:
        """Yield the tasks. A TimeLog that several tasks name belongs to the first."""
        seen: set[str] = set()
        for task in self.root.iterfind("TSK"):
            links = [link.get("A", "") for link in task.iterfind("TLG")]
            timelogs = {name.lower(): name for name in links if name.lower() not in seen}
            seen.update(timelogs)
            name, area_m2 = label(task.get("B", "")), _total(task, _TOTAL_AREA_DDI)
            yield Task(
                name=name or task.get("A"),
                field=self.attribute(task.get("E"), "C") or name,
                crop=self._crop(task),
                timelogs=list(timelogs.values()),
                mass_kg=_total(task, _TOTAL_MASS_DDI),
                area_ha=area_m2 and area_m2 / 10_000,
                varieties=self._varieties(task),
            )

    def element(self, element_id: str | None) -> tuple[Hashable, int]:
        """Return the device and the element number of a `DET`. Undescribed ones share a device."""
        return self._elements.setdefault(element_id, (None, len(self._elements) + 1))

    def machine(self, device: Hashable) -> str | None:
        """Return the device's name and serial number."""
        if not isinstance(device, str):
            return None
        parts = dict.fromkeys(filter(None, (self.attribute(device, key) for key in "BE")))
        return " ".join(parts) or device

    def attribute(self, element_id: str | None, name: str) -> str | None:
        element = self._by_id.get(element_id) if element_id else None
        return None if element is None else label(element.get(name, ""))

    def _crop(self, task: Element) -> str | None:
        products = (self.attribute(use.get("A"), "B") for use in task.iterfind("PAN"))
        grown = self.attribute(self.attribute(task.get("E"), "G"), "B")
        return grown or next(filter(find_crop, products), None)

    def _varieties(self, task: Element) -> list[Allocation]:
        """Return the products that the task allocates, or else the variety of its field."""
        uses = [
            Allocation(name, *_period_s(use.find("ASP")))
            for use in task.iterfind("PAN")
            if (name := variety_name(self.attribute(use.get("A"), "B")))
        ]
        names = {use.variety for use in uses}
        if len(names) > 1:
            return uses
        grown = self.attribute(self.attribute(task.get("E"), "H"), "B")
        return [Allocation(name) for name in ({grown} if grown else names)]

    def _describe(self, device: Element) -> None:
        name, elements = device.get("A"), device.findall("DET")
        numbers = [integer(element.get("E")) or 0 for element in elements]
        if len(set(numbers)) < len(numbers):
            numbers = list(range(len(elements)))
        by_object = {each.get("B"): number for each, number in zip(elements, numbers, strict=True)}
        owners: dict[str | None, list[int]] = {}
        for element, number in zip(elements, numbers, strict=True):
            self._elements[element.get("A")] = name, number
            if element.get("F") and element.get("F") in by_object:
                self.parents[name, number] = by_object[element.get("F")]
            for link in element.iterfind("DOR"):
                owners.setdefault(link.get("A"), []).append(number)

        properties = self.properties.setdefault(name, {})
        for stated in device.iterfind("DPT"):
            ddi, counts = integer(stated.get("B"), 16), integer(stated.get("C"))
            if ddi in DDIS and counts and (value := float(to_value(ddi, counts))) > 0:
                # A width that is stated once cannot follow the sections, so it is no actual width.
                quantity = "default_width_m" if DDIS[ddi][0] == "width_m" else DDIS[ddi][0]
                for number in owners.get(stated.get("A"), [0]):
                    channel = Channel(name, number, quantity)
                    properties[channel] = max(value, properties.get(channel, 0))

        displays = {display.get("A"): display for display in device.iterfind("DVP")}
        for logged in device.iterfind("DPD"):
            ddi, display = integer(logged.get("B"), 16) or 0, displays.get(logged.get("F"))
            if ddi >= _FIRST_PROPRIETARY_DDI and display is not None:
                units, scale = find_units("speed", display.get("E", "")), display.get("C", "")
                if units and scale.replace(".", "", 1).isdecimal():
                    self.proprietary_speeds[name, ddi] = float(scale) * units[0].factor


def _period_s(stamp: Element | None) -> tuple[float, float]:
    """Return the start and end of an `ASP`. Its zone is dropped, as TimeLogs are in local time."""
    told = {} if stamp is None else stamp.attrib

    def seconds(name: str, otherwise: float) -> float:
        try:
            return datetime.fromisoformat(told.get(name, "")).replace(tzinfo=UTC).timestamp()
        except ValueError:
            return otherwise

    start_s, duration_s = seconds("A", -np.inf), integer(told.get("C"))
    return start_s, seconds("B", start_s + duration_s if duration_s else np.inf)


def _total(task: Element, ddi: int) -> int | None:
    """Return a task's total. It runs on from one stint to the next, so the largest is the whole."""
    values = (v.get("B") for v in task.iterfind("TIM/DLV") if integer(v.get("A"), 16) == ddi)
    return max(filter(None, map(integer, values)), default=None)
