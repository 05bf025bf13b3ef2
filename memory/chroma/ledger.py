"""The store's source of truth: one Chroma collection, whose rows are fetched by id.

A record is JSON in a row's `json` field. Chroma Cloud takes 4,096 bytes in a field, so a longer
record goes on in the rows `ID+1`, `ID+2` and so on, and its first row counts the `parts`.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from langgraph_reflexion.core.batching import Batcher
from langgraph_reflexion.memory.chroma.cache import Changes, Row
from langgraph_reflexion.memory.chroma.connection import UNSEARCHED, Connection

LEDGER = "ledger"
PART_BYTES = 4000
WIDTH = 2  # of the vectors from `_filler`


class Ledger:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._cache = connection, connection.cache
        self._reads = Batcher[Sequence[str], dict[str, Row]](100)

    def read(self, ids: Sequence[str]) -> dict[str, Row]:
        """The rows that exist, each with its whole `json`."""
        return self._reads.run([ids], self._read_together)[0]

    def find(self, **fields: str) -> list[str]:
        """The ids of the rows with this field. Chroma's filters are slow, so runs never do this."""
        return self._connection.ids(LEDGER, fields)

    def write(self, groups: Iterable[Changes]) -> None:
        """Merge fields into rows, where `None` removes one. One call is one transaction, so each
        group is written whole or not at all, and all of them are if they fit in a page.
        """
        page: dict[str, Mapping[str, str | None]] = {}
        for group in groups:
            if page and len(page) + len(group) > self._connection.page:
                self._upsert(page)
                page = {}
            page |= group
        if page:
            self._upsert(page)

    def remove(self, ids: Sequence[str]) -> None:
        for page in self._connection.pages(ids):
            with self._writing({id: {} for id in page}):
                self._connection.call(LEDGER, "delete", ids=page)

    def _upsert(self, rows: Changes) -> None:
        vectors = np.array([_filler(id) for id in rows], dtype=np.float32)
        columns = {"ids": list(rows), "embeddings": vectors, "metadatas": list(rows.values())}
        with self._writing(rows):
            self._connection.call(LEDGER, "upsert", create=UNSEARCHED, **columns)

    def _writing(self, rows: Changes) -> AbstractContextManager[None]:
        return self._cache.writing(rows) if self._cache else nullcontext()

    def _read_together(self, requests: list[Sequence[str]]) -> list[dict[str, Row]]:
        rows: dict[str, Row] = {}
        for page in self._connection.pages(list({id for ids in requests for id in ids})):
            rows |= self._get(page)
        for id in [id for id, row in rows.items() if "parts" in row]:
            rows[id] = self._joined(id, rows[id])
        return [{id: rows[id] for id in ids if rows.get(id)} for ids in requests]

    def _joined(self, id: str, first: Row) -> Row:
        """Read again with its parts in one call, since a writer may have come between."""
        ids = part_ids(id, int(first["parts"]))
        rows = self._get(ids)
        if (again := rows.get(id, {})).get("parts") != first["parts"]:
            return self._joined(id, again) if "parts" in again else again
        return {**again, "json": "".join(rows[part]["json"] for part in ids)}

    def _get(self, ids: Sequence[str]) -> dict[str, Row]:
        return self._cache.read(ids, self._fetch) if self._cache else self._fetch(ids)

    def _fetch(self, ids: Sequence[str]) -> dict[str, Row]:
        found = self._connection.call(LEDGER, "get", ids=ids, include=["metadatas"])
        pairs = zip(found["ids"], found["metadatas"], strict=True) if found else ()
        return {id: row for id, row in pairs if row}


def record_rows(id: str, record: Mapping[str, Any]) -> Changes:
    """The rows that hold a record, whose id is its namespace's digest, a slash and its key."""
    text = json.dumps(record, separators=(",", ":"))  # as ASCII, which gets any text past Chroma
    first, *more = (text[start : start + PART_BYTES] for start in range(0, len(text), PART_BYTES))
    ids, (namespace, kind, *_) = part_ids(id, 1 + len(more)), id.split("/")
    parts = str(len(ids)) if more else None
    head = {"namespace": namespace, "type": kind, "json": first, "parts": parts}
    return {id: head, **{part: {"json": rest} for part, rest in zip(ids[1:], more, strict=True)}}


def part_ids(id: str, parts: int) -> list[str]:
    return [id, *(f"{id}+{number}" for number in range(1, parts))]


def _filler(id: str) -> tuple[int, int]:
    """Chroma wants a vector for each row, and its index degrades when they are all alike."""
    noise = hashlib.sha256(id.encode()).digest()
    return int.from_bytes(noise[:3]), int.from_bytes(noise[3:6])
