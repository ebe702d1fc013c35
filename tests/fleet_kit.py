"""Several boxes in one field, which copy each other's journals over real connections."""

from contextlib import ExitStack
from itertools import groupby, permutations
from threading import Event

from yieldstream.stream.journal.copying.copies import CopyFolder
from yieldstream.stream.journal.copying.fetch import Fetcher
from yieldstream.stream.journal.copying.link import Link
from yieldstream.stream.journal.copying.protocol import PEERS_FOLDER, journal_key

from tests.cab_kit import offered
from tests.stream_kit import Box


def fetch(url, box):
    """One contact of a box with a peer."""
    own = journal_key(box.journal.settings)
    fetcher = Fetcher(Link(url), CopyFolder(box.journal.folder / PEERS_FOLDER))
    fetcher.catch_up(Event(), lambda file: file.journal != own)


def cut_together(records, folder, is_linked, turn_s=120):
    """Gives each machine a box in `folder / machine`, and returns the stopped boxes by machine.

    `is_linked` is asked for each two boxes in each turn. All are in contact at the end.
    """
    records = sorted(records, key=lambda record: record.time_s)
    with ExitStack() as stack:
        boxes = {
            name: stack.enter_context(Box(folder / name, records_a_tick=10**6, name=name))
            for name in sorted({record.machine for record in records})
        }
        urls = {
            name: stack.enter_context(offered(box.journal.folder)) for name, box in boxes.items()
        }
        for turn, own in groupby(records, lambda record: record.time_s // turn_s):
            own = list(own)
            for name, box in boxes.items():
                box.take(record for record in own if record.machine == name)
            for name, peer in permutations(boxes, 2):
                if is_linked(turn, *sorted((name, peer))):
                    fetch(urls[peer], boxes[name])
            for box in boxes.values():
                box.wait(turn_s)
        for name, peer in permutations(boxes, 2):
            fetch(urls[peer], boxes[name])
        for box in boxes.values():
            box.stop()
        return boxes
