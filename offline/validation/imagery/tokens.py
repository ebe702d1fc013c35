"""Planetary Computer's access tokens, which anyone can have but which expire."""

import json
import math
import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, TypeVar
from urllib.parse import urljoin, urlsplit

from ....stream.errors import InputError

Result = TypeVar("Result")

BLOB_DOMAIN = "blob.core.windows.net"
_RENEW_EARLY_S = 300
"""A token must outlast the reading of an asset, with all its retries."""
_ASK_AGAIN_S = 60
"""Wait after a refusal, so that a rate-limited service is not asked once for every band."""


class _Token(NamedTuple):
    query: str
    renew_at_s: float
    """The Unix time at which to fetch a new token."""
    refusal: str = ""
    """Why there is no token."""


class BlobTokens:
    """A token for each Azure storage container, from the STAC API's own server.

    `get` fetches a URL's text. Scenes are read in several threads, which share the tokens.
    """

    def __init__(self, api_url: str, get: Callable[[str], str]) -> None:
        self._api_url, self._get = api_url, get
        self._tokens: dict[str, _Token] = {}
        self._lock = threading.Lock()

    def read(self, href: str, reader: Callable[[str], Result]) -> Result:
        """Call `reader` with the asset's URL, signed with a fresh token if it needs one."""
        address = urlsplit(href)
        account, _, domain = address.netloc.partition(".")
        if domain != BLOB_DOMAIN or address.query:
            return reader(href)
        container = f"{account}/{address.path.lstrip('/').partition('/')[0]}"
        token = self._token(container)
        try:
            return _read_with(token, href, reader)
        except InputError as error:
            if token.refusal or "response code: 403" not in str(error):
                raise
        # The token was withdrawn, or this computer's clock is behind.
        return _read_with(self._token(container, rejected=token), href, reader)

    def _token(self, container: str, rejected: _Token | None = None) -> _Token:
        with self._lock:
            token = self._tokens.get(container)
            if token is None or token is rejected or time.time() >= token.renew_at_s:
                token = self._tokens[container] = self._request(container)
            return token

    def _request(self, container: str) -> _Token:
        try:
            answer = json.loads(self._get(urljoin(self._api_url, f"/api/sas/v1/token/{container}")))
            expiry = answer.get("msft:expiry")
            expiry_s = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
            return _Token(answer["token"], expiry_s - _RENEW_EARLY_S)
        except InputError as error:
            refusal = str(error)
        except (ValueError, KeyError, TypeError, AttributeError):
            refusal = "its answer holds no token"
        return _Token("", time.time() + _ASK_AGAIN_S, refusal)


def _read_with(token: _Token, href: str, reader: Callable[[str], Result]) -> Result:
    """Read an asset. It is tried without a token too, as other catalogues' containers are
    public."""
    try:
        return reader(f"{href}?{token.query}" if token.query else href)
    except InputError as error:
        if not token.refusal:
            raise
        raise InputError(
            f"needs an access token, which the STAC server did not give: {token.refusal}. "
            f"Without one it {error}"
        ) from None
