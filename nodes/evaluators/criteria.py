"""A rubric's criteria, and how they are read from Python values or a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import regex

from langgraph_reflexion.core.documents import read_document
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

MAX_CRITERIA = 50


@dataclass(frozen=True)
class Criterion:
    """One thing to judge, from 0 to `points`. Below `minimum`, the whole rubric fails."""

    name: str
    description: str = ""
    points: int = 5
    minimum: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"A criterion's name is {self.name!r}. Use some text.")
        if not isinstance(self.description, str):
            raise self._invalid("description", "text")
        if type(self.points) is not int or not 1 <= self.points <= 100:
            raise self._invalid("points", "a whole number from 1 to 100")
        if self.minimum is not None and (
            type(self.minimum) is not int or not 0 <= self.minimum <= self.points
        ):
            raise self._invalid("minimum", f"a whole number from 0 to {self.points}")

    def _invalid(self, field: str, choices: str) -> InputError:
        return InputError(f"{self.name!r} has {field} {getattr(self, field)!r}. Use {choices}.")


def key(name: str) -> str:
    """Normalize a name's case, spaces and punctuation, which a model may change."""
    return regex.sub(r"[^\p{L}\p{M}\p{N}]+", "", normalize("NFC", name).casefold()) or name


def criteria_from(value: Any) -> list[Criterion]:
    """Read a list of criteria, names or dicts, or a mapping from name to description."""
    if isinstance(value, Mapping):
        value = [
            {"name": name, **(rest if isinstance(rest, Mapping) else {"description": rest})}
            for name, rest in value.items()
        ]
    if not isinstance(value, list | tuple) or not 1 <= len(value) <= MAX_CRITERIA:
        raise InputError(f"criteria is {clip(repr(value), 80)}. Use a list of 1 to {MAX_CRITERIA}.")
    criteria = [_criterion(item) for item in value]
    keys = [key(criterion.name) for criterion in criteria]
    for criterion in criteria:
        if keys.count(key(criterion.name)) > 1:
            raise InputError(f"Two criteria are named {criterion.name!r}. Rename one.")
    return criteria


def read_rubric(path: Path, encoding: str | None) -> tuple[list[Criterion], str | None]:
    """Return a file's criteria, and the rubric's name if it has one."""
    top = read_document(path, encoding)
    try:
        if isinstance(top, dict) and "criteria" in map(key, map(str, top)):
            top = _fields(top, ("criteria", "name", "description"))
            return criteria_from(top["criteria"]), top.get("name") and str(top["name"])
        return criteria_from(top), None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _criterion(item: Any) -> Criterion:
    if isinstance(item, Criterion):
        return item
    if not isinstance(item, Mapping):
        return Criterion(item)
    fields = _fields(item, ("name", "description", "points", "minimum"))
    numbers = {name: _whole(fields[name]) for name in ("points", "minimum") if name in fields}
    description = fields.get("description", "")
    return Criterion(fields.get("name", ""), description, **numbers)


def _fields(given: Mapping[Any, Any], known: tuple[str, ...]) -> dict[str, Any]:
    for name in given:
        if key(str(name)) not in known:
            raise InputError(f"Unknown field {name!r}. Use {', '.join(known)}.")
    cleaned = {key(name): v.strip() if isinstance(v, str) else v for name, v in given.items()}
    return {name: value for name, value in cleaned.items() if value not in (None, "")}


def _whole(value: Any) -> Any:
    """Read "5" and 5.0 as 5. Leave other values for `Criterion` to refuse."""
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() else value
