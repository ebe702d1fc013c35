"""One scene: where its bands lie, and what its metadata says of them."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

from defusedxml import ElementTree

from .bands import BANDS, band_named

if TYPE_CHECKING:
    from .tokens import BlobTokens

BASELINE_OFFSET = -0.1
"""Products from processing baseline 04.00 on need this added to give true reflectance."""
DN_PER_REFLECTANCE = 10_000


class Offset(NamedTuple):
    reflectance: float
    """The offset that must be added to the scaled values."""
    evidence: str


class Extent(NamedTuple):
    """The ground under a whole raster, for files that do not say it themselves."""

    crs: str
    bounds: tuple[float, float, float, float]


@dataclass(frozen=True)
class Metadata:
    day: date
    baseline: float = 0.0
    """The processing baseline, or 0 where it is not known."""
    offset: Offset | None = None
    extent: Extent | None = None


class BandFile(NamedTuple):
    location: str
    """A path that GDAL opens, or a URL."""
    band_index: int = 1


@dataclass(frozen=True)
class Scene:
    name: str
    metadata: Metadata
    layers: dict[str, BandFile]
    tokens: "BlobTokens | None" = None
    """Signs the URLs of a STAC item's assets, where they need it."""


class Catalogue(NamedTuple):
    scenes: list[Scene]
    unusable: dict[str, str]
    """Files or items that make no scene, each with why."""


def baseline_offset(baseline: float, told_by: str) -> Offset:
    offset = BASELINE_OFFSET if baseline >= 4 else 0.0
    return Offset(offset, f"baseline {baseline:05.2f} in {told_by}")


def product_metadata(xml: bytes) -> Metadata:
    """Read a SAFE product's `MTD_MSIL2A.xml`."""
    root = ElementTree.fromstring(xml)
    day = date.fromisoformat(root.findtext(".//PRODUCT_START_TIME", "")[:10])
    baseline = float(root.findtext(".//PROCESSING_BASELINE", "0"))
    offset_dn = float(root.findtext(".//BOA_ADD_OFFSET", "0"))
    return Metadata(day, baseline, Offset(offset_dn / DN_PER_REFLECTANCE, "MTD_MSIL2A.xml"))


def item_assets(item: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return a STAC item's assets by band, taking `B04_10m` rather than `B04_20m`."""
    named = ((band_named(key), key) for key in sorted(item["assets"], reverse=True))
    return {band: item["assets"][key] for band, key in named if band and not key.endswith("-jp2")}


def item_metadata(item: dict[str, Any]) -> Metadata:
    properties = item["properties"]
    day = date.fromisoformat((properties.get("datetime") or properties["start_datetime"])[:10])
    baseline = float(properties.get("s2:processing_baseline") or 0)
    asset = next((asset for band, asset in item_assets(item).items() if band in BANDS), {})
    told = properties | asset | next(iter(asset.get("raster:bands", ())), {})
    listed = told.get("offset", told.get("raster:offset"))

    # Earth Search lists an offset even where it has already taken it out of the pixels.
    if properties.get("earthsearch:boa_offset_applied"):
        offset = Offset(0.0, "the item says that it is already applied")
    elif listed is not None:
        offset = Offset(float(listed), "listed in the item")
    else:
        offset = baseline_offset(baseline, "the item") if baseline else None
    return Metadata(day, baseline, offset, _item_extent(told))


def _item_extent(told: dict[str, Any]) -> Extent | None:
    crs = told.get("proj:code") or (told.get("proj:epsg") and f"EPSG:{told['proj:epsg']}")
    if not (crs and "proj:transform" in told and "proj:shape" in told):
        return None
    step_x, _, west, _, step_y, north = told["proj:transform"][:6]
    rows, columns = told["proj:shape"]
    # Only a code is passed on: GDAL would take other text for a file or a URL to open.
    code = int(crs.removeprefix("EPSG:"))
    return Extent(f"EPSG:{code}", (west, north + rows * step_y, west + columns * step_x, north))
