"""What advice costs in tokens, and which of it gets a place in a prompt."""

from collections.abc import Mapping, Sequence

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import advice_lines
from langgraph_reflexion.core.result import RecalledExample
from langgraph_reflexion.memory.lesson import Kind, Lesson
from langgraph_reflexion.memory.recall.prompt import HEADINGS_TOKENS, as_recalled

Chosen = dict[Lesson, str]  # each with the reason

JUST_MADE = "for the mistake just made"
ALL_FIT, MAY_APPLY = "all lessons fit", "it may apply, and there was room"
SPARE = (ALL_FIT, MAY_APPLY)  # these get only what the budget has left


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

    spare = [lesson for lesson, why in lessons.items() if why in SPARE]
    ranked = sorted(
        (x for x in lessons if lessons[x] not in SPARE),
        key=lambda x: (urgency(x), (x.priority, x.needed_at) if x.house or x.tool else ()),
        reverse=True,
    )
    urgent = sum(any(urgency(lesson)) for lesson in ranked)
    best, others = list(examples)[:1], list(examples)[1:]
    kept, left = set(), budget - HEADINGS_TOKENS
    for lesson in [*ranked[:urgent], *best, *ranked[urgent:], *others, *spare]:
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


def similar(similarity: float) -> str:
    return f"from a similar task ({similarity:.2f})"
