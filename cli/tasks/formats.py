"""Split the text of a task file or a log into records: JSON, JSON Lines, YAML, CSV or TSV."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.tasks.entry import (
    JSON_COLUMNS,
    OTHER_TASK_NAMES,
    TASK_NAMES,
    Names,
    folded,
)
from langgraph_reflexion.core.documents import MAX_BYTES, check_separators, parse_json, parse_yaml
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import headline

MAX_RECORDS = 100_000
HEADER_WITHIN = 20
DELIMITERS = ",;\t|"
FORMATS = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".csv", ".tsv"), "table"),
}

Records = Iterator[tuple[str, Any]]


def format_of(path: Path) -> str | None:
    """The format that a file's ending names."""
    return FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def records_in(
    path: Path, text: str, names: Names, items_in: Callable[[Any], Iterable[Any]], advice: str
) -> Records:
    """Yield each record's place and value. The value of a line of bad JSON is its `InputError`.

    Args:
        names: The columns by which a table's header is known.
        items_in: Lists the records of a whole JSON or YAML document.
        advice: What the user can do about a table in which no header is found.
    """
    match format_of(path) or format_by_content(text, names):
        case "table":
            return _rows(text, path, names, advice)
        case "text":
            return ((f"{path}, line {number}", line) for number, line in _lines(text))
        case "yaml":
            documents = parse_yaml(text, path)
        case _ if is_json_lines(text):
            check_separators(text, ",", path)
            return json_lines(text, path)
        case _:
            documents = [parse_json(text, path, max_items=MAX_RECORDS)]
    items = enumerate((item for document in documents for item in items_in(document)), 1)
    return ((f"{path}, item {number}", item) for number, item in items if item is not None)


def format_by_content(text: str, names: Names) -> str:
    """The format of a pipe, or of a table that Excel saved as "Unicode Text"."""
    first = text[:100_000].lstrip().partition("\n")[0]
    if first.replace(" ", "").startswith(('{"', '[{"')) or first.strip() in ("[", "{"):
        return "json"
    cells = _cells(first, "\t")
    is_table = _is_header(cells, names) and not _may_be_a_title(cells, names)
    return "table" if names.task or is_table else "text"


def _lines(text: str, number: int = 1) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    position = 0
    for found in re.finditer(r"[^\s\ufeff].*", text):  # joined files keep their byte-order marks
        number += text.count("\n", position, position := found.start())
        yield number, found[0].rstrip()


def is_json_lines(text: str) -> bool:
    """Whether the first line is a whole value and more follow, whatever the file's ending."""
    lines = [line for _, line in islice(_lines(text), 2)]
    return not lines or (len(lines) == 2 and not lines[0].endswith(("[", "{", ",")))


def json_lines(text: str, path: Path, first_line: int = 1) -> Records:
    """Each line's place, and its value or its `InputError`."""
    for number, line in _lines(text, first_line):
        try:
            value = parse_json(line, path, number)
        except InputError as error:
            value = error
        yield f"{path}, line {number}", value


def _rows(text: str, path: Path, names: Names, advice: str) -> Records:
    """A table's rows, without a title above them, blank rows and repeats of the header."""
    check_separators(text, DELIMITERS, path)
    csv.field_size_limit(MAX_BYTES)
    start, delimiter = _find_header(text, path, names, advice)
    lines = (found[0] for found in islice(re.finditer(r".*\n|.+", text), start, None))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{path}, line {start + 1}"
    try:
        header = [folded(cell) for cell in next(reader)]
        if twice := [name for name, times in Counter(header).items() if name and times > 1]:
            raise InputError(f"{where} has the column {twice[0]!r} twice. Rename one.")
        # Only its `__expected` column marks a row as promptfoo's, so a blank one is kept.
        unnamed = {*TASK_NAMES, *names.recipe_task}.isdisjoint(header)
        blanks = {name: "" for name in header if unnamed and name.startswith("__expected")}
        while True:
            where = f"{path}, line {start + reader.line_num + 1}"
            if (row := next(reader, None)) is None:
                return
            cells = [cell.strip() for cell in row]
            if any(cells) and not _repeats(header, cells):
                yield where, blanks | _record(header, cells, where, delimiter)
    except csv.Error as error:
        raise InputError(
            f'{where}: its quotes do not pair up ({error}). Write a " inside a quoted cell as "".'
        ) from None


def _find_header(text: str, path: Path, names: Names, advice: str) -> tuple[int, str]:
    """The first line that names a task's column, and the delimiter that gives it most cells."""
    lines = [found[0] for found in islice(re.finditer(r".*\n|.+", text), HEADER_WITHIN)]
    usual = "\t" if ".tsv" in path.name.lower() else ","
    ranks = {
        (number, delimiter): (_may_be_a_title(cells, names), number, -len(cells))
        for (number, line), delimiter in product(enumerate(lines), usual + DELIMITERS)
        if _is_header(cells := _cells(line, delimiter), names)
    }
    if ranks:
        return min(ranks, key=ranks.__getitem__)
    wanted = f"that has {names.task[0]!r}" if names.task else "with a task's column"
    first = headline("".join(lines).lstrip()[:200].partition("\n")[0], 120)
    raise InputError(
        f"{path} has no header {wanted} from line 1 to {HEADER_WITHIN}. {advice} "
        f"The file begins {first!r}."
    )


def _cells(line: str, delimiter: str) -> list[str]:
    """A line's cells, as the names of columns."""
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        return [folded(cell[:500]) for cell in cells]
    return []


def _is_header(cells: list[str], names: Names) -> bool:
    if names.task:
        paths = [f"{folded(path)}." for path in names.task]
        return any(path.startswith(f"{cell}.") for path in paths for cell in cells)
    grouped = (re.fullmatch(r"(inputs?[._]|__expected)\w*", cell) for cell in cells)
    known = {*TASK_NAMES, *OTHER_TASK_NAMES, *names.recipe_task}
    return not known.isdisjoint(cells) or (sum(map(bool, cells)) > 1 and any(grouped))


def _may_be_a_title(cells: list[str], names: Names) -> bool:
    """A lone word such as "Text" is the header only if no other line is."""
    sure = {*TASK_NAMES, *names.recipe_task}
    return sum(map(bool, cells)) == 1 and not names.task and sure.isdisjoint(cells)


def _repeats(header: list[str], cells: list[str]) -> bool:
    pairs = zip(header, cells, strict=False)
    return len(cells) == len(header) and all(name == folded(cell[:500]) for name, cell in pairs)


def _record(header: list[str], cells: list[str], where: str, delimiter: str) -> dict[str, Any]:
    if any(cells[len(header) :]):
        raise InputError(f"{where} has more cells than the header. Quote text with {delimiter!r}.")
    if len(cells) == 1 and sum(map(bool, header)) > 1:
        raise InputError(
            f"{where} has one cell. Remove it if it is a note, or add its other cells."
        )
    record: dict[str, Any] = {}
    for column, (name, cell) in enumerate(zip(header, cells, strict=False), 1):
        if name in JSON_COLUMNS and cell.startswith(('["', "[[", "[{", '{"', "[]")):
            record[name] = parse_json(cell, f"{where}, cell")
        elif cell:
            record[name or f"column_{column}"] = cell
    return record
