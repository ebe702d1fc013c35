"""What a validation found."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from .dataset_study import Tables
from .ranking import best_ignoring_zones, deciding_step, imagery_decides

_DECIDING = {
    "blocks_r2": ("Sentinel-2 predicts its yields on held-out blocks with R² {}, against {}", 2),
    "noise_pct": ("its pixel noise before smoothing is {}% of the median yield, against {}%", 1),
    "map_noise_pct": ("its map's noise is {}% of the map's standard deviation, against {}%", 1),
    "records_removed_pct": (
        "of the levels with equally good maps it removes the fewest records, {}% against {}%",
        1,
    ),
}
"""The sentence that compares two levels on each column of the ranking, and its decimals."""


@dataclass(frozen=True)
class Answer:
    """The two picks, from a ranking table."""

    ranking: pd.DataFrame

    @property
    def recommended(self) -> str:
        """The level with the best evidence for a true map, of those that erase no zone."""
        return self.ranking.query("recommended")["level"].item()

    @property
    def study_pick(self) -> str:
        return self.ranking.query("study_pick")["level"].item()

    def row(self, level: str) -> pd.Series:
        return self.ranking.set_index("level").loc[level]

    def cost(self, level: str) -> str:
        row = self.row(level)
        zones = int(row["erased_zones"])
        erased = (
            f"{zones} zone{'s' * (zones > 1)} ({row['erased_ha']:.2f} ha)" if zones else "no zone"
        )
        return (
            f"removes {row['records_removed_pct']:.1f}% of the records, which empties "
            f"{row['pixels_removed_pct']:.1f}% of the pixels, and erases {erased}"
        )

    def reason(self) -> str:
        """The figure that decided the recommendation, and then its gain over the raw map."""
        return f"{self.deciding_figure()} {self._gain_over_raw()}"

    def deciding_figure(self) -> str:
        """The figure by which the recommended level beat the last of its rivals."""
        step = deciding_step(self.ranking)
        if step is None:
            return (
                "Every other level erases a zone, empties half the pixels, or does just the same."
            )
        column, rival = step
        ours, theirs = self.row(self.recommended)[column], self.row(rival)[column]
        wording, digits = _DECIDING[column]
        while digits < 4 and round(ours, digits) == round(theirs, digits):
            digits += 1
        figures = wording.format(f"{ours:.{digits}f}", f"{theirs:.{digits}f}")
        return f"What decided it: {figures} for {rival}, the next best."

    def _gain_over_raw(self) -> str:
        ours, raw = self.row(self.recommended), self.row("raw")
        if self.recommended == "raw":
            return "No level that leaves the zones whole gives a clearly better map."
        text = (
            f"The noise between neighbouring pixels falls from {raw['noise_pct']:.1f}% of the "
            f"median yield to {ours['noise_pct']:.1f}%, before any smoothing."
        )
        if imagery_decides(self.ranking):
            return (
                f"{text} Agreement with the imagery goes from R² {raw['blocks_r2']:.2f} "
                f"to {ours['blocks_r2']:.2f}."
            )
        if self.ranking["blocks_r2"].notna().any():
            return f"{text} The imagery predicts no level's map well enough to have a say."
        return text

    def passed_over(self) -> str:
        """Names a level that would have won but for the zones that it erases, if there is one."""
        level = best_ignoring_zones(self.ranking)
        if not self.row(level)["erased_zones"]:
            return ""
        return (
            f"{level} scores better, but {self.cost(level)}. "
            "Use it only if you know that those are faults of the log: fields.csv tells where."
        )

    def not_compared(self) -> str:
        """Says why some levels have no pixel noise and no score on held-out blocks, if any."""
        levels = self.ranking.query("not compared")["level"]
        if levels.empty:
            return ""
        named = ", ".join(levels[:3]) + (f" and {len(levels) - 3} more" if len(levels) > 3 else "")
        return (
            f"Too few pixels are left under {named} to compare noise and held-out blocks. "
            "If the yield limits cut into this crop, set --min-yield or --max-yield."
        )


@dataclass(frozen=True)
class DatasetResult:
    name: str
    stem: str
    """The start of its files' names."""
    bases: list[str]
    """The moisture bases of its yields."""
    shown_field: str
    """The field in its maps."""
    tables: Tables
    imagery: str
    """What the models were fitted on or, if `tables` has no `models`, why there are none."""
    rasters: list[str]
    notes: list[str]
    """The fields that the models had to leave out."""

    @property
    def answer(self) -> Answer:
        return Answer(self.tables["ranking"])


@dataclass(frozen=True)
class Validation:
    report: Path
    answer: Answer
    """The answer for all fields together."""
    datasets: list[DatasetResult]
    tables: Tables
    """Every CSV file, by name."""
    failures: list[str]
    """Inputs that could not be used. The command exits with 1 if there are any."""
    notes: list[str]
    """Warnings about the inputs, and what was too small for an analysis or had no imagery."""
