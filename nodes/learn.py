"""The `learn` node: pick the best attempt, write memory, and build the result."""

import time
from dataclasses import replace

from langchain_core.messages import AIMessage, messages_from_dict
from langgraph.types import Overwrite

from langgraph_reflexion.core.conversation import request_of
from langgraph_reflexion.core.conversation.messages import marked
from langgraph_reflexion.core.errors import describe
from langgraph_reflexion.core.result import FROM_MEMORY, TYPED, Result
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.trace import trace_of_result
from langgraph_reflexion.models.meter import current_meter, total, warn
from langgraph_reflexion.nodes.actors.protocol import LOOP
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.policy import Caller, caller
from langgraph_reflexion.nodes.retrying.stopping import reached, spent, stop_reason
from langgraph_reflexion.nodes.state import (
    State,
    Update,
    as_attempt,
    best_attempt,
    left_by,
    thread_of,
)
from langgraph_reflexion.nodes.streams import emit, quietly

_OUT_OF_STEPS = (
    "Stopped early, at LangGraph's step limit. To allow every attempt, invoke with "
    'config={{"recursion_limit": {steps}}}.'
)


def learn(loop: Loop, state: State) -> Steps[Update]:
    run, progress, best = state["run"], state["progress"], best_attempt(state)
    reason = stop_reason(state, loop.limits)
    if reason is None:  # routing ends a run that wants to go on for this one cause
        warn(_OUT_OF_STEPS.format(steps=4 * run["settings"]["max_attempts"] + 6))
    elif reason == "limit":
        warn(f"Stopped early: {reached(state, loop.limits)}.")
    answer = None if reason == "rejected" else progress["edited"] or best["answer"]
    if not answer and best["score"] is None:  # refused or empty
        answer = None

    who = caller(run["settings"]["namespace"], run["settings"].get("user"))
    result: Result = {
        "run_id": run["id"],
        "task": run["task"],
        "task_id": run["task_id"],
        "namespace": who.namespace,
        "answer": answer,
        "passed": reason in ("passed", "approved"),
        "score": best["score"],
        "best": best["number"],
        "error": progress["error"],
        "warnings": [],
        "stop_reason": reason or "limit",
        "attempts": state["attempts"],
        "usage": progress["usage"],
    }
    if (request := request_of(state["messages"])) != run["task"]:
        result["request"] = request
    if who.user:
        result["user"] = who.user
    if "way" in progress:
        result["strategy"] = progress["way"]
    if best["artifacts"].get(FROM_MEMORY) and not progress["edited"]:
        result["from_memory"] = True
    with quietly():
        if not progress["memory_down"]:
            yield from _remember(loop, state, result, who)
        if loop.hidden and answer is not None and loop.hidden.applies(run["data"]):
            hidden = yield from loop.hidden.grade(replace(as_attempt(state, best), answer=answer))
            result["hidden"] = min(hidden, key=lambda score: score["passed"])
    result["warnings"] = list(dict.fromkeys([*progress["warnings"], *current_meter().warnings]))
    result["usage"] = total(progress["usage"], current_meter().usage)
    emit("finished", state, best["number"], result=result)
    return {**_handed_back(loop, state, result), loop.output_key: result}


def _handed_back(loop: Loop, state: State, result: Result) -> Update:
    """The winning attempt's messages and state. A typed answer goes if a person changed it."""
    run, left = state["run"], left_by(state, best_attempt(state))
    own = {name: left["state"][name] for name in loop.keys.outputs if name in left["state"]}
    if TYPED in loop.keys.outputs and (result["answer"] is None or state["progress"]["edited"]):
        own[TYPED] = None
    own |= {name: Overwrite(own[name]) for name in loop.keys.reduced if name in own}
    answer = result["answer"]
    added = [] if answer is None else [AIMessage(answer, id=f"reflexion-{run['id']}")]
    messages = [*messages_from_dict(left["messages"]), *added]
    if mark := left.get("mark"):
        messages = [marked(x, LOOP, mark) if x.type == "ai" else x for x in messages]
        if "added" in mark:
            own["reflexion_added"] = {**thread_of(state).in_use, mark["added"]: left["addition"]}
    return {**own, "messages": messages, "reflexion_left": []}


def _remember(loop: Loop, state: State, result: Result, who: Caller) -> Steps[None]:
    def within_budget() -> bool:
        usage = total(state["progress"]["usage"], current_meter().usage)
        return not spent(usage, state["progress"]["seconds"], loop.limits)

    if loop.learner:
        trace = who.signing(trace_of_result(result, state["messages"]))
        learner = loop.learner.scoped(result["namespace"])
        try:
            if result["stop_reason"] in ("error", "rejected"):
                yield from learner.counting(trace)
            else:
                began = time.time() - state["progress"]["seconds"]
                yield from learner.learning(trace, within_budget, began)
        except Exception as error:
            warn(f"Memory is unavailable, so this run's lessons may be lost. {describe(error)}")
