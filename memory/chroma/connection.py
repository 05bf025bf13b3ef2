"""Reach Chroma: in memory, in a folder under an exclusive lock, or on a server."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import chromadb
from chromadb.api import ClientAPI
from chromadb.config import Settings
from chromadb.errors import NotFoundError
from filelock import FileLock, Timeout

from langgraph_reflexion.core.deadline import within
from langgraph_reflexion.core.errors import InputError, StoreError, describe

T = TypeVar("T")
Location = str | PathLike[str] | None

ANSWER_SECONDS = 3.0
REST_SECONDS = 5.0  # after a timeout, calls fail at once for this long

_opening = threading.RLock()  # Chroma fails when two threads construct clients
_folders: dict[Path, "Folder"] = {}


class Connection:
    """A private store in this process, and the base of the other two kinds."""

    def __init__(self, label: str = "memory", prefix: str | None = None) -> None:
        self.label = label
        # A process's in-memory clients all share their collections.
        self.prefix = prefix or f"reflexion-{uuid.uuid4().hex}"
        self.writing = threading.RLock()
        self.writer: str | None = None
        """This process's own key for counts, where other processes write too."""
        self._client: ClientAPI | None = None
        self._collections: dict[str, Any] = {}

    def call(self, name: str, method: str, *, create: bool = False, **arguments: Any) -> Any:
        """Call a collection's method. A missing collection is created, or gives `None`."""

        def work() -> Any:
            try:
                return getattr(self._collection(name, create), method)(**arguments)
            except NotFoundError:
                return work() if self._collections.pop(name, None) else None

        return self._guard(work, bulk="where" in arguments or len(arguments.get("ids", ())) > 99)

    def drop(self, unwanted: Callable[[str], bool]) -> None:
        """Delete those of this store's collections whose name is `unwanted`."""

        def work() -> None:
            for collection in self._connected().list_collections():
                name = collection.name.removeprefix(f"{self.prefix}.")
                if name != collection.name and unwanted(name):
                    self._collections.pop(name, None)
                    self._connected().delete_collection(collection.name)

        self._guard(work, bulk=True)

    def release(self) -> None:
        self.drop(lambda name: True)

    def _guard(self, work: Callable[[], T], *, bulk: bool) -> T:
        try:
            return work()
        except Exception as error:
            raise StoreError(f"The lesson store {self.label} failed. {describe(error)}") from error

    def _connect(self) -> ClientAPI:
        with _opening:
            return chromadb.EphemeralClient(Settings(anonymized_telemetry=False))

    def _connected(self) -> ClientAPI:
        self._client = self._client or self._connect()
        return self._client

    def _collection(self, name: str, create: bool) -> Any:
        if name not in self._collections:
            client = self._connected()
            find = client.get_or_create_collection if create else client.get_collection
            self._collections[name] = find(f"{self.prefix}.{name}", embedding_function=None)
        return self._collections[name]


class Folder(Connection):
    """Shared by all of this process's stores on the folder, and closed to other processes."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), "reflexion")
        self.path, self.users = path, 0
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

    def release(self) -> None:
        with _opening:
            self.users -= 1
            if not self.users:
                self.shut()

    def shut(self) -> None:
        if self._client:
            self._client.close()  # type: ignore[attr-defined]
        self.lock.release()
        if _folders.get(self.path) is self:
            del _folders[self.path]

    def _connect(self) -> ClientAPI:
        with _opening:
            return chromadb.PersistentClient(self.path, Settings(anonymized_telemetry=False))


class Server(Connection):
    """Every call has a deadline, and the first one that gets through connects."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        try:
            parts = urlsplit(url)
            self._port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            usable = parts.scheme.startswith("http") and parts.hostname and not parts.username
        except (ValueError, KeyError):
            usable = False
        if not usable:
            raise InputError("A Chroma server's URL is http(s)://HOST:PORT, without credentials.")
        super().__init__(url, "reflexion")
        self.writer = uuid.uuid4().hex[:12]
        self._headers, self._resting_until = dict(headers), 0.0

    def release(self) -> None:
        if self._client:
            with suppress(Exception):
                self._client.close()  # type: ignore[attr-defined]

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

    def _connect(self) -> ClientAPI:
        return chromadb.HttpClient(
            self.label,
            port=self._port,
            ssl=self.label.startswith("https"),
            headers=dict(self._headers),
            settings=Settings(anonymized_telemetry=False),
        )


def connect(location: Location, headers: Mapping[str, str]) -> Connection:
    if location is None:
        return Connection()
    if not isinstance(location, str | PathLike) or not fspath(location):
        raise InputError(f"The memory is {location!r}. Use a folder, a server's URL or None.")
    if "://" in fspath(location):
        return Server(fspath(location).rstrip("/"), headers)
    path = Path(location).expanduser().resolve()
    with _opening:
        if path in _folders and not Path(_folders[path].lock.lock_file).exists():
            _folders[path].shut()  # the folder was deleted while open, as notebooks do
        folder = _folders[path] = _folders.get(path) or Folder(path)
        folder.users += 1
        return folder
