"""Learns each machine's flow delay while a field is cut.

The field is taken in windows of bounded size. `finalize`'s estimate runs on each, and the results
are pooled by the inverse of their variance, together with the delay remembered from the last field.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ...corrections.delay.estimate import NO_DELAY_S
from ...corrections.delay.flow import rebuild_flow
from ...corrections.delay.speed_timing import time_speed_changes
from ...corrections.log import Log
from ...corrections.pipeline import Corrected, correct
from ...corrections.settings import CorrectionSettings
from .correcting import copies, interval_s, sampled
from .field import Field
from .store import Block, Store

Pool = dict[str, list[float]]
"""By machine: Σ w and Σ w·delay, with w = 1 / (standard error in s)²."""

_SETTINGS = CorrectionSettings(skip=("overlap", "ends", "mixing", "machines"))
_LEAST_SAMPLES = 400
"""Under about 700 m of track, the scatter that gives the standard error is itself unsure."""
_WINDOW_SAMPLES, _WINDOW_RECORDS = 6_000, 40_000
"""A window is averaged to one sample a second, and then spans 10 ha at most."""
_REMEMBERED_ERROR_S = 1.5
"""How much one machine's delay in one crop differs between fields, with moisture and settings."""
_TENTATIVE_DEPTH, _USUAL_DELAYS_S = 2.0, (5, 16)
"""A shallower minimum than `finalize` asks for is drawn with for the time being, if it lies where
the delays of uncorrected monitors do. Waiting would leave the first passes 20 m out of step."""
_SPEED_DEPTH = 1.0
"""Likewise for the changes of speed. A first lap has only a few, so their minimum is never deep."""
_LEAST_ERROR_S = 0.1
_SURE_S = 0.25
"""Half a metre of travel. With a smaller error, further windows are not looked at."""
_NOTABLE_CHANGE_S = 0.3
"""A smaller change is not worth redrawing the field for."""


def recall(field: Field, blocks: Sequence[Block], remembered: dict[str, float]) -> None:
    """Starts each machine that has no delay in this field yet with its last in the same crop."""
    recalled_s = field.delays.setdefault("recalled_s", {})
    for machine in {block.machine for block in blocks} - set(field.delay_s):
        if (delay_s := remembered.get(f"{machine}\n{field.crop}")) is not None:
            field.delay_s[machine] = recalled_s[machine] = delay_s


def learn(
    field: Field,
    blocks: Sequence[Block],
    store: Store,
    remembered: dict[str, float],
    is_last: bool,
    is_redrawn: bool,
) -> bool:
    """Updates the field's delays and `remembered`. Returns whether the field must be redrawn.

    `is_last`: the field is being closed. `is_redrawn`: it is anyway, so any change is taken up.
    """
    before, field.tentative_delay_s = field.applied_delay_s, {}
    recall(field, blocks, remembered)
    if is_redrawn:
        # Afresh, and in an order that no restart changes: ids depend on when records were stored.
        field.delays |= {"pool": {}, "through_block": 0}
        blocks = sorted(blocks, key=lambda block: block.first)
    done: Pool = field.delays.setdefault("pool", {})
    left = [block for block in blocks if block.id > field.delays.get("through_block", 0)]
    latest: Pool = {}
    while left and any(_error_s(done.get(block.machine)) > _SURE_S for block in left):
        stride = max(round(1 / interval_s(store.rows([left[0].id]))), 1)
        sizes = np.cumsum([block.size for block in left])
        count = int(np.searchsorted(sizes, min(_WINDOW_SAMPLES * stride, _WINDOW_RECORDS)))
        window, left = left[:count], left[count:]
        latest = _estimate(field, window, store, stride)
        if left:
            field.delays["through_block"] = max(block.id for block in window)
            done |= _pooled(done, latest)
            latest = {}
    for machine, sums in _pooled(done, latest).items():
        delay_s = _combined(sums, field.delays["recalled_s"].get(machine))
        if is_redrawn or abs(delay_s - field.delay_s.get(machine, np.inf)) >= _NOTABLE_CHANGE_S:
            field.delay_s[machine] = delay_s
        remembered[f"{machine}\n{field.crop}"] = delay_s
        field.delays["learnt"] = True
    if is_last:
        field.tentative_delay_s = {}
    after = field.applied_delay_s
    return any(after.get(machine, 0) != before.get(machine, 0) for machine in before | after)


def _estimate(field: Field, blocks: Sequence[Block], store: Store, stride: int) -> Pool:
    samples = sampled(field, blocks, store.rows(block.id for block in blocks), stride)
    if len(samples.log) < _LEAST_SAMPLES:
        return {}
    _, corrected = correct(samples.log, _SETTINGS, copies(blocks, samples))
    found: Pool = {}
    for place, evidence in corrected.delays.evidence.items() if corrected else ():
        machine = samples.log.machine_names[place]
        if evidence["conclusive"]:
            weight = max(evidence["standard_error_s"], _LEAST_ERROR_S) ** -2
            found[machine] = [weight, weight * evidence["delay_s"]]
        elif corrected and machine not in field.delay_s:
            for delay_s in _guesses_s(samples.log, corrected, place):
                if _USUAL_DELAYS_S[0] <= delay_s <= _USUAL_DELAYS_S[1]:
                    field.tentative_delay_s[machine] = delay_s
                    break
    return found


def _guesses_s(log: Log, corrected: Corrected, machine: int) -> Iterator[float]:
    """Delays that are likely but not sure, the more exact kind first."""
    evidence, track = corrected.delays.evidence[machine], corrected.track
    if evidence.get("depth", 0) > _TENTATIVE_DEPTH:
        yield evidence["best_shift_s"]
    width_m, rows = corrected.widths.logged_m, track.record
    flow_kg_s = rebuild_flow(track, log.yield_kg_ha[rows], width_m, log["flow_kg_s"][rows])
    if (own := track.machine == machine).any():
        delay_s, depth = time_speed_changes(track, flow_kg_s, width_m, own)
        if depth > _SPEED_DEPTH:
            yield delay_s


def _pooled(one: Pool, other: Pool) -> Pool:
    return {key: np.add(one.get(key, 0), other.get(key, 0)).tolist() for key in one | other}


def _error_s(sums: list[float] | None) -> float:
    return sums[0] ** -0.5 if sums else np.inf


def _combined(own: list[float], remembered_s: float | None) -> float:
    weight, total = own
    # A clear disagreement means that the monitor's own setting was changed: forget the old delay.
    reach_s = 3 * np.hypot(_error_s(own), _REMEMBERED_ERROR_S)
    if remembered_s is not None and abs(total / weight - remembered_s) < reach_s:
        weight += _REMEMBERED_ERROR_S**-2
        total += _REMEMBERED_ERROR_S**-2 * remembered_s
    delay_s = round(total / weight, 1)
    return 0.0 if NO_DELAY_S[0] < delay_s < NO_DELAY_S[1] else delay_s
