"""Count a run's first attempt for and against the lessons that it had."""

from langgraph_reflexion.memory.evidence import judge
from langgraph_reflexion.memory.learning import Learning
from langgraph_reflexion.memory.mistakes import checks_of, failed, mistakes_in
from langgraph_reflexion.memory.records import check_key, lesson_key, mistake_key
from langgraph_reflexion.memory.sources.tools import tool_mistakes


def count_first_attempt(learning: Learning) -> None:
    """Only first attempts are evidence: a retry also has the raw feedback to thank."""
    if not learning.attempts or (first := learning.attempts[0])["number"] != 1:
        return
    records, shown = learning.records, [lesson["id"] for lesson in first["lessons"]]
    tools = tool_mistakes(learning, first)
    for check in (None, *checks_of(first), *tools):
        records.count(check_key(check), graded=1, failed=bool(failed(first, check)))
    for check, key in [*mistakes_in(first), *((tool, x) for tool in tools for x in tools[tool])]:
        records.count(mistake_key(check, key), failed=1)
    for lesson in records.lessons(shown):
        missed = failed(first, lesson.check, lesson.mistake)
        if lesson.check in tools:
            missed = lesson.mistake in tools[lesson.check]
        if missed is None:
            continue
        if lesson.task_id == learning.trace["task_id"]:
            records.count(lesson_key(lesson.id), own_uses=1, own_misses=missed)
        else:
            records.count(lesson_key(lesson.id), uses=1, helped=not missed)
    for x in records.lessons(shown):
        if (status := judge(x)) != x.status:
            without = f"{x.baseline_passed} of {x.baseline_uses} without it"
            learning.change(x, f"{x.helped} of {x.uses} passed with it, {without}", status=status)
