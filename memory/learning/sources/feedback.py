"""Lessons that someone has put into words: a person's feedback, or an agent's own report."""

from collections.abc import Sequence
from typing import Any

from langgraph_reflexion.core.attempts import with_repairs
from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.core.prompting import with_feedback
from langgraph_reflexion.core.result import REVIEW, feedback_on
from langgraph_reflexion.memory.learning.agreement import share_remark
from langgraph_reflexion.memory.learning.context import Learning, Question
from langgraph_reflexion.memory.lesson import PEOPLE_FOR_A_REMARK, REPORT, Lesson, Status
from langgraph_reflexion.memory.relations import (
    LINES_PER_POINT,
    NEAR,
    are_rivals,
    contradicts,
    crowds,
    equal_words,
    nearest_statement,
)
from langgraph_reflexion.memory.storage.records import Records

REMARKS_KEPT = 200  # those made most recently, which a new remark is compared with


_OF_ITS_RUN = (
    *("kind", "status", "author", "house", "text", "failure"),
    *("task", "task_id", "run_id", "user", "own_values", "own_terms"),
)
RELATIONS = ("repeats", "replaces", "contradicts", "separate")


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
            keep_remark(learning, said, attempt["reflection"], "trial" if worked else "candidate")
    if trace["feedback"] and not trace["passed"]:  # praise says nothing to follow
        keep_remark(learning, trace["feedback"], trace["reflection"], "trial")
        _relate(learning, trace["feedback"])


def lesson_saying(records: Records, task_id: str, said: str) -> Lesson | None:
    """The lesson that holds these words for the records' user."""
    heard = (x for x in _remarks(records, task_id) if x.is_heard_by(records.user))
    return next((x for x in heard if equal_words(x.statement, said)), None)


def keep_remark(
    learning: Learning, said: str, reflection: str | None, status: Status, in_chat_on: str = ""
) -> None:
    """Keep a person's words.

    Args:
        in_chat_on: The request, if they were the user's next message. Nobody handed those in as
            feedback, so they are never the team's word or a house rule at once.
    """
    records, trace = learning.records, learning.trace
    everywhere = learning.feedback_reach == "all" and not in_chat_on
    by_team = "by" in trace and not in_chat_on
    if not learning.is_new("feedback", said, trace["user"] or "", *filter(None, [trace.get("by")])):
        return
    fields: dict[str, Any] = {"failure": said, "house": everywhere, "by_team": by_team}
    if everywhere:
        fields |= {"id": digest(said), "kind": "rule", "status": "approved", "author": "person"}
    else:
        fields |= {"id": digest(trace["task_id"], said), "kind": "reflection", "status": status}
        fields |= {"check": REVIEW, "task": in_chat_on or trace["task"]}
    # A reflection speaks of the user's task, which the team's word does not make public.
    text = (
        said
        if everywhere
        else with_feedback(None if by_team and trace["user"] else reflection, said)
    )
    new = learning.origin.masked(learning.draft(text=text, **fields))
    known = lesson_saying(records, trace["task_id"], said)
    if known and known.task_id != trace["task_id"] and learning.is_verdict(said):
        known = None  # "That is wrong" makes a different point on each task
    if known and new.audience in (known.audience, "its user"):
        known = known if in_chat_on and "by" in trace else _add_copy(learning, known)
        if (
            new.house
            and not known.house
            and new.audience == known.audience
            and not learning.approval
        ):
            # It now has this run's words, so nothing of the first run may stay under this user.
            own = {name: getattr(new, name) for name in _OF_ITS_RUN}
            learning.change(known, "a person made it a house rule", **own)
    else:
        records.delete([x.id for x in records.lessons([new.id]) if x.status == "retired"])
        new = learning.add(new, "a person's feedback")
        records.mark_learned("said by", new.id, *_speaker(learning))
        share_remark(learning, new, records.remarks(REMARKS_KEPT))
    heard = (x for x in _remarks(records, trace["task_id"]) if x.is_heard_by(trace["user"]))
    learned = [x for x in heard if x.run_id and x.audience == new.audience]
    for group in crowds(records.vectors, learned[:REMARKS_KEPT]):
        _make_one_point(learning, group)


def _speaker(learning: Learning) -> tuple[str | None, str | None]:
    """Who made this run's remark. The owner's runs are all one person's."""
    by = learning.trace.get("by")
    return by, None if by else learning.trace["user"]


