"""Find a shelf's nearest lessons: those in the index, and the ledger's changes since.

A filter in Chroma is slow, and a collection costs open files. So a small shelf is read from Chroma
once, and searched exactly in a copy. A shelf that the index cannot serve is copied from the ledger.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from langgraph_reflexion.core.forking import after_fork
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.storage.chroma.index import ChromaIndex, Indexed
from langgraph_reflexion.memory.storage.ledger import Ledger, Sql
from langgraph_reflexion.memory.storage.shelves import (
    Change,
    Shelf,
    ShelfName,
    apply_moves,
    as_bytes,
    as_vector,
    changes_since,
    moves_of,
    read_shelves,
)
from langgraph_reflexion.memory.storage.similarity import Embedder, Vector
from langgraph_reflexion.memory.storage.tables import placeholders

COPIED_VECTORS = 200_000
SEARCHED_OF_A_USER = 2000
LONGEST_LAG = 1000  # changes that the index may lack, and still be asked


class NotEmbeddedError(Exception):
    """A write needs the vectors of these texts. It is undone, and runs again once they are made."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts


class Vectors:
    """The vectors of one namespace, for the length of one operation.

    Args:
        embedded: In a write, the vectors made for it so far. `None` in a read.
        may_embed: Whether it may wait for the embedding model.

    Attributes:
        touched: The lessons that were written or deleted, and so may have to move.
    """

    def __init__(
        self,
        sql: Sql,
        space: str,
        search: "Search",
        embedder: Embedder,
        embedded: dict[str, Vector] | None,
        may_embed: bool,
    ) -> None:
        self.embedder, self.touched = embedder, set[str]()
        self._sql, self._space, self._search, self._embedded = sql, space, search, embedded
        self._may_embed = may_embed

    def nearest(self, name: ShelfName, task: str, count: int) -> dict[str, Vector]:
        """The ids of a shelf's closest lessons, each with its task's vector."""
        if not self.size(name):
            return {}
        return self._search.nearest(self._shelves[name], self.embedder.embed(task).vector, count)

    def nearest_of_user(
        self, name: ShelfName, user: str | None, task: str, count: int
    ) -> dict[str, Vector]:
        """The same among one user's latest lessons. They are few, so the ledger's are scanned."""
        if not self.size(name):
            return {}
        whose = '"user" IS NULL' if user is None else '"user" = ?'
        rows = self._sql.run(
            "SELECT id, (SELECT vector FROM reflexion_shelf_changes WHERE space = own.space AND "
            "lesson = own.id AND shelf = ? AND vector IS NOT NULL) FROM reflexion_lessons AS own "
            f"WHERE space = ? AND {whose} AND audience <> 'everyone' "
            "ORDER BY created_at DESC LIMIT ?",
            [name, self._space, *([] if user is None else [user]), SEARCHED_OF_A_USER],
        )
        own = _Copy(Indexed(0, {id: as_vector(stored) for id, stored in rows if stored}))
        return own.nearest(self.embedder.embed(task).vector, count) if len(own) else {}

    def size(self, name: ShelfName) -> int:
        return self._shelves[name].size if name in self._shelves else 0

    def of_texts(self, texts: Sequence[str]) -> dict[str, Vector]:
        """Embed texts, or raise `NotEmbeddedError` to have that done without the lock."""
        known = self._embedded or {}
        missing = [text for text in texts if text not in known]
        if not self._may_embed and not all(map(self.embedder.has_vector, missing)):
            raise NotEmbeddedError(missing)
        return {**known, **self.embedder.vectors(missing)}

    def of_statements(self, lessons: Sequence[Lesson]) -> list[Vector]:
        """The vectors of what the lessons say. A write stores those that it had to make."""
        rows = self._sql.run(
            "SELECT lesson, statement, vector FROM reflexion_statements "
            f"WHERE space = ? AND lesson IN ({placeholders(lessons)})",
            [self._space, *(lesson.id for lesson in lessons)],
        )
        stored = {(id, statement): as_vector(vector) for id, statement, vector in rows}
        keys = {lesson: (lesson.id, digest(lesson.statement)) for lesson in lessons}
        new = [lesson for lesson in lessons if keys[lesson] not in stored]
        made = self.of_texts([lesson.statement for lesson in new])
        if new and self._embedded is not None:
            self._sql.run_many(
                "INSERT INTO reflexion_statements VALUES (?, ?, ?, ?) ON CONFLICT (space, lesson) "
                "DO UPDATE SET statement = excluded.statement, vector = excluded.vector",
                ([self._space, *keys[x], as_bytes(made[x.statement])] for x in new),
            )
        return [stored[key] if key in stored else made[x.statement] for x, key in keys.items()]

    def shelve(self) -> bool:
        """Bring the shelves in line with the touched lessons. Returns whether any changed."""
        if moves := moves_of(self._sql, self._space, self.touched):
            tasks = [move.task for move in moves if move.task is not None]
            apply_moves(self._sql, self._space, moves, self.of_texts(tasks))
        return bool(moves)

    @cached_property
    def _shelves(self) -> dict[str, Shelf]:
        """As committed, since the copies that a search keeps outlive this operation."""
        return {shelf.name: shelf for shelf in read_shelves(self._search.ledger, self._space)}


