"""An example's form: its calls, or its answer without the values that it copies from its task."""

import re
from itertools import pairwise

from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.lesson import CALLED, GOT, PLACEHOLDER, Lesson

_VALUE = re.compile(r"(?<!\w)'[^'\n]*'|\"[^\"\n]*\"|\b\d+\b")

Part = tuple[str, str]  # two words in a row


def values(example: Lesson) -> set[str]:
    """The task's words that its answer or its tool calls quote."""
    quoted = " ".join(_VALUE.findall(f"{example.steps or ''} {example.text}"))
    return set(words(quoted)) & set(words(example.task or ""))


def form(example: Lesson) -> str:
    if example.is_procedure:
        calls = (line.partition(f") {GOT} ")[0] for line in (example.steps or "").split("\n"))
        shapes = (PLACEHOLDER.sub("_", x.removeprefix(CALLED).rstrip(")")) for x in calls)
        return "".join(dict.fromkeys(shapes))
    own = values(example)
    return _VALUE.sub(lambda x: "_" if own & set(words(x[0])) else x[0], example.text)


def parts(example: Lesson) -> set[Part]:
    return set(pairwise(["", *words(form(example)), ""]))


def likeness(one: Lesson, other: Lesson) -> float:
    """The share of their forms' parts that both have."""
    first, second = parts(one), parts(other)
    return len(first & second) / len(first | second)


def size(example: Lesson) -> int:
    return len(f"{example.task}{example.steps or ''}{example.text}")
