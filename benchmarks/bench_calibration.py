"""Calibration from weighed loads, on simulated fields, through `finalize`.

Seeds below 22,000 were used to develop it. These were not. Odd seeds follow real routes.
"""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import rasterio
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Scenario
from yieldstream.offline import finalize

from benchmarks.figure import Figure
from benchmarks.realistic_fields import realistic_field, route_name

SEEDS = range(22_000, 22_040)
DAY_S = 86_400


class Result(NamedTuple):
    mass_pct: float
    """The mass against the truth of the ground that has a log."""
    stated_pct: float
    rmse_pct: float
    pattern_pct: float
    """The RMSE without the error of the map's mean."""
    is_bent: bool


def measure():
    tanks = [_four_tanks(seed) for seed in SEEDS]
    count = len(tanks)
    for title, column in (("Four tanks", 0), ("The next field, unweighed", 1)):
        errors = np.abs([each[column].mass_pct for each in tanks])
        stated = np.array([each[column].stated_pct for each in tanks])
        median, close, covered = (
            np.median(errors),
            (errors <= 4).sum(),
            (errors <= 2 * stated).sum(),
        )
        yield Figure(f"{title}: the median field's mass", f"{median:.1f}% off", "2%", median <= 2)
        yield Figure(f"{title}: within 4%", f"{close} of {count}", "38", close >= 0.95 * count)
        yield Figure(
            f"{title}: within two stated errors",
            f"{covered} of {count}; the median error stated is {np.median(stated):.1f}%",
            "36",
            covered >= 0.9 * count,
        )
    bent = sum(each[0].is_bent for each in tanks)
    yield Figure("Ordinary tanks bend a straight sensor", f"{bent} of {count}", "2", bent <= 2)

    moves = np.abs([each[2] for each in tanks])
    yield Figure(
        "One mistyped ticket among six moves the mass",
        f"{np.median(moves):.2f}% on the median field, under 1% on {(moves < 1).sum()} of {count}, "
        f"at most {moves.max():.1f}%",
        "under 1%",
        (moves < 1).all(),
    )
    means = np.mean([_five_flows(seed) for seed in SEEDS], axis=0)
    for title, errors in zip(("the map's RMSE", "its pattern's error"), means.T, strict=True):
        straight, weighed, wrong, mended = errors
        removed = 1 - (mended - weighed) / (wrong - straight)
        yield Figure(
            f"Five loads at different flows take off what a bend adds to {title}",
            f"{removed:.0%}: it adds {wrong - straight:.1f} points to {straight:.1f}% without the "
            f"loads, and {mended - weighed:.1f} to {weighed:.1f}% with them",
            "two thirds",
            removed >= 2 / 3,
        )


def _four_tanks(seed):
    """The weighed field, the next field, and how far a mistyped ticket moves the first's mass."""
    rng = np.random.default_rng([seed, 21])
    weighed = realistic_field(seed, calibration_error_pct=rng.uniform(-15, 15))
    first, following = _finalized([weighed, _next_field(weighed)], weighed.tickets(4))
    right = weighed.tickets(6)
    wrong, row = right.copy(), rng.integers(len(right))
    wrong.loc[row, "mass_kg"] = _mistyped(right.loc[row, "mass_kg"], rng)
    before, after = (_finalized([weighed], each)[0].mass_pct for each in (right, wrong))
    return first, following, 100 * ((100 + after) / (100 + before) - 1)


def _five_flows(seed):
    """The map's errors with a straight sensor and with a bent one, each without and with loads.

    The sensor's mean gain is right, so the uncalibrated map is as good as it can be. A real route
    has its own speeds, so there the loads are cut in another field, around its usual speed.
    """
    rng, errors = np.random.default_rng([seed, 22]), []
    fixed = {"calibration_loads": 5}
    if route_name(seed):
        log = realistic_field(seed).log
        fixed["speed_m_s"] = log["speed_m_s"][
            log["header_down"] & (log["yield_kg_ha"] > 0)
        ].median()
    for bend in (0, rng.choice([-1, 1]) * rng.uniform(0.15, 0.25)):
        fields = [realistic_field(seed, bend=bend, **fixed)]
        errors.append(_finalized(fields, None)[0][2:4])
        if route_name(seed):
            fields.append(_next_field(fields[0], calibration_loads=5))
        errors.append(_finalized(fields, fields[-1].tickets(0))[0][2:4])
    return errors


