"""Settles a table's crop, its bushel and the moisture that its yield stands at."""

from collections.abc import Sequence

import numpy as np

from ... import crops
from ...crops import CROPS, POUND_KG, SILAGE_MOISTURE_PCT, Crop, find_crop
from ...words import squeezed
from ..read_options import ReadOptions
from .cells import label
from .layout import Layout
from .names import OWN_NAMES, Match
from .sample import ColumnSample
from .table import Texts, typical
from .unit_choice import Choice, UnitChooser, ask, gives
from .yields import Conversion, Mass, fit_conversion

_STANDARDS_DIFFER_PCT = 2.0
"""The most by which a country's standard moisture lies above the crop table's."""
_NARROWEST_CHOPPER_M = 2.0
_ODD_BUSHEL, _SAME_BUSHEL = 0.1, 0.02
"""The shares by which an inferred bushel is far from the crop's, and still equal to the user's."""


class YieldMeaning:
    """Settles the crop when it is made, and the rest once the units are known."""

    def __init__(
        self, layout: Layout, found: dict[str, ColumnSample], options: ReadOptions, told: str | None
    ) -> None:
        """`told` is the crop in the source's metadata."""
        self.layout, self.options = layout, options
        grain = found["yield" if "yield" in found else "flow"]
        in_name = find_crop(grain.match.name)
        fallback = options.crop or (in_name and in_name.name) or told
        layout.crop = told if find_crop(told) else fallback
        words = {q: found[q].values.map(label) for q in ("crop", "product") if q in found}
        known = [q for q in words if find_crop(layout.decoded(words[q].commonest()))]
        self.names_crop = bool(known or find_crop(told))
        if (chosen := next(iter(known or words), None)) == "product":
            found["crop"], layout.crop_is_product = found.pop("product"), True
        names = words.get(chosen or "", Texts.same(None, len(grain.values))).map(layout.crop_name)
        layout.usual_crop, per_row = names.commonest(), np.array(names.values(), object)
        self.rows = {name: per_row == name for name in [*dict.fromkeys(per_row)][:20]}
        """The rows of each crop in the sample."""
        self.crop = find_crop(layout.usual_crop)
        if "moisture" in found and typical(found["moisture"].values) > SILAGE_MOISTURE_PCT:
            self.crop = CROPS["forage"] if self.crop and self.crop.bushel_kg else self.crop

    def settle_conversion(
        self, yields: Sequence[ColumnSample], chooser: UnitChooser, choice: Choice, title: str
    ) -> None:
        """Find the bushel and the drying behind the yield column, from the masses beside it."""
        layout, match, unit = self.layout, chooser.found["yield"].match, choice["yield"]
        logged, moisture_pct = chooser.values("yield", choice), chooser.values("moisture", choice)
        masses = [
            Mass(other.values * other_unit.factor, other.match.basis)
            for other in sorted(yields, key=lambda other: other.match.basis != "wet")
            for other_unit in other.match.units
            if other.match.place != match.place
            and not (other_unit.volume or other_unit.per_record)
            and (other.match.stated or other_unit.system == unit.system)
        ] + [Mass(chooser.flow_kg_ha(choice), from_flow=True)]
        layout.basis = match.basis
        for name, rows in self.rows.items() if squeezed(match.name) not in OWN_NAMES else ():
            own = np.where(rows, logged, np.nan)
            for mass in masses:
                if fit := fit_conversion(own, mass, moisture_pct, find_crop(name), unit.volume):
                    layout.bushels_kg |= {name: fit.bushel_kg} if unit.volume else {}
                    if name == layout.usual_crop:
                        self._settle_basis(match, fit, mass, typical(moisture_pct[own > 0]))
                    break
        for name, bushel_kg in layout.bushels_kg.items():
            self._report_bushel(find_crop(name), bushel_kg / POUND_KG)
        layout.given_bushel_kg = self.options.bushel_lb and self.options.bushel_lb * POUND_KG
        if unit.volume and self.rows.keys() - layout.bushels_kg.keys():
            layout.used_options.add("bushel_lb")
        if unit.volume and not (layout.bushels_kg or layout.given_bushel_kg):
            self._use_crops_bushel(match, typical(logged), title)

    def _report_bushel(self, crop: Crop | None, pounds: float) -> None:
        """Warn of a bushel that the masses show, if it is neither the crop's nor the user's."""
        fact = f"its own masses show that it counts {pounds:.3g} lb a bushel"
        trade_lb = crop.bushel_kg / POUND_KG if crop and crop.bushel_kg else pounds
        if abs(pounds / (self.options.bushel_lb or np.inf) - 1) < _SAME_BUSHEL:
            self.layout.used_options.add("bushel_lb")
        elif crop and abs(pounds / trade_lb - 1) > _ODD_BUSHEL:
            self.layout.warnings.append(
                f"{fact}, where {crop.name} has {trade_lb:.0f} lb. Its masses were taken, so "
                f"yields in bushels are {pounds / trade_lb:.0%} of the monitor's. If the monitor "
                f"was set so, give --bushel-lb {pounds:.3g}; if not, check the crop or weigh a load"
            )
            return
        self.layout.notes.append(fact)

    def _settle_basis(self, match: Match, fit: Conversion, mass: Mass, moisture_pct: float) -> None:
        dry_pct = ((self.crop or CROPS["corn"]).standard_moisture_pct or 0) + _STANDARDS_DIFFER_PCT
        if fit.dried_to_pct is not None and match.basis != "wet":
            self.layout.basis, self.layout.standard_moisture_pct = "dry", fit.dried_to_pct
        elif (match.basis, mass.basis) == ("dry", "wet") and moisture_pct > dry_pct:
            self.layout.basis = "wet"
            self.layout.notes.append(f"{match.name!r} equals the wet mass, so it was not dried")

    def _use_crops_bushel(self, match: Match, median: float, title: str) -> None:
        layout, crop = self.layout, find_crop(self.layout.usual_crop)
        if not (crop or layout.crop) and (crop := crops.crop_in_title(title)):
            layout.crop = crop.name
            layout.notes.append(f"the crop, {crop.name}, is from the file's name")
        if not (crop and crop.bushel_kg):
            known = [] if crop else [(c.name, c.bushel_kg) for c in CROPS.values() if c.bushel_kg]
            answers = [f"--crop {name}{gives(median * kg)}" for name, kg in known]
            question = f"{match.name!r} is a volume, whose mass depends on the crop"
            raise ask(question, [*answers, "--bushel-lb POUNDS, the monitor's weight of a bushel"])
        layout.assumed_bushel_kg = None if self.names_crop else crop.bushel_kg
        if crop.name in crops.VARYING_BUSHELS:
            taken = f"a bushel of {crop.name} was taken as {crop.bushel_kg / POUND_KG:.0f} lb"
            layout.warnings.append(f"{taken}: pass --bushel-lb if the monitor was set otherwise")

    def settle_silage(self, chooser: UnitChooser, choice: Choice) -> None:
        moisture_pct, kg_ha = chooser.values("moisture", choice), chooser.kg_ha(choice)
        # A width that is only one section's also makes a yield several times too high.
        has_whole_header = not typical(chooser.values("width", choice)) < _NARROWEST_CHOPPER_M
        for name, rows in self.rows.items():
            if (cutting := rows & (chooser.grain > 0)).sum() >= 20:
                wet_pct = typical(moisture_pct[cutting])
                usual_kg_ha = (
                    typical(kg_ha[cutting]) if has_whole_header or np.isnan(wet_pct) else np.nan
                )
                self.layout.settle_silage(name, usual_kg_ha, wet_pct)
