"""The bands that the models use, and what files and catalogues call them."""

import re

BANDS = ("B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12")
BLUE, RED, NEAR_INFRARED = "B02", "B04", "B08"
CLASSES = "SCL"
"""The scene classification layer."""

_WORDS = {
    "blue": "B02",
    "green": "B03",
    "red": "B04",
    "nir": "B08",
    "nir08": "B8A",
    "nir2": "B8A",
    "narrownir": "B8A",
    "swir1": "B11",
    "swir16": "B11",
    "swir2": "B12",
    "swir22": "B12",
    "scl": CLASSES,
} | {f"{edge}{number}": f"B0{number + 4}" for edge in ("re", "rededge") for number in (1, 2, 3)}
_CODE = re.compile(r"(?<![a-z])b(?:and)?(0?8a|\d\d?)(?![a-z\d])", re.IGNORECASE)
_WORD = re.compile(
    r"(?<![a-z])(red[ _-]?edge[ _-]?\d?|narrow[ _-]?nir|swir[ _-]\d|"
    rf"{'|'.join(_WORDS)})(?![a-z\d])",
    re.IGNORECASE,
)
_DERIVED = re.compile(
    r"(?<![a-z])(g?ndvi|ndre|nd[wm]i|evi|m?savi|tci|pvi|aot|wvp|msk|qa)(?![a-z])", re.IGNORECASE
)
_RESOLUTION = re.compile(r"(?<![a-z\d])r?[126]0m(?![a-z\d])", re.IGNORECASE)


def band_named(text: str) -> str | None:
    """The band in a name, if the models or the cloud mask use it.

    >>> [band_named(name) for name in ("T30TUM_B8A_20m", "b4", "Red edge 2", "B01", "NDVI")]
    ['B8A', 'B04', 'B06', None, None]
    """
    if _DERIVED.search(text):
        return None
    words = [_WORDS.get(re.sub(r"[ _-]", "", word.lower())) for word in _WORD.findall(text)]
    codes = [f"B{code.upper().lstrip('0'):0>2}" for code in _CODE.findall(text)]
    if CLASSES in words:
        return CLASSES
    if codes:
        return codes[-1] if codes[-1] in BANDS else None
    return words[-1] if words else None


def bands_described(descriptions: tuple[str | None, ...]) -> list[str | None]:
    """Name a file's bands from its own descriptions.

    Descriptions such as `b1, b2, b3` only count the bands, and `red barn_1, red barn_2` only repeat
    the file's name. Neither is believed.
    """
    texts = [text or "" for text in descriptions]
    bands = [band_named(text) for text in texts]
    codes = [code for text in texts for code in _CODE.findall(text)[-1:]]
    numbers = [int(code) if code.isdigit() else None for code in codes]
    counted = any(numbers == list(range(first, first + len(codes))) for first in (0, 1))
    if (codes and counted) or (len(bands) > 1 and len(set(bands)) == 1):
        return [None] * len(texts)
    return bands


def without_band(path: str) -> str:
    """Remove the band from a path, which leaves what one scene's band files have in common."""
    for pattern in (_CODE, _WORD, _RESOLUTION):
        path = pattern.sub("", path)
    return path
