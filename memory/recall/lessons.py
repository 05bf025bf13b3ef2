"""Choose the lessons for an attempt, each with the reason, and fit the advice to the budget."""

from collections.abc import Collection, Mapping, Sequence

from langgraph_reflexion.core.attempts import Mistake
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import advice_lines
from langgraph_reflexion.core.result import RecalledExample
from langgraph_reflexion.core.text import words
from langgraph_reflexion.memory.lesson import Kind, Lesson
from langgraph_reflexion.memory.recall.prompt import HEADINGS_TOKENS, as_recalled
from langgraph_reflexion.memory.relations import current
from langgraph_reflexion.memory.storage.records import Records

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
    needed = [rule.id for rule in map(records.rule, made) if rule]
    of_task = records.task_lessons(task_id, OWN_CONSIDERED)
    own, near = [x.id for x in of_task], records.nearest("lessons", task, 2 * k + 2)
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
            lesson.status in ("proven", "approved"),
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


def within_budget(
    lessons: Chosen, examples: Mapping[Lesson, float], budget: int
) -> tuple[Chosen, Chosen]:
    """The lessons and examples that fit in `budget` tokens, with the best example last."""

    def urgency(lesson: Lesson) -> tuple[bool, bool, bool]:
        return (
            lessons[lesson] == JUST_MADE,
            lesson.author == "person",
            lesson.house or bool(lesson.tool),
        )

    ranked = sorted(lessons, key=urgency, reverse=True)
    urgent = sum(any(urgency(lesson)) for lesson in ranked)
    best, others = list(examples)[:1], list(examples)[1:]
    kept, left = set(), budget - HEADINGS_TOKENS
    for lesson in [*ranked[:urgent], *best, *ranked[urgent:], *others]:
        solved = lesson in examples
        cost = cost_of_examples([as_recalled(lesson)]) if solved else cost_of_lesson(lesson)
        if cost <= left:
            kept.add(lesson)
            left -= cost
    shown = {x: similar(examples[x]) for x in reversed(list(examples)) if x in kept}
    return {lesson: why for lesson, why in lessons.items() if lesson in kept}, shown


def check_fits(text: str, kind: Kind, budget: int) -> str:
    """Return a person's text, or raise if it is a lesson that no prompt could hold whole."""
    if kind != "example" and (needed := tokens(advice_lines([text])) + HEADINGS_TOKENS) > budget:
        raise InputError(
            f"The lesson would take {needed:,} tokens of a prompt, and the store's budget is "
            f"{budget:,}. Shorten it, or raise the budget."
        )
    return text


def cost_of_lesson(lesson: Lesson) -> int:
    return tokens(advice_lines([lesson.prompt_text]))


def cost_of_examples(examples: Sequence[RecalledExample]) -> int:
    return sum(tokens(f"{x['task']} {x.get('steps', '')} {x['text']}") + 10 for x in examples)


def tokens(text: str) -> int:
    """An estimate of a text's tokens. It counts bytes, since some scripts take more a character."""
    return len(text.encode(errors="replace")) // 4 + 1
