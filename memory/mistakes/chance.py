"""What is more than chance: a call that goes with failure, and a mistake that has stopped."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import exp, lgamma
from typing import Literal

from langgraph_reflexion.memory.evidence import PROOF
from langgraph_reflexion.memory.runs import RunFacts, Sign

State = Literal["open", "mended", "back"]

LEVEL = 1 / PROOF
FAR = 2  # times its share of passed runs, a call's share of failed ones must be
PEOPLE = 3


def telling_calls(chats: Sequence[RunFacts]) -> set[Sign]:
    """The calls that are far commoner in failed conversations, one for each tool at most.

    Each gets Fisher's exact test, at a level divided by the number that were tried. A call that is
    too rare to reach even the undivided level is not tried. A user's retries count once.
    """
    graded = {(x.user or x.id, x.request): x for x in reversed(chats) if x.passed is not None}
    counts = {passed: Counter[Sign]() for passed in (False, True)}
    people = defaultdict[Sign, set[str]](set)
    for (who, _), chat in graded.items():
        counts[bool(chat.passed)].update(calls := {x for x in chat.signs if x.kind == "call"})
        for sign in () if chat.passed else calls:
            people[sign].add(who)
    passed = sum(bool(chat.passed) for chat in graded.values())
    failed, chances = len(graded) - passed, dict[Sign, float]()
    for sign, total in (counts[False] + counts[True]).items():
        most = min(total, failed)
        if fisher(most, failed, total - most, passed) <= LEVEL:
            chances[sign] = fisher(counts[False][sign], failed, counts[True][sign], passed)
    found: dict[str, Sign] = {}
    for sign in sorted(chances, key=lambda x: (chances[x], x.text)):
        is_far = counts[False][sign] * passed >= FAR * counts[True][sign] * failed
        if is_far and chances[sign] * len(chances) <= LEVEL and len(people[sign]) >= PEOPLE:
            found.setdefault(sign.name, sign)
    return set(found.values())


def state_of(times: Sequence[float], hits: Iterable[float], began: float | None) -> State:
    """Mended if it has been absent for longer than chance explains, and back if it once was.

    Args:
        times: Those of all conversations, in order. Conversations of one moment have no order.
        hits: Those of the conversations that had the mistake.
        began: When its lesson began. Any other gap is one of many, and must be that much rarer.
    """
    moments, runs, seen, last_hit, was_mended = Counter(hits), 0, 0, 0.0, False
    for at in sorted(moments):
        tried = 1 if began and last_hit <= began <= at else len(moments)
        was_mended |= fisher(seen, runs, 0, bisect_left(times, at) - runs) * tried <= LEVEL
        runs, seen, last_hit = bisect_right(times, at), seen + moments[at], at
    if fisher(seen, runs, 0, len(times) - runs) <= LEVEL:
        return "mended"
    return "back" if was_mended else "open"


def fisher(hits: int, runs: int, other_hits: int, other_runs: int) -> float:
    """The chance that so many of all the hits, or more, would fall among the first runs."""
    total = hits + other_hits
    whole = _log_ways(runs + other_runs, total)
    return sum(
        exp(_log_ways(runs, own) + _log_ways(other_runs, total - own) - whole)
        for own in range(hits, min(total, runs) + 1)
    )


def _log_ways(among: int, chosen: int) -> float:
    return lgamma(among + 1) - lgamma(chosen + 1) - lgamma(among - chosen + 1)
