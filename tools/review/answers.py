"""Builds what the page is sent: a JSON head and binary columns, in the units that it shows."""

import json
import struct
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...offline.batch.field import BatchField
from ...offline.finalizing.draft_fields import joinable, name_without_year
from ...offline.finalizing.draft_folder import DraftedFolder
from ...offline.finalizing.drafts import Draft, home_of
from ...offline.finalizing.editing import FieldPreview
from ...offline.model.grid import YieldMap
from ...offline.outputs.reports.attention import distinct_records, worst_first
from ...offline.outputs.reports.wording import REASON_COLOURS
from ...offline.outputs.summary import as_json
from ...offline.outputs.units import Shown, Units
from ...stream.arrays import Flags, Floats
from ...stream.colours import MARK_COLOUR, YIELD_COLOURS, class_breaks, class_labels
from ...stream.corrections.settings import SKIPPABLE
from ...stream.corrections.windows import median_of
from ...stream.crops import CROPS
from ...stream.fields.stated import full_width_m
from ...stream.grid import PIXEL_M
from ...stream.limits import EARLIEST_S, LATEST_S, is_plausible_width
from ...stream.reasons import Reason
from . import wording

Columns = dict[str, NDArray[Any]]

_SETTINGS_SHOWN = ("protocol", "delay_s", "gain", "skip", "fill_gaps", *wording.NUMBER_SETTINGS)
_JOINS_OFFERED = 30
_USUAL_WIDTH_M = 6.0
"""How wide a record is drawn where the log gives no width."""


def packed(head: dict[str, Any], **columns: NDArray[Any]) -> bytes:
    """Join the head's length, the head, and the columns, each starting at a multiple of 8 bytes."""
    layout = [[name, values.dtype.name, values.size] for name, values in columns.items()]
    text = json.dumps(as_json(head | {"columns": layout})).encode()
    parts = [struct.pack("<I", len(text)) + text, *(each.tobytes() for each in columns.values())]
    return b"".join(part + bytes(-len(part) % 8) for part in parts)


def field_list(folder: DraftedFolder, shown: Collection[str]) -> dict[str, Any]:
    """List the `shown` fields, worst first, and the drafts whose field is gone."""
    homes = {draft.home for draft in folder.drafts}
    unsaved = {name for name in shown if home_of(folder.fields[name]) in homes}
    fields = [
        {key: summary[key] for key in ("folder", "name", "crop", "year")}
        | {"needs_a_look": bool(summary["warnings"]), "unsaved": summary["folder"] in unsaved}
        for summary in worst_first(folder.fields[name].saved.summary for name in shown)
    ]
    homeless = [{"id": d.id, "text": wording.homeless_in_words(d)} for d in folder.homeless()]
    return {"fields": fields, "homeless": homeless}


def records(preview: FieldPreview) -> tuple[dict[str, Any], Columns]:
    """Describe all of a field that no draft changes."""
    field, made, units = preview.field, preview.outcome, wording.units_of(preview.saved)
    on, kept = field.set_aside == Reason.KEPT, made.reasons == Reason.KEPT
    time_s, width_m = field.numbers("time_s"), field.numbers("width_m")
    start_s = float(pd.Series(time_s[on]).min())
    columns = {
        "raw": units.yields(field.raw_kg_ha),
        "speed": units.speed(field.numbers("speed_m_s")),
        "moisture": field.numbers("moisture_pct"),
        "time": (time_s - start_s) / 3600,
    }
    shown = {"speed": units.speed, "moisture": Shown("%", 1, 1), "time": Shown("h", 1, 2)}
    scales = {name: _scale(columns[name], on, unit) for name, unit in shown.items()}
    scales["raw"] = scales["corrected"] = _scale(
        units.yields(made.yield_kg_ha if kept.any() else field.raw_kg_ha),
        kept if kept.any() else on,
        units.yields,
    )
    west_m, south_m = _origin_m(preview)
    columns |= {"x": field.x_m - west_m, "y": field.y_m - south_m}
    width_m = width_m[on & is_plausible_width(width_m)]
    head = {
        "crops": sorted(CROPS),
        "scales": scales,
        "colours": {"classes": YIELD_COLOURS, "selected": MARK_COLOUR},
        "reasons": [
            {
                "name": why.name.lower().replace("_", " "),
                "explanation": why.explanation,
                "colour": REASON_COLOURS[why],
            }
            for why in Reason
        ],
        "machines": field.machines[1],
        "steps": {name: f"It {does}." for name, does in SKIPPABLE.items()},
        "start_s": start_s if EARLIEST_S <= start_s < LATEST_S else None,
        "width_m": median_of(width_m, _USUAL_WIDTH_M),
        "logged_width_m": full_width_m(width_m),
        "length_unit": units.length._asdict(),
        "yield_unit": units.yields._asdict(),
    }
    return head, {name: _float32(values) for name, values in columns.items()} | {
        "machine": field.machines[0].astype(np.int32),
        "on_field": on.astype(np.uint8),
    }


