"""A SQLite database that a model's queries can read, and nothing more."""

import re
import sqlite3
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from langgraph_reflexion.core.documents import read_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import sqlite_uri
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.graphs.recipes.sql.schema import described, readable_tables
from langgraph_reflexion.graphs.recipes.sql.syntax import is_select, quoted, texts, with_backticks

Row = tuple[Any, ...]

MOST_ROWS = 100_000
MOST_BYTES = 32 << 20  # in one result, and so in one value
SECONDS, SCRIPT_SECONDS = 5, 60
_ONLY_SELECT = "The database is read-only. Write one SELECT."
_PRAGMAS_OF_THE_PROCESS = ("hard_heap_limit", "soft_heap_limit", "temp_store_directory")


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
                self._tables = readable_tables(connection)
        except sqlite3.Error as error:
            raise InputError(f"Cannot read the database {path}: {error}.") from None
        if not self._tables:
            raise InputError(f"The database {path} has no tables.")
        self.schema = described(self._tables)

    def rows(self, query: str) -> list[Row]:
        """Raises `QueryError` unless it is one statement that only reads, in time."""
        return list(self.stream(query))

    def stream(self, query: str) -> Generator[Row, None, None]:
        """The same rows, read only as far as they are wanted."""
        size, refused = 0, False

        def refuse(*_: object) -> int:
            nonlocal refused
            refused = True
            return sqlite3.SQLITE_DENY

        try:
            with self._reader() as connection:
                if not is_select(query):  # still compiled, so that a syntax error is named
                    connection.set_authorizer(refuse)
                cursor = connection.execute(query)
                if cursor.description is None:
                    raise QueryError(_ONLY_SELECT)
                for count, row in enumerate(cursor, 1):
                    size += sum(len(x) if isinstance(x, str | bytes) else 8 for x in row)
                    if count > MOST_ROWS or size > MOST_BYTES:
                        raise QueryError(f"The result is over {MOST_ROWS:,} rows or 32 MB.")
                    yield row
        except (sqlite3.Error, ValueError) as error:
            code = getattr(error, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_INTERRUPT:
                raise QueryError(f"The query took over {self._timeout:g} seconds.") from None
            refused |= code == sqlite3.SQLITE_READONLY
            raise QueryError(_ONLY_SELECT if refused else clip(str(error), 300)) from None

    def unknown_names(self, query: str) -> list[str]:
        """What a query that runs has in double quotes, though no column has that name."""
        unknown = []
        if names := texts(query, '"'):
            with self._reader() as connection:
                for name in names:
                    try:
                        connection.execute(f"EXPLAIN {with_backticks(query, name)}").close()
                    except sqlite3.Error as error:
                        if str(error).startswith("no such column"):
                            unknown.append(name)
        return unknown

    def spellings(self, column: str, value: str) -> list[str]:
        """How the columns of that name hold the value, in any case. Empty if that takes long."""
        queries = [
            f"SELECT DISTINCT {quoted(own.name)} FROM {quoted(table)} "
            f"WHERE {quoted(own.name)} = ? COLLATE NOCASE"
            for table, columns in self._tables.items()
            for own in columns
            if own.name.lower() == column.lower()
        ]
        with suppress(sqlite3.Error, ValueError), self._reader() as connection:
            found = [x for query in queries for (x,) in connection.execute(query, [value])]
            return [x for x in found if isinstance(x, str)]
        return []

    def _is_sqlite(self) -> bool:
        try:
            with self._path.open("rb") as file:
                return file.read(16) == b"SQLite format 3\0"
        except OSError as error:
            raise InputError(f"Cannot read the database {self._path}: {error.strerror}.") from None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        source = ":memory:" if self._image else sqlite_uri(self._path.resolve(), "ro")
        with closing(sqlite3.connect(source, uri=True, isolation_level=None)) as connection:
            if self._image:
                connection.deserialize(self._image)
            connection.text_factory = lambda raw: raw.decode(errors="surrogateescape")
            connection.execute("PRAGMA query_only = ON")
            yield connection

    @contextmanager
    def _reader(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as connection:
            connection.set_authorizer(_authorize_query)
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MOST_BYTES)
            _limit_time(connection, self._timeout)
            yield connection


def rounded(row: Row) -> Row:
    """Sums of floats differ in their last digits with the order of adding."""
    return tuple(float(f"{x:.12g}") if isinstance(x, float) else x for x in row)


def _built(script: Path, encoding: str | None) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.set_authorizer(_authorize_script)
        _limit_time(connection, SCRIPT_SECONDS)
        try:
            connection.executescript(read_text(script, encoding))
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                raise InputError(f"The database {script} has no tables.")
            connection.commit()
            return connection.serialize()
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_AUTH:
                raise InputError(
                    f"{script} needs an attached file. Remove its ATTACH or VACUUM INTO."
                ) from None
            raise InputError(
                f"{script} is neither a SQLite file nor a script that SQLite can run: "
                f"{clip(str(error), 200)}."
            ) from None


def _authorize_query(action: int, _: str | None, name: str | None, *__: str | None) -> int:
    """Writes are left to `query_only`, since a virtual table prepares some even to be read."""
    takes_a_pointer = action == sqlite3.SQLITE_FUNCTION and name == "fts3_tokenizer"
    return sqlite3.SQLITE_DENY if takes_a_pointer else sqlite3.SQLITE_OK


def _authorize_script(action: int, name: str | None, *rest: str | None) -> int:
    """A script reaches nothing outside its database. A plain `VACUUM` attaches a nameless one."""
    if action == sqlite3.SQLITE_ATTACH and name not in ("", ":memory:"):
        return sqlite3.SQLITE_DENY
    if action == sqlite3.SQLITE_PRAGMA and str(name).lower() in _PRAGMAS_OF_THE_PROCESS:
        return sqlite3.SQLITE_IGNORE
    return _authorize_query(action, name, *rest)


def _limit_time(connection: sqlite3.Connection, seconds: float) -> None:
    end = time.monotonic() + seconds
    connection.set_progress_handler(lambda: time.monotonic() > end, 100)
