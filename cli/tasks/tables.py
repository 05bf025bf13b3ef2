"""CSV and TSV, with whatever a spreadsheet put around the table."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.tasks.records import STRUCTURED, TASK_NAMES, folded
from langgraph_reflexion.core.documents import MAX_BYTES, parse_json
from langgraph_reflexion.core.errors import InputError

HEADER_WITHIN = 20
DELIMITERS = ",;\t|"


def rows(text: str, path: Path, aliases: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text).readlines()
    start, delimiter = _find_header(lines, path, {*TASK_NAMES, *aliases})
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{path}, line {start + 1}"
    try:
        header = [folded(cell) for cell in next(reader)]
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{where} has the column {twice[0]!r} twice. Rename one.")
        while True:
            where = f"{path}, line {start + reader.line_num + 1}"
            if (row := next(reader, None)) is None:
                return
            cells = [cell.strip() for cell in row]
            if any(cells) and [folded(cell) for cell in cells] != header:
                yield where, _record(header, cells, where, delimiter)
    except csv.Error as error:
        raise InputError(
            f'{where}: its quotes do not pair up ({error}). Write a " inside a quoted cell as "".'
        ) from None


def _find_header(lines: list[str], path: Path, names: set[str]) -> tuple[int, str]:
    """The first line that names a task column, and the delimiter that splits it best."""
    usual = "\t" if ".tsv" in path.name.lower() else ","
    for number, line in enumerate(islice(lines, HEADER_WITHIN)):
        splits = {}
        for delimiter in dict.fromkeys(usual + DELIMITERS):
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if names & set(map(folded, cells)):
                    splits[delimiter] = len(cells)
        if splits:
            return number, max(splits, key=splits.__getitem__)
    raise InputError(
        f"{path} has no header from line 1 to {HEADER_WITHIN}. Name the task's column one of "
        f"{', '.join(sorted(names))}."
    )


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
