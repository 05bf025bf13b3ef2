"""Choose the solved examples for a task.

An embedding finds tasks about the same things. An example helps more when it asks the same
question about other things, so the nearest are ranked again by their wording, without their values.
"""

import re
from collections import Counter
from collections.abc import Sequence
from math import log, sqrt

from langgraph_reflexion.memory.chroma.transaction import EXAMPLES, Transaction
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.words import stem, words

CANDIDATES = 32
WORDING = 0.5  # its share of an example's merit, where answers copy values from their tasks
THRIFT = 0.05  # what an example loses by being e times as long
_VALUE = re.compile(r"(?<!\w)'[^'\n]*'|\"[^\"\n]*\"|\b\d+\b")


def choose_examples(
    records: Transaction, task: str, count: int, floor: float
) -> dict[Lesson, float]:
    """The best first, each with its similarity. No two have the same answer but for its values."""
    near = records.nearest(EXAMPLES, task, max(CANDIDATES, 2 * count)) if count else {}
    live = [x for x in records.lessons(near, baselines=False) if x.status != "retired"]
    alike = {x: records.embed(task).similarity(x.task or "", near[x.id]) for x in live}
    wording = dict(zip(live, _shared_wording(task, live), strict=True))
    share = WORDING if sum(map(bool, map(_values, live))) * 4 > len(live) else 0

    def likeness(example: Lesson) -> float:
        return (1 - share) * alike[example] + share * wording[example]

    def merit(example: Lesson) -> tuple[bool, float]:
        size = len(f"{example.task}{example.steps}{example.text}")
        return example.task == task, likeness(example) - share * 2 * THRIFT * log(size)

    chosen: dict[str, Lesson] = {}
    for example in sorted(live, key=merit, reverse=True):
        if max(alike[example], likeness(example)) >= floor:
            chosen.setdefault(_pattern(example), example)
    return {example: alike[example] for example in list(chosen.values())[:count]}


def _values(example: Lesson) -> set[str]:
    """The task's words that its answer or its tool calls quote."""
    quoted = " ".join(_VALUE.findall(f"{example.steps or ''} {example.text}"))
    return set(words(quoted)) & set(words(example.task or ""))


def _pattern(example: Lesson) -> str:
    values = _values(example)
    return _VALUE.sub(lambda x: "_" if values & set(words(x[0])) else x[0], example.text)


def _shared_wording(task: str, examples: Sequence[Lesson]) -> list[float]:
    """Cosines over words, where a word counts for more the fewer of these examples have it."""
    values = set[str]().union(*map(_values, examples))
    own, *others = (
        {"" if word in values else stem(word) for word in words(text)}
        for text in (task, *(example.task or "" for example in examples))
    )
    counts = Counter(word for other in others for word in other)
    weights = {word: log(1 + (len(others) + 1) / (n + 1)) ** 2 for word, n in counts.items()}

    def mass(bag: set[str]) -> float:
        return sum(weights.get(word, 0) for word in bag)

    return [mass(own & other) / (sqrt(mass(own) * mass(other)) or 1) for other in others]
