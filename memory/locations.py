"""Where a store lives: a folder, or a Chroma server with a ledger. Each creates or upgrades it."""

import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

from filelock import FileLock
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from langgraph_reflexion.core.errors import InputError, StoreError, require_extra
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.core.forking import delaying_forks
from langgraph_reflexion.memory.migrations import folder as old_folder
from langgraph_reflexion.memory.migrations.chroma import read_header
from langgraph_reflexion.memory.migrations.ledger import upgrade_ledger
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.chroma.connection import IndexServer, Server
from langgraph_reflexion.memory.storage.chroma.folder import IndexFolder
from langgraph_reflexion.memory.storage.chroma.index import ChromaIndex
from langgraph_reflexion.memory.storage.database import Backend
from langgraph_reflexion.memory.storage.ledger import Ledger, Sql, SqliteLedger
from langgraph_reflexion.memory.storage.schema import Header, create_tables
from langgraph_reflexion.memory.storage.similarity import Embedder

Location = str | PathLike[str] | None

REVIEWER_TOKEN = "reviewer-token"
_OWN_FILES = (".gitignore", "ledger.sqlite3*", "index/", "locks/", REVIEWER_TOKEN)
_POSTGRES = ("postgresql", "postgres", "postgresql+psycopg")
_ADDRESS = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}(/.*)?|https?:/.*")


def connect(
    location: Location,
    ledger: str | None = None,
    token: str | None = None,
    headers: Mapping[str, str] | None = None,
    tenant: str | None = None,
    database: str | None = None,
) -> Backend:
    if not isinstance(location, str | PathLike | None) or location == "":
        raise InputError(f"The memory is {location!r}. Use a folder, a server's URL or None.")
    if location and is_server(fspath(location)):
        token = token or os.environ.get("REFLEXION_CHROMA_TOKEN")
        # A proxy expects the first header, and Chroma Cloud the second.
        signed = {"Authorization": f"Bearer {token}", "X-Chroma-Token": token} if token else {}
        server = Server(
            fspath(location).rstrip("/"),
            {**signed, **(headers or {})},
            tenant or os.environ.get("REFLEXION_CHROMA_TENANT"),
            database or os.environ.get("REFLEXION_CHROMA_DATABASE"),
        )
        ledger = os.environ.get("REFLEXION_LEDGER") if ledger is None else ledger
        if not ledger:
            raise InputError(
                f"A Chroma server is only the index, so {server.label} needs a ledger. Give "
                "sqlite:///FILE or a Postgres URL as ledger=, --ledger or REFLEXION_LEDGER. If the "
                "server holds lessons from an earlier release, then run `reflexion lessons move`."
            )
        return ServerAndLedger(server, ledger)
    if tenant or database:
        raise InputError("A tenant and a database belong to a server. Give its URL as the memory.")
    if ledger:
        raise InputError(
            "A ledger goes beside a Chroma server, and a folder has its own. Give the server's URL "
            "as the memory."
        )
    if location is None:
        try:
            return TemporaryFolder()
        except OSError as error:
            raise StoreError(f"Cannot make a temporary folder: {error.strerror}.") from error
    if os.environ.get("REFLEXION_LEDGER"):
        notices.warning("%s is a folder with its own ledger: REFLEXION_LEDGER is unused.", location)
    return Folder(Path(location).expanduser().resolve())


def is_server(location: str) -> bool:
    """Whether it is a URL. An address with no scheme is refused, or it would become a folder."""
    if "://" not in location and _ADDRESS.fullmatch(location) and not Path(location).is_dir():
        raise InputError(
            f"The memory {location!r} looks like a server. Give its URL as text, as in "
            f"http://{location.rpartition(':/')[2]}. A folder of that name starts with ./"
        )
    return "://" in location


