"""Which column of a file of weights holds what, and in which unit."""

import re
from typing import NamedTuple

from ...stream.corrections.gains.calibration_loads import MassUnit
from ...stream.crops import POUND_KG
from ...stream.errors import InputError
from ...stream.words import squeezed, words

_SPELLINGS: dict[str, tuple[MassUnit, float]] = {
    "kg kgs kilo kilos kilogram kilograms": ("kg", 1.0),
    "t tonne tonnes mt metricton metrictons tonelada toneladas tonnen": ("kg", 1000.0),
    "dt": ("kg", 100.0),
    "lb lbs pound pounds": ("kg", POUND_KG),
    "cwt": ("kg", 100 * POUND_KG),
    "shortton shorttons uston ustons": ("kg", 2000 * POUND_KG),
    "bu bushel bushels": ("bu", 1.0),
}
_UNITS = {name: unit for names, unit in _SPELLINGS.items() for name in names.split()}
_TONS = ("ton", "tons")
_MASS_WORDS = frozenset(words("mass weight wt weighed peso gewicht masse poids"))
_NET_WORDS, _GROSS_WORDS = (
    frozenset(words("net netto neto")),
    frozenset(words("gross brutto bruto")),
)
_TARE_WORDS = frozenset(words("tare tara"))
_OTHER_WORDS = frozenset(words("total wet dry load grain scale ticket in"))
"""Words that a mass's heading may have too. Any other shows a test weight, a yield or the like."""
_WORD = "|".join(
    sorted(_MASS_WORDS | _NET_WORDS | _GROSS_WORDS | _TARE_WORDS | _OTHER_WORDS, reverse=True)
)
_MASS_HEADING = re.compile(
    f"((?:{_WORD}){{0,4}})({'|'.join([*_UNITS, *_TONS])})?((?:{_WORD}){{0,2}})"
)
"""It is matched without the breaks between words, since `NetWeightLbs` has none."""
_ROLES = {
    spelling: role
    for role, spellings in {
        "field": "field fieldname paddock lote campo schlag parcelle",
        "year": "year cropyear harvestyear season",
        "load": "load loadname loadid loadno loadnumber loadnr",
        "machine": "machine machinename machineid combine harvester",
        "moisture": "moisture moist mc moisturecontent grainmoisture humedad feuchte humidite",
        "unit": "unit units uom",
        "date": "date day startdate fecha datum",
        "end_date": "enddate",
        "start": "start starttime started begin from timestart startdatetime loadstart inicio",
        "end": "end endtime ended stop stoptime finish finished to timeend enddatetime loadend fin",
    }.items()
    for spelling in spellings.split()
}
_IDLE_WORDS = frozenset(words("pct percent utc local"))


class MassColumn(NamedTuple):
    place: int
    unit: str
    """As its heading spells it; empty where the rows must tell."""
    dry: bool
    tare: int | None = None
    """For a gross weight, the column to take off."""

    @property
    def is_bushels(self) -> bool:
        return _UNITS.get(self.unit, ("kg",))[0] == "bu"


class TicketColumns(NamedTuple):
    places: dict[str, int]
    """By role, for all but the masses."""
    masses: list[MassColumn]
    """The best first. A row's mass is in the first that it fills."""
    in_utc: bool

    def cell(self, row: list[str], role: str) -> str:
        return row[self.places[role]] if role in self.places else ""


def find_columns(lines: list[list[str]], file: str) -> tuple[TicketColumns, list[list[str]]]:
    """The columns, and the rows below their header, padded to its length."""
    for number, header in enumerate(lines):
        places: dict[str, int] = {}
        for place, heading in enumerate(header):
            name = "".join(word for word in words(heading) if word not in _IDLE_WORDS)
            if name in _ROLES:
                places.setdefault(_ROLES[name], place)
        if not places.keys() & {"field", "load", "start"} or not _mass_columns(header):
            continue
        width = len(header)
        rows = [row + [""] * (width - len(row)) for row in lines[number + 1 :] if row != header]
        if rows and any(squeezed(rows[0][each.place]) in _UNITS for each in _mass_columns(header)):
            header = [
                name if (_parse(name) or ("",))[0] else f"{name} {unit}"
                for name, unit in zip(header, rows.pop(0), strict=False)
            ]
        in_utc = "start" in places and "utc" in words(header[places["start"]])
        if "start" not in places or "end" not in places:
            # One time alone is when the truck was weighed, which tells nothing of the records.
            places = {role: at for role, at in places.items() if role not in ("start", "end")}
        if places.keys() & {"field", "load", "start"}:
            return TicketColumns(places, _mass_columns(header), in_utc), rows
    raise InputError(
        f"{file}: weights need a header with a mass (mass_kg, mass_t, mass_lb or bushels) and with "
        "field, or load, or start and end. An example is field,mass_kg,moisture_pct"
    )


def mass_unit(text: str) -> tuple[MassUnit, float]:
    """The unit that a mass is kept in, and the size of the written unit in it."""
    if (name := squeezed(text)) in _UNITS:
        return _UNITS[name]
    if name in _TONS:
        raise ValueError("a ton may be metric or short: write t or short tons")
    unit = f"{text} is no unit of mass" if text else "the mass has no unit"
    raise ValueError(f"{unit}: name its column mass_kg, mass_t, mass_lb or bushels")


def _mass_columns(header: list[str]) -> list[MassColumn]:
    """Net weights come first, then gross weights less their tare, then bushels and dry masses."""
    parsed = [(place, *found) for place, name in enumerate(header) if (found := _parse(name))]
    tare = next((place for place, _, rest in parsed if rest & _TARE_WORDS), None)
    columns = []
    for place, unit, rest in parsed:
        column = MassColumn(place, unit, "dry" in rest)
        if column.is_bushels:
            # An elevator's gross bushels are the net weight's, and its net bushels are shrunk.
            is_net = bool(rest & _NET_WORDS) and "wet" not in rest
            columns.append(column._replace(dry=column.dry or is_net))
        elif not rest & _TARE_WORDS:
            columns.append(column._replace(tare=tare if rest & _GROSS_WORDS else None))
    gross = {place for place, _, rest in parsed if rest & _GROSS_WORDS}
    return sorted(columns, key=lambda each: (each.dry, each.is_bushels, each.place in gross))


def _parse(heading: str) -> tuple[str, frozenset[str]] | None:
    """A mass's heading as its unit and its other words, or `None` for any other heading."""
    if not (found := _MASS_HEADING.fullmatch(squeezed(heading))):
        return None
    rest, unit = frozenset(re.findall(_WORD, found[1] + found[3])), found[2] or ""
    # A lone `t` is more often a time or a temperature.
    is_mass = rest - _OTHER_WORDS or unit not in ("", "t") or (unit and rest)
    return (unit, rest) if is_mass else None
