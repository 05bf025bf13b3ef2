"""The retry strategies. Each maps the failed attempts to what the next attempt starts from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from langgraph_reflexion.core.attempts import latest, merit, same_answer, with_repairs
from langgraph_reflexion.core.result import AttemptRecord, RetryStrategy, failures
from langgraph_reflexion.core.text import stems
from langgraph_reflexion.nodes.evaluators.command_check import masked

# Feedback made only of these words says that an answer is wrong, and not why.
_VERDICT_WORDS = stems(
    "no not isn't doesn't didn't right correct expected match accepted pass good wrong incorrect "
    "false bad fail failure rejected try sorry answer result output response check query ran "
    "returned rows 答案错误了不对正确"
)


class Retry(NamedTuple):
    """The plan for the next attempt.

    Attributes:
        repairs: The attempt to show it, with that attempt's feedback. `None` is a fresh start.
        reflects: Whether the reflector first explains the latest failure.
        informed: Whether a fresh start gets the run's reflections.
    """

    repairs: AttemptRecord | None = None
    reflects: bool = False
    informed: bool = False


def search(attempts: Sequence[AttemptRecord]) -> Retry:
    """Repair the best attempt while its feedback is specific and repairs help, else start afresh.

    A small model tends to keep a wrong answer that it can see.
    """
    last, best = latest(attempts), max(reversed(attempts), key=merit)
    explained = any(_fail_alike(last, x) for x in attempts if x["reflection"])
    if specific_feedback(best) and not _is_stuck(best, attempts):
        return Retry(best, reflects=best is last and not explained)
    return Retry(reflects=not explained, informed=True)


STRATEGIES: dict[RetryStrategy, Callable[[Sequence[AttemptRecord]], Retry]] = {
    "resample": lambda attempts: Retry(),
    "refine": lambda attempts: Retry(latest(attempts)),
    "reflexion": lambda attempts: Retry(latest(attempts), reflects=True),
    "search": search,
}


def specific_feedback(attempt: AttemptRecord) -> list[str]:
    """The feedback of the attempt's failed checks, without any that only says "wrong"."""
    texts = (
        x for score in failures(attempt) for x in (score["feedback"], *score["mistakes"].values())
    )
    return list(dict.fromkeys(text for text in texts if stems(text) - _VERDICT_WORDS))


def _is_stuck(best: AttemptRecord, attempts: Sequence[AttemptRecord]) -> bool:
    """Whether `best` was already repaired in vain, or fails like a repair that changed nothing.

    One crash in place of another is progress. One wrong value in place of another is not.
    """
    for failed, repair in with_repairs(attempts):
        if repair is None:
            continue
        unchanged = merit(failed) == merit(repair) and _fail_alike(failed, repair)
        if same_answer(failed, best) or (unchanged and _fail_alike(repair, best)):
            return True
    return False


def _fail_alike(one: AttemptRecord, other: AttemptRecord) -> bool:
    """Whether two attempts have the same answer, or the same feedback apart from its values."""
    first, second = ({*map(_without_values, specific_feedback(x))} for x in (one, other))
    return same_answer(one, other) or (bool(first) and first == second)


def _without_values(feedback: str) -> frozenset[str]:
    return frozenset(word for word in stems(masked(feedback)) if word.isalpha())
