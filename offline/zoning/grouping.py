"""Gathering the maps of several years by the ground that they cover."""

from collections import Counter
from collections.abc import Iterable

from ..batch.field import BatchField, FieldMap
from ..fields.ground.grounds import Harvested, name_grounds
from .stack import centres_in_degrees, cut_pixels


def maps_by_ground(
    done: Iterable[tuple[BatchField, list[FieldMap]]],
) -> tuple[dict[str, list[FieldMap]], list[str]]:
    """Give each ground's maps under its name, and a warning for each map that is empty."""
    maps, harvested, warnings = [], [], []
    for field, own in done:
        for each in own:
            if each.map.yield_kg_ha.flat[cut_pixels(each.map)].sum() > 0:
                name, place = field.plan.ground or each.name, centres_in_degrees(each.map)
                maps.append(each)
                harvested.append(Harvested(name, each.year, each.crop, *place))
            else:
                warnings.append(f"{each.name} has an empty map.")
    # A field that was cut in two named parts in just one year is still one ground.
    names = name_grounds(harvested)
    years = Counter(name for name, _ in set(zip(names, (each.year for each in maps), strict=True)))
    names = name_grounds(
        [
            each._replace(name=name, name_is_provisional=years[name] < 2)
            for name, each in zip(names, harvested, strict=True)
        ]
    )
    grounds: dict[str, list[FieldMap]] = {name: [] for name in sorted(names)}
    for name, each in zip(names, maps, strict=True):
        grounds[name].append(each)
    return grounds, warnings


def dated(maps: list[FieldMap]) -> tuple[list[FieldMap], list[str]]:
    """Give the maps that have a year, and a warning for each of the others."""
    undated = (each.name for each in maps if each.year is None)
    warnings = [f"{name} has no year: finalize it with --year." for name in undated]
    return [each for each in maps if each.year is not None], warnings
