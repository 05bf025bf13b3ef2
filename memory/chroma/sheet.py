"""One namespace's rows for the length of one operation: read as needed, written in one go.

| Row | Holds |
|---|---|
| `lesson/ID` | a lesson's fields, and its `uses` and `helped` |
| `check/…` | how many first attempts a check `graded`, and how many `failed` |
| `mistake/…` | how often it `failed` a first attempt, its first task, its rule's `generation` |
| `task/…` | a field for each lesson of that task |
| `house` | a field for each house rule, whose value is its priority |
| `run/…` | nothing: it marks a run as learned |
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from typing import Any

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.chroma.database import Database
from langgraph_reflexion.memory.chroma.ledger import TALLY, Row, tally
from langgraph_reflexion.memory.lesson import Lesson

HOUSE = "house"
LINK = "link:"
COUNTS = ("uses", "helped", "baseline_uses", "baseline_passed")
STORED = tuple(field.name for field in fields(Lesson) if field.name not in COUNTS)


def lesson_key(id: str) -> str:
    return f"lesson/{id}"


def check_key(check: str | None) -> str:
    """`None` stands for the attempt as a whole."""
    return f"check/{digest(check)}"


def mistake_key(check: str | None, mistake: str) -> str:
    return f"mistake/{digest(check, mistake)}"


def task_key(task_id: str) -> str:
    return f"task/{digest(task_id)}"


def run_key(run_id: str) -> str:
    return f"run/{digest(run_id)}"


class Sheet:
    """Hold `database.connection.writing` from the first read to `commit` when changing counts."""

    def __init__(self, database: Database, namespace: str) -> None:
        self.database, self.namespace = database, namespace
        self._prefix = f"{digest(namespace)}/"
        self._rows: dict[str, Row] = {}
        self._changes: defaultdict[str, Row] = defaultdict(dict)
        self._was_indexed: dict[str, bool] = {}

    def fetch(self, keys: Iterable[str]) -> None:
        """Read in one call those that are not at hand."""
        if missing := [key for key in keys if key not in self._rows]:
            found = self.database.read([self._prefix + key for key in missing])
            self._rows |= {key: found.get(self._prefix + key, {}) for key in missing}

    def fetch_all(self) -> dict[str, Row]:
        found = self.database.ledger.scan("namespace", self.namespace)
        self._rows |= {id.removeprefix(self._prefix): row for id, row in found}
        return dict(self._rows)

    def __getitem__(self, key: str) -> Row:
        self.fetch([key])
        return self._rows[key]

    def set(self, key: str, values: Row) -> None:
        row = self[key]
        values = {**values, "namespace": self.namespace, "type": key.partition("/")[0]}
        if changed := {name: value for name, value in values.items() if row.get(name) != value}:
            row.update(changed)
            self._changes[key].update(changed)

    def count(self, key: str, **increments: int) -> None:
        row = self[key]
        field = TALLY + self.database.writer
        counts = Counter[str](row.get(field, {}))
        counts.update({name: int(step) for name, step in increments.items()})
        self.set(key, {field: dict(counts)})

    def links(self, key: str) -> list[str]:
        """The ids of the lessons linked from a row, highest priority first."""
        row = self[key]
        linked = [name for name, value in row.items() if name.startswith(LINK) and value]
        return [name.removeprefix(LINK) for name in sorted(linked, key=row.__getitem__)[::-1]]

    def link(self, key: str, lesson: Lesson) -> None:
        """A person's lessons come first, then those that were needed most recently."""
        self.set(key, {LINK + lesson.id: time.time() * (2 if lesson.author == "person" else 1)})

    def lessons(self, ids: Iterable[str], *, baselines: bool = True) -> list[Lesson]:
        keys = [lesson_key(id) for id in dict.fromkeys(ids)]
        self.fetch(keys)
        rows = [row for key in keys if (row := self[key]).get("text")]
        if baselines:
            self.fetch(key for row in rows for key in _baseline_keys(row))
        return [self._lesson(row, baselines) for row in rows]

    def lesson(self, id: str) -> Lesson | None:
        return next(iter(self.lessons([id])), None)

    def save(self, lesson: Lesson, **changes: Any) -> Lesson:
        """Write a new lesson, or changes to one, and keep its links in step."""
        before = self.lesson(lesson.id)
        self._was_indexed.setdefault(lesson.id, bool(before and before.reach == "similar tasks"))
        lesson = replace(before or lesson, **changes)
        values = asdict(lesson)
        # Defaults stay unwritten, so that two writers of one new rule cannot undo each other.
        stored = {name: values[name] for name in STORED if values[name] not in (None, False)}
        self.set(lesson_key(lesson.id), stored)
        homes = [HOUSE] * lesson.house + ([task_key(lesson.task_id)] if lesson.task_id else [])
        for key in homes:
            if lesson.status == "retired":
                self.set(key, {LINK + lesson.id: None})
            elif lesson.author == "person" or not self[key].get(LINK + lesson.id):
                self.link(key, lesson)
        return lesson

    def delete(self, lesson: Lesson) -> None:
        self.save(lesson, status="retired")
        self.commit()
        self.database.ledger.remove([self._prefix + lesson_key(lesson.id)])

    def commit(self) -> None:
        """Index first and unindex last: recall ignores a vector whose lesson is not live."""
        touched = self.lessons(self._was_indexed, baselines=False)
        moved = [x for x in touched if (x.reach == "similar tasks") != self._was_indexed[x.id]]
        self.database.index([x for x in moved if x.reach == "similar tasks"])
        self.database.ledger.write({self._prefix + key: row for key, row in self._changes.items()})
        self.database.unindex(self.namespace, [x.id for x in moved if x.reach != "similar tasks"])
        self._changes.clear()
        self._was_indexed.clear()

    def _lesson(self, row: Row, baselines: bool) -> Lesson:
        own = tally(row)
        counts: Row = {"uses": own["uses"], "helped": own["helped"]}
        if baselines:
            graded, failed = (tally(self[key]) for key in _baseline_keys(row))
            # First attempts that had it, its own task's included, are no baseline.
            without = max(0, graded["graded"] - own["uses"] - own["own_uses"])
            misses = max(0, failed["failed"] - (own["uses"] - own["helped"]) - own["own_misses"])
            counts |= {"baseline_uses": without, "baseline_passed": max(0, without - misses)}
        return Lesson(**{name: row[name] for name in STORED if name in row}, **counts)


def _baseline_keys(row: Row) -> tuple[str, str]:
    """The rows that count a lesson's chances to fail, and its failures."""
    check, mistake = row.get("check"), row.get("mistake")
    return check_key(check), mistake_key(check, mistake) if mistake else check_key(check)
