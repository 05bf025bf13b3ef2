"""Why a request does not get the lessons that are nearest to it, for a reviewer who tries one."""

from collections.abc import Collection, Sequence

from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.situation import relevance
from langgraph_reflexion.memory.relations import current, similarities
from langgraph_reflexion.memory.storage.records import Filter, Records

CONSIDERED, SHOWN = 200, 10  # the latest lessons, beside those that a search finds
_OUT_OF_USE = {
    "pending": "it waits for approval",
    "rejected": "it was rejected",
    "retired": "it is retired",
    "candidate": "it serves only its own request",
}


def left_out(
    records: Records, task: str, sent: Sequence[Lesson], chosen: Collection[Lesson]
) -> dict[Lesson, str]:
    """The nearest lessons that are not `sent`, each with the reason.

    Args:
        chosen: Those that were picked before the budget was applied.
    """
    found = [*records.lessons(relevance(records, [task])), *chosen][:CONSIDERED]
    found += records.search(Filter(), CONSIDERED, newest=True)
    others = [x for x in dict.fromkeys(found) if x not in sent and x.kind != "example"]
    if not others:
        return {}
    vectors = [records.vectors.of_texts([task])[task], *records.vectors.of_statements(others)]
    alike = dict(zip(others, similarities(vectors)[0, 1:], strict=True))

    def why(lesson: Lesson) -> str:
        if lesson.status in _OUT_OF_USE:
            return _OUT_OF_USE[lesson.status]
        if not lesson.is_heard_by(records.user):
            return "only its own user hears it"
        if lesson.id not in current([*sent, lesson]):
            return "a newer lesson on its point takes its place"
        if lesson in chosen or lesson.house:
            return "the prompt has no room for it"
        if lesson.tool:
            return f"it goes to agents that have the tool {lesson.tool}"
        return "others fit this request better, or it is too unlike"

    nearest = sorted(others, key=lambda x: (x not in chosen, -alike[x]))[:SHOWN]
    return {lesson: why(lesson) for lesson in records.measured(nearest)}
