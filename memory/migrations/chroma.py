"""Read a store whose records are rows in Chroma, and move a server's into a SQL ledger.

Formats 1 and 2 kept every store so, and format 3 that of a server with no ledger.

- Format 1 had a field for each value, each linked lesson and each process that had counted.
- From format 2 on, a record is JSON in the field `json`. A long one goes on in `ID+1`, `ID+2`...
- A write that was cut short may wait to be finished: as `staged` records in format 2, and as a
  `plan` that is `due` in format 3.
"""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory.migrations.ledger import OldVectors, Spaces, fill
from langgraph_reflexion.memory.storage.chroma.connection import Connection, DamagedError
from langgraph_reflexion.memory.storage.chroma.index import COLUMNS, vectors_in
from langgraph_reflexion.memory.storage.database import Database
from langgraph_reflexion.memory.storage.schema import FORMAT, Header

Fields = dict[str, Any]

OPEN_AT_ONCE = 20  # collections, each with four files

_LEDGER = "ledger"
_GROUPS = {"tally": "tallies", "link": "links"}
_TRANSIENT = ("shelf", "plan", "staged", "restoring")


def read_header(connection: Connection) -> Header | None:
    found = connection.call(_LEDGER, "get", ids=["header"], include=["metadatas"])
    for fields in found["metadatas"] if found else ():
        values = {name: json.loads(text) for name, text in fields.items() if name != "type"}
        return Header.parse(json.dumps(values))
    return None


def mark_moved(connection: Connection, header: Header) -> None:
    """Leave a header that every release refuses, so that none takes this for an empty store."""
    moved = asdict(replace(header, format=FORMAT, upgrading=False, moved=True))
    connection.put(_LEDGER, "header", {name: json.dumps(x) for name, x in moved.items()})


def read_records(connection: Connection) -> Spaces:
    """The records, as they are once every waiting write is finished."""
    pages = connection.matching(_LEDGER, None, ["metadatas"])
    rows = {
        id: x for page in pages for id, x in zip(page["ids"], page["metadatas"], strict=True) if x
    }
    for due in [id for id in rows if id.partition("/")[2] == "due"]:
        _carry_out(due, rows)
    spaces: Spaces = defaultdict(dict)
    for id, fields in rows.items():
        space, _, name = id.partition("/")
        if name and fields.get("namespace") and (text := _json_of(id, rows)):
            spaces[space][name] = text
    return {space: _rolled_back(records) for space, records in spaces.items()}


def read_vectors(connection: Connection, generation: int) -> OldVectors:
    """All the vectors that can be read. A kill may have damaged a collection."""
    vectors: OldVectors = {}
    names = [name for name in connection.names() if name.startswith(f"index-{generation}-")]
    for number, name in enumerate(names, 1):
        if number % OPEN_AT_ONCE == 0:
            connection.close()
        with suppress(DamagedError):
            for page in connection.matching(name, None, COLUMNS):
                for id, vector in vectors_in(page).items():
                    shelf, _, lesson = id.rpartition("/")  # a shared collection's ids name it
                    vectors[shelf or name.rpartition("-")[2], lesson] = vector
    return vectors


def move(server: Connection, database: Database) -> int:
    """Move a server's own store into an empty ledger. After a kill, run it again."""
    ledger, embedder = database.ledger, database.embedder
    if not (header := read_header(server)):
        raise InputError(f"{server.label} holds no lessons of its own to move.")
    header.check(server.label, embedder.name)
    if database.namespaces() and not header.moved:
        raise InputError(
            f"{ledger.label} holds lessons already, so nothing was moved. Move into an empty "
            "ledger. Then you can export each namespace, and load the file into this one."
        )
    mark_moved(server, header)  # from now on, no earlier release writes behind us
    vectors, spaces = read_vectors(server, header.generation), read_records(server)
    with ledger.transaction("") as sql:
        count = sum(fill(sql, space, spaces[space], vectors, embedder) for space in spaces)
    for name in (name for name in server.names() if name.startswith("index-")):
        server.drop(name)
    server.drop(_LEDGER)
    mark_moved(server, header)
    database.reindex()
    return count


def _carry_out(due: str, rows: dict[str, Fields]) -> None:
    pieces = (f"{due.partition('/')[0]}/plan/{n}" for n in range(int(rows[due]["pieces"])))
    plan = json.loads("".join(rows[id]["json"] for id in pieces))
    rows |= plan["rows"]
    for id in plan["surplus"]:
        rows.pop(id, None)


def _json_of(id: str, rows: dict[str, Fields]) -> str | None:
    if "json" in (fields := rows[id]):
        more = (f"{id}+{number}" for number in range(1, int(fields.get("parts") or 1)))
        return "".join(rows[part]["json"] for part in (id, *more))
    if "/lesson/" in id and "text" not in fields:  # counts that came after its lesson was deleted
        return None
    record: dict[str, Any] = {}
    for field, text in fields.items():
        group, _, member = field.partition(":")
        if member:
            record.setdefault(_GROUPS[group], {})[member] = json.loads(text)
        elif field != "type" and (field != "namespace" or "text" in fields):
            record[field] = json.loads(text)
    return json.dumps(record)


def _rolled_back(records: dict[str, str]) -> dict[str, str]:
    if "restoring" in records:
        count = json.loads(records["restoring"]).get("staged", 0)
        staged = (json.loads(records[f"staged/{number}"])["records"] for number in range(count))
        records = {name: json.dumps(fields) for group in staged for name, fields in group.items()}
    return {name: x for name, x in records.items() if name.partition("/")[0] not in _TRANSIENT}
