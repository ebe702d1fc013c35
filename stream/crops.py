"""The crops: their names, standard moistures, bushels and highest believable yields."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from .words import squeezed, words

POUND_KG = 0.45359237
SILAGE_MOISTURE_PCT = 50.0
"""No combine threshes grain this wet, and whole plants are chopped at 55 to 75%."""
_CHOPPED = ("corn", "sorghum")
"""The grain crops that are so often chopped that their mass alone shows it."""
_SILAGE_FACTOR = 1.3


class Crop(NamedTuple):
    name: str
    standard_moisture_pct: float | None
    """The North American trade's standard, or `None` for a crop that is reported as weighed."""
    bushel_kg: float | None
    max_kg_ha: float
    """The highest believable mean of a field. Single readings can pass it."""


# Name, moisture %, lb/bu, t/ha, other names. docs/formats.md gives the sources of the moistures
# and bushels. The highest yields are our own round figures, set above any usual harvest.
_TABLE = (
    ("forage", None, None, 120, "silage, ensilage, ensilaje, ensilado, silagem, silomais, forraje, "
        "forragem, fourrage, mais fourrager, maiz forrajero, sorgo forrajero, sweet corn, haylage, "
        "hay, alfalfa, lucerne, luzerne, grass, ryegrass, gras, snijmais"),
    ("sugarcane", None, None, 250, "sugar cane, cane, cana, canne a sucre, zuckerrohr"),
    ("sugar beet", None, None, 150, "sugar beets, beet, beets, remolacha, beterraba, betterave, "
        "zuckerruben"),
    ("potato", None, None, 120, "potatoes, patata, batata, pomme de terre, kartoffel, kartoffeln"),
    # A log that says only "cotton" may hold either, so both have seed cotton's ceiling.
    ("cotton", None, None, 12, "lint, algodon, algodao, coton, baumwolle"),
    ("seed cotton", None, None, 12, "algodon bruto, algodao em caroco, coton graine"),
    ("triticale", 13.5, 52, 16, "triticales, ragvete, pszenzyto"),
    ("sorghum", 13.0, 56, 20, "milo, sorgo, sorgho"),
    ("wheat", 13.5, 60, 18, "durum, spelt, trigo, ble, froment, weizen, hartweizen, dinkel, "
        "frumento, tarwe, hvede, hvete, vete, pszenica, пшеница, пшениця"),
    ("barley", 14.5, 48, 17, "cebada, cevada, orge, escourgeon, gerste, braugerste, orzo, gerst, "
        "byg, bygg, jeczmien, ячмень, ячмінь"),
    ("oats", 13.5, 32, 13, "oat, avena, aveia, avoine, hafer, haver, havre, owies, овес"),
    ("rye", 14.0, 56, 14, "centeno, centeio, seigle, roggen, rogge, zyto, рожь"),
    ("corn", 15.5, 56, 25, "maize, maiz, milho, mais, majs, kukurydza, кукуруза, кукурудза"),
    ("popcorn", 15.5, 56, 25, "pop corn, pisingallo, maiz pisingallo, milho pipoca"),
    ("soybean", 13.0, 60, 8, "soybeans, soy, soya, soja, sojabohne, sojabohnen, soia, соя"),
    ("canola", 8.5, 50, 9, "rapeseed, rape, osr, colza, raps, rzepak, рапс"),
    ("sunflower", 10.0, 25, 7, "sunflowers, girasol, girassol, tournesol, sonnenblume, "
        "sonnenblumen, girasole, подсолнечник, соняшник"),
    ("rice", 13.0, 45, 18, "paddy, arroz, riz, reis, riso"),
    ("chickpeas", 14.0, 60, 6, "chickpea, garbanzo, garbanzos, grao de bico, pois chiche"),
    ("lentils", 13.0, 60, 5, "lentil, lenteja, lentejas, lentilha, lentille, lentilles, linsen"),
    ("dry beans", 16.0, 60, 9, "edible beans, field beans, faba, navy beans, pinto, frijol, "
        "feijao, feverole, ackerbohne, ackerbohnen"),
    ("flax", 10.0, 56, 5, "flaxseed, linseed, lino, linho, ollein"),
    ("mustard", 9.5, 50, 5, "mostaza, mostarda, moutarde, senf"),
    ("peas", 14.0, 60, 8, "pea, guisante, guisantes, arveja, ervilha, pois, erbse, erbsen"),
    ("millet", 13.0, 50, 8, "proso, mijo, milheto, painco, hirse, просо"),
    ("buckwheat", None, 48, 5, "buck wheat, ble noir, sarrasin, buchweizen, trigo sarraceno, "
        "trigo mourisco, alforfon, grano saraceno, gryka, гречиха"),
    ("safflower", None, None, 6, "cartamo, carthame, saflor"),
    ("lupins", 14.0, None, 7, "lupin, lupine, lupines, lupinen, lupino, altramuz, tremoco"),
    ("peanuts", 10.5, None, 12, "peanut, groundnut, groundnuts, mani, cacahuete, amendoim, "
        "arachide, erdnuss"),
)  # fmt: skip

