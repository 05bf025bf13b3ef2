"""A run's attempts: the keyed mistakes in them, and how they follow from each other.

Those of one round are siblings, and a repair has a parent.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from langgraph_reflexion.core.result import AttemptRecord, best_of, failures

TOOL = "tool "  # before a tool's name, in place of a check's


class Mistake(NamedTuple):
    check: str
    key: str


def mistakes_in(*attempts: AttemptRecord) -> dict[Mistake, str]:
    """Each distinct mistake, with the first complaint about it."""
    found: dict[Mistake, str] = {}
    for attempt in attempts:
        for score in failures(attempt):
            for key, complaint in score["mistakes"].items():
                found.setdefault(Mistake(score["name"], key), complaint)
    return found


def checks_of(attempt: AttemptRecord) -> dict[str, bool]:
    """Whether each graded score passed, by name."""
    return {x["name"]: x["passed"] for x in attempt["scores"] if x["status"] == "graded"}


def failed(attempt: AttemptRecord, check: str | None, key: str | None = None) -> bool | None:
    """Whether this failure occurred; `None` when its check was not graded."""
    if check is None:
        return not attempt["passed"]
    if check not in (checks := checks_of(attempt)):
        return None
    return not checks[check] if key is None else (check, key) in mistakes_in(attempt)


def tool_of(check: str | None) -> str | None:
    return check.removeprefix(TOOL) if check and check.startswith(TOOL) else None


def round_of(attempt: AttemptRecord) -> int:
    return attempt.get("round", attempt["number"])


def last_round(attempts: Sequence[AttemptRecord]) -> list[AttemptRecord]:
    return [x for x in attempts if round_of(x) == round_of(attempts[-1])]


def next_round(attempt: AttemptRecord, attempts: Sequence[AttemptRecord]) -> list[AttemptRecord]:
    return [x for x in attempts if round_of(x) == round_of(attempt) + 1]


def latest(attempts: Sequence[AttemptRecord]) -> AttemptRecord:
    """The last attempt or, with candidates, the best of the last round."""
    return best_of(last_round(attempts)) if "round" in attempts[-1] else attempts[-1]


def with_repairs(
    attempts: Sequence[AttemptRecord],
) -> Iterator[tuple[AttemptRecord, AttemptRecord | None]]:
    """Each attempt, with the best of those that set out to repair it."""
    for attempt in attempts:
        repairs = [x for x in attempts if _parent(x) == attempt["number"]]
        yield attempt, best_of(repairs) if repairs else None


def lines_of_descent(attempts: Sequence[AttemptRecord]) -> list[list[AttemptRecord]]:
    """Each chain of attempts, from a fresh start to a last repair."""
    lines: dict[int | None, list[AttemptRecord]] = {}
    for attempt in attempts:
        lines[attempt["number"]] = [*lines.get(_parent(attempt), ()), attempt]
    parents = set(map(_parent, attempts))
    return [line for number, line in lines.items() if number not in parents]


def merit(attempt: AttemptRecord) -> tuple[float, int]:
    """A key to rank attempts by: the score, and then the fewest mistakes."""
    return attempt["score"] or 0, -sum(len(score["mistakes"]) for score in attempt["scores"])


def same_answer(one: AttemptRecord, other: AttemptRecord) -> bool:
    """Whether two attempts gave the same answer after the same actions."""
    first, second = ([move["action"] for move in x["trajectory"]] for x in (one, other))
    return one["answer"].strip() == other["answer"].strip() and first == second


def _parent(attempt: AttemptRecord) -> int | None:
    """The number of the attempt that it repairs. By default, that is the one before."""
    return attempt.get("parent", attempt["number"] - 1)
