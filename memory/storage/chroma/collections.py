"""Shelves as Chroma's rows. Small shelves share a collection, and a large one has its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from langgraph_reflexion.memory.storage.chroma.connection import FLUSH_EVERY, UNSEARCHED, Connection
from langgraph_reflexion.memory.storage.shelves import Change, Shelf
from langgraph_reflexion.memory.storage.similarity import Vector, unit

SEARCHED = {"max_neighbors": 32, "ef_construction": 200, "ef_search": 200}
MOST_RESULTS = 300  # Chroma Cloud's limit
COLUMNS = ["embeddings", "metadatas"]


class Collections:
    """Their names are `of-STORE-GENERATION-shared` and `of-STORE-GENERATION-SHELF`."""

    def __init__(self, connection: Connection, generation: int, store_id: str) -> None:
        self._connection, self._family = connection, f"of-{store_id}-"
        self._prefix = f"{self._family}{generation}-"
        self._versions = f"{self._prefix}versions"

    def nearest(self, shelf: Shelf, vector: Vector, count: int) -> dict[str, Vector]:
        query = {"query_embeddings": [unit(vector)], "n_results": min(count, MOST_RESULTS)}
        found = self._call(shelf, "query", include=COLUMNS, **query)
        return vectors_in(found and {name: found[name][0] for name in ("ids", *COLUMNS)})

    def read(self, shelf: Shelf) -> dict[str, Vector]:
        """The vectors of all lessons on a shelf."""
        pages = self._connection.matching(self._name(shelf), _where(shelf), COLUMNS)
        found = (pair for page in pages for pair in vectors_in(page).items())
        return {id.removeprefix(f"{shelf.id}/"): vector for id, vector in found}

    def size(self, shelf: Shelf) -> int:
        """Of a large shelf's collection, which in a folder has a filler row too."""
        return self._call(shelf, "count") or 0

    def apply(self, shelf: Shelf, changes: Sequence[Change]) -> None:
        """Store the changes, and then the version that they lead to."""
        latest = {id if shelf.large else f"{shelf.id}/{id}": vector for _, id, vector in changes}
        vectors = {id: vector for id, vector in latest.items() if vector is not None}
        for ids in self._connection.pages(list(vectors)):
            lengths = [max(float(np.linalg.norm(vectors[id])), 1e-9) for id in ids]
            self._call(
                shelf,
                "upsert",
                create=SEARCHED | {"sync_threshold": FLUSH_EVERY} if shelf.large else UNSEARCHED,
                ids=ids,
                embeddings=np.array([unit(vectors[id]) for id in ids]),
                metadatas=[{"length": length, "shelf": shelf.id} for length in lengths],
            )
        self._remove(shelf, [id for id in latest if id not in vectors])
        self._connection.put(self._versions, _version_id(shelf), {"version": changes[-1].version})

    def versions(self, shelves: Sequence[Shelf]) -> list[int]:
        """How far each has been copied here from a SQL ledger."""
        ids, found = list(map(_version_id, shelves)), dict[str, int]()
        for page in self._connection.pages(ids):
            if rows := self._connection.call(
                self._versions, "get", ids=page, include=["metadatas"]
            ):
                found |= zip(rows["ids"], (x["version"] for x in rows["metadatas"]), strict=True)
        return [found.get(id, 0) for id in ids]

    def clear(self, shelf: Shelf) -> None:
        """Empty a shelf. Its version goes first, so that nobody takes what is left for all."""
        self._connection.call(self._versions, "delete", ids=[_version_id(shelf)])
        pages = self._connection.matching(self._name(shelf), _where(shelf), include=[])
        self._remove(shelf, [id for x in pages for id in x["ids"] if not id.startswith("filler")])

    def drop(self, is_unwanted: Callable[[int], bool]) -> None:
        """The collections of those generations."""
        for name in self._connection.names():
            generation = name.removeprefix(self._family).partition("-")[0]
            if name.startswith(self._family) and is_unwanted(int(generation)):
                self._connection.drop(name)

    def _remove(self, shelf: Shelf, rows: Sequence[str]) -> None:
        for page in self._connection.pages(rows):
            self._call(shelf, "delete", ids=page)

    def _call(self, shelf: Shelf, method: str, **arguments: Any) -> Any:
        return self._connection.call(self._name(shelf), method, **arguments)

    def _name(self, shelf: Shelf) -> str:
        return self._prefix + (shelf.id if shelf.large else "shared")


def _where(shelf: Shelf) -> dict[str, Any] | None:
    return None if shelf.large else {"shelf": shelf.id}


def _version_id(shelf: Shelf) -> str:
    return f"{shelf.id}/{'large' if shelf.large else 'small'}"


def vectors_in(found: Mapping[str, Sequence[Any]] | None) -> dict[str, Vector]:
    rows = zip(*(found[name] for name in ("ids", *COLUMNS)), strict=True) if found else ()
    return {
        id: np.asarray(vector * extra["length"], dtype=np.float32)
        for id, vector, extra in rows
        if extra  # None for a filler, or a row that is being deleted
    }
