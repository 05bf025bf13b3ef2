"""Examples: a task with its right answer. Wrong ones mislead a model even when marked as wrong.

Where tools served it, it is a procedure: the request, its calls and their results.
"""

from dataclasses import replace
from itertools import groupby
from typing import Any

from langgraph_reflexion.core.conversation import found_nothing
from langgraph_reflexion.core.conversation.requests import ASKS
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import one_line
from langgraph_reflexion.core.trace import right_answer
from langgraph_reflexion.memory.learning.agreement import (
    COMPARED,
    common_terms,
    examples_of_others,
    shared_procedure,
)
from langgraph_reflexion.memory.learning.context import Episode, Learning
from langgraph_reflexion.memory.learning.fixes import fixes_in
from langgraph_reflexion.memory.learning.procedures import STEPS, cut, procedure_of
from langgraph_reflexion.memory.lesson import Lesson, call_line
from langgraph_reflexion.memory.privacy.values import (
    choices_in,
    terms,
)

EXAMPLE_CHARACTERS = 4000  # of task and answer: an example cut short would be a wrong one
REPORT_CHARACTERS = 300  # of the answer that ends a long chat

_SPEAKERS = {"ai": "You said", "human": "The user said"}


def keep_example(learning: Learning) -> None:
    """Keep a task's one example. A correction replaces it, and a failure withdraws it."""
    trace, records, correction = learning.trace, learning.records, learning.trace["correction"]
    if not (learning.keeps_examples or correction):
        return
    if trace["passed"] is False:
        _withdraw(learning)
    if new := learning.keeps_examples and example_of(learning):
        known, shared = records.lesson(new.id), records.lesson(_id(learning))
        differs = known and known.text != new.text
        if learning.approval and differs and correction:  # the earlier one stays until approval
            new = replace(new, id=digest(new.id, correction))
        if (
            shared
            and not known
            and (shared.text, shared.status, shared.audience) == (new.text, new.status, "everyone")
        ):
            return
        if correction or not known or (differs and known.status == "retired"):
            _replace(learning, shared_procedure(learning, new))
    elif correction:  # so that it is not lost, it becomes a note for its own task alone
        id, text = digest("correction", trace["task_id"]), f"The right answer is: {correction}"
        id = digest(id, correction) if learning.approval else id
        own: dict[str, Any] = {"author": "person", "status": "candidate", "by_team": "by" in trace}
        note = learning.draft(id=id, kind="reflection", text=text, **own)
        _replace(learning, learning.origin.masked(note))


def example_of(learning: Learning) -> Lesson | None:
    """What this run shows to be right, ready to store."""
    trace, episode, last = learning.trace, learning.episode, learning.trace["attempts"][-1:]
    if trace["correction"]:
        text = trace["correction"]
    elif trace.get("closing"):  # an evaluator has seen only the pleasantry
        text = _told(episode) if trace["passed"] and not any(x["scores"] for x in last) else ""
    else:
        text = _told(episode) if right_answer(trace) and not _is_a_reaction(episode) else ""
    fits = trace["task"].strip() and len(trace["task"] + text) <= EXAMPLE_CHARACTERS
    # Without its picture, the same words would be shown the answer to another one.
    if not (text and fits and episode.turns) or trace.get("has_media"):
        return None
    mended = [fix.call for fix in fixes_in(episode.calls)] if trace["passed"] else episode.calls
    worked = [x for x in episode.calls if not x.failed and not any(x is y for y in mended)]
    if worked and _is_lucky(episode):
        return None
    calls = procedure_of(trace["task"], worked) if worked else ()
    steps = "\n".join(map(call_line, calls) if calls else _turns(learning)) or None
    own: dict[str, Any] = {"kind": "example", "status": "trial", "steps": steps, "calls": calls}
    if trace["correction"]:
        own |= {"author": "person", "status": "approved", "by_team": "by" in trace}
    draft, rare, choices = (
        learning.draft(id=_id(learning), text=text, **own),
        set[str](),
        set[str](),
    )
    if draft.audience == "everyone" and draft.user:  # the answer is the team's, but not the request
        rare = learning.origin.terms - common_terms(examples_of_others(learning))
        rare -= terms(" ".join([text, *_SPEAKERS.values()]))
    elif calls and not draft.user:
        near = learning.records.examples_near(trace["task"], COMPARED)
        choices = choices_in(calls, (call for x in near if not x.user for call in x.calls))
    return learning.origin.masked(draft, rare, choices)


def _id(learning: Learning) -> str:
    return digest("example", learning.trace["task_id"], learning.trace["task"])


def _withdraw(learning: Learning) -> None:
    """Retire the task's example if its answer has now failed. One user retires only their own."""
    trace, id = learning.trace, _id(learning)
    ids = [learning.own_id(id, is_private=True)] if trace["user"] else []
    ids += [learning.own_id(id, is_private=False)] if "by" in trace or not trace["user"] else []
    for known in (x for x in learning.records.lessons(ids) if x.author == "model"):
        if known.run_id == trace["run_id"] or known.text == _told(learning.episode):
            learning.change(known, "the same answer failed", status="retired")


def _is_a_reaction(episode: Episode) -> bool:
    """Whether the user's last turn answered no question. Its reply may then be about it alone."""
    return not (episode.calls or episode.is_one_turn or ASKS.search(episode.turns[-2]["text"]))


def _is_lucky(episode: Episode) -> bool:
    """Whether it may have passed by luck, as a wrong search does where nothing is to be done."""
    *earlier, last = episode.calls
    return found_nothing(last.result) or (last in earlier and not episode.answer)


def _told(episode: Episode) -> str:
    """The answer to keep: the last reply, cut short after a long chat with tools."""
    text, is_report = episode.answer or "", episode.calls and not episode.is_one_turn
    return cut(one_line(text), REPORT_CHARACTERS) if is_report else text


def _turns(learning: Learning) -> list[str]:
    """What was said since the request."""
    turns = [x for x in learning.episode.turns[1:] if x["role"] in _SPEAKERS and x["text"]]
    turns = turns[:-1] if learning.trace.get("closing") else turns
    lines = [f"{_SPEAKERS[x['role']]}: {one_line(x['text'])}" for x in turns]
    return [cut(line) for line, _ in groupby(lines)][-STEPS:]


def _replace(learning: Learning, new: Lesson) -> None:
    known = learning.records.lesson(new.id)
    if not learning.is_new("example", new.text) and not known:  # it has been deleted since
        return
    differs = known and (known.text, known.author) != (new.text, new.author)
    if known and differs and not (learning.approval and known.text == new.text):
        learning.records.delete([known.id])
    learning.add(new, "a correction" if new.author == "person" else "a pass")
