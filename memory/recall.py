"""Choose the lessons and the examples for an attempt, each with the reason."""

from collections.abc import Sequence
from typing import Any

from langgraph_reflexion.memory.chroma.transaction import EXAMPLES, LESSONS, Transaction
from langgraph_reflexion.memory.evidence import needs_control
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.records import HOUSE, Key, mistake_key, rule_id, task_key

MAX_HOUSE_RULES = 16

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
    live = [x for x in records.lessons(ids, baselines=False) if x.status != "retired"]

    ranks: dict[str, tuple[bool, bool, bool, float]] = {}
    reasons = dict.fromkeys(own, "from this task") | dict.fromkeys(
        needed, "for the mistake just made"
    )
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
    relevant = sorted(ranks, key=ranks.__getitem__, reverse=True)[:k]
    house = [lesson for lesson in live if lesson.house][:MAX_HOUSE_RULES]
    # House rules keep a fixed order, so that a provider's prompt cache keeps serving.
    house.sort(key=lambda lesson: lesson.created_at)
    chosen = records.lessons([*(lesson.id for lesson in house), *relevant])
    return {x: "a house rule" if x.house else reasons[x.id] for x in chosen}


def first_keys(task_id: str, mistakes: Sequence[tuple[str, str]]) -> list[Key[Any]]:
    """What choosing reads first."""
    return [LESSONS, EXAMPLES, HOUSE, task_key(task_id), *(mistake_key(*x) for x in mistakes)]


def choose_examples(records: Transaction, task: str, count: int, floor: float) -> Chosen:
    """The most similar comes last, next to the task."""
    near = records.nearest(EXAMPLES, task, 2 * count + 2) if count else {}
    live = [x for x in records.lessons(near, baselines=False) if x.status != "retired"]
    alike = {x: records.embed(task).similarity(x.task or "", near[x.id]) for x in live}
    best = sorted((x for x in live if alike[x] >= floor), key=alike.__getitem__)[-count:]
    return {example: _similar(alike[example]) for example in best}


def to_withhold(records: Transaction, chosen: Chosen, task_id: str) -> list[Lesson]:
    """Those that a first attempt should go without, as their control."""
    return [x for x in chosen if needs_control(x) and x.id not in records[task_key(task_id)].links]


def _similar(similarity: float) -> str:
    return f"from a similar task ({similarity:.2f})"
