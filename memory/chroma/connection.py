"""Reach Chroma in a folder, which one process at a time may open."""

import shutil
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import chromadb
import numpy as np
from chromadb.api import ClientAPI
from chromadb.config import Settings
from chromadb.errors import NotFoundError
from filelock import FileLock, Timeout

from langgraph_reflexion.core.errors import StoreError, describe
from langgraph_reflexion.memory.chroma import residue
from langgraph_reflexion.memory.chroma.cache import RowCache

T = TypeVar("T")

PREFIX = "reflexion."
# Each write rereads the log back to the last flush, and each flush rewrites the map of all ids.
FLUSH_EVERY = 100
# For a collection that is read by id, Chroma's search graph may be as poor as it is cheap.
UNSEARCHED = {"max_neighbors": 4, "ef_construction": 4, "sync_threshold": FLUSH_EVERY}

_opening = threading.RLock()  # Chroma fails when two threads construct clients
_folders: dict[Path, "Folder"] = {}


class Connection(ABC):
    page = 2000
    """The most rows in one call."""

    def __init__(self, label: str, cache: RowCache | None = None) -> None:
        self.label, self.cache = label, cache
        self._writing = threading.RLock()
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

    def ids(self, name: str, where: dict[str, Any] | None = None) -> list[str]:
        """The ids of a collection's matching rows."""
        found: list[str] = []
        while True:
            rows = self.call(
                name, "get", where=where, limit=self.page, offset=len(found), include=[]
            )
            page = rows["ids"] if rows else []
            found += page
            if len(page) < self.page:
                return found

    def names(self) -> list[str]:
        """This store's collections."""

        def work() -> list[str]:
            found: list[str] = []
            for offset in count(0, 100):
                if not (page := self._client().list_collections(100, offset)):
                    break
                found += [x.name.removeprefix(PREFIX) for x in page if x.name.startswith(PREFIX)]
            return found

        return self._guard(work, bulk=True)

    def drop(self, name: str) -> None:
        self._collections.pop(name, None)
        self._guard(lambda: self._client().delete_collection(PREFIX + name), bulk=True)

    def reopen(self) -> None:
        """Apply new settings, and free dropped collections. Only the ledger may be in use."""
        self._collections.clear()

    def turn(self, scope: str) -> AbstractContextManager[object]:
        """Be the only writer within `scope`."""
        return self._writing

    @abstractmethod
    def release(self) -> None: ...

    @abstractmethod
    def _client(self) -> ClientAPI: ...

    def _guard(self, work: Callable[[], T], *, bulk: bool) -> T:
        try:
            return work()
        except Exception as error:
            raise StoreError(f"The lesson store {self.label} failed. {self._why(error)}") from error

    def _why(self, error: Exception) -> str:
        return describe(error)

    def _collection(self, name: str, create: Any) -> Any:
        if not (collection := self._collections.get(name)):
            client, options = self._client(), dict[str, Any](embedding_function=None)
            if create:
                # With another distance, Chroma writes four bytes of raw memory for each row.
                options["configuration"] = {"hnsw": {**create, "space": "cosine"}}
            find = client.get_or_create_collection if create else client.get_collection
            collection = self._collections[name] = find(PREFIX + name, **options)
        return collection


class Folder(Connection):
    """Shared by all of this process's stores on the folder, and closed to other processes."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), RowCache())
        self.path, self.users, self._in_use = path, 0, threading.RLock()
        self.lock = FileLock(path / "reflexion.lock", thread_local=False)
        try:
            path.mkdir(parents=True, exist_ok=True)
            self.lock.acquire(timeout=0)
        except Timeout:
            raise StoreError(
                f"Another process has {path} open, and two would damage it. To share lessons, use "
                f"the server mode: `chroma run --path {path}`, with http://127.0.0.1:8000 as the "
                "memory."
            ) from None
        except OSError as error:
            raise StoreError(f"Cannot use {path} as a folder: {error.strerror}.") from error
        try:
            self._opened = self._guard(lambda: _open(path), bulk=True)
        except StoreError:
            self.lock.release()
            raise

    @classmethod
    def at(cls, path: Path) -> "Folder":
        with _opening:
            if path in _folders and not Path(_folders[path].lock.lock_file).exists():
                _folders[path].shut()  # the folder was deleted while open, as notebooks do
            folder = _folders[path] = _folders.get(path) or cls(path)
            folder.users += 1
            return folder

    def release(self) -> None:
        with _opening:
            self.users -= 1
            if not self.users:
                self.shut()

    def reopen(self) -> None:
        """Chroma keeps old settings and dropped files until its client closes."""
        self._while_closed(lambda: None)

    def call(
        self, name: str, method: str, *, create: dict[str, int] | None = None, **arguments: Any
    ) -> Any:
        with self._in_use:
            if create and name not in self._collections and not super().call(name, "count"):
                self.flush(name, len(arguments["embeddings"][0]), create)
            return super().call(name, method, create=create, **arguments)

    def flush(self, name: str, width: int, create: dict[str, int] | None = None) -> None:
        """Make Chroma trim its log and write its index, which it does only after so many rows.

        Until then, each opening fills the index's files with raw memory, which may hold any text.
        """
        ids = [f"filler-{number}" for number in range(FLUSH_EVERY + 1)]
        vectors = np.random.default_rng(0).standard_normal((len(ids), width), np.float32)
        super().call(name, "upsert", create=create, ids=ids, embeddings=vectors)
        super().call(name, "delete", ids=ids[1:])  # an empty index is made anew when opened

    def wipe(self) -> None:
        self._while_closed(lambda: residue.wipe(self.path, PREFIX))

    def _while_closed(self, work: Callable[[], None]) -> None:
        with self._in_use:
            super().reopen()
            self._opened.close()
            try:
                self._guard(work, bulk=True)
            finally:
                self._opened = self._guard(lambda: _open(self.path), bulk=True)

    def _guard(self, work: Callable[[], T], *, bulk: bool) -> T:
        with self._in_use:
            return super()._guard(work, bulk=bulk)

    def shut(self) -> None:
        self._opened.close()
        self.lock.release()
        if _folders.get(self.path) is self:
            del _folders[self.path]

    def _client(self) -> ClientAPI:
        return self._opened  # type: ignore[no-any-return]


class Temporary(Connection):
    """A folder that goes with the store. Chroma's in-memory clients all share one database and
    one set of settings, so ours would collide with the application's own.
    """

    def __init__(self) -> None:
        super().__init__("in a temporary folder", RowCache())
        path = Path(self._guard(lambda: tempfile.mkdtemp(prefix="reflexion-"), bulk=True))
        self._opened = self._guard(lambda: _open(path), bulk=True)
        self._remove = weakref.finalize(self, _remove, self._opened, path)

    def release(self) -> None:
        self._remove()

    def _client(self) -> ClientAPI:
        return self._opened  # type: ignore[no-any-return]


def _open(path: Path) -> Any:
    with _opening:
        return chromadb.PersistentClient(path, Settings(anonymized_telemetry=False))


def _remove(client: Any, path: Path) -> None:
    client.close()
    shutil.rmtree(path, ignore_errors=True)
