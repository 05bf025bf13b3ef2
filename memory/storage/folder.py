"""A store in a folder: its files, and how it is created or upgraded."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.core.forking import delaying_forks
from langgraph_reflexion.memory.storage.chroma import old_folder
from langgraph_reflexion.memory.storage.chroma.folder import IndexFolder
from langgraph_reflexion.memory.storage.chroma.index import ChromaIndex
from langgraph_reflexion.memory.storage.header import FORMAT, HEADER, Header
from langgraph_reflexion.memory.storage.migration import fill
from langgraph_reflexion.memory.storage.notices import notices
from langgraph_reflexion.memory.storage.protocols import Index
from langgraph_reflexion.memory.storage.similarity import Embedder
from langgraph_reflexion.memory.storage.sql.sqlite import SqliteLedger

REVIEWER_TOKEN = "reviewer-token"
_OWN_FILES = (".gitignore", "ledger.sqlite3*", "index/", "locks/", REVIEWER_TOKEN)


class Folder:
    is_remote, lasting = False, True

    def __init__(self, path: Path) -> None:
        self.path, self._file, self._locks = path, path / "ledger.sqlite3", path / "locks"
        self.ledger = SqliteLedger(self._file, durable=self.lasting)

    def prepare(self, embedder: Embedder, *, reembedding: bool) -> bool:
        if self._file.exists() and not self._checked_header().upgrading:
            self._ignore_in_git()
            return False
        try:
            self._make_private()
            with delaying_forks(), FileLock(self._locks / "setup"), self._earlier_releases_lock():
                if not self._file.exists():
                    self._create(embedder, reembedding)
                self._ignore_in_git()
                if (header := self._checked_header()).upgrading:
                    old_folder.retire(self.path, header)
                    with self.ledger.writing(HEADER) as write:
                        write.commit(replace(header, upgrading=False).rows)
                return header.upgrading
        except (OSError, sqlite3.Error) as error:
            why = getattr(error, "strerror", None) or error
            raise StoreError(f"Cannot use {self.path} as a folder: {why}.") from error

    def open_index(self, header: Header) -> Index:
        return ChromaIndex(self._index(), self.ledger, header, lasting=self.lasting)

    def close(self) -> None:
        self.ledger.close()

    def _make_private(self) -> None:
        """A folder that holds other files keeps its mode, and only the ledger is private."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not any(self.path.iterdir()):
            with suppress(PermissionError):  # a container's volume may belong to another account
                self.path.chmod(0o700)

    def _ignore_in_git(self) -> None:
        """Only the store's own files, since the folder may hold others."""
        with suppress(OSError), (self.path / ".gitignore").open("x") as file:  # if it has none
            file.writelines(f"/{name}\n" for name in _OWN_FILES)

    def _index(self) -> IndexFolder:
        return IndexFolder(self.path / "index", self._locks)

    def _checked_header(self) -> Header:
        self.ledger.check()
        if not (row := self.ledger.read([HEADER]).get(HEADER)):
            raise self.ledger.damaged("it has no header")
        return Header.of(row)

    def _create(self, embedder: Embedder, reembedding: bool) -> None:
        """The ledger appears whole or not at all, so one that lacks anything is damaged."""
        if any((self.path / "index").glob("chroma-*")):
            raise self._missing()
        with replacing(self._file) as partial:
            partial.with_name(f"{partial.name}-journal").unlink(missing_ok=True)
            partial.touch(0o600)
            with closing(SqliteLedger(partial, durable=self.lasting)) as ledger:
                ledger.create_tables()
                header = self._upgrade(ledger, embedder, reembedding)
                with ledger.writing(HEADER) as write:
                    write.commit((header or Header(embeddings=embedder.name)).rows)
            self._index().discard()

    def _missing(self) -> StoreError:
        return StoreError(
            f"The ledger {self._file} is missing. Restore it from a backup, or delete the folder "
            "to start afresh."
        )

    def _earlier_releases_lock(self) -> AbstractContextManager[object]:
        if not old_folder.has_chroma(self.path):
            return nullcontext()
        try:
            return FileLock(self.path / "reflexion.lock").acquire(timeout=0)
        except Timeout:
            raise StoreError(
                f"An earlier release has {self.path} open. Stop it, so that the folder can be "
                "upgraded."
            ) from None

    def _upgrade(
        self, ledger: SqliteLedger, embedder: Embedder, reembedding: bool
    ) -> Header | None:
        """Copy a store of format 1 or 2 into the ledger, if there is one, and give its header."""
        if not old_folder.has_chroma(self.path):
            return None
        header, spaces = old_folder.read_store(self.path)
        if not header:
            return None
        header.check_format(str(self.path))
        if header.moved:
            raise self._missing()
        if not reembedding:
            header.check_embeddings(str(self.path), embedder.name)
        notices.info("Upgrading %s to format %d.", self.path, FORMAT)
        known = {} if reembedding else old_folder.read_vectors(self.path, header.generation)
        for space, records in spaces.items():
            fill(ledger, space, records, known, embedder, header.generation)
        return replace(header, format=FORMAT, embeddings=embedder.name, upgrading=True)


class TemporaryFolder(Folder):
    """It goes with the store."""

    lasting = False

    def __init__(self) -> None:
        super().__init__(Path(tempfile.mkdtemp(prefix="reflexion-")))
        self._maker = os.getpid()

    def close(self) -> None:
        super().close()
        if os.getpid() == self._maker:  # a forked worker leaves it to the others
            shutil.rmtree(self.path, ignore_errors=True)
