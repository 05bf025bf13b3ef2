"""The `evaluator` node: grade the latest attempt."""

from typing import Any

from langgraph_reflexion.core.result import ScoreRecord
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.telemetry import note_attempt
from langgraph_reflexion.models.meter import current_meter, total
from langgraph_reflexion.nodes.evaluators.grading import grade_all
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.retrying.stopping import stop_reason
from langgraph_reflexion.nodes.state import State, Update, as_attempt, replaced
from langgraph_reflexion.nodes.streams import emit, quietly


def evaluator(loop: Loop, state: State) -> Steps[Update]:
    progress = state["progress"]
    if progress["error"]:  # the actor failed, so there is nothing new to grade
        return {}
    record = state["attempts"][-1]
    # An empty reply fails without being graded, since many checks find no fault in nothing.
    if empty := progress.get("empty_reply"):
        verdict: dict[str, Any] = {"passed": False, "score": None, "scores": [_unanswered(empty)]}
    else:
        graders = [grader for grader in loop.graders if grader.applies(state["run"]["data"])]
        with quietly():
            verdict = yield from grade_all(graders, lambda: as_attempt(state, record))
    emit("scored", state, record["number"], **verdict)
    usage = total(record["usage"], current_meter().usage)
    attempts = replaced(state, record, usage=usage, **verdict)
    note_attempt(state["run"]["id"], attempts[-1], progress.get("acted_at"))

    errors = [score["feedback"] for score in verdict["scores"] if score["status"] == "error"]
    if empty and stop_reason({**state, "attempts": attempts}, loop.limits):  # no retry will answer
        errors = [f"The actor failed. {empty}"]
    return {"attempts": attempts, "progress": {"error": " ".join(errors) or None}}


def _unanswered(cause: str) -> ScoreRecord:
    return {
        "name": "answered",
        "status": "graded",
        "value": 0.0,
        "passed": False,
        "feedback": f"{cause} Write an answer.",
        "mistakes": {},
        "details": {},
    }
