"""Maps against the truth, on simulated fields.

Seeds below 1,000 were used to develop `auto`. These were not.
"""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import rasterio
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline.cleaning.protocols import clean_field, clean_levels
from yieldstream.offline.cleaning.settings import CleanSettings

from benchmarks.figure import Figure
from benchmarks.realistic_fields import realistic_field
from benchmarks.released import VERSION, released_command
from tests.scoring import field_of, score

POOLED_SEEDS = range(12_000, 12_120)
SEEDS = POOLED_SEEDS[:40]
"""The checks of single faults simulate each field several times, and so take fewer."""
FIELDS_AT_ONCE = 20
"""The last release is started once for this many fields, whose truth is held meanwhile."""
OTHERS = ("raw", "3SD", "natale", "G1.0L2.5")
RELEASED = f"auto of {VERSION}"
EVEN = {"variation_pct": 0, "poor_patches": 0, "drowned_patch": False, "strip_effect_pct": 0}
FINALIZE_EACH = """
import sys
from yieldstream.offline import finalize
for log in sys.argv[1:]:
    finalize(log, log + ".maps", format="parquet", report=False, jobs=1)
"""


def measure():
    with released_command() as released:
        scores = _scores(realistic_field, OTHERS, released)
        yield from _table("Realistic", scores)
        yield from _targets(scores)
        quiet = _scores(lambda seed: simulate(Scenario.random(seed)), (), released)
        yield from _table("Independent noise", quiet)
    yield from _delays()
    yield from _no_harm()
    yield _second_day()


def _auto(harvest):
    return clean_field(field_of(harvest), CleanSettings())


def _scores(harvest_of, others, released):
    """For each field, the score of each protocol and of the last release."""
    scores = []
    for start in range(0, len(POOLED_SEEDS), FIELDS_AT_ONCE):
        harvests = [harvest_of(seed) for seed in POOLED_SEEDS[start : start + FIELDS_AT_ONCE]]
        for harvest, before in zip(harvests, _as_released(harvests, released), strict=True):
            cleaned = clean_levels(field_of(harvest), [*others, "auto"], CleanSettings())
            cleaned[RELEASED] = before
            scores.append({protocol: score(each, harvest) for protocol, each in cleaned.items()})
    return scores


def _as_released(harvests, released):
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, f"{number}.csv") for number in range(len(harvests))]
        for harvest, log in zip(harvests, logs, strict=True):
            harvest.write_csv(log)
        released(*logs, script=FINALIZE_EACH)
        return [_largest_field(Path(f"{log}.maps")) for log in logs]


def _largest_field(maps):
    """Enough of a cleaned field to score it."""
    fields = json.loads((maps / "summary.json").read_text(encoding="utf-8"))["fields"]
    field = max(fields, key=lambda each: each["records"])
    with rasterio.open(maps / field["folder"] / "yield.tif") as raster:
        values, _, errors = raster.read()[:3]
        rows, columns = raster.shape
        grid = SimpleNamespace(
            west_m=raster.bounds.left, north_m=raster.bounds.top, rows=rows, columns=columns
        )
    made = SimpleNamespace(grid=grid, yield_kg_ha=values, standard_error_kg_ha=errors)
    return SimpleNamespace(map=made, **field)


def _column(scores, protocol, key):
    return np.array([each[protocol][key] for each in scores if key in each[protocol]])


def _table(kind, scores):
    for protocol in scores[0]:
        rmse, covered, patch, strip, failed = (
            _column(scores, protocol, key)
            for key in ("rmse", "covered", "patch", "strip", "failed")
        )
        yield Figure(
            f"{kind}, `{protocol}`: RMSE; within two errors; poor patch; strip; failed (medians)",
            f"{np.median(rmse):.2f}% (mean {rmse.mean():.2f}, {rmse.min():.1f}–{rmse.max():.1f}, "
            f"n = {len(rmse)}); {np.median(covered):.0f}% (least {covered.min():.0f}); "
            f"{np.median(patch):+.1f}% (n = {len(patch)}); "
            f"{np.median(np.abs(strip)):.1f} points (n = {len(strip)}); "
            f"{np.median(failed):.0f}% (n = {len(failed)})",
        )
    ratio = _column(scores, "auto", "rmse") / _column(scores, RELEASED, "rmse")
    measured = f"mean {ratio.mean():.3f} ± {ratio.std() / len(ratio) ** 0.5:.3f} (n = {len(ratio)})"
    yield Figure(f"{kind}: each field's RMSE over {VERSION}'s", measured, "≤ 1", ratio.mean() <= 1)


