"""What the page is sent: a JSON head and binary columns, in the units that it shows."""

import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...offline.finalizing.editing import EditingSession
from ...offline.model.grid import YieldMap
from ...offline.outputs.reports.attention import distinct_records, worst_first
from ...offline.outputs.reports.wording import REASON_COLOURS, in_units
from ...offline.outputs.saved import SavedField
from ...offline.outputs.summary import Summary, as_json
from ...offline.outputs.units import Shown, Units, units_for
from ...stream.arrays import Flags, Floats
from ...stream.colours import MARK_COLOUR, YIELD_COLOURS, class_breaks, class_labels
from ...stream.corrections.settings import SKIPPABLE
from ...stream.corrections.windows import median_of
from ...stream.grid import PIXEL_M
from ...stream.inputs.columns.units import EARLIEST_S, LATEST_S
from ...stream.limits import is_plausible_width
from ...stream.reasons import Reason

Columns = dict[str, NDArray[Any]]

_SETTINGS_SHOWN = ("protocol", "delay_s", "gain", "skip", "fill_gaps")
_USUAL_WIDTH_M = 6.0
"""How wide a record is drawn where the log gives no width."""


def packed(head: dict[str, Any], **columns: NDArray[Any]) -> bytes:
    """The head's length, the head, and the columns, each starting at a multiple of 8 bytes."""
    listed = [[name, values.dtype.name, values.size] for name, values in columns.items()]
    text = json.dumps(as_json(head | {"columns": listed})).encode()
    parts = [struct.pack("<I", len(text)) + text, *(each.tobytes() for each in columns.values())]
    return b"".join(part + bytes(-len(part) % 8) for part in parts)


def field_list(fields: Sequence[SavedField]) -> bytes:
    listed = [
        {key: field[key] for key in ("folder", "name", "crop", "year")}
        | {"needs_a_look": bool(field["warnings"])}
        for field in worst_first(saved.summary for saved in fields)
    ]
    return packed({"fields": listed})


def opened(session: EditingSession, key: str) -> bytes:
    """All that no edit changes, and the present outcome."""
    field, outcome, units = session.field, session.outcome, _units(session)
    on, kept = field.set_aside == Reason.KEPT, outcome.reasons == Reason.KEPT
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
        units.yields(outcome.yield_kg_ha if kept.any() else field.raw_kg_ha),
        kept if kept.any() else on,
        units.yields,
    )
    west_m, south_m = _origin_m(session)
    columns |= {"x": field.x_m - west_m, "y": field.y_m - south_m}
    width_m = width_m[on & is_plausible_width(width_m)]
    head, changing = _outcome(session)
    head |= {
        "session": key,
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
        "length_unit": units.length._asdict(),
    }
    return packed(
        head,
        **{name: _float32(values) for name, values in columns.items()},
        machine=field.machines[0].astype(np.int32),
        on_field=on.astype(np.uint8),
        **changing,
    )


def changed(session: EditingSession, notes: list[str]) -> bytes:
    head, columns = _outcome(session)
    return packed(head | {"notes": notes}, **columns)


def saved_map(session: EditingSession) -> bytes:
    head, columns = _map(session, session.saved.map())
    return packed(head, **columns)


def _map(session: EditingSession, made: YieldMap) -> tuple[dict[str, Any], Columns]:
    grid, yields, (west_m, south_m) = made.grid, _units(session).yields, _origin_m(session)
    corner = {"west": grid.west_m - west_m, "north": grid.north_m - south_m}
    return {"grid": corner | {"rows": grid.rows, "columns": grid.columns, "pixel": PIXEL_M}}, {
        "map": _float32(yields(made.yield_kg_ha)),
        "map_error": _float32(yields(made.standard_error_kg_ha)),
        "map_count": made.count.astype(np.int32),
        "map_share": _float32(made.cut_share),
    }


def _outcome(session: EditingSession) -> tuple[dict[str, Any], Columns]:
    outcome, units, settings = session.outcome, _units(session), session.settings
    summary, (head, columns) = outcome.summary, _map(session, outcome.map)
    head |= {
        "totals": _totals(summary, units),
        "saved_totals": _totals(session.saved.summary, units),
        "basis": summary["basis"],
        "warnings": [in_units(text, units, summary["name"]) for text in summary["warnings"]],
        "applied": {"delay_s": summary["delay_s"], "gain": summary["gain"]},
        "settings": {key: getattr(settings, key) for key in _SETTINGS_SHOWN},
        "can": {"undo": session.can_undo, "redo": session.can_redo, "save": session.can_save},
    }
    columns["corrected"] = _float32(units.yields(outcome.yield_kg_ha))
    return head, columns | {"reason": outcome.reasons.astype(np.uint8)}


def _totals(summary: Summary, units: Units) -> dict[str, str]:
    area, mass = (unit._replace(digits=unit.digits + 1) for unit in (units.area, units.mass))
    return {
        "Mean": units.yields.text(summary["mean_kg_ha"]),
        "Area": area.text(summary["area_ha"]),
        "Mass": (mass if units.mass.digits else units.mass).text(summary["mass_kg"]),
        "Kept": f"{summary['kept']:,} of {distinct_records(summary):,}",
    }


def _scale(values: Floats, among: Flags, unit: Shown) -> dict[str, Any] | None:
    """`None` for a quantity that the log lacks."""
    if not np.isfinite(values[among]).any():
        return None
    breaks = class_breaks(values[among])
    labels = class_labels(breaks)
    return {"breaks": breaks.tolist(), "labels": labels, "unit": unit.name, "digits": unit.digits}


def _origin_m(session: EditingSession) -> tuple[float, float]:
    """Positions are sent from here, since 32 bits would round UTM's to half a metre."""
    field = session.field
    first = (field.set_aside == Reason.KEPT).argmax()
    return float(field.x_m[first]), float(field.y_m[first])


def _units(session: EditingSession) -> Units:
    return units_for(session.saved.summary["settings"].get("units", "metric"), session.field.crop)


def _float32(values: Floats) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
