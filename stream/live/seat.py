"""Takes what the driver says, checks it, and has it journaled.

Only the thread that reads the monitor writes to the journal, so a request waits for that thread.
The caller's own thread then waits for the disk.
"""

import math
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from ..crops import CROPS, POUND_KG, crop_name
from ..errors import OutputError, SettingsError
from ..fields.naming import field_name
from ..journal.statements import (
    MAX_RANGES,
    RECENT_LOADS,
    Claim,
    Labelling,
    Labels,
    MarkedLoad,
    RecordRange,
    Stated,
    Withdrawal,
)
from ..journal.writer import JournalWriter
from ..limits import MAX_WIDTH_M, MIN_WIDTH_M, is_plausible_width

MASS_UNITS = {"mass_kg": 1.0, "mass_t": 1000.0, "mass_lb": POUND_KG, "bushels": 56 * POUND_KG}
"""Each unit's mass in kg. The bushel's only checks a weight, which is journaled in bushels."""
_LOAD_KG = 1.0, 2e6
"""A load weighs between a plot's sample and a large field."""
_MAX_NAME_CHARACTERS = 80
_RECENT_LABELLINGS = 10
_PATIENCE_S = 5.0

_Request = Callable[[Stated, int], Claim]
"""Makes a claim from what has been said so far, and the number of the next record."""


class Seat:
    """Pass one to `listen`, and call it from any other thread.

    Each call returns once its statement is on the disk. It raises a `SettingsError` for what
    cannot be meant, and an `OutputError` if the statement could not be saved.
    """

    def __init__(self) -> None:
        self.time_s: float | None = None
        """The time of the monitor's latest record."""
        self._journal: JournalWriter | None = None
        self._requests: deque[tuple[_Request, Future[None]]] = deque()

    def label(self, so_far: Sequence[RecordRange] = (), onward: bool = True, **labels: Any) -> None:
        """Sets `field`, `crop` or `width_m`. `None` goes back to what the monitor logs.

        They hold for the ranges of record numbers `so_far` and, with `onward`, for all that follow.
        """
        values, ranges = checked_labels(labels), sorted(so_far)
        if len(ranges) > MAX_RANGES:
            raise SettingsError(f"the field was cut in more than {MAX_RANGES:,} stretches")

        def claim(stated: Stated, next_record: int) -> Claim:
            last = ranges[-1] if ranges else (next_record, next_record)
            whole = (*ranges[:-1], (last[0], None) if onward else last)
            return Labelling(stated.next_number, values, whole)

        self._say(claim)

    def correct(self, key: int, **labels: Any) -> None:
        """Changes the values of an earlier `label`, for the records that it was about."""
        values = checked_labels(labels)

        def claim(stated: Stated, _: int) -> Claim:
            earlier = _standing(stated, key)
            if not isinstance(earlier, Labelling):
                raise SettingsError("that statement is about a load")
            return earlier._replace(values=earlier.values | values)

        self._say(claim)

    def start_load(self) -> None:
        def claim(stated: Stated, next_record: int) -> Claim:
            if load := _open_load(stated):
                raise SettingsError(f"load {load.ticket} has not been ended")
            ticket = 1 + max((load.ticket for load in stated.loads), default=0)
            start_s = self.time_s if self.time_s and math.isfinite(self.time_s) else None
            return MarkedLoad(stated.next_number, next_record, ticket=ticket, start_s=start_s)

        self._say(claim)

    def end_load(self) -> None:
        def claim(stated: Stated, next_record: int) -> Claim:
            if not (load := _open_load(stated)):
                raise SettingsError("no load has been started")
            # A power cut may have taken records from before the start.
            return load._replace(end=max(next_record, load.first))

        self._say(claim)

    def weigh_load(self, key: int | None = None, moisture_pct: Any = None, **mass: Any) -> None:
        """Gives a load its `mass_kg`, `mass_t`, `mass_lb` or `bushels`, or corrects them.

        Without a `key`, it is the load that was ended last.
        """
        weight = _checked_weight(mass, moisture_pct)

        def claim(stated: Stated, _: int) -> Claim:
            ended = [load for load in stated.loads if load.end is not None]
            load = _standing(stated, key) if key is not None else ended[-1] if ended else None
            if not isinstance(load, MarkedLoad) or load.end is None:
                raise SettingsError("only a load that has been ended can be weighed")
            return load._replace(**weight)

        self._say(claim)

    def withdraw(self, key: int) -> None:
        """Takes back a labelling or a load."""
        self._say(lambda stated, _: Withdrawal(_standing(stated, key).key))

    def this_run(self) -> RecordRange:
        """Gives the range of the records that have come since `listen` started."""
        journal = self._journal
        return (journal.earlier.next_number, journal.next_number) if journal else (0, 0)

    def snapshot(self) -> dict[str, Any] | None:
        """Gives the labels `in_force` and the recent `labellings` and `loads`, as JSON values.

        It is `None` while `listen` is not running.
        """
        if not (journal := self._journal):
            return None
        stated = journal.stated
        labellings = [claim for _, claim in stated.statements if isinstance(claim, Labelling)]
        return {
            "in_force": stated.at(journal.next_number)._asdict(),
            "labellings": [claim._asdict() for claim in labellings[-_RECENT_LABELLINGS:]],
            "loads": [load._asdict() for load in stated.loads[-RECENT_LOADS:]],
            "crops": sorted(CROPS),
        }

    @contextmanager
    def attached(self, journal: JournalWriter) -> Iterator[None]:
        """Takes statements for this journal. Call `journal_requests` often meanwhile."""
        if values := _changed_options(journal):
            journal.state(
                Labelling(journal.stated.next_number, values, ((journal.next_number, None),))
            )
            journal.commit()
        self._journal = journal
        try:
            yield
        finally:
            self._journal = None

    def journal_requests(self) -> None:
        """Journals the statements that wait. Call it in the journal's own thread."""
        while self._requests and (journal := self._journal):
            request, done = self._requests.popleft()
            if done.set_running_or_notify_cancel():
                try:
                    if journal.trouble:
                        raise OutputError(f"the box cannot save ({journal.trouble})")
                    journal.state(request(journal.stated, journal.next_number))
                    journal.commit()
                    done.set_result(None)
                except Exception as error:  # It is the caller's, and must not stop the input.
                    done.set_exception(error)

    def _say(self, request: _Request) -> None:
        if not (journal := self._journal):
            raise OutputError("the box is not listening, so nothing was saved")
        done: Future[None] = Future()
        self._requests.append((request, done))
        try:
            done.result(_PATIENCE_S)
        except TimeoutError:
            if done.cancel():
                raise OutputError("the box is busy or stopping, so nothing was saved") from None
            done.result()
        journal.sync()
        if journal.trouble:
            raise OutputError(f"the box cannot save ({journal.trouble}): this waits in its memory")