def _count(name, values, met, target, form, least=None):
    spread = f"median {np.median(values):{form}}, {values.min():{form}} to {values.max():{form}}"
    enough = met.sum() >= (least or len(met)) if target else None
    return Figure(name, f"{met.sum()} of {len(met)} fields; {spread}", target, enough)


def _targets(scores):
    median = {protocol: np.median(_column(scores, protocol, "rmse")) for protocol in scores[0]}
    ratio = median["auto"] / min(median[each] for each in OTHERS)
    name = f"Median RMSE over the best published protocol's (n = {len(scores)})"
    yield Figure(name, f"{ratio:.2f}", "≤ 0.5", ratio <= 0.5)
    for protocol in ("auto", RELEASED):
        covered, least = _column(scores, protocol, "covered"), len(scores) * 7 // 8
        name = f"`{protocol}`: truth within two standard errors in 88–98% of the pixels"
        target = f"≥ {least} fields" if protocol == "auto" else ""
        yield _count(name, covered, (covered >= 88) & (covered <= 98), target, ".1f", least)
        for name, key, limit in (
            ("field mean within 2%", "mean", 2),
            ("delay within 1.5 s", "delay_s", 1.5),
        ):
            values = _column(scores, protocol, key)
            yield _count(f"`{protocol}`: {name}", values, np.abs(values) <= limit, "", ".1f")


def _second_day():
    def rmse(seed, step_pct):
        harvest = realistic_field(seed, days=2, day_step_pct=step_pct)
        return score(_auto(harvest), harvest)["rmse"]

    ratio = np.array([rmse(seed, 15) / rmse(seed, 0) for seed in SEEDS])
    name = "RMSE with a second day's step of 15%, over that without: ≤ 1.3"
    return _count(name, ratio, ratio <= 1.3, "in the median", ".2f", len(ratio) // 2 + 1)


def _delays():
    def found_s(seed, machine, **fixed):
        """On a real route, that of its worst machine."""
        delays_s = _auto(realistic_field(seed, machines=(machine,), **fixed)).delay_s.values()
        return max(delays_s, key=lambda delay_s: abs(delay_s - machine.delay_s))

    for kind, fixed in (("even", EVEN), ("ordinary", {})):
        false = sum(found_s(seed, Machine("a", 1, 0, 0), **fixed) != 0 for seed in SEEDS)
        yield Figure(
            f"False delays on {kind} fields", f"{false} of {len(SEEDS)}", "≤ 1 in 20", false <= 2
        )
    errors_s = np.array([found_s(seed, Machine("a", 1, 11, 3)) - 11 for seed in SEEDS])
    yield _count(
        "A delay of 11 s is found within 2 s", errors_s, np.abs(errors_s) <= 2, "≥ 38", ".1f", 38
    )


def _no_harm():
    kept_pct, untouched, gain_pct = [], [], []
    for seed in SEEDS:
        cleaned = _auto(simulate(Scenario.random(seed).flawless()))
        cutting = (cleaned.field.numbers("header_down") == 1) & (cleaned.field.raw_kg_ha > 0)
        kept_pct.append(100 * (cleaned.reasons == 0)[cutting].mean())
        untouched.append(set(cleaned.delay_s.values()) == {0} and set(cleaned.gain.values()) == {1})

        two = {"machines": (Machine("a"), Machine("b")), "sharing": "blocks"}
        halves = Scenario.random(seed, halves_differ_pct=25, strip_effect_pct=0, **two)
        a, b = _auto(simulate(halves)).gain.values()
        gain_pct.append(100 * abs(a / b - 1))
    kept_pct, gain_pct = np.array(kept_pct), np.array(gain_pct)
    yield _count("Flawless logs: cutting records kept, %", kept_pct, kept_pct >= 95, "≥ 95", ".1f")
    name = "Flawless logs: nothing shifted or levelled"
    yield Figure(name, f"{sum(untouched)} of {len(untouched)} fields", "all", all(untouched))
    name = "Equal machines on halves that differ by 25%: points levelled away"
    yield _count(name, gain_pct, gain_pct <= 5, "≤ 5", ".1f")
