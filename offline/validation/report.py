"""The validation's page, and its tables as CSV."""

from pathlib import Path

from ...stream.grid import PIXEL_HA
from ..model import statistics
from ..outputs.reports.page import data_uri, render, write_page
from ..outputs.reports.tables import write_table
from .distributions import BAND_KG_HA
from .erased_zones import MIN_ZONE_PIXELS
from .models import FOLDS
from .result import Validation

REPORT = "validation.html"


def write_results(found: Validation, folder: Path) -> None:
    """Write the page and the tables. The datasets' figures must already be in `folder`."""
    for name, table in found.tables.items():
        write_table(folder / f"{name}.csv", table)
    page = render(
        Path(__file__).with_name("templates") / "validation.html",
        found=found,
        image=lambda stem: data_uri((folder / f"{stem}.png").read_bytes()),
        records=lambda table: table.astype(object).where(table.notna(), None).to_dict("records"),
        zone_ha=MIN_ZONE_PIXELS * PIXEL_HA,
        limits=statistics,
        band_kg_ha=BAND_KG_HA,
        folds=FOLDS,
    )
    write_page(page, REPORT, folder, found.report.parent, "validate")
