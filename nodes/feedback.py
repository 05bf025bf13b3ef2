"""The `feedback` node: learn from what someone says about a finished run."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import get_runtime
from typing_extensions import TypedDict

from langgraph_reflexion.core.conversation import as_messages
from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.core.result import AttemptRecord, failed_by
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.core.trace import Trace, read_result, trace_of_messages, trace_of_result
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.memory.learning.sources.feedback import lesson_saying
from langgraph_reflexion.memory.privacy.redaction import redacted
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes.evaluators.protocol import Attempt
from langgraph_reflexion.nodes.policy import Policy, Tenant, caller, caller_of
from langgraph_reflexion.nodes.retrying.prompts import ReflectorContext
from langgraph_reflexion.nodes.retrying.reflecting import reflect
from langgraph_reflexion.nodes.state import Update


class FeedbackInput(TypedDict, total=False):
    reflexion: dict[str, Any]
    messages: list[Any]  # in place of `reflexion`, for an agent with the middleware
    feedback: str
    by: str  # who on the team said it. A server's caller cannot claim that


class FeedbackOutput(TypedDict):
    lesson: dict[str, Any]
    warnings: list[str]


class FeedbackState(FeedbackInput, FeedbackOutput):
    pass


def feedback(
    learner: Learner,
    reflector: Model | Callable[..., Any],
    policy: Policy | None,
    tenant: Tenant | None,
    state: FeedbackState,
) -> Steps[Update]:
    trace, namespace, record = _read(state, policy)
    said, warnings = trace["feedback"], []
    if learner.feedback_reach == "similar":
        task = trace["messages"][-1]["text"]
        attempt = Attempt(task=task, messages=[HumanMessage(task)], answer=record["answer"])
        try:
            trace["reflection"] = yield from reflect(reflector, attempt, record, ReflectorContext())
        except GraphBubbleUp:
            raise
        except Exception as error:
            warnings = [f"The reflector failed, so only the feedback is kept. {describe(error)}"]
    who = caller_of(get_runtime(), namespace or learner.memory.namespace, tenant)
    if namespace:  # a result's own, whatever the context says
        who = caller(namespace, who.user or trace["user"], tenant)
    learner = learner.scoped(who.namespace)
    if by := state.get("by"):
        if not isinstance(by, str) or get_runtime().server_info:
            raise InputError(
                '"by" takes a name, and only outside a server. Approve the lesson instead.'
            )
        trace["by"] = by
    yield from learner.learning(who.signing(trace))

    def stored() -> dict[str, Any]:
        records, kept = learner.memory.records(who.user), redacted(said, learner.memory.redact)
        lesson = lesson_saying(records, trace["task_id"], kept)
        if not lesson:
            warnings.append("Nothing was stored: it was rejected before, or the memory is frozen.")
            return {}
        fields = learner.memory.get(lesson.id).as_dict()
        theirs = who.trust and lesson.user != who.user
        return {name: fields[name] for name in ("id", "kind", "status")} if theirs else fields

    return {"lesson": (yield from call(stored)), "warnings": warnings}


def _read(state: FeedbackState, policy: Policy | None) -> tuple[Trace, str | None, AttemptRecord]:
    """The feedback as a trace, a result's namespace, and the attempt that the feedback fails."""
    said = state.get("feedback")
    if not isinstance(said, str) or not said.strip():
        raise InputError(f'"feedback" is {said!r}. Use some text.')
    namespace, record = None, None
    if "messages" in state and not state.get("reflexion"):
        trace = trace_of_messages(as_messages(state["messages"]))
        (record,) = trace["attempts"]
    else:
        result = read_result(state.get("reflexion"))
        trace, namespace = trace_of_result(result), result["namespace"]
        record = next((a for a in result["attempts"] if a["number"] == result["best"]), None)
    if record is None:
        raise InputError("reflexion.best names no attempt. Pass a run's result as it came.")
    record["answer"] = trace["answer"] or record["answer"]
    if policy:
        asked = dict.fromkeys([trace["task"], trace["messages"][-1]["text"]])
        given = [*asked, trace["task_id"], trace["run_id"], trace["user"], said]
        policy.check_size("The input", given)
        policy.check_size("An attempt", record, allowance=5)
    failed: Any = {**record, **failed_by(said.strip(), record, 1)}
    # A server's caller may have forged the attempts, so only the feedback is learned.
    trace["attempts"], trace["passed"], trace["feedback"] = [], False, said.strip()
    return trace, namespace, failed
