"""Reflections: the reflector's words, for their own task and, once they worked, similar ones."""

from langgraph_reflexion.core.attempts import Mistake, mistakes_in, next_round
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import AttemptRecord, failures, feedback_on
from langgraph_reflexion.core.text import is_identifier, stems, words
from langgraph_reflexion.memory.learning.agreement import share_lesson
from langgraph_reflexion.memory.learning.context import Learning
from langgraph_reflexion.memory.lesson import Lesson, same_words
from langgraph_reflexion.memory.relations import are_rivals, contradicts, nearest_statement
from langgraph_reflexion.memory.storage.shelves import PRIVATE

REFLECTIONS_PER_TASK = 3
COMPARED = 10  # other users' lessons, on the nearest tasks
SAME_MEANING = 0.8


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

    own = filter(learning.origin.may_change, records.task_lessons(learning.trace["task_id"]))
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
    if worked and _agrees(learning, text, score["name"]):
        return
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
    if not unkeyed and lesson.status != "rejected":
        learning.records.save(lesson, about=tuple((check, key) for check, key in mistakes))


def _agrees(learning: Learning, text: str, check: str) -> bool:
    """Share another user's reflection on a like task, if it says what this one does."""
    records = learning.records
    if not learning.origin.is_a_known_user:
        return False
    near = records.lessons(
        records.vectors.nearest(PRIVATE["lessons"], learning.trace["task"], COMPARED)
    )
    others = [
        x
        for x in near
        if (x.kind, x.check) == ("reflection", check) and x.user != learning.trace["user"]
    ]
    older, similarity = nearest_statement(records.vectors, text, others)
    if (
        not older
        or similarity < SAME_MEANING
        or contradicts(older.text, text)
        or are_rivals(older.text, text)
    ):
        return False
    return bool(share_lesson(learning, older, text))


def _retire_superseded(learning: Learning, task_id: str) -> None:
    """Retire that task's reflections whose mistakes all have rules now."""
    for lesson in learning.records.task_lessons(task_id):
        about = [Mistake(*x) for x in lesson.about]
        own = lesson.text, lesson.task or "", lesson.failure or ""
        if (
            about
            and learning.origin.may_change(lesson)
            and lesson.author == "model"
            and _rules_cover(learning, about, *own)
        ):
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
    names = {
        name.casefold()
        for name in "".join(x if x.isalnum() or x == "_" else " " for x in reflection).split()
        if is_identifier(name)
    }

    def suffices(rule: Lesson) -> bool:
        complaint = rule.failure or ""
        if rule.status in ("proven", "approved") or (rule.edit and complaint in feedback):
            return True
        topic = {word[:4] for word in stems(complaint)} & {word[:4] for word in stems(rule.text)}
        return bool(topic) and names <= known | set(words(" ".join(x.key for x in mistakes)))

    return len(rules) == len(mistakes) and all(map(suffices, rules))
