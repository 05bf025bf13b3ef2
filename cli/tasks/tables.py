"""CSV and TSV, with whatever a spreadsheet put around the table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.tasks.entry import folded
from langgraph_reflexion.cli.tasks.records import OTHER_NAMES, STRUCTURED, TASK_NAMES, Names
from langgraph_reflexion.core.documents import MAX_BYTES, check_separators, parse_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import headline

HEADER_WITHIN = 20
DELIMITERS = ",;\t|"


def rows(text: str, path: Path, names: Names) -> Iterator[tuple[str, dict[str, Any]]]:
    check_separators(text, DELIMITERS, path)
    csv.field_size_limit(MAX_BYTES)
    start, delimiter = _find_header(list(islice(_lines(text), HEADER_WITHIN)), path, names)
    lines = islice(_lines(text), start, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{path}, line {start + 1}"
    try:
        header = [folded(cell) for cell in next(reader)]
        if twice := [name for name, times in Counter(header).items() if name and times > 1]:
            raise InputError(f"{where} has the column {twice[0]!r} twice. Rename one.")
        # Where promptfoo's one variable is the task, a row that expects nothing must say so.
        unnamed = not {*TASK_NAMES, *names.aliases} & set(header)
        marker = {name: "" for name in header if unnamed and name.startswith("__expected")}
        while True:
            where = f"{path}, line {start + reader.line_num + 1}"
            if (row := next(reader, None)) is None:
                return
            cells = [cell.strip() for cell in row]
            if any(cells) and not _repeats(header, cells):
                yield where, marker | _record(header, cells, where, delimiter)
    except csv.Error as error:
        raise InputError(
            f'{where}: its quotes do not pair up ({error}). Write a " inside a quoted cell as "".'
        ) from None


def _repeats(header: list[str], cells: list[str]) -> bool:
    pairs = zip(header, cells, strict=False)
    return len(cells) == len(header) and all(name == folded(cell[:500]) for name, cell in pairs)


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r".*\n|.+", text))


def _find_header(lines: list[str], path: Path, names: Names) -> tuple[int, str]:
    """The first line that names a task column, and the delimiter that splits it best."""
    usual = "\t" if ".tsv" in path.name.lower() else ","
    alone = None  # a lone "Text" is a title if a header follows
    for number, line in enumerate(lines):
        splits = {}
        for delimiter in dict.fromkeys(usual + DELIMITERS):
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                found = [folded(cell[:500]) for cell in cells if cell.strip()]
                if _names_a_task(found, names):
                    if len(found) > 1 or names.task or found[0] in (*TASK_NAMES, *names.aliases):
                        splits[delimiter] = len(cells)
                    alone = alone or (number, delimiter)
        if splits:
            return number, max(splits, key=splits.__getitem__)
    if alone:
        return alone
    wanted = f"that has {names.task[0]!r}" if names.task else "with a task's column"
    first = headline("".join(lines).lstrip()[:200].partition("\n")[0], 120)
    raise InputError(
        f"{path} has no header {wanted} from line 1 to {HEADER_WITHIN}. Call that column 'task', "
        f"or name it with --task-field. The file begins {first!r}."
    )


def _names_a_task(cells: list[str], names: Names) -> bool:
    if names.task:
        return any(
            f"{folded(path)}.".startswith(f"{cell}.") for path in names.task for cell in cells
        )
    known = {*TASK_NAMES, *OTHER_NAMES, *names.aliases}
    grouped = (x for x in cells if re.fullmatch(r"(inputs?[._]|__expected)\w*", x))
    return bool(known.intersection(cells)) or (len(cells) > 1 and any(grouped))


def _record(header: list[str], cells: list[str], where: str, delimiter: str) -> dict[str, Any]:
    if any(cells[len(header) :]):
        raise InputError(f"{where} has more cells than the header. Quote text with {delimiter!r}.")
    if len(cells) == 1 and sum(map(bool, header)) > 1:
        raise InputError(
            f"{where} has one cell. Remove it if it is a note, or add its other cells."
        )
    record: dict[str, Any] = {}
    for column, (name, cell) in enumerate(zip(header, cells, strict=False), 1):
        if cell:
            is_json = name in STRUCTURED and cell.startswith(('["', "[[", "[{", '{"', "[]"))
            record[name or f"column_{column}"] = (
                parse_json(cell, f"{where}, cell") if is_json else cell
            )
    return record
