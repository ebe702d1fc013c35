"""The study of one ground: its pattern, whether that repeats, and its zones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...stream.arrays import Floats, Indices
from ..batch.field import FieldMap
from . import pattern
from .patches import class_outlines, classes_in_patches, extended, field_outline
from .rates import CLASS_NAMES, ZoneSettings
from .stack import Stack, stack_maps

UNSTABLE = "unstable"
LEAST_CONTRAST = 0.04
"""Least difference between zones, as a share of the mean. No spreader holds its rate closer."""
_LEAST_COMPARED_SHARE = 1 / 3
"""Share of the field that years must have in common to tell anything about its pattern."""
_MOST_CHANCE = 0.01
"""The significance level. At 5%, a quarter of farms with 20 patternless fields would get zones for
two or more of them; at 1%, one farm in sixty does."""
_LEAST_SKILL = 0.05
"""Headlands and the driver's habits give up to this skill in any field."""
_GUIDES = ((0.15, "weak"), (0.4, "fair"), (np.inf, "good"))
"""The word for zones whose skill is below each limit."""


class Zone(NamedTuple):
    number: int
    """Counts from 1 for the lowest class, and is the same for that class in every field."""
    name: str
    area_ha: float
    expected: float
    rate: float | None
    yield_kg_ha: dict[str, float | None]
    """The yield by harvest label, or `None` where that harvest cut less than half of the zone."""
    outline: shapely.MultiPolygon
    """The zone's patches, in the grid's metres."""


class Zoning(NamedTuple):
    """Zones that passed the test on years held out."""

    classes: Indices
    """A raster of each pixel's zone from 0, with -1 outside the field."""
    zones: list[Zone]
    skill: pattern.Skill


