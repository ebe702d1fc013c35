"""Readers of prescriptions that share no code with the product, for the tests and the benchmark."""

import math
import struct
from xml.dom import minidom


class Task:
    """An ISOXML task with a type 2 grid. Values are the standard's own counts."""

    def __init__(self, element, folder):
        self.element, self.name = element, element.getAttribute("B")
        (grid,) = element.getElementsByTagName("GRD")
        assert grid.getAttribute("I") == "2"
        self.south, self.west, self.height, self.width = (
            float(grid.getAttribute(key)) for key in "ABCD"
        )
        self.columns, self.rows = (int(grid.getAttribute(key)) for key in "EF")
        data = (folder / f"{grid.getAttribute('G')}.bin").read_bytes()
        assert len(data) == int(grid.getAttribute("H"))
        self.cells = struct.unpack(f"<{self.rows * self.columns}i", data)
        self.ddi = int(self.setpoint(grid.getAttribute("J")).getAttribute("A"), 16)
        self.fallbacks = {
            int(self.setpoint(element.getAttribute(key)).getAttribute("B")) for key in "HIJ"
        }

    def setpoint(self, code):
        zones = self.element.getElementsByTagName("TZN")
        (zone,) = (zone for zone in zones if zone.getAttribute("A") == code)
        (value,) = zone.getElementsByTagName("PDV")
        return value

    def at(self, lon, lat):
        column = math.floor((lon - self.west) % 360 / self.width)
        row = math.floor((lat - self.south) / self.height)
        assert 0 <= row < self.rows and column < self.columns
        return self.cells[row * self.columns + column]


def read_tasks(out):
    """The document of a stick, and its tasks."""
    folder = out / "TASKDATA"
    document = minidom.parse(str(folder / "TASKDATA.XML"))
    return document, [Task(each, folder) for each in document.getElementsByTagName("TSK")]


def dbf_columns(data):
    """Each column's name, type and decimals."""
    (header_bytes,) = struct.unpack_from("<H", data, 8)
    columns = (data[at : at + 32] for at in range(32, header_bytes - 1, 32))
    return [(each[:11].rstrip(b"\0").decode(), chr(each[11]), each[17]) for each in columns]
