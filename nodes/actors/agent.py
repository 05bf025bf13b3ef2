"""A graph or a runnable over `messages` as an actor, in this process or on a server."""

import copy
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.pregel import Pregel
from langgraph.types import Command, interrupt

from langgraph_reflexion.core.conversation import as_json, trajectory
from langgraph_reflexion.core.errors import InputError, status_of
from langgraph_reflexion.core.steps import Step, Steps, invoke
from langgraph_reflexion.models.asking import text_of
from langgraph_reflexion.models.meter import current_meter
from langgraph_reflexion.nodes.actors.protocol import (
    Brief,
    BuiltInActor,
    Draft,
    as_draft,
    check_reply,
)


class AgentActor(BuiltInActor):
    """Runs an agent from a clean state for each attempt.

    Args:
        save_each_step: Whether to checkpoint every step of the agent. Each checkpoint holds the
            whole chat again, so by default one is written only when it pauses or fails.
    """

    def __init__(self, agent: Runnable[Any, Any], *, save_each_step: bool = False) -> None:
        self.agent, self._save_on_exit = agent, False
        if isinstance(agent, Pregel):
            self._save_on_exit = not save_each_step and agent.checkpointer is not False
            if agent.checkpointer is True:  # it would carry one attempt's messages into the next
                self.agent = agent.copy({"checkpointer": None})

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        return (yield from self.answering(brief.prompt(system=False), brief))

    @property
    def can_go_on(self) -> bool:
        """Whether it is a model that calls tools in a loop, as `create_agent` makes.

        Any other graph would start over, and repeat whatever its own nodes do.
        """
        return isinstance(self.agent, Pregel) and {"model", "tools"} <= self.agent.nodes.keys()

    def answering(self, conversation: Sequence[BaseMessage], brief: Brief) -> Steps[Draft]:
        # These ids tell the prompt from what the agent adds, and are the same after a resume.
        key = f"{brief.run_id}/{len(brief.attempts) + brief.candidate}"
        prompt = [
            message.model_copy(update={"id": f"{key}/{position}"})
            for position, message in enumerate(conversation)
        ]
        own = copy.deepcopy(dict(brief.state))  # the agent may change these in place
        output = yield from self.run({**own, "messages": prompt}, key)
        if (messages := _messages_in(output)) is None:
            return as_draft(output, brief)
        given = {message.id for message in prompt}
        if not (added := [message for message in messages if message.id not in given]):
            raise InputError('The agent added nothing to "messages", so there is no answer.')
        current_meter().at_least(added)
        state = dict(output) if isinstance(output, Mapping) else {}
        state.pop("messages", None)
        structured, moves = state.get("structured_response"), trajectory(added)
        if structured or moves:  # an agent that has used its tools may have nothing more to say
            check_reply(added[-1], brief)
            draft = Draft(as_json(structured) if structured else text_of(added[-1]), moves)
        else:
            draft = as_draft(added[-1], brief)
        answered = isinstance(added[-1], AIMessage)
        return replace(draft, messages=added[:-1] if answered else added, state=state)

    def run(self, input: dict[str, Any], attempt_key: str) -> Steps[Any]:
        on_exit = self._save_on_exit and get_config()["configurable"].get(CONFIG_KEY_CHECKPOINTER)
        agent = self.agent.bind(durability="exit") if on_exit else self.agent
        return (yield from invoke(agent, input))


class RemoteActor(AgentActor):
    """Runs a `RemoteGraph` on a new remote thread for each attempt, and relays its interrupts."""

    def run(self, input: dict[str, Any], attempt_key: str) -> Steps[Any]:
        remote: Any = self.agent
        thread = str(uuid.uuid5(uuid.NAMESPACE_OID, attempt_key))
        config: RunnableConfig = {"configurable": {"thread_id": thread}}
        finished = yield from self._finished_runs(thread)
        if not finished:
            yield from invoke(remote, input, config)
        # A resumed node starts over, so skip the answers that earlier runs have already sent.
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
            if status_of(error) == 404:  # the thread does not exist yet
                return 0
            raise
        return sum(run["status"] in ("success", "interrupted") for run in runs)


def _messages_in(output: Any) -> list[BaseMessage] | None:
    """The messages in an agent's output, or `None` if the output is itself the reply."""
    if isinstance(output, str | BaseMessage):
        return None
    found = output.get("messages") if isinstance(output, Mapping) else None
    found = found or getattr(output, "messages", output)
    if isinstance(found, BaseMessage):
        return [found]
    return [_as_message(item) for item in found] if isinstance(found, list) else None


def _as_message(item: Any) -> BaseMessage:
    if isinstance(item, dict) and item.get("type") == "ai":  # the converter would drop its usage
        return AIMessage(**item)
    return convert_to_messages([item])[0]