def checked_labels(labels: Mapping[str, Any]) -> dict[str, Any]:
    """Checks labels, tidies their names, and gives a crop the crop table's name."""
    if not labels or labels.keys() - Labels._fields:
        raise SettingsError("give a field, a crop or a width_m")
    field, crop, width_m = Labels(**labels)
    if field is not None and not (field := field_name(_checked_text(field, "a field's name"))):
        raise SettingsError("the field's name is blank, or a placeholder such as None")
    if crop is not None and not (crop := crop_name(None, _checked_text(crop, "a crop"))):
        raise SettingsError("the crop is blank")
    if width_m is not None and not (type(width_m) in (int, float) and is_plausible_width(width_m)):
        raise SettingsError(
            f"the width must be a number between {MIN_WIDTH_M} and {MAX_WIDTH_M:g} m"
        )
    checked = Labels(field, crop, width_m and float(width_m))._asdict()
    return {name: checked[name] for name in labels}


def _checked_text(text: Any, what: str) -> str:
    if isinstance(text, str):
        text = " ".join(text.split())
        has_controls = any(unicodedata.category(each) in ("Cc", "Cs") for each in text)
        if len(text) <= _MAX_NAME_CHARACTERS and not has_controls:
            return text
    raise SettingsError(f"{what} must be plain text of at most {_MAX_NAME_CHARACTERS} characters")


def _checked_weight(mass: Mapping[str, Any], moisture_pct: Any) -> dict[str, Any]:
    if len(mass) != 1 or mass.keys() - MASS_UNITS:
        raise SettingsError(f"give the weight as one of {', '.join(MASS_UNITS)}")
    ((unit, amount),) = mass.items()
    unit_kg, (least_kg, most_kg) = MASS_UNITS[unit], _LOAD_KG
    if type(amount) not in (int, float) or not least_kg / unit_kg <= amount <= most_kg / unit_kg:
        raise SettingsError(
            f"a load must weigh from {least_kg:g} kg to {most_kg / 1000:,g} t: check the unit"
        )
    if moisture_pct is not None and not (
        type(moisture_pct) in (int, float) and 1 <= moisture_pct < 100
    ):
        raise SettingsError("the moisture must be a percentage, from 1 to below 100")
    mass_kg, bushels = (None, amount) if unit == "bushels" else (amount * unit_kg, None)
    return {"mass_kg": mass_kg, "bushels": bushels, "moisture_pct": moisture_pct}


def _standing(stated: Stated, key: Any) -> Labelling | MarkedLoad:
    for _, claim in stated.statements:
        if type(key) is int and claim.key == key and isinstance(claim, Labelling | MarkedLoad):
            return claim
    raise SettingsError("no statement has that key, or it was withdrawn")


def _open_load(stated: Stated) -> MarkedLoad | None:
    return next((load for load in stated.loads if load.end is None), None)


def _changed_options(journal: JournalWriter) -> dict[str, Any]:
    """Finds the labels that follow from options that differ from the last run's.

    The later word wins: a restart with the same options keeps what was said from the seat, and a
    changed option ends it. Records carry `--crop` and `--width-m` themselves, but not `--field`.
    """
    before = (journal.earlier.settings and journal.earlier.settings.options) or {}
    now, values = journal.settings.options or {}, {}
    for name, in_force in journal.stated.at(journal.next_number)._asdict().items():
        old, new = before.get(name), now.get(name)
        wanted = new if name == "field" else None
        if new != old and wanted != in_force and (new is not None or in_force == old):
            values[name] = wanted
    return values
