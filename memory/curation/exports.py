"""Export a namespace as JSON Lines that a pull request can review, and load such a file.

A header comes first, then the lines of a `Snapshot`, and last a line that says that the file is
whole. It has no vectors, so it loads under any embedding model.
"""

import json
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.memory.curation.decisions import edit
from langgraph_reflexion.memory.guards.expressions import checked_guard
from langgraph_reflexion.memory.lesson import USE_COUNTS, Lesson
from langgraph_reflexion.memory.migrations.records import INVALID, converted
from langgraph_reflexion.memory.privacy.redaction import Redact
from langgraph_reflexion.memory.storage.database import Database
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import (
    DAYS,
    DRAWS,
    EVENTS,
    FORMAT,
    LESSONS,
    MISTAKES,
    TASKS,
    MistakeRow,
)
from langgraph_reflexion.memory.storage.snapshot import TABLES, Line, Snapshot, lines_of

END = {"end": True}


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


def export(database: Database, namespace: str, path: Path) -> int:
    """Write the file, and return how many lessons and examples it has."""
    header: Line = {"format": database.header().format, "namespace": namespace}
    lines: list[Line] = [header, *lines_of(database.ledger, namespace), END]
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    try:
        with replacing(path) as partial:
            partial.write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return sum(line.get("row") == "lesson" for line in lines)


def read_export(path: Path, namespace: str, redact: Redact | None) -> Snapshot:
    """An export of any format, as it would be in `namespace`."""
    if not (lines := list(_lines(path))):
        raise InputError(f"{path} is empty. Nothing was loaded.")
    (number, header), *body = lines
    snapshot, by_name = Snapshot(namespace), {str(line.get("row")): line for _, line in body}
    try:
        _check_header(header)
        for number, line in body:  # noqa: B007  the error names it
            if line == END:
                continue
            if header["format"] == FORMAT:
                snapshot.add(_with_checked_times(line))
                _check_guard(line)
            else:
                record = {name: value for name, value in line.items() if name != "row"}
                for one in converted(str(line.get("row")), record, by_name):
                    snapshot.add(one)
    except INVALID as error:
        raise _refusal(path, number, error) from error
    _check_whole(path, [line for _, line in lines])
    snapshot.redact(redact)
    return snapshot


def _check_guard(line: Line) -> None:
    if line.get("guard") is not None and checked_guard(line["guard"]) and not line.get("tool"):
        raise ValueError('a lesson with a "guard" needs its "tool"')


def merge(records: Records, snapshot: Snapshot, by: str | None) -> Loaded:
    """Add an export to the namespace. What the store has stays, and no count is added twice."""
    snapshot.forget(records.forgotten_since)
    theirs, skipped, merged = snapshot.lessons(), list[str](), list[Lesson]()
    own = {x.id: x for x in records.get_all(LESSONS, (lesson.id for lesson in theirs))}
    for lesson in theirs:
        known, edited = own.get(lesson.id, lesson), lesson.id in snapshot.edited
        barred = lesson.status != "rejected" and records.is_barred(lesson)
        if not barred and (edited or known.text == lesson.text):
            counted = max(known, lesson, key=lambda x: x.prompts + x.uses + x.own_uses)
            merged.append(replace(known, **{name: getattr(counted, name) for name in USE_COUNTS}))
        if barred or (not edited and _in_prompts(known) != _in_prompts(lesson)):
            skipped.append(lesson.id)
    records.store(merged)
    _merge_rows(records, snapshot, ids := {lesson.id for lesson in merged})
    for lesson in (x for x in theirs if x.id in snapshot.edited and x.id in ids):
        if lesson.id not in own or own[lesson.id].text != lesson.text:
            edit(records, own.get(lesson.id, lesson), by, lesson.text, what="edited: in an export")
    return Loaded(len(theirs) - len(skipped), skipped)


