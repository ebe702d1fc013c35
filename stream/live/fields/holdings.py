"""The fields' records, as the tracker reads and moves them."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ...arrays import Flags
from ...fields.lattice import Keys
from ...journal.statements import Stated
from .lifecycle import FieldEvent
from .restating import as_stated, has_labels
from .rows import Rows, Stretch, is_cutting, join
from .store import Block, FieldStore


class Holdings:
    """Keeps the tracker's changes in the store, and reports each as an event of its field."""

    def __init__(
        self,
        store: FieldStore,
        stated: Mapping[str, Stated],
        report: Callable[[int, FieldEvent | None], None],
        is_open: Callable[[int], bool],
    ) -> None:
        """`report` gets `None` for a field that is gone."""
        self._store, self._stated, self._report, self.is_open = store, stated, report, is_open

    def append(self, id: int, stretch: Stretch) -> None:
        self._store.append(id, stretch)
        self._report(id, FieldEvent.CUT if is_cutting(stretch.rows).any() else FieldEvent.DRIVEN)

    def stretches(self, id: int) -> Iterator[Stretch]:
        """Yields all of a field's rows, track by track, under their labels as now stated."""
        for block in self._store.blocks(id):
            yield from self._labelled(block)

    def move(self, id: int, chosen: Callable[[Stretch], Flags], into: int) -> None:
        for block in self._store.blocks(id):
            staying: list[Rows] = []
            for label, rows in self._labelled(block):
                moves = chosen(Stretch(label, rows))
                staying.append(rows[~moves])
                if moves.any():
                    self.append(into, Stretch(label, rows[moves]))
            if sum(map(len, staying)) < block.size:
                self._store.replace_rows(block, join(staying))
                self._report(id, FieldEvent.CUT)

    def merge(self, id: int, into: int) -> None:
        self.move(id, lambda stretch: np.ones(len(stretch.rows), bool), into)
        self.delete(id)

    def delete(self, id: int) -> None:
        self._store.delete(id)
        self._report(id, None)

    def cut_cells(self, id: int) -> Keys:
        return self._store.cut_cells(id)

    def _labelled(self, block: Block) -> Iterator[Stretch]:
        for logged in self._store.as_logged(block, self._store.rows([block])):
            stated = self._stated.get(logged.label.journal, Stated())
            yield from as_stated(logged, stated) if has_labels(stated) else [logged]
