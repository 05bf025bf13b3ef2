"""What recurs, what answers it and whether it has stopped, as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from langgraph_reflexion.core.result import REVIEW
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.mistakes.answers import answers_to, began_at
from langgraph_reflexion.memory.mistakes.chance import State, state_of
from langgraph_reflexion.memory.mistakes.groups import Recurring, grouped
from langgraph_reflexion.memory.mistakes.signs import complaint
from langgraph_reflexion.memory.runs import RunFacts, Sign
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import day_of

MOST_MISTAKES, RUNS_SHOWN = 200, 5


def overview(chats: Sequence[RunFacts], records: Records | None) -> dict[str, Any]:
    """The mistakes in these conversations, with the lessons that `records` has for them."""
    groups = grouped(with_reflections(chats, records) if records else chats)
    shown = [x for x in groups if len(x.chats) > 1 or x.kind == "reflection"][:MOST_MISTAKES]
    answers = answers_to(shown, records) if records else {}
    traffic = _Traffic(chats)
    explained = {id for mistake in shown for id in mistake.chats}
    return {
        "runs": len(chats),
        "failed": sum(chat.passed is False for chat in chats),
        "passed": sum(chat.passed is True for chat in chats),
        "unexplained": sum(chat.passed is False and chat.id not in explained for chat in chats),
        "rarer": len(groups) - len(shown),
        "mistakes": [_described(x, traffic, answers.get(x, []), records) for x in shown],
    }


def with_reflections(chats: Sequence[RunFacts], records: Records) -> list[RunFacts]:
    """The conversations, with signs for what only a model found: a cause, or a correction."""
    signs: dict[str, Sign] = {}
    for x in records.lessons(id for chat in chats for id in chat.taught):
        if x.check == REVIEW and x.failure:
            signs[x.id] = complaint(x.failure)
        elif x.kind == "reflection" and not (x.check or x.failure or x.refusal):
            signs[x.id] = Sign(kind="reflection", name=x.id, text=x.text, quote=x.text)

    def found_in(chat: RunFacts) -> Iterator[Sign]:
        own = (signs[id] for id in chat.taught if id in signs)
        return (x for x in own if x.kind == "complaint" or chat.passed is False)

    return [replace(x, signs=(*x.signs, *found_in(x))) if x.taught else x for x in chats]


def iso(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat()


class _Traffic:
    """All the conversations, against which each mistake is measured."""

    def __init__(self, chats: Sequence[RunFacts]) -> None:
        self.chats = chats
        self._dated = sorted((x for x in chats if x.at is not None), key=lambda x: x.at or 0)
        self._times = [chat.at or 0 for chat in self._dated]
        self._withheld = {id for chat in chats for id in chat.withheld}
        self.days = Counter(map(day_of, self._times))

    def state(self, mistake: Recurring, lessons: set[str], began: float | None) -> State:
        """A run that went without its lessons, to measure them, does not show that it is back."""
        times, own = self._times, (chat for chat, _ in mistake.chats.values())
        if lessons & self._withheld:
            times = [x.at or 0 for x in self._dated if lessons.isdisjoint(x.withheld)]
        hits = (x.at for x in own if x.at is not None and lessons.isdisjoint(x.withheld))
        return state_of(times, hits, began)


def _described(
    mistake: Recurring,
    traffic: _Traffic,
    lessons: Sequence[Lesson],
    records: Records | None,
) -> dict[str, Any]:
    own = sorted(mistake.chats.values(), key=lambda found: -(found[0].at or 0))
    began, days = began_at(lessons, records) if records else None, traffic.days
    hits = Counter(day_of(chat.at) for chat, _ in own if chat.at is not None)
    by_user = {chat.user or chat.id: (chat, sign) for chat, sign in reversed(own)}
    few = sorted(own, key=lambda found: by_user[found[0].user or found[0].id][0] is not found[0])
    having = [chat for chat, _ in own]
    if mistake.kind == "call":
        having = [x for x in traffic.chats if own[0][1] in x.signs]
    return {
        "id": mistake.id,
        "kind": mistake.kind,
        "title": mistake.title,
        "tools": mistake.names if mistake.kind in ("tool error", "call") else [],
        "count": len(own),
        "users": len({chat.user for chat, _ in own}),
        "failed": sum(chat.passed is False for chat in having),
        "passed": sum(chat.passed is True for chat in having),
        "state": traffic.state(mistake, {lesson.id for lesson in lessons}, began),
        "last_seen": iso(own[0][0].at),
        "lesson_began": iso(began),
        "lessons": list(lessons),
        "days": [{"day": day, "runs": days[day], "count": hits[day]} for day in sorted(days)],
        "runs": [
            {"id": x.id, "at": iso(x.at), "user": x.user, "passed": x.passed}
            | {"request": x.request, "quote": sign.quote}
            for x, sign in few[:RUNS_SHOWN]
        ],
    }