def saved_map(preview: FieldPreview) -> bytes:
    head, columns = _map(preview, preview.saved.map())
    return packed(head, **columns)


def _map(preview: FieldPreview, made: YieldMap) -> tuple[dict[str, Any], Columns]:
    grid, yields, (west_m, south_m) = (
        made.grid,
        wording.units_of(preview.saved).yields,
        _origin_m(preview),
    )
    corner = {"west": grid.west_m - west_m, "north": grid.north_m - south_m}
    return {"grid": corner | {"rows": grid.rows, "columns": grid.columns, "pixel": PIXEL_M}}, {
        "map": _float32(yields(made.yield_kg_ha)),
        "map_error": _float32(yields(made.standard_error_kg_ha)),
        "map_count": made.count.astype(np.int32),
        "map_share": _float32(made.cut_share),
    }


def outcome(
    preview: FieldPreview, drafts: Sequence[Draft], fields: Collection[BatchField]
) -> tuple[dict[str, Any], Columns]:
    """Describe a field under its drafts. `fields` are all those of the folder."""
    made, units, settings = preview.outcome, wording.units_of(preview.saved), preview.settings
    summary, (head, columns) = made.summary, _map(preview, made.map)
    stated = {"name": name_without_year(preview.source), "crop": summary["crop"], "width_m": None}
    for draft in drafts:
        stated |= draft.edit.stated if draft.note.kind != "split" else {}
    joins = joinable(preview.source, fields)[:_JOINS_OFFERED]
    head |= {
        "folder": preview.saved.folder.name,
        "totals": _totals(summary, units),
        "saved_totals": _totals(preview.saved.summary, units),
        "basis": summary["basis"],
        "warnings": wording.warnings_for_page(summary, units),
        "weighing": wording.weighing_in_words(summary, units),
        "applied": {"delay_s": summary["delay_s"], "gain": summary["gain"]},
        "settings": {key: getattr(settings, key) for key in _SETTINGS_SHOWN},
        "stated": stated,
        "joins": [[each.saved.name, each.saved.folder.name] for each in joins],
        "drafts": [wording.draft_in_words(draft, units) for draft in drafts],
    }
    columns["corrected"] = _float32(units.yields(made.yield_kg_ha))
    return head, columns | {"reason": made.reasons.astype(np.uint8)}


def _totals(summary: Mapping[str, Any], units: Units) -> dict[str, str]:
    area, mass = (unit._replace(digits=unit.digits + 1) for unit in (units.area, units.mass))
    return {
        "Mean": units.yields.text(summary["mean_kg_ha"]),
        "Area": area.text(summary["area_ha"]),
        "Mass": (mass if units.mass.digits else units.mass).text(summary["mass_kg"]),
        "Kept": f"{summary['kept']:,} of {distinct_records(summary):,}",
    }


def _scale(values: Floats, among: Flags, unit: Shown) -> dict[str, Any] | None:
    """Return the classes of a quantity, or `None` if the log lacks it."""
    if not np.isfinite(values[among]).any():
        return None
    breaks = class_breaks(values[among])
    labels = class_labels(breaks)
    return {"breaks": breaks.tolist(), "labels": labels, "unit": unit.name, "digits": unit.digits}


def _origin_m(preview: FieldPreview) -> tuple[float, float]:
    """Positions are sent from here, since 32 bits would round UTM's to half a metre."""
    field = preview.field
    first = (field.set_aside == Reason.KEPT).argmax()
    return float(field.x_m[first]), float(field.y_m[first])


def _float32(values: Floats) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
