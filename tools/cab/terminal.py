"""The status line, and alerts as log lines. A blocked terminal holds up only this thread."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ...stream.live.session import SessionCounts
from ...stream.live.status import Status

_REFRESH_S = 0.5
_COUNT_WORDS = {
    "records": "record{s}",
    "held": "in the journal already",
    "undecoded": "damaged line{s} or frame{s}",
    "missed": "frame{s} missed",
    "restarts": "monitor restart{s}",
    "disconnects": "disconnect{s}",
    "gnss_undecoded": "damaged GNSS sentence{s}",
    "journal_damage": "damaged part{s} of the journal",
    "lost": "record{s} lost to a full disk",
    "verdicts_dropped": "verdict{s} dropped",
}


@contextmanager
def show_status(status: Status, log_alerts: bool) -> Iterator[None]:
    done = threading.Event()
    thread = threading.Thread(target=_keep_showing, args=(status, log_alerts, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(_REFRESH_S)


def status_line(snapshot: dict[str, Any]) -> str:
    field = snapshot["field"]
    parts = [_counted("records", snapshot["counts"].get("journal_records", 0))]
    for key, scale, form in (
        ("now_kg_ha", 1000, "now {:.1f} t/ha"),
        ("mean_kg_ha", 1000, "field {:.1f} t/ha"),
        ("area_ha", 1, "{:.1f} ha"),
        ("mass_kg", 1000, "{:.1f} t"),
        ("flagged_pct", 1, "{:.1f}% flagged"),
    ):
        if field[key] is not None:
            parts.append(form.format(field[key] / scale))
    return " | ".join([*snapshot["alerts"].values(), *parts])


def summary_text(summary: SessionCounts) -> str:
    counted = {kind: n for kind, n in summary.counts.items() if kind in _COUNT_WORDS}
    counts = (_counted(kind, n) for kind, n in counted.items() if n or kind == "records")
    flags = (f"{n:,} {flag}" for flag, n in sorted(summary.flags.items(), key=lambda f: -f[1]))
    return f"{', '.join(counts)}\nFlagged: {', '.join(flags) or 'none'}"


def _counted(kind: str, count: int) -> str:
    return f"{count:,} {_COUNT_WORDS[kind].format(s='' if count == 1 else 's')}"


def _keep_showing(status: Status, log_alerts: bool, done: threading.Event) -> None:
    is_terminal = sys.stderr.isatty()
    shown: dict[str, str] = {}
    while not done.wait(_REFRESH_S):
        alerts = status.alerts() if log_alerts else {}
        news = [f"Alert: {text}" for kind, text in alerts.items() if shown.get(kind) != text]
        news += [f"Cleared: {text}" for kind, text in shown.items() if kind not in alerts]
        shown = alerts
        _write(news, status_line(status.snapshot()) if is_terminal else None)
    _write([], "" if is_terminal else None)


def _write(lines: list[str], status: str | None) -> None:
    text = "".join(f"{line}\n" for line in lines)
    if status is not None:
        width = shutil.get_terminal_size().columns - 1
        text = f"\r{'':{width}}\r{text}{status[:width]}"
    # Past Python's buffer, whose lock a blocked write would keep from the main thread.
    with suppress(OSError):
        os.write(sys.stderr.fileno(), text.encode(errors="replace"))
