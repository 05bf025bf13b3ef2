"""Fill today's tables from an earlier store, in one transaction. A kill leaves it as it was."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from langgraph_reflexion.core.errors import StoreError, describe
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.migrations.records import INVALID, Record, converted
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.ledger import Ledger, Sql
from langgraph_reflexion.memory.storage.records import own_task_links
from langgraph_reflexion.memory.storage.schema import FORMAT, LESSONS, TASKS, Header, create_tables
from langgraph_reflexion.memory.storage.shelves import as_vector, shelve_all
from langgraph_reflexion.memory.storage.similarity import Embedder, Vector
from langgraph_reflexion.memory.storage.snapshot import TABLES, Snapshot
from langgraph_reflexion.memory.storage.tables import Rows

Spaces = dict[str, dict[str, str]]
"""By space, each record's JSON under its name."""

OldVectors = dict[tuple[str, str], Vector]
"""By shelf and lesson."""


def upgrade_ledger(ledger: Ledger, embedder: Embedder, *, reembedding: bool) -> bool:
    """Upgrade a SQL ledger of format 3 in place. Returns whether it had that format."""
    if not (header := Header.read(ledger)) or header.format >= FORMAT:
        return False
    header.check(ledger.label, None if reembedding else embedder.name)
    try:
        _upgrade(ledger, embedder)
    except StoreError as error:
        raise StoreError(
            f"{error} This stopped its upgrade from format {header.format}, which changed nothing."
        ) from error.__cause__
    return True


def _upgrade(ledger: Ledger, embedder: Embedder) -> None:
    with ledger.transaction("") as sql:
        ledger.lock_table("reflexion_records", sql)  # an earlier release may be writing
        if not (header := Header.read(sql)) or header.format >= FORMAT:
            return
        notices.info("Upgrading %s to format %d.", ledger.label, FORMAT)
        create_tables(sql)
        spaces: Spaces = defaultdict(dict)
        for space, id, text in sql.run(
            "SELECT space, id, json FROM reflexion_records WHERE kind NOT IN ('shelf', 'header')"
        ):
            spaces[space][id.partition("/")[2]] = text
        for space, records in spaces.items():
            fill(sql, space, records, _vectors(sql, space, header.generation), embedder)
        sql.run("DELETE FROM reflexion_records WHERE id <> 'header'")
        sql.run("DROP TABLE reflexion_vectors")
        replace(header, format=FORMAT, generation=header.generation + 1).write(sql)


def fill(
    sql: Sql, space: str, records: Mapping[str, str], vectors: OldVectors, embedder: Embedder
) -> int:
    """Store a namespace's old records, and return how many lessons it has.

    Lessons' own words are embedded, and a task only if its vector is not among `vectors`.
    """
    snapshot, rows = _snapshot(sql.label, records), Rows(sql, space)
    tasks = {lesson.id: lesson.search_text for lesson in snapshot.lessons()}
    snapshot.redact(None)
    lessons = {lesson.id: lesson for lesson in snapshot.lessons()}
    rows.put(LESSONS, *lessons.values())
    for table in TABLES.values():
        rows.put(table, *snapshot.rows(table, lessons))
    rows.put(TASKS, *own_task_links(lessons.values()), overwrite=False)
    places = {(_old_shelf(x), x.id): tasks[x.id] for x in lessons.values()}
    known = {task: vectors[place] for place, task in places.items() if place in vectors}
    shelve_all(sql, space, lessons, known, embedder)
    return len(lessons)


def _snapshot(label: str, texts: Mapping[str, str]) -> Snapshot:
    snapshot, records, name = Snapshot(), dict[str, Record](), ""
    try:
        for name, text in texts.items():
            records[name] = json.loads(text)
        for name, record in records.items():
            for line in converted(name, record, records):
                snapshot.add(line)
    except INVALID as error:
        raise StoreError(f"{label} is damaged, in the record {name}. {describe(error)}") from None
    return snapshot


def _vectors(sql: Sql, space: str, generation: int) -> OldVectors:
    shelves = sql.run(
        "SELECT json FROM reflexion_records WHERE kind = 'shelf' AND space = ?", [space]
    )
    query = "SELECT lesson, vector FROM reflexion_vectors WHERE generation = ? AND shelf = ?"
    return {
        (shelf, lesson): as_vector(stored)
        for shelf in (json.loads(text)["id"] for (text,) in shelves)
        for lesson, stored in sql.run(query, [generation, shelf])
        if stored
    }


def _old_shelf(lesson: Lesson) -> str:
    return digest(lesson.namespace, *["shelf/examples"] * (lesson.kind == "example"))
