"""The `start` node: validate the input, fix the settings, and clear what an earlier run left."""

import json
import uuid
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from langgraph.runtime import get_runtime

from langgraph_reflexion.core.conversation import task_id_of, task_of
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.models.meter import no_usage
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.settings import settings_in
from langgraph_reflexion.nodes.state import Input, Left, Progress, Run, Update

# Flags that a batch sets in the context. Each is copied to the run's `Progress`, which explains it.
CORRECTION_FOLLOWS = "correction_follows"
IN_SEVERAL_ARMS = "in_several_arms"


@dataclass(frozen=True)
class SharedAttempt:
    """A graded first attempt to start from, which `compare` passes in the context.

    It is a class, and not JSON, so that a server's caller cannot send one.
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
        "data": _plain_data(state.get("task_data")),
        "settings": loop.settings(settings_in(context, loop.output_key)),
    }
    for part in (loop.act, *(x.evaluator for x in loop.graders if x.applies(run["data"]))):
        if check_data := getattr(part, "check_data", None):
            check_data(run["data"])

    batch: dict[str, Any] = context if isinstance(context, dict) else {}
    shared = batch.get("shared_attempt")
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
    if batch.get(CORRECTION_FOLLOWS):
        progress["correction_follows"] = True
    if batch.get(IN_SEVERAL_ARMS):
        progress["in_several_arms"] = True
    if attempts and (why := loop.why_no_retry(attempts[0])):
        progress["no_retry"] = why
    update: Update = {"run": run, "attempts": attempts, "progress": progress, loop.output_key: None}
    update["reflexion_left"] = left
    with loop.policy.enforced({**state, **update}) if loop.policy else nullcontext():
        return update


def _plain_data(given: object) -> dict[str, Any]:
    if not isinstance(given, dict | None):
        raise InputError(f"task_data is a {type(given).__name__}. Use a JSON object.")
    try:
        data: dict[str, Any] = json.loads(json.dumps(given or {}, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"task_data is not plain JSON: {error}.") from None
    return data
