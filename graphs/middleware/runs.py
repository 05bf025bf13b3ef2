"""One request to an agent, from its advice to its trace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import as_json
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.memory import Advice, Learner
from langgraph_reflexion.memory.intake import as_trace
from langgraph_reflexion.nodes.caller import Caller
from langgraph_reflexion.nodes.evaluators.grading import Grader
from langgraph_reflexion.nodes.evaluators.traces import grade_trace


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
        yield from grade_trace(trace, graders, messages, state)
        yield from learner.scoped(self.caller.namespace).learning(trace)
