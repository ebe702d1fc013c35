"""The zones that a level erased: connected ground removed for being poor or rich."""

import numpy as np
import pandas as pd
from scipy import ndimage

from ...stream.arrays import Flags
from ...stream.grid import Grid
from ...stream.reasons import Reason
from ..model.cleaned import CleanedField
from ..model.field import Field

MIN_ZONE_PIXELS = 10
"""The smallest zone is 0.1 ha. A smaller patch could come from one faulty stretch of a pass."""
RIM_PIXELS = 2
"""Width of the field's edge that is ignored, since turns and pass ends log low yields there."""
MAX_MAP_ERROR_SHARE = 0.15
"""A map hides removed records if it misses them by this fraction of the field's median."""
STRIP_SHARES = 0.5, 2.0
"""The range of real strips' yields, as shares of the field's median. A narrow line outside it is a
drive over stubble or a part-width pass, so such yields make a zone only if it is 3 pixels wide."""
_YIELD_REASONS = (
    Reason.ZERO_YIELD,
    Reason.BELOW_MINIMUM,
    Reason.ABOVE_MAXIMUM,
    Reason.GLOBAL_LOW,
    Reason.GLOBAL_HIGH,
    Reason.LOCAL_LOW,
    Reason.LOCAL_HIGH,
    Reason.LOCAL_VARIATION,
)
_TOUCHING = np.ones((3, 3), bool)


class CutGround:
    """The ground where the header was down, on which a level could erase a real zone.

    A faulty record is alone among good ones. Records that fill a tenth of a hectare with the same
    extreme yield describe the crop.
    """

    def __init__(self, field: Field, grid: Grid) -> None:
        cutting = (field.unusable() == Reason.KEPT) & (field.numbers("header_down") != 0)
        self._records = np.flatnonzero(cutting)
        self._pixels = grid.pixel_of(field.x_m[cutting], field.y_m[cutting])
        self._counts = np.bincount(self._pixels, minlength=grid.size)
        logged = self._counts.reshape(grid.shape) > 0
        # A wide header leaves rows of pixels without a record; they follow their nearest.
        self._nearest = tuple(
            ndimage.distance_transform_edt(~logged, return_distances=False, return_indices=True)
        )
        harvested = ndimage.binary_closing(logged, _TOUCHING)
        self._inside = ndimage.binary_erosion(harvested, _TOUCHING, iterations=RIM_PIXELS)
        positive = field.raw_kg_ha[cutting & (field.raw_kg_ha > 0)]
        self._median_kg_ha = np.median(positive) if len(positive) else 0.0

    def erased(self, cleaned: CleanedField) -> tuple[Flags, int]:
        """The pixels of the erased zones, and the number of zones."""
        removed = np.isin(cleaned.reasons[self._records], _YIELD_REASONS)
        pixels = self._pixels[removed]
        removed_kg_ha = (
            pd.Series(cleaned.yield_kg_ha[self._records[removed]])
            .groupby(pixels)
            .median()
            .reindex(range(len(self._counts)))
            .to_numpy()
        )
        mostly_removed = np.bincount(pixels, minlength=len(self._counts)) > self._counts / 2
        map_error_kg_ha = abs(cleaned.map.yield_kg_ha.ravel() - removed_kg_ha)
        lost = mostly_removed & ~(map_error_kg_ha <= MAX_MAP_ERROR_SHARE * self._median_kg_ha)
        low, high = np.multiply(STRIP_SHARES, self._median_kg_ha)
        lost, could_be_strip = (
            flags.reshape(self._inside.shape)[self._nearest]
            for flags in (lost, (removed_kg_ha >= low) & (removed_kg_ha <= high))
        )
        # Seven of nine: a few records survive in most zones.
        core = ndimage.convolve(lost.astype(np.int8), _TOUCHING) >= 7
        lost &= could_be_strip | ndimage.binary_dilation(core, _TOUCHING)
        zones, _ = ndimage.label(lost & self._inside, _TOUCHING)
        large = np.bincount(zones.ravel()) >= MIN_ZONE_PIXELS
        large[0] = False
        return large[zones], int(large.sum())
