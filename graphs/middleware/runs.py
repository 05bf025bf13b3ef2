"""One request to an agent, from its advice to its trace."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from typing_extensions import TypedDict

from langgraph_reflexion.core.conversation import (
    answer_in,
    as_json,
    as_messages,
    exchange,
    is_notice,
    request_of,
    request_places,
    run_id_of,
    task_id_of,
)
from langgraph_reflexion.core.conversation.answers import is_made_up
from langgraph_reflexion.core.conversation.messages import Mark, marked, marks_on, run_mark
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import AttemptRecord, Recalled
from langgraph_reflexion.core.steps import Steps, bounded, run
from langgraph_reflexion.core.trace import Trace, trace_of_exchange
from langgraph_reflexion.graphs.middleware.backlog import log_failure
from langgraph_reflexion.memory import Advice, Learner
from langgraph_reflexion.memory.recall.lessons import ABOUT_A_TOOL
from langgraph_reflexion.memory.recall.prompt import (
    Addition,
    shown_turns,
    tool_notes,
    with_calls,
    with_stand_ins,
)
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.nodes.policy import Caller

_OF_ONE_REPLY = ("request", "typed", "direct", "inserted", "later")


class Saved(TypedDict):
    """What a checkpoint keeps, so that any process can go on with the run and the chat.

    Attributes:
        mark: What each of the run's replies is marked with.
        recalled: What the run was shown, for its lessons' trials.
        additions: All that the chat's prompts have been given, by digest.
        stand_ins: The values in the procedures that it was shown.
        failed: The answers that a check sent back.
    """

    mark: Mark
    request: str
    recalled: Recalled
    additions: dict[str, Addition]
    stand_ins: NotRequired[list[str]]
    failed: NotRequired[list[AttemptRecord]]


@dataclass
class Run:
    """One request. It keeps every message seen, as a summary removes them from the state."""

    saved: Saved
    caller: Caller
    asked: Sequence[BaseMessage]
    on_end: Callable[["Run"], None]
    added: list[BaseMessage] = field(default_factory=list)
    state: Mapping[str, Any] = field(default_factory=dict)
    began: float = field(default_factory=time.time)
    answered: bool = False
    leaves_a_trace: bool = False  # in marks and in the state
    graded: AttemptRecord | None = None  # its answer, if that was checked before the user had it
    is_learned: bool = False
    learning: threading.Lock = field(default_factory=threading.Lock)
    _final: bool = False  # whether its messages are as the user saw them
    _summarized: bool = False
    _paused: bool = False

    @property
    def id(self) -> str:
        return self.saved["mark"]["run"]

    @property
    def task_data(self) -> dict[str, Any]:
        return self.state.get("task_data") or {}

    def see(self, state: Mapping[str, Any]) -> None:
        """Take note of the agent's state, and of the messages that have followed the request."""
        messages, request = state["messages"], self.asked[-1]
        self.state = {name: value for name, value in state.items() if name != "messages"}
        places = [n for n, x in enumerate(messages) if _identity(x) == _identity(request)]
        self._summarized = not places
        if places:
            self.added = list(messages[places[-1] + 1 :])
        else:
            before, now = set(map(_identity, self.asked)), set(map(_identity, messages))
            removed = [x for x in self.added if _identity(x) not in now]
            self.added = [*removed, *(x for x in messages if _identity(x) not in before)]

    def replied(
        self,
        owner: str,
        own: Mapping[str, Any],
        request: ModelRequest[Any],
        response: ModelResponse[Any],
    ) -> list[BaseMessage]:
        """The response's messages, with a mark on the reply that has its `own` fields too."""
        mark: Mark = {**self.saved["mark"], **own}  # type: ignore[typeddict-item]
        if self._summarized:
            mark["request"] = self.saved["request"]
        self.leaves_a_trace |= not self._is_plain(mark, response.result)
        result = [
            marked(x, owner, {**mark, **_ending(x, request, response)})  # type: ignore[typeddict-item]
            if isinstance(x, AIMessage) and self.leaves_a_trace
            else x
            for x in response.result
        ]
        self.added += result
        self.state = {**self.state, "structured_response": response.structured_response}
        return result

    def paused(self) -> None:
        self._paused = True

    def failed(self) -> None:
        self.on_end(self)

    def stopped(self, output: Mapping[str, Any]) -> None:
        """Take the agent's final output, in which other middleware may have changed the answer."""
        mark, last = run_mark(self.added), self.added[-1] if self.added else None
        by_tool = bool(mark and (mark.get("direct") or "typed" in mark))
        by_text = isinstance(last, AIMessage) and not (last.tool_calls or is_made_up(last))
        self._final = "messages" in output and not self._paused
        if self._final:
            self.see({**self.state, **output})
        last, text = self.added[-1] if self.added else None, answer_in(self.added).text
        if getattr(last, "tool_calls", None) or (isinstance(last, ToolMessage) and not by_tool):
            return  # it waits at its tools
        self.answered = (by_tool or by_text) and not is_notice(text)
        if self.has_replied:
            self.on_end(self)

    @property
    def has_replied(self) -> bool:
        return any(isinstance(message, AIMessage) for message in self.added)

    def trace(self, *, is_draft: bool = False) -> Trace:
        """The run with its attempts. Each has all the calls so far, which none of them undoes."""
        added = as_messages(self.added) if self.has_replied else [AIMessage("")]
        trace, mark = trace_of_exchange(self.asked, added), self.saved["mark"]
        (attempt,), failed = trace["attempts"], self.saved.get("failed", [])
        trace["run_id"] = trace["request_id"] = mark["run"]
        trace["task_id"], trace["no_retry"] = mark["task_id"], not failed
        attempt.update(self.saved["recalled"])  # type: ignore[typeddict-item]
        if failed:
            attempt["number"], attempt["parent"] = len(failed) + 1, len(failed)
            attempt.pop("holdout", None)
        if not (is_draft or (self.answered and self._final)):
            attempt["unfinished"] = True
        if (is_draft or self.answered) and (
            typed := self.state.get("structured_response")
        ) is not None:
            trace["answer"] = attempt["answer"] = as_json(typed)
        if self.answered and (graded := self.graded) and graded["answer"] == attempt["answer"]:
            attempt.update(
                {"passed": graded["passed"], "score": graded["score"], "scores": graded["scores"]}
            )
            trace["passed"] = None if graded["score"] is None else graded["passed"]
        trace["attempts"] = [*failed, attempt]
        return self.caller.signing(trace)

    def _is_plain(self, mark: Mark, result: Sequence[BaseMessage]) -> bool:
        """Whether the run is a lone answer with no advice, and so needs no mark."""
        unadvised = mark["sent"] == digest() and mark.keys() == {"run", "sent", "task_id"}
        answers = all(x.type == "ai" and not getattr(x, "tool_calls", None) for x in result)
        named = self.asked[-1].id and not self.added and not any(map(is_made_up, result))
        return bool(unadvised and answers and named)


