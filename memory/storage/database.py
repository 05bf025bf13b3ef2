"""An open store: its ledger, its index, and the check that both fit this code."""

import json
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from langgraph_reflexion.core.batching import Batcher
from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.memory.storage.header import HEADER, Header
from langgraph_reflexion.memory.storage.locations import Backend
from langgraph_reflexion.memory.storage.notices import notices
from langgraph_reflexion.memory.storage.protocols import Rows
from langgraph_reflexion.memory.storage.search import Search
from langgraph_reflexion.memory.storage.shelves import SHELVES
from langgraph_reflexion.memory.storage.similarity import Embedder


class Database:
    def __init__(self, backend: Backend, embedder: Embedder, *, reembedding: bool = False) -> None:
        self.backend, self.ledger, self.embedder = backend, backend.ledger, embedder
        self._commits = weakref.WeakValueDictionary[str, Batcher[Any, Any]]()
        self.before_closing = weakref.WeakSet[Callable[[], object]]()
        self.warned = set[object]()  # so that a warning about a namespace is given once
        self._reads = Batcher[Sequence[str], dict[str, str]](100)
        self._reembedding, self._prepared = reembedding, False
        self._searches: dict[int, Search] = {}  # by generation
        self._close = weakref.finalize(self, _close, backend, self._searches)

    def prepare(self) -> None:
        """The first call that gets through creates or upgrades the store."""
        if not self._close.alive:
            raise StoreError(f"The lesson store {self.ledger.label} is closed.")
        if not self._prepared:
            upgraded = self.backend.prepare(self.embedder, reembedding=self._reembedding)
            self._checked(self.ledger.read([HEADER])[HEADER])
            self._prepared = True
            if upgraded:
                self.reindex()
            self.scrub_or_warn()  # after a kill in the middle of an erasure

    def commits(self, namespace: str) -> Batcher[Any, Any]:
        """The queue of its changes. A file has one writer, and a server one for each namespace."""
        writer = namespace if self.backend.is_remote else ""
        return self._commits.get(writer) or self._commits.setdefault(writer, Batcher(100))

    def header(self) -> Header:
        return self.read([])[0]

    def read(self, ids: Sequence[str], rows: Rows | None = None) -> tuple[Header, dict[str, str]]:
        """The header comes with every read, since another process may have re-embedded."""
        self.prepare()
        wanted = [HEADER, *ids]
        found = rows.read(wanted) if rows else self._reads.run([wanted], self._read_together)[0]
        if HEADER not in found:  # a server was emptied
            self._prepared = False
            raise StoreError(f"The lesson store {self.ledger.label} has lost its header.")
        return self._checked(found.pop(HEADER)), found

    def search(self, header: Header) -> Search:
        if not (search := self._searches.get(header.generation)):
            new = Search(self.ledger, self.backend.open_index(header), header.generation)
            search = self._searches.setdefault(header.generation, new)
            for earlier in [x for x in list(self._searches) if x < header.generation]:
                self._searches.pop(earlier).index.close()
        return search

    def reindex(self) -> None:
        """After vectors have entered the ledger outside a `Transaction`."""
        index = self.search(self.header()).index
        for row_id in self.ledger.scan(["shelf"]):
            index.follow(row_id)

    def namespaces(self) -> list[str]:
        """Those that hold lessons."""
        self.header()
        return sorted(json.loads(x)["namespace"] for x in self.ledger.one_lesson_of_each_space())

    def scrub(self) -> None:
        """Take what was erased out of the index, and out of a folder's files."""

        def erase_index(spaces: set[str]) -> None:
            header = Header.of(self.ledger.read([HEADER])[HEADER])
            self.search(header).index.erase([f"{x}/{key.name}" for x in spaces for key in SHELVES])

        try:
            self.ledger.scrub(erase_index)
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

    def _read_together(self, requests: list[Sequence[str]]) -> list[dict[str, str]]:
        rows = self.ledger.read(list({id for ids in requests for id in ids}))
        return [{id: rows[id] for id in ids if id in rows} for ids in requests]

    def _checked(self, row: str) -> Header:
        header, label = Header.of(row), self.ledger.label
        header.check_format(label)
        if header.moved:
            raise StoreError(
                f"The lessons of {label} were moved to a SQL ledger. Name it with ledger= or "
                "REFLEXION_LEDGER. If this server serves an upgraded folder, open the folder."
            )
        if not self._reembedding:
            header.check_embeddings(label, self.embedder.name)
        return header


def _close(backend: Backend, searches: dict[int, Search]) -> None:
    for search in searches.values():
        search.index.close()
    backend.close()
