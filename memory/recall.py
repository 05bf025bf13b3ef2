"""Choose the lessons for an attempt, each with the reason, and fit them to the budget."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph_reflexion.core.prompting import bullets
from langgraph_reflexion.core.result import RecalledExample
from langgraph_reflexion.memory.advice import HEADINGS_TOKENS, as_recalled
from langgraph_reflexion.memory.chroma.transaction import EXAMPLES, LESSONS, Transaction
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.records import (
    EXAMPLES_TRIAL,
    HOUSE,
    Key,
    mistake_key,
    rule_id,
    task_key,
)
from langgraph_reflexion.memory.words import words

MAX_HOUSE_RULES = 16
JUST_MADE = "for the mistake just made"

Chosen = dict[Lesson, str]


def choose_lessons(
    records: Transaction,
    task: str,
    task_id: str,
    mistakes: Sequence[tuple[str, str]],
    k: int,
    floor: float,
) -> Chosen:
    """House rules, then up to `k` lessons of this task and similar ones.

    Args:
        mistakes: The check and key of each mistake just made; their rules always get a place.
    """
    records.fetch(first_keys(task_id, mistakes))
    needed = [rule_id(*mistake, records[mistake_key(*mistake)]) for mistake in mistakes]
    own, near = records[task_key(task_id)].ids, records.nearest(LESSONS, task, 2 * k + 2)
    ids = [*needed, *records[HOUSE].ids[:MAX_HOUSE_RULES], *own, *near]
    live = [x for x in records.lessons(ids, baselines=False) if x.reach != "nothing"]

    ranks: dict[str, tuple[bool, bool, bool, float]] = {}
    reasons = dict.fromkeys(own, "from this task") | dict.fromkeys(needed, JUST_MADE)
    for lesson in (x for x in live if not x.house):
        similarity = 1.0
        if lesson.id not in reasons:
            similarity = records.embed(task).similarity(lesson.task or "", near[lesson.id])
            if lesson.status == "candidate" or similarity < floor:
                continue
            reasons[lesson.id] = _similar(similarity)
        ranks[lesson.id] = (
            lesson.id in needed,
            lesson.status == "proven",
            lesson.id in own,
            similarity,
        )
    texts = {lesson.id: " ".join(words(lesson.text)) for lesson in live}
    distinct = {texts[id]: id for id in sorted(ranks, key=ranks.__getitem__)}  # the best copy wins
    relevant = sorted(distinct.values(), key=ranks.__getitem__, reverse=True)[:k]
    house = [lesson for lesson in live if lesson.house][:MAX_HOUSE_RULES]
    # House rules keep a fixed order, so that a provider's prompt cache keeps serving.
    house.sort(key=lambda lesson: lesson.created_at)
    chosen = records.lessons([*(lesson.id for lesson in house), *relevant])
    return {x: "a house rule" if x.house and x.id not in needed else reasons[x.id] for x in chosen}


def first_keys(task_id: str, mistakes: Sequence[tuple[str, str]]) -> list[Key[Any]]:
    """What choosing reads first."""
    always: list[Key[Any]] = [LESSONS, EXAMPLES, EXAMPLES_TRIAL, HOUSE, task_key(task_id)]
    return [*always, *(mistake_key(*x) for x in mistakes)]


def within_budget(
    lessons: Chosen, examples: Mapping[Lesson, float], budget: int
) -> tuple[Chosen, Chosen]:
    """As many as fit in `budget` tokens, the most needed first. The best example ends up last."""

    def urgency(lesson: Lesson) -> tuple[bool, bool, bool]:
        return lessons[lesson] == JUST_MADE, lesson.author == "person", lesson.house

    ranked = sorted(lessons, key=urgency, reverse=True)
    urgent = sum(any(urgency(lesson)) for lesson in ranked)
    best, others = list(examples)[:1], list(examples)[1:]
    kept, left = set(), budget - HEADINGS_TOKENS
    for lesson in [*ranked[:urgent], *best, *ranked[urgent:], *others]:
        solved = lesson in examples
        cost = cost_of_examples([as_recalled(lesson)]) if solved else cost_of_lesson(lesson.text)
        if cost <= left:
            kept.add(lesson)
            left -= cost
    shown = {x: _similar(examples[x]) for x in reversed(list(examples)) if x in kept}
    return {lesson: why for lesson, why in lessons.items() if lesson in kept}, shown


def cost_of_lesson(text: str) -> int:
    return tokens(bullets([text]))


def cost_of_examples(examples: Sequence[RecalledExample]) -> int:
    return sum(tokens(f"{x['task']} {x.get('steps', '')} {x['text']}") + 10 for x in examples)


def tokens(text: str) -> int:
    """An estimate. Counting bytes allows for scripts that take more tokens a character."""
    return len(text.encode(errors="replace")) // 4 + 1


def _similar(similarity: float) -> str:
    return f"from a similar task ({similarity:.2f})"
