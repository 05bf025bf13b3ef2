"""One record of a task file, while its fields are given their roles."""

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from langgraph_reflexion.core.documents import parse_json
from langgraph_reflexion.core.errors import InputError

# LangSmith and promptfoo group their fields: by nesting in JSON, and by a prefix in CSV.
INPUTS = re.compile(r"\A(inputs?[._]|vars\.|question\.)")
OUTPUTS = re.compile(r"\A(reference_)?outputs?[._]")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s+(?=['"]))?""")


@lru_cache(4096)
def folded(name: object) -> str:
    return "_".join(str(name).casefold().replace("-", " ").split())


def filled(value: Any) -> bool:
    """0 and false are values."""
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [], {})


def decoded(value: Any) -> Any:
    """A cell's list or object, written as JSON or as Python prints it. Anything else as it is."""
    if isinstance(value, str) and value.startswith(("[", "{")) and value.endswith(("]", "}")):
        with suppress(InputError):
            return parse_json(value, "cell")
        if len(value) < 100_000:
            # NumPy leaves out the commas, and Python would then join the items into one text.
            source = _QUOTED.sub(lambda found: found[1] + "," * bool(found[2]), value)
            with (
                warnings.catch_warnings(action="ignore"),
                suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError),
            ):
                found = ast.literal_eval(source)
                return found if isinstance(found, list | dict) else value
    return value


@dataclass(slots=True)
class Entry:
    """
    Attributes:
        fields: Those that have no role yet.
        data: What they became, under the names that recipes and evaluators read.
        roles: For each role, the file's own names for it.
        dropped: Fields that neither have a role nor stay in the task's data.
        chat: The whole conversation, where there is more than the task.
        source: A digest of the record as it was written, by which a batch resumes.
    """

    where: str
    fields: dict[str, Any]
    text: str = ""
    id: str | None = None
    default_id: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    chat: Sequence[dict[str, Any]] = ()
    source: str = ""

    @property
    def record(self) -> dict[str, Any]:
        named = {"id": self.id} if self.id else {}
        return {**named, "task": self.text, **self.fields, **self.data}

    def find(self, names: Sequence[str], group: re.Pattern[str] | None = None) -> str | None:
        """The filled field with the earliest of these names, at the top or in the group."""
        found = [
            (names.index(leaf), name)
            for name, value in self.fields.items()
            if (leaf := _leaf(name, group, tuple(names))) and filled(value)
        ]
        return min(found)[1] if found else None

    def within(self, group: re.Pattern[str]) -> list[str]:
        return [x for x, value in self.fields.items() if group.match(folded(x)) and filled(value)]

    def locate(self, path: str) -> str | None:
        """The field that a user names, as in `outputs.answers.0`."""
        wanted = folded(path)
        for name in list(self.fields):
            if folded(name) == wanted:
                return name
        for name in list(self.fields):
            if wanted.startswith(f"{folded(name)}.") and self.open(name, list | dict):
                return self.locate(path)
        return None

    def open(self, name: str, kinds: Any = dict) -> bool:
        """Replace a field with its parts, as `name.part`."""
        if not isinstance(value := decoded(self.fields[name]), kinds):
            return False
        del self.fields[name]
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        self.fields |= {f"{name}.{key}": part for key, part in parts}
        return True

    def take(self, name: str, role: str) -> Any:
        self.note(name, role)
        return self.fields.pop(name)

    def note(self, name: str, role: str) -> None:
        self.roles[role] = (*self.roles.get(role, ()), name)

    def drop(self, *names: str) -> None:
        for name in names:
            if filled(self.fields.pop(name, None)):
                self.dropped += (name,)

    def reword(self, before: str = "", after: str = "") -> None:
        """Put paragraphs around the task."""
        self.text = "\n\n".join(filter(None, (before.strip(), self.text, after.strip())))
        if self.chat and isinstance(self.chat[-1]["content"], str):
            self.chat = [*self.chat[:-1], {"role": "user", "content": self.text}]


@lru_cache(4096)
def _leaf(name: str, group: re.Pattern[str] | None, names: tuple[str, ...]) -> str | None:
    whole = folded(name)
    return next((x for x in (whole, group and group.sub("", whole)) if x in names), None)
