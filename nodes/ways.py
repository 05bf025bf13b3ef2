"""The ways to retry. Each looks at the failed attempts, and says what the next one starts from."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from langgraph_reflexion.core.result import AttemptRecord, Way, failures
from langgraph_reflexion.core.rounds import latest, merit, same_answer, with_repairs
from langgraph_reflexion.core.words import stems
from langgraph_reflexion.nodes.evaluators.complaints import masked

# The words of feedback that says only that an answer is wrong.
_VERDICT = stems(
    "no not isn't doesn't didn't right correct expected match accepted pass good wrong incorrect "
    "false bad fail failure rejected try sorry answer result output response check query ran "
    "returned rows 答案错误了不对正确"
)


class Retry(NamedTuple):
    """
    Attributes:
        repairs: The attempt that it is shown, with that one's feedback. Else it starts afresh.
        reflects: Whether the reflector first explains the latest failure.
        informed: Whether a fresh start gets the run's reflections.
    """

    repairs: AttemptRecord | None = None
    reflects: bool = False
    informed: bool = False


class Chooser(Protocol):
    def __call__(self, attempts: Sequence[AttemptRecord], /) -> Retry: ...


def resample(attempts: Sequence[AttemptRecord]) -> Retry:
    return Retry()


def refine(attempts: Sequence[AttemptRecord]) -> Retry:
    return Retry(latest(attempts))


def reflexion(attempts: Sequence[AttemptRecord]) -> Retry:
    return Retry(latest(attempts), reflects=True)


def search(attempts: Sequence[AttemptRecord]) -> Retry:
    """Repair while there is something to go on. A failed answer in view anchors a small model."""
    last, best = latest(attempts), max(reversed(attempts), key=merit)
    explained = any(_is_alike(last, x) for x in attempts if x["reflection"])
    if complaints(best) and not _is_stuck(best, attempts):
        return Retry(best, reflects=best is last and not explained)
    return Retry(reflects=not explained, informed=True)


WAYS: dict[Way, Chooser] = {
    "resample": resample,
    "refine": refine,
    "reflexion": reflexion,
    "search": search,
}


def complaints(attempt: AttemptRecord) -> list[str]:
    """What its checks said beyond a bare "wrong"."""
    said = (
        x for score in failures(attempt) for x in (score["feedback"], *score["mistakes"].values())
    )
    return list(dict.fromkeys(text for text in said if stems(text) - _VERDICT))


def _is_stuck(best: AttemptRecord, attempts: Sequence[AttemptRecord]) -> bool:
    """Whether a repair of it did worse, or one has mended nothing of a failure like it.

    One crash in place of another is progress. One wrong value in place of another is not.
    """
    repairs = [(failed, repair) for failed, repair in with_repairs(attempts) if repair]
    return any(
        same_answer(failed, best)
        or (
            merit(failed) == merit(repair) and _is_alike(failed, repair) and _is_alike(repair, best)
        )
        for failed, repair in repairs
    )


def _is_alike(one: AttemptRecord, other: AttemptRecord) -> bool:
    """The same answer, or the same complaints but for the values in them."""
    first, second = ({*map(_kind, complaints(x))} for x in (one, other))
    return same_answer(one, other) or (bool(first) and first == second)


def _kind(complaint: str) -> frozenset[str]:
    return frozenset(word for word in stems(masked(complaint)) if word.isalpha())
