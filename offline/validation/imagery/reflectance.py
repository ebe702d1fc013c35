"""Convert a scene's stored numbers to reflectance: no-data, scale, offset and clouds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from ....stream.arrays import Flags
from .bands import BANDS, BLUE, CLASSES, NEAR_INFRARED, RED
from .pixels import Values
from .scene import BASELINE_OFFSET, DN_PER_REFLECTANCE, Offset, Scene

_FIRST_OFFSET_DAY = date(2022, 1, 25)
_SATURATED_DN, _SIGNED_FILL_DN = 65_535, 32_767
_AS_DN = f"DN / {DN_PER_REFLECTANCE:,}"
_BRIGHTEST = 1.3
"""Highest believable mean reflectance of a field, with the offset included. Snow reads less."""
_CROP_OR_SOIL = (4, 5)
_CLOUD_SHADOW_OR_SNOW = (3, 8, 9, 10, 11)
_DARK = 0.09
"""A band darker than this cannot hold the offset, with which even black ground reads 0.1."""
_CANOPY = 0.25
"""Near infrared exceeds red by this much only over a green crop, whatever the offset."""
_OFFSET_IN_CANOPY = 0.17
"""A green crop's blue and red lie below 0.07, and so below this value if they hold the offset."""


@dataclass
class SceneSample:
    """A scene's values at the fields' pixels."""

    scene: Scene
    classes: Values | None
    bands: dict[str, Values]
    """Each band's values, with NaN for no data. None are read if the classes show a cloudy
    scene."""
    stored_as: str = ""
    offset: Offset | None = None

    def covered(self) -> Flags:
        layers = list(self.bands.values()) + ([] if self.classes is None else [self.classes])
        return np.isfinite(np.sum(layers, axis=0))

    def cloudy(self) -> Flags:
        if self.classes is not None:
            return np.isin(self.classes, _CLOUD_SHADOW_OR_SNOW)
        if BLUE in self.bands and RED in self.bands:
            # Soil and straw are redder than they are blue, crops are dark; cloud is white.
            # This is the haze-optimised transform, with the threshold that Fmask gives it.
            return self.bands[BLUE] - 0.5 * self.bands[RED] > 0.08
        return np.min(list(self.bands.values()), axis=0) > 0.35

    def valid(self) -> Flags:
        if self.classes is None:
            return self.covered() & ~self.cloudy()
        return self.covered() & np.isin(self.classes, _CROP_OR_SOIL)


def sample_scene(
    scene: Scene,
    read_bands: Callable[[str, list[int]], Values],
    worth_reading: Callable[[SceneSample], bool],
) -> SceneSample | None:
    """The scene as reflectance, with any offset still in; `None` if it misses the fields.

    The classification is read first, so that a cloudy scene's bands need not be.
    """
    sample = SceneSample(scene, None, {})
    if layer := scene.layers.get(CLASSES):
        classes = read_bands(layer.location, [layer.band_index])[0]
        # An export that divides a whole stack by 10,000 divides the classes too.
        classes = np.where(classes < 0.01, classes * DN_PER_REFLECTANCE, classes).round()
        sample.classes = np.where(classes > 0, classes, np.nan)
        if not worth_reading(sample):
            return sample if sample.covered().any() else None
    by_file = defaultdict(list)
    for band in BANDS:
        if band in scene.layers:
            by_file[scene.layers[band].location].append(band)
    for location, bands in by_file.items():
        stored = read_bands(location, [scene.layers[band].band_index for band in bands])
        # Clips seldom declare their no-data value; these are the usual ones.
        beyond = (stored <= -999) | (stored >= _SATURATED_DN)
        stored[beyond | (stored == 0) | (stored == _SIGNED_FILL_DN)] = np.nan
        for band, values in zip(bands, stored, strict=True):
            if np.isfinite(values).any():
                is_dn = np.nanmedian(values) > 2
                sample.stored_as = _AS_DN if is_dn else "reflectance"
                sample.bands[band] = values / DN_PER_REFLECTANCE if is_dn else values
    return sample if sample.bands else None


def rescale_full_range(samples: Sequence[SceneSample]) -> None:
    """Rescale Copernicus Browser's 16-bit files, which spread reflectance over 0 to 65,535.

    The files do not say so, and it does not show in a dark scene, so all scenes are judged
    together.
    """
    numbered = [sample for sample in samples if sample.stored_as == _AS_DN]
    brightest = [max(map(np.nanmedian, sample.bands.values())) for sample in numbered]
    if not numbered or np.median(brightest) <= _BRIGHTEST:
        return
    for sample in numbered:
        sample.stored_as = f"DN / {_SATURATED_DN:,}"
        for values in sample.bands.values():
            values *= DN_PER_REFLECTANCE / _SATURATED_DN


def remove_offsets(samples: Sequence[SceneSample]) -> None:
    """Decide each scene's offset, note the evidence, and take the offset out of its bands.

    The offset does not show in bright soil or cloud, so such a scene follows the others.
    """
    samples = [sample for sample in samples if sample.bands]
    votes: dict[bool, Counter[float]] = defaultdict(Counter)
    for sample in samples:
        sample.offset = _own_offset(sample)
        if sample.offset:
            votes[_is_recent(sample)][sample.offset.reflectance] += 1
    for sample in samples:
        if sample.offset is None:
            if others := votes[_is_recent(sample)]:
                sample.offset = Offset(others.most_common(1)[0][0], "as in the other scenes")
            elif _is_recent(sample):
                sample.offset = Offset(BASELINE_OFFSET, "assumed: usual since 25 January 2022")
            else:
                sample.offset = Offset(0.0, "assumed: there was none before 25 January 2022")
        for values in sample.bands.values():
            values += sample.offset.reflectance


def _is_recent(sample: SceneSample) -> bool:
    return sample.scene.metadata.day >= _FIRST_OFFSET_DAY


def _own_offset(sample: SceneSample) -> Offset | None:
    bands, stated = sample.bands, sample.scene.metadata.offset
    darkest = min(np.nanpercentile(values, 10) for values in bands.values())
    if stated and (stated.reflectance == 0 or darkest >= _DARK):
        return stated
    if darkest < _DARK:
        against = f", despite the metadata ({stated.evidence})" if stated else ""
        return Offset(0.0, f"pixels as dark as {darkest:.3f} hold none{against}")
    if RED in bands and NEAR_INFRARED in bands and darkest < _OFFSET_IN_CANOPY:
        canopy = bands[NEAR_INFRARED] - bands[RED] > _CANOPY
        if canopy.sum() > 0.1 * np.isfinite(bands[RED]).sum():
            return Offset(BASELINE_OFFSET, f"a green crop, yet no band darker than {darkest:.3f}")
    return None