class Search:
    """Searches the shelves of one store, and keeps copies of the small ones."""

    def __init__(self, ledger: Ledger, index: ChromaIndex) -> None:
        self.ledger, self.index = ledger, index
        self._reset()
        after_fork(self, Search._reset)

    def _reset(self) -> None:
        self._copies, self._copied = OrderedDict[tuple[str, str], _Copy](), 0
        self._checked = set[str]()  # the large shelves whose size the index was asked to check
        self._lock = threading.Lock()

    def nearest(self, shelf: Shelf, vector: Vector, count: int) -> dict[str, Vector]:
        if shelf.large and (found := self._from_index(shelf, vector, count)) is not None:
            return found
        with self._lock:
            copy = self._current(shelf, self._take(shelf))
            self._copies[shelf.space, shelf.id], self._copied = copy, self._copied + len(copy)
            self._make_room(shelf.space)
            return copy.nearest(vector, count)

    def _make_room(self, space: str) -> None:
        """Drop other namespaces' oldest copies. One recall needs all of its own namespace's."""
        while self._copied > COPIED_VECTORS:
            if not (oldest := next((key for key in self._copies if key[0] != space), None)):
                break
            self._copied -= len(self._copies.pop(oldest))

    def _from_index(self, shelf: Shelf, vector: Vector, count: int) -> dict[str, Vector] | None:
        indexed = self.index.nearest(shelf, vector, count)
        is_current = bool(indexed and indexed.version == shelf.version)
        if not is_current or shelf.id not in self._checked:
            self._checked.add(shelf.id)
            self.index.follow(shelf.space)
        if not indexed:
            return None
        later = (
            [] if is_current else changes_since(self.ledger, shelf, indexed.version, LONGEST_LAG)
        )
        if later is None or len(later) == LONGEST_LAG:
            return None
        with self._lock:
            self._take(shelf)
        return _Copy(indexed, later).nearest(vector, count) if later else indexed.vectors

    def _take(self, shelf: Shelf) -> "_Copy | None":
        copy = self._copies.pop((shelf.space, shelf.id), None)
        self._copied -= len(copy or ())
        return copy

    def _current(self, shelf: Shelf, copy: "_Copy | None") -> "_Copy":
        """An up-to-date copy: this one, or else one from the index, or else from the ledger."""
        if copy is not None and copy.version == shelf.version:
            return copy
        indexed = self.index.read(shelf) if copy is None and not shelf.large else None
        if not indexed or indexed.version != shelf.version:
            self.index.follow(shelf.space)
        if (copy := _Copy(indexed) if indexed else copy) is not None:
            is_current = copy.version == shelf.version
            later = [] if is_current else changes_since(self.ledger, shelf, copy.version)
            copy.apply(later or ())
            # A copy that is newer than `shelf` cannot be checked against its size.
            if later is not None and (copy.version > shelf.version or len(copy) == shelf.size):
                return copy
            self.index.follow(shelf.space, damaged=shelf.name if indexed else None)
        return _Copy(Indexed(0, {}), changes_since(self.ledger, shelf, 0) or ())


class _Copy:
    """A shelf's vectors, with room to spare so that adding one does not move them all."""

    def __init__(self, indexed: Indexed, later: Iterable[Change] = ()) -> None:
        self.version = indexed.version
        self._ids: list[str] = []
        self._places: dict[str, int] = {}
        self._vectors: Vector = np.empty((0, 0), np.float32)
        self._lengths: Vector = np.empty(0, np.float32)
        self.apply(Change(self.version, *pair) for pair in indexed.vectors.items())
        self.apply(later)

    def __len__(self) -> int:
        return len(self._ids)

    def apply(self, changes: Iterable[Change]) -> None:
        for version, id, vector in changes:
            self.version = max(self.version, version)
            if id in self._places:
                self._remove(id)
            if vector is not None:
                self._add(id, vector)

    def nearest(self, vector: Vector, count: int) -> dict[str, Vector]:
        if not (size := len(self)):
            return {}
        # Row by row, because a matrix product would wake threads that then spin for a while.
        distances = -np.vecdot(self._vectors[:size], vector) / self._lengths[:size]
        places = np.argpartition(distances, min(count, size) - 1)[:count]
        return {self._ids[i]: self._vectors[i].copy() for i in sorted(places, key=distances.item)}

    def _add(self, id: str, vector: Vector) -> None:
        if (place := len(self)) == len(self._vectors):
            room = place * 3 // 2 + 1
            self._vectors = np.resize(self._vectors, (room, len(vector)))
            self._lengths = np.resize(self._lengths, room)
        self._ids.append(id)
        self._places[id] = place
        self._vectors[place], self._lengths[place] = vector, np.linalg.norm(vector) or 1

    def _remove(self, id: str) -> None:
        place, last = self._places[id], len(self) - 1
        self._ids[place], self._places[self._ids[last]] = self._ids[last], place
        self._vectors[place], self._lengths[place] = self._vectors[last], self._lengths[last]
        self._ids.pop()
        del self._places[id]
