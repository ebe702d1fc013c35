"""Every request goes to a server on loopback; the real items' links are rewritten to it."""

import copy
import json
import re
import threading
import warnings
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
import rasterio.shutil
from yieldstream.offline.validation.imagery import clear_days, pixels, stac, tokens
from yieldstream.offline.validation.imagery.scene import item_assets, item_metadata
from yieldstream.stream.errors import InputError, LimitError
from yieldstream.stream.grid import Grid

from tests.offline.validation.support import band, features, outcomes, write_raster

CLEAR, CLOUDY = "S2B_33TWM_20230813_0_L2A", "S2B_33TWM_20230810_0_L2A"
CATALOG = {"type": "Catalog", "id": "api", "description": "", "stac_version": "1.0.0"}


class Api(BaseHTTPRequestHandler):
    """Two items a page, and a next link even on the last, as Earth Search has."""

    def do_GET(self):
        api, path = self.server, urlsplit(self.path).path
        api.requests.append(self.path)
        if api.failures.get(path):
            api.failures[path] -= 1
            return self.answer(503)
        if path == "/stall":
            return api.closing.wait()
        if path.startswith("/api/sas/v1/token/127/"):
            return self.answer(*api.token_refusal) if api.token_refusal else self.issue_token()
        if path in api.files:
            if api.signed and int(self.path.partition("?sig=")[2] or 0) < api.oldest_valid_token:
                return self.answer(403)
            content = api.files[path]
            if not (asked := re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
                return self.answer(200, content)
            part = content[int(asked[1]) : int(asked[2]) + 1]
            api.bytes_sent += len(part)
            span = f"bytes {asked[1]}-{int(asked[1]) + len(part) - 1}/{len(content)}"
            return self.answer(206, part, {"Content-Range": span})
        if path == "/search":
            return self.search(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if path != "/":
            return self.answer(404)
        search = {"rel": "search", "type": "application/geo+json", "href": f"{api.url}/search"}
        page = dict(CATALOG)
        page["conformsTo"] = [
            f"https://api.stacspec.org/v1.0.0/{c}" for c in ("core", "item-search")
        ]
        return self.answer(200, json.dumps(page | {"links": [search, *api.links]}).encode())

    do_POST = do_HEAD = do_GET

    def issue_token(self):
        api = self.server
        api.tokens_issued += 1
        expiry = datetime.now(UTC) + timedelta(seconds=api.token_life_s)
        token = {"token": f"sig={api.tokens_issued}", "msft:expiry": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}
        self.answer(200, json.dumps(token).encode())

    def search(self, query):
        api, start = self.server, query.get("next", 0)
        api.queries.append(query)
        items = [item for item in api.items if item["collection"] in query["collections"]]
        link = {"rel": "next", "method": "POST", "href": api.next_href or f"{api.url}/search"}
        link["body"] = query | {"next": start + api.step}
        page = {"type": "FeatureCollection", "features": items[start : start + 2], "links": [link]}
        self.answer(200, json.dumps(page).encode())

    def answer(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def api(tmp_path, monkeypatch):
    monkeypatch.setattr(pixels, "RETRY_DELAY_S", 0.01)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    server.url, server.closing = f"http://127.0.0.1:{server.server_port}", threading.Event()
    server.items, server.links, server.requests, server.queries = [], [], [], []
    server.files, server.failures, server.bytes_sent = {}, {}, 0
    server.next_href, server.step = None, 2
    server.signed, server.token_refusal, server.token_life_s = False, None, 3600
    server.tokens_issued, server.oldest_valid_token = 0, 1
    server.features = lambda url=server.url, **options: features(
        url, **({"cache": tmp_path / "cache"} | options)
    )

    def serve(item, files, query=""):
        """Only the assets in `files` stay, and no link of the item's own."""
        item = copy.deepcopy(item) | {"links": []}
        item["assets"] = {key: item["assets"][key] for key in files}
        for key, file in files.items():
            # GDAL remembers URLs, and ports are used again.
            path = f"/{tmp_path.name}/{item['id']}/{file.name}"
            server.files[path] = file.read_bytes()
            item["assets"][key]["href"] = server.url + path + query
        server.items.append(item)
        return item

    def add(day, query="", red=None):
        item = {"id": f"S2_{day}", "collection": "sentinel-2-l2a", "assets": {"B04": {}}}
        item["properties"] = {"datetime": f"{day}T10:00:00Z", "s2:processing_baseline": "05.09"}
        return serve(item, {"B04": red or write_raster(tmp_path / "B04.tif", [1400])}, query)

    server.serve, server.add = serve, add
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


def test_all_pages_are_read_for_the_fields_box_and_season(api):
    for day in range(1, 6):
        api.add(f"2023-05-0{day}")
    found = api.features()
    assert found.values == pytest.approx(np.full((400, 5), 0.04))
    assert [query.get("next") for query in api.queries] == [None, 2, 4, 6]
    assert api.queries[0]["datetime"] == "2022-09-23T00:00:00Z/2023-07-19T23:59:59Z"
    assert api.queries[0]["bbox"] == pytest.approx([-4.7034, 41.6003, -4.7011, 41.6020], abs=3e-4)


def test_only_the_window_is_fetched_and_only_once(api, tmp_path):
    noise = np.random.default_rng(0).integers(1300, 1500, (1536, 1536))
    tile = write_raster(tmp_path / "tile.tif", [noise], tiled=True)
    item = api.add("2023-05-01", "?token=first", tile)
    first = api.features()
    assert band(first, "B04") == pytest.approx((noise[:20, :20].ravel() - 1000) / 10_000, abs=1e-6)
    assert 0 < api.bytes_sent < tile.stat().st_size / 10

    item["assets"]["B04"]["href"] = item["assets"]["B04"]["href"].replace("first", "second")
    assert np.array_equal(api.features().values, first.values)
    assert not any("second" in request for request in api.requests)


def test_passing_failures_are_retried_and_a_lasting_one_costs_only_its_scene(api):
    for day in (1, 2):
        api.add(f"2023-05-0{day}", "?sig=SECRET")
    flaky, gone = api.files
    api.failures = {"/search": 2, flaky: 2}
    del api.files[gone]
    found = api.features(f"{api.url}/?key=SECRET")
    assert outcomes(found) == ["used", "cannot be read as GeoTIFF or JPEG 2000"]
    assert "/search?key=SECRET" in api.requests
    assert "SECRET" not in repr(found.log)


@pytest.mark.parametrize("path", ["/missing", "/busy", "/stall", "/page"])
def test_a_broken_api_gives_a_message_without_the_token(api, monkeypatch, path):
    monkeypatch.setattr(pixels, "TIMEOUT_S", 0.2 if path == "/stall" else 30)
    api.failures["/busy"], api.files["/page"] = 100, b"<html>"
    with pytest.raises(InputError, match="did not answer as a STAC API") as raised:
        api.features(f"{api.url}{path}?key=SECRET")
    assert "SECRET" not in str(raised.value)


def test_paging_that_never_ends_is_refused(api, monkeypatch):
    monkeypatch.setattr(stac, "MAX_ITEMS", 5)
    api.add("2023-05-01")
    api.step = 0
    with pytest.raises(LimitError):
        api.features()


def test_a_server_cannot_make_us_read_local_files(api, tmp_path):
    local = write_raster(tmp_path / "local.tif", [1400])
    for day, href in ((1, str(local)), (2, local.as_uri())):
        api.add(f"2023-05-0{day}")["assets"]["B04"]["href"] = href
    pointer = tmp_path / "pointer.tif"
    rasterio.shutil.copy(local, pointer, driver="VRT")
    api.add("2023-05-03", red=pointer)
    found = api.features()
    assert len(found.log) == 3
    assert not found.days

    page = tmp_path / "page.json"
    page.write_text('{"features": []}')
    api.next_href = str(page)
    with pytest.raises(InputError, match="not an http"):
        api.features()


def test_a_root_link_to_a_local_file_is_not_read(api, tmp_path):
    api.add("2023-05-01")
    root = tmp_path / "root.json"
    root.write_text(json.dumps(CATALOG | {"links": []}))
    api.links.append({"rel": "root", "href": root.as_uri()})
    with pytest.raises(InputError, match=r"root\.json"):
        api.features()


def test_an_empty_search_and_an_undated_log_say_so(api):
    assert "no Sentinel-2 scene" in api.features().why_none()
    with pytest.raises(InputError, match="--season"):
        api.features(day=None)


@pytest.fixture
def blobs(api, monkeypatch):
    """The loopback server as Planetary Computer: account `127`, with assets that need a token."""
    monkeypatch.setattr(tokens, "BLOB_DOMAIN", api.url.partition(".")[2])
    monkeypatch.setattr(clear_days, "_READING_THREADS", 1)
    api.signed = True
    for day in (1, 2, 3):
        api.add(f"2023-05-0{day}")
    return api


@pytest.mark.parametrize(("life_s", "issued"), [(3600, 1), (30, 3)])
def test_a_token_is_reused_until_it_is_about_to_expire(blobs, life_s, issued):
    blobs.token_life_s = life_s
    assert outcomes(blobs.features()) == ["used"] * 3
    assert blobs.tokens_issued == issued
    assert outcomes(blobs.features()) == ["used"] * 3
    assert blobs.tokens_issued == issued, "cached pixels need no token"


def test_a_token_that_is_rejected_before_its_time_is_renewed(blobs):
    blobs.oldest_valid_token = 2
    assert outcomes(blobs.features()) == ["used"] * 3
    assert blobs.tokens_issued == 2


@pytest.mark.parametrize(
    ("answer", "cause"),
    [((401,), "HTTP status 401"), ((429,), "429"), ((200, b"<html>"), "holds no token")],
)
def test_a_refused_token_is_named_as_the_cause(blobs, answer, cause):
    blobs.token_refusal = answer
    found = blobs.features(f"{blobs.url}/?key=SECRET")
    assert re.search(f"needs an access token.*{cause}.*2 more like it", found.why_none())
    assert "SECRET" not in repr(found.log)
    assert sum("/token/" in request for request in blobs.requests) <= 1 + pixels.RETRIES


def test_a_public_container_needs_no_token(blobs):
    blobs.token_refusal, blobs.signed = (404,), False
    assert outcomes(blobs.features()) == ["used"] * 3


def test_an_s3_asset_is_named_as_the_cause_unless_it_has_a_web_address_too(api):
    only_s3, both = (api.add(f"2023-05-0{day}")["assets"]["B04"] for day in (1, 2))
    href = both["href"]
    both["alternate"] = {"https": {"href": href}}
    only_s3["href"] = both["href"] = "s3://127.0.0.1/B04.tif"
    # Searching opens no asset.
    days = date(2023, 5, 1), date(2023, 5, 2)
    (scene,), unusable = stac.search_stac(api.url, stac.COLLECTIONS, [0, 0, 1, 1], *days)
    assert scene.layers["B04"].location == href
    assert re.match("is only in S3 storage.*download the scenes", unusable["S2_2023-05-01"])


@pytest.mark.parametrize(
    ("path", "offset"),
    [
        ("wire/stac/S2A_13TDE_20231008_0_L2A.json", 0),
        ("wire/stac/S2A_T13TDE_20240422T174753_L2A.json", -0.1),
        ("data/sentinel2-earthsearch/items/S2A_33TWN_20210629_0_L2A.json", 0),
        ("data/sentinel2-earthsearch/items/S2B_33TWN_20220226_0_L2A.json", -0.1),
    ],
)
def test_the_offset_of_real_items(shared, path, offset):
    item = json.loads((shared / path).read_bytes())
    assert item_metadata(item).offset.reflectance == offset
    assets = item_assets(item)
    assert len(assets) == 11
    assert all(asset["href"].endswith(f"/{name}.tif") for name, asset in assets.items())


def test_real_scenes_read_alike_from_the_api_and_from_their_folder(api, shared):
    folder = shared / "data/sentinel2-earthsearch"
    for name in (CLOUDY, CLEAR):
        files = {"red": "B04.tif", "nir": "B08.tif", "scl": "SCL.tif"}
        item = json.loads((folder / name / f"{name}.json").read_bytes())
        api.serve(item, {key: folder / name / file for key, file in files.items()})
    with warnings.catch_warnings(action="ignore"):
        red, clear, cloudy = (
            rasterio.open(folder / path).read(1)
            for path in (f"{CLEAR}/B04.tif", f"{CLEAR}/SCL.tif", f"{CLOUDY}/SCL.tif")
        )
    row, column = np.argwhere((clear == 4) & (cloudy == 9))[50_000]
    cell = Grid(32633, 499_980.0 + 120 * column, 5_200_020.0 - 120 * row, 12, 12)
    for place in (api.url, folder):
        found = api.features(place, grids=[cell], day="2023-10-01")
        assert outcomes(found) == ["is cloudy", "used"]
        assert band(found, "B04") == pytest.approx(red[row, column] / 10_000)
