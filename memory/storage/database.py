"""An open store. It reads and writes namespaces, and keeps the index in step with the ledger."""

import time
import weakref
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.threads import Batcher
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.chroma.index import ChromaIndex
from langgraph_reflexion.memory.storage.ledger import Ledger, Sql
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import KEPT_RUNS, Header
from langgraph_reflexion.memory.storage.shelves import (
    SEARCH_TEXT,
    SHELVED,
    read_shelves,
    shelve_all,
)
from langgraph_reflexion.memory.storage.similarity import Embedder, Vector
from langgraph_reflexion.memory.storage.tables import RowCache, Rows
from langgraph_reflexion.memory.storage.vectors import NotEmbeddedError, Search, Vectors

T = TypeVar("T")

TRIES = 5  # of a write that keeps needing new vectors. The last one embeds under the lock


class Backend(Protocol):
    """Where a store is: a folder, or a Chroma server with a ledger."""

    @property
    def ledger(self) -> Ledger: ...

    def prepare(self, embedder: Embedder, *, reembedding: bool) -> bool:
        """Create or upgrade the store, if need be. Returns whether it was upgraded."""

    def open_index(self, header: Header) -> ChromaIndex: ...

    def close(self) -> None: ...


class _Write(NamedTuple):
    namespace: str
    change: Callable[[Records], Any]
    embedded: dict[str, Vector]
    is_last_try: bool


