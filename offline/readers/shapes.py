"""Yield points and polygons from shapefiles, GeoPackage, GeoJSON, GeoParquet and KML."""

import json
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from ...stream.arrays import Indices
from ...stream.errors import AmbiguousInputError, InputError, LimitError, NoYieldError
from ...stream.inputs.columns.cells import label
from ...stream.inputs.columns.layout import Layout
from ...stream.inputs.columns.names import GUESSED, Match, match_names, quoted_names
from ...stream.inputs.columns.resolver import Context
from ...stream.inputs.columns.sections import MAX_SECTIONS, SectionMerger
from ...stream.inputs.columns.table import Columns, Texts, joined, take, typical
from ...stream.inputs.read_options import ReadOptions
from ..model.harvest import SourceInfo
from . import limits
from .arrow_columns import as_array
from .layer import BATCH_ROWS, FileLayer, LayerRows
from .layers import beside, read_layers, shapes_in_degrees
from .tables import convert, find_layout

_CENTRES = ("<geometry x>", "<geometry y>")
_MOST_SAMPLES = 10
_WIDEST_SECTION_M = 6.0
_MOST_OUTLINES = 100
"""A layer with fewer polygons is outlines, if its only sign of a yield is a guessed name."""


def read(path: Path, options: ReadOptions, info: SourceInfo) -> Iterator[Columns]:
    about, refusals = _deere_metadata(path, info), []
    for layer in read_layers(path):
        try:
            layout, batches = _open(layer, path.name, about, options)
        except (AmbiguousInputError, LimitError):
            raise
        except InputError as refusal:  # Another layer may still be a log.
            refusals.append(refusal)
            has_harvest = match_names(layer.names, ReadOptions()).keys() & {"yield", "flow"}
            if has_harvest and not isinstance(refusal, NoYieldError):
                info.warnings.append(f"a layer was not read: {refusal}")
            continue
        info.learn(layer.format, layout)
        records = (_records(layer, batch, layout, about, info) for batch in batches)
        yield from _whole_headers(records) if layout.sectioned else records
    if refusals and not info.rows:
        raise next((r for r in refusals if not isinstance(r, NoYieldError)), refusals[0])


def _open(
    layer: FileLayer, title: str, about: dict[str, Any], options: ReadOptions
) -> tuple[Layout, Iterator[LayerRows]]:
    """Return the layout that the first rows show, and all batches with their shapes' centres."""
    matches = match_names(layer.names, options)
    wanted = dict.fromkeys(match.name for found in matches.values() for match in found)
    batches = map(_with_centres, layer.batches(list(wanted)))
    held = list(islice(batches, 1))
    if not held or (held[0].shapes is not None and not len(held[0].shapes)):
        raise InputError("it holds no records")
    if _is_outlines(held[0].shapes, matches):
        raise NoYieldError(
            "it holds outlines, and no column known to hold a yield (name one with "
            f"--yield-column NAME). Its columns are {quoted_names(layer.names)}"
        )
    names, count = [*layer.names, *_CENTRES], len(layer.names)
    geometry = None if held[0].shapes is None else (count, count + 1)
    context = Context(title, about.get("crop"), about.get("units", {}), geometry, layer.crs)

    def attempt(batch: LayerRows) -> Layout | AmbiguousInputError:
        try:
            return find_layout(names, lambda at: batch.attributes[names[at]], options, context)
        except AmbiguousInputError as question:
            return question

    found = attempt(held[0])
    # A log may open with hours on the road, which show neither its units nor its bushel.
    while not getattr(found, "saw_grain", False) and len(held) < _MOST_SAMPLES:
        if (batch := next(batches, None)) is None:
            break
        held.append(batch)
        later = attempt(batch)
        found = later if getattr(later, "saw_grain", True) else found
    if isinstance(found, AmbiguousInputError):
        raise found
    return found, chain(held, batches)


def _is_outlines(shapes: Any, matches: dict[str, list[Match]]) -> bool:
    if shapes is None or matches.keys() & {"flow", "speed", "moisture"}:
        return False
    ranks = {match.rank for match in matches.get("yield", ())}
    no_yield = not ranks or (ranks == {GUESSED} and len(shapes) < _MOST_OUTLINES)
    return no_yield and (shapely.length(shapes) > 0).any()


