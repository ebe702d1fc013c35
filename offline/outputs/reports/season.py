"""The page of a folder of maps: its one field in full, or all its fields at a glance."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..units import units_for
from .attention import distinct_records, worst_first
from .links import links_html
from .page import TEMPLATES, render
from .wording import in_units, set_by_user

ARTICLE = ".article.html"
"""The file in a field's folder that holds its report without the page around it."""


def season_page(summary: Mapping[str, Any], thumbnails: Sequence[str | None], out: Path) -> str:
    """Render the page. `thumbnails` follow the fields, with `None` for one without a report."""
    system = summary["settings"]["units"]
    units = units_for(system, None)
    fields = worst_first(
        _as_shown(field, thumbnail, system)
        for field, thumbnail in zip(summary["fields"], thumbnails, strict=True)
    )
    # Version 0.1.0 stored no article. Its field is listed, with a link to its own report.
    article = out / fields[0]["folder"] / ARTICLE if len(fields) == 1 else None
    grounds = _by_ground(fields)
    return render(
        TEMPLATES / "season.html",
        summary=summary,
        links=links_html(out),
        warnings=[in_units(text, units) for text in summary["warnings"]],
        fields=fields,
        article=article.read_text(encoding="utf-8") if article and article.is_file() else None,
        histories={name: years for name, years in grounds.items() if len(years) > 1},
        lone_fields=[years[0] for years in grounds.values() if len(years) == 1],
        totals=_totals(fields),
        units=units,
        protocols=sorted({f.get("settings", summary["settings"])["protocol"] for f in fields}),
        settings=set_by_user(summary["settings"], units),
    )


def _as_shown(field: Mapping[str, Any], thumbnail: str | None, system: str) -> dict[str, Any]:
    units = units_for(system, field["crop"])
    return {
        **field,
        "thumbnail": thumbnail,
        "units": units,
        "distinct_records": distinct_records(field),
        "warnings": [in_units(text, units, field["name"]) for text in field["warnings"]],
    }


def _by_ground(fields: Sequence[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Each ground's harvests by year. The grounds keep the order of their worst fields."""
    grounds: dict[str, list[dict[str, Any]]] = {}
    for field in fields:
        grounds.setdefault(field.get("ground") or field["name"], []).append(field)
    return {name: sorted(own, key=lambda f: f["year"] or 0) for name, own in grounds.items()}


def _totals(fields: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The totals of each year, crop and moisture basis. Other masses cannot be added up."""
    groups: dict[tuple[int, str, str], list[Mapping[str, Any]]] = {}
    for field in fields:
        key = field["year"] or 0, field["crop"] or "", field["basis"]
        groups.setdefault(key, []).append(field)
    totals = []
    for _, own in sorted(groups.items()):
        mapped_ha = sum(field["area_ha"] for field in own if field["mass_kg"] is not None)
        mass_kg = sum(field["mass_kg"] or 0 for field in own)
        totals.append(
            {key: own[0][key] for key in ("year", "crop", "basis", "units")}
            | {
                "fields": len(own),
                "area_ha": sum(field["area_ha"] for field in own),
                "mass_kg": mass_kg,
                "mean_kg_ha": mass_kg / mapped_ha if mapped_ha else None,
            }
        )
    return totals
