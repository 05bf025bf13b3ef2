"""The store's source of truth: JSON rows in one Chroma collection, fetched by id.

Chroma has no atomic counter, but updates to different fields of a row all survive, and one upsert
is one transaction. So each writer counts in a field of its own, and a run is written in one call.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langgraph_reflexion.core.batching import Batcher
from langgraph_reflexion.memory.chroma.connection import Connection

Row = dict[str, Any]
TALLY = "tally:"
PAGE = 2000


class Ledger:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reads = Batcher[list[str], dict[str, Row]](100)

    def read(self, ids: Iterable[str]) -> dict[str, Row]:
        return self._reads.run([list(ids)], self._read_together)[0]

    def scan(self, field: str, value: str) -> Iterator[tuple[str, Row]]:
        """Every row with this value. Chroma's filters are slow, so runs never call this."""
        found = self._connection.call("ledger", "get", where={field: json.dumps(value)}, include=[])
        yield from self.read(found["ids"] if found else []).items()

    def write(self, rows: Mapping[str, Row]) -> None:
        """Merge the given fields into their rows; `None` removes one. Atomic up to `PAGE` rows."""
        ids = list(rows)
        for start in range(0, len(ids), PAGE):
            page = ids[start : start + PAGE]
            self._connection.call(
                "ledger",
                "upsert",
                create=True,
                ids=page,
                embeddings=[_filler(id) for id in page],
                # As JSON, so that nested values and lone surrogates get past Chroma.
                metadatas=[
                    {k: None if v is None else json.dumps(v) for k, v in rows[id].items()}
                    for id in page
                ],
            )

    def remove(self, ids: list[str]) -> None:
        self._connection.call("ledger", "delete", ids=ids)

    def _read_together(self, requests: list[list[str]]) -> list[dict[str, Row]]:
        wanted = list({id for ids in requests for id in ids})
        rows: dict[str, Row] = {}
        for start in range(0, len(wanted), PAGE):
            rows |= self._get(wanted[start : start + PAGE])
        return [{id: dict(rows[id]) for id in ids if id in rows} for ids in requests]

    def _get(self, ids: list[str]) -> dict[str, Row]:
        found = self._connection.call("ledger", "get", ids=ids, include=["metadatas"])
        pairs = zip(found["ids"], found["metadatas"], strict=True) if found else ()
        return {id: {k: json.loads(v) for k, v in (row or {}).items()} for id, row in pairs}


def tally(row: Row) -> Counter[str]:
    """The sum of all writers' counts."""
    total = Counter[str]()
    for field, counts in row.items():
        if field.startswith(TALLY):
            total.update(counts)
    return total


def _filler(id: str) -> list[float]:
    """Chroma wants a vector for each row, and its index degrades when they are all alike."""
    noise = hashlib.sha256(id.encode()).digest()
    return [float(int.from_bytes(noise[:3])), float(int.from_bytes(noise[3:6]))]
