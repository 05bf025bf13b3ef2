"""A whole namespace as lines of JSON, which is what an export holds and a migration produces.

Each line names its kind in `row`. A lesson has two: what it says, and its `record`, which is the
part that runs change. Vectors are left out.
"""

from collections.abc import Callable, Container, Iterator
from dataclasses import fields, replace
from datetime import datetime
from typing import Any

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.lesson import Lesson, TrackRecord
from langgraph_reflexion.memory.privacy.redaction import Redact, redacted
from langgraph_reflexion.memory.privacy.sharing import for_everyone
from langgraph_reflexion.memory.storage.ledger import Ledger
from langgraph_reflexion.memory.storage.schema import (
    CONTROL,
    DAYS,
    DRAWS,
    EVENTS,
    GROUP,
    LESSONS,
    MARKS,
    MISTAKES,
    RUNS,
    SETTING_TYPES,
    SETTINGS,
    TASKS,
    SettingRow,
)
from langgraph_reflexion.memory.storage.tables import R, Rows, Table, adapter_of

Line = dict[str, Any]

TABLES: dict[str, Table[Any]] = {
    table.name: table for table in (EVENTS, TASKS, MISTAKES, DRAWS, DAYS, SETTINGS, RUNS, MARKS)
}
RECORD_FIELDS = [field.name for field in fields(TrackRecord)]

_FIRST = ("row", "kind", "status", "text", "task")


def lines_of(ledger: Ledger, namespace: str) -> Iterator[Line]:
    """The lessons and then the examples, each oldest first. All else follows, sorted by its key."""
    with ledger.at_one_moment() as sql:
        rows, portable = Rows(sql, digest(namespace)), "AND kind IN ('learned', 'rejected')"
        lessons = rows.select(LESSONS, "ORDER BY kind = 'example', created_at, id")
        others = {x: rows.select(x, portable if x is MARKS else "") for x in TABLES.values()}
    records = []
    for lesson in lessons:
        line = _as_line("lesson", lesson) | {"author": lesson.author}
        record = {name: line.pop(name) for name in RECORD_FIELDS if name in line}
        records.append({"row": "record", "lesson": lesson.id, **record})
        del line["namespace"]
        line["exported_as"] = digest(lesson.text)  # so that a load can tell an edit
        yield {name: line[name] for name in (*_FIRST, *sorted(line)) if name in line}
    yield from records
    for table, found in others.items():
        if table is EVENTS:  # an edit may have removed words that must not be passed on
            found = [replace(event, version=None, before=None) for event in found]
        yield from (_as_line(table.name, row) for row in sorted(found, key=table.key_of))


class Snapshot:
    """The rows that some lines describe.

    Attributes:
        edited: The ids of the lessons whose text was changed after the export.
    """

    def __init__(self, namespace: str = "") -> None:
        self.namespace, self.edited = namespace, set[str]()
        self._lessons: dict[str, Lesson] = {}
        self._records: dict[str, dict[str, Any]] = {}
        self._rows: dict[Table[Any], dict[Any, Any]] = {table: {} for table in TABLES.values()}

    def add(self, line: Line) -> None:
        """Raises `ValueError` if the line is not valid."""
        given = {name: value for name, value in line.items() if name != "row"}
        if (kind := line.get("row")) == "lesson":
            self._add_lesson(given)
        elif kind == "record":
            id = str(given.pop("lesson", None))
            record = adapter_of(TrackRecord).validate_python(given)
            self._records.setdefault(id, {}).update({x: getattr(record, x) for x in given})
        elif table := TABLES.get(str(kind)):
            row = adapter_of(table.row).validate_python(given)
            if table is SETTINGS:
                _check_setting(row)
            self._rows[table][table.key_of(row)] = row
        else:
            raise ValueError(f'"row" is {kind!r}, which names no kind of row')

    def redact(self, redact: Redact | None) -> None:
        """Remove the secrets from all text of users or models, and pass it through `redact`."""
        self._lessons = {id: redacted(x, redact) for id, x in self._lessons.items()}
        self._rows[MISTAKES] = {k: redacted(x, redact) for k, x in self._rows[MISTAKES].items()}

    def forget(self, forgotten_since: Callable[[str | None, float], bool]) -> None:
        """Take out what came from users who have been forgotten since."""

        def is_kept(lesson: Lesson) -> bool:
            learned = lesson.user and datetime.fromisoformat(lesson.created_at).timestamp()
            return not forgotten_since(lesson.user, learned or 0)

        self._lessons = {id: x for id, x in self._lessons.items() if is_kept(x)}
        self.edited &= self._lessons.keys()
        for key, row in self._rows[MISTAKES].items():
            if forgotten_since(row.user, 0):
                self._rows[MISTAKES][key] = replace(row, task=None, task_id=None, user=None)
        for key, run in self._rows[RUNS].items():
            if forgotten_since(run.user, run.at):
                blank: dict[str, Any] = dict.fromkeys(["user", "holdout", "turn", "reply"])
                self._rows[RUNS][key] = replace(run, forgotten=True, lessons=(), **blank)

    def lessons(self) -> list[Lesson]:
        """A lesson is only proven where its record has the proof."""
        whole = (replace(x, **self._records.get(id, {})) for id, x in self._lessons.items())
        return [
            replace(x, status="trial" if x.author == "model" else "approved")
            if x.status == "proven" and not x.trial.proof
            else x
            for x in whole
        ]

    def rows(self, table: Table[R], lesson_ids: Container[str]) -> list[R]:
        """A table's rows, except those that belong to a lesson with none of these ids."""

        def is_wanted(row: Any) -> bool:
            owner = getattr(row, "lesson", getattr(row, "subject", GROUP))
            return owner in (GROUP, CONTROL) or owner in lesson_ids

        return list(filter(is_wanted, self._rows[table].values()))

    def _add_lesson(self, given: Line) -> None:
        exported_as = given.pop("exported_as", None)
        given["namespace"] = self.namespace or given.get("namespace")
        lesson = adapter_of(Lesson).validate_python(given)
        if not (lesson.text.strip() and 0 < len(lesson.id) <= 200):
            raise ValueError('a lesson needs its "text" and its "id"')
        if exported_as not in (None, digest(lesson.text)):
            self.edited.add(lesson.id)
        if lesson.audience == "everyone" and lesson.own_values:  # a reviewer shared it in the file
            lesson = replace(lesson, **for_everyone(lesson))
        if self._lessons.setdefault(lesson.id, lesson) != lesson:
            raise ValueError(f"an earlier line has the lesson {lesson.id} too")


def _check_setting(row: SettingRow) -> None:
    if row.name not in SETTING_TYPES:
        raise ValueError(f"there is no setting {row.name!r}")
    adapter_of(SETTING_TYPES[row.name]).validate_python(row.value)


def _as_line(kind: str, row: object) -> Line:
    return {"row": kind, **adapter_of(type(row)).dump_python(row, exclude_defaults=True)}
