"""The answers that are likely to share most with the task's own.

Where answers copy values from their tasks, an embedding finds tasks about the same things instead.
"""

from collections import defaultdict
from math import log

from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.classifier import Text, weights
from langgraph_reflexion.memory.recall.forms import Part, form, parts, size, values
from langgraph_reflexion.memory.recall.selectors.protocol import Shortlist

WORDING = 0.4  # a question's form is more in its words than a label is
THRIFT = 0.04  # the overlap that an example loses by being e times as long
SHOWN_ONCE = 0.5  # what a part is still worth once another example has shown it


def same_question(shortlist: Shortlist) -> list[Lesson]:
    """No two have the same form. Even a distant answer shows a form, but a procedure misleads."""
    floor, forms = shortlist.floor - (1 - shortlist.floor) / 2, dict[str, Lesson]()
    for example, alike in shortlist.similarity.items():
        if alike >= (shortlist.floor if example.is_procedure else floor):
            forms.setdefault(form(example), example)
    waiting, chosen = {x: parts(x) for x in forms.values()}, list[Lesson]()
    likely = _likely_parts(shortlist)
    wanted = dict(likely)

    def merit(example: Lesson) -> tuple[bool, float]:
        own = waiting[example]
        in_either = sum(likely.values()) + sum(1 - likely[part] for part in own)
        overlap = sum(wanted[part] for part in own) / in_either
        return example.task == shortlist.task, overlap - THRIFT * log(size(example))

    while waiting and len(chosen) < shortlist.count:
        chosen.append(best := max(waiting, key=merit))
        wanted |= {part: SHOWN_ONCE * wanted[part] for part in waiting.pop(best)}
    return chosen


def with_casebook(shortlist: Shortlist) -> list[Lesson]:
    """A task that nothing in memory resembles goes without."""
    chosen = same_question(shortlist)
    return [*chosen, *shortlist.casebook] if chosen else []


def _likely_parts(shortlist: Shortlist) -> dict[Part, float]:
    """For each part of the examples' forms, the chance that the task's answer has it."""
    examples = list(shortlist.similarity)
    copied = set[str]().union(*map(values, examples))

    def general(task: str) -> str:
        return " ".join("x" if word in copied else word for word in words(task))

    own = Text(general(shortlist.task), shortlist.vector)
    known = [Text(general(x.task or ""), shortlist.vectors[x.id]) for x in examples]
    votes = defaultdict[Part, float](float)
    for example, weight in zip(examples, weights(own, known, WORDING), strict=True):
        for part in parts(example):
            votes[part] += weight
    return {part: min(1, max(0, vote)) for part, vote in votes.items()}
