"""Examples: a task with its right answer. Wrong ones mislead a model even when marked as wrong.

Where tools served it, it is a procedure: the request and its calls, with no customer's values.
"""

from itertools import groupby
from typing import Any

from langgraph_reflexion.core.conversation import found_nothing
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.core.trace import right_answer
from langgraph_reflexion.core.words import without_numbers
from langgraph_reflexion.memory.learning.context import Episode, Learning, Solved
from langgraph_reflexion.memory.learning.procedures import STEP_CHARACTERS, STEPS, Procedure
from langgraph_reflexion.memory.lesson import call_line

EXAMPLE_CHARACTERS = 4000  # of task and answer: an example cut short would be a wrong one
REPORT_CHARACTERS = 300
_SPEAKERS = {"ai": "You said", "human": "The user said"}


def keep_example(learning: Learning) -> None:
    """Keep a task's one example. A correction replaces it, and a failure withdraws it."""
    trace, correction = learning.trace, learning.trace["correction"]
    if not (learning.keeps_examples or correction):
        return
    known = learning.records.lesson(id := digest("example", trace["task_id"], trace["task"]))
    refuted = known and trace["passed"] is False and known.text == _told(learning)
    if known and refuted and known.author == "model" and trace.get("trust") != "shared":
        known = learning.change(known, "the same answer failed", status="retired")

    if not (solved := solved_by(learning)):
        return
    if learning.holds_back and known and known.text != solved.text and correction:
        id = digest(id, correction)  # the earlier one stays until this one is approved
    fits = solved.task.strip() and len(solved.task + solved.text) <= EXAMPLE_CHARACTERS
    if learning.keeps_examples and fits:
        if correction or not known or (known.status == "retired" and known.text != solved.text):
            author, status = ("person", "proven") if correction else ("model", "trial")
            fields = {"id": id, "kind": "example", **solved._asdict()}
            _replace(learning, author=author, status=status, **fields)
    elif correction:  # so that it is not lost, it becomes a note for its own task alone
        id, text = digest("correction", trace["task_id"]), f"The right answer is: {correction}"
        id = digest(id, correction) if learning.holds_back else id
        _replace(learning, id=id, kind="reflection", text=text, author="person", status="candidate")


def solved_by(learning: Learning) -> Solved | None:
    """What this run shows to be right, as another user may see it."""
    trace, episode, last = learning.trace, learning.episode, learning.trace["attempts"][-1:]
    if trace["correction"]:
        text = learning.general(trace["correction"])
    elif trace.get("closing"):  # an evaluator has seen only the pleasantry
        text = _told(learning) if trace["passed"] and not any(x["scores"] for x in last) else ""
    else:
        by_tool = trace["passed"] and trace["answer"] == "" and not trace.get("form_only")
        text = _told(learning) if right_answer(trace) or by_tool else ""
    if not text or not episode.turns:
        return None
    worked = [call for call in episode.calls if not call.failed and trace["passed"]]
    if worked and _is_lucky(episode):
        return None
    procedure = Procedure(trace["task"], worked, learning.values) if worked else None
    task = learning.general(procedure.request() if procedure else trace["task"])
    task = without_numbers(task) if episode.calls and not episode.is_one_turn else task
    calls = tuple(procedure.calls()) if procedure else ()
    steps = [call_line(call, STEP_CHARACTERS) for call in calls] or _turns(learning)
    return Solved(task, text, "\n".join(steps) or None, calls)


def _is_lucky(episode: Episode) -> bool:
    """Whether it may have passed by luck, as a wrong search does where nothing is to be done."""
    *earlier, last = episode.calls
    return found_nothing(last.result) or (last in earlier and not episode.answer)


def _told(learning: Learning) -> str:
    """The answer to keep: the last reply or tool result, cut short after a long chat."""
    episode = learning.episode
    ending = [call.result for call in episode.calls[-1:] if not call.failed]
    text = learning.general(episode.answer or "".join(ending))
    is_report = episode.calls and not (episode.is_one_turn and episode.answer)
    return headline(without_numbers(text), REPORT_CHARACTERS) if is_report else text


def _turns(learning: Learning) -> list[str]:
    """What was said since the request."""
    turns = [x for x in learning.episode.turns[1:] if x["role"] in _SPEAKERS and x["text"]]
    turns = turns[:-1] if learning.trace.get("closing") else turns
    lines = [f"{_SPEAKERS[x['role']]}: {learning.general(x['text'])}" for x in turns]
    return [headline(line, STEP_CHARACTERS) for line, _ in groupby(lines)][-STEPS:]


def _replace(learning: Learning, **fields: Any) -> None:
    known = learning.records.lesson(fields["id"])
    if not learning.is_new("example", fields["text"]) and not known:  # it has been deleted since
        return
    differs = known and (known.text, known.author) != (fields["text"], fields["author"])
    if known and differs and not (learning.holds_back and known.text == fields["text"]):
        learning.records.delete([known.id])
    learning.create("a correction" if fields["author"] == "person" else "a pass", **fields)
