"""Warns of the records that a journal lacks, from the gaps in its record numbers."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from ...stream.limits import EARLIEST_S, LATEST_S
from ..model.harvest import SourceInfo

Span = dict[str, Any]
"""An unbroken run of records.

`first`, `last`: their numbers. `from_s`, `to_s`: their times, or `None`. `journal`: the journal's
id, or `None` from 0.1.0. `box`: the computer that wrote it. `place`: which of the source's
journals it is in. `refilled`: its file was replayed again, which brought back what was lost.
`continued`: the journal went on in a later file. `lost_file`, in a source's last span: the name of
a later file that its folder once held.
"""

_ADVICE = "Look for .ysj files that were moved elsewhere or damaged."
_MOST_LISTED = 5


def warn_of_gaps(infos: Sequence[SourceInfo]) -> None:
    """Rewrites these warnings in `infos`. Parts of one journal in several sources count as one."""
    gaps: dict[str, list[tuple[int | None, str]]] = {info.name: [] for info in infos}
    for spans in _by_journal(infos):
        for name, count, when in _gaps(sorted(spans, key=lambda span: span["first"])):
            gaps[name].append((count, when))
    for info in infos:
        info.warnings[:] = [text for text in info.warnings if not text.endswith(_ADVICE)]
        counted = [(count, when) for count, when in gaps[info.name] if count]
        if counted:
            info.warnings.append(_counted_gaps(counted))
        info.warnings += [f"{text}. {_ADVICE}" for count, text in gaps[info.name] if count is None]


def _counted_gaps(gaps: list[tuple[int, str]]) -> str:
    total = sum(count for count, _ in gaps)
    lacks = f"{total:,} record{' is' if total == 1 else 's are'} missing from the journal"
    if len(gaps) == 1:
        return f"{lacks}, {gaps[0][1]}. {_ADVICE}"
    largest = sorted(gaps, key=lambda gap: -gap[0])[:_MOST_LISTED]
    listed = "; ".join(f"{count:,} {when}" for count, when in largest)
    which = ", the largest being" if len(gaps) > len(largest) else ":"
    return f"{lacks}, in {len(gaps):,} gaps{which} {listed}. {_ADVICE}"


def _by_journal(infos: Sequence[SourceInfo]) -> list[list[Span]]:
    parts: dict[tuple[str, int], list[Span]] = {}
    for info in infos:
        for span in info.journal_spans:
            parts.setdefault((info.name, span["place"]), []).append(span | {"source": info.name})
    journals: list[list[Span]] = []
    for part in parts.values():
        same = next((journal for journal in journals if _is_one_journal(journal, part)), None)
        if same is None:
            journals.append(part)
        else:
            same += part
    return journals


def _is_one_journal(spans: list[Span], others: list[Span]) -> bool:
    """Compares ids. Without one, parts from one box that share no number are one journal."""
    if spans[0]["journal"] or others[0]["journal"]:
        return spans[0]["journal"] == others[0]["journal"]
    return spans[0]["box"] == others[0]["box"] and not any(
        span["first"] <= other["last"] and other["first"] <= span["last"]
        for span in spans
        for other in others
    )


def _gaps(spans: list[Span]) -> Iterator[tuple[str, int | None, str]]:
    """Yields each gap's source, its count of records and its time in words.

    Where the count is unknown, it is `None` and the words are a whole sentence.
    """
    before: Span | None = None
    for span in spans:
        count = span["first"] - (before["last"] + 1 if before else 0)
        if count > 0 and not (span["refilled"] and (before is None or before["refilled"])):
            end = _moment(span["from_s"], span["first"])
            start = before and _moment(before["to_s"], before["last"])
            yield span["source"], count, f"between {start} and {end}" if start else f"before {end}"
        if before is None or span["last"] >= before["last"]:
            before = span
    if before is None:
        return
    source, when = before["source"], f"after {_moment(before['to_s'], before['last'])}"
    if before["continued"]:
        yield source, None, f"The journal's later records are missing, {when}"
    elif name := before.get("lost_file"):
        yield source, None, f"The journal's last file, {name}, is missing, with any records {when}"


def _moment(time_s: float | None, number: int) -> str:
    if time_s is None or not EARLIEST_S <= time_s < LATEST_S:
        return f"record {number:,}"
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M:%S} UTC"
