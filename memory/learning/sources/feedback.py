"""Lessons that someone has put into words: a person's feedback, or an agent's own report."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from langgraph_reflexion.core.attempts import with_repairs
from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.core.prompting import with_feedback
from langgraph_reflexion.core.result import REVIEW, feedback_on
from langgraph_reflexion.core.text import words
from langgraph_reflexion.memory.learning.complaints import complaints_in
from langgraph_reflexion.memory.learning.context import FeedbackReach, Learning, Question
from langgraph_reflexion.memory.lesson import REPORT, Lesson, Status
from langgraph_reflexion.memory.relations import (
    LINES_PER_POINT,
    NEAR,
    are_rivals,
    contradicts,
    crowds,
    equal_words,
    similarities,
)
from langgraph_reflexion.memory.storage.records import Records

REMARKS_KEPT = 200  # those made most recently, which a new remark is compared with

Relation = Literal["repeats", "replaces", "contradicts", "separate"]

_ASKING = """Two notes were written for an assistant.
Older: {}
Newer: {}

Answer with one word.
repeats: they ask for the same thing.
contradicts: nobody could follow both.
replaces: the newer says all that the older does, and more.
separate: they ask for different things, and both can be followed."""


def keep_feedback(learning: Learning) -> None:
    """Keep a person's feedback word for word: for similar tasks, or as a house rule."""
    trace = learning.trace
    for attempt, following in with_repairs(learning.attempts):
        if said := feedback_on(attempt):
            worked = following and following["passed"]
            _keep(learning, said, attempt["reflection"], "trial" if worked else "candidate")
    if trace["feedback"] and not trace["passed"]:  # praise says nothing to follow
        _keep(learning, trace["feedback"], trace["reflection"], "trial")
        _relate(learning, trace["feedback"])


def lesson_saying(records: Records, task_id: str, said: str, reach: FeedbackReach) -> Lesson | None:
    """The lesson that holds these words."""
    own = (x for x in _remarks(records, task_id, said) if equal_words(x.statement, said))
    return next(own, None) or records.lesson(_id(task_id, said, reach))


def _keep(learning: Learning, said: str, reflection: str | None, status: Status) -> None:
    records, trace, everywhere = learning.records, learning.trace, learning.feedback_reach == "all"
    if not learning.is_new("feedback", said, trace["user"] or ""):
        return
    known = lesson_saying(records, trace["task_id"], said, learning.feedback_reach)
    fields: dict[str, Any] = {"failure": said, "house": everywhere}
    if everywhere:
        fields |= {"kind": "rule", "status": "proven", "author": "person"}
        fields["text"] = learning.general(said)
    else:
        text = learning.general(with_feedback(reflection, said))
        fields |= {"kind": "reflection", "text": text, "status": status, "check": REVIEW}
    if known and known.status != "retired":
        if learning.vouches_for(known):
            known = learning.release(known, text=_bare(learning, known))
        lesson = _add_copy(learning, known)
        if everywhere and not lesson.house and not learning.holds_back:
            # It now has this run's words, so nothing of the first run may stay under this user.
            origin = {name: dict(trace)[name] for name in ("task", "task_id", "run_id", "user")}
            learning.change(lesson, "a person made it a house rule", **origin, **fields)
    else:
        if known:
            records.delete([known.id])
        id = _id(trace["task_id"], said, learning.feedback_reach)
        learning.create("a person's feedback", id=id, **fields)
    learned = [x for x in _remarks(records, trace["task_id"], said) if x.run_id]
    for group in crowds(records.vectors, learned[:REMARKS_KEPT]):
        _make_one_point(learning, group)


def _relate(learning: Learning, said: str) -> None:
    """Ask the model how a new remark relates to the nearest one. The remark stays either way."""
    records, trace = learning.records, learning.trace
    own = records.lesson(_id(trace["task_id"], said, learning.feedback_reach))
    is_own = own and learning.daily_calls and own.run_id == trace["run_id"]
    if not (own and is_own) or learning.was_learned("related", own.id):
        return
    others = [x for x in _remarks(records, trace["task_id"], said) if x.said_at < own.created_at]
    older, relation = related(learning, said, others)
    if not (older and relation and learning.is_new("related", own.id)):
        return
    if relation == "contradicts":
        learning.change(own, "it contradicts an older remark", overrides=older.id)
    elif relation == "repeats" and older.run_id and not learning.holds_back:
        _make_one_point(learning, [own, _add_copy(learning, older)])


