"""Bring a store of format 1 to format 2, in place. After a kill it goes on where it was.

Format 1 had a row's field for each value, each linked lesson and each process that had counted,
and a collection for each namespace.
"""

import json
import logging
from dataclasses import replace
from typing import Any

from langgraph_reflexion.memory.chroma.cache import Changes, Row
from langgraph_reflexion.memory.chroma.connection import FLUSH_EVERY, Connection
from langgraph_reflexion.memory.chroma.header import FORMAT, Header
from langgraph_reflexion.memory.chroma.index import LARGE, Index, Shelf
from langgraph_reflexion.memory.chroma.ledger import LEDGER, Ledger, record_rows

logger = logging.getLogger(__name__)

OPEN_AT_ONCE = 20  # collections, each with four files
_GROUPS = {"tally": "tallies", "link": "links"}


def upgrade(connection: Connection, header: Header) -> None:
    logger.info("Upgrading a lesson store to format %d.", FORMAT)
    ledger, index = Ledger(connection), Index(connection, header.generation)
    # From here on, the old release refuses the store, so it cannot write behind us.
    replace(header, format=FORMAT, upgrading=True).save(ledger)

    for page in connection.pages([id for id in connection.ids(LEDGER) if "/" in id]):
        old = {id: row for id, row in ledger.read(page).items() if "json" not in row}
        ledger.write(_converted(id, row) for id, row in old.items() if "namespace" in row)

    index.drop_other_generations()
    for number, name in enumerate(connection.names(), 1):
        if number % OPEN_AT_ONCE == 0:
            connection.reopen()
        if name.startswith("index-") and (id := name.rpartition("-")[2]) != "shared":
            size = connection.call(name, "count")
            shelf = Shelf(id=id, size=size, version=size, large=size > LARGE)
            if not shelf.large:
                index.add(shelf, index.read(replace(shelf, large=True)))
            ledger.write([record_rows(f"{id}/shelf/lessons", shelf.plain())])
            if not shelf.large:
                connection.drop(name)

    connection.call(LEDGER, "modify", configuration={"hnsw": {"sync_threshold": FLUSH_EVERY}})
    connection.reopen()
    replace(header, format=FORMAT, upgrading=False).save(ledger)


def _converted(id: str, row: Row) -> Changes:
    record: dict[str, Any] = {}
    for field, text in row.items():
        group, _, member = field.partition(":")
        if member:
            record.setdefault(_GROUPS[group], {})[member] = json.loads(text)
        elif field != "type" and (field != "namespace" or "text" in row):
            record[field] = json.loads(text)
    if "/lesson/" in id and "text" not in row:  # counts that came after its lesson was deleted
        return {id: dict.fromkeys(row)}
    rows = record_rows(id, record)
    return {**rows, id: {**dict.fromkeys(row), **rows[id]}}
