"""Play a task of several turns: the agent answers each, and only its last answer is graded."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from langgraph_reflexion.core.result import Result, Usage
from langgraph_reflexion.experiments.batch.task import Task
from langgraph_reflexion.graphs.reflexion import Graph
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models.meter import no_usage, total


@dataclass(frozen=True)
class LeadIn:
    """The input for a task's last turn, and what the turns before it cost."""

    input: dict[str, Any]
    usage: Usage

    def charged(self, result: Result) -> Result:
        return {**result, "usage": total(result["usage"], self.usage)}


def lead_in(
    task: Task,
    build: Callable[..., Graph],
    memory: LessonStore | None,
    context: dict[str, Any] | None = None,
) -> LeadIn:
    """`build` takes evaluators and options. Earlier turns get advice, and teach nothing."""
    if not task.earlier_turns:
        return LeadIn(task.input, no_usage())
    once = {"strategy": "refine", "max_attempts": 1, "output_mode": "full_history"}
    graph = build(lambda attempt: True, **once, memory=memory and memory.frozen())
    state, usage = {"messages": list(task.chat[:-1])}, no_usage()
    for turn in task.earlier_turns:
        asked = {**task.input, **state, "messages": [*state["messages"], turn]}
        state = graph.invoke(asked, new_thread(), context=context)
        usage = total(usage, state.pop("reflexion")["usage"])  # type: ignore[call-overload]
    return LeadIn({**task.input, **state, "messages": [*state["messages"], task.text]}, usage)


def new_thread() -> RunnableConfig:
    """An agent that has its own checkpointer needs one, and no task may see another's."""
    return {"configurable": {"thread_id": str(uuid.uuid4())}}
