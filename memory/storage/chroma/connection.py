"""Call Chroma's collections by name, and turn its errors into ours."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, TypeVar

import numpy as np
from chromadb.api import ClientAPI
from chromadb.config import Settings
from chromadb.errors import NotFoundError

from langgraph_reflexion.core.errors import StoreError, describe

T = TypeVar("T")

PREFIX = "reflexion."
# Each write rereads the log back to the last flush, and each flush rewrites the map of all ids.
FLUSH_EVERY = 100
# For a collection that is read by id, Chroma's search graph may be as poor as it is cheap.
UNSEARCHED = {"max_neighbors": 4, "ef_construction": 4, "sync_threshold": FLUSH_EVERY}


def settings(**chosen: Any) -> Settings:
    """Chroma's defaults, with these changes. `Settings()` would read the environment and `.env`."""
    return Settings.model_construct(anonymized_telemetry=False, **chosen)


class DamagedError(StoreError):
    """Chroma was reached, and failed."""


class Connection(ABC):
    page = 2000
    """The most rows in one call."""

    def __init__(self, label: str) -> None:
        self.label = label
        self._collections: dict[str, Any] = {}

    def call(
        self, name: str, method: str, *, create: dict[str, int] | None = None, **arguments: Any
    ) -> Any:
        """Call a collection's method. A missing one gives `None`, or is created as configured."""

        def work() -> Any:
            try:
                return getattr(self._collection(name, create), method)(**arguments)
            except NotFoundError:
                if self._collections.pop(name, None):  # it may have been made anew
                    return work()
                if create:
                    raise
                return None

        return self._guard(work, bulk="limit" in arguments or len(arguments.get("ids", ())) > 99)

    def pages(self, items: Sequence[T]) -> Iterator[Sequence[T]]:
        return (items[start : start + self.page] for start in range(0, len(items), self.page))

    def put(self, name: str, id: str, fields: Mapping[str, Any]) -> None:
        """Write a row that is only read by its id.

        Chroma wants a vector for each row, and its index degrades when they are all alike.
        """
        noise = hashlib.sha256(id.encode()).digest()
        vector = np.array([[int.from_bytes(noise[:3]), int.from_bytes(noise[3:6])]], np.float32)
        self.call(
            name, "upsert", create=UNSEARCHED, ids=[id], embeddings=vector, metadatas=[fields]
        )

    def matching(
        self, name: str, where: dict[str, Any] | None, include: list[str]
    ) -> Iterator[Any]:
        """Pages of a collection's matching rows."""
        for offset in count(0, self.page):
            rows = self.call(
                name, "get", where=where, limit=self.page, offset=offset, include=include
            )
            if rows:
                yield rows
            if not rows or len(rows["ids"]) < self.page:
                return

    def names(self) -> list[str]:
        """The names of our own collections."""
        return [name.removeprefix(PREFIX) for name in self.all_names() if name.startswith(PREFIX)]

    def all_names(self) -> list[str]:
        def work() -> list[str]:
            found: list[str] = []
            for offset in count(0, 100):
                if not (page := self._client().list_collections(100, offset)):
                    break
                found += [collection.name for collection in page]
            return found

        return self._guard(work, bulk=True)

    def drop(self, name: str) -> None:
        self._collections.pop(name, None)
        self._guard(lambda: self._client().delete_collection(PREFIX + name), bulk=True)

    def close(self) -> None:
        """Free what is open. The next call opens it again."""
        self._collections.clear()

    @abstractmethod
    def _client(self) -> ClientAPI: ...

    def _guard(self, work: Callable[[], T], *, bulk: bool) -> T:
        try:
            return work()
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> StoreError:
        return DamagedError(f"The lesson store {self.label} failed. {describe(error)}")

    def _collection(self, name: str, create: Any) -> Any:
        if not (collection := self._collections.get(name)):
            client, options = self._client(), dict[str, Any](embedding_function=None)
            if create:
                # With another distance, Chroma writes four bytes of raw memory for each row.
                options["configuration"] = {"hnsw": {**create, "space": "cosine"}}
            find = client.get_or_create_collection if create else client.get_collection
            collection = self._collections[name] = find(PREFIX + name, **options)
        return collection
