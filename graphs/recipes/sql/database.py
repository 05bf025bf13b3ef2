"""Read-only access to a SQLite database, with limits, and its schema for the prompt."""

import re
import sqlite3
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from langgraph_reflexion.core.documents import read_text
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import sqlite_uri
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.graphs.recipes.sql.syntax import (
    as_name,
    is_select,
    quoted,
    texts,
    with_backticks,
)

Row = tuple[Any, ...]

MOST_ROWS = 100_000
MOST_BYTES = 32 << 20  # for a whole result, and for a single value
SECONDS, SCRIPT_SECONDS = 5, 60
_ONLY_SELECT = "The database is read-only. Write one SELECT."
_PRAGMAS_OF_THE_PROCESS = ("hard_heap_limit", "soft_heap_limit", "temp_store_directory")
_TABLES = """SELECT name FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY name"""
_NAMED_BY_VIRTUAL = "SELECT 1 FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%' AND instr(sql, ?)"
# 1 marks a virtual table's hidden columns, and 2 and 3 generated ones.
_COLUMNS = "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden != 1"
_LINKS = 'SELECT "from", "table" FROM pragma_foreign_key_list(?)'
_FAULTS_OF_ONE_TABLE = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT)


class QueryError(Exception):
    """A query failed. The message is the feedback for a retry."""


class Column(NamedTuple):
    name: str
    type: str
    references: str | None

    def __str__(self) -> str:
        link = self.references and f"references {as_name(self.references)}"
        return " ".join(filter(None, [as_name(self.name), self.type.lower(), link]))


class Database:
    """A SQLite file, or a database that a SQL script builds in memory."""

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
        self._image = None if self._is_sqlite() else _run_script(self._path, encoding)
        try:
            with self._connection() as connection:
                self._tables = _readable_tables(connection)
        except sqlite3.Error as error:
            raise InputError(f"Cannot read the database {path}: {error}.") from None
        if not self._tables:
            raise InputError(f"The database {path} has no tables.")
        # Lines such as `sale(id integer, buyer integer references person)`.
        self.schema = "\n".join(
            f"{as_name(name)}({', '.join(map(str, columns))})"
            for name, columns in self._tables.items()
        )

    def rows(self, query: str) -> list[Row]:
        """Run one read-only statement. Raise `QueryError` if it fails or passes a limit."""
        return list(self.stream(query))

    def stream(self, query: str) -> Generator[Row, None, None]:
        """Like `rows`, but yield the rows as they are read."""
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
        """Return the double-quoted names that are no column, which SQLite reads as text."""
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
        """Return the stored values that equal `value` but for case, or none after a timeout."""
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
    """Round a row's floats, since a sum's last digits depend on the order of adding."""
    return tuple(float(f"{x:.12g}") if isinstance(x, float) else x for x in row)


def _run_script(script: Path, encoding: str | None) -> bytes:
    """Run a script in memory, and return the serialized database."""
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
    """Deny one unsafe function. `query_only` stops writes, as virtual tables prepare some."""
    takes_a_pointer = action == sqlite3.SQLITE_FUNCTION and name == "fts3_tokenizer"
    return sqlite3.SQLITE_DENY if takes_a_pointer else sqlite3.SQLITE_OK


def _authorize_script(action: int, name: str | None, *rest: str | None) -> int:
    """Keep a script from other files. A plain `VACUUM` attaches a nameless one, which is safe."""
    if action == sqlite3.SQLITE_ATTACH and name not in ("", ":memory:"):
        return sqlite3.SQLITE_DENY
    if action == sqlite3.SQLITE_PRAGMA and str(name).lower() in _PRAGMAS_OF_THE_PROCESS:
        return sqlite3.SQLITE_IGNORE
    return _authorize_query(action, name, *rest)


def _limit_time(connection: sqlite3.Connection, seconds: float) -> None:
    end = time.monotonic() + seconds
    connection.set_progress_handler(lambda: time.monotonic() > end, 100)


def _readable_tables(connection: sqlite3.Connection) -> dict[str, list[Column]]:
    """Return each table's columns, skipping tables that cannot be read. Raise if none can."""
    tables, faults, shadows = {}, [], _shadow_tables(connection)
    for (table,) in connection.execute(_TABLES).fetchall():
        try:
            if table not in shadows:
                tables[table] = _columns(connection, table)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in _FAULTS_OF_ONE_TABLE:  # such as a lock
                raise
            faults.append(error)
    if faults and not tables:
        raise faults[0]
    return tables


def _shadow_tables(connection: sqlite3.Connection) -> set[str]:
    """Return the inner tables of virtual ones. A table named in `content=` is not one."""
    names = [row[1] for row in connection.execute("PRAGMA table_list") if row[2] == "shadow"]
    return {x for x in names if not connection.execute(_NAMED_BY_VIRTUAL, [x]).fetchall()}


def _columns(connection: sqlite3.Connection, table: str) -> list[Column]:
    links, columns, faults = dict(connection.execute(_LINKS, [table])), [], []
    for name, kind in connection.execute(_COLUMNS, [table]).fetchall():
        try:  # a generated column may call a function that only its own program has
            connection.execute(f"EXPLAIN SELECT {quoted(name)} FROM {quoted(table)}").close()
            columns.append(Column(name, kind, links.get(name)))
        except sqlite3.OperationalError as error:
            faults.append(error)
    if faults and not columns:
        raise faults[0]
    return columns
