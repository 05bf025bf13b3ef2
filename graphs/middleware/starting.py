"""The start of a run: go on with one that was paused, or recall for a new one."""

import uuid
from collections.abc import Mapping, Sequence

from langchain_core.messages import BaseMessage, HumanMessage

from langgraph_reflexion.core.conversation import (
    exchange,
    request_of,
    request_places,
    run_id_of,
    task_id_of,
)
from langgraph_reflexion.core.conversation.marks import Mark, marks_on
from langgraph_reflexion.core.result import Recalled
from langgraph_reflexion.core.steps import Steps, bounded, run
from langgraph_reflexion.graphs.middleware.backlog import log_failure
from langgraph_reflexion.graphs.middleware.runs import Saved
from langgraph_reflexion.memory import Advice, Learner
from langgraph_reflexion.memory.recall.lessons import ABOUT_A_TOOL
from langgraph_reflexion.memory.recall.prompt import shown_turns, tool_notes, with_calls
from langgraph_reflexion.memory.recall.thread import Thread

_OF_ONE_REPLY = ("request", "typed", "direct")


def starting(
    learner: Learner,
    messages: Sequence[BaseMessage],
    thread: Thread,
    before: Saved | None,
    tools: Sequence[str],
    as_turns: bool,
    timeout: float,
) -> Steps[tuple[Sequence[BaseMessage], Saved, Advice | None]]:
    """The conversation up to the request, what the run keeps, and any advice just recalled.

    Args:
        before: What the thread's checkpoint has.
        as_turns: Whether the model can be shown a procedure as tool turns.
    """
    if before and not request_places(messages):  # a summary has replaced the request
        return [HumanMessage(before["request"])], before, None
    asked, added = exchange(messages)
    marks = (marks_on(message).get(thread.owner) for message in reversed(added))
    under_way = next(filter(None, marks), None)
    if before and under_way and under_way["run"] == before["mark"]["run"]:
        return asked, before, None

    id, task_id = run_id_of(asked) or str(uuid.uuid4()), task_id_of(asked)

    def recalling() -> Steps[tuple[Thread, Advice | None]]:
        whole = yield from learner.restoring(thread)
        if under_way and under_way.get("added") in whole.additions:
            return whole, None  # the caller has run the tools, and sent the history back
        return whole, (yield from learner.recalling(asked, id, task_id, None, whole, tools))

    try:
        thread, advice = yield from bounded(timeout, lambda: run(recalling()))
    except Exception as error:
        log_failure("A run goes without its lessons", error)
        advice = None
    saved = _saved(thread, id, advice, tools if as_turns else ())
    if under_way and under_way.get("added") in thread.additions:
        saved["mark"] = _of_the_run(under_way)
    saved["mark"]["task_id"], saved["request"] = task_id, request_of(asked)
    return asked, saved, advice


def _saved(thread: Thread, id: str, advice: Advice | None, tools: Sequence[str]) -> Saved:
    recalled: Recalled = advice.record() if advice else {"lessons": []}
    cases, examples = shown_turns(recalled)
    # After the first turn, a tool's description must stay as it is.
    notes = advice.tool_notes if advice and thread.opens else {}
    aside = _only_described(advice, notes or thread.prompt().tool_notes) if advice else []
    texts = [lesson["text"] for lesson in recalled["lessons"] if lesson["id"] not in aside]
    addition = thread.addition(texts, examples, cases)
    if advice and thread.opens:
        addition = with_calls({**addition, "tools": notes}, recalled.get("examples", ()), tools)
    mark, additions = thread.mark(id, recalled, addition), thread.in_use
    if aside and "added" in mark:
        mark["aside"] = aside
    if "added" in mark:
        additions[mark["added"]] = addition
    return {"mark": mark, "request": "", "recalled": recalled, "additions": additions}


def _only_described(advice: Advice, described: Mapping[str, str]) -> list[str]:
    """Rules that a tool's description has. Beside another tool's task, one draws wrong calls."""
    return [
        rule.id
        for rule in advice.lessons
        if advice.reasons[rule.id] == ABOUT_A_TOOL
        and all(note in described.get(tool, "") for tool, note in tool_notes([rule]).items())
    ]


def _of_the_run(mark: Mark) -> Mark:
    return {x: value for x, value in mark.items() if x not in _OF_ONE_REPLY}  # type: ignore[return-value]
