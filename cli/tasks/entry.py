"""One record of a task file, and the field names by which its parts are found."""

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from langgraph_reflexion.core.documents import parse_json
from langgraph_reflexion.core.errors import InputError

TASK_NAMES = ("task", "question", "prompt", "input")
# These hold the task only where no field has one of the names above.
OTHER_TASK_NAMES = ("instruction", "problem", "query", "messages", "inputs", "text", "turns")
JSON_COLUMNS = ("tests", "hidden_tests", "context", "glossary", "criteria")

# LangSmith and promptfoo group their fields: by nesting in JSON, and by a prefix in CSV.
INPUTS = re.compile(r"\A(inputs?[._]|vars\.)")
OUTPUTS = re.compile(r"\A(reference_)?outputs?[._]")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s+(?=['"]))?""")


class RecipeFields(NamedTuple):
    """A recipe's own names for the task and the reference, and the other fields that it reads."""

    task: tuple[str, ...] = ()
    reference: tuple[str, ...] = ()
    other: tuple[str, ...] = ()


RECIPE_FIELDS = {
    "acronym": RecipeFields(("title",)),
    "alfworld": RecipeFields(other=("game",)),
    "classify": RecipeFields(
        ("text", "message", "sentence", "utterance"),
        ("label_text", "label", "category", "intent", "class", "queue"),
    ),
    "code": RecipeFields(other=("setup", "entry_point")),
    "dialogue": RecipeFields(("context",)),
    # Spider's `sql` is a parsed form of its `query`, so `query` comes first.
    "sql": RecipeFields(reference=("query", "sql", "gold_sql", "sql_query", "gold_query")),
    "translate": RecipeFields(
        ("text", "source"), other=("glossary", "source_language", "target_language")
    ),
}


@dataclass(frozen=True)
class Names:
    """The fields that a user names with flags, and those that the recipe knows."""

    task: Sequence[str] = ()
    reference: str | None = None
    tests: str | None = None
    id: str | None = None
    recipe_task: Sequence[str] = ()
    recipe_reference: Sequence[str] = ()


@dataclass(slots=True)
class Entry:
    """A record whose fields are being given their roles.

    Attributes:
        where: Its place in the file, for errors.
        fields: The fields that have no role yet.
        data: The values that have one, under the names that recipes and evaluators read.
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
        """The task as `compare` takes it: `id`, `task`, and the rest as its data."""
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
        """The filled fields of a group."""
        return [x for x, value in self.fields.items() if group.match(folded(x)) and filled(value)]

    def locate(self, path: str) -> str | None:
        """The field at a path that a user gives, such as `outputs.answers.0`."""
        wanted = folded(path)
        for name in list(self.fields):
            if folded(name) == wanted:
                return name
        for name in list(self.fields):
            if wanted.startswith(f"{folded(name)}.") and self.expand(name, list | dict):
                return self.locate(path)
        return None

    def expand(self, name: str, kinds: Any = dict) -> bool:
        """Replace a field with its parts, as `name.part`. Return whether it had parts."""
        if not isinstance(value := decoded(self.fields[name]), kinds):
            return False
        del self.fields[name]
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        self.fields |= {f"{name}.{key}": part for key, part in parts}
        return True

    def take(self, name: str, role: str) -> Any:
        """Remove a field, record its role, and return its value."""
        self.note(name, role)
        return self.fields.pop(name)

    def note(self, name: str, role: str) -> None:
        self.roles[role] = (*self.roles.get(role, ()), name)

    def drop(self, *names: str) -> None:
        """Remove fields, and list those that were filled as unused."""
        for name in names:
            if filled(self.fields.pop(name, None)):
                self.dropped += (name,)

    def surround(self, before: str = "", after: str = "") -> None:
        """Put paragraphs around the task."""
        self.text = "\n\n".join(filter(None, (before.strip(), self.text, after.strip())))
        if self.chat and isinstance(self.chat[-1]["content"], str):
            self.chat = [*self.chat[:-1], {"role": "user", "content": self.text}]


@lru_cache(4096)
def folded(name: object) -> str:
    """A field's name in `lower_case`."""
    return "_".join(str(name).casefold().replace("-", " ").split())


def filled(value: Any) -> bool:
    """Whether a value is not blank. 0 and false count as values."""
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [], {})


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def decoded(value: Any) -> Any:
    """Parse a cell that holds a list or an object, as JSON or as pandas writes it."""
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


@lru_cache(4096)
def _leaf(name: str, group: re.Pattern[str] | None, names: tuple[str, ...]) -> str | None:
    whole = folded(name)
    return next((x for x in (whole, group and group.sub("", whole)) if x in names), None)
