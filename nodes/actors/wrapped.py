"""Inspect the `actor` argument: how to call it, and its state keys, checkpointer and tools."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Any

from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.channels import BinaryOperatorAggregate, EphemeralValue, UntrackedValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel.remote import RemoteGraph

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import TYPED
from langgraph_reflexion.models.wrappers import is_model, is_structured
from langgraph_reflexion.nodes.actors.agent import AgentActor, RemoteActor
from langgraph_reflexion.nodes.actors.effects import Tools
from langgraph_reflexion.nodes.actors.environment import EnvironmentActor
from langgraph_reflexion.nodes.actors.protocol import Actor, BuiltInActor, FunctionActor, ModelActor
from langgraph_reflexion.nodes.loop import OwnKeys
from langgraph_reflexion.nodes.settings import Limits
from langgraph_reflexion.nodes.state import Opening


def adapt(actor: object, *, save_each_step: bool) -> Callable[..., Any]:
    """Any kind of actor as a callable from a `Brief` to a `Draft`."""
    if isinstance(actor, BuiltInActor):
        return actor
    if isinstance(actor, RemoteGraph):
        return RemoteActor(actor)
    if isinstance(actor, Runnable):
        if is_model(actor):
            return ModelActor(actor)
        return AgentActor(actor, save_each_step=save_each_step)
    if not isinstance(actor, type):
        if isinstance(actor, Actor):
            return actor.act
        if callable(actor):
            return FunctionActor(actor)
    raise InputError(
        f"actor is {actor!r}. Use a model's name, a chat model, a compiled graph, a runnable, "
        "a function or an Actor."
    )


def own_keys(actor: object, output_key: str) -> OwnKeys:
    """The actor's state keys, with their reducers, so that input adds up as in the agent."""
    if not isinstance(actor, CompiledStateGraph):
        typed = [TYPED] * is_structured(actor)
        return OwnKeys(dict.fromkeys(typed, Any), outputs=typed)
    builder, ours = actor.builder, {*Opening.__annotations__, output_key}

    def keys(schema: type) -> list[str]:
        kept = (name for name in builder.schemas[schema] if name in builder.channels)
        transient = (EphemeralValue, UntrackedValue)
        return [x for x in kept if x not in ours and not isinstance(builder.channels[x], transient)]

    inputs, outputs = keys(builder.input_schema), keys(builder.output_schema)
    reduced = {x: c for x, c in builder.channels.items() if isinstance(c, BinaryOperatorAggregate)}
    types: dict[str, Any] = {
        name: Annotated[reduced[name].typ, reduced[name].operator] if name in reduced else Any
        for name in (*inputs, *outputs)
    }
    return OwnKeys(types, inputs, outputs, [name for name in outputs if name in reduced])


def own_checkpointer(actor: object) -> BaseCheckpointSaver[Any] | None:
    """The agent's checkpointer, which the loop must adopt: LangGraph ignores a subgraph's own."""
    saver = getattr(actor, "checkpointer", None)
    return saver if isinstance(saver, BaseCheckpointSaver) else None


def tools_of(actor: object, limits: Limits) -> Tools:
    """What is known of the actor's tools. Raises `InputError` if `limits` misspells one."""
    known = {name: tool.metadata or {} for name, tool in _tools_in(actor)}
    declared = () if limits.repeatable_tools == "all" else limits.repeatable_tools
    if isinstance(actor, EnvironmentActor):  # each attempt has a fresh environment
        return Tools(replace(limits, repeatable_tools="all"), known)
    undeclared = [name for name in known if name not in declared]
    # A provider's tools and a sub-agent's are not known, so only a near miss counts as a typo.
    near_misses = [name for name in declared if get_close_matches(name, undeclared, cutoff=0.8)]
    for field, names in (("irreversible", limits.irreversible_tools), ("repeatable", near_misses)):
        for name in (name for name in names if known and name not in known):
            raise InputError(
                f"{field}_tools names {name!r}, and the agent's tools are {', '.join(known)}."
            )
    return Tools(limits, known, remote=isinstance(actor, RemoteGraph))


def _tools_in(actor: object) -> Iterator[tuple[str, BaseTool]]:
    """The tools in the `ToolNode`s of a graph and its subgraphs. No others can be listed."""
    if isinstance(actor, RunnableBinding):
        yield from _tools_in(actor.bound)
    elif isinstance(actor, ToolNode):
        yield from actor.tools_by_name.items()
    elif isinstance(actor, CompiledStateGraph):
        for node in actor.builder.nodes.values():
            yield from _tools_in(node.runnable)
