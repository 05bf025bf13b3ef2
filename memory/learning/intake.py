"""Make a `Trace` of whatever `Learner.learn` was given, and join it to its stored run."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_reflexion.core.attempts import latest
from langgraph_reflexion.core.conversation import as_json, as_messages, exchange
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import RecalledExample
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.core.trace import (
    Trace,
    Turn,
    read_result,
    read_trace,
    trace_of_messages,
    trace_of_result,
    turns_of,
)
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.recall.prompt import as_recalled, as_turns
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import Run


def as_trace(
    given: Any,
    passed: bool | None,
    feedback: str,
    correction: str | None,
    user: str | None,
    advice: Advice | None,
    run_id: str | None = None,
    by: str | None = None,
    agent_model: str | None = None,
) -> tuple[Trace, str | None]:
    """The trace, and the namespace if a loop's result names one."""
    for name, value, kind in (
        ("passed", passed, bool),
        ("feedback", feedback, str),
        ("correction", correction, str),
        ("user", user, str),
        ("advice", advice, Advice),
        ("run_id", run_id, str),
        ("by", by, str),
        ("agent_model", agent_model, str),
    ):
        if not isinstance(value, kind | None):
            raise InputError(f"{name} is {clip(repr(value), 80)}. Use {kind.__name__}, or None.")
    feedback, correction = (feedback or "").strip(), (correction or "").strip()

    typed = None
    if isinstance(given, Mapping) and "version" not in given:  # a graph's whole output
        typed = given.get("structured_response")
        given = given.get("reflexion") or given.get("messages") or given
    namespace = None
    if run_id and (advice or isinstance(given, Mapping)):
        raise InputError("run_id goes with a conversation, in place of advice. Leave one out.")
    if not isinstance(given, Mapping):
        messages = as_messages(given)
        if passed is False and (advice or run_id) and not exchange(messages)[1]:
            messages.append(AIMessage(""))  # it raised
        trace = _of_conversation(messages, typed, advice)
        if run_id:
            trace["run_id"], trace["request_id"] = run_id, None
    elif "version" in given:
        trace = read_trace(given)
    else:
        result = read_result(given)
        trace, namespace = trace_of_result(result), result["namespace"]

    for attempt in [latest(trace["attempts"])] if trace["attempts"] else []:
        if passed is not None and not attempt["scores"]:
            attempt["passed"], attempt["score"] = passed, float(passed)
        elif passed is False and attempt["passed"]:
            trace["overruled"] = True
    for attempt in trace["attempts"] if agent_model else []:
        attempt["model"] = agent_model or ""
    # A complaint fails the run's draw. It grades no attempt, whose counts need passes too.
    if passed is None and (feedback or correction):
        passed = correction == (trace["answer"] or "").strip() != ""
    if passed is not None:
        trace["passed"], trace["form_only"] = passed, False
    trace["feedback"] = feedback or trace["feedback"]
    trace["correction"] = correction or trace["correction"]
    trace["user"] = user or trace["user"] or (advice.user if advice else None)
    if by is not None:
        if not by.strip():
            raise InputError("by is empty. Name who on your team said it, or leave it out.")
        trace["by"] = by
    return trace, namespace


def _of_conversation(
    messages: Sequence[BaseMessage], typed: object, advice: Advice | None
) -> Trace:
    trace = trace_of_messages(messages)
    (attempt,) = trace["attempts"]
    if typed is not None and not attempt.get("unfinished"):
        trace["answer"] = attempt["answer"] = as_json(typed)
    if advice:  # the conversation may have the advice in it, which is no part of the task
        trace["run_id"], trace["request_id"] = advice.run_id, None
        trace["task"] = trace["task"] if trace.get("closing") else advice.task
        trace["task_id"] = advice.task_id
        trace["messages"] = turns_of(advice.conversation)
        attempt.update(advice.record())  # type: ignore[typeddict-item]
    return trace


def joined_to_its_run(records: Records, trace: Trace, began: float) -> Trace | None:
    """The trace with what the store knows of its run, or `None` if its user has been forgotten.

    Args:
        began: When the run began, or the feedback was handed in.
    """
    request, alias = trace.get("request_id"), _alias(trace)
    if alias and not trace["user"] and (named := records.run(alias)):
        if named.forgotten:
            return None
        trace = {**trace, "user": named.user}
    run_id = request if request and records.run(request) else _run_id(records, trace)
    trace, known, user = {**trace, "run_id": run_id}, records.run(run_id), trace["user"]
    was_named = known and trace["run_id"] != digest(
        trace.get("content_id"), user
    )  # at its recall, and not by its words
    if records.forgotten_since(user, min(began, known.at) if known and was_named else began):
        for id in filter(None, (run_id, alias)):
            records.save_run(id, forgotten=True, user=None, lessons=(), holdout=None, turn=None)
        return None
    if known and known.forgotten:
        return None
    if alias and user:
        records.save_run(alias, user=user, forgotten=False)
    if user or run_id == request:
        records.save_run(run_id, user=(known and known.user) or user)
    return _completed(records, trace, known) if known else trace


def _run_id(records: Records, trace: Trace) -> str:
    """The run's id. One that comes from its content includes its user, as two can chat alike."""
    content, user = trace.get("content_id"), trace["user"]
    if trace["run_id"] != content:
        return trace["run_id"]
    # Format 2 stored a named user's run under its content alone.
    earlier = known.user if (known := records.run(content)) else None
    return content if user == earlier else digest(content, user)


def _alias(trace: Trace) -> str | None:
    """An id for these exact messages, by which later feedback on them finds their user."""
    content, request = trace.get("content_id"), trace.get("request_id")
    return digest(content, request) if request and trace["run_id"] == content else None


def _completed(records: Records, trace: Trace, run: Run) -> Trace:
    """A copy of the trace, with the task, user and advice that were stored at its recall."""
    attempts = [attempt.copy() for attempt in trace["attempts"]]
    own = {"task_id": run.task_id or trace["task_id"], "user": trace["user"] or run.user}
    trace = {**trace, "attempts": attempts, **own}  # type: ignore[typeddict-item]
    for first in attempts[:1]:
        first["lessons"] = first["lessons"] or [
            {"id": id, "kind": "", "status": "", "text": ""} for id in run.lessons
        ]
        if run.holdout:
            first["holdout"] = run.holdout
        if "examples" not in first and (examples := records.lessons(run.examples)):
            first["examples"] = [as_recalled(example) for example in examples]
            trace["messages"] = _without(first["examples"], trace["messages"])
    return trace


def _without(examples: Sequence[RecalledExample], turns: list[Turn]) -> list[Turn]:
    """The turns without the examples, which a caller may send back as the model got them."""
    shown = [as_turns(example) for example in examples]
    pairs = enumerate(pairwise(turn["text"] for turn in turns))
    places = [
        n for n, (asked, said) in pairs if any(asked.endswith(x) and said == y for x, y in shown)
    ]
    return [turn for n, turn in enumerate(turns) if n not in places and n - 1 not in places]
