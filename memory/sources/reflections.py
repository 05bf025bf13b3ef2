"""Reflections: the reflector's words, for their own task and, once they worked, similar ones."""

from itertools import zip_longest

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.prompting import with_feedback
from langgraph_reflexion.core.result import AttemptRecord, failures, feedback_on
from langgraph_reflexion.memory.learning import Learning
from langgraph_reflexion.memory.lesson import same_words
from langgraph_reflexion.memory.mistakes import Mistake, mistakes_in
from langgraph_reflexion.memory.records import lesson_key, mistake_key, task_key

REFLECTIONS_PER_TASK = 3


def keep_reflections(learning: Learning) -> None:
    records, attempts = learning.records, learning.attempts
    if not attempts:
        return
    for mistake in mistakes_in(*attempts):
        if _ruled(learning, mistake):
            _retire_superseded(learning, records[mistake_key(*mistake)].task_id or "")

    for lesson in records.lessons(x["id"] for x in attempts[0]["lessons"] if attempts[0]["passed"]):
        if lesson.status == "candidate" and lesson.author == "model":
            learning.change(lesson, "its task passed with it", status="trial")

    shown = records.lessons(lesson["id"] for attempt in attempts for lesson in attempt["lessons"])
    for attempt, following in zip_longest(attempts, attempts[1:]):
        text = attempt["reflection"]
        if said := feedback_on(attempt):
            text = with_feedback(text, said) if learning.feedback_reach == "similar" else None
        if text and failures(attempt) and not any(same_words(text, x.text) for x in shown):
            _keep(learning, text, attempt, worked=bool(following and following["passed"]))

    own = records.lessons(records[task_key(learning.trace["task_id"])].ids)
    kept = [
        x for x in own if x.kind == "reflection" and x.status != "proven" and x.author == "model"
    ]
    for lesson in sorted(kept, key=lambda x: x.status == "candidate")[REFLECTIONS_PER_TASK:]:
        learning.change(lesson, "its task has better reflections", status="retired")


def _keep(learning: Learning, text: str, attempt: AttemptRecord, *, worked: bool) -> None:
    mistakes = list(mistakes_in(attempt))
    unkeyed = [score for score in failures(attempt) if not score["mistakes"]]
    if not unkeyed and all(_ruled(learning, mistake) for mistake in mistakes):
        return  # the rules say it already: one lesson a mistake, not one a task
    score = (unkeyed or failures(attempt))[0]
    lesson = learning.create(
        "an attempt failed",
        id=digest(learning.trace["task_id"], text),
        kind="reflection",
        text=text,
        status="candidate",
        check=score["name"],
        failure=score["feedback"],
    )
    if worked and lesson.status == "candidate":
        learning.change(lesson, "the next attempt passed", status="trial")
    if not unkeyed:
        learning.records.update(lesson_key(lesson.id), about=mistakes)


def _retire_superseded(learning: Learning, task_id: str) -> None:
    """Retire that task's reflections on nothing but mistakes that now have rules."""
    for lesson in learning.records.lessons(learning.records[task_key(task_id)].ids):
        about = learning.records[lesson_key(lesson.id)].about
        if (
            about
            and lesson.author == "model"
            and all(learning.rule_for(Mistake(*x)) for x in about)
        ):
            learning.change(lesson, "rules now cover its mistakes", status="retired")


def _ruled(learning: Learning, mistake: Mistake) -> bool:
    return learning.recurred(mistake) and learning.rule_for(mistake) is not None
