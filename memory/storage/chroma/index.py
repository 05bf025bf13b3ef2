"""Chroma as the index of a SQL ledger. It follows the ledger, on a thread of its own.

A write to Chroma holds the GIL and costs more than the rest of a run. So writes are gathered, and
no run waits for one: `Search` takes what the index lacks from the ledger.
"""

import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import NamedTuple, Protocol

from langgraph_reflexion.core.chore import Chore
from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.forking import after_fork
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.chroma.collections import Collections
from langgraph_reflexion.memory.storage.chroma.connection import Connection, DamagedError
from langgraph_reflexion.memory.storage.ledger import Ledger
from langgraph_reflexion.memory.storage.schema import Header
from langgraph_reflexion.memory.storage.shelves import Shelf, changes_since, read_shelves
from langgraph_reflexion.memory.storage.similarity import Vector

GATHER_SECONDS = 2.0
REST_SECONDS = 30.0  # after a failure
CLOSING_SECONDS = 5.0  # what is left then is done by the next process
PAUSE_SECONDS = 0.01  # between two writes, for recalls and erasures
CHANGES_AT_ONCE = 250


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
