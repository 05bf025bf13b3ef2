"""An open store: its ledger, the vector index beside it, and the check that both fit this code."""

import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np

from langgraph_reflexion.core.batching import Batcher
from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.chroma.connection import Connection
from langgraph_reflexion.memory.chroma.ledger import Ledger, Row
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.similarity import Embedded, Embedder, Vector

FORMAT = 1
HEADER = "header"
_PAGE = 500

Search = tuple[str, int, Vector]


class Database:
    """The index is derived from the ledger: it holds the lessons that reach similar tasks, by
    their task's vector. Each namespace has its own collection, which is far faster than a filter.
    """

    def __init__(self, connection: Connection, embedder: Embedder) -> None:
        self.connection, self.embedder = connection, embedder
        self.ledger = Ledger(connection)
        self.closed = False
        self.commits = Batcher[Any, None](50)
        self._searches = Batcher[Search, dict[str, Vector]](100)
        self._header: Row = {}

    def read(self, ids: Sequence[str]) -> dict[str, Row]:
        """Read rows, and with them the header, since another process may have re-embedded."""
        rows = self.read_header(ids)
        if (used := self._header["embeddings"]) != self.embedder.name:
            raise StoreError(
                f"{self.connection.label} was embedded with {used}, not {self.embedder.name}. Open "
                "it with that model, or switch with `reflexion lessons reembed` or "
                "LessonStore.reembed(location, embeddings)."
            )
        return rows

    def read_header(self, ids: Sequence[str] = ()) -> dict[str, Row]:
        if self.closed:
            raise StoreError(f"The lesson store {self.connection.label} is closed.")
        rows = self.ledger.read([HEADER, *ids])
        self._header = rows.pop(HEADER, {}) or self._create_header()
        if self._header["format"] > FORMAT:
            raise StoreError(
                f"{self.connection.label} has format {self._header['format']}, and this release "
                f"reads up to {FORMAT}. Upgrade langgraph-reflexion."
            )
        return rows

    @property
    def writer(self) -> str:
        """A folder has one writer at a time, so all its processes share a key."""
        return self.connection.writer or str(self._header["writer"])

    def index(self, lessons: Sequence[Lesson], generation: int | None = None) -> None:
        """Add lessons of one namespace."""
        for start in range(0, len(lessons), _PAGE):
            page = lessons[start : start + _PAGE]
            vectors = np.array([self.embedder.embed(lesson.task or "").vector for lesson in page])
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
            self.connection.call(
                self._collection(page[0].namespace, generation),
                "upsert",
                create=True,
                ids=[lesson.id for lesson in page],
                embeddings=vectors / lengths,  # at unit length, Chroma's L2 ranks as cosine does
                metadatas=[{"length": float(length)} for length in lengths[:, 0]],
            )

    def unindex(self, namespace: str, ids: list[str]) -> None:
        if ids:
            self.connection.call(self._collection(namespace), "delete", ids=ids)

    def nearest(self, namespace: str, task: Embedded, count: int) -> dict[str, Vector]:
        """The closest lessons' ids, each with its task's vector."""
        if not self._header:
            self.read([])
        query = task.vector / (np.linalg.norm(task.vector) or 1)
        return self._searches.run([(self._collection(namespace), count, query)], self._search)[0]

    def reindex(self, namespaces: Sequence[Sequence[Lesson]]) -> None:
        """Build a new index beside the old one, then switch in one write."""
        old = self._header["generation"]
        self._keep_only(old)  # an interrupted try may have left vectors of yet another model
        for lessons in namespaces:
            self.index(lessons, old + 1)
        self.ledger.write({HEADER: {"generation": old + 1, "embeddings": self.embedder.name}})
        self._keep_only(old + 1)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.connection.release()

    def _search(self, searches: list[Search]) -> list[dict[str, Vector]]:
        answers: list[dict[str, Vector]] = [{} for _ in searches]
        for name, count in {search[:2] for search in searches}:
            places = [i for i, search in enumerate(searches) if search[:2] == (name, count)]
            found = self.connection.call(
                name,
                "query",
                query_embeddings=[searches[place][2] for place in places],
                n_results=count,
                include=["embeddings", "metadatas"],
            )
            for row, place in enumerate(places if found else []):
                hits = (found[column][row] for column in ("ids", "embeddings", "metadatas"))
                answers[place] = {
                    id: np.asarray(vector * extra["length"], dtype=np.float32)
                    for id, vector, extra in zip(*hits, strict=True)
                    if extra  # None for a row that is being deleted
                }
        return answers

    def _keep_only(self, generation: int) -> None:
        self.connection.drop(lambda name: not name.startswith(("ledger", f"index-{generation}-")))

    def _collection(self, namespace: str, generation: int | None = None) -> str:
        return f"index-{generation or self._header['generation']}-{digest(namespace)}"

    def _create_header(self) -> Row:
        header = {
            "format": FORMAT,
            "embeddings": self.embedder.name,
            "generation": 1,
            "writer": uuid.uuid4().hex[:12],
        }
        self.ledger.write({HEADER: header})
        return header
