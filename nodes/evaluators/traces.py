"""Grade a finished run, for the middleware and for logs."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import task_of
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.nodes.evaluators.grading import Grader, grade_all
from langgraph_reflexion.nodes.evaluators.protocol import Attempt

logger = logging.getLogger(__name__)


def grade_trace(
    trace: Trace,
    graders: Sequence[Grader],
    asked: Sequence[BaseMessage],
    state: Mapping[str, Any],
) -> Steps[None]:
    """Record the scores in `trace`. If an evaluator raises, warn and leave it ungraded."""
    (record,), data = trace["attempts"], state.get("task_data") or {}
    if not (graders := [grader for grader in graders if grader.applies(data)]):
        return
    parts = {"answer": record["answer"], "trajectory": record["trajectory"], "state": state}
    verdict = yield from grade_all(
        graders,
        lambda: Attempt(task=task_of(asked), messages=list(asked), data=data, **parts),  # type: ignore[arg-type]
    )
    if verdict["score"] is None:
        broken = [score["name"] for score in verdict["scores"] if score["status"] == "error"]
        logger.warning("A run goes ungraded, as an evaluator failed: %s", ", ".join(broken))
        return
    record.update(verdict)  # type: ignore[typeddict-item]
    trace["passed"] = verdict["passed"]
