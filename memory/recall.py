"""Choose the lessons for an attempt."""

from collections.abc import Sequence

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.chroma.sheet import HOUSE, Sheet, lesson_key, mistake_key, task_key
from langgraph_reflexion.memory.evidence import needs_control
from langgraph_reflexion.memory.lesson import Lesson

MAX_HOUSE_RULES = 16


def rule_id(sheet: Sheet, check: str, mistake: str) -> str:
    """Derived from the mistake, so that processes that meet it together write one rule."""
    return digest(check, mistake, sheet[mistake_key(check, mistake)].get("generation", 0))


def choose(
    sheet: Sheet,
    task: str,
    task_id: str,
    *,
    k: int,
    floor: float,
    mistakes: Sequence[tuple[str, str]] = (),
    experiment: bool = False,
) -> list[Lesson]:
    """House rules, then up to `k` lessons of this task and similar ones.

    Args:
        mistakes: The check and key of each mistake just made; their rules always get a place.
        experiment: Whether this is a first attempt, which may serve as a rule's control.
    """
    embedded = sheet.database.embedder.embed(task)
    near = sheet.database.nearest(sheet.namespace, embedded, 2 * k + 2)
    sheet.fetch(
        [HOUSE, task_key(task_id), *map(lesson_key, near), *(mistake_key(*m) for m in mistakes)]
    )
    needed = [rule_id(sheet, *mistake) for mistake in mistakes]
    own = sheet.links(task_key(task_id))
    ids = [*needed, *sheet.links(HOUSE)[:MAX_HOUSE_RULES], *own, *near]
    live = [x for x in sheet.lessons(ids, baselines=False) if x.status != "retired"]

    ranks: dict[str, tuple[bool, bool, bool, float]] = {}
    for lesson in live:
        if lesson.house:
            continue
        similarity = 1.0
        if lesson.id not in (*needed, *own):
            similarity = embedded.similarity(lesson.task or "", near[lesson.id])
            if lesson.status == "candidate" or similarity < floor:
                continue
        proven = lesson.status == "proven"
        ranks[lesson.id] = (lesson.id in needed, proven, lesson.id in own, similarity)
    relevant = sorted(ranks, key=ranks.__getitem__, reverse=True)[:k]
    house = [lesson.id for lesson in live if lesson.house][:MAX_HOUSE_RULES]

    chosen = sheet.lessons([*house, *relevant])
    # House rules keep a fixed order, so that a provider's prompt cache keeps serving.
    chosen[: len(house)] = sorted(chosen[: len(house)], key=lambda lesson: lesson.created_at)
    return [x for x in chosen if not (experiment and needs_control(x) and x.id not in own)]
