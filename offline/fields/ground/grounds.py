"""One ground, one name: link several years' harvests by where they lie, and name them alike."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....stream.arrays import Floats
from ....stream.fields.naming import Name, NameOrigin, told_apart
from ....stream.geo import offsets_m
from .cells import FINE, Keys
from .years import without_year

_SAME_GROUND_SHARE = 0.6
"""Of the smaller harvest's cells. Neighbours share their edge: half, for a narrow strip."""
_WORD = re.compile(r"[^\W\d_]{3,}")


class Harvested(NamedTuple):
    """One field of one year."""

    name: str
    year: int | None
    crop: str | None
    lon: Floats
    lat: Floats
    """Points that cover it no more than 20 m apart: its records, or the centres of its pixels."""
    name_is_provisional: bool = False
    """`name` is only that of a file, or of one year's part. It yields to the others' names."""
    given_by: NameOrigin = NameOrigin.LOGGED

    @property
    def origin(self) -> NameOrigin:
        """A ground is named after those of its harvests whose names have the strongest origin."""
        return NameOrigin.FILE if self.name_is_provisional else self.given_by


def name_grounds(harvests: Sequence[Harvested]) -> list[str]:
    """For each harvest, the name of its ground: the same for all of that ground's, and no other's.

    The result does not depend on the order of the harvests.
    """
    return [str(name) for name in ground_names(harvests)]


def ground_names(harvests: Sequence[Harvested]) -> list[Name]:
    """The names of `name_grounds` in their parts."""
    members = _linked(harvests)
    grounds = [[harvests[number] for number in own] for own in members]
    stems = [_best_name(own) for own in grounds]
    # Year and crop can tell grounds apart only if each was harvested once.
    for_years = {stem for stem, own in zip(stems, grounds, strict=True) if len(own) > 1}
    once = [None if stem in for_years else own[0] for stem, own in zip(stems, grounds, strict=True)]
    names = told_apart(
        [Name(stem) for stem in stems],
        {
            "year": [each and each.year for each in once],
            "crop": [each and each.crop for each in once],
        },
        _geographic_order(stems, grounds),
        [max(each.origin for each in own) for own in grounds],
    )
    named = {number: name for name, own in zip(names, members, strict=True) for number in own}
    return [named[number] for number in range(len(harvests))]


def _linked(harvests: Sequence[Harvested]) -> list[list[int]]:
    """The harvests of each ground. Equal names are linked first, then the best matches."""
    ground = [[number] for number in range(len(harvests))]
    if len(harvests) < 2:
        return ground
    cells = [np.unique(FINE.keys(each.lon, each.lat)) for each in harvests]
    matches = _matches(cells)

    def are_neighbours(a: int, b: int) -> bool:
        """Two named fields of one year stay two, even if another year has them as one."""
        one, other = harvests[a], harvests[b]
        named_apart = one.name != other.name and min(one.origin, other.origin) > NameOrigin.FILE
        if max(one.origin, other.origin) == NameOrigin.STATED and one.crop == other.crop:
            return one.name != other.name and one.year == other.year
        return named_apart and one.year == other.year and (min(a, b), max(a, b)) not in matches

    def rank(pair: tuple[int, int]) -> tuple:
        names = sorted(harvests[number].name for number in pair)
        return names[0] != names[1], -matches[pair], names

    for a, b in sorted(matches, key=rank):
        one, other = ground[a], ground[b]
        if one is not other and not any(are_neighbours(m, n) for m in one for n in other):
            one += other
            for number in other:
                ground[number] = one
    return list({id(own): own for own in ground}.values())


def _matches(cells: list[Keys]) -> dict[tuple[int, int], float]:
    """For each two harvests of a ground, the lower first: the share of their cells in common."""
    sizes, shared = [len(own) for own in cells], Counter[int]()
    cell, harvest = np.concatenate(cells), np.repeat(np.arange(len(cells)), sizes)
    order = np.argsort(cell, kind="stable")
    cell, harvest = cell[order], harvest[order]
    for step in range(1, len(cells)):
        same = np.flatnonzero(cell[step:] == cell[:-step])
        if not len(same):
            break
        pairs = harvest[same] * len(cells) + harvest[same + step]
        shared.update(pd.Series(pairs).value_counts().to_dict())
    return {
        (a, b): count / (sizes[a] + sizes[b] - count)
        for (a, b), count in ((divmod(pair, len(cells)), n) for pair, n in shared.items())
        if count > _SAME_GROUND_SHARE * min(sizes[a], sizes[b])
    }


def _best_name(harvests: list[Harvested]) -> str:
    """The commonest of the logged names, without its year.

    Among equals, that whose words the others use too, which outvotes a typing error. Then the one
    spelt most like the others, then the latest.
    """
    origin = max(each.origin for each in harvests)
    logged = [each for each in harvests if each.origin == origin]
    one_name = len({each.name for each in logged}) == 1
    if one_name and (len(harvests) == 1 or origin > NameOrigin.FILE):
        return logged[0].name
    latest_first = sorted(logged, key=lambda each: (-(each.year or 0), each.name))
    names = [name for each in latest_first if (name := without_year(each.name))] or ["field"]
    spelt = [name.casefold() for name in names]
    uses = Counter(word for name in spelt for word in _WORD.findall(name))

    def support(name: str) -> tuple[float, ...]:
        name = name.casefold()
        words = [uses[word] for word in _WORD.findall(name)] or [0]
        likeness = sum(SequenceMatcher(None, name, other).ratio() for other in spelt)
        return spelt.count(name), sum(words) / len(words), round(likeness, 6)

    return max(dict.fromkeys(names), key=support)


def _geographic_order(names: list[str], grounds: list[list[Harvested]]) -> list[float]:
    """Grounds of one name count from west to east or, if they lie more that way, north to south.

    So they get the same numbers in every year, whichever was cut first.
    """
    lon = np.array([np.median(np.concatenate([each.lon for each in own])) for own in grounds])
    lat = np.array([np.median(np.concatenate([each.lat for each in own])) for own in grounds])
    order = np.zeros(len(names))
    for rows in pd.Series(names).groupby(names).indices.values():
        east_m, north_m = offsets_m(lon[rows], lat[rows], lon[rows[0]], lat[rows[0]])
        order[rows] = east_m if np.ptp(east_m) >= np.ptp(north_m) else -north_m
    return order.tolist()
