"""Edit a JSON file in place, so that all the rest of it stays as it was written."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from langgraph_reflexion.core.documents import parse_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import check_writable, replacing

Place = Sequence[str | int]  # the keys and indexes that lead to a value

_GAP = re.compile(r"[\s,:\ufeff]*")


class _Span(NamedTuple):
    """Where a member stands in the text: its key if it has one, its value, and its end."""

    start: int
    value: int
    end: int


class Settings:
    """A file that holds a JSON object. One that is missing or blank holds an empty one."""

    def __init__(self, path: Path) -> None:
        try:
            text = path.read_bytes().decode() if path.exists() else ""
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as that.") from None
        self.path, self._text = path, text if text.lstrip("\ufeff").strip() else "{}\n"
        self._read = self._text
        if not isinstance(self.value, dict):
            raise InputError(f"{path} holds no JSON object.")
        self._newline = "\r\n" if "\r\n" in text else "\n"
        found = re.search(r'\n([ \t]*)"', text)
        self._indent = found[1] if found else None if self.value else "  "

    @property
    def value(self) -> Any:
        return parse_json(self._text.removeprefix("\ufeff"), self.path)

    def add(self, place: Place, value: object, key: str | None = None) -> None:
        """Add a last member to the list at this place, or with a `key`, to the object."""
        whole = self._span(place)
        members = list(self._members(whole.value).values())
        new = json.dumps(value, indent=self._indent, ensure_ascii=False)
        new = f"{json.dumps(key)}: {new}" if key else new
        opening, closing = " " * bool(members), ""
        if self._indent is not None:
            closing = self._newline + self._indent * len(place)
            opening = closing + self._indent
        new = opening + new.replace("\n", opening)
        if members:
            self._splice(members[-1].end, members[-1].end, f",{new}")
        else:
            self._splice(whole.value + 1, whole.end - 1, new + closing)

    def remove(self, place: Place) -> None:
        whole, own = self._span(place[:-1]), self._span(place)
        members = list(self._members(whole.value).values())
        if position := members.index(own):
            self._splice(members[position - 1].end, own.end, "")
        elif len(members) > 1:
            self._splice(own.start, members[1].start, "")
        else:
            self._splice(whole.value + 1, whole.end - 1, "")

    def save(self) -> bool:
        """Write the file, whole or not at all. Returns whether it has changed."""
        if self._text == self._read:
            return False
        check_writable(self.path, "the settings")
        self.path.parent.mkdir(exist_ok=True)
        with replacing(self.path) as partial:
            partial.write_bytes(self._text.encode())
        return True

    def _splice(self, start: int, end: int, new: str) -> None:
        self._text = self._text[:start] + new + self._text[end:]

    def _span(self, place: Place) -> _Span:
        start = self._after_gap(0)
        span = _Span(start, start, self._decode(start)[1])
        for step in place:
            span = self._members(span.value)[step]
        return span

    def _members(self, opening: int) -> dict[str | int, _Span]:
        """The members of the object or list that opens here, by key or index."""
        members, end = dict[str | int, _Span](), opening + 1
        while self._text[start := self._after_gap(end)] not in "]}":
            key, value = len(members), start
            if self._text[opening] == "{":
                key, end = self._decode(start)
                value = self._after_gap(end)
            members[key] = _Span(start, value, end := self._decode(value)[1])
        return members

    def _decode(self, start: int) -> tuple[Any, int]:
        return json.JSONDecoder().raw_decode(self._text, start)

    def _after_gap(self, start: int) -> int:
        found = _GAP.match(self._text, start)
        return found.end() if found else start
