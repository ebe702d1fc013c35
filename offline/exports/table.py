"""The farm's fields by year as one table, each whole or split into parts that add up to it."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...stream.crops import POUND_KG, find_crop
from ...stream.inputs.columns.units import ACRE_HA
from ..mapping.parts import Part
from ..outputs.records import spreadsheet_text
from ..outputs.summary import Summary

TABLE = "table.csv"
REMAINDER = "(remainder)"
_FIELD_COLUMNS = ("field", "year", "crop", "basis")
_TOTALS = ("area_ha", "mean_kg_ha", "mass_kg", "moisture_pct")
_AREA_DECIMALS, _MASS_DECIMALS = 4, 1


def whole_field(summary: Summary) -> Part:
    area_ha, mean_kg_ha, mass_kg = summary["area_ha"], summary["mean_kg_ha"], summary["mass_kg"]
    contents = summary.get("moisture_pct"), summary.get("protein_pct")
    return Part(None, area_ha, mean_kg_ha, mass_kg, *contents)


def write_table(
    path: Path, fields: Sequence[tuple[Summary, list[Part]]], by: str | None, system: str
) -> None:
    """Write a row for each part. `by` heads the column of their labels, if fields are split."""
    rows = [row for summary, parts in sorted(fields, key=_place) for row in _rows(summary, parts)]
    columns = [*_FIELD_COLUMNS, *(["part"] if by else []), *_TOTALS]
    columns += ["protein_pct"] if any(row["protein_pct"] for row in rows) else []
    columns += ["area_ac", "mean_lb_ac", "mean_bu_ac", "mass_bu"] if system == "us" else []
    columns += ["ground"] if any(row["ground"] != row["field"] for row in rows) else []
    heading = {"part": f"{by} class" if str(by).lower() in set(columns) - {"part"} else by}
    lines = [[heading.get(name, name) for name in columns]]
    lines += [[row[name] for name in columns] for row in rows]
    lines = [[spreadsheet_text(c) if isinstance(c, str) else c for c in line] for line in lines]
    # Excel takes a file without a byte order mark for the local code page.
    is_ascii = all(str(cell).isascii() for line in lines for cell in line)
    with path.open("w", newline="", encoding="utf-8" if is_ascii else "utf-8-sig") as file:
        csv.writer(file).writerows(lines)


def _place(field: tuple[Summary, list[Part]]) -> tuple[str, int]:
    """The years of one ground stand together."""
    summary = field[0]
    return (summary.get("ground") or summary["name"]).casefold(), summary["year"] or 0


def _rows(summary: Summary, parts: list[Part]) -> list[dict[str, Any]]:
    crop = find_crop(summary["crop"])
    bushel_kg = crop.bushel_kg if crop else None
    areas_ha = _rounded_together([part.area_ha for part in parts], _AREA_DECIMALS)
    masses_kg = _rounded_together([part.mass_kg or 0 for part in parts], _MASS_DECIMALS)
    return [
        {name: summary[name] for name in ("year", "crop", "basis")}
        | {
            "field": summary["name"],
            "ground": summary.get("ground") or summary["name"],
            "part": REMAINDER if part.label is None else part.label,
            "area_ha": area_ha,
            "mean_kg_ha": _in_unit(part.mean_kg_ha, 1, 1),
            "mass_kg": None if part.mass_kg is None else mass_kg,
            "moisture_pct": part.moisture_pct,
            "protein_pct": part.protein_pct,
            "area_ac": _in_unit(part.area_ha, ACRE_HA, 3),
            "mean_lb_ac": _in_unit(part.mean_kg_ha, POUND_KG / ACRE_HA, 1),
            "mean_bu_ac": bushel_kg and _in_unit(part.mean_kg_ha, bushel_kg / ACRE_HA, 2),
            "mass_bu": bushel_kg and _in_unit(part.mass_kg, bushel_kg, 2),
        }
        for part, area_ha, mass_kg in zip(parts, areas_ha, masses_kg, strict=True)
    ]


def _in_unit(metric: float | None, size: float, decimals: int) -> float | None:
    return None if metric is None else round(metric / size, decimals)


def _rounded_together(values: list[float], decimals: int) -> list[float]:
    """Round the running total, so that the rounded values add up to their rounded sum."""
    return np.diff(np.cumsum(values).round(decimals), prepend=0).round(decimals).tolist()
