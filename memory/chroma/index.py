"""Find lessons by their task's vector. The index is derived from the ledger.

A shelf is what one search covers: a namespace's lessons, or its examples. A collection costs open
files and memory, and a filter on a shared one is slow. So shelves share a collection, and are
searched exactly in a copy that this process keeps. Only a large shelf gets a collection of its own.
"""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from langgraph_reflexion.memory.chroma.connection import FLUSH_EVERY, UNSEARCHED, Connection
from langgraph_reflexion.memory.records import Record
from langgraph_reflexion.memory.similarity import Vector

LARGE = 5000
COPIED_VECTORS = 30_000
CHANGES_KEPT = 32
SEARCHED = {"max_neighbors": 32, "ef_construction": 200, "ef_search": 200}


@dataclass(frozen=True, kw_only=True)
class Shelf(Record):
    id: str
    size: int = 0
    version: int = 0  # how many changes it has had
    changed: list[str] = field(default_factory=list)  # the latest, by lesson, to update a copy
    large: bool = False

    def after(self, added: Sequence[str], removed: Sequence[str]) -> "Shelf":
        return replace(
            self,
            size=self.size + len(added) - len(removed),
            version=self.version + len(added) + len(removed),
            changed=[*self.changed, *added, *removed][-CHANGES_KEPT:],
        )


class Index:
    """For one embedding model. Switching to another starts a new `generation`."""

    def __init__(self, connection: Connection, generation: int) -> None:
        self._connection, self.generation = connection, generation
        self._copies = OrderedDict[str, _Copy]()
        self._copied = 0
        self._lock = threading.Lock()

    def nearest(self, shelf: Shelf, vector: Vector, count: int) -> dict[str, Vector]:
        """The closest lessons' ids, each with its task's vector."""
        with self._lock:
            if not shelf.large:
                return self._copy(shelf).nearest(vector, count)
            query: dict[str, Any] = {
                "query_embeddings": [_unit(vector)],
                "n_results": min(count, 300),
            }
            found = self._connection.call(self._name(shelf), "query", include=_COLUMNS, **query)
            return _vectors(found and {name: found[name][0] for name in ("ids", *_COLUMNS)})

    def add(self, shelf: Shelf, vectors: Mapping[str, Vector]) -> None:
        for ids in self._connection.pages(list(vectors)):
            lengths = [max(float(np.linalg.norm(vectors[id])), 1e-9) for id in ids]
            self._connection.call(
                self._name(shelf),
                "upsert",
                create=SEARCHED | {"sync_threshold": FLUSH_EVERY} if shelf.large else UNSEARCHED,
                ids=_row_ids(shelf, ids),
                # At unit length, an L2 index from format 1 ranks as cosine does.
                embeddings=np.array([_unit(vectors[id]) for id in ids]),
                metadatas=[{"length": length, "shelf": shelf.id} for length in lengths],
            )

    def remove(self, shelf: Shelf, ids: Sequence[str]) -> None:
        for page in self._connection.pages(ids):
            self._connection.call(self._name(shelf), "delete", ids=_row_ids(shelf, page))

    def follow(self, old: Shelf, new: Shelf, came: Mapping[str, Vector], went: set[str]) -> None:
        """Apply this process's own change to its copy, which spares the next search a read."""
        with self._lock:
            if (copy := self._copies.get(old.id)) and copy.version == old.version:
                self._copied -= len(copy.ids)
                copy.update(new.version, came, gone=went)
                self._copied += len(copy.ids)

    def read(self, shelf: Shelf, ids: Sequence[str] | None = None) -> dict[str, Vector]:
        """The vectors of these lessons, or of all on the shelf."""
        name, vectors = self._name(shelf), dict[str, Vector]()
        where = None if shelf.large else {"shelf": shelf.id}
        rows = self._connection.ids(name, where) if ids is None else _row_ids(shelf, ids)
        for page in self._connection.pages(rows):
            vectors |= _vectors(self._connection.call(name, "get", ids=page, include=_COLUMNS))
        return vectors

    def drop_other_generations(self) -> None:
        for name in self._connection.names():
            if name.startswith("index-") and not name.startswith(f"index-{self.generation}-"):
                self._connection.drop(name)

    def _name(self, shelf: Shelf) -> str:
        return f"index-{self.generation}-{shelf.id if shelf.large else 'shared'}"

    def _copy(self, shelf: Shelf) -> "_Copy":
        copy = self._copies.get(shelf.id) or _Copy()
        if (behind := shelf.version - copy.version) > 0:
            ids = list(set(shelf.changed[-behind:])) if behind <= len(shelf.changed) else None
            vectors = self.read(shelf, ids)
            self._copied -= len(copy.ids)
            copy = _Copy() if ids is None else copy
            copy.update(shelf.version, vectors, gone=set(ids or ()) - set(vectors))
            self._copied += len(copy.ids)
        self._copies[shelf.id] = copy
        self._copies.move_to_end(shelf.id)
        while self._copied > COPIED_VECTORS:
            self._copied -= len(self._copies.popitem(last=False)[1].ids)
        return copy


class _Copy:
    """A shelf's vectors, with room to spare so that adding one does not move them all."""

    def __init__(self) -> None:
        self.version = 0
        self.ids: list[str] = []
        self._vectors: Vector = np.empty((0, 0), np.float32)
        self._lengths: Vector = np.empty(0, np.float32)

    def update(self, version: int, vectors: Mapping[str, Vector], gone: set[str]) -> None:
        for id in gone.union(vectors).intersection(self.ids):
            place, last = self.ids.index(id), len(self.ids) - 1
            self.ids[place] = self.ids[last]
            self._vectors[place], self._lengths[place] = self._vectors[last], self._lengths[last]
            self.ids.pop()
        for id, vector in vectors.items():
            if (place := len(self.ids)) == len(self._vectors):
                room = place * 3 // 2 + 1
                self._vectors = np.resize(self._vectors, (room, len(vector)))
                self._lengths = np.resize(self._lengths, room)
            self.ids.append(id)
            self._vectors[place], self._lengths[place] = vector, np.linalg.norm(vector) or 1
        self.version = version

    def nearest(self, vector: Vector, count: int) -> dict[str, Vector]:
        if not (size := len(self.ids)):
            return {}
        # Row by row, because a matrix product would wake threads that then spin for a while.
        distances = -np.vecdot(self._vectors[:size], vector) / self._lengths[:size]
        places = np.argpartition(distances, min(count, size) - 1)[:count]
        return {self.ids[i]: self._vectors[i].copy() for i in sorted(places, key=distances.item)}


_COLUMNS = ["embeddings", "metadatas"]


def _row_ids(shelf: Shelf, ids: Sequence[str]) -> list[str]:
    return [id if shelf.large else f"{shelf.id}/{id}" for id in ids]


def _unit(vector: Vector) -> Vector:
    return vector / (np.linalg.norm(vector) or np.float32(1))


def _vectors(found: Mapping[str, Sequence[Any]] | None) -> dict[str, Vector]:
    rows = zip(*(found[name] for name in ("ids", *_COLUMNS)), strict=True) if found else ()
    return {
        id.rpartition("/")[2]: np.asarray(vector * extra["length"], dtype=np.float32)
        for id, vector, extra in rows
        if extra  # None for a filler, or a row that is being deleted
    }
