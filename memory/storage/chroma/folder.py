"""A folder's index. One process owns it, and any process may delete it.

Chroma rewrites its files in place, so a kill can tear them. The owner therefore seals them with
their checksums as it closes. Files that have no seal, or do not match it, are never opened.
"""

import hashlib
import json
import os
import shutil
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import chromadb
import numpy as np
from chromadb.api import ClientAPI
from filelock import FileLock, Timeout

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.forking import after_fork, before_fork, delaying_forks
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.chroma.connection import FLUSH_EVERY, Connection, settings

DATABASE = "chroma.sqlite3"

_opening = threading.RLock()  # Chroma fails when two threads construct clients
_inherited = False

WAIT_SECONDS = 30.0
# Each rebuild has a directory of its own, since Chroma shares a client among all users of a path.
_COPIES = "chroma-*"


def can_open() -> bool:
    """False in the child of a process that had opened any of Chroma's files.

    Chroma's pool of threads does not survive a fork, and a write would wait for it for ever.
    """
    return not _inherited


def _note_fork() -> None:
    global _inherited
    _inherited = "chromadb_rust_bindings" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class Files(Connection):
    """Chroma's own files in a directory, for one thread of one process at a time."""

    def __init__(self, path: Path) -> None:
        if not can_open():
            raise StoreError(
                f"Chroma cannot open {path} in a process that was forked after it had begun. Open "
                "the store once before the fork."
            )
        super().__init__(str(path))
        self.path = path
        self._opened: Any = None

    def call(
        self, name: str, method: str, *, create: dict[str, int] | None = None, **arguments: Any
    ) -> Any:
        if not (create or self._opened or (self.path / DATABASE).exists()):
            return None
        if create and name not in self._collections and not super().call(name, "count"):
            self._overwrite_raw_memory(name, len(arguments["embeddings"][0]), create)
        return super().call(name, method, create=create, **arguments)

    def close(self) -> None:
        super().close()
        if self._opened:
            self._opened.close()
            self._opened = None

    def _client(self) -> ClientAPI:
        with _opening:
            self._opened = self._opened or chromadb.PersistentClient(self.path, settings())
        return self._opened  # type: ignore[no-any-return]

    def _overwrite_raw_memory(self, name: str, width: int, create: dict[str, int]) -> None:
        """Flush a new collection, whose files hold raw memory until then, which may be any text.

        See https://github.com/chroma-core/chroma/issues/7688. One filler row stays, since an empty
        collection is made anew when opened.
        """
        ids = [f"filler-{number}" for number in range(FLUSH_EVERY + 1)]
        vectors = np.random.default_rng(0).standard_normal((len(ids), width), np.float32)
        super().call(name, "upsert", create=create, ids=ids, embeddings=vectors)
        super().call(name, "delete", ids=ids[1:])


class IndexFolder:
    """The home of an index in a folder."""

    def __init__(self, path: Path, locks: Path) -> None:
        self.label, self._path, self._seal = str(path), path, path / "seal.json"
        self._locks = locks
        self._reset()
        before_fork(self, IndexFolder.close)  # a child can neither use a client nor close it
        after_fork(self, IndexFolder._reset)

    def _reset(self) -> None:
        self._threads = threading.RLock()
        self._files = FileLock(self._locks / "files", WAIT_SECONDS, thread_local=False)
        self._owned: tuple[FileLock, Files] | None = None

    @contextmanager
    def reading(self) -> Iterator[Connection | None]:
        """Yield the connection, or `None` if another process owns the index."""
        with delaying_forks(), self._threads:
            if not self._owned and not self._claim():
                yield None
                return
            with self._in_use():
                if self._owned and not self._owned[1].path.exists():  # another process erased it
                    self._release()
                    self._claim()
                yield self._owned[1] if self._owned else None

    writing = reading

    def discard(self) -> bool:
        with delaying_forks(), self._threads, self._in_use():
            self._release()
            self._empty()
        return True

    def close(self) -> None:
        with delaying_forks(), self._threads:
            if self._owned:
                with suppress(StoreError), self._in_use():
                    self._owned[1].close()
                    if self._owned[1].path.exists():
                        self._write_seal()
                self._release()

    def _claim(self) -> bool:
        # The folder may have been deleted while open, as notebooks do.
        if not (can_open() and self._locks.exists()):
            return False
        lock = FileLock(self._locks / "owner", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except (Timeout, OSError):  # as in a folder that cannot be written
            return False
        try:
            with self._in_use():
                self._owned = lock, Files(self._unsealed())
        finally:
            if not self._owned:
                lock.release()
        return True

    def _release(self) -> None:
        if self._owned:
            (lock, files), self._owned = self._owned, None
            files.close()
            lock.release()

    def _unsealed(self) -> Path:
        """The directory to use. From now until it is closed, it does not count as sound."""
        if not self._seal.exists() or self._seal.read_bytes() != self._checksums():
            notices.warning(
                "The index %s is missing, damaged or was not closed. It is rebuilt from the "
                "ledger, and no lesson is lost.",
                self._path,
            )
            self._empty()
        self._seal.unlink()
        copy = next(self._path.glob(_COPIES), self._path / f"chroma-{uuid.uuid4().hex[:12]}")
        copy.mkdir(exist_ok=True)
        return copy

    def _empty(self) -> None:
        for copy in self._path.glob(_COPIES):
            shutil.rmtree(copy)
        self._path.mkdir(exist_ok=True)
        self._write_seal()

    def _write_seal(self) -> None:
        self._seal.write_bytes(self._checksums())

    def _checksums(self) -> bytes:
        sums = {}
        for file in filter(Path.is_file, sorted(self._path.glob(f"{_COPIES}/**/*"))):
            with file.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()
            sums[file.relative_to(self._path).as_posix()] = digest
        return json.dumps(sums).encode()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Hold the lock that keeps other processes from deleting the files."""
        try:
            with self._files.acquire(poll_interval=0.005):
                yield
        except OSError as error:
            raise StoreError(f"Cannot use {self._path}: {error.strerror or error}.") from error
