"""Merge an export into a namespace. What the store has stays, and no count is added twice."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from langgraph_reflexion.memory.chroma.transaction import Transaction
from langgraph_reflexion.memory.chroma.transfer import Row
from langgraph_reflexion.memory.records import (
    HOUSE,
    Counts,
    History,
    Links,
    Record,
    StoredLesson,
    lesson_key,
    rejection_keys,
)


class Loaded(int):
    """How many of a file's lessons were loaded.

    Attributes:
        skipped: The ids of the others, which the store has rejected, or has in another form.
    """

    skipped: list[str]

    def __new__(cls, count: int, skipped: Sequence[str] = ()) -> Self:
        loaded = super().__new__(cls, count)
        loaded.skipped = list(skipped)
        return loaded


def merge(rows: Sequence[Row], transaction: Transaction) -> Loaded:
    lessons = [(row.record, row.edited) for row in rows if isinstance(row.record, StoredLesson)]
    transaction.fetch(key for lesson, _ in lessons for key in rejection_keys(lesson))
    skipped = [x.id for x, edited in lessons if not _merge_lesson(transaction, x, edited)]
    for key, record, _ in rows:
        if not isinstance(record, StoredLesson):
            transaction.put(key, _merged(transaction.get(key), record))
    house = transaction[HOUSE].links
    unused = set(house) - {x.id for x in transaction.lessons(house) if x.reach != "nothing"}
    if unused:
        transaction.update(HOUSE, links={id: house[id] for id in house if id not in unused})
    return Loaded(len(lessons) - len(skipped), skipped)


def _merge_lesson(transaction: Transaction, lesson: StoredLesson, edited: bool) -> bool:
    known = transaction.get(key := lesson_key(lesson.id))
    rejected = any(transaction.get(x) for x in rejection_keys(lesson))
    if rejected and lesson.status != "rejected":
        return False
    if known and known.text != lesson.text and not edited:
        return False
    transaction.put(key, _merged(known, lesson))
    if edited and not (known and known.text == lesson.text):
        transaction.save(lesson, **transaction[key].reworded(lesson.text))
        return True
    stored = transaction.save(lesson)
    return stored.reach == lesson.reach or edited


def _merged(known: Record | None, record: Record) -> Record:
    if isinstance(known, Links) and isinstance(record, Links):
        return Links(links=known.links | record.links)
    if not isinstance(known, Counts) or not isinstance(record, Counts):
        return known or record
    tallies = dict(known.tallies)
    for writer, counts in record.tallies.items():
        mine = tallies.get(writer, {})
        tallies[writer] = mine | {name: max(n, mine.get(name, 0)) for name, n in counts.items()}
    merged = replace(record, **known.plain()) if isinstance(known, History) else known
    return replace(merged, tallies=tallies)
