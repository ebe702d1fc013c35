"""Turns Arrow columns into arrays for a `Layout`, without a Python call for each cell."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...stream.arrays import Floats
from ...stream.inputs.columns.cells import Parser, or_nan
from ...stream.inputs.columns.layout import Column
from ...stream.inputs.columns.sample import RawColumn, parsed
from ...stream.inputs.columns.table import Texts
from ...stream.inputs.columns.times import iso_time, utc_offset, written_time

_SECONDS = r"^(?P<head>[^:]*\d:\d\d):(?P<seconds>[0-5]\d(?:[.,]\d+)?)(?P<tail>(?:[ A-Za-z+-].*)?)$"
_TIME_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def raw_column(values: Any) -> RawColumn:
    """Return an Arrow or numpy column as numbers, with times as Unix seconds, or else as text."""
    values = as_array(values)
    return _texts(values).values() if _is_text(values) else _numbers(values)


def parse_column(values: Any, column: Column, strict: bool = False) -> Floats | Texts:
    """Parse a column. A cell that cannot be read is NaN or, if `strict`, raises `ValueError`."""
    values = as_array(values)
    if not _is_text(values):
        return parsed(_numbers(values), column.parse)
    if column.parse is None:
        return _texts(values)
    parse = column.parse if strict else partial(or_nan, column.parse)
    if not pa.types.is_string(values.type):
        return _texts(values).numbers(parse)
    if column.parse is utc_offset:
        return _texts(pc.utf8_slice_codeunits(pc.utf8_rtrim_whitespace(values), -6)).numbers(parse)
    if getattr(column.parse, "func", None) is written_time:
        return _written_times(values, parse)
    try:
        return _numbers(_cast(values, column.parse))
    except pa.ArrowInvalid:
        return _texts(values).numbers(parse)


def zone_offsets_s(values: Any) -> Floats | None:
    """Return each time's lead on UTC, if the column is of typed times in another zone."""
    if getattr(values.type, "tz", None) in (None, "UTC", "+00:00"):
        return None
    return (_numbers(pc.local_timestamp(values)) - _numbers(values)).round()


def parser_mark(parse: Parser | None) -> str | None:
    """Return the mark by which a parser reads `1.500` or `1,500`, if it is one of plain numbers."""
    return next((mark for mark in ".," if parse and or_nan(parse, f"1{mark}500") == 1.5), None)


def iso_type(example: str) -> Any:
    zoned = example.endswith("Z") or "+" in example or "-" in example[10:]
    return pa.timestamp("us", "UTC" if zoned else None)


def as_array(values: Any) -> Any:
    """Return any column as one Arrow array. Python values of mixed kinds become text."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    elif not isinstance(values, pa.Array):
        try:
            return as_array(pa.array(values, from_pandas=True))
        except (pa.ArrowException, OverflowError, UnicodeError):
            texts = (
                None if v is None or v != v else str(v).encode(errors="replace") for v in values
            )
            return pa.array(list(texts), pa.string())
    if pa.types.is_nested(values.type) or isinstance(values, pa.ExtensionArray):
        return pa.array([str(value or "") for value in values.to_pylist()])
    return values.cast(pa.string()) if pa.types.is_large_string(values.type) else values


def _is_text(values: Any) -> bool:
    tests = (pa.types.is_primitive, pa.types.is_decimal)
    return pa.types.is_null(values.type) or not any(test(values.type) for test in tests)


def _numbers(values: Any) -> Floats:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    if pa.types.is_temporal(values.type):
        counts = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32())
        return _numbers(counts) / _TIME_UNITS[values.type.unit]
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _texts(values: Any) -> Texts:
    """Return a column as `Texts`, with an empty text for an empty cell."""
    encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    labels = encoded.dictionary
    labels = labels.view(pa.binary()) if pa.types.is_string(labels.type) else labels
    texts = [
        text.decode(errors="replace") if isinstance(text, bytes) else str(text)
        for text in labels.to_pylist()
    ]
    return Texts(encoded.indices.cast(pa.int32()).fill_null(len(texts)).to_numpy(), [*texts, ""])


def _cast(values: Any, parse: Parser) -> Any:
    """Raises `ArrowInvalid` unless each cell is plainly written."""
    values = pc.if_else(pc.equal(values, ""), None, values)
    if parse is iso_time:
        return values.cast(iso_type(next(iter(values.drop_null()[:1].to_pylist()), "")))
    if parser_mark(parse) == ",":
        values = pc.replace_substring_regex(values, r"^(-?[1-9]\d?\d?)\.(\d{3}(,|$))", r"\1\2")
        if not pc.any(pc.match_substring_regex(values, "[.a-zA-Z]")).as_py():
            return pc.replace_substring(values, ",", ".").cast(pa.float64())
    elif parser_mark(parse) == ".":
        return pc.utf8_trim(values, " ").cast(pa.float64())
    raise pa.ArrowInvalid


def _written_times(values: Any, parse: Parser) -> Floats:
    """Parse written times. Python reads each minute once, and Arrow adds the seconds."""
    parts = pc.extract_regex(values, _SECONDS)
    head, seconds, tail = parts.flatten()
    minutes = pc.coalesce(pc.binary_join_element_wise(head, tail, ""), values)
    return _texts(minutes).numbers(parse) + np.nan_to_num(
        _numbers(pc.replace_substring(seconds, ",", "."))
    )
