"""The crops: their names, standard moistures, bushels and highest believable yields."""

from functools import lru_cache
from typing import Any, NamedTuple

from .words import squeezed, words

POUND_KG = 0.45359237


class Crop(NamedTuple):
    name: str
    standard_moisture_pct: float | None
    """As usual in North American trade; `None` for a crop that is weighed fresh."""
    bushel_kg: float | None
    max_kg_ha: float
    """For a field's mean. Single readings can pass it."""


# Name, moisture %, lb/bu, t/ha, other names. The first crop found in a text wins, so that
# "corn silage" is forage and "sweet corn" no grain.
_TABLE = (
    ("forage", None, None, 120, "silage, ensilage, ensilaje, silagem, silomais, forraje, forragem, "
        "fourrage, fourrager, forrajero, sweet corn, haylage, alfalfa, grass"),
    ("sugarcane", None, None, 250, "sugar cane, cana de azucar, cana de acucar, canne a sucre, "
        "zuckerrohr"),
    ("sugar beet", None, None, 150, "sugar beets, beet, beets, remolacha, beterraba, betterave, "
        "zuckerruben"),
    ("potato", None, None, 120, "potatoes, patata, batata, pomme de terre, kartoffel, kartoffeln"),
    ("triticale", 13.5, 52, 16, "triticales, wintertriticale"),
    ("sorghum", 13.0, 56, 20, "milo, sorgo, sorgho"),
    ("wheat", 13.5, 60, 18, "durum, spelt, ww, sw, hrw, hrww, hrs, hrsw, srw, srww, cwrs, trigo, "
        "ble, froment, weizen, winterweizen, sommerweizen, hartweizen, dinkel, frumento"),
    ("barley", 14.5, 48, 17, "bar, cebada, cevada, orge, escourgeon, gerste, wintergerste, "
        "sommergerste, braugerste, orzo"),
    ("oats", 13.5, 32, 13, "oat, avena, aveia, avoine, hafer"),
    ("rye", 14.0, 56, 14, "centeno, centeio, seigle, roggen, winterroggen"),
    ("corn", 15.5, 56, 25, "maize, maiz, milho, mais, kornermais, popcorn"),
    ("soybean", 13.0, 60, 8, "soybeans, soy, soya, soja, sojabohne, sojabohnen"),
    ("canola", 8.5, 50, 9, "rapeseed, rape, osr, colza, raps, winterraps"),
    ("sunflower", 10.0, 25, 7, "sunflowers, girasol, girassol, tournesol, sonnenblume, "
        "sonnenblumen"),
    ("rice", 13.0, 45, 18, "paddy, arroz, riz, reis"),
    ("chickpeas", 14.0, 60, 6, "chickpea, chick peas, garbanzo, grao de bico, pois chiche"),
    ("lentils", 13.0, 60, 5, "lentil, lenteja, lentejas, lentilha, lentille, lentilles, linsen"),
    ("dry beans", 16.0, 60, 9, "edible beans, field beans, faba, navy beans, pinto, frijol, "
        "feijao, feverole, ackerbohne, ackerbohnen"),
    ("flax", 10.0, 56, 5, "flaxseed, linseed, lino, linho, ollein"),
    ("mustard", 9.5, 50, 5, "mostaza, mostarda, moutarde, senf"),
    ("peas", 14.0, 60, 8, "pea, guisante, guisantes, arveja, ervilha, pois, erbse, erbsen"),
)  # fmt: skip

CROPS = {
    name: Crop(name, moisture, pounds * POUND_KG if pounds else None, tonnes * 1000.0)
    for name, moisture, pounds, tonnes, _ in _TABLE
}
_SPELLINGS = {
    squeezed(spelling): CROPS[name]
    for name, *_, others in _TABLE
    for spelling in (name, *others.split(","))
}


@lru_cache(maxsize=256)
def find_crop(name: str | None) -> Crop | None:
    """The crop that a text names, as in `CORN_WET`, `Wheat (Hrd Rd Wtr)` or `Blé tendre`."""
    parts = words(name or "")[:20]
    runs = {"".join(parts[at : at + size]) for at in range(len(parts)) for size in (1, 2, 3)}
    return next((crop for spelling, crop in _SPELLINGS.items() if spelling in runs), None)


def crop_in_title(title: str) -> Crop | None:
    """The one crop that a file's name spells out. Short forms there could be anything."""
    found = {_SPELLINGS.get(word) for word in words(title) if len(word) > 3} - {None}
    return found.pop() if len(found) == 1 else None


def yield_from_flow(flow_kg_s: Any, speed_m_s: Any, width_m: Any) -> Any:
    """Wet kg/ha, of numbers or of arrays."""
    return flow_kg_s * 10_000 / (speed_m_s * width_m)


def dried(mass: Any, moisture_pct: Any, standard_pct: Any) -> Any:
    """What a mass of grain would weigh at the standard moisture. Drier grain gains."""
    return mass * (100 - moisture_pct) / (100 - standard_pct)
