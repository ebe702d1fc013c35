"""The passes over one field's blocks: drafts, full revisions, and settling.

A block's yields are stored as its sensor read them, and divided by their gain when they are drawn
or settled. So a new gain or a weighed load needs no new correction.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from ...arrays import Flags
from ...corrections.pipeline import TRACK_STEPS
from ...corrections.settings import EVERY_MACHINE, CorrectionSettings
from ...flags.filter import FilterSettings
from ...journal.statements import Stated
from .correcting import LoadedPiece, PieceFindings, correct_piece
from .delays import DelayEvidence, is_enough, measure_delays
from .drawing import SUMS, BoxMap, draw
from .estimates import Delay, Estimates
from .field import BoxField
from .levelling import level
from .pieces import BlockLayout, FieldPiece, PieceSize
from .restating import as_stated
from .rows import Rows
from .settling import FilledGround, Settled, settle
from .store import DRAFT, Block, FieldStore

PIECE = PieceSize(8_000, 16_000, rate_hz=5)
"""It takes thousands of samples to give steady limits for stops, turns, overlap and pass ends. Each
takes up to a kilobyte while it is corrected, so the largest piece bounds the box's memory."""
_DELAY_PIECE = PIECE._replace(rate_hz=1)
"""A delay needs many adjoining passes, and no more than a sample a second."""
_LEVELLING_RATES_HZ = 2, 1, 1 / 2, 1 / 3, 1 / 4
"""A large field is averaged until one piece holds it, but no further than to about a pixel."""
_DRAFT_PIECE = PieceSize(1_000, 4_000, rate_hz=5)
_SETTLED_PIECE = PieceSize(0, 30_000, rate_hz=np.inf)
_NEWEST_BLOCKS = 8
"""A machine's last blocks still wait for the grain that they cut, even at 20 records a second."""
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


