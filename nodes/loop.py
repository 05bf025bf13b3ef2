"""What every node is given beside the state, and what runs around every node."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from langgraph.errors import GraphBubbleUp

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.trace import trace_of_a_raise
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.models.meter import metering, total
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes.actors.effects import Tools
from langgraph_reflexion.nodes.evaluators.grading import Grader
from langgraph_reflexion.nodes.policy import Policy, caller
from langgraph_reflexion.nodes.settings import Limits, Settings, validated
from langgraph_reflexion.nodes.state import State, Update


@dataclass(frozen=True)
class OwnKeys:
    """The actor's state keys beside `messages`, which the loop passes in and hands back."""

    types: Mapping[str, Any]
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    reduced: Sequence[str] = ()  # the outputs that have a reducer


@dataclass(frozen=True, kw_only=True)
class Loop:
    """The checked arguments of `create_reflexion`. It holds no per-run data."""

    act: Callable[..., Any]
    keys: OwnKeys
    tools: Tools
    instructions: str | None
    graders: Sequence[Grader]
    hidden: Grader | None
    reflector: Model | Callable[..., Any] | None
    rewriter: Model | None  # answers in the actor's place, after a side effect
    learner: Learner | None
    defaults: Mapping[str, Any]  # for a run's settings
    limits: Limits
    policy: Policy | None
    candidates: int
    stream_drafts: bool
    output_key: str
    full_history: bool

    @property
    def settings_schema(self) -> type[Settings]:
        return self.policy.settings if self.policy else Settings

    def settings(self, requested: Mapping[str, Any]) -> dict[str, Any]:
        """A run's validated settings: those requested, over the defaults."""
        settings = validated(self.settings_schema, {**self.defaults, **requested})
        if (strategy := settings["strategy"]) in ("reflexion", "auto") and self.reflector is None:
            raise InputError(
                f'The strategy "{strategy}" needs a model to reflect, and the actor is not one. '
                'Pass model= or reflector=, or use strategy="refine".'
            )
        if strategy == "auto" and self.learner is None:
            raise InputError('The strategy "auto" chooses by its record, so it needs a memory.')
        return settings

    def why_no_retry(self, attempt: AttemptRecord) -> str | None:
        """The reason, if the attempt had a side effect and no model can rewrite its answer."""
        if self.rewriter or "side_effects" not in attempt:
            return None
        return (
            f"{', '.join(attempt['side_effects'])} must not run again, and no model can rewrite "
            "the answer. Pass model=, or Limits(repeatable_tools=)"
        )


def run_node(node: Callable[[Loop, State], Any], loop: Loop, state: State) -> Steps[Update]:
    """Run a node under the policy, and add its usage, time and warnings to the run's progress.

    The node returns only those fields of `progress` that it changes.
    """
    began, before = time.monotonic(), state["progress"]
    with loop.policy.enforced(state) if loop.policy else nullcontext(), metering() as meter:
        update = yield from counting_a_raise(node, loop, state)
    spent = {
        "usage": total(before["usage"], meter.usage),
        "seconds": before["seconds"] + time.monotonic() - began,
        "warnings": [*before["warnings"], *meter.warnings],
    }
    return {**update, "progress": {**before, **spent, **update.get("progress", {})}}


def counting_a_raise(node: Callable[[Loop, Any], Any], loop: Loop, state: State) -> Steps[Update]:
    """Run a node. If it raises, the run counts as failed until it is resumed and answers."""
    try:
        result = node(loop, state)
        update: Update = (yield from result) if isinstance(result, Generator) else result
    except Exception as error:
        is_pause, run = isinstance(error, GraphBubbleUp), state["run"]
        if loop.learner and not (is_pause or state["progress"]["memory_down"]):
            with suppress(Exception):  # the run's own error matters more
                who = caller(run["settings"]["namespace"], run["settings"].get("user"))
                trace = who.signing(trace_of_a_raise(state["messages"], run["id"]))
                yield from loop.learner.scoped(who.namespace).counting(trace)
        raise
    return update
