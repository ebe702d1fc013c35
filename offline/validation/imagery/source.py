"""The user's imagery, a folder or a STAC API, as features for any set of fields."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import platformdirs

from ....stream.errors import InputError, SettingsError
from ....stream.geo import to_degrees
from ...model.field import Field
from .bands import BANDS, band_named
from .clear_days import Features, clear_features
from .folder import find_in_folder
from .pixels import PixelCentres, is_url
from .scene import Catalogue
from .season import Season, season_before_harvest, season_of_scenes


class Imagery:
    """A source of scenes. It checks its settings at once, so a mistake shows before the long
    work."""

    def __init__(
        self,
        location: str | Path,
        bands: Sequence[str] | str = (),
        season: str | None = None,
        collection: str | None = None,
        cache: Path | str | None = None,
    ) -> None:
        if isinstance(bands, str):
            bands = bands.rstrip(",").split("," if "," in bands else None)
        if bands and not any(band_named(name) in BANDS for name in bands):
            raise SettingsError(f"--bands names none of the bands in use: {','.join(BANDS)}")
        self._location, self._collection = str(location), collection
        self._season = Season.parse(season) if season else None
        self._cache = Path(cache or platformdirs.user_cache_path("yieldstream") / "imagery")
        self._folder = None if is_url(self._location) else find_in_folder(Path(location), bands)
        if self._folder and not any(self._folder):
            raise InputError(
                f"{location}: holds no Sentinel-2 scene. Expected are SAFE products or their zips, "
                "GeoTIFFs named by day and band (2024-05-01_B04.tif), or one stack for each day"
            )

    def features(
        self,
        fields: Sequence[Field],
        centres: Sequence[PixelCentres],
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> Features:
        season = self._season or season_before_harvest(fields)
        if self._folder is None:
            if season is None:
                raise InputError("the log has no usable date: give --season FIRST/LAST")
            catalogue = self._search(centres, season)
        else:
            catalogue = self._folder
            season = season or season_of_scenes([one.metadata.day for one in catalogue.scenes])
        return clear_features(catalogue, centres, season, self._cache, progress)

    def _search(self, centres: Sequence[PixelCentres], season: Season) -> Catalogue:
        from .stac import COLLECTIONS, search_stac

        lon, lat = np.hstack([to_degrees(epsg).transform(x_m, y_m) for epsg, x_m, y_m in centres])
        bbox = [float(edge) for edge in (lon.min(), lat.min(), lon.max(), lat.max())]
        collections = [self._collection] if self._collection else COLLECTIONS
        return search_stac(self._location, collections, bbox, season.first, season.last)