@dataclass
class FieldWork:
    """Use one only as long as the field's records stay the same."""

    store: FieldStore
    field: BoxField
    stated: Mapping[str, Stated]
    """What has been said, by journal."""
    corrects: bool
    threads: int

    @cached_property
    def layout(self) -> BlockLayout:
        return BlockLayout(self.store, self.field.id)

    def draft(self, before: Estimates, borrowed: Mapping[str, Delay]) -> Estimates:
        """Corrects the new blocks among a few neighbours, with the estimates that there are."""
        layout = self.layout
        machines = {block.track: layout.machines[block.track] for block in layout.blocks}
        delays = {name: delay for name, delay in borrowed.items() if name in machines.values()}
        estimates = replace(
            before,
            epsg=before.epsg or layout.epsg,
            delays=delays | before.delays,
            machines=machines | before.machines,
            days=before.days or layout.days,
            levels=before.levels or [1.0] * len(layout.days),
        )
        new = [at for at, block in enumerate(layout.blocks) if block.stamp is None]
        # The block before a new one has waited for the grain that it cut.
        pieces = layout.pieces(_DRAFT_PIECE, layout.along(new, 1))
        findings = list(self._correct(((piece, DRAFT) for piece in pieces), estimates))
        return estimates if before.width_m else _with_width(estimates, findings)

    def delay_evidence(self) -> dict[str, list[DelayEvidence]]:
        """Measures the field's first pieces, until each machine has shown enough."""
        layout, found = self.layout, defaultdict[str, list[DelayEvidence]](list)
        machines, epsg = {day.machine for day in layout.days}, layout.epsg
        for piece in layout.pieces(_DELAY_PIECE) if self.corrects else ():
            in_core = {layout.machines[block.track] for block, _ in piece.core_rows()}
            if unsure := [machine for machine in in_core if not is_enough(found[machine])]:
                key = self._key(piece, epsg, "delays")
                if (evidence := self.store.finding(self.field.id, key)) is None:
                    evidence = measure_delays(self._load(piece, epsg))
                    self.store.put_finding(self.field.id, key, evidence)
                for machine in unsure:
                    found[machine].append(DelayEvidence(*evidence[machine]))
            if all(is_enough(found[machine]) for machine in machines):
                break
        return found

    def revise(self, before: Estimates, delays: dict[str, Delay]) -> Estimates:
        """Corrects and levels the whole field. The result follows from its records and `delays`.

        Nothing is taken from `before`. A piece is skipped only if its blocks hold its results.
        """
        layout, store, id = self.layout, self.store, self.field.id
        machines = {block.track: layout.machines[block.track] for block in layout.blocks}
        estimates = Estimates(layout.epsg, delays, machines, layout.days)
        if before.epsg != estimates.epsg:
            store.clear_pixels(id)
        # Gains are found where the pieces are large, so that a seam is seen with its surroundings.
        sizes = [PIECE._replace(rate_hz=rate_hz) for rate_hz in _LEVELLING_RATES_HZ]
        size = next(filter(layout.fits, sizes), sizes[-1])
        is_levelled = self.corrects and len(layout.days) > 1
        is_whole = is_levelled and layout.fits(PIECE)
        findings = self._findings(PIECE, estimates, is_whole, is_stored=True)
        seams = findings if is_whole else []
        if is_levelled and not is_whole:
            seams = self._findings(size, estimates, wants_seams=True, is_stored=False)
        store.keep_findings(id, self._keys)
        levels, steps = level(layout.days, seams)
        areas_m2 = [sum(piece.area_m2) for piece in findings]
        estimates = replace(estimates, levels=levels, steps=steps, cut_m2=sum(areas_m2))
        noisy = [(p.noise_share, m2) for p, m2 in zip(findings, areas_m2, strict=True) if m2]
        if known := [(share, m2) for share, m2 in noisy if share is not None]:
            shares, weights = zip(*known, strict=True)
            estimates = replace(estimates, noise_share=float(np.average(shares, weights=weights)))
        return _with_width(estimates, findings)

    def settle(
        self, estimates: Estimates, rule: FilterSettings, filled: FilledGround | None
    ) -> Iterator[Settled]:
        """Gives waiting records their verdicts: those on `filled` ground, or all."""
        layout = self.layout

        def is_due(block: Block, rows: Rows) -> Flags:
            if filled is None:
                return ~rows["settled"]
            is_new = layout.is_among_newest(block, _NEWEST_BLOCKS)
            return ~rows["settled"] & filled.holds(rows) & (not is_new)

        def judge(job: tuple[FieldPiece, Rows]) -> tuple[FieldPiece, Rows, Settled]:
            piece, rows = job
            chosen = np.zeros(len(rows), bool)
            for block, own in piece.core_rows():
                chosen[own] = is_due(block, rows[own])
            day = [estimates.day_of(block.track, block.time_s) for block in piece.blocks]
            day = np.repeat(day, [block.size for block in piece.blocks])
            gain = estimates.gains(day, rows["sensed_kg_s"])
            rows["settled"] |= chosen
            return piece, rows, settle(rows, gain, chosen, estimates.epsg, rule)

        places = [
            at
            for at, block in enumerate(layout.blocks)
            if block.waiting and (filled is None or is_due(block, self.store.rows([block])).any())
        ]
        pieces = layout.pieces(_SETTLED_PIECE, places, rule.radius_m)
        jobs = ((piece, self.store.rows(piece.blocks)) for piece in pieces)
        for piece, rows, verdicts in _in_threads(judge, jobs, self.threads):
            for block, own in piece.core_rows():
                self.store.put_rows(block, rows[own])
            yield verdicts

    @cached_property
    def _keys(self) -> set[int]:
        """The keys of the pieces that this work has used."""
        return set()

    def _key(self, piece: FieldPiece, epsg: int, settings: object) -> int:
        days = sorted(set(map(self.layout.day_of, piece.blocks)))
        headers_m = [self._header_m(track) for track in sorted({b.track for b in piece.blocks})]
        self._keys.add(key := piece.key(epsg, self.field.crop, days, headers_m, settings))
        return key

    def _header_m(self, track: int) -> float | None:
        """The monitor's full width, where a stated width is to replace it."""
        stated = self.stated.get(self.store.tracks[track].journal, Stated())
        is_stated = any(labels.width_m for labels in stated.labels)
        return self.layout.headers_m[track] if is_stated else None

    def _load(self, piece: FieldPiece, epsg: int) -> LoadedPiece:
        rows, tracks = self.store.rows(piece.blocks), self.store.tracks
        end = 0
        for block in piece.blocks:
            end += block.size
            if (header_m := self._header_m(block.track) or 0) > 0:
                # When these rows came, only their own widths could tell the monitor's header.
                for logged in self.store.as_logged(block, rows[end - block.size : end]):
                    list(as_stated(logged, self.stated[logged.label.journal], header_m))
        return LoadedPiece(
            piece,
            rows,
            [tracks[block.track] for block in piece.blocks],
            list(map(self.layout.day_of, piece.blocks)),
            epsg,
            self.field.crop,
        )

    def _findings(
        self, size: PieceSize, estimates: Estimates, wants_seams: bool, is_stored: bool
    ) -> list[PieceFindings]:
        """Corrects the field's pieces, except those whose results are there already."""
        store, id = self.store, self.field.id
        delays_s = sorted((name, d.seconds) for name, d in estimates.delays.items() if d.seconds)
        pieces = [
            (piece, self._key(piece, estimates.epsg, (delays_s, wants_seams)))
            for piece in self.layout.pieces(size)
        ]
        due = [
            (piece, key)
            for piece, key in pieces
            if store.finding(id, key) is None
            or (is_stored and any(block.stamp != key for block, _ in piece.core_rows()))
        ]
        done = self._correct(due, estimates, wants_seams, is_stored)
        for (_, key), findings in zip(due, done, strict=True):
            store.put_finding(id, key, findings)
        return [PieceFindings(*store.finding(id, key)) for _, key in pieces]

    def _correct(
        self,
        pieces: Iterable[tuple[FieldPiece, int]],
        estimates: Estimates,
        wants_seams: bool = False,
        is_stored: bool = True,
    ) -> Iterator[PieceFindings]:
        """Corrects each piece, and stores its core's results under the stamp that comes with it."""
        delays_s = {machine: delay.seconds for machine, delay in estimates.delays.items()}
        settings = CorrectionSettings(skip=TRACK_STEPS)
        if self.corrects:
            settings = CorrectionSettings(delay_s={EVERY_MACHINE: 0} | delays_s, skip=("machines",))
        jobs = ((self._load(piece, estimates.epsg), stamp) for piece, stamp in pieces)
        for loaded, stamp, (sums, findings) in _in_threads(
            lambda job: (*job, correct_piece(job[0], settings, wants_seams)), jobs, self.threads
        ):
            for block, own in loaded.piece.core_rows() if is_stored else ():
                self.store.put_rows(block, loaded.rows[own])
                self.store.put_pixels(block, sums.get(block.id, b""), stamp)
            yield findings


def draw_field(store: FieldStore, id: int, estimates: Estimates) -> BoxMap | None:
    """Any thread may call this."""
    found = store.pixels(id)
    sums = np.frombuffer(bytearray().join(own for _, _, own in found), SUMS)
    if any(estimates.calibrations) or any(level != 1 for level in estimates.levels):
        day = [estimates.day_of(track, time_s) for track, time_s, _ in found]
        sizes = [len(own) // SUMS.itemsize for _, _, own in found]
        sums["kept_kg"] /= estimates.gains(np.repeat(day, sizes).astype(int), sums["sensed_kg_s"])
    return draw(sums, estimates.epsg, estimates.noise_share)


def _with_width(estimates: Estimates, findings: Iterable[PieceFindings]) -> Estimates:
    """Takes the header's width from the last piece that has one."""
    for piece in findings:
        if piece.width_m:
            width = {"width_m": piece.width_m, "is_width_logged": piece.is_width_logged}
            estimates = replace(estimates, **width)
    return estimates


def _in_threads(
    work: Callable[[_Job], _Result], jobs: Iterable[_Job], threads: int
) -> Iterator[_Result]:
    """Works as `map` does. Unlike `Executor.map`, it takes a job only when a thread is free."""
    if threads == 1:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[_Result]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
