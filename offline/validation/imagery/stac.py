"""Scenes from a STAC API. Only this module, and only when given a URL, leads to the network."""

import warnings
from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from pystac import Link
from pystac_client import Client
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from urllib3 import Retry

from ....stream.errors import InputError, LimitError
from . import pixels
from .bands import BANDS
from .scene import BandFile, Catalogue, Scene, item_assets, item_metadata
from .tokens import BlobTokens

COLLECTIONS = ("sentinel-2-l2a", "sentinel-2-c1-l2a")
MAX_ITEMS = 3000
_PAGE_ITEMS = 100


class _WebOnly(StacApiIO):
    """Follows web links only. pystac-client would open a server's other links as local files."""

    def read_text(self, source: Any, *args: Any, **kwargs: Any) -> str:
        href = source.to_dict()["href"] if isinstance(source, Link) else str(source)
        if not pixels.is_url(href):
            raise InputError(f"it links to {href}, which is not an http(s) URL")
        return super().read_text(source, *args, **kwargs)


def search_stac(
    url: str, collections: Sequence[str], bbox: Sequence[float], first: date, last: date
) -> Catalogue:
    """The scenes over a box of degrees, from the first of `collections` that has any."""
    # A search is a POST that changes nothing, so it may be repeated like a GET.
    retry = Retry(
        pixels.RETRIES,
        backoff_factor=pixels.RETRY_DELAY_S,
        status_forcelist=(429, 500, 502, 503, 504),
        allowed_methods=None,
        respect_retry_after_header=False,
    )
    address = urlsplit(url)
    web = _WebOnly(max_retries=retry)
    items: list[dict[str, Any]] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            client = Client.open(
                address._replace(query="").geturl(),
                parameters=dict(parse_qsl(address.query)),
                stac_io=web,
                timeout=pixels.TIMEOUT_S,
            )
            for collection in collections:
                search = client.search(
                    collections=[collection],
                    bbox=list(bbox),
                    datetime=f"{first}/{last}",
                    limit=_PAGE_ITEMS,
                    max_items=MAX_ITEMS + 1,
                )
                if items := list(search.items_as_dicts()):
                    break
    except Exception as error:  # A server can answer anything, and pystac then raises anything.
        message = f"{url} did not answer as a STAC API: {str(error)[:300]}"
        raise InputError(pixels.without_secrets(message)) from None
    if len(items) > MAX_ITEMS:
        raise LimitError(f"the STAC search gave over {MAX_ITEMS:,} items: shorten --season")

    tokens = BlobTokens(url, partial(_get_text, web))
    catalogue = Catalogue([], {})
    for number, item in enumerate(items, 1):
        name = str(item.get("id", f"item {number}"))
        try:
            catalogue.scenes.append(Scene(name, item_metadata(item), _layers(item), tokens))
        except InputError as error:
            catalogue.unusable[name] = str(error)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            catalogue.unusable[name] = f"is not a valid STAC item: {error!r}"
    return catalogue


def _layers(item: dict[str, Any]) -> dict[str, BandFile]:
    home = next((link["href"] for link in item.get("links", ()) if link["rel"] == "self"), "")
    layers = {
        band: BandFile(_web_address(band, asset, home)) for band, asset in item_assets(item).items()
    }
    if not layers.keys() & set(BANDS):
        raise InputError("has none of the Sentinel-2 bands that the models use")
    return layers


def _web_address(band: str, asset: dict[str, Any], home: str) -> str:
    """The asset's own URL, or else an alternate one that the item lists."""
    hrefs = [urljoin(home, each["href"]) for each in (asset, *asset.get("alternate", {}).values())]
    if href := next(filter(pixels.is_url, hrefs), None):
        return href
    place = f"its {band} is at {pixels.without_secrets(hrefs[0])}"
    if hrefs[0].lower().startswith("s3://"):
        raise InputError(
            f"is only in S3 storage, which needs an account and is not read: {place}. "
            "Choose a --collection with https assets, or download the scenes and give their folder"
        )
    raise InputError(f"has no web address: {place}, no http(s) URL")


def _get_text(web: StacApiIO, url: str) -> str:
    try:
        return web.request(url)
    except APIError as error:
        status = getattr(error, "status_code", None)
        cause = f"HTTP status {status}" if status else pixels.without_secrets(str(error))[:300]
        raise InputError(cause) from None