def _identity(message: BaseMessage) -> str:
    """A message's id, or else its content: a deep agent gives no id to one that came as text."""
    return message.id or f"{message.type} {message.content}"


def _ending(
    reply: AIMessage, request: ModelRequest[Any], response: ModelResponse[Any]
) -> dict[str, Any]:
    """How the reply ends the run, where its messages would not show that."""
    if response.structured_response is not None and isinstance(response.result[-1], ToolMessage):
        return {"typed": response.result[-1].tool_call_id}
    called = {call["name"] for call in reply.tool_calls}
    direct = {getattr(x, "name", "") for x in request.tools if getattr(x, "return_direct", False)}
    return {"direct": True} if called and called <= direct else {}


def starting(
    learner: Learner,
    user: str | None,
    messages: Sequence[BaseMessage],
    thread: Thread,
    before: Saved | None,
    tools: Sequence[str],
    as_turns: bool,
    timeout: float,
) -> Steps[tuple[Sequence[BaseMessage], Saved, Advice | None]]:
    """Go on with a paused run, or recall for a new one.

    Returns the conversation up to the request, what the run keeps, and any advice just recalled.

    Args:
        before: What the thread's checkpoint has.
        as_turns: Whether the model can be shown a procedure as tool turns.
    """

    def going_on(saved: Saved) -> Steps[Saved]:
        try:
            whole = yield from bounded(timeout, lambda: run(learner.restoring(thread, user)))
        except Exception as error:
            log_failure("A run goes on with its lessons unchecked", error)
            return saved
        return {
            **saved,
            "additions": {
                key: x for key, x in saved["additions"].items() if key in whole.additions
            },
        }

    if before and not request_places(messages):  # a summary has replaced the request
        return [HumanMessage(before["request"])], (yield from going_on(before)), None
    asked, added = exchange(messages)
    marks = (marks_on(message).get(thread.owner) for message in reversed(added))
    under_way = next(filter(None, marks), None)
    if before and under_way and under_way["run"] == before["mark"]["run"]:
        return asked, (yield from going_on(before)), None

    id, task_id = run_id_of(asked) or str(uuid.uuid4()), task_id_of(asked)

    def recalling() -> Steps[tuple[Thread, Advice | None]]:
        whole = yield from learner.restoring(thread, user)
        if under_way and under_way.get("added") in whole.additions:
            return whole, None  # the caller has run the tools, and sent the history back
        return whole, (
            yield from learner.recalling(asked, id, task_id, None, whole, tools, user=user)
        )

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
    addition = with_stand_ins(addition, recalled.get("examples", ()))
    mark, additions = thread.mark(id, recalled, addition), thread.in_use
    if aside and "added" in mark:
        mark["aside"] = aside
    if "added" in mark:
        additions[mark["added"]] = addition
    return {"mark": mark, "request": "", "recalled": recalled, "additions": additions}


def _only_described(advice: Advice, described: Mapping[str, str]) -> list[str]:
    """The ids of rules to leave to a tool's description. On another tool's task, they mislead."""
    return [
        rule.id
        for rule in advice.lessons
        if advice.reasons[rule.id] == ABOUT_A_TOOL
        and all(note in described.get(tool, "") for tool, note in tool_notes([rule]).items())
    ]


def _of_the_run(mark: Mark) -> Mark:
    return {x: value for x, value in mark.items() if x not in _OF_ONE_REPLY}  # type: ignore[return-value]
