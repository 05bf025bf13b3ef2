"""Adapt whatever was passed as the actor to one callable from a `Brief` to a `Draft`."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.pregel.remote import RemoteGraph

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.models.tuning import is_model
from langgraph_reflexion.nodes.actors.agent import AgentActor
from langgraph_reflexion.nodes.actors.chat import FunctionActor, ModelActor
from langgraph_reflexion.nodes.actors.protocol import Actor, BuiltInActor
from langgraph_reflexion.nodes.actors.remote import RemoteActor


def adapt(actor: object, *, each_step: bool = False) -> Callable[..., Any]:
    if isinstance(actor, BuiltInActor):
        return actor
    if isinstance(actor, RemoteGraph):
        return RemoteActor(actor)
    if isinstance(actor, Runnable):
        return ModelActor(actor) if is_model(actor) else AgentActor(actor, each_step=each_step)
    if not isinstance(actor, type):
        if isinstance(actor, Actor):
            return actor.act
        if callable(actor):
            return FunctionActor(actor)
    raise InputError(
        f"actor is {actor!r}. Use a model's name, a chat model, a compiled graph, a runnable, "
        "a function or an Actor."
    )
