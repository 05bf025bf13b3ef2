"""start: validate the input, fix the settings, and clear what an earlier run left."""

import json
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.runtime import get_runtime

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.models.meter import no_usage
from langgraph_reflexion.nodes.parts import Parts
from langgraph_reflexion.nodes.settings import requested
from langgraph_reflexion.nodes.state import Input, Progress, Run, Update


@dataclass(frozen=True)
class SharedAttempt:
    """A graded first attempt to start from, as `compare` passes in the context.

    It is a class so that no server's caller can send one.
    """

    task_id: str
    attempt: AttemptRecord


def start(parts: Parts, state: Input) -> Update:
    context = get_runtime().context
    messages = state.get("messages", [])
    run: Run = {
        "id": str(uuid.uuid4()),
        "task": _task(messages),
        "task_id": _task_id(state.get("task_id"), messages),
        "data": _data(state.get("task_data")),
        "settings": parts.settings(requested(context, parts.output_key)),
    }
    for part in (parts.act, *(x.evaluator for x in parts.graders if x.applies(run["data"]))):
        if check_data := getattr(part, "check_data", None):
            check_data(run["data"])
    shared = context.get("shared_attempt") if isinstance(context, dict) else None
    attempts: list[AttemptRecord] = []
    if isinstance(shared, SharedAttempt) and shared.task_id == run["task_id"]:
        attempts.append(shared.attempt)
    progress: Progress = {
        "usage": attempts[0]["usage"] if attempts else no_usage(),
        "seconds": 0.0,
        "warnings": [],
        "error": None,
        "lessons": [],
        "memory_down": False,
        "feedback_on": 0,
        "feedback_after": 0,
        "verdict": None,
        "edited": None,
        "reply_problem": None,
    }
    update = {"run": run, "attempts": attempts, "progress": progress, parts.output_key: None}
    with parts.policy.enforced({**state, **update}) if parts.policy else nullcontext():
        return update


def admission(parts: Parts) -> Callable[[Input], str]:
    """The edge into a served graph.

    By the time that a node refuses an input, the thread has kept it, and would be refused for ever.
    """

    def admit(state: Input) -> str:
        if get_runtime() is not None:  # `update_state` takes this edge too, outside any run
            start(parts, state)
        return "start"

    return admit


def _task(messages: list[Any]) -> str:
    asked = [message for message in messages if isinstance(message, HumanMessage)]
    if not asked:
        raise InputError('There is no task: "messages" needs a human message.')
    content = asked[-1].content
    if not (content.strip() if isinstance(content, str) else content):
        raise InputError("There is no task: the last human message is empty.")
    return str(asked[-1].text)


def _task_id(given: object, messages: list[Any]) -> str:
    if given is None:
        conversation: list[BaseMessage] = messages
        return digest(*(message.content for message in conversation))
    if type(given) not in (str, int) or given == "":
        raise InputError(f"task_id is {given!r}. Use text or a whole number.")
    return str(given)


def _data(given: object) -> dict[str, Any]:
    if not isinstance(given, dict | None):
        raise InputError(f"task_data is a {type(given).__name__}. Use a JSON object.")
    try:
        data: dict[str, Any] = json.loads(json.dumps(given or {}, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"task_data is not plain JSON: {error}.") from None
    return data
