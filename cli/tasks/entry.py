"""One record of a task file: the field names by which its parts are found, and its choices."""

import ast
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from string import ascii_uppercase
from typing import Any, NamedTuple

from langgraph_reflexion.core.documents import parse_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

TASK_NAMES = ("task", "question", "prompt", "input")
# These hold the task only where no field has one of the names above.
OTHER_TASK_NAMES = ("instruction", "problem", "query", "messages", "inputs", "text", "turns")
JSON_COLUMNS = ("tests", "hidden_tests", "context", "glossary", "criteria")

# LangSmith and promptfoo group their fields: by nesting in JSON, and by a prefix in CSV.
INPUTS = re.compile(r"\A(inputs?[._]|vars\.)")
OUTPUTS = re.compile(r"\A(reference_)?outputs?[._]")
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s+(?=['"]))?""")

_COLUMN = re.compile(r"(?:(?:option|choice)_?)?([a-z])")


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


def read_choices(entry: Entry) -> None:
    """Put the options after the task, and make the reference every form of the right ones."""
    if not (options := _in_one_field(entry) or _in_columns(entry)):
        return
    entry.surround(after="\n".join(f"{label}. {text}" for label, text in options.items()))
    if filled(given := entry.data.get("reference")):
        labels = [_label(one, options, entry.where) for one in as_list(given)]
        entry.data["reference"] = [form for label in labels for form in _forms(label, options)]


def _in_one_field(entry: Entry) -> dict[str, str]:
    name = entry.find(("choices", "options"), INPUTS)
    if name and (options := _labelled(decoded(entry.fields[name]))):
        entry.take(name, "choices")
        return options
    return {}


def _in_columns(entry: Entry) -> dict[str, str]:
    """Columns `A`, `B` and on, if the answer is a letter: else they may be a sum's operands."""
    columns = {
        x[1].upper(): name for name in entry.fields if (x := _COLUMN.fullmatch(folded(name)))
    }
    lettered = str(entry.data.get("reference")).strip("(). ").upper() in columns
    if len(columns) < 2 or not ascii_uppercase.startswith("".join(sorted(columns))):
        return {}
    if not lettered and len(columns["A"]) == 1:
        return {}
    return {label: str(entry.take(columns[label], "choices")) for label in sorted(columns)}


def _labelled(value: Any) -> dict[str, str]:
    """The options by their labels. Empty if the value holds no options."""
    if isinstance(value, dict) and all(isinstance(value.get(x), list) for x in ("label", "text")):
        value = dict(zip(map(str, value["label"]), value["text"], strict=False))
    elif isinstance(value, list) and all(isinstance(x, dict) and "text" in x for x in value):
        pairs = zip(ascii_uppercase, value, strict=False)
        value = {str(x.get("label", letter)): x["text"] for letter, x in pairs}
    elif isinstance(value, list) and len(value) <= len(ascii_uppercase):
        value = dict(zip(ascii_uppercase, value, strict=False))
        if all(re.match(rf"\(?{label}[).:]", str(text)) for label, text in value.items()):
            value = {label: text.lstrip("(")[2:] for label, text in value.items()}
    if not isinstance(value, dict) or len(value) < 2 or any(len(str(x)) != 1 for x in value):
        return {}
    return {str(label): str(text).strip() for label, text in value.items()}


def _label(given: Any, options: dict[str, str], where: str) -> str:
    """The label that an answer means: it is a label, an option's text, or a position from 0."""
    said, labels = str(given).strip(), list(options)
    by_label = [x for x in labels if x.casefold() == said.strip("().").casefold()]
    by_text = [
        x
        for x in labels
        if said.casefold() in (options[x].casefold(), f"{x}. {options[x]}".casefold())
    ]
    number = re.fullmatch(r"(\d\d?)(\.0)?", said)
    by_place = labels[int(number[1]) :][:1] if number else []
    if not by_label and by_text and by_place and by_text != by_place and type(given) is not int:
        raise InputError(
            f"{where} has the answer {said!r}, which is the text of option {by_text[0]} and the "
            f"position of option {by_place[0]}. Give its letter."
        )
    exact = [x for x in by_text if options[x] == said]
    if found := by_label or by_place or exact or by_text:
        return found[0]
    raise InputError(
        f"{where} has the answer {clip(said, 60)!r}, which is none of its options. Give a letter, "
        "an option's text, or a position from 0."
    )


def _forms(label: str, options: dict[str, str]) -> list[str]:
    """The replies that choose an option. Its text is one only if no other option reads alike."""
    text = options[label]
    others = {_bare(part) for pair in options.items() if pair[0] != label for part in pair}
    forms = [] if label == "A" and _bare(text) in others else [f"{label}. {text}"]
    return [label, *forms] if _bare(text) in others else [label, *forms, text]


def _bare(text: str) -> str:
    return re.sub(r"\b(an?|the)\b|\W", "", text.casefold())
