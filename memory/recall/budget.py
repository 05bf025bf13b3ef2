"""What advice costs in tokens, and how much of it fits."""

from collections.abc import Mapping, Sequence

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import advice_lines
from langgraph_reflexion.core.result import RecalledExample
from langgraph_reflexion.memory.lesson import Kind, Lesson
from langgraph_reflexion.memory.recall.lessons import JUST_MADE, Chosen, similar
from langgraph_reflexion.memory.recall.prompt import HEADINGS_TOKENS, as_recalled


def within_budget(
    lessons: Chosen, examples: Mapping[Lesson, float], budget: int
) -> tuple[Chosen, Chosen]:
    """As many as fit in `budget` tokens, the most needed first. The best example ends up last."""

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
    """An estimate. Counting bytes allows for scripts that take more tokens a character."""
    return len(text.encode(errors="replace")) // 4 + 1
