"""Choose a task's solved examples. The nearest are not always the best, so selectors compete."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile
from math import log
from typing import NamedTuple, Protocol

from langgraph_reflexion.core.conversation import ToolCall, leaves
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import words
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.privacy.masks import NAME, template_like
from langgraph_reflexion.memory.recall.budget import cost_of_examples
from langgraph_reflexion.memory.recall.procedures import copied
from langgraph_reflexion.memory.recall.prompt import as_recalled
from langgraph_reflexion.memory.recall.votes import WORDING, Text, scores, weights
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import ExamplesTrial, SelectorScores
from langgraph_reflexion.memory.storage.similarity import Vector

_VALUE = re.compile(r"(?<!\w)'[^'\n]*'|\"[^\"\n]*\"|\b\d+\b")

Part = tuple[str, str]  # two words in a row

SHORT_CHARACTERS = 250

OF_EACH = 2
OF_A_REQUEST = 0.6  # the share of wording, since one word may change what is to be done

OF_A_QUESTION = 0.4  # the share of wording, since a question's form is mostly in its words
THRIFT = 0.04  # the overlap that an example loses by being e times as long
SHOWN_ONCE = 0.5  # what a part is still worth once another example has shown it

CANDIDATES = 32
CASEBOOK_SHARE = 2 / 3  # of the store's budget


@dataclass(frozen=True, kw_only=True)
class Shortlist:
    """The examples that a task may be shown.

    Attributes:
        similarity: The nearest examples, the most similar first.
        vectors: Their tasks' embeddings, by id.
        casebook: Corrections that taught something new, oldest first.
        count: How many examples the task may get beside the casebook.
        floor: The store's `min_similarity`.
    """

    task: str
    vector: Vector
    similarity: Mapping[Lesson, float]
    vectors: Mapping[str, Vector]
    casebook: Sequence[Lesson]
    count: int
    floor: float


class Selector(Protocol):
    """Returns examples, the best first. A list that ends with the whole casebook shows that too."""

    def __call__(self, shortlist: Shortlist, /) -> Sequence[Lesson]: ...


def values(example: Lesson) -> set[str]:
    """The task's words that its answer or its tool calls quote."""
    quoted = " ".join(_VALUE.findall(f"{example.steps or ''} {example.text}"))
    return set(words(quoted)) & set(words(example.search_text))


def form(example: Lesson) -> str:
    """An example's calls, or else its answer without the values that it copies from its task."""
    if example.calls:
        return " ".join(dict.fromkeys(_outline(call, example.stand_ins) for call in example.calls))
    own = values(example)
    return _VALUE.sub(lambda x: "_" if own & set(words(x[0])) else x[0], example.text)


def _outline(call: ToolCall, stand_ins: Collection[str]) -> str:
    """A call with a blank for each value that is one run's own."""
    given = ((path, str(value)) for path, value in leaves(call.arguments))
    own = (
        (x, "_" if copied(text, stand_ins) or any(map(str.isdigit, text)) else text)
        for x, text in given
    )
    return " ".join([call.tool, *(f"{'.'.join(path)}={text}" for path, text in own)])


def parts(example: Lesson) -> set[Part]:
    return set(pairwise(["", *words(form(example)), ""]))


def likeness(one: Lesson, other: Lesson) -> float:
    """The share of their forms' parts that both have."""
    first, second = parts(one), parts(other)
    return len(first & second) / len(first | second)


def size(example: Lesson) -> int:
    return len(f"{example.task}{example.steps or ''}{example.text}")


def nearest(shortlist: Shortlist) -> list[Lesson]:
    """The examples with the most similar tasks."""
    return [x for x, alike in shortlist.similarity.items() if alike >= _floor(x, shortlist.floor)]


def _floor(example: Lesson, floor: float) -> float:
    """The similarity that an example needs. A long one costs more, so it must be closer.

    Steps do not count as length, since the task will take as many.
    """
    length = len(f"{example.task}{example.text}")
    return floor + (1 - floor) * min(0.6, max(0, log(length / SHORT_CHARACTERS) / 2))


def by_votes(shortlist: Shortlist) -> list[Lesson]:
    """The nearest examples of the answer that the shortlist votes for, then those of the next.

    Where answers recur, as labels do, a model copies the example's, so the likeliest should lead.
    """
    examples, shown = list(shortlist.similarity), nearest(shortlist)
    if not shown:
        return []
    answers = {x: form(x) if x.is_procedure else x.text for x in examples}
    known = [Text(example.search_text, shortlist.vectors[example.id]) for example in examples]
    own = Text(shortlist.task, shortlist.vector)
    wording = OF_A_REQUEST if shown[0].is_procedure else WORDING
    ranking = scores(own, known, list(answers.values()), wording)
    ranked = [x for answer in ranking for x in [y for y in shown if answers[y] == answer][:OF_EACH]]
    # A procedure about one person cannot serve a request about two.
    return sorted(ranked, key=lambda x: x.search_text.count(NAME) < shortlist.task.count(NAME))