def roll_back(records: Records, snapshot: Snapshot, by: str | None) -> Loaded:
    """Replace the namespace with an export. A lesson that is in both keeps its history."""
    snapshot.forget(records.forgotten_since)
    theirs = {lesson.id: lesson for lesson in snapshot.lessons()}
    own = {x.id: x for x in records.get_all(LESSONS, theirs)}
    history = records.among(EVENTS, "lesson", own)
    # An edit in the file that an earlier load has applied is not applied again.
    applied = {id for id in snapshot.edited if id in own and own[id].text == theirs[id].text}
    changed = {id for id in own.keys() - applied if _differs(own[id], theirs[id])}
    records.clear()
    records.store(
        [
            own[id] if id in applied else replace(x, version=_next_version(x, own.get(id)))
            for id, x in theirs.items()
        ]
    )
    records.put(EVENTS, *history)
    _merge_rows(records, snapshot, theirs)
    for id in snapshot.edited - applied:
        edit(records, theirs[id], by, theirs[id].text, what="edited: in an export")
    for id in changed - snapshot.edited:
        records.note(id, "rolled back", by)
    return Loaded(len(theirs))


def _in_prompts(lesson: Lesson) -> tuple[str, ...]:
    return lesson.text, lesson.reach, lesson.audience, lesson.guard or ""


def _differs(one: Lesson, other: Lesson) -> bool:
    return any(
        getattr(one, x) != getattr(other, x) for x in ("text", "status", "audience", "guard")
    )


def _next_version(loaded: Lesson, known: Lesson | None) -> int:
    """A version never goes back, or a form that was opened earlier would seem current."""
    return max(loaded.version, known.version + _differs(loaded, known)) if known else loaded.version


def _merge_rows(records: Records, snapshot: Snapshot, lesson_ids: Container[str]) -> None:
    for table in TABLES.values():
        rows = snapshot.rows(table, lesson_ids)
        if table in (DRAWS, DAYS):
            held = {table.key_of(row): row.revision for row in records.select(table)}
            records.put(table, *(x for x in rows if x.revision > held.get(table.key_of(x), -1)))
        elif table is MISTAKES:
            own = {row.digest: row for row in records.select(MISTAKES)}
            records.put(table, *(_merged_mistake(own.get(x.digest, x), x) for x in rows))
        else:
            records.put(table, *rows, overwrite=table is TASKS)


def _merged_mistake(own: MistakeRow, theirs: MistakeRow) -> MistakeRow:
    counted = max(own, theirs, key=lambda row: (row.graded, row.failed))
    known: dict[str, Any] = {name: value for name, value in vars(own).items() if value}
    known.update(graded=counted.graded, failed=counted.failed)
    return replace(theirs, **known)


def _lines(path: Path) -> Iterator[tuple[int, Line]]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    for number, raw in enumerate(content.splitlines(), 1):
        try:
            if text := raw.decode("utf-8-sig").strip():
                if not isinstance(line := json.loads(text), dict):
                    raise ValueError("it is not a JSON object")
                yield number, line
        except (ValueError, RecursionError) as error:
            raise _refusal(path, number, error) from error


def _with_checked_times(line: Line) -> Line:
    """The line with its times as a store writes them, since they are compared as text."""
    times = {}
    for name in ("created_at", "repeated_at", "expires", "at", "day"):
        if isinstance(written := line.get(name), str) and written:
            try:
                moment = datetime.fromisoformat(written)
                moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
            except (ValueError, OverflowError):
                raise ValueError(f"{name} is {written!r}. Write it as in 2027-03-01") from None
            whole = moment.isoformat(timespec="microseconds")
            times[name] = moment.date().isoformat() if name == "day" else whole
    return line | times


def _check_header(header: Line) -> None:
    if not isinstance(header.get("format"), int):
        raise ValueError("it is not the header of a lesson export")
    if header["format"] > FORMAT:
        raise ValueError(f"format {header['format']} is newer; upgrade langgraph-reflexion")


def _check_whole(path: Path, lines: list[Line]) -> None:
    """A file that was cut short must not roll a namespace back to a part of itself."""
    header, *rows = lines
    if header["format"] >= 3 and END not in rows:
        raise InputError(
            f"{path} lacks its last line, {json.dumps(END)}, so it may have been cut short. If it "
            "is whole, add that line. Nothing was loaded."
        )
    if header["format"] < 3 and header.get("rows") != len(rows):
        raise InputError(
            f"{path} has {len(rows)} rows, and its header says {header.get('rows')}. If you "
            'added or removed lines, correct "rows" there. Nothing was loaded.'
        )


def _refusal(path: Path, number: int, error: Exception) -> InputError:
    why = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        why = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    elif isinstance(error, json.JSONDecodeError):
        why = f"it is not JSON ({error.msg})"
    elif isinstance(error, UnicodeError):
        why = "it is not UTF-8"
    return InputError(f"{path}, line {number}: {why}. Nothing was loaded.")
