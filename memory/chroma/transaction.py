"""One namespace's records for the length of one operation: read as needed, written in one go."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import Any, TypeVar, cast

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.chroma.database import Database
from langgraph_reflexion.memory.chroma.index import LARGE, Shelf
from langgraph_reflexion.memory.chroma.ledger import part_ids, record_rows
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.records import (
    HOUSE,
    KINDS,
    Counts,
    Key,
    Links,
    Record,
    StoredLesson,
    check_key,
    key_named,
    lesson_key,
    mistake_key,
    task_key,
)
from langgraph_reflexion.memory.similarity import Embedded, Vector

R = TypeVar("R", bound=Record)

LESSONS, EXAMPLES = Key("shelf/lessons", Shelf), Key("shelf/examples", Shelf)
COUNTS = ("uses", "helped", "baseline_uses", "baseline_passed", "evidence")
_OWN = [field.name for field in fields(Lesson) if field.name not in COUNTS]


class Transaction:
    """Anyone may read. Changes are made inside `writing.write`, which commits them."""

    def __init__(self, database: Database, namespace: str) -> None:
        self.database, self.namespace = database, namespace
        self.changes: dict[Key[Any], Record | None] = {}
        self._space = digest(namespace)
        self._stored: dict[Key[Any], Any] = {}
        self._parts: dict[Key[Any], int] = {}

    def fetch(self, keys: Iterable[Key[Any]]) -> None:
        """Read in one call those that are not at hand."""
        if missing := {self._id(key): key for key in keys if key not in self._stored}:
            rows = self.database.read(list(missing))
            for id, key in missing.items():
                row = rows.get(id, {})
                self._stored[key] = key.kind(**json.loads(row["json"])) if row else None
                self._parts[key] = int(row.get("parts", bool(row)))

    def keys(self) -> list[Key[Record]]:
        """Of all the namespace's records. This is slow, so runs never do it."""
        return [key_named(name) for name in self.names() if name.partition("/")[0] in KINDS]

    def names(self) -> list[str]:
        return [id.partition("/")[2] for id in self.database.ledger.find(namespace=self._space)]

    def get(self, key: Key[R]) -> R | None:
        self.fetch([key])
        return cast("R | None", self.changes.get(key, self._stored[key]))

    def __getitem__(self, key: Key[R]) -> R:
        """The record, or an empty one of its kind."""
        return self.get(key) or key.kind()

    def put(self, key: Key[R], record: R | None) -> None:
        if record != self.get(key):
            self.changes[key] = record

    def update(self, key: Key[R], **changes: Any) -> None:
        self.put(key, replace(self[key], **changes))

    def count(self, key: Key[Counts], **steps: int) -> None:
        tallies, header = self[key].tallies, self.database.header
        assert header
        counts = Counter[str](tallies.get(header.writer, {}))
        counts.update({name: int(step) for name, step in steps.items()})
        self.update(key, tallies={**tallies, header.writer: dict(counts)})

    def created(self) -> list[Key[Any]]:
        return [key for key, record in self.changes.items() if record and not self._stored[key]]

    def link(
        self, key: Key[Links], id: str, *, first: bool = False, keep: int | None = None
    ) -> None:
        """Those put `first` lead, as a person's lessons do, and then the latest."""
        if key == HOUSE and not ((rule := self.get(lesson_key(id))) and rule.reach != "nothing"):
            return  # its few places are for rules in use
        links = Links(links={**self[key].links, id: time.time() * (1 + first)})
        self.update(key, links={id: links.links[id] for id in links.ids[:keep]})

    def lessons(self, ids: Iterable[str], *, baselines: bool = True) -> list[Lesson]:
        """Those that exist, with their track records."""
        keys = [lesson_key(id) for id in dict.fromkeys(ids)]
        self.fetch(keys)
        found = [stored for key in keys if (stored := self.get(key))]
        if baselines:
            self.fetch(key for stored in found for key in _baseline_keys(stored))
        return [self._lesson(stored, baselines) for stored in found]

    def lesson(self, id: str) -> Lesson | None:
        return next(iter(self.lessons([id])), None)

    def all_lessons(self) -> list[Lesson]:
        """Examples too, oldest first."""
        ids = [key.name.partition("/")[2] for key in self.keys() if key.kind is StoredLesson]
        return sorted(self.lessons(ids), key=lambda lesson: lesson.created_at)

    def save(self, lesson: Lesson, **changes: Any) -> Lesson:
        """Store a new lesson, or changes to one, and keep its links in step."""
        key, before = lesson_key(lesson.id), self.get(lesson_key(lesson.id))
        stored = before or StoredLesson(**{name: getattr(lesson, name) for name in _OWN})
        self.put(key, stored := replace(stored, **changes))
        homes = [HOUSE] * stored.house + ([task_key(stored.task_id)] if stored.task_id else [])
        for home in homes if stored.kind != "example" else ():
            links = self[home].links
            if stored.status in ("retired", "rejected"):
                rest = {id: x for id, x in links.items() if id != stored.id}
                self.put(home, Links(links=rest) if rest else None)
            elif stored.author == "person" or stored.id not in links:
                self.link(home, stored.id, first=stored.author == "person")
        return self._lesson(stored, baselines=False)

    def delete(self, lesson: Lesson) -> None:
        self.save(lesson, status="retired")
        self.put(lesson_key(lesson.id), None)

    def embed(self, task: str) -> Embedded:
        return self.database.embedder.embed(task)

    def similarity(self, one: str, other: str) -> float:
        return self.embed(one).similarity(other, self.embed(other).vector)

    def nearest(self, key: Key[Shelf], task: str, count: int) -> dict[str, Vector]:
        """The ids of the shelf's closest lessons, each with its task's vector."""
        shelf = self.get(key)
        return self.database.index.nearest(shelf, self.embed(task).vector, count) if shelf else {}

    def commit(self) -> None:
        """Vectors come first and go last, since recall ignores one whose lesson is not live."""
        ledger, clean_ups = self.database.ledger, [self._shelve(key) for key in (LESSONS, EXAMPLES)]
        groups, surplus = [], []
        for key, record in sorted(self.changes.items(), key=lambda pair: pair[0].kind is not Shelf):
            rows = record_rows(self._id(key), record.plain()) if record else {}
            groups.append(rows)
            surplus += part_ids(self._id(key), self._parts[key])[len(rows) : self._parts[key]]
        ledger.write(groups)
        ledger.remove(surplus)
        for clean_up in clean_ups:
            clean_up()

    def _shelve(self, key: Key[Shelf]) -> Callable[[], None]:
        """Index the lessons that come onto the shelf, and return what unindexes those that go."""
        index, coming, going = self.database.index, dict[str, str](), list[str]()
        for changed, now in self.changes.items():
            then = self._stored[changed]
            moved = isinstance(now, Lesson) and now.task != getattr(then, "task", None)
            if (
                isinstance(now, Lesson)
                and shelf_of(now) == key
                and (moved or shelf_of(then) != key)
            ):
                coming[now.id] = now.task or ""
            elif shelf_of(then) == key != shelf_of(now):
                going.append(then.id)
        if not coming and not going:
            return lambda: None
        old = self.get(key) or Shelf(id=shelf_id(self.namespace, key))
        new, outgrown = old.after(list(coming), going), {}
        if new.size > LARGE and not old.large:
            new, outgrown = replace(new, large=True), index.read(old)
            index.add(new, outgrown)
        index.add(new, vectors := {id: self.embed(task).vector for id, task in coming.items()})
        self.put(key, new)

        def clean_up() -> None:
            if not new.large:
                index.follow(old, new, vectors, set(going))
            index.remove(new, going)
            index.remove(old, list(outgrown))

        return clean_up

    def _id(self, key: Key[Any]) -> str:
        return f"{self._space}/{key.name}"

    def _lesson(self, stored: StoredLesson, baselines: bool) -> Lesson:
        own = stored.total
        counts: dict[str, Any] = {"uses": own["uses"], "helped": own["helped"]}
        if baselines:
            counts["evidence"] = found if (found := stored.counted()).by_chance else None
            graded, failed = (self[key].total for key in _baseline_keys(stored))
            # First attempts that had it, its own task's included, are no baseline.
            without = max(0, graded["graded"] - own["uses"] - own["own_uses"])
            misses = max(0, failed["failed"] - (own["uses"] - own["helped"]) - own["own_misses"])
            counts |= {"baseline_uses": without, "baseline_passed": max(0, without - misses)}
        return Lesson(**{name: getattr(stored, name) for name in _OWN}, **counts)


def shelf_of(record: object) -> Key[Shelf] | None:
    """Where a record is indexed, if it is a lesson that reaches similar tasks."""
    if isinstance(record, Lesson) and record.reach == "similar tasks":
        return EXAMPLES if record.kind == "example" else LESSONS
    return None


def shelf_id(namespace: str, key: Key[Shelf]) -> str:
    return digest(namespace) if key == LESSONS else digest(namespace, key.name)


def _baseline_keys(lesson: Lesson) -> tuple[Key[Counts], Key[Counts]]:
    """The records that count a lesson's chances to fail, and its failures."""
    graded = check_key(lesson.check)
    return graded, mistake_key(lesson.check, lesson.mistake) if lesson.mistake else graded
