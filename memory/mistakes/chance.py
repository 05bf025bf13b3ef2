"""What is more than chance: a call that goes with failure, and a mistake that has stopped."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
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
    for chat in graded.values():
        counts[bool(chat.passed)].update({x for x in chat.signs if x.kind == "call"})
    passed = sum(bool(chat.passed) for chat in graded.values())
    failed, chances = len(graded) - passed, dict[Sign, float]()
    for sign, total in (counts[False] + counts[True]).items():
        most = min(total, failed)
        if fisher(most, failed, total - most, passed) <= LEVEL:
            chances[sign] = fisher(counts[False][sign], failed, counts[True][sign], passed)
    found: dict[str, Sign] = {}
    for sign in sorted(chances, key=lambda x: (chances[x], x.text)):
        is_far = counts[False][sign] * passed >= FAR * counts[True][sign] * failed
        if is_far and chances[sign] * len(chances) <= LEVEL:
            people = {who for (who, _), x in graded.items() if not x.passed and sign in x.signs}
            if len(people) >= PEOPLE:
                found.setdefault(sign.name, sign)
    return set(found.values())


def state_of(history: Iterable[tuple[float, bool]], began: float | None) -> State:
    """Mended if it has been absent for longer than chance explains, and back if it once was.

    Args:
        history: Each conversation's time, and whether it had the mistake. Those of one moment
            have no order.
        began: When its lesson began. Any other gap is one of many, and must be that much rarer.
    """
    moments = [
        (at, [hit for _, hit in own]) for at, own in groupby(sorted(history), lambda x: x[0])
    ]
    gaps = sum(any(own) for _, own in moments)
    runs = hits = quiet = 0
    last_hit, was_mended = 0.0, False
    for at, own in moments:
        if any(own):
            tried = 1 if began and last_hit <= began <= at else gaps
            was_mended |= fisher(hits, runs, 0, quiet) * tried <= LEVEL
            runs, hits, quiet, last_hit = runs + quiet + len(own), hits + sum(own), 0, at
        else:
            quiet += len(own)
    return "mended" if fisher(hits, runs, 0, quiet) <= LEVEL else "back" if was_mended else "open"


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
