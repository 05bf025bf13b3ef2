"""The vectors in the ledger.

A shelf is what one search covers: a namespace's lessons or examples
by their tasks, or its lessons by their own wordings.

Those that reach only their own user have shelves of their own, so that they crowd out no others.

Each change to a shelf is appended under a new version, so an index can catch up from the version
that it has. Versions come from the clock and are never used twice. An index whose version the
ledger does not know, as after a backup was restored, is therefore rebuilt.
"""

import time
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import REVIEW
from langgraph_reflexion.memory.storage.ledger import Sql
from langgraph_reflexion.memory.storage.similarity import Embedder, Vector
from langgraph_reflexion.memory.storage.tables import pages, placeholders

Shared = Literal["lessons", "examples", "wordings"]
ShelfName = Shared | Literal["private lessons", "private examples", "private wordings"]

PRIVATE: dict[Shared, ShelfName] = {
    "lessons": "private lessons",
    "examples": "private examples",
    "wordings": "private wordings",
}

LARGE = 5000  # up to this size, a shelf is searched exactly
REMOVALS_KEPT = 7 * 86_400 * 10**6  # microseconds. An index that is further behind starts afresh
# The lessons that reach similar tasks.
SHELVED = "status IN ('trial', 'proven', 'approved') AND NOT house"
SEARCH_TEXT = "COALESCE(filed_under, task)"
_STATEMENT = (  # as `Lesson.statement`
    f"CASE WHEN \"check\" = '{REVIEW}' AND author = 'model' AND failure <> '' "
    "THEN failure ELSE text END"
)


@dataclass(frozen=True, kw_only=True)
class Shelf:
    space: str
    name: ShelfName
    size: int = 0
    version: int = 0
    large: bool = False

    @property
    def id(self) -> str:
        return digest(self.space, self.name)


class Change(NamedTuple):
    """A lesson has this vector from a shelf's `version` on. With `None`, it has left the shelf."""

    version: int
    id: str
    vector: Vector | None


class ShelfMove(NamedTuple):
    """A lesson comes onto a shelf with this task, or with `None` leaves it."""

    shelf: ShelfName
    id: str
    task: str | None


def read_shelves(sql: Sql, space: str | None = None) -> list[Shelf]:
    """The shelves of one namespace, or of all."""
    query = "SELECT space, name, size, version, large FROM reflexion_shelves"
    rows = sql.run(f"{query} WHERE space = ?", [space]) if space else sql.run(query)
    return [Shelf(space=a, name=b, size=c, version=d, large=bool(e)) for a, b, c, d, e in rows]


def changes_since(sql: Sql, shelf: Shelf, version: int, limit: int = 2**62) -> list[Change] | None:
    """The next changes in order, or `None` if the shelf never had that version."""
    rows = sql.run(
        "SELECT version, lesson, vector FROM reflexion_shelf_changes "
        "WHERE space = ? AND shelf = ? AND version >= ? ORDER BY version LIMIT ?",
        [shelf.space, shelf.name, version, limit + bool(version)],
    )
    if version and not (rows and rows.pop(0)[0] == version):
        return None
    return [Change(n, id, as_vector(stored) if stored else None) for n, id, stored in rows]


def moves_of(sql: Sql, space: str, ids: Collection[str]) -> list[ShelfMove]:
    """What the shelves need, to match these lessons as they are stored now."""
    moves = []
    for page in pages(sorted(ids)):
        due = sql.run(
            "SELECT CASE audience WHEN 'everyone' THEN '' ELSE 'private ' END, "
            f"kind, id, {SEARCH_TEXT}, {_STATEMENT} "
            f"FROM reflexion_lessons WHERE space = ? AND id IN ({placeholders(page)}) "
            f"AND {SHELVED}",
            [space, *page],
        )
        shelved = sql.run(
            "SELECT shelf, lesson, task FROM reflexion_shelf_changes "
            f"WHERE space = ? AND lesson IN ({placeholders(page)}) AND vector IS NOT NULL",
            [space, *page],
        )
        wanted: dict[tuple[Any, ...], str] = {}
        for whose, kind, id, task, text in due:
            texts = {"examples": task} if kind == "example" else {"lessons": task, "wordings": text}
            wanted |= {(whose + name, id, digest(x or "")): x or "" for name, x in texts.items()}
        held = set(map(tuple, shelved))
        moves += [ShelfMove(shelf, id, None) for shelf, id, _ in sorted(held - wanted.keys())]
        moves += [
            ShelfMove(key[0], key[1], task) for key, task in wanted.items() if key not in held
        ]
    return moves


def apply_moves(
    sql: Sql, space: str, moves: list[ShelfMove], vectors: Mapping[str, Vector]
) -> None:
    """Store the moves, given the vector of each one's task."""
    known = {shelf.name: shelf for shelf in read_shelves(sql, space)}
    for name in {move.shelf for move in moves}:
        shelf = known.get(name) or Shelf(space=space, name=name)
        own = [move for move in moves if move.shelf == name]
        first = max(shelf.version + 1, time.time_ns() // 1000)
        if left := [[space, move.id, name] for move in own if move.task is None]:
            sql.run_many(
                "UPDATE reflexion_shelf_changes SET task = NULL, vector = NULL "
                "WHERE space = ? AND lesson = ? AND shelf = ? AND vector IS NOT NULL",
                left,
            )
            sql.run(
                "DELETE FROM reflexion_shelf_changes "
                "WHERE space = ? AND shelf = ? AND version < ? AND vector IS NULL",
                [space, name, shelf.version - REMOVALS_KEPT],
            )
        sql.run_many(
            "INSERT INTO reflexion_shelf_changes VALUES (?, ?, ?, ?, ?, ?)",
            (
                [space, name, version, id, None, None]
                if task is None
                else [space, name, version, id, digest(task), as_bytes(vectors[task])]
                for version, (_, id, task) in enumerate(own, first)
            ),
        )
        size = shelf.size + len(own) - 2 * len(left)
        sql.run(
            "INSERT INTO reflexion_shelves VALUES (?, ?, ?, ?, ?) ON CONFLICT (space, name) DO "
            "UPDATE SET size = excluded.size, version = excluded.version, large = excluded.large",
            [space, name, size, first + len(own) - 1, shelf.large or size > LARGE],
        )


def shelve_all(
    sql: Sql, space: str, ids: Collection[str], known: Mapping[str, Vector], embedder: Embedder
) -> None:
    """Shelve lessons in bulk. Only a task whose vector is not `known` is embedded."""
    moves = moves_of(sql, space, ids)
    missing = (x.task for x in moves if x.task is not None and x.task not in known)
    apply_moves(sql, space, moves, ChainMap(embedder.vectors(missing), known))  # type: ignore[arg-type]


def as_bytes(vector: Vector) -> bytes:
    return vector.astype("<f4").tobytes()


def as_vector(stored: bytes) -> Vector:
    return np.frombuffer(stored, "<f4")
