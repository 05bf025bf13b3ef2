"""Multiple choice: show the options, and accept the right one's letter or text."""

import re
from string import ascii_uppercase
from typing import Any

from langgraph_reflexion.cli.tasks.entry import INPUTS, Entry, as_list, decoded, filled, folded
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

_COLUMN = re.compile(r"(?:(?:option|choice)_?)?([a-z])")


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