def _with_centres(batch: LayerRows) -> LayerRows:
    attributes = {name: as_array(values) for name, values in batch.attributes.items()}
    if batch.shapes is not None:
        centres = batch.shapes.copy()
        spread = shapely.get_type_id(centres) > shapely.GeometryType.POINT
        centres[spread] = shapely.centroid(centres[spread])
        attributes |= zip(_CENTRES, map(pa.array, shapely.bounds(centres)[:, :2].T), strict=True)
    return LayerRows(attributes, batch.shapes)


def _records(
    layer: FileLayer, batch: LayerRows, layout: Layout, about: dict[str, Any], info: SourceInfo
) -> Columns:
    names = [*layer.names, *_CENTRES]
    columns = convert(layout, lambda place: batch.attributes[names[place]])
    rows = len(columns["lon"])
    info.rows += rows
    for name in ("field", "date"):
        if about.get(name) and name not in columns:
            columns[name] = Texts.same(about[name], rows)
    if "machine" in columns:
        machines = about.get("machines", {})
        columns["machine"] = columns["machine"].map(lambda key: machines.get(key, key))
    if layout.columns["x"].name == "geometry":
        usable = (shapely.area(batch.shapes) > 0) & np.isfinite(columns["lon"])
        if usable.any():
            shapes = shapes_in_degrees(np.where(usable, batch.shapes, None), layout.to_degrees)
            columns["footprint"] = _footprints(shapes)
    return columns


def _footprints(shapes: Any) -> Texts:
    return Texts(np.arange(len(shapes)), shapely.to_wkb(shapes, output_dimension=2).tolist())


def _whole_headers(batches: Iterator[Columns]) -> Iterator[Columns]:
    """Merge header sections. A file that lists one section after another is sorted first."""
    first = next(batches)
    in_order = np.mean(np.diff(first["time_s"]) == 0) > 0.25 if len(first["lon"]) > 1 else True
    batches = chain([first], batches)
    if not in_order and not typical(first.get("width_m", np.ones(1))) > _WIDEST_SECTION_M:
        batches = _by_moment(joined(list(batches)))
    merger = _FootprintMerger()
    for columns in batches:
        yield from merger.feed(columns)
    yield from merger.flush()


def _by_moment(columns: Columns) -> Iterator[Columns]:
    machines = pd.factorize(np.array(columns["machine"].values()))[0] if "machine" in columns else 0
    moments = pd.DataFrame({"time": columns["time_s"], "machine": machines})
    moment = moments.groupby(["time", "machine"], sort=False, dropna=False).ngroup().to_numpy()
    sortable = np.isfinite(columns["time_s"]).all() and np.bincount(moment).max() <= MAX_SECTIONS
    order = np.argsort(moment, kind="stable") if sortable else np.arange(len(moment))
    return (take(columns, order[at : at + BATCH_ROWS]) for at in range(0, len(order), BATCH_ROWS))


class _FootprintMerger(SectionMerger):
    def merge(self, columns: Columns, starts: Indices) -> Columns:
        merged, rows = super().merge(columns, starts), len(columns["lon"])
        if "footprint" in columns and len(starts) < rows:
            parts = shapely.from_wkb(np.array(columns["footprint"].values(), object))
            parts = shapely.make_valid(parts)
            whole = [shapely.union_all(parts[a:b]) or None for a, b in pairwise([*starts, rows])]
            merged["footprint"] = _footprints(np.array(whole, object))
        return merged


def _deere_metadata(path: Path, info: SourceInfo) -> dict[str, Any]:
    """Return the units, crop, field and machines in the JSON beside a John Deere export."""
    file = beside(path, "-deere-metadata.json")
    if file is None:
        return {}
    limits.refuse_above(file.stat().st_size, limits.MAX_XML_BYTES, "bytes of metadata")
    try:
        told = json.loads(file.read_bytes())
        return {
            "crop": label(told.get("CropToken") or told.get("CropName") or ""),
            "field": label(told.get("FieldName") or ""),
            "date": label(str(told.get("CropSeason") or "")),
            "units": {
                a["Name"][:10]: str(a.get("Unit", "")) for a in told.get("DataAttributes", ())
            },
            "machines": {
                key: label(machine.get("MachineSerial") or machine.get("MachineId") or key)
                for key, machine in (told.get("MachineUsage") or {}).items()
            },
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        info.notes.append(f"{file.name} is damaged, so units and crop are from the data")
        return {}