def _add_copy(learning: Learning, lesson: Lesson) -> Lesson:
    """Note that a remark was made again. Only another person counts, so insisting makes no rule."""
    if lesson.status == "rejected":
        return lesson
    trace, changes = learning.trace, dict[str, object]()
    if not learning.holds_back:
        changes["repeated_at"] = now()
    if lesson.status == "candidate":
        changes["status"] = "trial"
    if trace.get("trust") != "anonymous" and (not trace["user"] or trace["user"] != lesson.user):
        changes["copies"] = lesson.copies + 1
        if not lesson.house and learning.is_unlike(lesson.task or ""):
            changes |= {"house": True, "text": _bare(learning, lesson)}
    lesson = learning.change(lesson, "said again", **changes)
    learning.records.need(lesson, trace["task_id"], first=lesson.copies > 0)
    return lesson


def _make_one_point(learning: Learning, wordings: list[Lesson]) -> None:
    """Mark remarks as wordings of one point. All but the latest two rank last as house rules."""
    records, wordings = learning.records, sorted(wordings, key=lambda x: x.said_at)
    point = next(filter(None, (x.point for x in wordings)), wordings[0].id)
    for lesson in wordings:
        if lesson.point != point:
            records.save(lesson, point=point)
    for spare in [x for x in wordings if x.reach == "every task"][:-LINES_PER_POINT]:
        records.save(spare, priority=-1)


def _bare(learning: Learning, lesson: Lesson) -> str:
    """A remark's text without its reflection, which was about one task."""
    bare = with_feedback(None, learning.general(lesson.failure or ""))
    return lesson.text if lesson.author == "person" or not lesson.text.startswith(bare) else bare


def _remarks(records: Records, task_id: str, said: str) -> list[Lesson]:
    """People's words that a new remark is compared with."""
    found = records.task_lessons(task_id, REMARKS_KEPT)
    if complaints_in(said):  # "That is wrong" makes a different point on each task
        found = [*records.remarks(REMARKS_KEPT), *found, *records.house_rules(REMARKS_KEPT)]
    return [x for x in dict.fromkeys(found) if x.status != "retired" and x.is_a_persons_word]


def _id(task_id: str, said: str, reach: FeedbackReach) -> str:
    return digest(said) if reach == "all" else digest(task_id, said)


def keep_report(learning: Learning) -> None:
    """Keep what an agent says that it has learned. It is no person's word, so it goes on trial."""
    trace = learning.trace
    if (said := trace.get("report")) and learning.is_new("report", said):
        text = learning.general(said)
        id = digest(REPORT, trace["task_id"], text)
        learning.create(
            "an agent's report", id=id, kind="reflection", text=text, status="trial", check=REPORT
        )


def related(
    learning: Learning, text: str, others: Sequence[Lesson]
) -> tuple[Lesson | None, Relation | None]:
    """The nearest of the others, and how the model says that the text relates to it.

    The embedded model only guesses, so it is not asked.
    """
    if same := next((x for x in others if equal_words(x.statement, text)), None):
        return same, "repeats"
    if not others or learning.brief:
        return None, None
    vectors = learning.records.vectors
    alike = similarities([vectors.of_texts([text])[text], *vectors.of_statements(others)])[0, 1:]
    if alike.max() < NEAR:
        return None, None
    older = others[int(alike.argmax())]
    question = Question((("user", _ASKING.format(older.statement, text)),), optional=True)
    if (reply := learning.ask(question)) is None:
        return older, None
    first = "".join(words(reply)[:1])
    relation: Relation = next((x for x in get_args(Relation) if x[:6] == first[:6]), "separate")
    if relation != "repeats":
        return older, relation
    if contradicts(older.statement, text):  # a model too takes opposites for a repeat
        return older, "contradicts"
    return older, "separate" if are_rivals(older.statement, text) else relation
