"""The study's claims, tried on the real logs.

Run as `python -m benchmarks.bench_claims`, it rewrites the table of levels in claims.md.
"""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from yieldstream.offline.cleaning.settings import PROTOCOLS, CleanSettings
from yieldstream.offline.fields import split_fields
from yieldstream.offline.readers import read
from yieldstream.offline.validation.dataset_study import Dataset, analyse
from yieldstream.offline.validation.field_study import study_field, why_too_small

from benchmarks.figure import DATA, Figure

# A simulator's output, and a log that is there twice.
LEFT_OUT = ("deere-polygons/", "basswood-corn/2012-basswood.txt")
FORAGE = "isoxml-forage"
STUDY_CV_MEDIAN_PCT = {
    "wheat": [44.4, 16.4, 10.0, 7.2, 5.5, 4.6, 3.9, 3.3],
    "barley": [53.7, 16.3, 10.0, 7.2, 5.6, 4.6, 3.9, 3.3],
}
PICK = "G1.0L2.5"
PAGE = Path(__file__).with_name("claims.md")


def real_fields():
    with (DATA / "expected.tsv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file, delimiter="\t"))
    for line in lines:
        if not line["path"].startswith(LEFT_OUT):
            words = shlex.split(line["options"])
            options = {
                flag[2:].replace("-", "_"): value
                for flag, value in zip(words[::2], words[1::2], strict=True)
            }
            for field in split_fields(read(DATA / line["path"], **options)):
                if not why_too_small(field):
                    yield line["dataset"], study_field(field, CleanSettings())


def datasets():
    studied = list(real_fields())
    yield Dataset("grain", [one for name, one in studied if name != FORAGE])
    yield Dataset("forage", [one for name, one in studied if name == FORAGE])


def by_level(fields):
    """A row per level. Nugget, sill and range are the median field's, as a share of its raw."""
    fields = fields.set_index(["level", "field"])
    sums = fields.groupby("level", sort=False).sum()
    removed_pct = 100 * fields["records_removed"] / fields["records"]
    columns = {
        "Normal fields, %": (100 * fields["normal"].groupby("level").mean(), 0),
        "Records removed, %": (100 * sums["records_removed"] / sums["records"], 1),
        "Most in one field, %": (removed_pct.groupby("level").max(), 0),
        "Pixels emptied, %": (100 * sums["pixels_removed"] / sums["pixels"], 1),
        "Zones erased, ha": (sums["erased_ha"], 1),
    }
    for title, part in (("Nugget", "nugget"), ("Sill", "sill"), ("Range", "range_m")):
        ratios = fields[part].div(fields.loc["raw", part], level="field")
        columns[f"{title} / raw"] = ratios.groupby("level").median(), 2
    texts = {title: values.map(f"{{:.{n}f}}".format) for title, (values, n) in columns.items()}
    return pd.DataFrame(texts).loc[list(PROTOCOLS)]


def page_with(fields):
    """The text of the page, with its table of levels as measured."""
    table = by_level(fields).rename_axis("Level").reset_index()
    rows = (table.columns, ["---"] * len(table.columns), *table.to_numpy())
    lines = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    page, found = re.subn(r"\| Level \|.*\n(\|.*\n)+", lines, PAGE.read_text(encoding="utf-8"))
    assert found == 1
    return page


def measure():
    """A claim that fails is a finding, so only the checks of our own work have a target."""
    for dataset in datasets():
        tables = analyse(dataset)
        for name, measured in claims(tables).items():
            yield Figure(f"{dataset.name}: {name}", measured)
        if dataset.name == "grain":
            measured = tables["yield_bands"]["cv_median_pct"].to_numpy()[:8]
            yield Figure("grain: CV_median by band, %", ", ".join(f"{cv:.1f}" for cv in measured))
            gap = np.abs(measured - list(STUDY_CV_MEDIAN_PCT.values()))[:, 2:].max()
            name = "grain: its largest gap to the study's, from the third band up"
            yield Figure(name, f"{gap:.2f} points", "≤ 1", gap <= 1)
            same = page_with(tables["fields"]) == PAGE.read_text(encoding="utf-8")
            yield Figure("The table of levels", "current" if same else "old", "current", same)


def claims(tables):
    levels = by_level(tables["fields"]).loc[["raw", "3SD", PICK, "auto"]]
    raw, picked = (tables["fields"].set_index(["level", "field"]).loc[n] for n in ("raw", PICK))
    stays = (picked["range_m"] / raw["range_m"]).between(0.75, 1.25).sum()
    falls = [(picked[part] < raw[part]).sum() for part in ("nugget", "sill")]
    transforms = tables["transforms"].set_index("transform")["normal_pct"]
    sweep = tables["radius_sweep"].set_index("radius_m").loc[::2]
    return {
        "fields; records": f"{len(raw)}; {raw['records'].sum():,}",
        "normal fields, %": listed(levels["Normal fields, %"]),
        "normal fields by transform, %": listed(transforms, ".0f"),
        "records removed, %": listed(levels["Records removed, %"]),
        "the most removed in one field, %": listed(levels["Most in one field, %"]),
        "zones erased, ha": listed(levels["Zones erased, ha"]),
        f"fields where {PICK} lowers the nugget; the sill": f"{falls[0]}; {falls[1]}",
        "its range over the raw one, in the median field": levels.loc[PICK, "Range / raw"],
        "fields where it keeps the range within 25%": str(stays),
        "flagged by radius in m, %": listed(sweep["flagged_pct"], ".2f"),
        "mean SD by radius in m, kg/ha": listed(sweep["mean_sd_kg_ha"], ".0f"),
    }


def listed(values, form=""):
    return ", ".join(f"{key}: {value:{form}}" for key, value in values.items())


if __name__ == "__main__":
    PAGE.write_text(page_with(analyse(next(datasets()))["fields"]), encoding="utf-8")
