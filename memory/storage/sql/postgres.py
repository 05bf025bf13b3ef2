"""The ledger of many machines."""

from collections.abc import Iterable

from sqlalchemy import BigInteger, Connection, bindparam, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.storage.sql.ledger import SqlLedger

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
_DEFAULTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "application_name": "reflexion"}
# A writer that has stalled is cut off, so that it cannot hold up the others for good.
_LOCK = select(
    func.set_config("idle_in_transaction_session_timeout", "60s", True),
    func.pg_advisory_xact_lock(bindparam("key", type_=BigInteger)),
)


class PostgresLedger(SqlLedger):
    def __init__(self, address: str) -> None:
        try:
            url = make_url(address)
        except (ArgumentError, ValueError):  # their messages may quote the password
            url = None
        if not url or url.drivername not in _SCHEMES:
            raise InputError("A ledger's URL is postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")
        try:
            _check_options(url.query)
            engine = create_engine(
                url.set(drivername="postgresql+psycopg", query={**_DEFAULTS, **url.query}),
                # A writer must see all that was committed while it waited for the lock.
                isolation_level="READ COMMITTED",
                pool_pre_ping=True,
                pool_timeout=10,
                hide_parameters=True,
                connect_args={"prepare_threshold": None},  # for poolers such as PgBouncer
            )
        except ImportError as error:
            raise InputError(
                'A Postgres ledger needs the postgres extra. In a clone: pip install ".[postgres]"'
            ) from error
        super().__init__(engine, url.set(query={}).render_as_string(hide_password=True))

    def _begin(self, connection: Connection, space: str) -> None:
        connection.execute(_LOCK, {"key": int(digest("reflexion", space), 16) >> 1})

    def _compact(self) -> None:
        """Left to autovacuum, since `VACUUM FULL` would stop every reader."""


def _check_options(names: Iterable[str]) -> None:
    """Hosts hand out URLs with options for other clients. With one, libpq would never connect."""
    from psycopg.pq import Conninfo

    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"The ledger's URL has {', '.join(map(repr, unknown))}, which Postgres does not take. "
            "Leave that out. A pooler needs no option, and a schema is options=-csearch_path=NAME."
        )
