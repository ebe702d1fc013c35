"""The study's claims, tried on the real logs."""

import csv
import shlex

import numpy as np
import pandas as pd
from yieldstream.offline.cleaning.settings import PROTOCOLS, CleanSettings
from yieldstream.offline.fields import split_fields
from yieldstream.offline.readers import read
from yieldstream.offline.validation.dataset_study import Dataset, analyse
from yieldstream.offline.validation.distributions import yield_bands
from yieldstream.offline.validation.field_study import study_field, why_too_small

from .figure import DATA, Figure

# A simulator's output, and a log that is there twice.
NOT_REAL = ("deere-polygons/", "basswood-corn/2012-basswood.txt")
FORAGE = "isoxml-forage"
STUDY_CV_MEDIAN_PCT = {
    "wheat": [44.4, 16.4, 10.0, 7.2, 5.5, 4.6, 3.9, 3.3],
    "barley": [53.7, 16.3, 10.0, 7.2, 5.6, 4.6, 3.9, 3.3],
}
PICK = "G1.0L2.5"


def real_fields():
    with (DATA / "expected.tsv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file, delimiter="\t"))
    for line in lines:
        if not line["path"].startswith(NOT_REAL):
            words = shlex.split(line["options"])
            options = {
                flag[2:].replace("-", "_"): value
                for flag, value in zip(words[::2], words[1::2], strict=True)
            }
            for field in split_fields(read(DATA / line["path"], **options)):
                if not why_too_small(field):
                    yield line["dataset"], study_field(field, CleanSettings())


def measure():
    studied = list(real_fields())
    grain = Dataset("grain", [one for name, one in studied if name != FORAGE])
    forage = Dataset("forage", [one for name, one in studied if name == FORAGE])
    for dataset in (grain, forage):
        yield from claims(dataset, analyse(dataset))
    measured = yield_bands(grain.kept_kg_ha("P0"))["cv_median_pct"].to_numpy()[:8]
    yield Figure("grain: CV_median by band, %", ", ".join(f"{value:.1f}" for value in measured))
    gap = np.abs(measured - list(STUDY_CV_MEDIAN_PCT.values()))[:, 2:].max()
    yield Figure(
        "grain: its largest gap to the study's, from band 3", f"{gap:.2f}", "≤ 1", gap <= 1
    )


def claims(dataset, tables):
    """A claim that fails is a finding, not a missed target, so none is marked as met or not."""
    fields = tables["fields"].set_index(["level", "field"])
    raw, name = fields.loc["raw"], dataset.name
    yield Figure(f"{name}: fields, records", f"{len(raw)}, {raw['records'].sum():,}")
    for level in PROTOCOLS:
        own = fields.loc[level]
        removed = 100 * own["records_removed"] / own["records"]
        cells = [
            f"{100 * own['normal'].mean():.0f}",
            f"{100 * own['records_removed'].sum() / own['records'].sum():.1f}",
            f"{removed.max():.0f}",
            f"{100 * own['pixels_removed'].sum() / own['pixels'].sum():.1f}",
            f"{own['erased_ha'].sum():.1f}",
            *(f"{(own[part] / raw[part]).median():.2f}" for part in ("nugget", "sill", "range_m")),
        ]
        yield Figure(
            f"{name}, {level}: normal %; records removed %, at most; pixels %; erased ha; "
            "nugget, sill and range over raw's",
            "; ".join(cells),
        )
    picked = fields.loc[PICK]
    for part in ("nugget", "sill"):
        falls = (picked[part] < raw[part]).sum()
        yield Figure(f"{name}: fields whose {part} falls under {PICK}", f"{falls} of {len(raw)}")
    stays = (picked["range_m"] / raw["range_m"]).between(0.75, 1.25).sum()
    yield Figure(f"{name}: fields whose range stays within 25%", f"{stays} of {len(raw)}")
    transforms = tables["transforms"].set_index("transform")["normal_pct"]
    yield Figure(f"{name}: normal fields by transform, %", listed(transforms, 0))
    sweep = tables["radius_sweep"].set_index("radius_m")
    yield Figure(f"{name}: flagged by radius in m, %", listed(sweep["flagged_pct"], 2))
    yield Figure(f"{name}: mean SD by radius in m, kg/ha", listed(sweep["mean_sd_kg_ha"], 0))


def listed(values: pd.Series, digits):
    return ", ".join(f"{key}: {value:.{digits}f}" for key, value in values.items())
