"""Run SQL on the ledger, which is a SQLite file or a Postgres database.

Statements are written once for both, with `?` for each parameter. Driver errors become
`StoreError`s.
"""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock
from sqlalchemy import exc
from sqlalchemy.pool import QueuePool

from langgraph_reflexion.core.errors import StoreError, describe
from langgraph_reflexion.core.files import sqlite_uri
from langgraph_reflexion.core.forking import after_fork, delaying_forks

WAIT_SECONDS = 30.0  # for another process's write to a file

# A text column cannot hold a NUL or half a surrogate pair, so they are stored as U+FDD0, which
# Unicode reserves for such use, and four hexadecimal digits.
_ESCAPE = "\ufdd0"
_UNSTORABLE = re.compile("[\0\ud800-\udfff\ufdd0]")
_ESCAPED = re.compile("\ufdd0([0-9a-f]{4})")


class Sql(Protocol):
    """A ledger, where each statement stands alone, or a transaction on it."""

    label: str

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[list[Any]]: ...

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None: ...


class Session:
    """One connection to a ledger."""

    def __init__(self, ledger: "Ledger", connection: Any) -> None:
        self.label, self._ledger, self._connection = ledger.label, ledger, connection

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[list[Any]]:
        try:
            cursor = self._connection.execute(self._ledger.dialect(statement), _stored(parameters))
            return list(map(_loaded, cursor.fetchall())) if cursor.description else []
        except self._ledger.driver_error as error:
            raise self._ledger.failure(error) from error

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        statement, values = self._ledger.dialect(statement), list(map(_stored, rows))
        try:
            if len(values) > 1:
                self._connection.cursor().executemany(statement, values)
            elif values:  # Postgres's driver takes longer to set up a batch than to run one row
                self._connection.execute(statement, values[0])
        except self._ledger.driver_error as error:
            raise self._ledger.failure(error) from error


class Ledger(ABC):
    """A pool of connections to the database."""

    driver_error: type[Exception]
    has_one_writer: bool
    begin_reading: str

    def __init__(self, label: str, *, kept: int, extra: int, wait: float) -> None:
        """A call waits for `wait` seconds once `kept` and `extra` connections are all in use."""
        self.label = label
        self._pool = QueuePool(
            self._connect, kept, extra, wait, use_lifo=True, reset_on_return=None
        )
        self._inherited: list[QueuePool] = []
        after_fork(self, Ledger._leave_connections_to_parent)

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[list[Any]]:
        with self._session() as session:
            return session.run(statement, parameters)

    def run_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        raise StoreError("The ledger can only be changed inside a transaction.")

    @contextmanager
    def transaction(self, space: str) -> Iterator[Session]:
        """Be the only writer of a namespace. The block is committed unless it raises."""
        with self._session() as session:
            self._begin(session, space)
            yield session
            session.run("COMMIT")

    @contextmanager
    def at_one_moment(self) -> Iterator[Session]:
        """Read without seeing any write that is committed meanwhile."""
        with self._session() as session:
            session.run(self.begin_reading)
            yield session
            session.run("COMMIT")

    def close(self) -> None:
        self._pool.dispose()

    def dialect(self, statement: str) -> str:
        return statement

    def failure(self, error: Exception) -> StoreError:
        return StoreError(f"The lesson store {self.label} failed. {describe(error)}")

    @abstractmethod
    def has_table(self, name: str, sql: Sql) -> bool: ...

    @abstractmethod
    def lock_table(self, name: str, session: Session) -> None:
        """Wait for every other transaction that has used the table."""

    @abstractmethod
    def index_lock(self) -> AbstractContextManager[object]:
        """Be the only writer of the index on a Chroma server."""

    @abstractmethod
    def compact(self) -> None:
        """Remove the traces of deleted rows from the database's files."""

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _begin(self, session: Session, space: str) -> None: ...

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        with delaying_forks():
            try:
                pooled = self._pool.connect()
            except (self.driver_error, exc.TimeoutError) as error:
                raise self.failure(error) from error
            try:
                yield pooled.dbapi_connection
            except BaseException:
                pooled.invalidate()  # closing it rolls back, whatever state it is in
                raise
            pooled.close()

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with self._connection() as connection:
            yield Session(self, connection)

    def _leave_connections_to_parent(self) -> None:
        """They stay referenced, since closing one would end the parent's session too."""
        self._inherited.append(self._pool)
        self._pool = self._pool.recreate()


class SqliteLedger(Ledger):
    """The ledger in a file, which must exist.

    It uses a rollback journal. A write-ahead log would keep erased text for as long as any process
    reads, and its locks are held even when idle, which a fork or a backup can break.

    Args:
        durable: Whether a commit survives a loss of power. It always survives a kill.
    """

    driver_error, has_one_writer, begin_reading = sqlite3.Error, True, "BEGIN"

    def __init__(self, file: Path, *, durable: bool = True) -> None:
        super().__init__(str(file), kept=4, extra=0, wait=2 * WAIT_SECONDS)
        self.file, self._durable = file, durable

    def check(self) -> None:
        """Raise if the file is damaged. Call it before any write, so that the file stays as is."""
        ((verdict,),) = self.run("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise self.damaged(" ".join(str(verdict).split()))

    def damaged(self, how: object) -> StoreError:
        return StoreError(
            f"The ledger {self.label} is damaged: {how}. It was left as it is. Restore it from a "
            "backup, or load an export into a new folder."
        )

    def failure(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        return self.damaged(error) if damaged else super().failure(error)

    def has_table(self, name: str, sql: Sql) -> bool:
        return bool(sql.run("SELECT 1 FROM sqlite_master WHERE name = ?", [name]))

    def lock_table(self, name: str, session: Session) -> None:
        """A transaction has locked the whole file already."""

    @contextmanager
    def index_lock(self) -> Iterator[None]:
        try:
            with delaying_forks(), FileLock(f"{self.file}.index-lock", WAIT_SECONDS):
                yield
        except OSError as error:
            raise self.failure(error) from error

    def compact(self) -> None:
        self.run("VACUUM")  # deleted rows are overwritten, but one that once moved left a copy

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            sqlite_uri(self.file, "rw"),
            WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            connection.executescript(
                "PRAGMA journal_mode = TRUNCATE;"  # cheaper than a new file for each commit
                f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'};"
                "PRAGMA foreign_keys = ON;"
                "PRAGMA secure_delete = ON;"
                "PRAGMA cache_spill = OFF;"  # or a large write would shut readers out until it ends
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _begin(self, session: Session, space: str) -> None:
        session.run("BEGIN IMMEDIATE")


def _stored(values: Sequence[Any]) -> list[Any]:
    return [
        _UNSTORABLE.sub(_escape, x) if type(x) is str and not x.isprintable() else x for x in values
    ]


def _loaded(row: Sequence[Any]) -> list[Any]:
    return [_ESCAPED.sub(_unescape, x) if type(x) is str and _ESCAPE in x else x for x in row]


def _escape(found: re.Match[str]) -> str:
    return f"{_ESCAPE}{ord(found[0]):04x}"


def _unescape(found: re.Match[str]) -> str:
    return chr(int(found[1], 16))
