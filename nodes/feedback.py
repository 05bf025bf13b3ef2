"""feedback: learn from what someone says about a finished run."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.errors import GraphBubbleUp
from typing_extensions import TypedDict

from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.core.result import AttemptRecord, Result, failed_by
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.core.trace import read_result, trace_of_result
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.memory.sources.people import lesson_saying
from langgraph_reflexion.models.tuning import Model
from langgraph_reflexion.nodes.evaluators.protocol import Attempt
from langgraph_reflexion.nodes.policy import Policy, user_namespace
from langgraph_reflexion.nodes.reflecting import reflect
from langgraph_reflexion.nodes.state import Update


class FeedbackInput(TypedDict):
    reflexion: dict[str, Any]
    feedback: str


class FeedbackOutput(TypedDict):
    lesson: dict[str, Any]
    warnings: list[str]


class FeedbackState(FeedbackInput, FeedbackOutput):
    pass


def feedback(
    learner: Learner,
    reflector: Model | Callable[..., Any],
    policy: Policy | None,
    state: FeedbackState,
) -> Steps[Update]:
    result, record, said = _read(state, policy)
    trace, warnings = trace_of_result(result), []
    # A server's caller may have forged the attempts, so only the feedback is learned.
    trace["attempts"], trace["passed"], trace["feedback"] = [], False, said
    if learner.feedback_reach == "similar":
        task = result["task"]
        attempt = Attempt(task=task, messages=[HumanMessage(task)], answer=record["answer"])
        try:
            trace["reflection"] = yield from reflect(reflector, attempt, record)
        except GraphBubbleUp:
            raise
        except Exception as error:
            warnings = [f"The reflector failed, so only the feedback is kept. {describe(error)}"]
    learner = learner.scoped(user_namespace(result["namespace"]))
    yield from learner.learning(trace)

    def stored() -> dict[str, Any]:
        records = learner.memory.records()
        lesson = lesson_saying(records, result["task_id"], said, learner.feedback_reach)
        return asdict(learner.memory.get(lesson.id if lesson else ""))

    return {"lesson": (yield from call(stored)), "warnings": warnings}


def _read(state: FeedbackState, policy: Policy | None) -> tuple[Result, AttemptRecord, str]:
    """The result, the attempt that the feedback fails, and the feedback."""
    said = state.get("feedback")
    if not isinstance(said, str) or not said.strip():
        raise InputError(f'"feedback" is {said!r}. Use some text.')
    result = read_result(state.get("reflexion"))
    record = next((a for a in result["attempts"] if a["number"] == result["best"]), None)
    if record is None:
        raise InputError("reflexion.best names no attempt. Pass a run's result as it came.")
    record["answer"] = result["answer"] or record["answer"]
    if policy:
        given = [result["task"], result.get("request"), result["task_id"], result["run_id"], said]
        policy.check_size("The input", given)
        policy.check_size("An attempt", record, allowance=5)
    failed: Any = {**record, **failed_by(said.strip(), record, 1)}
    return result, failed, said.strip()
