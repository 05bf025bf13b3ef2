"""Reflect on a failed episode. A model proposes one lesson, and code decides whether it is kept."""

import logging
import re

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import failures
from langgraph_reflexion.core.words import stems
from langgraph_reflexion.memory.learning import faults
from langgraph_reflexion.memory.learning.complaints import complaints_in
from langgraph_reflexion.memory.learning.context import Learning, Question, Solved
from langgraph_reflexion.memory.learning.postmortem import CallFact, full_account, telling_fact
from langgraph_reflexion.memory.learning.relations import related
from langgraph_reflexion.memory.learning.sources.rules import read_rule
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.models.meter import warn

logger = logging.getLogger(__name__)

LESSON_CHARACTERS = 400
COMPARED = 200  # the latest lessons from episodes, with which a new one is compared
GROUNDED = 0.7  # the share of a small model's words that must be its fact's
_FORM = re.compile(r"\b(?:when|whenever|if|before|after|unless)\b.{8}|当|如果|时", re.IGNORECASE)


def reflect_on_failures(learning: Learning) -> None:
    records = learning.records
    if not _is_due(learning) or learning.was_learned("reflection"):
        return
    passed, fact = _passed_like(learning), None
    if not learning.brief:
        turns: tuple[tuple[str, str], ...] = (("user", full_account(learning, passed)),)
    elif not (fact := telling_fact(learning, passed)):
        return
    elif known := records.lesson(digest(*fact)):
        _repeat(learning, known)
        return
    else:
        turns = fact.turns
    if (reply := learning.ask(Question(turns, "this episode", optional=True, tokens=90))) is None:
        return
    text = read_rule(reply, LESSON_CHARACTERS).strip('"')
    if not (fault := _fault_in(learning, text, fact)):
        _keep(learning, text, digest(*fact) if fact else digest(text))
    elif learning.is_new("reflection") and not reply.upper().startswith("NONE"):
        logger.warning("A model's lesson was not kept, since %s.", fault)
        warn(f"A model's lesson was not kept, since {fault}.")


def _keep(learning: Learning, text: str, id: str) -> None:
    earlier = [x for x in learning.records.episode_lessons(COMPARED) if x.status != "retired"]
    older, relation = related(learning, text, earlier)
    if older and relation == "repeats":
        _repeat(learning, older)
    elif not learning.open_questions and learning.is_new("reflection"):
        overrides = older.id if older and relation == "contradicts" else None
        fields = {"kind": "reflection", "text": text, "status": "trial", "overrides": overrides}
        lesson = learning.create("an episode failed", id=id, **fields)
        if older and relation == "replaces" and older.status == lesson.status == "trial":
            learning.change(older, "a later lesson says more", status="retired")


def _repeat(learning: Learning, lesson: Lesson) -> None:
    """Count another failure that taught this lesson. On an unlike task, it becomes a house rule."""
    if learning.is_new("reflection") and lesson.reach != "nothing" and not learning.holds_back:
        house = lesson.house or learning.is_unlike(lesson.task or "")
        changes = {"copies": lesson.copies + 1, "house": house}
        lesson = learning.change(lesson, "another failure taught it", **changes)
        learning.records.need(lesson, learning.trace["task_id"])


def _is_due(learning: Learning) -> bool:
    """Whether to reflect. The loop does so itself, and a lone answer's feedback says enough."""
    trace, episode = learning.trace, learning.episode
    if not learning.daily_calls or trace["passed"] is not False or len(trace["attempts"]) != 1:
        return False
    if not (trace.get("no_retry") or "content_id" in trace) or not episode.turns:
        return False
    if any(call.failed and faults.is_outage(call.result) for call in episode.calls[-1:]):
        return False
    scores = failures(trace["attempts"][0])
    complained = any(x["mistakes"] or complaints_in(x["feedback"]) for x in scores)
    return bool(episode.calls) or not (trace["feedback"] or trace["correction"] or complained)


def _fault_in(learning: Learning, text: str, fact: CallFact | None) -> str | None:
    """Why a model's lesson must not be kept, or `None` if it may."""
    if not _FORM.search(text):
        return 'it is no line of the form "When this, do that"'
    if learning.values.has_any(text) or re.search(r"<(?:id|name|number|text|email)>", text):
        return "it holds a value of that one run"
    if faults.is_outage(text):
        return "it is about a fault of the moment"
    episode = learning.episode
    known = [*(x["text"] for x in episode.turns), *(f"{x.tool} {x.result}" for x in episode.calls)]
    own, source = (stems(" ".join(x).replace("_", " ")) for x in ([text], fact or known))
    own -= stems("when you call first check")
    if not own & source or (fact and len(own & source) < GROUNDED * len(own)):
        return "it does not follow from that episode"
    return None


def _passed_like(learning: Learning) -> Solved | None:
    """The nearest passed episode, if it is of the same kind."""
    records, task = learning.records, learning.general(learning.trace["task"])
    stored = records.lessons(records.vectors.nearest("examples", task, 3))
    passed = [Solved(x.task or "", x.text, x.steps) for x in stored]
    for solved, user, at in learning.passed_lately:
        passed += [solved] if not user or (records.marked_at("forgotten", user) or 0) < at else []
    alike = {x.task: records.embedder.similarity(task, x.task) for x in passed}
    nearest = max(passed, key=lambda solved: alike[solved.task], default=None)
    return nearest if nearest and alike[nearest.task] >= learning.min_similarity else None
