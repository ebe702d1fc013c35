"""One reading of a yield monitor, in the units used everywhere inside."""

from typing import Literal, NamedTuple

MoistureBasis = Literal["dry", "wet", "as-logged"]


class Record(NamedTuple):
    """All that a source told about one moment. `None` means that it did not tell.

    Position and yield must be named, but a monitor can fail to give either: such a record is
    still a record, and gets a reason.

    Journals and the frames wire store the values by position, so new fields go at the end.
    """

    lon: float | None
    lat: float | None
    yield_kg_ha: float | None
    time_s: float | None = None
    """Unix time where the monitor knows the date, else its own count of seconds."""
    flow_kg_s: float | None = None
    """The flow of wet mass."""
    speed_m_s: float | None = None
    width_m: float | None = None
    header_down: bool | None = None
    moisture_pct: float | None = None
    machine: str | None = None
    field: str | None = None
    crop: str | None = None
    """The crop table's name for it, or the source's own word where the table has none."""
    basis: MoistureBasis = "as-logged"
    """The moisture that `yield_kg_ha` stands at."""
    standard_moisture_pct: float | None = None
    """The moisture that "dry" stands for, where that is known."""
    interval_s: float | None = None
    """Time since the record before, as logged."""
    distance_m: float | None = None
    """Travel since the record before, as logged."""
    pass_number: int | None = None
    sequence: int | None = None
    """The source's own row counter, which orders a machine's records where time does not."""
    date: str | None = None
    """The day (`2024-07-18`) or only the year (`2024`), where `time_s` does not give it."""
    fix_quality: int | None = None
    """The quality as in NMEA's GGA sentence, where 0 is no fix."""
    footprint: bytes | None = None
    """The ground cut, as WKB in degrees, where the source logs polygons. `lon` and `lat` are
    then its centroid."""
    elevation_m: float | None = None
    heading_deg: float | None = None
    """Direction of travel as logged, clockwise from north."""
    cut: str | None = None
    """Which cut of the season, for a crop that is harvested several times."""
    variety: str | None = None
    load: str | None = None
    """The log's own name for the load that the record belongs to."""
    protein_pct: float | None = None
    utc_offset_s: float | None = None
    """How far the log's own clock is ahead of `time_s`, where the log states a time zone."""
    blocked_share: float | None = None
    """YieldFlo's raw reading. With it and the next three, a better zero can correct the flow."""
    full_flow_kg_s: float | None = None
    """The flow that a blocked share of 1 above the zero stands for."""
    empty_share: float | None = None
    """The zero that the flow was computed with."""
    empty_is_measured: bool | None = None
    """False while that zero is only a guess."""
