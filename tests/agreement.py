"""Compare the fields that the box finds with those of `finalize`, record by record."""

import numpy as np
from yieldstream.offline import read
from yieldstream.offline.fields import split_fields
from yieldstream.offline.readers import iter_records
from yieldstream.stream import ReadOptions, Status, replay
from yieldstream.stream.live.fields.rows import is_cutting
from yieldstream.stream.live.fields.store import FieldStore
from yieldstream.stream.reasons import Reason


def compare_fields(logs, journal, **options):
    """Replay the logs. Gives the box's names, `finalize`'s, and the share of the readings that
    both put in the field of one name, or both in none."""
    status = Status()
    for path in logs:
        replay(path, journal, status=status, options=ReadOptions(**options), reader=iter_records)
    shown = {field["name"]: field["id"] for field in status.snapshot()["fields"]}
    store = FieldStore(journal)
    rows = {id: store.rows(store.blocks(id)) for id in store.fields()}
    store.close()
    readings = {id: own["number"][is_cutting(own)] for id, own in rows.items()}
    fields = split_fields(read(journal))
    final = {
        field.name: field.records["record"][np.isin(field.set_aside, [0, Reason.DUPLICATE])]
        for field in fields
    }
    in_any = np.concatenate(list(final.values()))
    alike = sum(np.isin(readings[id], final.get(name, [])).sum() for name, id in shown.items())
    alike += sum(
        (~np.isin(own, in_any)).sum() for id, own in readings.items() if id not in shown.values()
    )
    return sorted(shown), sorted(final), alike / sum(map(len, readings.values()))
