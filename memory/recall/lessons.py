"""Choose the lessons for an attempt, each with the reason."""

from collections.abc import Collection, Mapping, Sequence

from langgraph_reflexion.core.mistakes import Mistake
from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.conflicts import current
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import rule_id

MAX_HOUSE_RULES = 16  # and as many about tools
OWN_CONSIDERED = 32
JUST_MADE = "for the mistake just made"
ABOUT_A_TOOL = "about a tool"  # that the task does not seem to need

Chosen = dict[Lesson, str]


def choose_lessons(
    records: Records,
    task: str,
    task_id: str,
    mistakes: Sequence[tuple[str, str]],
    k: int,
    floor: float,
    tools: Collection[str] = (),
) -> Chosen:
    """House rules and those of the `tools`, then up to `k` lessons of this and similar tasks.

    Args:
        mistakes: The check and key of each mistake just made; their rules always get a place.
        tools: Their names, or by name their descriptions.
    """
    made = (Mistake(*mistake) for mistake in mistakes)
    needed = [rule_id(mistake, records.mistake(mistake)) for mistake in made]
    of_task = records.task_lessons(task_id, OWN_CONSIDERED)
    own, near = [x.id for x in of_task], records.vectors.nearest("lessons", task, 2 * k + 2)
    house, of_tools = (
        records.house_rules(MAX_HOUSE_RULES),
        records.tool_rules(tools, MAX_HOUSE_RULES),
    )
    found = [*records.lessons(id for id in (*needed, *near) if id not in own), *of_task]
    live = [lesson for lesson in found if lesson.reach != "nothing"]
    standing = {
        x.id: x for x in (*of_tools, *house, *(x for x in live if x.house and x.id in needed))
    }

    ranks: dict[str, tuple[bool, bool, bool, float]] = {}
    reasons = dict.fromkeys(own, "from this task")
    reasons |= {x.id: "a house rule" for x in standing.values() if x not in of_tools}
    likeliest = _likeliest_tool(records, task, tools, floor) if of_tools else None
    for rule in (x for x in of_tools if x.id not in own):
        reasons[rule.id] = "about the task's tool" if rule.tool == likeliest else ABOUT_A_TOOL
    reasons |= dict.fromkeys(needed, JUST_MADE)
    for lesson in (x for x in live if not x.house and x.id not in standing):
        similarity = 1.0
        if lesson.id not in reasons:
            similarity = records.embedder.embed(task).similarity(lesson.task or "", near[lesson.id])
            if lesson.status == "candidate" or similarity < floor:
                continue
            reasons[lesson.id] = similar(similarity)
        ranks[lesson.id] = (
            lesson.id in needed,
            lesson.status == "proven",
            lesson.id in own,
            similarity,
        )
    kept = current([*standing.values(), *(x for x in live if x.id in ranks)])
    texts = {lesson.id: " ".join(words(lesson.text)) for lesson in live}
    ranked = sorted(kept & set(ranks), key=lambda id: (ranks[id], -_place(own, id), id))
    distinct = {texts[id]: id for id in ranked}  # the best copy wins
    relevant = sorted(distinct.values(), key=ranked.index, reverse=True)[:k]
    # These keep a fixed order, so that a provider's prompt cache keeps serving.
    fixed = sorted(kept & set(standing), key=lambda id: standing[id].created_at)
    by_id = {lesson.id: lesson for lesson in live} | standing
    return {by_id[id]: reasons[id] for id in (*fixed, *relevant)}


def _likeliest_tool(
    records: Records, task: str, tools: Collection[str], floor: float
) -> str | None:
    """The tool whose name and description are most like the task, if any is like it at all."""
    described = tools if isinstance(tools, Mapping) else {}
    texts = {name: f"{name.replace('_', ' ')}. {described.get(name, '')[:200]}" for name in tools}
    vectors, embedded = records.embedder.vectors(texts.values()), records.embedder.embed(task)
    alike = {name: embedded.similarity(text, vectors[text]) for name, text in texts.items()}
    best = max(alike, key=alike.__getitem__)
    return best if alike[best] >= floor - (1 - floor) / 2 else None


def _place(ids: list[str], id: str) -> int:
    return ids.index(id) if id in ids else 0


def similar(similarity: float) -> str:
    return f"from a similar task ({similarity:.2f})"