class Database:
    """Reads and writes the namespaces of one store.

    Attributes:
        before_closing: Functions to call before it closes, for as long as they live.
        warned: The namespaces that a warning was given for already.
    """

    def __init__(self, backend: Backend, embedder: Embedder, *, reembedding: bool = False) -> None:
        self.backend, self.ledger, self.embedder = backend, backend.ledger, embedder
        self.before_closing = weakref.WeakSet[Callable[[], object]]()
        self.warned = set[str]()
        self._queues = weakref.WeakValueDictionary[str, Batcher[_Write, Future[Any]]]()
        self._scrubs = Batcher[None, None](100)
        self._reembedding, self._prepared = reembedding, False
        self._searches: dict[int, Search] = {}  # by the index's generation
        self._close = weakref.finalize(self, _close, backend, self._searches)

    def read(self, namespace: str) -> Records:
        return self._records(self.ledger, namespace, self.header(), None, {})

    def write(self, namespace: str, change: Callable[[Records], T]) -> T:
        """Run `change` and commit it. It may be run again, so it must touch only its `Records`.

        Changes that arrive together share a transaction, since a commit waits for the disk.
        """
        self._prepare()
        writer = "" if self.ledger.has_one_writer else namespace
        queue = self._queues.get(writer) or self._queues.setdefault(writer, Batcher(100))
        embedded: dict[str, Vector] = {}
        for tries_left in reversed(range(TRIES)):
            write = _Write(namespace, change, embedded, is_last_try=not tries_left)
            outcome: Future[T] = queue.run([write], self._commit)[0]
            if not isinstance(error := outcome.exception(), NotEmbeddedError):
                break
            embedded |= self.embedder.vectors(error.texts)
        return outcome.result()

    def header(self, sql: Sql | None = None) -> Header:
        """Each operation reads it, since another process may have upgraded or re-embedded."""
        self._prepare()
        if not (header := Header.read(sql or self.ledger)):
            raise StoreError(f"The lesson store {self.ledger.label} has lost its header.")
        header.check(self.ledger.label, None if self._reembedding else self.embedder.name)
        return header

    def namespaces(self, of_user: str | None = None) -> list[str]:
        """Those that hold lessons or kept runs, or that user's."""
        self.header()
        queries = (
            f'SELECT namespace FROM {table} WHERE "user" = ?'
            if of_user
            else f"SELECT (SELECT namespace FROM {table} WHERE space = spaces.space LIMIT 1) "
            f"FROM (SELECT DISTINCT space FROM {table}) AS spaces"
            for table in ("reflexion_lessons", "reflexion_kept")
        )
        rows = self.ledger.run(" UNION ".join(queries), [of_user] * 2 if of_user else [])
        return sorted(name for (name,) in rows)

    def drop_expired_runs(self) -> None:
        """Delete them in every namespace. It writes only if there are any."""
        self.header()
        query = "SELECT DISTINCT space FROM reflexion_kept WHERE expires <= ?"
        for (space,) in self.ledger.run(query, [time.time()]):
            with self.ledger.transaction(space) as sql:
                Rows(sql, space).remove(KEPT_RUNS, "expires <= ?", time.time())

    def reindex(self) -> None:
        """Have the index catch up with vectors that entered the ledger outside `write`."""
        index = self._search(self.header()).index
        for shelf in read_shelves(self.ledger):
            index.follow(shelf.space)

    def reembed(self) -> int:
        """Replace every vector in one transaction, and return the number of lessons."""
        header = self.header()
        tasks = self.ledger.run(
            f"SELECT space, {SEARCH_TEXT} FROM reflexion_lessons WHERE {SHELVED}"
        )
        vectors = {space: self.embedder.vectors(own) for space, own in _by_space(tasks).items()}
        with self.ledger.transaction("") as sql:
            self.ledger.lock_table("reflexion_records", sql)
            for table in ("shelves", "shelf_changes", "statements"):
                sql.run(f"DELETE FROM reflexion_{table}")
            lessons = sql.run("SELECT space, id FROM reflexion_lessons")
            for space, ids in _by_space(lessons).items():
                shelve_all(sql, space, ids, vectors.get(space, {}), self.embedder)
            replace(header, generation=header.generation + 1, embeddings=self.embedder.name).write(
                sql
            )
        self.reindex()
        return len(lessons)

    def scrub(self) -> None:
        """Remove the traces of what was erased from the index, and from a ledger's file."""
        try:
            self._scrubs.run([None], self._scrub_for)
        except StoreError as error:
            raise StoreError(
                f"{error} What was erased is out of use, but traces of it stay until the next "
                "erasure, or the next time that the store is opened."
            ) from error

    def scrub_or_warn(self) -> None:
        try:
            self.scrub()
        except StoreError as error:
            notices.warning("%s", error)

    def close(self) -> None:
        for finish in list(self.before_closing):
            finish()
        self._close()

    def _prepare(self) -> None:
        """The first call that reaches the ledger creates or upgrades the store."""
        if not self._close.alive:
            raise StoreError(f"The lesson store {self.ledger.label} is closed.")
        if not self._prepared:
            upgraded = self.backend.prepare(self.embedder, reembedding=self._reembedding)
            self._prepared = True
            self.header()
            if upgraded:
                self.reindex()
            with suppress(StoreError):  # a store that cannot be written to still hides them
                self.drop_expired_runs()
            self.scrub_or_warn()  # after a kill in the middle of an erasure

    def _scrub_for(self, callers: list[None]) -> list[None]:
        """One scrub serves all who wait for one, since it rewrites whole files."""
        erasures = self.ledger.run("SELECT space, mark FROM reflexion_marks WHERE kind = 'erasure'")
        if erasures:
            self._search(self.header()).index.erase({space for space, _ in erasures})
            self.ledger.compact()
            with self.ledger.transaction("") as sql:
                sql.run_many(
                    "DELETE FROM reflexion_marks WHERE kind = 'erasure' AND space = ? AND mark = ?",
                    erasures,
                )
        return callers

    def _commit(self, writes: list[_Write]) -> list[Future[Any]]:
        """Run the writes in one transaction. One that raises is undone, and the others stay."""
        outcomes, moved = [Future[Any]() for _ in writes], set[str]()
        with self.ledger.transaction(digest(writes[0].namespace)) as sql:
            header, caches = self.header(sql), defaultdict[str, RowCache](dict)
            for write, outcome in zip(writes, outcomes, strict=True):
                seen = caches[write.namespace]
                records = self._records(sql, write.namespace, header, write, seen)
                sql.run("SAVEPOINT change")
                try:
                    result = write.change(records)
                    if not records.discarded and records.vectors.shelve():
                        moved.add(records.space)
                    outcome.set_result(result)
                except StoreError:  # the database may have ended the transaction
                    raise
                except Exception as error:
                    outcome.set_exception(error)
                    records.discarded = True
                if records.discarded:
                    sql.run("ROLLBACK TO change")
                    seen.clear()
        for space in moved:
            self._search(header).index.follow(space)
        return outcomes

    def _records(
        self, sql: Sql, namespace: str, header: Header, write: _Write | None, seen: RowCache
    ) -> Records:
        embedded, may_embed = (write.embedded, write.is_last_try) if write else (None, True)
        search = self._search(header)
        vectors = Vectors(sql, digest(namespace), search, self.embedder, embedded, may_embed)
        return Records(sql, namespace, header, vectors, seen)

    def _search(self, header: Header) -> Search:
        if not (search := self._searches.get(header.generation)):
            new = Search(self.ledger, self.backend.open_index(header))
            search = self._searches.setdefault(header.generation, new)
            for earlier in [x for x in list(self._searches) if x < header.generation]:
                self._searches.pop(earlier).index.close()
        return search


def _by_space(rows: list[list[str]]) -> dict[str, list[str]]:
    found = defaultdict[str, list[str]](list)
    for space, value in rows:
        found[space].append(value or "")
    return found


def _close(backend: Backend, searches: dict[int, Search]) -> None:
    for search in searches.values():
        search.index.close()
    backend.close()
