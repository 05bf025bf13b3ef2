"""Which lessons answer a mistake."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from langgraph_reflexion.core.text import stems
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.mistakes.groups import Recurring
from langgraph_reflexion.memory.mistakes.templates import ALIKE, overlap, says_the_same, template
from langgraph_reflexion.memory.storage.records import Filter, Records

SHOWN = 3


def answers_to(mistakes: Sequence[Recurring], records: Records) -> dict[Recurring, list[Lesson]]:
    """The lessons for each mistake: those in use first, and of them the shared ones.

    A lesson answers the mistake of each kind that it fits best.
    """
    found = defaultdict[Recurring, list[Lesson]](list)
    for kind in ("rule", "reflection") if mistakes else ():
        for lesson in records.search(Filter(kind=kind)):
            fits = {x: fit for x in mistakes if (fit := _fit(lesson, x))}
            for best in {x.kind: x for x in sorted(fits, key=fits.__getitem__)}.values():
                found[best].append(lesson)

    def rank(lesson: Lesson) -> tuple[bool, bool, bool, str]:
        is_shared = lesson.audience == "everyone"
        return lesson.group != "used", lesson.group != "pending", not is_shared, lesson.created_at

    return {x: records.measured(sorted(own, key=rank)[:SHOWN]) for x, own in found.items()}


def began_at(lessons: Sequence[Lesson], records: Records) -> float | None:
    """When the first of these came into use for everyone."""

    def began(lesson: Lesson) -> str:
        approvals = (x.at for x in records.history(lesson.id) if x.what == "approved")
        return max([lesson.created_at, *approvals])

    in_use = [began(x) for x in lessons if x.group == "used" and x.audience == "everyone"]
    return datetime.fromisoformat(min(in_use)).timestamp() if in_use else None


def _fit(lesson: Lesson, mistake: Recurring) -> float:
    """Above 0 if the lesson was written for the mistake, came from it, or speaks of it."""
    if lesson.answers:
        return lesson.answers in mistake.ids
    match mistake.kind:
        case "reflection":
            return lesson.id in mistake.names or says_the_same(lesson.text, mistake.text)
        case "complaint":
            fit = lesson.is_a_persons_word and overlap(lesson.statement, mistake.text)
            return fit if fit and says_the_same(template(lesson.statement), mistake.text) else 0
        case "failed check" if lesson.check == mistake.name:
            said = template(lesson.failure or "")
            return mistake.text in (lesson.mistake, said) or (0 if mistake.text else 0.5)
        case "call":
            return lesson.tool == mistake.name and not lesson.mistake
        case "tool error" if lesson.tool in mistake.names and lesson.failure:
            return fit if (fit := overlap(lesson.failure, mistake.text)) >= ALIKE else 0
        case "tool error" if lesson.tool in mistake.names:
            # Any lesson about a tool may share the words of its name with its errors.
            own = stems(mistake.text.replace("_", " ")) - stems(lesson.tool.replace("_", " "))
            said = f"{lesson.text} {lesson.guard or ''}"
            return overlap(" ".join(x for x in own if len(x) > 3 or not x.isascii()), said)
    return 0
