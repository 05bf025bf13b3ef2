"""Split a log into its values without holding a JSON file whole.

Only the ends of values are found here, and `json` parses each. Streaming parsers such as ijson
refuse the NaN that Python writes, and name no line in their errors.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langgraph_reflexion.cli.logs.layouts import LISTS, REQUESTS, is_chat, items_in
from langgraph_reflexion.cli.tasks.entry import Names, folded
from langgraph_reflexion.cli.tasks.formats import (
    Records,
    format_by_content,
    format_of,
    is_json_lines,
    json_lines,
    records_in,
)
from langgraph_reflexion.core.documents import (
    JSON_MARK,
    MAX_BYTES,
    MAX_DEPTH,
    parse_json,
    text_blocks,
    too_large,
)
from langgraph_reflexion.core.errors import InputError

MAX_LOG_BYTES = 2**31
WINDOW = 2**20  # a list or an object that is longer is taken apart

_NAMES = Names(recipe_task=REQUESTS)
_ADVICE = "Call the request's column 'question', and the reply's 'answer'."
_FILLED = re.compile(r"[^\s\ufeff]")
_KEY = re.compile(r'("(?:[^"\\]++|\\.)*+")\s*:')


def values_in(path: Path, encoding: str | None) -> Records:
    """Each value of a log with its place. That of a line of bad JSON is its `InputError`."""
    text = _Text(path, text_blocks(path, encoding, MAX_LOG_BYTES, WINDOW))
    head = text.ahead(WINDOW)
    if (format_of(path) or format_by_content(head, _NAMES)) != "json":
        if len(whole := text.ahead(MAX_BYTES + 1)) > MAX_BYTES:
            raise too_large(path, MAX_BYTES)
        yield from records_in(path, whole, _NAMES, items_in, _ADVICE)
        return
    if not is_json_lines(head):
        # One long line may be a whole list, or only the first of many lines.
        items = enumerate(_documents(text, only_one="\n" not in head.strip()), 1)
        yield from ((f"{path}, item {number}", x) for number, x in items if x is not None)
    while text.peek():
        line = text.line
        yield from json_lines(text.take_lines(), path, line)


class _Text:
    """A place in a file's text, of which only what lies a little ahead is held."""

    def __init__(self, path: Path, blocks: Iterator[str]) -> None:
        self.path, self.line, self.taken = path, 1, 0
        self._blocks, self._held, self._at = blocks, "", 0

    def ahead(self, size: int) -> str:
        return self._held[self._at : self._at + size] if self._hold(size) else ""

    def peek(self) -> str:
        """Pass any blanks, and return the next character. At the end there is none."""
        while held := self._hold(1):
            if found := _FILLED.search(self._held, self._at):
                self._take(found.start() - self._at)
                return found[0]
            self._take(held)
        return ""

    def skip(self, mark: str) -> bool:
        return self.peek() == mark and bool(self._take(1))

    def take_lines(self) -> str:
        """One or more whole lines."""
        for size in self._sizes():
            if self._hold(size) < size:
                return self._take(size)
            if (end := self._held.rfind("\n", self._at, self._at + size)) >= 0:
                return self._take(end + 1 - self._at)
        raise self.too_large(self.line)

    def take_key(self) -> str:
        self.peek()
        self._hold(WINDOW)
        if not (found := _KEY.match(self._held, self._at)):
            raise self.invalid("Expecting property name enclosed in double quotes")
        self._take(len(found[0]))
        return str(parse_json(found[1], self.path, self.line))

    def take_value(self) -> Any:
        self.peek()
        line = self.line
        if (length := next((x for x in map(self.length, self._sizes()) if x >= 0), None)) is None:
            raise self.too_large(line)
        return parse_json(self._take(length), self.path, line)

    def length(self, size: int, skipped: int = 0) -> int:
        """That of the value after `skipped` characters, or -1 if it does not end within `size`."""
        is_last, depth = self._hold(size) < size, 0
        start = self._at + skipped
        for token in JSON_MARK.finditer(self._held, start, self._at + size):
            if not token[1]:
                return token.end() - start if is_last else -1
            if not depth and token[1] in ",]}":
                return token.start(1) - start
            depth += (token[1] in "[{") - (token[1] in "]}")
            if not depth or depth > 2 * MAX_DEPTH:  # the parser refuses the latter
                return token.end() - start
        return -1

    def invalid(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: not valid JSON ({cause}).")

    def too_large(self, line: int) -> InputError:
        return too_large(f"{self.path}, line {line}: the record", MAX_BYTES)

    def _sizes(self) -> Iterator[int]:
        size = WINDOW
        while size < MAX_BYTES:
            yield size
            size *= 2
        yield MAX_BYTES + 1

    def _hold(self, size: int) -> int:
        """Read until `size` characters lie ahead, or to the end. Returns how many do."""
        blocks, held = [], len(self._held) - self._at
        while held < size and (block := next(self._blocks, None)) is not None:
            blocks.append(block)
            held += len(block)
        if blocks:
            self._held, self._at = "".join([self._held[self._at :], *blocks]), 0
        return held

    def _take(self, size: int) -> str:
        text = self._held[self._at : self._at + size]
        self._at, self.taken = self._at + len(text), self.taken + len(text)
        self.line += text.count("\n")
        return text


def _documents(text: _Text, *, only_one: bool) -> Iterator[Any]:
    """The items of each document. `jq` and OpenTelemetry's console write one after another."""
    while text.peek():
        yield from _parts(text, 0) if text.length(WINDOW) < 0 else items_in(text.take_value())
        if only_one:
            return


def _parts(text: _Text, depth: int) -> Iterator[Any]:
    """The records in a long value, or else the value."""
    if depth < MAX_DEPTH and _lists_records(text):
        for _ in _members(text, "[]"):
            yield from _parts(text, depth + 1) if text.length(WINDOW) < 0 else [text.take_value()]
    elif depth < MAX_DEPTH and text.peek() == "{":
        yield from _parts_of_object(text, depth)
    else:
        yield text.take_value()


def _parts_of_object(text: _Text, depth: int) -> Iterator[Any]:
    fields, line, size, listed = dict[str, Any](), text.line, 0, False
    for _ in _members(text, "{}"):
        start, name = text.taken, text.take_key()
        is_record = any(folded(x) in REQUESTS for x in fields) if folded(name) in LISTS else True
        if not is_record and text.length(WINDOW) < 0 and _lists_records(text):
            yield from _parts(text, depth + 1)
            listed = True
            continue
        if name in fields:
            raise InputError(f"{text.path}, from line {line}: the key {name!r} appears twice.")
        fields[name] = text.take_value()
        if (size := size + text.taken - start) > MAX_BYTES:
            raise text.too_large(line)
    if not listed:
        yield fields


def _lists_records(text: _Text) -> bool:
    """Whether a list comes next whose first item is a record, and no part of one chat."""
    if text.peek() != "[":
        return False
    if (length := text.length(WINDOW, skipped=1)) < 0:
        return True
    first = text.ahead(length + 1)[1:]
    return not first.strip() or not is_chat([parse_json(first, text.path, text.line)])


def _members(text: _Text, brackets: str) -> Iterator[None]:
    """Stop before each member of a list or an object, for the caller to take it."""
    text.skip(brackets[0])
    if text.skip(brackets[1]):
        return
    yield
    while not text.skip(brackets[1]):
        if not text.skip(","):
            raise text.invalid("Expecting ',' delimiter")
        yield
