"""`create_feedback`: learn from what someone says about a result, however much later."""

from dataclasses import asdict
from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.errors import GraphBubbleUp
from langgraph.graph import START, StateGraph
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.core.result import AttemptRecord, Result, failed_by
from langgraph_reflexion.core.steps import Inline, Steps
from langgraph_reflexion.graphs.reflexion import Graph, Reflector, as_reflector, check_reach
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.nodes import prompts
from langgraph_reflexion.nodes.evaluators.protocol import Attempt
from langgraph_reflexion.nodes.lessons import keep_feedback
from langgraph_reflexion.nodes.parts import FeedbackReach
from langgraph_reflexion.nodes.policy import Policy
from langgraph_reflexion.nodes.reflector import reflect
from langgraph_reflexion.nodes.remembering import in_memory
from langgraph_reflexion.nodes.state import Update

_RESULT = TypeAdapter(Result)


class FeedbackInput(TypedDict):
    reflexion: dict[str, Any]
    feedback: str


class FeedbackOutput(TypedDict):
    lesson: dict[str, Any]
    warnings: list[str]


class FeedbackState(FeedbackInput, FeedbackOutput):
    pass


def create_feedback(
    reflector: Reflector,
    memory: LessonStore,
    *,
    reach: FeedbackReach = "similar",
    policy: Policy | None = None,
) -> Graph:
    """Build a graph from `{"reflexion": result, "feedback": text}` to the stored `lesson`.

    The lesson goes into the result's namespace. The same feedback sent twice makes one lesson.

    Args:
        reflector: A model, its name, or a function as in `create_reflexion`.
        reach: `similar` reflects on the feedback, for similar tasks. `all` keeps it word for word
            as a house rule.
        policy: Caps the input's size, for a graph that strangers can call.
    """
    if not isinstance(memory, LessonStore):
        raise InputError(f"memory is {memory!r}. Use a LessonStore.")
    check_reach("reach", reach)
    reflects = as_reflector(reflector)

    def learn(state: FeedbackState) -> Steps[Update]:
        result, record, said = _read(state, policy)
        text, warnings = said, []
        if reach == "similar":
            task, answer = result["task"], record["answer"]
            attempt = Attempt(task=task, messages=[HumanMessage(task)], answer=answer)
            reflection = None
            try:
                reflection = yield from reflect(reflects, attempt, record)
            except GraphBubbleUp:
                raise
            except Exception as error:
                warnings.append(
                    f"The reflector failed, so only the feedback is kept. {describe(error)}"
                )
            text = prompts.with_feedback(reflection, said)
        origin: Update = {
            "run_id": result["run_id"],
            "task": result["task"],
            "task_id": result["task_id"],
        }
        keep = partial(keep_feedback, text=text, feedback=said, reach=reach, **origin)
        lesson = yield from in_memory(memory, result["namespace"], keep)
        return {"lesson": asdict(lesson), "warnings": warnings}

    graph = StateGraph(FeedbackState, input_schema=FeedbackInput, output_schema=FeedbackOutput)
    graph.add_node("learn", Inline("learn", learn)).add_edge(START, "learn")
    return graph.compile(name="feedback")


def _read(state: FeedbackState, policy: Policy | None) -> tuple[Result, AttemptRecord, str]:
    """The result, the attempt that the feedback fails, and the feedback."""
    said = state.get("feedback")
    if not isinstance(said, str) or not said.strip():
        raise InputError(f'"feedback" is {said!r}. Use some text.')
    try:
        result = _RESULT.validate_python(state.get("reflexion"))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, ("reflexion", *first["loc"])))
        raise InputError(f"{where}: {first['msg']}. Pass a run's result as it came.") from None
    record = next((a for a in result["attempts"] if a["number"] == result["best"]), None)
    if record is None:
        raise InputError("reflexion.best names no attempt. Pass a run's result as it came.")
    record["answer"] = result["answer"] or record["answer"]
    if policy:
        policy.check_size("The input", [result["task"], result["task_id"], result["run_id"], said])
        policy.check_size("An attempt", record, allowance=5)
    failed: Any = {**record, **failed_by(said.strip(), record, 1)}
    return result, failed, said.strip()
