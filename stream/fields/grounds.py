"""One ground, one name: link several years' harvests by where they lie, and choose their name."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from ..crops import crop_in_title, find_crop
from .lattice import Keys
from .naming import FoundField, NamedGround, NameOrigin
from .years import without_year

_SAME_GROUND_SHARE = 0.6
"""Harvests of one ground share this much of the smaller one's cells. Neighbours share their edge,
which is half of a narrow strip."""
_WORD = re.compile(r"[^\W\d_]{3,}")
_SEPARATORS = "-_. /"


def find_grounds(fields: Sequence[FoundField], cells: Sequence[Keys]) -> list[NamedGround]:
    """Each field's ground, from its distinct `cells`. The fields' order changes nothing."""
    found: dict[int, NamedGround] = {}
    for numbers in _linked(fields, cells):
        own = [fields[number] for number in numbers]
        origin = max(each.origin for each in own)
        lon, lat = min((each.lon, each.lat) for each in own)
        found |= dict.fromkeys(
            numbers, NamedGround(min(numbers), _stem(own, origin), origin, lon, lat)
        )
    return [found[number] for number in range(len(fields))]


def _linked(fields: Sequence[FoundField], cells: Sequence[Keys]) -> list[list[int]]:
    """The fields of each ground. Equal names are linked first, then the best matches."""
    ground = [[number] for number in range(len(fields))]
    matches = _matches(cells) if len(fields) > 1 else {}

    def are_neighbours(a: int, b: int) -> bool:
        """Two named fields of one year stay two, even if another year has them as one."""
        one, other = fields[a], fields[b]
        if one.name == other.name or one.year != other.year:
            return False
        if max(one.origin, other.origin) == NameOrigin.STATED and one.crop == other.crop:
            return True
        are_named = min(one.origin, other.origin) > NameOrigin.FILE
        return are_named and (min(a, b), max(a, b)) not in matches

    def rank(pair: tuple[int, int]) -> tuple:
        names = sorted(fields[number].name for number in pair)
        return names[0] != names[1], -matches[pair], names

    for a, b in sorted(matches, key=rank):
        one, other = ground[a], ground[b]
        if one is not other and not any(are_neighbours(m, n) for m in one for n in other):
            one += other
            for number in other:
                ground[number] = one
    return list({id(own): own for own in ground}.values())


def _matches(cells: Sequence[Keys]) -> dict[tuple[int, int], float]:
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
        shared.update(pairs.tolist())
    return {
        (a, b): count / (sizes[a] + sizes[b] - count)
        for (a, b), count in ((divmod(pair, len(cells)), n) for pair, n in shared.items())
        if count > _SAME_GROUND_SHARE * min(sizes[a], sizes[b])
    }


def _stem(fields: list[FoundField], origin: NameOrigin) -> str:
    """The commonest of the names of this origin, without its year and its crop.

    Among equals, it is that whose words the others use too, which outvotes a typing error. Then it
    is the one spelt most like the others, and then the latest.
    """
    named = [each for each in fields if each.origin == origin]
    first = named[0].name
    if len(fields) == 1 or (origin == NameOrigin.STATED and len(named) == 1):
        return first
    if origin == NameOrigin.FILE and len({(each.name, each.year) for each in named}) == 1:
        return without_year(first) or first
    if origin > NameOrigin.FILE and all(each.name == first for each in named):
        # `Corn Hill` is the ground's own name if it was also used for another crop.
        word = crop_in_title(first)
        is_crop = all(find_crop(each.crop) == word for each in named)
        if not (word and is_crop and any(find_crop(e.crop) not in (word, None) for e in fields)):
            return first
    latest_first = sorted(named, key=lambda each: (-(each.year or 0), each.name))
    names = [name for each in latest_first if (name := _bare(each))] or ["field"]
    spelt = [name.casefold() for name in names]
    # Files such as `Lote_7_Sj` and `Lote_7_Tg` end in a code for the crop or the season.
    starts = {re.sub(rf"[{_SEPARATORS}][^\W\d_]{{1,3}}$", "", name) for name in names}
    if origin == NameOrigin.FILE and len(starts) == 1 < len(set(spelt)):
        return starts.pop()
    uses = Counter(word for name in spelt for word in _WORD.findall(name))

    def support(name: str) -> tuple[float, ...]:
        name = name.casefold()
        words = [uses[word] for word in _WORD.findall(name)] or [0]
        likeness = sum(SequenceMatcher(None, name, other).ratio() for other in spelt)
        return spelt.count(name), sum(words) / len(words), round(likeness, 6)

    return max(dict.fromkeys(names), key=support)


def _bare(field: FoundField) -> str:
    """A field's name without its year, and without the words that name its crop."""

    def unless_crop(match: re.Match[str]) -> str:
        crop = find_crop(match[1])
        is_own = crop == find_crop(field.crop) if field.crop else crop_in_title(match[1])
        return "" if crop and is_own else match[0]

    name = re.sub(rf"[{_SEPARATORS}]*({_WORD.pattern})", unless_crop, without_year(field.name))
    return name.strip(_SEPARATORS)
