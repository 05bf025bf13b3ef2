"""The ledger in Postgres, which many machines share. It needs the `postgres` extra."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.pq import Conninfo
from sqlalchemy import URL

from langgraph_reflexion.core.errors import InputError, StoreError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.threads import Chore, within
from langgraph_reflexion.memory.storage.ledger import Ledger, Session, Sql

T = TypeVar("T")

PATIENCE_SECONDS = 1.0  # after which a slow statement makes us check that the server lives
PING_SECONDS = 3.0
REST_SECONDS = 2.0  # once it is found frozen, calls fail at once for this long

_DEFAULTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "application_name": "reflexion"}


class PostgresLedger(Ledger):
    """A frozen server never answers and never hangs up, so a watchdog cuts its connections."""

    driver_error, has_one_writer = psycopg.Error, False
    begin_reading = "BEGIN ISOLATION LEVEL REPEATABLE READ"

    def __init__(self, url: URL) -> None:
        known = {option.keyword.decode() for option in Conninfo.get_defaults()}
        # Hosts hand out URLs with options for other clients. With one, libpq would never connect.
        if unknown := [name for name in url.query if name not in known]:
            raise InputError(
                f"The ledger's URL has {', '.join(map(repr, unknown))}, which Postgres does not "
                "take. Leave that out. A pooler needs no option, and a schema is "
                "options=-csearch_path=NAME."
            )
        label = url.set(query={}).render_as_string(hide_password=True)
        # A write may need a second connection, to read what is committed.
        super().__init__(label, kept=15, extra=25, wait=10)
        address = url.translate_connect_args(username="user", database="dbname")
        options = {name: ",".join(values) for name, values in url.normalized_query.items()}
        self._options: dict[str, Any] = {**_DEFAULTS, **address, **options}
        self._in_use: dict[psycopg.Connection[Any], float] = {}  # since when
        self._watchdog, self._resting_until = Chore(self._watch, PATIENCE_SECONDS), 0.0

    def run(self, statement: str, parameters: Sequence[Any] = ()) -> list[list[Any]]:
        return self._reconnecting(partial(super().run, statement, parameters))

    @contextmanager
    def transaction(self, space: str) -> Iterator[Session]:
        begin = super().transaction
        with ExitStack() as stack:
            yield self._reconnecting(lambda: stack.enter_context(begin(space)))

    def dialect(self, statement: str) -> str:
        return statement.replace("?", "%s")

    def has_table(self, name: str, sql: Sql) -> bool:
        return bool(
            sql.run("SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)", [name])
        )

    def lock_table(self, name: str, session: Session) -> None:
        session.run(f"LOCK TABLE {name} IN ACCESS EXCLUSIVE MODE")

    def index_lock(self) -> AbstractContextManager[object]:
        return self.transaction("index")

    def compact(self) -> None:
        """Left to autovacuum, since `VACUUM FULL` would stop every reader."""

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            # Poolers such as PgBouncer cannot keep prepared statements.
            return psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)
        except psycopg.errors.ConnectionTimeout:
            self._resting_until = time.monotonic() + REST_SECONDS
            raise

    def _begin(self, session: Session, space: str) -> None:
        """A writer sees all that was committed while it waited. One that stalls is cut off."""
        session.run(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            "SET LOCAL idle_in_transaction_session_timeout = '60s';"
            f"SELECT pg_advisory_xact_lock({int(digest('reflexion', space), 16) >> 1})"
        )

    def _reconnecting(self, first_step: Callable[[], T]) -> T:
        """Try again on a new connection if a pooled one was dead, as after a restart."""
        reused = self._pool.checkedin() > 0
        try:
            return first_step()
        except StoreError as error:
            if not (reused and isinstance(error.__cause__, psycopg.OperationalError)):
                raise
        self._pool.dispose()
        return first_step()

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        if time.monotonic() < self._resting_until:
            error = TimeoutError("it does not answer")
            raise self.failure(error) from error
        with super()._connection() as connection:
            self._in_use[connection] = time.monotonic()
            self._watchdog.ask()
            try:
                yield connection
            finally:
                del self._in_use[connection]

    def _watch(self) -> None:
        oldest = min(list(self._in_use.values()), default=float("inf"))
        if oldest < time.monotonic() - PATIENCE_SECONDS and self._is_frozen():
            self._resting_until = time.monotonic() + REST_SECONDS
            for connection in list(self._in_use):
                with (
                    suppress(OSError, psycopg.Error),
                    socket.socket(fileno=socket.dup(connection.fileno())) as channel,
                ):
                    channel.shutdown(socket.SHUT_RDWR)  # the waiting statement then fails
        if self._in_use:
            self._watchdog.ask()

    def _is_frozen(self) -> bool:
        def ping() -> None:
            with self._connect() as connection:
                connection.execute("SELECT 1")

        try:
            within(PING_SECONDS, ping)
        except (TimeoutError, psycopg.Error) as error:  # a refusal is an answer
            return isinstance(error, TimeoutError | psycopg.errors.ConnectionTimeout)
        return False
