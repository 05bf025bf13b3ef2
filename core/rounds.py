"""How a run's attempts are related: candidates share a round, and a repair has a parent."""

from collections.abc import Iterator, Sequence

from langgraph_reflexion.core.result import AttemptRecord, best_of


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
    """Every chain of attempts from a fresh start, through its repairs, to one not repaired."""
    lines: dict[int | None, list[AttemptRecord]] = {}
    for attempt in attempts:
        lines[attempt["number"]] = [*lines.get(_parent(attempt), ()), attempt]
    parents = set(map(_parent, attempts))
    return [line for number, line in lines.items() if number not in parents]


def merit(attempt: AttemptRecord) -> tuple[float, int]:
    """A sort key for progress: a higher score and, at the same score, fewer mistakes."""
    return attempt["score"] or 0, -sum(len(score["mistakes"]) for score in attempt["scores"])


def same_answer(one: AttemptRecord, other: AttemptRecord) -> bool:
    """Whether the answers and the actions match. An agent may say "Done" after different work."""
    first, second = ([move["action"] for move in x["trajectory"]] for x in (one, other))
    return one["answer"].strip() == other["answer"].strip() and first == second


def _parent(attempt: AttemptRecord) -> int | None:
    """The number of the attempt that it repairs. Old results imply the one before."""
    return attempt.get("parent", attempt["number"] - 1)