class Folder:
    """A SQLite ledger and Chroma's files in one folder."""

    lasting = True

    def __init__(self, path: Path) -> None:
        self.path, self._file, self._locks = path, path / "ledger.sqlite3", path / "locks"
        self.ledger = SqliteLedger(self._file, durable=self.lasting)

    def prepare(self, embedder: Embedder, *, reembedding: bool) -> bool:
        upgraded = False
        if not self._file.exists() or self._checked_header().upgrading:
            try:
                upgraded = self._set_up(embedder, reembedding)
            except (OSError, sqlite3.Error) as error:
                why = getattr(error, "strerror", None) or error
                raise StoreError(f"Cannot use {self.path} as a folder: {why}.") from error
        # Only the store's own files, since the folder may hold others.
        with suppress(OSError), (self.path / ".gitignore").open("x") as file:  # if it has none
            file.writelines(f"/{name}\n" for name in _OWN_FILES)
        return upgrade_ledger(self.ledger, embedder, reembedding=reembedding) or upgraded

    def open_index(self, header: Header) -> ChromaIndex:
        return ChromaIndex(self._index(), self.ledger, header, lasting=self.lasting)

    def close(self) -> None:
        self.ledger.close()

    def _set_up(self, embedder: Embedder, reembedding: bool) -> bool:
        """Create the ledger, and remove an earlier format's files. Returns whether it had any."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not any(self.path.iterdir()):  # one that holds other files keeps its mode
            with suppress(PermissionError):  # a container's volume may belong to another account
                self.path.chmod(0o700)
        with (
            delaying_forks(),
            FileLock(self._locks / "setup"),
            old_folder.earlier_releases_lock(self.path),
        ):
            if not self._file.exists():
                self._create(embedder, reembedding)
            if (header := self._checked_header()).upgrading:
                old_folder.retire(self.path, header)
                with self.ledger.transaction("") as sql:
                    replace(header, upgrading=False).write(sql)
            return header.upgrading

    def _create(self, embedder: Embedder, reembedding: bool) -> None:
        """The ledger appears whole or not at all, so one that lacks anything is damaged."""
        if any((self.path / "index").glob("chroma-*")):
            raise self._missing()
        with replacing(self._file) as partial:
            (journal := partial.with_name(f"{partial.name}-journal")).unlink(missing_ok=True)
            partial.touch(0o600)
            new = SqliteLedger(partial, durable=self.lasting)
            with closing(new), new.transaction("") as sql:
                create_tables(sql)
                header = old_folder.copy_store(self.path, sql, embedder, reembedding=reembedding)
                if header and header.moved:
                    raise self._missing()
                (header or Header(embeddings=embedder.name)).write(sql)
            journal.unlink(missing_ok=True)
            self._index().discard()

    def _checked_header(self) -> Header:
        self.ledger.check()
        if not (header := _header_of(self.ledger, self.ledger)):
            raise self.ledger.damaged("it has no header")
        return header

    def _index(self) -> IndexFolder:
        return IndexFolder(self.path / "index", self._locks)

    def _missing(self) -> StoreError:
        return StoreError(
            f"The ledger {self._file} is missing. Restore it from a backup, or delete the folder "
            "to start afresh."
        )


class TemporaryFolder(Folder):
    """A folder that is deleted when the store closes."""

    lasting = False

    def __init__(self) -> None:
        super().__init__(Path(tempfile.mkdtemp(prefix="reflexion-")))
        self._maker = os.getpid()

    def close(self) -> None:
        super().close()
        if os.getpid() == self._maker:  # a forked worker leaves it to the others
            shutil.rmtree(self.path, ignore_errors=True)


class ServerAndLedger:
    """The index on a Chroma server, and the ledger in Postgres or in a SQLite file."""

    def __init__(self, server: Server, address: str) -> None:
        self.server, self.ledger = server, _ledger_at(address)

    def prepare(self, embedder: Embedder, *, reembedding: bool) -> bool:
        if _header_of(self.ledger, self.ledger):
            return upgrade_ledger(self.ledger, embedder, reembedding=reembedding)
        with self.ledger.transaction("") as sql:
            if not _header_of(self.ledger, sql):
                create_tables(sql)
                Header(embeddings=embedder.name).write(sql)
        with suppress(StoreError):  # the ledger works without its index
            if (own := read_header(self.server)) and not own.moved:
                notices.warning(
                    "The ledger %s is new, and %s holds a store of its own. To use that, run "
                    "`reflexion lessons move`.",
                    self.ledger.label,
                    self.server.label,
                )
        return False

    def open_index(self, header: Header) -> ChromaIndex:
        return ChromaIndex(IndexServer(self.server, self.ledger), self.ledger, header)

    def close(self) -> None:
        self.ledger.close()


def _ledger_at(address: str) -> Ledger:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):  # their messages may quote the password
        url = None
    if url and url.drivername in _POSTGRES:
        require_extra("postgres", "A Postgres ledger", "psycopg")
        from langgraph_reflexion.memory.storage.postgres import PostgresLedger

        return PostgresLedger(url)
    is_sqlite = url and url.drivername == "sqlite" and not (url.host or url.query)
    if url and is_sqlite and url.database and url.database != ":memory:":
        return _file_ledger(Path(url.database).expanduser().resolve())
    raise InputError(
        "A ledger's URL is postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or sqlite:///FILE."
    )


def _file_ledger(file: Path) -> SqliteLedger:
    try:
        if not file.exists():
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            file.touch(0o600)
    except OSError as error:
        raise StoreError(f"Cannot use {file} as a ledger: {error.strerror}.") from error
    (ledger := SqliteLedger(file)).check()
    return ledger


def _header_of(ledger: Ledger, sql: Sql) -> Header | None:
    return Header.read(sql) if ledger.has_table("reflexion_records", sql) else None
