"""Maps against the truth, on simulated fields.

Seeds below 1,000 were used to develop `auto`. These were not.
"""

import numpy as np
from yieldstream.firmware_sim.harvest import simulate
from yieldstream.firmware_sim.scenario import Machine, Scenario
from yieldstream.offline.cleaning.protocols import clean_field, clean_levels
from yieldstream.offline.cleaning.settings import CleanSettings

from benchmarks.figure import Figure
from tests.scoring import field_of, score

SEEDS = range(1_000, 1_040)
OTHERS = ("raw", "3SD", "natale", "G1.0L2.5")


def measure():
    scenarios = [Scenario.random(seed) for seed in SEEDS]
    scores = [_scores(scenario) for scenario in scenarios]
    for protocol in (*OTHERS, "auto"):
        rmse, patch, strip = (_column(scores, protocol, key) for key in ("rmse", "patch", "strip"))
        yield Figure(
            f"`{protocol}`: RMSE; worst poor patch; worst strip effect",
            f"median {np.median(rmse):.1f}% ({rmse.min():.1f}–{rmse.max():.1f}); "
            f"{max(patch, key=abs):+.0f}%; {max(strip, key=abs):+.1f} points",
        )
    yield from _targets(scenarios, scores)
    yield from _no_harm()


def _scores(scenario):
    harvest = simulate(scenario)
    cleaned = clean_levels(field_of(harvest), [*OTHERS, "auto"], CleanSettings())
    return {protocol: score(each, harvest) for protocol, each in cleaned.items()}


def _column(scores, protocol, key):
    return np.array([each[protocol][key] for each in scores if key in each[protocol]])


def _count(name, values, met, target, form):
    spread = f"median {np.median(values):{form}}, {values.min():{form}} to {values.max():{form}}"
    return Figure(name, f"{met.sum()} of {len(met)} fields; {spread}", target, met.all())


def _targets(scenarios, scores):
    rmse = _column(scores, "auto", "rmse")
    best = np.min([_column(scores, protocol, "rmse") for protocol in OTHERS], axis=0)
    harder = np.array([each.drift_m >= 1 or len(each.machines) > 1 for each in scenarios])
    late = np.array([max(m.delay_s for m in each.machines) >= 5 for each in scenarios])
    yield _count("RMSE, %", rmse[~harder], rmse[~harder] <= 4.5, "≤ 4.5", ".1f")
    name = "RMSE with 1 m drift or unequal machines, %"
    yield _count(name, rmse[harder], rmse[harder] <= 6, "≤ 6", ".1f")
    ratio = rmse / best
    yield _count("RMSE over the best other's", ratio, ratio <= 1, "≤ 1", ".2f")
    yield _count("The same, delay ≥ 5 s", ratio[late], ratio[late] <= 0.5, "≤ 0.5", ".2f")
    for name, key, low, high in (
        ("Poor patches, %", "patch", -5, 5),
        ("Pixels of a failed patch mapped as failed, %", "failed", 90, 100),
        ("Strip effect, points", "strip", -3, 3),
        ("Field mean, %", "mean", -2, 2),
        ("Delay of the worst machine, s", "delay_s", -1, 1),
        ("Truth within two standard errors, % of pixels", "covered", 90, 98),
    ):
        values = _column(scores, "auto", key).round(6)
        yield _count(name, values, (values >= low) & (values <= high), f"{low} to {high}", ".1f")


def _no_harm():
    kept_pct, untouched, gain_pct = [], [], []
    for seed in SEEDS:
        field = field_of(simulate(Scenario.random(seed).flawless()))
        cleaned = clean_field(field, CleanSettings())
        cutting = (field.numbers("header_down") == 1) & (field.raw_kg_ha > 0)
        kept_pct.append(100 * (cleaned.reasons == 0)[cutting].mean())
        untouched.append(set(cleaned.delay_s.values()) == {0} and set(cleaned.gain.values()) == {1})

        two = {"machines": (Machine("a"), Machine("b")), "sharing": "blocks"}
        halves = Scenario.random(seed, halves_differ_pct=25, strip_effect_pct=0, **two)
        a, b = clean_field(field_of(simulate(halves)), CleanSettings()).gain.values()
        gain_pct.append(100 * abs(a / b - 1))
    kept_pct, gain_pct = np.array(kept_pct), np.array(gain_pct)
    yield _count("Flawless logs: cutting records kept, %", kept_pct, kept_pct >= 95, "≥ 95", ".1f")
    name = "Flawless logs: nothing shifted or levelled"
    yield Figure(name, f"{sum(untouched)} of {len(untouched)} fields", "all", all(untouched))
    name = "Equal machines on halves that differ by 25%: points levelled away"
    yield _count(name, gain_pct, gain_pct <= 5, "≤ 5", ".1f")
