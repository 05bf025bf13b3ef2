"""A `RemoteGraph` as an actor: a remote thread for each attempt, and interrupts relayed."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, interrupt

from langgraph_reflexion.core.steps import Step, Steps, invoke
from langgraph_reflexion.nodes.actors.agent import AgentActor


class RemoteActor(AgentActor):
    def run(self, input: dict[str, Any], attempt_id: str) -> Steps[Any]:
        remote: Any = self.agent
        config: RunnableConfig = {"configurable": {"thread_id": attempt_id}}
        finished = yield from self._finished_runs(attempt_id)
        if not finished:
            yield from invoke(remote, input, config)
        # A resumed node starts over, and gets again the answers that it has already sent on.
        for _ in range(finished - 1):
            interrupt(None)
        while True:
            state = yield Step(lambda: remote.get_state(config), lambda: remote.aget_state(config))
            waiting = [question for task in state.tasks for question in task.interrupts]
            if not waiting:
                return state.values
            answer = interrupt(waiting[0].value)
            yield from invoke(remote, Command(resume={waiting[0].id: answer}), config)

    def _finished_runs(self, thread: str) -> Steps[int]:
        remote: Any = self.agent
        try:
            runs = yield Step(
                lambda: remote.sync_client.runs.list(thread, limit=1000),
                lambda: remote.client.runs.list(thread, limit=1000),
            )
        except Exception as error:
            if getattr(getattr(error, "response", None), "status_code", None) == 404:
                return 0
            raise
        return sum(run["status"] in ("success", "interrupted") for run in runs)
