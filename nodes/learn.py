"""learn: pick the best attempt, write memory, and build the result."""

from dataclasses import replace

from langchain_core.messages import AIMessage

from langgraph_reflexion.core.result import Result
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.models.meter import current_meter, total, warn
from langgraph_reflexion.nodes.events import emit
from langgraph_reflexion.nodes.lessons import remember
from langgraph_reflexion.nodes.parts import Parts
from langgraph_reflexion.nodes.policy import owned
from langgraph_reflexion.nodes.quiet import quietly
from langgraph_reflexion.nodes.state import State, Update, as_attempt, leader
from langgraph_reflexion.nodes.stopping import reached, stop_reason

_OUT_OF_STEPS = (
    "Stopped early, at LangGraph's step limit. To allow every attempt, invoke with "
    'config={{"recursion_limit": {steps}}}.'
)


def learn(parts: Parts, state: State) -> Steps[Update]:
    run, progress, best = state["run"], state["progress"], leader(state)
    reason = stop_reason(state, parts.limits)
    if reason is None:  # routing ends a run that wants to go on for this one cause
        warn(_OUT_OF_STEPS.format(steps=4 * run["settings"]["max_attempts"] + 6))
    elif reason == "limit":
        warn(f"Stopped early: {reached(state, parts.limits)}.")
    answer = None if reason == "rejected" else progress["edited"] or best["answer"]
    if not answer and best["score"] is None:  # refused or empty
        answer = None

    hidden = []
    with quietly():
        if parts.memory and not progress["memory_down"] and reason not in ("error", "rejected"):
            yield from remember(parts, parts.memory, state)
        if parts.hidden and answer is not None and parts.hidden.applies(run["data"]):
            hidden = yield from parts.hidden.grade(replace(as_attempt(state, best), answer=answer))

    meter = current_meter()
    result: Result = {
        "run_id": run["id"],
        "task": run["task"],
        "task_id": run["task_id"],
        "namespace": owned(run["settings"]["namespace"]),
        "answer": answer,
        "passed": reason in ("passed", "approved"),
        "score": best["score"],
        "best": best["number"],
        "error": progress["error"],
        "warnings": list(dict.fromkeys([*progress["warnings"], *meter.warnings])),
        "stop_reason": reason or "limit",
        "attempts": state["attempts"],
        "usage": total(progress["usage"], meter.usage),
    }
    if hidden:
        result["hidden"] = min(hidden, key=lambda score: score["passed"])
    emit("finished", state, best["number"], result=result)
    added = [] if answer is None else [AIMessage(answer, id=f"reflexion-{run['id']}")]
    return {"messages": added, parts.output_key: result}
