"""start: validate the input, fix the settings, and clear what an earlier run left."""

import json
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from langgraph.runtime import get_runtime

from langgraph_reflexion.core.conversation import task_id_of, task_of
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.models.meter import no_usage
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.settings import requested
from langgraph_reflexion.nodes.state import Input, Left, Progress, Run, Update

CORRECTION_FOLLOWS = "correction_follows"  # in the context, where a wrong answer will be corrected
IN_SEVERAL_ARMS = "in_several_arms"  # in the context, where `compare` runs the task again


@dataclass(frozen=True)
class SharedAttempt:
    """A graded first attempt to start from, as `compare` passes in the context.

    It is a class so that no server's caller can send one.
    """

    task_id: str
    attempt: AttemptRecord
    left: Left | None = None


def start(loop: Loop, state: Input) -> Update:
    context = get_runtime().context
    messages = state.get("messages", [])
    run: Run = {
        "id": str(uuid.uuid4()),
        "task": task_of(messages),
        "task_id": task_id_of(messages, state.get("task_id")),
        "data": _data(state.get("task_data")),
        "settings": loop.settings(requested(context, loop.output_key)),
    }
    for part in (loop.act, *(x.evaluator for x in loop.graders if x.applies(run["data"]))):
        if check_data := getattr(part, "check_data", None):
            check_data(run["data"])
    shared = context.get("shared_attempt") if isinstance(context, dict) else None
    attempts: list[AttemptRecord] = []
    left: list[Left] = []
    if isinstance(shared, SharedAttempt) and shared.task_id == run["task_id"]:
        attempts, left = [shared.attempt], [shared.left] if shared.left else []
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
    if isinstance(context, dict) and context.get(CORRECTION_FOLLOWS):
        progress["correction_follows"] = True
    if isinstance(context, dict) and context.get(IN_SEVERAL_ARMS):
        progress["in_several_arms"] = True
    if attempts and (why := loop.bars_a_retry(attempts[0])):
        progress["no_retry"] = why
    update: Update = {"run": run, "attempts": attempts, "progress": progress, loop.output_key: None}
    update["reflexion_left"] = left
    with loop.policy.enforced({**state, **update}) if loop.policy else nullcontext():
        return update


def admission(loop: Loop) -> Callable[[Input], str]:
    """The edge into a served graph.

    By the time that a node refuses an input, the thread has kept it, and would be refused for ever.
    """

    def admit(state: Input) -> str:
        if get_runtime() is not None:  # `update_state` takes this edge too, outside any run
            start(loop, state)
        return "start"

    return admit


def _data(given: object) -> dict[str, Any]:
    if not isinstance(given, dict | None):
        raise InputError(f"task_data is a {type(given).__name__}. Use a JSON object.")
    try:
        data: dict[str, Any] = json.loads(json.dumps(given or {}, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"task_data is not plain JSON: {error}.") from None
    return data
