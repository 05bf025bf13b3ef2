"""Call Chroma's collections by name, in a folder or on a server, and turn its errors into ours."""

import hashlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import count
from typing import Any, TypeVar
from urllib.parse import urlsplit

import chromadb
import httpx
import numpy as np
from chromadb.api import ClientAPI
from chromadb.config import DEFAULT_DATABASE, DEFAULT_TENANT, Settings
from chromadb.errors import ChromaError, InternalError, NotFoundError

from langgraph_reflexion.core.errors import InputError, StoreError, describe
from langgraph_reflexion.core.forking import after_fork
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.core.threads import within
from langgraph_reflexion.memory.storage.ledger import Ledger

T = TypeVar("T")

PREFIX = "reflexion."
# Each write rereads the log back to the last flush, and each flush rewrites the map of all ids.
FLUSH_EVERY = 100
# For a collection that is read by id, Chroma's search graph may be as poor as it is cheap.
UNSEARCHED = {"max_neighbors": 4, "ef_construction": 4, "sync_threshold": FLUSH_EVERY}


ANSWER_SECONDS = 3.0
REST_SECONDS = 5.0  # after a timeout, calls fail at once for this long
_CREDENTIALS = "Check token= or REFLEXION_CHROMA_TOKEN, and the tenant and database."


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


class Server(Connection):
    """A Chroma server. Every call has a deadline, and the first that gets through connects."""

    page = 300  # Chroma Cloud's limit

    def __init__(
        self, url: str, headers: Mapping[str, str], tenant: str | None, database: str | None
    ) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            plain = not (parts.username or parts.query or parts.fragment)
            usable = parts.scheme in ("http", "https") and parts.hostname and plain
        except (ValueError, KeyError):
            usable = False
        if not usable:
            raise InputError(
                "A Chroma server's URL is http(s)://HOST:PORT, without credentials or a query. "
                "Give those as token=, tenant= and database=."
            )
        super().__init__(url)
        place = (tenant or DEFAULT_TENANT, database or DEFAULT_DATABASE)
        self._address = (url, port, tuple(headers.items()), *place)
        self._resting_until = 0.0
        after_fork(self, Server.close)

    def _guard(self, work: Callable[[], T], *, bulk: bool) -> T:
        def bounded() -> T:
            if time.monotonic() < self._resting_until:
                raise TimeoutError("it did not answer a moment ago")
            try:
                return within(ANSWER_SECONDS * (20 if bulk else 1), work)
            except TimeoutError:
                self._resting_until = time.monotonic() + REST_SECONDS
                raise

        return super()._guard(bounded, bulk=bulk)

    def _failure(self, error: Exception) -> StoreError:
        kind = DamagedError if isinstance(error, InternalError) else StoreError
        return kind(f"The lesson store {self.label} failed. {self._why(error)}")

    def _why(self, error: Exception) -> str:
        """The cause in words. Chroma's client keeps only a reply's body, and chains the rest."""
        cause: BaseException | None = error
        while cause and not isinstance(cause, httpx.HTTPError | ChromaError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, httpx.HTTPStatusError):
            reply = cause.response
            status, said = reply.status_code, f"{reply.reason_phrase}. {headline(reply.text, 200)}"
            if reply.has_redirect_location:
                said = f"{reply.reason_phrase}. It points to {reply.headers['location']}"
        elif isinstance(cause, ChromaError):
            status, said = cause.code(), describe(cause)
        else:
            return describe(cause or error)
        return f"It answered {status} {said} {_CREDENTIALS if status in (401, 403) else ''}".strip()

    def _client(self) -> ClientAPI:
        return _client(os.getpid(), *self._address)


class IndexServer:
    """The home of an index on a server. Its writers take turns by a lock in the ledger."""

    def __init__(self, server: Server, ledger: Ledger) -> None:
        self.label, self._server, self._ledger = server.label, server, ledger

    def reading(self) -> AbstractContextManager[Connection]:
        return nullcontext(self._server)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._ledger.index_lock():
            yield self._server

    def discard(self) -> bool:
        return False

    def close(self) -> None:
        self._server.close()


@cache
def _client(
    process: int,
    url: str,
    port: int,
    headers: tuple[tuple[str, str], ...],
    tenant: str,
    database: str,
) -> ClientAPI:
    """The process's client for a server. Closing one would free neither it nor its sockets.

    Idle sockets are kept only where a new one would cost a TLS handshake.
    """
    secure = url.lower().startswith("https")
    idle = 2 if secure else 0
    chosen = settings(chroma_http_max_keepalive_connections=idle)
    return chromadb.HttpClient(url, port, secure, dict(headers), chosen, tenant, database)