def _next_field(harvest, **fixed):
    """Another field of the same crop, which the same machines begin on the following day."""
    own = harvest.scenario
    shared = "crop mean_kg_ha moisture_pct machines width_m speed_m_s calibration_error_pct bend"
    drawn = Scenario.realistic(
        own.seed + 500, **{name: getattr(own, name) for name in shared.split()}
    )
    start_s = round(harvest.log["time_s"].max()) + 0.6 * DAY_S
    place = {"field": "Next", "lon": own.lon + 0.1, "lat": own.lat, "start_s": start_s}
    following = simulate(replace(drawn, **place, **fixed))
    # The simulator scales each field's gains to a mean of 1, but these are the same sensors.
    scale = _mean_drift(harvest) / _mean_drift(following)
    following.log[["yield_kg_ha", "flow_kg_s"]] *= scale
    return following


def _mean_drift(harvest):
    """The sensors' true gains over the machines' own, on average."""
    own = harvest.log["machine"].map({each.name: each.gain for each in harvest.scenario.machines})
    return np.mean(harvest.gain / own)


def _mistyped(mass_kg, rng):
    """The first two digits swapped, a digit lost or doubled, or a wrong first digit."""
    text = f"{mass_kg:.0f}"
    other = str(rng.choice([digit for digit in "123456789" if digit != text[0]]))
    slips = [text[1] + text[0] + text[2:], text[:-1], text[0] + text, other + text[1:]]
    return float(rng.choice([slip for slip in slips if slip != text and float(slip)]))


def _finalized(harvests, tickets: pd.DataFrame | None):
    with tempfile.TemporaryDirectory() as name:
        folder, logs = Path(name), []
        for harvest in harvests:
            logs.append(folder / f"{harvest.scenario.field}.csv")
            harvest.write_csv(logs[-1])
        if tickets is not None:
            tickets.to_csv(folder / "tickets.csv", index=False)
        weighed = None if tickets is None else folder / "tickets.csv"
        out = folder / "maps"
        fields = finalize(logs, out, weighed=weighed, format="parquet", report=False, jobs=1)[
            "fields"
        ]
        return [
            _scored([field for field in fields if log.name in field["sources"]], out, harvest)
            for log, harvest in zip(logs, harvests, strict=True)
        ]


def _scored(fields, out, harvest):
    truth, largest = harvest.truth, max(fields, key=lambda field: field["records"])
    with rasterio.open(out / largest["folder"] / "yield.tif") as raster:
        row, column = rasterio.transform.rowcol(raster.transform, *truth.centres_m().T)
        mapped = np.pad(raster.read(1, masked=True).filled(np.nan), 1, constant_values=np.nan)
    mapped = mapped[
        np.clip(row + 1, 0, len(mapped) - 1), np.clip(column + 1, 0, mapped.shape[1] - 1)
    ]
    error_pct = 100 * (mapped - truth.yield_kg_ha.ravel()) * truth.area_ha / truth.mass_kg
    true_kg = sum(grain_kg[drive.logged].sum() for drive, grain_kg, _ in harvest.driven)
    machines = (largest["calibration"] or {"machines": {}})["machines"]
    return Result(
        mass_pct=100 * (sum(field["mass_kg"] or 0 for field in fields) / true_kg - 1),
        stated_pct=100 * largest["mass_standard_error_kg"] / largest["mass_kg"],
        rmse_pct=np.sqrt(np.nanmean(error_pct**2)),
        pattern_pct=np.nanstd(error_pct),
        is_bent=any(day["curve"] for days in machines.values() for day in days),
    )
