"""Read and write one namespace's rows as dataclasses, with a column for each field."""

import json
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter

from langgraph_reflexion.core.errors import StoreError, describe
from langgraph_reflexion.memory.storage.ledger import Sql

R = TypeVar("R")

IDS_IN_A_QUERY = 10_000


class Table(Generic[R]):
    """A table, and the dataclass of its rows.

    Args:
        key: With the space, its primary key.
        unstored: Fields that have no column.
        derived: Columns that have no field, each with the function of a row that fills it.
    """

    def __init__(
        self,
        name: str,
        row: type[R],
        key: Sequence[str],
        *,
        unstored: Collection[str] = (),
        derived: Mapping[str, Callable[[R], Any]] | None = None,
    ) -> None:
        self.name, self.sql_name, self.row, self.key = name, f"reflexion_{name}", row, key
        self.fields = [x.name for x in fields(row) if x.name not in unstored]  # type: ignore[arg-type]
        self._derived = derived or {}
        written = [*self.fields, *self._derived]
        self.select = f"SELECT {_listed(self.fields)} FROM {self.sql_name} WHERE space = ?"
        self.insert = (
            f"INSERT INTO {self.sql_name} (space, {_listed(written)}) "
            f"VALUES (?, {placeholders(written)}) ON CONFLICT (space, {_listed(key)}) DO"
        )
        changed = ", ".join(f'"{x}" = excluded."{x}"' for x in written if x not in key)
        self.upsert = f"{self.insert} UPDATE SET {changed}"

    def key_of(self, row: R) -> tuple[Any, ...]:
        return tuple(getattr(row, name) for name in self.key)

    def values_of(self, row: R) -> list[Any]:
        values = vars(row).copy()
        for name, (adapter, default) in self._json_fields.items():
            value = values[name]
            values[name] = None if value == default else json.dumps(adapter.dump_python(value))
        return [*map(values.get, self.fields), *(of(row) for of in self._derived.values())]

    def row_of(self, values: Sequence[Any]) -> R:
        found = {name: x for name, x in zip(self.fields, values, strict=True) if x is not None}
        for name in found.keys() & self._json_fields.keys():
            found[name] = self._json_fields[name][0].validate_python(json.loads(found[name]))
        for name in found.keys() & self._flags:
            found[name] = bool(found[name])
        return self.row(**found)

    @cached_property
    def _flags(self) -> set[str]:
        return {name for name, hint in get_type_hints(self.row).items() if _kinds(hint) == {bool}}

    @cached_property
    def _json_fields(self) -> dict[str, tuple[TypeAdapter[Any], Any]]:
        hints, defaults = get_type_hints(self.row), _defaults(self.row)
        nested = (x for x in self.fields if not _kinds(hints[x]) <= {str, int, float, bool})
        return {name: (TypeAdapter(hints[name]), defaults.get(name)) for name in nested}


RowCache = dict[Table[Any], dict[tuple[Any, ...], Any]]