CROPS = {
    name: Crop(name, moisture, pounds * POUND_KG if pounds else None, tonnes * 1000.0)
    for name, moisture, pounds, tonnes, _ in _TABLE
}
VARYING_BUSHELS = ("oats", "sunflower", "popcorn", "buckwheat", "triticale")
"""The crops whose bushel differs from one country or monitor to the next."""

_SPELLINGS = {
    squeezed(spelling): CROPS[name]
    for name, *_, others in _TABLE
    for spelling in (name, *others.split(","))
}
_CODES = dict.fromkeys(words("ww sw hrw hrww hrs hrsw srw srww cwrs"), CROPS["wheat"])
_CODES["bar"] = CROPS["barley"]
_SEASON = re.compile("^(winter|spring|sommer|zomer|vinter|host|var|korner)")
_PREVIOUS_CROP = frozenset(words("after following on ex nach après sur tras después após sobre"))
_OTHER_CROPS = frozenset(
    words("beans camelina canary canaryseed carrots clover coffee grapes hemp onions poppy quinoa")
    + words("sesame teff tomatoes vetch")
)
_CROP_QUALIFIERS = frozenset(
    words("winter spring hard soft red white yellow hrd rd wtr spr wet dry feed malt malting oil")
    + words("tendre dur duro blando d de hiver printemps invierno primavera grano")
)
_PLACEHOLDERS = frozenset(
    words("no not none unknown undefined unspecified unassigned default other crop product grain")
    + words("sin sem aucun kein keine desconocido inconnu unbekannt")
)


@lru_cache(maxsize=256)
def find_crop(name: str | None) -> Crop | None:
    """Return the crop that a text names, as in `CORN_WET`, `Peas-Chick` or `Soybeans after wheat`.

    The first name in the text wins, the longest first. Forage wins anywhere, as in `Corn Silage`.
    A short code counts only where no crop is spelt out, so that `Canola SW` is no spring wheat.
    """
    parts = words(name or "")[:20]
    parts = parts[: next((at for at, p in enumerate(parts) if at and p in _PREVIOUS_CROP), None)]
    runs = [parts[at : at + size] for at in range(len(parts)) for size in (3, 2, 1)]
    spellings = (_SEASON.sub("", "".join(order)) for run in runs for order in (run, run[::-1]))
    found = [_SPELLINGS[spelling] for spelling in spellings if spelling in _SPELLINGS]
    found += [_CODES[part] for part in parts if part in _CODES]
    return CROPS["forage"] if CROPS["forage"] in found else next(iter(found), None)


def crop_name(
    word: str | None, fallback: str | None = None, is_product: bool = False
) -> str | None:
    """Return the name of the crop that a source gives as `word`. `fallback` is the user's crop.

    A crop that is not in the table keeps the source's word, unless that is a code, a hybrid's name
    or a placeholder. A column of products often holds varieties, so there it must be a known word.
    """
    if crop := find_crop(word) or find_crop(fallback):
        return crop.name
    parts = set(words(word or ""))
    is_name = parts and not parts & _PLACEHOLDERS and not any(map(str.isdigit, parts))
    return fallback or (word if parts & _OTHER_CROPS or (is_name and not is_product) else None)


def variety_name(product: str | None) -> str | None:
    """Return a product's name if it says more than a crop does: `DKC61-54`, but not `CORN WET`."""
    rest = [word for word in words(product or "") if word not in _PLACEHOLDERS | _CROP_QUALIFIERS]
    is_crop = _SEASON.sub("", "".join(rest)) in {"", *_SPELLINGS, *_CODES, *_OTHER_CROPS}
    return None if is_crop or all(map(find_crop, rest)) else product


def standard_moisture_pct(name: str | None, wanted_pct: float | None = None) -> float | None:
    """Return the moisture that a crop's yield is dried to: the user's, or else the trade's."""
    crop = find_crop(name)
    return crop.standard_moisture_pct if crop and wanted_pct is None else wanted_pct


def is_silage(name: str | None, kg_ha: float, moisture_pct: float) -> bool:
    """Whether a grain crop's median yield and moisture, which may be NaN, are of whole plants."""
    crop = find_crop(name)
    if not (crop and crop.bushel_kg):
        return False
    # Beside a moisture like grain's, a yield just over the maximum is more likely miscalibrated.
    most_kg_ha = crop.max_kg_ha * (_SILAGE_FACTOR if moisture_pct > 0 else 1)
    return moisture_pct > SILAGE_MOISTURE_PCT or (crop.name in _CHOPPED and kg_ha > most_kg_ha)


def crop_in_title(title: str) -> Crop | None:
    """Return the one crop that a file's name spells out. Short words could be anything."""
    found = {_SPELLINGS.get(word) for word in words(title) if len(word) > 3} - {None}
    return found.pop() if len(found) == 1 else None


def yield_from_flow(flow_kg_s: Any, speed_m_s: Any, width_m: Any) -> Any:
    """Return the wet yield in kg/ha, for numbers or arrays."""
    return flow_kg_s * 10_000 / (speed_m_s * width_m)


def dried(mass: Any, moisture_pct: Any, standard_pct: Any) -> Any:
    """Return what a mass of grain would weigh at the standard moisture. Drier grain gains."""
    return mass * (100 - moisture_pct) / (100 - standard_pct)
