"""The graph: its nodes, its edges and its schemas."""

import time
from collections.abc import Callable, Generator, Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any, NotRequired

from langgraph.graph import END, START, StateGraph
from typing_extensions import TypedDict

from langgraph_reflexion.core.steps import Inline, Steps
from langgraph_reflexion.graphs import routing
from langgraph_reflexion.models.meter import metering, total
from langgraph_reflexion.nodes.actor import actor
from langgraph_reflexion.nodes.evaluator import evaluator
from langgraph_reflexion.nodes.learn import learn
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.recall import recall
from langgraph_reflexion.nodes.reflector import reflector
from langgraph_reflexion.nodes.review import review
from langgraph_reflexion.nodes.start import admission, start
from langgraph_reflexion.nodes.state import Conversation, Input, Opening, State, Update

Builder = StateGraph[Any, Any, Any, Any]


def wire(loop: Loop) -> Builder:
    graph = _builder(loop)

    graph.add_node("start", Inline("start", partial(start, loop)), input_schema=Opening)
    for node in (recall, actor, evaluator, reflector, review, learn):
        graph.add_node(node.__name__, Inline(node.__name__, partial(_run_node, node, loop)))

    def route(source: str, choose: Callable[[Loop, State], str], *targets: str) -> None:
        edge = Inline(choose.__name__, partial(choose, loop))
        graph.add_conditional_edges(source, edge, list(targets))

    attempt, ending = ("recall", "actor"), ("review", "learn")
    if loop.policy:
        graph.add_conditional_edges(START, admission(loop), ["start"])
    else:
        graph.add_edge(START, "start")
    route("start", routing.after_start, *attempt, "reflector", *ending)
    graph.add_edge("recall", "actor")
    graph.add_edge("actor", "evaluator")
    route("evaluator", routing.after_evaluator, "reflector", *attempt, *ending)
    route("reflector", routing.after_reflector, *attempt, *ending)
    route("review", routing.after_review, "reflector", *attempt, *ending)
    graph.add_edge("learn", END)
    return graph


def _builder(loop: Loop) -> Builder:
    """The schemas depend on `output_key` and on the actor's own keys, so they are made here."""
    typed_dict: Any = TypedDict
    key, own = loop.output_key, loop.keys

    def widened(name: str, base: type, keys: Iterable[str], **more: Any) -> Any:
        added = {key: NotRequired[own.types[key]] for key in keys} | more
        return typed_dict(name, {**base.__annotations__, **added}) if added else base

    return StateGraph(
        widened("State", State, own.types),
        typed_dict("Context", {key: loop.schema}, total=False),
        input_schema=widened("Input", Input, own.inputs),
        output_schema=widened("Output", Conversation, own.outputs, **{key: dict[str, Any] | None}),
    )


def _run_node(node: Callable[[Loop, State], Any], loop: Loop, state: State) -> Steps[Update]:
    """Run a node under the policy, and add what it spent to the run's progress."""
    began, before = time.monotonic(), state["progress"]
    with loop.policy.enforced(state) if loop.policy else nullcontext(), metering() as meter:
        result = node(loop, state)
        update: Update = (yield from result) if isinstance(result, Generator) else result
    spent = {
        "usage": total(before["usage"], meter.usage),
        "seconds": before["seconds"] + time.monotonic() - began,
        "warnings": [*before["warnings"], *meter.warnings],
    }
    return {**update, "progress": {**before, **spent, **update.get("progress", {})}}