def same_question(shortlist: Shortlist) -> list[Lesson]:
    """The examples whose answers are likely to share most with the task's, no two of one form.

    Where answers copy values from their tasks, an embedding finds tasks about the same things
    instead. Even a distant answer shows a form, but a distant procedure misleads.
    """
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
        return example.search_text == shortlist.task, overlap - THRIFT * log(size(example))

    while waiting and len(chosen) < shortlist.count:
        chosen.append(best := max(waiting, key=merit))
        wanted |= {part: SHOWN_ONCE * wanted[part] for part in waiting.pop(best)}
    return chosen


def with_casebook(shortlist: Shortlist) -> list[Lesson]:
    """`same_question` and then the casebook. A task that no example resembles gets neither."""
    chosen = same_question(shortlist)
    return [*chosen, *shortlist.casebook] if chosen else []


def _likely_parts(shortlist: Shortlist) -> dict[Part, float]:
    """For each part of the examples' forms, the chance that the task's answer has it."""
    examples = list(shortlist.similarity)
    copied = set[str]().union(*map(values, examples))

    def general(task: str) -> str:
        return " ".join("x" if word in copied else word for word in words(task))

    own = Text(general(shortlist.task), shortlist.vector)
    known = [Text(general(x.search_text), shortlist.vectors[x.id]) for x in examples]
    votes = defaultdict[Part, float](float)
    for example, weight in zip(examples, weights(own, known, OF_A_QUESTION), strict=True):
        for part in parts(example):
            votes[part] += weight
    return {part: min(1, max(0, vote)) for part, vote in votes.items()}


# By their names in a namespace's record. The first serves until another has done better.
SELECTORS: dict[str, Selector] = {
    "nearest": nearest,
    "votes": by_votes,
    "question": same_question,
    "casebook": with_casebook,
}


class Room(NamedTuple):
    """A store's limits on examples: its `examples`, `min_similarity` and `budget`."""

    examples: int
    floor: float
    budget: int


class Selection(NamedTuple):
    """The chosen examples with their similarity, the best first, and the casebook in its order."""

    examples: dict[Lesson, float]
    casebook: list[Lesson]


def choose_examples(
    records: Records,
    task: str,
    room: Room,
    selector: Selector | None,
) -> Selection:
    """The task's examples. It is also looked up with its values masked, as procedures are filed."""
    if not (shortlist := shortlist_for(records, task, room)):
        return Selection({}, [])
    if records.setting(
        ExamplesTrial
    ).withdrawn_at:  # they were found to hurt, but a task's own cannot
        return Selection({x: 1.0 for x in shortlist.similarity if x.search_text == task}, [])
    templates = [x.search_text for x in shortlist.similarity if x.stand_ins]
    if templates and (template := template_like(task, templates)) != task:
        rivals = filter(None, [shortlist, shortlist_for(records, template, room)])
        shortlist = max(rivals, key=lambda own: max(own.similarity.values()))
    scores = records.setting(SelectorScores).scores
    # An embedding hardly tells "from A to B" from its reverse, and an agent acts on its example.
    acts = next(iter(shortlist.similarity)).is_procedure
    names = (name for name in SELECTORS if not (acts and name == "nearest"))
    best = max(names, key=lambda name: scores.get(name, 0))
    return selected(selector or SELECTORS[best], shortlist)


def shortlist_for(records: Records, task: str, room: Room) -> Shortlist | None:
    """The examples that a task may be shown, or `None` if there are none."""
    wanted = max(CANDIDATES, 2 * room.examples)
    near = records.nearest("examples", task, wanted) if room.examples else {}
    live = [x for x in records.lessons(near) if x.reach != "nothing"]
    if not live:
        return None
    embedded = records.embedder.embed(task)
    alike = {x: embedded.similarity(x.search_text, near[x.id]) for x in live}
    return Shortlist(
        task=task,
        vector=embedded.vector,
        similarity=dict(sorted(alike.items(), key=lambda pair: -pair[1])),
        vectors=near,
        casebook=casebook(records, room)[0],
        count=room.examples,
        floor=room.floor,
    )


def selected(selector: Selector, shortlist: Shortlist) -> Selection:
    """Apply a selector. A case that it picks is shown again, as a model heeds the last most."""
    chosen, book = list(selector(shortlist)), list(shortlist.casebook)
    book = book if book and len(chosen) > len(book) and chosen[-len(book) :] == book else []
    chosen = chosen[: len(chosen) - len(book)]
    if not all(x in shortlist.similarity or x in shortlist.casebook for x in chosen):
        raise InputError("The selector returned something that is not on its shortlist.")
    chosen.sort(key=lambda example: example.search_text != shortlist.task)
    return Selection({x: shortlist.similarity.get(x, 0) for x in chosen[: shortlist.count]}, book)


def casebook(records: Records, room: Room) -> tuple[list[Lesson], list[Lesson]]:
    """The cases that fit, oldest first, and those that wait for a place."""
    cases = [case for case in records.cases() if case.reach != "nothing"]
    costs = accumulate(cost_of_examples([as_recalled(case)]) for case in cases)
    fitting = len(list(takewhile(lambda cost: cost <= CASEBOOK_SHARE * room.budget, costs)))
    return cases[:fitting], cases[fitting:]
