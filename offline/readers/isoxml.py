"""ISOXML TaskData (ISO 11783-10): each task's TimeLogs, with its field, crop and totals."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from ...stream.columns.cells import label
from ...stream.columns.names import match_name
from ...stream.columns.resolver import Context
from ...stream.columns.table import Columns, Floats, Texts, typical
from ...stream.columns.units import DAY_S
from ...stream.crops import find_crop
from ...stream.errors import InputError, LimitError
from ...stream.read_options import ReadOptions
from ..harvest import SourceInfo
from . import limits, timelog
from .tables import read_table

LOGGED = {
    181: "dry yield (mg/m2)",
    84: "wet yield (mg/m2)",
    87: "flow (mg/s)",
    99: "moisture (ppm)",
    184: "standard moisture (ppm)",
    67: "width (mm)",
    70: "swath width (mm)",
    141: "work state",
    397: "speed (mm/s)",
}
"""By data dictionary number (DDI), the column name under which the resolver knows it."""
_FRESH = (181, 84, 87)
"""A record is made where the first of these that a log has was measured anew."""
_WORK_STATE, _FLOW, _TOTAL_KG, _TOTAL_M2, _MAKERS_OWN = 141, 87, 90, 116, 0xE000
_EPOCH_S = 315_532_800
"""1 January 1980."""


def read(path: Path, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    data = _TaskData(path)
    # The standard names its columns itself.
    options = replace(options, yield_column=None, yield_unit=None, columns={})
    for task in data.root.iterfind("TSK"):
        field = data.named(task.get("E"), "C") or label(task.get("B", ""))
        first, logged_kg = info.rows, 0.0
        for name in (entry.get("A", "") for entry in task.iterfind("TLG")):
            try:
                log = _Log(data, name)
                info.damaged += log.binary.damaged
                columns = log.records(data.crop(task), options, info)
            except LimitError:
                raise
            except InputError as error:
                info.notes.append(f"TimeLog {name}: {error}")
                continue
            columns["field"] = Texts.same(field, len(columns["lon"]))
            info.rows += len(columns["lon"])
            logged_kg += log.mass_kg()
            yield columns
        if info.rows > first:
            total_kg, total_m2 = _total(task, _TOTAL_KG), _total(task, _TOTAL_M2)
            info.totals.append(
                {
                    "task": label(task.get("B", "")) or task.get("A"),
                    "field": field,
                    "mass_kg": total_kg,
                    "area_ha": total_m2 and total_m2 / 10_000,
                    "logged_mass_kg": round(logged_kg) or None,
                    "first_record": first,
                    "records": info.rows - first,
                }
            )
    if not info.rows:
        raise InputError(
            "; ".join(["none of its tasks has a TimeLog with a yield", *info.notes[:5]])
        )


def _integer(text: str | None, base: int = 10) -> int | None:
    try:
        return int((text or "")[:12], base)
    except ValueError:
        return None


def _total(task: Element, ddi: int) -> int | None:
    """Totals run on from one stint of a task to the next, so the largest is the whole."""
    values = (v.get("B") for v in task.iterfind("TIM/DLV") if _integer(v.get("A"), 16) == ddi)
    return max(filter(None, map(_integer, values)), default=None)


class _TaskData:
    def __init__(self, path: Path) -> None:
        self.files = {file.name.lower(): file for file in path.parent.iterdir()}
        self.root = self.xml(path.name)
        for name in dict.fromkeys(link.get("A", "") for link in self.root.findall("XFR")):
            if f"{name}.xml".lower() in self.files:
                self.root.extend(self.xml(f"{name}.xml"))
        self.by_id = {element.get("A"): element for element in self.root}
        self.devices = {
            part.get("A"): device
            for device in self.root.iterfind("DVC")
            for part in device.iterfind("DET")
        }

    def content(self, name: str, limit_bytes: int) -> bytes:
        """Only files of this folder can be named, in any letter case."""
        file = self.files.get(name.lower())
        if file is None or not file.is_file():
            raise InputError(f"{name} is missing")
        limits.refuse_above(file.stat().st_size, limit_bytes, f"bytes in {name}")
        return file.read_bytes()

    def xml(self, name: str) -> Element:
        try:
            return ElementTree.fromstring(self.content(name, limits.MAX_XML_BYTES))
        except DefusedXmlException:
            raise InputError(f"{name} declares XML entities, which are not expanded") from None
        except (ParseError, LookupError, ValueError) as error:
            raise InputError(f"{name} is damaged or cut short ({error})") from None

    def named(self, key: str | None, attribute: str) -> str | None:
        return label(self.by_id[key].get(attribute, "")) if key and key in self.by_id else None

    def crop(self, task: Element) -> str | None:
        field = self.by_id.get(task.get("E", ""))
        products = (self.named(use.get("A"), "B") for use in task.iterfind("PAN"))
        grown = None if field is None else self.named(field.get("G"), "B")
        return grown or next(filter(find_crop, products), None)


class _Log:
    def __init__(self, data: _TaskData, name: str) -> None:
        self.data = data
        header = data.xml(f"{name}.xml")
        self.entries = header.findall("DLV")[:256]
        position = header.find("PTN")
        stored = "" if position is None else "".join(k for k, v in position.items() if v == "")
        content = data.content(f"{name}.bin", limits.MAX_DOCUMENT_BYTES)
        self.binary = timelog.parse(content, stored, len(self.entries))
        fixed = self.binary.fixed
        if not len(fixed) or not {"A", "B"} <= {*stored}:
            raise InputError("it holds no records with a position")
        self.time_s = _EPOCH_S + fixed["day"] * float(DAY_S) + fixed["ms"] / 1000
        self.series: dict[int, tuple[Floats, str | None]] = {}
        """By DDI: the values as logged, and their device element."""
        for index, entry in enumerate(self.entries):
            ddi, values = _integer(entry.get("A"), 16) or 0, self.binary.values(index)
            if (constant := _integer(entry.get("B"))) is not None:
                values[0] = constant
            # Of the elements that log one DDI, that of the whole header has the largest values.
            worth = np.nansum(_carried(values))
            if np.isfinite(values).any() and (
                ddi not in self.series or worth > np.nansum(_carried(self.series[ddi][0]))
            ):
                self.series[ddi] = values, entry.get("C")

    def records(self, crop: str | None, options: ReadOptions, info: SourceInfo) -> Columns:
        main = next(
            (d for d in _FRESH if d in self.series and typical(self.series[d][0]) > 0), None
        )
        if main is None:
            raise InputError("it logs no yield")
        device = self.data.devices.get(self.series[main][1])
        logged = {name: self.series[ddi][0] for ddi, name in LOGGED.items() if ddi in self.series}
        table = self._position() | self._from_device(device)
        table |= {name: _carried(values) for name, values in logged.items()}
        if _WORK_STATE in self.series:  # 2 and 3 are "error" and "undefined".
            table["work state"] = np.where(table["work state"] > 1, np.nan, table["work state"])
        names, fresh = list(table), np.isfinite(self.series[main][0])
        layout, columns = read_table(
            names, lambda place: table[names[place]][fresh], options, Context(crop=crop)
        )
        info.learn("ISOXML", layout)
        if device is not None:
            parts = dict.fromkeys(filter(None, (label(device.get(key, "")) for key in "BE")))
            columns["machine"] = Texts.same(" ".join(parts) or device.get("A"), fresh.sum())
        return columns

    def _position(self) -> dict[str, Floats]:
        fixed = self.binary.fixed
        stored = fixed.dtype.names or ()
        told = (fixed["A"] != 0) | (fixed["B"] != 0)
        table = {
            "lon": np.where(told, fixed["B"] / 1e7, np.nan),
            "lat": np.where(told, fixed["A"] / 1e7, np.nan),
            "time (s)": self.time_s,
        }
        if "D" in stored:  # Above 8 is "error" or "not available", even on good positions.
            table["fix quality"] = np.where(fixed["D"] <= 8, fixed["D"], np.nan)
        if "H" in stored and "I" in stored:
            ahead_s = self.time_s - (_EPOCH_S + fixed["I"] * float(DAY_S) + fixed["H"] / 1000)
            if abs(zone_s := round(np.median(ahead_s) / 900) * 900) < DAY_S:
                table["time (s)"] = self.time_s - zone_s
        return table

    def _from_device(self, device: Element | None) -> dict[str, Floats]:
        """A width that the device states once, and a speed under a number of the maker's own."""
        table = {}
        for part in [] if device is None else device:
            ddi = _integer(part.get("B"), 16) or 0
            if part.tag == "DPT" and ddi in (67, 70) and (width_mm := _integer(part.get("C"))):
                widest = max(width_mm, table.get(LOGGED[70], [0])[0])
                table[LOGGED[70]] = np.full(len(self.time_s), float(widest))
            elif part.tag == "DPD" and ddi >= _MAKERS_OWN and ddi in self.series:
                match = match_name(part.get("E", ""))
                if match and match.quantity == "speed":
                    table[part.get("E", "")] = _carried(self.series[ddi][0])
        return table

    def mass_kg(self) -> float:
        """What the logged flow adds up to. Pauses in the log count as one usual step."""
        if _FLOW not in self.series:
            return 0.0
        step_s = np.diff(self.time_s, prepend=self.time_s[0])
        usual_s = typical(step_s)
        step_s = np.where((step_s < 0) | (step_s > max(3 * usual_s, 5)), usual_s, step_s)
        return float(np.nansum(_carried(self.series[_FLOW][0]) * step_s)) / 1e6


def _carried(values: Floats) -> Floats:
    """A value stands until the next is logged."""
    last = np.maximum.accumulate(np.where(np.isfinite(values), np.arange(len(values)), 0))
    return values[last]
