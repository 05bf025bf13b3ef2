"""The tables, and all that SQLite and Postgres do alike."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Connection, Engine, LargeBinary, Table, Text, bindparam
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from langgraph_reflexion.core.errors import StoreError, describe
from langgraph_reflexion.core.forking import after_fork, delaying_forks
from langgraph_reflexion.memory.storage.shelves import Change, Shelf, ShelfUpdate

IDS_IN_A_QUERY = 10_000
REMOVALS_KEPT = 100_000  # for this many changes of a shelf. A reader further behind starts afresh
ERASURE = "erasure"  # the kind of row that asks for a scrub

TABLES = sql.MetaData()
records = Table(
    "reflexion_records",
    TABLES,
    Column("id", Text, primary_key=True),
    Column("space", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("json", Text, nullable=False),
    sql.Index("reflexion_records_by_kind", "kind", "space"),
)
vectors = Table(
    "reflexion_vectors",
    TABLES,
    Column("generation", BigInteger, primary_key=True),
    Column("shelf", Text, primary_key=True),
    Column("lesson", Text, primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("vector", LargeBinary),  # little-endian float32, or NULL once the lesson has left
    sql.Index("reflexion_vectors_by_version", "generation", "shelf", "version"),
)

_ROWS = sql.select(records.c.id, records.c.json)
_BY_ID = records.c.id.in_(bindparam("ids", expanding=True))
_READ, _REMOVE = _ROWS.where(_BY_ID), records.delete().where(_BY_ID)
_ON_SHELF = (vectors.c.generation == bindparam("of")) & (vectors.c.shelf == bindparam("on"))
_CHANGES = (
    sql.select(vectors.c.version, vectors.c.lesson, vectors.c.vector)
    .where(_ON_SHELF, vectors.c.version > bindparam("since"))
    .order_by(vectors.c.version)
    .limit(bindparam("limit", type_=BigInteger))
)
# Both databases spell an upsert alike, though SQLAlchemy has a construct for each.
_PUT_RECORD = sql.text(
    f"INSERT INTO {records.name} (id, space, kind, json) VALUES (:id, :space, :kind, :json) "
    "ON CONFLICT (id) DO UPDATE SET json = excluded.json"
)
_PUT_VECTOR = sql.text(
    f"INSERT INTO {vectors.name} (generation, shelf, lesson, version, vector) "
    "VALUES (:of, :on, :lesson, :version, :vector) ON CONFLICT (generation, shelf, lesson) "
    "DO UPDATE SET version = excluded.version, vector = excluded.vector"
)


class SqlLedger(ABC):
    def __init__(self, engine: Engine, label: str) -> None:
        self.label, self._engine = label, engine
        sql.event.listen(engine, "handle_error", self._as_store_error)
        after_fork(self, lambda ledger: ledger._engine.dispose(close=False))

    def create_tables(self) -> None:
        with self.writing("") as write:
            TABLES.create_all(write.connection)
            write.commit({})

    def read(self, ids: Sequence[str]) -> dict[str, str]:
        with self._connected() as connection:
            return SqlSession(connection).read(ids)

    def scan(self, kinds: Collection[str], space: str | None = None) -> dict[str, str]:
        with self._connected() as connection:
            return SqlSession(connection).scan(kinds, space)

    @contextmanager
    def writing(self, space: str) -> Iterator["SqlSession"]:
        with self._connected() as connection:
            self._begin(connection, space)
            yield SqlSession(connection, space)

    def one_lesson_of_each_space(self) -> list[str]:
        firsts = sql.select(sql.func.min(records.c.id)).where(records.c.kind == "lesson")
        query = sql.select(records.c.json).where(records.c.id.in_(firsts.group_by(records.c.space)))
        with self._connected() as connection:
            return list(connection.scalars(query))

    def changes(
        self, shelf: Shelf, generation: int, since: int, limit: int | None = None
    ) -> list[Change]:
        wanted = {"of": generation, "on": shelf.id, "since": since, "limit": limit or 2**62}
        with self._connected() as connection:
            found = connection.execute(_CHANGES, wanted).all()
        return [Change(n, id, np.frombuffer(x, "<f4") if x else None) for n, id, x in found]

    def keep_only_generation(self, generation: int) -> None:
        with self.writing("") as write:
            write.connection.execute(vectors.delete().where(vectors.c.generation != generation))
            write.commit({})

    def scrub(self, erase_index: Callable[[set[str]], None]) -> None:
        if erasures := self.scan([ERASURE]):
            erase_index({id.partition("/")[0] for id in erasures})
            self._compact()
            with self.writing("") as write:
                write.commit(dict.fromkeys(erasures))

    def close(self) -> None:
        self._engine.dispose()

    @abstractmethod
    def _begin(self, connection: Connection, space: str) -> None:
        """Start a transaction, as the only writer of this space."""

    @abstractmethod
    def _compact(self) -> None: ...

    def _explain(self, error: BaseException) -> str:
        return f"The lesson store {self.label} failed. {describe(error)}"

    def _as_store_error(self, context: sql.engine.ExceptionContext) -> None:
        """At the statement itself, since a change that shares a transaction keeps its own error."""
        if isinstance(context.sqlalchemy_exception, DBAPIError) and not context.is_pre_ping:
            raise StoreError(self._explain(context.original_exception))

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        """What is not committed by the end is rolled back."""
        try:
            with delaying_forks(), self._engine.connect() as connection:
                yield connection
        except SQLAlchemyError as error:
            raise StoreError(self._explain(error)) from error


class SqlSession:
    def __init__(self, connection: Connection, space: str = "") -> None:
        self.connection, self._space = connection, space

    def read(self, ids: Sequence[str]) -> dict[str, str]:
        pages = (self.connection.execute(_READ, page).all() for page in _pages(ids))
        return dict(chain.from_iterable(pages))

    def scan(self, kinds: Collection[str], space: str | None = None) -> dict[str, str]:
        query = _ROWS.where(records.c.kind.in_(kinds))
        query = query if space is None else query.where(records.c.space == space)
        return dict(self.connection.execute(query).all())

    def commit(
        self,
        rows: Mapping[str, str | None],
        shelves: Sequence[ShelfUpdate] = (),
        generation: int = 0,
        *,
        erases: bool = False,
    ) -> None:
        rows = {**rows, f"{self._space}/{ERASURE}/{uuid.uuid4().hex}": "{}"} if erases else rows
        if kept := [_record(id, text) for id, text in rows.items() if text is not None]:
            self.connection.execute(_PUT_RECORD, kept)
        for page in _pages([id for id, text in rows.items() if text is None]):
            self.connection.execute(_REMOVE, page)
        for shelf in shelves:
            self._update(shelf, generation)
        self.connection.commit()

    def _update(self, shelf: ShelfUpdate, generation: int) -> None:
        place = {"of": generation, "on": shelf.new.id}
        if rows := [_vector(change) | place for change in shelf.changes]:
            self.connection.execute(_PUT_VECTOR, rows)
        if shelf.old.version // REMOVALS_KEPT < shelf.new.version // REMOVALS_KEPT:
            old = vectors.c.version < shelf.new.version - REMOVALS_KEPT
            removals = vectors.delete().where(_ON_SHELF, old, vectors.c.vector.is_(None))
            self.connection.execute(removals, place)


def _record(id: str, text: str) -> dict[str, str]:
    space, kind, *_ = id.split("/") if "/" in id else ("", id)
    return {"id": id, "space": space, "kind": kind, "json": text}


def _vector(change: Change) -> dict[str, Any]:
    stored = None if change.vector is None else change.vector.astype("<f4").tobytes()
    return {"lesson": change.id, "version": change.version, "vector": stored}


def _pages(ids: Sequence[str]) -> Iterator[dict[str, Sequence[str]]]:
    return ({"ids": ids[n : n + IDS_IN_A_QUERY]} for n in range(0, len(ids), IDS_IN_A_QUERY))
