"""Choose the lessons for an attempt, each with the reason."""

from collections.abc import Collection, Mapping, Sequence

from langgraph_reflexion.core.attempts import Mistake
from langgraph_reflexion.core.result import REVIEW
from langgraph_reflexion.core.text import words
from langgraph_reflexion.memory.lesson import REPORT, Lesson
from langgraph_reflexion.memory.recall.budget import (
    ALL_FIT,
    JUST_MADE,
    MAY_APPLY,
    Chosen,
    cost_of_lesson,
    similar,
    within_budget,
)
from langgraph_reflexion.memory.recall.prompt import HEADINGS_TOKENS
from langgraph_reflexion.memory.recall.situation import relevance
from langgraph_reflexion.memory.relations import current
from langgraph_reflexion.memory.storage.records import Records

MOST_STANDING, MOST_LEARNED = 200, 16  # house rules, and as many about tools
CLOSEST = 3  # lessons that rank ahead of the examples, unless the store has a `k`
MOST_SPARE = 100
SHORT_LESSON = 30  # tokens. Reading more guesses than a budget holds of these only costs time
OWN_CONSIDERED = 32
ABOUT_A_TOOL = "about a tool"  # that the task does not seem to need


def choose_lessons(
    records: Records,
    task: str,
    task_id: str,
    mistakes: Sequence[tuple[str, str]],
    k: int | None,
    floor: float,
    budget: int,
    tools: Collection[str] = (),
    situation: Sequence[str] = (),
    *,
    opens: bool = True,
) -> Chosen:
    """House rules and those of the `tools`, then the lessons that fit the task or the situation.

    Args:
        k: How many of those. With `None`, further lessons follow while the `budget` lasts.
        opens: Whether it is a chat's first advice. Later turns add only a few lessons each.
        mistakes: The check and key of each mistake just made; their rules always get a place.
        tools: Their names, or by name their descriptions.
    """
    made = (Mistake(*mistake) for mistake in mistakes)
    needed = [rule.id for rule in map(records.rule, made) if rule]
    of_task = records.task_lessons(task_id, OWN_CONSIDERED)
    count, by_words = k or CLOSEST, relevance(records, [task, *situation])
    own, near = [x.id for x in of_task], records.nearest("lessons", task, 2 * count + 2)
    fitting = [id for id, score in by_words.items() if score >= floor][: 2 * count + 2]
    house, of_tools = (
        _with_few_learned(records.house_rules(MOST_STANDING)),
        _with_few_learned(records.tool_rules(tools, MOST_STANDING)),
    )
    found = [
        *records.lessons(id for id in dict.fromkeys([*needed, *near, *fitting]) if id not in own),
        *of_task,
    ]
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
            by_task = -1.0
            if lesson.id in near:
                by_task = records.embedder.embed(task).similarity(
                    lesson.search_text, near[lesson.id]
                )
            similarity = max(by_task, by_words.get(lesson.id, -1))
            if lesson.status == "candidate" or similarity < floor:
                continue
            reasons[lesson.id] = similar(by_task) if by_task >= floor else "its words fit"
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
    relevant = sorted(distinct.values(), key=ranked.index, reverse=True)[:count]
    # These keep a fixed order, so that a provider's prompt cache keeps serving.
    fixed = sorted(kept & set(standing), key=lambda id: standing[id].created_at)
    by_id = {lesson.id: lesson for lesson in live} | standing
    chosen = {by_id[id]: reasons[id] for id in (*fixed, *relevant)}
    if k is not None:
        return chosen
    # A guess at what is related must be lower than the floor for what is alike.
    related = [id for id, score in by_words.items() if score >= floor - (1 - floor) / 2]
    room = min(MOST_SPARE, budget // SHORT_LESSON) if opens else 2 * CLOSEST
    return _with_spare(records, chosen, by_words, related[:room], budget)


def _with_few_learned(rules: Sequence[Lesson]) -> list[Lesson]:
    """People's rules, and the first learned ones. More would leave no room for the task's own."""
    learned = [rule for rule in rules if rule.author == "model"]
    return [*(rule for rule in rules if rule.author == "person"), *learned[:MOST_LEARNED]]


def _with_spare(
    records: Records, chosen: Chosen, pool: Collection[str], related: Sequence[str], budget: int
) -> Chosen:
    """Add every shared lesson if all fit, in the order of their age, and then the related ones.

    A remark or a reflection speaks of one answer, and would mislead on an unlike task.
    """
    few = records.lessons(pool) if records.vectors.size("wordings") <= MOST_SPARE else []
    general = [
        x
        for x in few
        if x.audience == "everyone" and not (x.tool or (x.kind == "reflection" and x.failure))
    ]
    general = [x for x in general if x.reach != "nothing"]
    if sum(map(cost_of_lesson, {*chosen, *general})) + HEADINGS_TOKENS > budget:
        general = []
    others = (x for x in records.lessons(related) if x.reach != "nothing")
    spare = dict.fromkeys(general, ALL_FIT)
    spare |= {
        x: MAY_APPLY
        for x in others
        if x not in spare and (x.kind == "rule" or x.check in (None, REVIEW, REPORT))
    }
    said, kept = {tuple(words(x.text)) for x in chosen}, current({*chosen, *spare})
    whole = {x: why for x, why in chosen.items() if x.id in kept}
    for lesson in (x for x in spare if x.id in kept and x not in chosen):
        if (own := tuple(words(lesson.text))) not in said:
            said.add(own)
            whole[lesson] = spare[lesson]
    stable = [x for x in whole if x.house or x.tool or x in general]
    return {x: whole[x] for x in sorted(stable, key=lambda x: x.created_at)} | whole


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


def crowded_out(records: Records, budget: int) -> set[str]:
    """The ids of the house rules for which no prompt has room."""
    rules = records.house_rules(2**31)
    sent, _ = within_budget(dict.fromkeys(_with_few_learned(rules[:MOST_STANDING]), ""), {}, budget)
    return {rule.id for rule in rules if rule not in sent and rule.audience == "everyone"}
