"""Chroma as the index of the ledger. It follows the ledger, on a thread of its own.

A write to Chroma holds the GIL and costs more than the rest of a run. So writes are gathered, and
no run waits for one: `Search` takes what the index lacks from the ledger.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.forking import after_fork
from langgraph_reflexion.core.threads import Chore
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.chroma.connection import (
    FLUSH_EVERY,
    UNSEARCHED,
    Connection,
    DamagedError,
)
from langgraph_reflexion.memory.storage.ledger import Ledger
from langgraph_reflexion.memory.storage.schema import Header
from langgraph_reflexion.memory.storage.shelves import Change, Shelf, changes_since, read_shelves
from langgraph_reflexion.memory.storage.similarity import Vector, unit

SEARCHED = {"max_neighbors": 32, "ef_construction": 200, "ef_search": 200}
MOST_RESULTS = 300  # Chroma Cloud's limit
COLUMNS = ["embeddings", "metadatas"]

GATHER_SECONDS = 2.0
REST_SECONDS = 30.0  # after a failure
CLOSING_SECONDS = 5.0  # what is left then is done by the next process
PAUSE_SECONDS = 0.01  # between two writes, for recalls and erasures
CHANGES_AT_ONCE = 250


class Collections:
    """Shelves as Chroma's rows. Small shelves share a collection, and a large one has its own.

    Their names are `of-STORE-GENERATION-shared` and `of-STORE-GENERATION-SHELF`.
    """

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
        """The rows in a large shelf's collection, which in a folder include one filler."""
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
        """The version up to which each shelf has been copied from the ledger."""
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
        """Delete the collections of the unwanted generations."""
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


class Home(Protocol):
    """Where Chroma is: a folder or a server. It gives `None` while that is another process's."""

    label: str

    def reading(self) -> AbstractContextManager[Connection | None]: ...

    def writing(self) -> AbstractContextManager[Connection | None]: ...

    def discard(self) -> bool:
        """Delete the index's files, if they are ours to delete."""

    def close(self) -> None: ...


class Indexed(NamedTuple):
    """Vectors by lesson, as of a version of their shelf."""

    version: int
    vectors: dict[str, Vector]


class ChromaIndex:
    """The embedded lessons. It may be behind the ledger, and gives `None` where it cannot help.

    Args:
        lasting: Whether it outlives the process, and so should catch up as it closes.
    """

    def __init__(self, home: Home, ledger: Ledger, header: Header, *, lasting: bool = True) -> None:
        self._home, self._ledger, self._header, self._lasting = home, ledger, header, lasting
        self._chore = Chore(self._catch_up, GATHER_SECONDS)
        self._reset()
        after_fork(self, ChromaIndex._reset)

    def _reset(self) -> None:
        self._behind = set[str]()  # spaces
        self._damaged = set[tuple[str, str]]()  # shelves, by space and name
        self._surveyed: Connection | None = None  # where every shelf has been looked at
        self._resting_until, self._deadline = 0.0, float("inf")

    def read(self, shelf: Shelf) -> Indexed | None:
        """All of a small shelf."""
        return self._ask(shelf, lambda collections: collections.read(shelf))

    def nearest(self, shelf: Shelf, vector: Vector, count: int) -> Indexed | None:
        """The closest lessons on a large shelf."""
        found = self._ask(shelf, lambda collections: collections.nearest(shelf, vector, count))
        return found if found and found.vectors else None

    def follow(self, space: str, *, damaged: str | None = None) -> None:
        """Soon bring a namespace's shelves up to date, and rebuild the one that is `damaged`."""
        self._damaged.update([(space, damaged)] if damaged else ())
        self._behind.add(space)
        self._chore.ask()

    def erase(self, spaces: Collection[str]) -> None:
        """Remove the vectors that have left these namespaces' shelves, before returning."""
        discarded = self._home.discard()
        for space in spaces:
            self.follow(space)
            done = discarded
            while not done:
                with self._home.writing() as connection:
                    done = not connection or self._advance_all(connection, space)

    def close(self) -> None:
        self._deadline = time.monotonic() + CLOSING_SECONDS * self._lasting
        self._chore.stop()
        self._catch_up()
        self._home.close()

    def _ask(self, shelf: Shelf, get: Callable[[Collections], dict[str, Vector]]) -> Indexed | None:
        if time.monotonic() < self._resting_until:
            return None
        try:
            with self._home.reading() as connection:
                collections = connection and self._collections(connection)
                # The version first, so that whatever is written meanwhile counts as later.
                if collections and (version := collections.versions([shelf])[0]):
                    return Indexed(version, get(collections))
        except StoreError as error:
            self._failed(error)
        return None

    def _catch_up(self) -> None:
        try:
            while self._behind and self._resting_until <= time.monotonic() < self._deadline:
                with self._home.writing() as connection:
                    if not connection:
                        return
                    self._survey(connection)
                    if not self._advance_all(connection, space := self._behind.pop()):
                        self._behind.add(space)
                time.sleep(PAUSE_SECONDS)
        except StoreError as error:
            self._failed(error)
        if self._behind:
            self._chore.ask()

    def _survey(self, connection: Connection) -> None:
        """Once for each connection, find the shelves that other processes left behind."""
        if connection is not self._surveyed:
            collections, shelves = self._collections(connection), read_shelves(self._ledger)
            collections.drop(lambda generation: generation < self._header.generation)
            versions = zip(shelves, collections.versions(shelves), strict=True)
            self._behind.update(shelf.space for shelf, held in versions if held != shelf.version)
            self._surveyed = connection

    def _advance_all(self, connection: Connection, space: str) -> bool:
        """Copy the next changes of a namespace's shelves. Returns whether all are up to date."""
        collections = self._collections(connection)
        done = [self._advance(collections, shelf) for shelf in read_shelves(self._ledger, space)]
        return all(done)

    def _advance(self, collections: Collections, shelf: Shelf) -> bool:
        (version,) = collections.versions([shelf])
        damaged = (shelf.space, shelf.name) in self._damaged
        self._damaged.discard((shelf.space, shelf.name))
        if shelf.large and version == shelf.version:
            damaged |= not 0 <= collections.size(shelf) - shelf.size <= 1
        if version == shelf.version and not damaged:
            return True
        changes = None if damaged else changes_since(self._ledger, shelf, version, CHANGES_AT_ONCE)
        if changes is None:
            notices.warning("Part of the index %s is damaged, and is rebuilt.", self._home.label)
            version, changes = 0, changes_since(self._ledger, shelf, 0, CHANGES_AT_ONCE)
        if not version:
            collections.clear(replace(shelf, large=False))
            collections.clear(replace(shelf, large=True))
        if changes:
            collections.apply(shelf, changes)
        return len(changes or ()) < CHANGES_AT_ONCE

    def _failed(self, error: StoreError) -> None:
        notices.warning("%s Lessons come from the ledger until the index is rebuilt.", error)
        self._resting_until, self._surveyed = time.monotonic() + REST_SECONDS, None
        with suppress(StoreError):
            if isinstance(error, DamagedError) and not self._home.discard():
                with self._home.writing() as connection:
                    if connection:
                        self._collections(connection).drop(lambda generation: True)

    def _collections(self, connection: Connection) -> Collections:
        return Collections(connection, self._header.generation, self._header.writer)
