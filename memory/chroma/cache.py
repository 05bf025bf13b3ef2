"""The ledger's latest rows, kept in memory where no other process can change them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

Row = dict[str, str]
Changes = Mapping[str, Mapping[str, str | None]]

ROWS = 4096


class RowCache:
    """A row that is known not to exist is kept as an empty one."""

    def __init__(self) -> None:
        self._rows = OrderedDict[str, Row]()
        self._lock = threading.Lock()

    def read(
        self, ids: Sequence[str], fetch: Callable[[list[str]], dict[str, Row]]
    ) -> dict[str, Row]:
        with self._lock:
            if missing := [id for id in ids if id not in self._rows]:
                found = fetch(missing)
                self._rows |= {id: found.get(id, {}) for id in missing}
            for id in ids:
                self._rows.move_to_end(id)
            rows = {id: self._rows[id] for id in ids if self._rows[id]}
            while len(self._rows) > ROWS:
                self._rows.popitem(last=False)
            return rows

    @contextmanager
    def writing(self, changes: Changes) -> Iterator[None]:
        """Around a write of these fields. A row that gets none is being removed.

        If the write fails the rows are forgotten, since it may have landed all the same.
        """
        with self._lock:
            known = {id: self._rows.pop(id) for id in changes if id in self._rows}
            yield
            for id, row in known.items():
                merged = {**row, **changes[id]} if changes[id] else {}
                self._rows[id] = {name: x for name, x in merged.items() if x is not None}
