"""Export a namespace as JSON Lines, and load one.

The first line is a header, then come the lessons, then the ledger's other rows. Vectors are left
out, so a file loads under any embedding model.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.memory.chroma.database import FORMAT
from langgraph_reflexion.memory.chroma.ledger import TALLY, Row, tally
from langgraph_reflexion.memory.chroma.sheet import COUNTS, LINK, STORED, Sheet, lesson_key
from langgraph_reflexion.memory.lesson import Lesson

Count = Annotated[int, Field(ge=0, strict=True)]
_KEY = re.compile(r"house|(lesson|check|mistake|task|run)/[0-9a-f]{16}")
_LESSON = TypeAdapter(Lesson)


class _Bookkeeping(BaseModel):
    """What a row may hold beside a lesson's own fields."""

    model_config = ConfigDict(extra="forbid")
    tallies: dict[Annotated[str, Field(pattern=r"^\w+$")], dict[str, Count]] = {}
    links: dict[Annotated[str, Field(pattern=r"^\w+$")], Annotated[float, Field(ge=0)]] = {}
    about: list[tuple[str, str]] | None = None
    task: Any = None
    task_id: Any = None
    house: bool | None = None
    generation: Count | None = None
    refusals: Count | None = None
    pause: Count | None = None


def export(sheet: Sheet, path: Path) -> int:
    rows = sorted(sheet.fetch_all().items(), key=lambda item: item[1]["type"] != "lesson")
    lines = [_line(key, row) for key, row in rows if row["type"] != "lesson" or row.get("text")]
    header = {"format": FORMAT, "namespace": sheet.namespace, "rows": len(lines)}
    text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in [header, *lines])
    try:
        with replacing(path) as partial:
            partial.write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return sum("text" in line for line in lines)


def load(sheet: Sheet, path: Path) -> int:
    """Check every line, then merge. What the store has stays, and no count is added twice."""
    rows = list(_read(path, sheet.namespace))
    with sheet.database.connection.writing:
        sheet.fetch(key for key, _, _ in rows)
        for key, lesson, extra in rows:
            if lesson:
                sheet.save(lesson)
            known = sheet[key]
            values = extra.model_dump(
                mode="python", exclude_none=True, exclude={"tallies", "links"}
            )
            values = {name: value for name, value in values.items() if name not in known}
            values |= {LINK + id: priority for id, priority in extra.links.items()}
            for writer, counts in extra.tallies.items():
                mine = known.get(TALLY + writer, {})
                most = {name: max(n, mine.get(name, 0)) for name, n in counts.items()}
                values[TALLY + writer] = mine | most
            sheet.set(key, values)
        sheet.commit()
    return sum(bool(lesson) for _, lesson, _ in rows)


def _line(key: str, row: Row) -> Row:
    line: Row = {"row": key}
    for name, value in sorted(row.items()):
        if name.startswith((TALLY, LINK)):
            group = "tallies" if name.startswith(TALLY) else "links"
            line.setdefault(group, {})[name.partition(":")[2]] = value
        elif name not in ("namespace", "type"):
            line[name] = value
    if "text" in row:  # for readers: `tallies` is what loads
        line |= {name: tally(row)[name] for name in ("uses", "helped")}
    return line


def _read(path: Path, namespace: str) -> Iterator[tuple[str, Lesson | None, _Bookkeeping]]:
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
                yield _parse(line, namespace)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number}: {_why(error)}. Nothing was loaded."
            ) from error
    if expected != len(lines) - 1:
        raise InputError(
            f"{path} has {len(lines) - 1} rows, and its header says {expected}. If you "
            'added or removed lines, correct "rows" there. Nothing was loaded.'
        )


def _row_count(header: Row) -> int:
    if not isinstance(header.get("format"), int) or not isinstance(header.get("rows"), int):
        raise ValueError("it is not the header of a lesson export")
    if header["format"] > FORMAT:
        raise ValueError(f"format {header['format']} is newer; upgrade langgraph-reflexion")
    return int(header["rows"])


def _parse(line: Row, namespace: str) -> tuple[str, Lesson | None, _Bookkeeping]:
    key = str(line.pop("row", None))
    if not _KEY.fullmatch(key):
        raise ValueError(f'"row" is {key!r}, which names no kind of row')
    if not all(isinstance(line.get(name), str | None) for name in ("task", "task_id")):
        raise ValueError('"task" and "task_id" must be text')
    lesson = None
    if key.startswith("lesson/"):
        own = {name: line.pop(name) for name in (*STORED, *COUNTS) if name in line}
        lesson = _LESSON.validate_python({**own, "namespace": namespace})
        if key != lesson_key(lesson.id) or not lesson.text.strip():
            raise ValueError('a lesson needs its "text", and an "id" that matches its "row"')
    return key, lesson, _Bookkeeping.model_validate(line)


def _why(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg})"
    return "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
