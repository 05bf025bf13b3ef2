"""One request to an agent, from its advice to its trace."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import as_json, last_request, task_of
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory import Advice, Learner
from langgraph_reflexion.memory.intake import as_trace
from langgraph_reflexion.nodes.caller import Caller
from langgraph_reflexion.nodes.evaluators.grading import Grader, grade_all
from langgraph_reflexion.nodes.evaluators.protocol import Attempt

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """`advice` is `None` if memory could not be asked."""

    id: str
    caller: Caller
    advice: Advice | None

    def learning(
        self,
        learner: Learner,
        graders: Sequence[Grader],
        messages: Sequence[BaseMessage],
        state: Mapping[str, Any],
    ) -> Steps[None]:
        trace, _ = as_trace(messages, None, "", None, self.caller.user, self.advice)
        trace["run_id"], trace["request_id"], trace["no_retry"] = self.id, self.id, True
        if (typed := state.get("structured_response")) is not None:
            trace["answer"] = trace["attempts"][0]["answer"] = as_json(typed)
        yield from _graded(trace, graders, messages[: last_request(messages) + 1], state)
        yield from learner.scoped(self.caller.namespace).learning(trace)


def _graded(
    trace: Trace, graders: Sequence[Grader], asked: Sequence[BaseMessage], state: Mapping[str, Any]
) -> Steps[None]:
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
