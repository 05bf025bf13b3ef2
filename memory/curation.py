"""What a person decides about lessons: approve, reject, delete, and forget a user."""

from collections.abc import Sequence
from typing import cast

from langgraph_reflexion.memory.chroma.transaction import EXAMPLES, Transaction
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.records import (
    History,
    Key,
    Record,
    Ungraded,
    lesson_key,
    mistake_key,
    rejection_keys,
)


def approve(records: Transaction, lesson: Lesson) -> None:
    """It lifts a rejection too. An example takes the place of its task's earlier one."""
    if lesson.status not in ("pending", "rejected"):
        return
    for key in rejection_keys(lesson):
        records.put(key, None)
    if lesson.kind == "example":
        for other in records.lessons(records.nearest(EXAMPLES, lesson.task or "", 8)):
            if other.task == lesson.task and other.id != lesson.id:
                records.save(other, status="retired")
    afresh = records[lesson_key(lesson.id)].afresh() if lesson.evidence else {}
    records.save(lesson, status=lesson.status_in_use, **afresh)


def reject(records: Transaction, lesson: Lesson) -> None:
    records.save(lesson, status="rejected")
    for key in rejection_keys(lesson):
        records.put(key, Record())


def delete(records: Transaction, lessons: Sequence[Lesson], user: str | None = None) -> None:
    """A mistake's history quotes the task on which it was first made, so that goes too."""
    for lesson in lessons:
        records.delete(lesson)
    tasks = {lesson.task for lesson in lessons if lesson.task}
    mistakes = {mistake_key(x.check, x.mistake) for x in lessons if x.mistake}
    records.fetch(keys := [key for key in records.keys() if key.kind in (History, Ungraded)])  # noqa: SIM118
    for key in keys:
        record = records.get(key)
        if isinstance(record, History):
            if record.task in tasks or (user and record.user == user) or key in mistakes:
                records.update(key, task=None, task_id=None, user=None)
        elif isinstance(record, Ungraded) and user:
            others = {id: run for id, run in record.runs.items() if run.get("user") != user}
            records.update(cast(Key[Ungraded], key), runs=others)


def forget(records: Transaction, user: str) -> int:
    theirs = [lesson for lesson in records.all_lessons() if lesson.user == user]
    delete(records, theirs, user)
    return len(theirs)
