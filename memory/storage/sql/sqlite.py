"""The ledger in a file.

It uses a rollback journal, and no write-ahead log. A log would keep erased text for as long as any
process reads, and its locks are held even when idle, which a fork or a backup can break.
"""

import sqlite3
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.files import sqlite_uri
from langgraph_reflexion.memory.storage.sql.ledger import SqlLedger, records

WAIT_SECONDS = 30.0  # for another process's write
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SqliteLedger(SqlLedger):
    """The file must exist. Without `durable`, it survives a kill but not a loss of power."""

    def __init__(self, file: Path, *, durable: bool = True) -> None:
        connect = partial(_connect, file, durable)
        engine = create_engine("sqlite://", creator=connect, poolclass=QueuePool)
        super().__init__(engine, str(file))

    def check(self) -> None:
        """Before anything is written, so that a damaged file stays as it is."""
        with self._connected() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
            if verdict != "ok":
                raise self.damaged(" ".join(str(verdict).split()))
            if not connection.dialect.has_table(connection, records.name):
                raise self.damaged("it has no tables")

    def damaged(self, how: object) -> StoreError:
        return StoreError(
            f"The ledger {self.label} is damaged: {how}. It was left as it is. Restore it from a "
            "backup, or load an export into a new folder."
        )

    def _begin(self, connection: Connection, space: str) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _compact(self) -> None:
        """Deleted rows are overwritten, but a row that was once moved may have left a copy."""
        with self._connected() as connection:
            connection.exec_driver_sql("VACUUM")

    def _explain(self, error: BaseException) -> str:
        damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
        return str(self.damaged(error)) if damaged else super()._explain(error)


def _connect(file: Path, durable: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(
        sqlite_uri(file, "rw"),
        WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )
    try:
        connection.executescript(
            f"PRAGMA synchronous = {'EXTRA' if durable else 'OFF'};"
            "PRAGMA secure_delete = ON;"
            "PRAGMA cache_spill = OFF;"  # or a large write would shut readers out until it ends
        )
    except sqlite3.Error:
        connection.close()
        raise
    return connection