@dataclass(frozen=True)
class ZonedGround:
    """Each result is worked out when it is first asked for."""

    name: str
    stack: Stack
    settings: ZoneSettings

    @cached_property
    def years(self) -> pattern.Years:
        return pattern.by_year(self.stack)

    @cached_property
    def expected(self) -> Floats:
        return pattern.expected_yield(self.years)

    @cached_property
    def field_mean_kg_ha(self) -> Floats:
        return pattern.field_means(self.stack.yield_kg_ha, self.stack.cut_share)

    @cached_property
    def labels(self) -> list[str]:
        """Each harvest's year as text: `2023`, and `2023b` for a second harvest."""
        labels, seen = [], Counter[int]()
        for year in self.stack.year.tolist():
            labels.append(f"{year}{chr(ord('a') + seen[year]) if seen[year] else ''}")
            seen[year] += 1
        return labels

    @cached_property
    def skills(self) -> list[pattern.Skill]:
        """The skills of the expected yield, the plain mean and last year's map."""
        predictors = (
            lambda others, _: pattern.expected_yield(others),
            lambda others, _: pattern.plain_mean(others),
            pattern.last_year,
        )
        return pattern.held_out_skills(self.stack, self.years, predictors)

    @cached_property
    def chance(self) -> float:
        return pattern.chance_of_agreement(self.stack, self.years)

    @cached_property
    def compared_share(self) -> Floats:
        """For each year, the share of the field that both it and another year cut."""
        cut = self.years.weight > 0
        return (cut & (cut.sum(axis=0) > 1)).mean(axis=1)

    @cached_property
    def zoning(self) -> Zoning | str:
        """The zones, or the reason why there are none."""
        if len(self.years.year) < 2:
            return "Zones need maps of two years or more, and it has one."
        if (share := self.compared_share.max()) < _LEAST_COMPARED_SHARE:
            return (
                f"The years have only {share:.0%} of the field in common, so they cannot tell "
                "whether it has a lasting pattern. Add a year that covers the field."
            )
        if self.skills[0].overall < _LEAST_SKILL:
            return (
                "The pattern does not repeat: the good and poor ground of one year says little or "
                "nothing about another."
            )
        if self.chance > _MOST_CHANCE:
            return (
                f"The years agree, but unrelated years would agree as well {self.chance:.0%} of "
                "the time, so the pattern may not repeat. Another year may settle it."
            )
        classes, expected = self._classes(self.years)
        zones = self._zones(classes, expected)
        contrast = np.ptp([zone.expected for zone in zones])
        if len(zones) > 1 and (contrast >= LEAST_CONTRAST or zones[-1].name == UNSTABLE):
            (skill,) = pattern.held_out_skills(self.stack, self.years, [self._zone_means])
            if skill.overall > 0:
                return Zoning(classes, zones, skill)
        return "The pattern repeats, but it is too slight or too fine for a spreader to follow."

    @property
    def zones(self) -> list[Zone]:
        return [] if isinstance(self.zoning, str) else self.zoning.zones

    @cached_property
    def outline(self) -> Any:
        return field_outline(self.stack.grid, self.stack.footprint, self.stack.whole)

    @property
    def years_tested(self) -> list[int]:
        """The years that cover enough of the field to bear the zones out or not."""
        return self.years.year[self.compared_share >= _LEAST_COMPARED_SHARE].tolist()

    @property
    def years_failed(self) -> list[int]:
        """The years in which zones drawn from the other years were no better than a flat map."""
        if isinstance(self.zoning, str):
            return []
        return [year for year in self.years_tested if self.zoning.skill.by_year[year] <= 0]

    def verdict(self) -> str:
        if isinstance(self.zoning, str):
            return f"No zones are drawn. {self.zoning}"
        skill, failed, tested = self.zoning.skill.overall, self.years_failed, self.years_tested
        guide = next(word for limit, word in _GUIDES if skill < limit)
        record = f"They beat a flat map in all {len(tested)} years."
        if failed:
            record = (
                f"The pattern failed in {len(failed)} of {len(tested)} years, when a flat map was "
                f"as good a guide: {', '.join(map(str, failed))}."
            )
        return (
            f"The pattern repeats. The zones are a {guide} guide to a new year: they foretell "
            f"{skill:.0%} of the ups and downs in yield across the field. {record}"
        )

    def summary(self) -> dict[str, Any]:
        """The ground's entry in `zones.json`, but for its folder."""
        expected, plain_mean, last_year = self.skills
        of_zones = None if isinstance(self.zoning, str) else self.zoning.skill
        stack = self.stack
        return {
            "name": self.name,
            "years": self.years.year.tolist(),
            "area_ha": self.outline.area / 10_000,
            "skill": expected.overall,
            "skill_zones": of_zones and of_zones.overall,
            "skill_plain_mean": plain_mean.overall,
            "skill_last_year": last_year.overall,
            "skill_flat": 0.0,
            "skill_by_year": expected.by_year,
            "skill_zones_by_year": of_zones and of_zones.by_year,
            "years_failed": self.years_failed,
            "p_value": self.chance,
            "verdict": self.verdict(),
            "warnings": map_warnings(stack.harvests),
            "harvests": [
                {"label": self.labels[row], "name": each.name, "year": each.year, "crop": each.crop}
                | {
                    "basis": each.basis,
                    "field_mean_kg_ha": self.field_mean_kg_ha[row],
                    "share_of_field": (stack.cut_share[row] > 0).mean(),
                }
                for row, each in enumerate(stack.harvests)
            ],
            "zones": [
                {key: value for key, value in zone._asdict().items() if key != "outline"}
                for zone in self.zones
            ],
        }

    def _classes(self, years: pattern.Years) -> tuple[Indices, Floats]:
        """Rasters of the zones that these years give, and of the yield that they expect."""
        stack, expected = self.stack, pattern.expected_yield(years)
        raster = extended(stack.raster(expected), stack.footprint)
        swings = extended(stack.raster(pattern.unstable(stack, years, expected)), stack.footprint)
        return classes_in_patches(raster, self.settings.classes, swings > 0), raster

    def _zone_means(self, others: pattern.Years, _year: int) -> Floats:
        """Predict each pixel by the mean of its zone, with the zones drawn from `others` alone."""
        classes, expected = self._classes(others)
        means = np.ones(classes.shape)
        for number in np.unique(classes[classes >= 0]):
            means[classes == number] = expected[classes == number].mean()
        return means[self.stack.inside]

    def _zones(self, classes: Indices, expected: Floats) -> list[Zone]:
        stack, zones = self.stack, []
        names = (*CLASS_NAMES[self.settings.classes], UNSTABLE)
        for number, outline in class_outlines(stack.grid, classes, self.outline).items():
            own = classes[stack.inside] == number
            by_harvest = zip(stack.yield_kg_ha[:, own], stack.cut_share[:, own], strict=True)
            yields = [
                float(np.average(kg_ha, weights=share))
                if 2 * np.count_nonzero(share) >= max(len(share), 1)
                else None
                for kg_ha, share in by_harvest
            ]
            zone = Zone(
                number=number + 1,
                name=names[number],
                area_ha=outline.area / 10_000,
                expected=float(expected[classes == number].mean()),
                rate=self.settings.rate(number),
                yield_kg_ha=dict(zip(self.labels, yields, strict=True)),
                outline=outline,
            )
            zones.append(zone)
        return zones


def study_ground(name: str, harvests: Sequence[FieldMap], settings: ZoneSettings) -> ZonedGround:
    return ZonedGround(name, stack_maps(harvests), settings)


def map_warnings(harvests: Sequence[FieldMap]) -> list[str]:
    """What `finalize` warned of in these maps, each under its map's name."""
    return [f"{each.name}: {text}" for each in harvests for text in each.warnings]