def _relate(learning: Learning, said: str) -> None:
    """Ask the model how a new remark relates to the nearest one. The remark stays either way."""
    records, trace = learning.records, learning.trace
    own = lesson_saying(records, trace["task_id"], said) if learning.daily_calls else None
    if not own or own.run_id != trace["run_id"] or learning.was_learned("related", own.id):
        return
    others = [x for x in _remarks(records, trace["task_id"]) if x.said_at < own.created_at]
    older, relation = related(learning, said, others)
    if not (older and relation and learning.is_new("related", own.id)):
        return
    if relation == "contradicts":
        learning.change(own, "it contradicts an older remark", overrides=older.id)
    elif relation == "repeats" and older.run_id and not learning.approval:
        older = _add_copy(learning, older) if older.audience == "everyone" else older
        _make_one_point(learning, [own, older])
        share_remark(learning, records.lesson(own.id) or own, records.remarks(REMARKS_KEPT))


def _add_copy(learning: Learning, lesson: Lesson) -> Lesson:
    """Note that a remark was made again. Only another person counts, so insisting makes no rule."""
    if lesson.status == "rejected":
        return lesson
    trace, changes = learning.trace, dict[str, object]()
    is_user = bool(trace["user"]) and "by" not in trace
    if not learning.approval and (lesson.audience != "everyone" or not is_user):
        changes["repeated_at"] = now()
    if lesson.status == "candidate":
        changes["status"] = "trial"
    is_another = "by" in trace or (learning.origin.is_a_known_user and trace["user"] != lesson.user)
    if is_another and learning.records.mark_learned("said by", lesson.id, *_speaker(learning)):
        changes["copies"] = lesson.copies + 1
        are_enough = not is_user or lesson.copies + 2 >= PEOPLE_FOR_A_REMARK
        if are_enough and not lesson.house and learning.is_unlike(lesson.task or ""):
            changes |= {"house": True, "text": _bare(lesson)}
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


def _bare(lesson: Lesson) -> str:
    """A remark's text without its reflection, which was about one task."""
    bare = with_feedback(None, lesson.failure or "")
    return bare if lesson.author == "model" and lesson.text.startswith(bare) else lesson.text


def _remarks(records: Records, task_id: str) -> list[Lesson]:
    """People's words that a new remark is compared with, those on its own task first."""
    found = [
        *records.task_lessons(task_id, REMARKS_KEPT),
        *records.remarks(REMARKS_KEPT),
        *records.house_rules(REMARKS_KEPT),
    ]
    return [x for x in dict.fromkeys(found) if x.status != "retired" and x.is_a_persons_word]


def keep_report(learning: Learning) -> None:
    """Keep what an agent says that it has learned. At first only its owner hears it.

    Said again on an unlike task, it reaches all of their tasks.
    """
    trace, records = learning.trace, learning.records
    if not (said := trace.get("report")) or learning.was_learned("report", said):
        return
    earlier = records.reports(REMARKS_KEPT)
    same = [x for x in earlier if equal_words(x.text, said)]
    older, relation = related(learning, said, same or (earlier if learning.daily_calls else []))
    if older and not relation and learning.open_questions:
        return  # the model has yet to say
    learning.is_new("report", said)
    if not (older and relation == "repeats"):
        fields = {"kind": "reflection", "status": "trial", "check": REPORT, "text": said}
        new = learning.create(
            "an agent's report", id=digest(REPORT, trace["task_id"], said), **fields
        )
        if older and relation in ("contradicts", "replaces"):
            learning.change(new, f"it {relation} an older report", overrides=older.id)
    elif older.reach != "nothing" and older.audience != "everyone" and not learning.approval:
        house = older.house or learning.is_unlike(older.task or "")
        learning.change(older, "reported again", house=house, repeated_at=now())
        records.need(older, trace["task_id"])


def related(
    learning: Learning, text: str, others: Sequence[Lesson]
) -> tuple[Lesson | None, str | None]:
    """The nearest of the others, and how the model says that the text relates to it.

    The embedded model only guesses, so it is not asked.
    """
    if same := next((x for x in others if equal_words(x.statement, text)), None):
        return same, "repeats"
    if not others or learning.brief:
        return None, None
    older, similarity = nearest_statement(learning.records.vectors, text, others)
    if not older or similarity < NEAR:
        return None, None
    question = Question(
        (("user", _ASKING.format(older.statement, text)),), optional=True, choices=RELATIONS
    )
    if (reply := learning.ask(question)) is None:
        return older, None
    if (relation := reply or "separate") != "repeats":
        return older, relation
    if contradicts(older.statement, text):  # a model too takes opposites for a repeat
        return older, "contradicts"
    return older, "separate" if are_rivals(older.statement, text) else relation
