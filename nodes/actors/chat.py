"""A chat model or a function as an actor."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.steps import Steps, call, invoke
from langgraph_reflexion.models.asking import text_of
from langgraph_reflexion.models.meter import warn
from langgraph_reflexion.models.tuning import Model, sampling
from langgraph_reflexion.nodes.actors.protocol import Brief, BuiltInActor, Draft


class ModelActor(BuiltInActor):
    def __init__(self, model: Model) -> None:
        self.model = model

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        reply = yield from invoke(model_for(brief, self.model), brief.prompt())
        if getattr(reply, "tool_calls", None) and not reply.text:
            raise InputError("The model called a tool. To run tools, pass an agent as the actor.")
        ending = getattr(reply, "response_metadata", {})
        if ending.get("finish_reason", ending.get("stop_reason")) in ("length", "max_tokens"):
            warn(f"Attempt {len(brief.attempts) + 1} was cut off at the model's token limit.")
        return as_draft(reply)


class FunctionActor(BuiltInActor):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        return as_draft((yield from call(self.function, brief.prompt())))


def model_for(brief: Brief, model: Model) -> Model:
    return sampling(model) if brief.resampling else model


def as_draft(reply: Any) -> Draft:
    """Anything else is left for the actor node to name in its error."""
    draft: Draft = Draft(text_of(reply)) if isinstance(reply, str | BaseMessage) else reply
    return draft
