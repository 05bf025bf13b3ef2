"""A SQLite database that a model's queries can read, and nothing more."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from langgraph_reflexion.core.documents import read_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

Row = tuple[Any, ...]

MOST_ROWS = 100_000
MOST_BYTES = 32 << 20  # in one result, and so in one value
SECONDS, SCRIPT_SECONDS = 5, 60
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_TABLES = """SELECT name FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY name"""
_TABLES_WITH = f"""SELECT t.name, c.name FROM ({_TABLES}) t, pragma_table_info(t.name) c
    WHERE c.name = ? COLLATE NOCASE"""


class QueryError(Exception):
    """The database's complaint."""


class Database:
    """From a SQLite file, or from a script that builds one in memory."""

    def __init__(
        self, path: str | PathLike[str], timeout: float = SECONDS, encoding: str | None = None
    ) -> None:
        if not isinstance(path, str | PathLike) or re.match(r"[\w+]{2,}:/", str(path)):
            raise InputError(
                "The database must be a SQLite file or a SQL script, given by its path."
            )
        if type(timeout) not in (int, float) or not timeout > 0:
            raise InputError(f"timeout is {timeout!r}. Use seconds above 0.")
        self._path, self._timeout = Path(path).expanduser(), timeout
        self._image = None if self._is_sqlite() else _built(self._path, encoding)
        try:
            with self._connection() as connection:
                names = [name for (name,) in connection.execute(_TABLES)]
                self.schema = "\n".join(_described(connection, name) for name in names)
        except sqlite3.Error as error:
            raise InputError(f"Cannot read the database {path}: {error}.") from None
        if not names:
            raise InputError(f"The database {path} has no tables.")

    def rows(self, query: str) -> list[Row]:
        """Raises `QueryError` unless it is one statement that only reads, in time."""
        refused, rows, size = [], [], 0

        def authorize(action: int, table: str | None, *_: str | None) -> int:
            # A function such as json_each asks to update the schema, and then does not.
            if action in _READING or (action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"):
                return sqlite3.SQLITE_OK
            refused.append(action)
            return sqlite3.SQLITE_DENY

        try:
            with self._connection() as connection:
                connection.set_authorizer(authorize)
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MOST_BYTES)
                _limit_time(connection, self._timeout)
                cursor = connection.execute(query)
                for row in cursor:
                    rows.append(row)
                    size += sum(len(x) if isinstance(x, str | bytes) else 8 for x in row)
                    if len(rows) > MOST_ROWS or size > MOST_BYTES:
                        raise QueryError(f"The result is over {MOST_ROWS:,} rows or 32 MB.")
        except (sqlite3.Error, ValueError) as error:
            if str(error) == "interrupted":
                raise QueryError(f"The query took over {self._timeout:g} seconds.") from None
            raise QueryError(_ONLY_SELECT if refused else clip(str(error), 300)) from None
        if cursor.description is None:
            raise QueryError(_ONLY_SELECT)
        return rows

    def spellings(self, column: str, value: str) -> list[str]:
        """How the columns of that name hold the value, in any case. Empty if that takes long."""
        found = []
        with suppress(sqlite3.Error, ValueError), self._connection() as connection:
            _limit_time(connection, self._timeout)
            for table, own in connection.execute(_TABLES_WITH, [column]).fetchall():
                name = _quoted(own)
                query = (
                    f"SELECT DISTINCT {name} FROM {_quoted(table)} WHERE {name} = ? COLLATE NOCASE"
                )
                found += [x for (x,) in connection.execute(query, [value]) if isinstance(x, str)]
            return found
        return []

    def _is_sqlite(self) -> bool:
        try:
            with self._path.open("rb") as file:
                return file.read(16) == b"SQLite format 3\0"
        except OSError as error:
            raise InputError(f"Cannot read the database {self._path}: {error.strerror}.") from None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        source = ":memory:" if self._image else f"{self._path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(source, uri=True, isolation_level=None)) as connection:
            if self._image:
                connection.deserialize(self._image)
            connection.text_factory = lambda raw: raw.decode(errors="surrogateescape")
            connection.execute("PRAGMA query_only = ON")
            yield connection


_ONLY_SELECT = "The database is read-only. Write one SELECT."


def _built(script: Path, encoding: str | None) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # so that it can write no file
        _limit_time(connection, SCRIPT_SECONDS)
        try:
            connection.executescript(read_text(script, encoding))
            if not connection.execute(_TABLES).fetchone():
                raise InputError(f"The database {script} has no tables.")
            connection.commit()
            return connection.serialize()
        except sqlite3.Error as error:
            raise InputError(
                f"{script} is neither a SQLite file nor a script that SQLite can run: "
                f"{clip(str(error), 200)}."
            ) from None


def _limit_time(connection: sqlite3.Connection, seconds: float) -> None:
    end = time.monotonic() + seconds
    connection.set_progress_handler(lambda: time.monotonic() > end, 100)


def _described(connection: sqlite3.Connection, table: str) -> str:
    """Such as `sale(id integer, buyer integer references person)`."""
    keys = 'SELECT "from", "table" FROM pragma_foreign_key_list(?)'
    links = {own: f"references {_name(other)}" for own, other in connection.execute(keys, [table])}
    columns = connection.execute("SELECT name, type FROM pragma_table_info(?)", [table])
    parts = ([_name(name), kind.lower(), links.get(name, "")] for name, kind in columns)
    return f"{_name(table)}({', '.join(' '.join(filter(None, part)) for part in parts)})"


def _name(name: str) -> str:
    return name if name.isidentifier() else _quoted(name)


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
