"""Trials: dummy designs, known effects and known responses, laid on the real logs."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import shapely
from scipy import stats
from yieldstream.offline.batch.field import FieldMap
from yieldstream.offline.cleaning.protocols import clean_field
from yieldstream.offline.cleaning.settings import CleanSettings
from yieldstream.offline.fields import split_fields
from yieldstream.offline.outputs.units import METRIC
from yieldstream.offline.readers import read
from yieldstream.offline.trials.analysis import analyse
from yieldstream.offline.trials.assignment import Locator, trial_records
from yieldstream.offline.trials.design import DesignFile, make_design
from yieldstream.offline.trials.parts import field_part
from yieldstream.offline.trials.profit import read_prices
from yieldstream.stream.geo import to_degrees
from yieldstream.stream.limits import USUAL_SPEED_M_S

from benchmarks.figure import DATA, Figure

LOGS = (
    "agleader-soy/sample1.txt",
    "agleader-corn/sample3.txt",
    "basswood-corn/2012-basswood.shp",
    "gartner-corn/gartner.corn.csv",
    "yieldeditor-barley/FarmerB_YE_YLD_2015_sec1east.zip",
    "sms-wheat-3combines/FarmerI_YL18_YLD_2018_henrys.zip",
    "deere-soy/Export From MyJohnDeere - Harvest.zip",
    "deere-webmercator/recorte 3857.shp",
)
PRICES_PER_T = (400, 200, 200, 200, 180, 220, 400, 400)
"""Dollars for the crop of each log."""
LAYOUTS = ("randomised blocks", "alternating strips", "checkerboard")
CROSSED = ("strips across bands", "strips split into subplots", "checkerboard")
DUMMIES, WITH_EFFECT, RESPONSES, NARROW, TWO_FACTORS = 200, 32, 192, 40, 360
WITH_HISTORY = 624
"""A few designs on this small field get no interval, which leaves about 600."""
EFFECTS = (0.03, 0.05)
OFF_M = 2.0
CHECK_LOSS = 0.35
RATES, RATE_PRICE = np.array([0, 40, 80, 120, 160]), 1.2
SHAPES = ("flattening", "quadratic", "flat")
SEED = 1000
MIXING_S = 3.0
"""The standard deviation of the time that grain takes through the machine."""


def frame_of(cleaned):
    """Return the main direction, and the records that follow it, in metres along + i across."""
    field, kept = cleaned.field, cleaned.reasons == 0
    doubled = np.exp(2j * np.radians(90 - cleaned.heading_deg[kept].astype(float)))
    along = (doubled * doubled.sum().conj()).real > 0.9 * abs(doubled.sum())
    axis = np.sqrt(doubled[along].sum() / abs(doubled[along].sum()))
    return axis, (field.x_m[kept] + 1j * field.y_m[kept])[along] / axis


def header_m(cleaned):
    return np.nanmedian(cleaned.field.numbers("width_m"))


def dummy_plots(cleaned, layout, random, treatments=2):
    """Lay 3 to 15 blocks of strips, two or three headers wide, at any offset from the passes."""
    _, places_m = frame_of(cleaned)
    width_m = header_m(cleaned) * random.choice([2, 2, 3])
    (first, last), (start, end) = np.percentile([places_m.imag, places_m.real], [1, 99], axis=1).T
    width_m = min(width_m, (last - first) / (3 * treatments + 0.01))
    blocks = min(int((last - first) / width_m / treatments), random.integers(3, 16))
    first += random.uniform(0, last - first - treatments * blocks * width_m)
    ends_m = np.linspace(start, end, round((end - start) / 90) + 1 if layout == LAYOUTS[2] else 2)
    plots = []
    for near_m, far_m in pairwise(ends_m):
        orders = [random.permutation(treatments) for _ in range(blocks)]
        for strip, own in enumerate(
            np.ravel(orders[:1] * blocks if layout == LAYOUTS[1] else orders)
        ):
            side_m = first + strip * width_m
            box = shapely.box(near_m, side_m, far_m, side_m + width_m)
            plots.append({"box": box, "treatment": own, "block": f"{near_m} {strip // treatments}"})
    return pd.DataFrame(plots)


def check_plots(cleaned, random):
    """Lay up to five check strips, each on one straight pass, between strips two headers wide."""
    (axis, _), field, width_m = frame_of(cleaned), cleaned.field, header_m(cleaned)
    kept = cleaned.reasons == 0
    places_m = (field.x_m + 1j * field.y_m)[kept] / axis
    table = pd.DataFrame({"along": places_m.real, "across": places_m.imag})
    passes = table.groupby(cleaned.passes[kept]).agg(["min", "max", "median", "std"])
    length_m = passes["along", "max"] - passes["along", "min"]
    straight = passes[(passes["across", "std"] < 0.7) & (length_m > 150)]
    middles_m, plots = [], []
    for _, own in straight.sample(frac=1, random_state=random).iterrows():
        middle_m, (start, end) = own["across", "median"], own["along"][["min", "max"]]
        if len(middles_m) < 5 and all(abs(middle_m - other) > 5 * width_m for other in middles_m):
            middles_m.append(middle_m)
            sides_m = middle_m + width_m * np.array([-2.5, -0.5, 0.5, 2.5])
            for treatment, (left, right) in zip((0, 1, 0), pairwise(sides_m), strict=True):
                box = shapely.box(start, left, end, right)
                plots.append({"box": box, "treatment": treatment, "block": middle_m})
    return pd.DataFrame(plots)


def crossed_plots(cleaned, layout, random):
    """Lay two factors as the cells of one file. `second` has two or three treatments."""
    strips, count = dummy_plots(cleaned, LAYOUTS[0], random), random.choice([2, 3])
    start, _, end, _ = strips["box"][0].bounds
    blocks = int(np.clip((end - start) / 60 / count, 2, random.integers(2, 7)))
    ends_m = np.linspace(start, end, blocks * count + 1)

    def randomised(blocks, count):
        return np.ravel([random.permutation(count) for _ in range(blocks)])

    first = np.tile(strips["treatment"].to_numpy()[:, None], blocks * count)
    second = np.tile(randomised(blocks, count), (len(strips), 1))
    if layout != CROSSED[0]:
        second = randomised(len(strips) * blocks, count).reshape(first.shape)
    if layout == CROSSED[2]:
        first = randomised(first.size // 2, 2).reshape(first.T.shape).T
    _, left_m, _, right_m = shapely.bounds(strips["box"].to_numpy()).T[:, :, None]
    boxes = shapely.box(ends_m[:-1], left_m, ends_m[1:], right_m)
    return pd.DataFrame({"box": boxes.flat, "treatment": first.flat, "second": second.flat})


def design_of(cleaned, plots, values=("A", "B"), off_m=0j):
    """Return the design of these plots, drawn `off_m` from where they are, and its locator."""
    axis, epsg = frame_of(cleaned)[0], cleaned.field.epsg

    def degrees(x_m, y_m):
        turned_m = (x_m + 1j * y_m + off_m) * axis
        return to_degrees(epsg).transform(turned_m.real, turned_m.imag)

    shapes = shapely.transform(plots["box"].to_numpy(), degrees, interleaved=False)
    table = pd.DataFrame({"treatment": np.array(values)[plots["treatment"]]})
    if "second" in plots:
        table["second"] = plots["second"]
    design = make_design([DesignFile("", table, shapes)], list(table))
    return design, Locator(design, epsg)


def with_gains(cleaned, locator, gains):
    """Return the log as if each treatment had gained that share: across the header, late, mixed."""
    field = cleaned.field
    rows = field.order[np.isfinite(cleaned.heading_deg[field.order])]
    left_m = 1j * np.exp(1j * np.radians(90 - cleaned.heading_deg[rows].astype(float)))
    places_m, gains = field.x_m[rows] + 1j * field.y_m[rows], np.append(gains, 0)
    across_m = np.linspace(-0.45, 0.45, 10) * header_m(cleaned)
    gain = np.mean([gains[locator.treatment_at(places_m + at * left_m)] for at in across_m], axis=0)
    interval_s = np.median(np.abs(np.diff(places_m))) / USUAL_SPEED_M_S
    lags = np.arange(-40, 41)
    delay_s = np.median(list(cleaned.delay_s.values()))
    kernel = np.exp(-0.5 * ((lags * interval_s - delay_s) / MIXING_S) ** 2)
    factor = np.ones(len(field.x_m))
    factor[rows] += np.convolve(gain, kernel / kernel.sum(), "same")
    scaled = {name: field.numbers(name) * factor for name in ("yield_kg_ha", "flow_kg_s")}
    return replace(field, records=field.records.assign(**scaled))


def cleaned_for(cleaned, locator, changed=None):
    """Clean a changed log again. Treatments alone matter only where there are sensors to level."""
    field = changed or cleaned.field
    told = replace(field, treatments=locator.treatments_of(field))
    if changed is None and "machines" in cleaned.skipped:
        return replace(cleaned, field=told)
    return clean_field(told, CleanSettings())


def run_trial(cleaned, design, locator, history=(), prices=None):
    part = field_part(cleaned, design, locator, history)
    return analyse([part], design.factors, prices, METRIC)


def scores(name, low, high):
    return {name: low > 0 or high < 0, f"{name}_found": low > 0, f"{name}_half": (high - low) / 2}


def in_percent(effect):
    """Return an effect and the ends of its interval, in % of the control."""
    keys = ("effect_kg_ha", "low_kg_ha", "high_kg_ha")
    return [100 * effect[key] / effect["control_kg_ha"] for key in keys]


def our_scores(trial):
    """Return the estimate and the scores of its interval, in % of the control."""
    if not trial.findings.effects:
        return {}
    size, low, high = in_percent(*trial.findings.effects)
    return {"estimate": size} | scores("ours", low, high)


@np.errstate(divide="ignore", invalid="ignore")  # Gaps in a log may leave only one whole pair.
def peer_scores(cleaned, locator, plots):
    """Score a paired test over the strips, and a test that takes the records as independent."""
    records = trial_records(cleaned, locator)
    records = records.only(records.usable)
    if len(set(records.treatment)) < 2:
        return {}
    percent = pd.Series(cleaned.yield_kg_ha[records.row])
    percent *= 100 / percent[records.treatment == 0].mean()
    places_m = records.place_m * records.axis / frame_of(cleaned)[0]
    points = shapely.points(places_m.real, places_m.imag)
    plot = shapely.STRtree(plots["box"]).nearest(points)
    strips = percent.groupby([plots["block"].to_numpy()[plot], records.treatment]).mean().unstack()
    paired = stats.ttest_1samp((strips[1] - strips[0]).dropna(), 0)
    naive = stats.ttest_ind(percent[records.treatment == 1], percent[records.treatment == 0])
    return scores("paired", *paired.confidence_interval()) | scores(
        "naive", *naive.confidence_interval()
    )


def effect_trials(logs, random, dummies=DUMMIES, with_effects=WITH_EFFECT):
    """Make a row for each design, offset and effect. Only the first designs get known effects."""
    rows = []
    for number in range(dummies):
        cleaned = logs[number % len(logs)]
        plots = dummy_plots(cleaned, LAYOUTS[number % len(LAYOUTS)], random)
        true = design_of(cleaned, plots)
        off = design_of(cleaned, plots, off_m=OFF_M * np.exp(2j * np.pi * random.random()))
        for effect in (0, *EFFECTS) if number < with_effects else (0,):
            changed = with_gains(cleaned, true[1], [0, effect]) if effect else None
            for off_m, (design, locator) in ((0, true), (OFF_M, off)):
                own = cleaned_for(cleaned, locator, changed)
                row = our_scores(run_trial(own, design, locator))
                row |= {} if off_m else peer_scores(own, locator, plots)
                rows.append({"design": number, "off_m": off_m, "effect": effect} | row)
    return pd.DataFrame(rows)


def check_trials(logs, random, count=NARROW):
    """Make a row for each design of one-header checks, drawn 2 m off, with and without a loss."""
    rows = []
    usable = [own for own in logs if len(check_plots(own, random)) >= 9]
    for number in range(count):
        cleaned = usable[number % len(usable)]
        plots = check_plots(cleaned, random)
        design, locator = design_of(cleaned, plots, off_m=1j * OFF_M * random.choice([-1, 1]))
        changed = with_gains(cleaned, design_of(cleaned, plots)[1], [0, -CHECK_LOSS])
        for effect, field in ((0, None), (-CHECK_LOSS, changed)):
            found = run_trial(cleaned_for(cleaned, locator, field), design, locator)
            rows.append({"design": number, "effect": effect} | our_scores(found))
    return pd.DataFrame(rows)


def crossed_trials(logs, random, count=TWO_FACTORS):
    """Make a row for each comparison in dummy designs that have two factors in one file."""
    rows = []
    for number in range(count):
        cleaned, layout = logs[number % len(logs)], CROSSED[number % len(CROSSED)]
        design, locator = design_of(cleaned, crossed_plots(cleaned, layout, random))
        told = replace(cleaned.field, treatments=locator.treatments_of(cleaned.field))
        for effect in run_trial(replace(cleaned, field=told), design, locator).findings.effects:
            about = {"design": number, "layout": layout, "factor": effect["factor"]}
            rows.append(about | scores("ours", *in_percent(effect)[1:]))
    return pd.DataFrame(rows)


def response_trials(logs, random, count=RESPONSES):
    """Make a row for each rate trial, with what its advised rate loses against the best tried."""
    rows, scaled = [], RATES / RATES[-1]
    for number in range(count):
        cleaned, shape = logs[number % len(logs)], SHAPES[number % len(SHAPES)]
        plots = dummy_plots(cleaned, LAYOUTS[2 * random.integers(2)], random, len(RATES))
        design, locator = design_of(cleaned, plots, RATES)
        size, top = random.uniform(0.05, 0.5) * (shape != "flat"), random.uniform(0.3, 1.2)
        reached = np.minimum(scaled, top) if shape == "flattening" else scaled
        gains = np.maximum(size * (1 - (1 - reached / top) ** 2), -0.3)
        price = PRICES_PER_T[number % len(logs)]
        own = cleaned_for(cleaned, locator, with_gains(cleaned, locator, gains) if size else None)
        found = run_trial(own, design, locator, (), read_prices(design.factors, price, RATE_PRICE))
        for verdict in found.findings.profits:
            rows_used = np.concatenate(found.parts[0].plots.rows)
            true = np.nanmean(cleaned.yield_kg_ha[rows_used]) * gains * price / 1000
            true -= RATE_PRICE * RATES
            loss = true.max() - true[list(RATES).index(verdict["best"])]
            has_curve = any(curve["fitted"] for curve in found.findings.curves)
            rows.append(
                {"shape": shape, "settled": verdict["settled"], "loss": loss, "curve": has_curve}
            )
    return pd.DataFrame(rows)


def history_trials(years, random, count=WITH_HISTORY):
    """Make a row for each dummy design, on each harvest that has three or more before it."""
    rows = []
    maps = [FieldMap("", None, own.field.year, "", own.map) for own in years]
    later = sorted(years, key=lambda own: own.field.year)[3:]
    for number in range(count):
        cleaned = later[number % len(later)]
        plots = dummy_plots(cleaned, LAYOUTS[number % len(LAYOUTS)], random)
        design, locator = design_of(cleaned, plots)
        found = run_trial(cleaned_for(cleaned, locator), design, locator, maps)
        about = {"year": cleaned.field.year, "layout": LAYOUTS[number % len(LAYOUTS)]}
        rows.append(about | (found.about["history"] or {}) | our_scores(found))
    return pd.DataFrame(rows).dropna(subset="estimate")


def effect_figures(table):
    answered = table.dropna(subset="estimate")
    for off_m, own in answered.groupby("off_m"):
        dummies, drawn = own.query("effect == 0").set_index("design"), f"drawn {off_m:g} m off"
        ours, paired, naive = 100 * dummies[["ours", "paired", "naive"]].astype(float).mean()
        yield Figure(
            f"{len(dummies)} dummy designs on {len(LOGS)} real logs, {drawn}: intervals that "
            "exclude zero" + ("" if off_m else "; a paired test's; a test's on the records"),
            f"{ours:.1f}%" + ("" if off_m else f"; {paired:.1f}%; {naive:.0f}%"),
            "3–7%",
            3 <= ours <= 7,
        )
        if not off_m:
            ratio = (dummies["ours_half"] / dummies["paired_half"]).median()
            yield Figure(
                "Median 95% interval; its width over that of a paired test over the strips",
                f"± {dummies['ours_half'].median():.1f}%; {ratio:.2f}×",
                "≤ 1×",
                ratio <= 1,
            )
        for effect in EFFECTS:
            found = own[own["effect"] == effect].set_index("design")
            # Subtracting the same design's estimate without the effect removes the ground's noise.
            bias = (found["estimate"] - dummies["estimate"]).mean() - 100 * effect
            ours, paired = 100 * found[["ours_found", "paired_found"]].astype(float).mean()
            yield Figure(
                f"{effect:.0%} put into the flow, {len(found)} designs {drawn}: bias; power"
                + ("" if off_m else "; a paired test's"),
                f"{bias:+.2f} points; {ours:.0f}%" + ("" if off_m else f"; {paired:.0f}%"),
                "within 0.5 points",
                abs(bias) <= 0.5,
            )


def check_figures(table):
    estimates = table.pivot(index="design", columns="effect", values="estimate")
    ratio = (100 + estimates[-CHECK_LOSS]) / (100 + estimates[0])
    false = 100 * table.query("effect == 0")["ours"].astype(float).mean()
    yield Figure(
        f"Check strips one header wide, drawn {OFF_M:g} m off, {len(estimates)} designs: answered; "
        f"false positives; the loss found where it is {CHECK_LOSS:.0%}",
        f"{ratio.notna().mean():.0%}; {false:.1f}%; {1 - ratio.mean():.1%}",
    )


def crossed_figures(table):
    for layout, own in table.groupby("layout"):
        false = 100 * own["ours"].mean()
        first, second = (own[own["factor"] == name] for name in ("treatment", "second"))
        yield Figure(
            f"Two factors in one file ({layout}), {own['design'].nunique()} dummy designs: of "
            f"{len(own)} intervals, those that exclude zero; of the first factor's; the second's",
            f"{false:.1f}%; {first['ours'].mean():.1%}; {second['ours'].mean():.1%}",
            "3–7%",
            3 <= false <= 7,
        )


def response_figures(table):
    for shape, own in (("all", table), *table.groupby("shape")):
        is_near = own.query("settled")["loss"] <= 10
        yield Figure(
            f"Responses to five rates ({shape}), {len(own)} trials: called settled; of those, "
            "within $10/ha of the best rate tried; of the others; with a curve drawn",
            f"{own['settled'].mean():.0%}; {is_near.sum()} of {len(is_near)}; "
            f"{(own.query('not settled')['loss'] <= 10).mean():.0%}; {own['curve'].mean():.0%}",
            "9 in 10",
            bool(is_near.sum() >= 0.9 * len(is_near)),
        )


def history_figures(table):
    false, ratio = 100 * table["ours"].astype(float).mean(), table["width_ratio"].median()
    of_medians = table["ours_half"].median() / (table["ours_half"] / table["width_ratio"]).median()
    yield Figure(
        f"{len(table)} dummy designs on interim-years with --history: intervals that exclude zero",
        f"{false:.1f}%",
        "3–7%",
        3 <= false <= 7,
    )
    yield Figure(
        "The median interval's width over that without --history; the designs' median ratio",
        f"{of_medians:.2f}×; {ratio:.2f}×",
        "≤ 0.9×",
        of_medians <= 0.9,
    )


def real_logs():
    return [clean_field(split_fields(read(DATA / path))[0], CleanSettings()) for path in LOGS]


def interim_years():
    fields = split_fields(read(DATA / "interim-years/years.zip"))
    return [clean_field(field, CleanSettings()) for field in fields]


def measure():
    if not DATA.exists():
        yield Figure("Trials", "skipped: the data folder is absent")
        return
    logs, randoms = real_logs(), [np.random.default_rng(SEED + n) for n in range(6)]
    yield from effect_figures(effect_trials(logs, randoms[1]))
    yield from check_figures(check_trials(logs, randoms[3]))
    yield from crossed_figures(crossed_trials(logs, randoms[4]))
    yield from response_figures(response_trials(logs, randoms[2]))
    yield from history_figures(history_trials(interim_years(), randoms[5]))