class Rows:
    """The rows of one namespace, for the length of one operation.

    Args:
        seen: Rows that are known to be current, by table and key. `None` is one that is missing.
    """

    def __init__(self, sql: Sql, space: str, seen: RowCache | None = None) -> None:
        self.sql, self.space, self._seen = sql, space, {} if seen is None else seen

    def select(self, table: Table[R], rest: str = "", *parameters: Any) -> list[R]:
        """The rows that `rest` selects. It follows `WHERE space = ?` in the query."""
        found = self.sql.run(f"{table.select} {rest}", [self.space, *parameters])
        return [self._row(table, values) for values in found]

    def among(self, table: Table[R], column: str, values: Iterable[Any]) -> list[R]:
        """The rows that have any of these values in a column."""
        rows: list[R] = []
        for page in pages(values):
            rows += self.select(table, f"AND {column} IN ({placeholders(page)})", *page)
        return rows

    def get(self, table: Table[R], *key: Any) -> R | None:
        seen = self._seen.setdefault(table, {})
        if key not in seen:
            where = " ".join(f'AND "{name}" = ?' for name in table.key)
            seen[key] = next(iter(self.select(table, where, *key)), None)
        row: R | None = seen[key]
        return row

    def get_all(self, table: Table[R], keys: Iterable[str]) -> list[R]:
        """The rows that exist, in the order of their keys. The table's key must be one column."""
        seen, wanted = self._seen.setdefault(table, {}), list(dict.fromkeys(keys))
        missing = [key for key in wanted if (key,) not in seen]
        found = self.among(table, table.key[0], missing)
        seen |= {(key,): None for key in missing} | {table.key_of(row): row for row in found}
        return [row for key in wanted if (row := seen[key,])]

    def put(self, table: Table[R], *rows: R, overwrite: bool = True) -> None:
        if rows:
            statement = table.upsert if overwrite else f"{table.insert} NOTHING"
            self.sql.run_many(statement, ([self.space, *table.values_of(x)] for x in rows))
        if overwrite:
            self._seen.setdefault(table, {}).update({table.key_of(x): x for x in rows})
        else:
            self._seen.pop(table, None)

    def increase(self, table: Table[R], columns: Sequence[str], *rows: R) -> None:
        """Add these columns of each row to the stored row. One that is missing is inserted."""
        sums = ", ".join(f"{x} = {table.sql_name}.{x} + excluded.{x}" for x in columns)
        values = ([self.space, *table.values_of(row)] for row in rows)
        self.sql.run_many(f"{table.insert} UPDATE SET {sums}", values)
        self._seen.pop(table, None)

    def update(self, table: Table[Any], changes: str, where: str, *rows: Sequence[Any]) -> None:
        """Run `SET changes WHERE where` once for each row of parameters."""
        statement = f"UPDATE {table.sql_name} SET {changes} WHERE ({where}) AND space = ?"
        self.sql.run_many(statement, ([*row, self.space] for row in rows))
        self._seen.pop(table, None)

    def remove(self, table: Table[Any], where: str = "TRUE", *parameters: Any) -> None:
        statement = f"DELETE FROM {table.sql_name} WHERE ({where}) AND space = ?"
        self.sql.run_many(statement, [[*parameters, self.space]])
        self._seen.clear()  # a deletion cascades

    def total(self, table: Table[Any], rest: str = "", *parameters: Any) -> int:
        query = f"SELECT count(*) FROM {table.sql_name} WHERE space = ? {rest}"
        return int(self.sql.run(query, [self.space, *parameters])[0][0])

    def keep_newest(self, table: Table[Any], count: int, where: str = "TRUE", *given: Any) -> None:
        """Delete all but the `count` matching rows with the latest `at`."""
        for newest_to_go in self.select(
            table, f"AND {where} ORDER BY at DESC LIMIT 1 OFFSET ?", *given, count
        ):
            self.remove(table, f"{where} AND at <= ?", *given, newest_to_go.at)

    def _row(self, table: Table[R], values: Sequence[Any]) -> R:
        try:
            return table.row_of(values)
        except (ValueError, TypeError) as error:
            key = values[table.fields.index(table.key[0])]
            where = f"The ledger {self.sql.label} is damaged, in the row {key} of {table.sql_name}"
            raise StoreError(f"{where}. {describe(error)}") from None


def placeholders(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def pages(values: Iterable[R]) -> list[list[R]]:
    """The distinct values, in lists that fit one query."""
    distinct = list(dict.fromkeys(values))
    return [distinct[n : n + IDS_IN_A_QUERY] for n in range(0, len(distinct), IDS_IN_A_QUERY)]


def _defaults(kind: Any) -> dict[str, Any]:
    return {
        x.name: x.default if x.default_factory is MISSING else x.default_factory()
        for x in fields(kind)
    }


def adapter_of(kind: type[R]) -> TypeAdapter[R]:
    return _adapter(cast(Hashable, kind))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _kinds(hint: Any) -> set[Any]:
    """The types that a field can hold, other than `None`."""
    if get_origin(hint) in (Union, UnionType):
        return {kind for part in get_args(hint) for kind in _kinds(part)} - {NoneType}
    return {str if get_origin(hint) is Literal else hint}
