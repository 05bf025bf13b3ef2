"""Everything that a loop is built from. It holds no per-run data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.memory import Learner
from langgraph_reflexion.models.tuning import Model
from langgraph_reflexion.nodes.actors.effects import Tools
from langgraph_reflexion.nodes.evaluators.grading import Grader
from langgraph_reflexion.nodes.policy import Policy
from langgraph_reflexion.nodes.settings import Limits, Settings, checked


@dataclass(frozen=True)
class OwnKeys:
    """The actor's state keys beside `messages`, which the loop passes in and hands back."""

    types: Mapping[str, Any]
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    reduced: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Loop:
    act: Callable[..., Any]
    graders: Sequence[Grader]
    hidden: Grader | None
    instructions: str | None
    reflector: Model | Callable[..., Any] | None
    learner: Learner | None
    defaults: Mapping[str, Any]
    limits: Limits
    policy: Policy | None
    stream_drafts: bool
    output_key: str
    full_history: bool
    keys: OwnKeys
    candidates: int = 1
    tools: Tools
    rewriter: Model | None = None  # answers in the actor's place, after a side effect

    @property
    def schema(self) -> type[Settings]:
        return self.policy.settings if self.policy else Settings

    def bars_a_retry(self, attempt: AttemptRecord) -> str | None:
        """Why no retry can follow this attempt, in words."""
        if self.rewriter or "side_effects" not in attempt:
            return None
        return (
            f"{', '.join(attempt['side_effects'])} must not run again, and no model can rewrite "
            "the answer. Pass model=, or Limits(repeatable_tools=)"
        )

    def settings(self, requested: Mapping[str, Any]) -> dict[str, Any]:
        settings = checked(self.schema, {**self.defaults, **requested})
        if (strategy := settings["strategy"]) in ("reflexion", "auto") and self.reflector is None:
            raise InputError(
                f'The strategy "{strategy}" needs a model to reflect, and the actor is not one. '
                'Pass model= or reflector=, or use strategy="refine".'
            )
        if strategy == "auto" and self.learner is None:
            raise InputError('The strategy "auto" chooses by its record, so it needs a memory.')
        return settings
