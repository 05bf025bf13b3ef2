"""Reflections: the reflector's words, for their own task and, once they worked, similar ones."""

import re

from langgraph_reflexion.core.attempts import Mistake, mistakes_in, next_round
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import AttemptRecord, failures, feedback_on
from langgraph_reflexion.core.text import is_identifier, stems, words
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.lesson import Lesson, same_words

REFLECTIONS_PER_TASK = 3


def keep_reflections(learning: Learning) -> None:
    records, attempts = learning.records, learning.attempts
    if not attempts:
        return
    for mistake in mistakes_in(*attempts):
        if _has_firm_rule(learning, mistake):
            _retire_superseded(learning, records.mistake(mistake).task_id or "")

    for lesson in records.lessons(x["id"] for x in attempts[0]["lessons"] if attempts[0]["passed"]):
        if lesson.status == "candidate" and lesson.author == "model":
            learning.change(lesson, "its task passed with it", status="trial")

    shown = records.lessons(lesson["id"] for attempt in attempts for lesson in attempt["lessons"])
    for attempt in attempts:
        text = None if feedback_on(attempt) else attempt["reflection"]  # stored with the feedback
        if text and failures(attempt) and not any(same_words(text, x.text) for x in shown):
            worked = any(x["passed"] for x in next_round(attempt, attempts))
            _keep(learning, text, attempt, worked=worked)

    own = records.task_lessons(learning.trace["task_id"])
    kept = [
        x
        for x in own
        if (x.kind, x.author, x.copies) == ("reflection", "model", 0) and x.status != "proven"
    ]
    for lesson in sorted(kept, key=lambda x: x.status in ("candidate", "pending"))[
        REFLECTIONS_PER_TASK:
    ]:
        learning.change(lesson, "its task has better reflections", status="retired")


def _keep(learning: Learning, text: str, attempt: AttemptRecord, *, worked: bool) -> None:
    mistakes = list(mistakes_in(attempt))
    unkeyed = [score for score in failures(attempt) if not score["mistakes"]]
    score = (unkeyed or failures(attempt))[0]
    settled = not unkeyed and all(_has_firm_rule(learning, mistake) for mistake in mistakes)
    if settled and _rules_cover(
        learning, mistakes, text, learning.trace["task"], score["feedback"]
    ):
        return  # or each task would add its own copy of the rule
    lesson = learning.create(
        "an attempt failed",
        id=digest(learning.trace["task_id"], text),
        kind="reflection",
        text=learning.general(text),
        status="candidate",
        check=score["name"],
        failure=score["feedback"],
    )
    if worked and lesson.status == "candidate":
        learning.change(lesson, "the next attempt passed", status="trial")
    if not unkeyed and lesson.status != "rejected":
        learning.records.save(lesson, about=tuple((check, key) for check, key in mistakes))


def _retire_superseded(learning: Learning, task_id: str) -> None:
    """Retire that task's reflections whose mistakes all have rules now."""
    for lesson in learning.records.task_lessons(task_id):
        about = [Mistake(*x) for x in lesson.about]
        own = lesson.text, lesson.task or "", lesson.failure or ""
        if about and lesson.author == "model" and _rules_cover(learning, about, *own):
            learning.change(lesson, "rules now cover its mistakes", status="retired")


def _has_firm_rule(learning: Learning, mistake: Mistake) -> bool:
    """Whether a rule for it is in use, and the mistake has recurred or was once fixed."""
    rule = learning.rule_for(mistake)
    if rule is None or rule.reach == "nothing":
        return False
    return learning.recurred(mistake) or rule.edit is not None


def _rules_cover(
    learning: Learning, mistakes: list[Mistake], reflection: str, task: str, feedback: str
) -> bool:
    """Whether the mistakes' rules say all that the reflection does. A vague rule does not."""
    rules = [rule for mistake in mistakes if (rule := learning.rule_for(mistake))]
    known = set(words(" ".join([task, *(rule.text for rule in rules)])))
    names = {name.casefold() for name in re.findall(r"\w+", reflection) if is_identifier(name)}

    def suffices(rule: Lesson) -> bool:
        complaint = rule.failure or ""
        if rule.status == "proven" or (rule.edit and complaint in feedback):
            return True
        topic = {word[:4] for word in stems(complaint)} & {word[:4] for word in stems(rule.text)}
        return bool(topic) and names <= known | set(words(" ".join(x.key for x in mistakes)))

    return len(rules) == len(mistakes) and all(map(suffices, rules))
