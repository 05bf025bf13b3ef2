"""Export a namespace as JSON Lines, and load one.

The first line is a header, then come the lessons, then the other records. Vectors are left out, so
a file loads under any embedding model. Format 2 adds examples, evidence and decisions.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.chroma.header import FORMAT
from langgraph_reflexion.memory.chroma.transaction import COUNTS, Transaction
from langgraph_reflexion.memory.records import (
    KINDS,
    SINGLES,
    History,
    Key,
    Record,
    StoredLesson,
    key_named,
    lesson_key,
)
from langgraph_reflexion.memory.redaction import Redact, redacted

Line = dict[str, Any]


class Row(NamedTuple):
    key: Key[Record]
    record: Record
    edited: bool  # whether someone changed a lesson's text in the file


_SINGLE = {key.name for key in SINGLES}
_KEY = re.compile(rf"{'|'.join(_SINGLE)}|({'|'.join(set(KINDS) - _SINGLE)})/[0-9a-f]{{16}}")
_VALIDATORS = {kind: TypeAdapter(kind) for kind in KINDS.values()}


def export(transaction: Transaction, path: Path) -> int:
    keys = sorted(transaction.keys(), key=lambda key: key.kind is not StoredLesson)
    transaction.fetch(keys)
    lines = [_line(key, record) for key in keys if (record := transaction.get(key))]
    header = {"format": FORMAT, "namespace": transaction.namespace, "rows": len(lines)}
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in [header, *lines])
    try:
        with replacing(path) as partial:
            partial.write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return sum("text" in line for line in lines)


def _line(key: Key[Record], record: Record) -> Line:
    line = {"row": key.name, **dict(sorted(record.plain().items()))}
    if isinstance(record, StoredLesson):  # the sums are for readers: `tallies` is what loads
        del line["namespace"]
        line |= {"author": record.author, **{name: record.total[name] for name in COUNTS[:2]}}
        line["exported_as"] = digest(record.text)  # so that a load can tell an edit
    return line


def read(path: Path, namespace: str, redact: Redact | None) -> Iterator[Row]:
    """An export's records, as they would be in `namespace`."""
    try:
        lines = [(n, raw) for n, raw in enumerate(path.read_bytes().splitlines(), 1) if raw.strip()]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not lines:
        raise InputError(f"{path} is empty. Nothing was loaded.")
    expected = None
    for number, raw in lines:
        try:
            line = json.loads(raw.decode("utf-8-sig"))
            if not isinstance(line, dict):
                raise ValueError("it is not a JSON object")
            if expected is None:
                expected = _row_count(line)
            else:
                yield _parse(line, namespace, redact)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number}: {_why(error)}. Nothing was loaded."
            ) from error
    if expected != len(lines) - 1:
        raise InputError(
            f"{path} has {len(lines) - 1} rows, and its header says {expected}. If you "
            'added or removed lines, correct "rows" there. Nothing was loaded.'
        )


def _row_count(header: Line) -> int:
    if not isinstance(header.get("format"), int) or not isinstance(header.get("rows"), int):
        raise ValueError("it is not the header of a lesson export")
    if header["format"] > FORMAT:
        raise ValueError(f"format {header['format']} is newer; upgrade langgraph-reflexion")
    return int(header["rows"])


def _parse(line: Line, namespace: str, redact: Redact | None) -> Row:
    if not _KEY.fullmatch(name := str(line.pop("row", None))):
        raise ValueError(f'"row" is {name!r}, which names no kind of row')
    edited = line.pop("exported_as", None) not in (None, digest(line.get("text")))
    if (key := key_named(name)).kind in (StoredLesson, History):
        line = redacted(line, redact)
    if key.kind is StoredLesson:
        line = {
            **{name: x for name, x in line.items() if name not in COUNTS},
            "namespace": namespace,
        }
    record = _VALIDATORS[key.kind].validate_python(line)
    if isinstance(record, StoredLesson) and not (
        key == lesson_key(record.id) and record.text.strip()
    ):
        raise ValueError('a lesson needs its "text", and an "id" that matches its "row"')
    return Row(key, record, edited)


def _why(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg})"
    return "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
