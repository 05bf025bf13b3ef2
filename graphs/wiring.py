"""The loop's graph: its nodes and edges, the choice at each conditional edge, and its schemas."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, NotRequired

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Send
from typing_extensions import TypedDict

from langgraph_reflexion.core.result import AttemptRecord, failures
from langgraph_reflexion.core.steps import Inline
from langgraph_reflexion.nodes.actor import actor
from langgraph_reflexion.nodes.candidates import branches, candidate, ends_round, gather
from langgraph_reflexion.nodes.evaluator import evaluator
from langgraph_reflexion.nodes.learn import learn
from langgraph_reflexion.nodes.loop import Loop, counting_a_raise, run_node
from langgraph_reflexion.nodes.recall import recall
from langgraph_reflexion.nodes.reflector import reflector
from langgraph_reflexion.nodes.retrying.stopping import reached, stop_reason
from langgraph_reflexion.nodes.review import review
from langgraph_reflexion.nodes.start import start
from langgraph_reflexion.nodes.state import (
    Branching,
    Conversation,
    Input,
    Opening,
    State,
    latest_failure,
    next_retry,
    sent_back,
    strategy_of,
)

Builder = StateGraph[Any, Any, Any, Any]
Next = Literal["recall", "actor", "reflector", "review", "learn"] | list[Send]


def wire(loop: Loop) -> Builder:
    """start, recall, actor, evaluator, review, learn. A failure goes back by way of reflector."""
    graph = _empty_graph(loop)

    def inline(function: Callable[[Loop, Any], Any]) -> Inline:
        return Inline(function.__name__, partial(function, loop))

    def add(*nodes: Callable[[Loop, State], Any]) -> None:
        for node in nodes:
            graph.add_node(node.__name__, Inline(node.__name__, partial(run_node, node, loop)))

    graph.add_node("start", inline(start), input_schema=Opening)
    if loop.candidates == 1:
        acts, grades = "actor", "evaluator"
        add(recall, actor, evaluator, reflector, review, learn)
        graph.add_edge("recall", "actor")
    else:
        acts, grades = "candidate", "gather"
        add(recall, reflector, review, learn)
        graph.add_node("candidate", inline(candidate))
        graph.add_node("gather", Inline("gather", partial(counting_a_raise, gather, loop)))
        graph.add_conditional_edges("recall", inline(after_recall), ["candidate"])

    if loop.policy:
        graph.add_conditional_edges(START, admission(loop), ["start"])
    else:
        graph.add_edge(START, "start")
    onward = ["recall", acts, "review", "learn"]
    graph.add_conditional_edges("start", inline(after_start), [*onward, "reflector"])
    graph.add_edge(acts, grades)
    graph.add_conditional_edges(grades, inline(after_evaluator), [*onward, "reflector"])
    graph.add_conditional_edges("reflector", inline(after_reflector), onward)
    graph.add_conditional_edges("review", inline(after_review), [*onward, "reflector"])
    return graph.add_edge("learn", END)


def admission(loop: Loop) -> Callable[[Input], str]:
    """The edge into a served graph, which validates the input.

    By the time a node refuses an input, the thread has saved it, and every later run would fail.
    """

    def admit(state: Input) -> str:  # LangGraph reads the annotation, to know which keys to pass
        if get_runtime() is not None:  # `update_state` takes this edge too, outside any run
            start(loop, state)
        return "start"

    return admit


def after_start(loop: Loop, state: State) -> Next:
    """Make the first attempt or round, unless `compare` has supplied all that is needed of it."""
    attempts = state["attempts"]
    has_room = len(attempts) < min(loop.candidates, state["run"]["settings"]["max_attempts"])
    if has_room and not any(map(ends_round, attempts)):
        return _attempt(loop, state)
    return after_evaluator(loop, state)


def after_recall(loop: Loop, state: State) -> Next:
    if loop.candidates == 1:
        return "actor"
    return [Send("candidate", branch) for branch in branches(loop, state)]


def after_evaluator(loop: Loop, state: State) -> Next:
    reason = stop_reason(state, loop.limits)
    if reason is None:
        reflects = loop.reflector is not None and next_retry(state).reflects
        if _has_steps_for_a_retry(loop, state, reflects=reflects):
            return "reflector" if reflects else _attempt(loop, state)
    ending = _ending(state)
    if ending == "learn" and reason in ("max_attempts", "no_progress", "limit"):
        return "reflector" if _needs_a_last_reflection(loop, state) else "learn"
    return ending


def after_reflector(loop: Loop, state: State) -> Next:
    return _ending(state) if stop_reason(state, loop.limits) else _attempt(loop, state)


def after_review(loop: Loop, state: State) -> Next:
    return "review" if state["progress"]["reply_problem"] else after_evaluator(loop, state)


def _attempt(loop: Loop, state: State) -> Next:
    return "recall" if _has_memory(loop, state) else after_recall(loop, state)


def _ending(state: State) -> Next:
    """Where a run goes once it stops. A reviewer sees only what the loop would return."""
    when = state["run"]["settings"]["review"]
    wanted = when == "always" or (when == "on_failure" and not latest_failure(state)["passed"])
    settled = state["progress"]["verdict"] or state["progress"]["error"] or sent_back(state)
    return "review" if wanted and not settled else "learn"


def _has_memory(loop: Loop, state: State) -> bool:
    return loop.learner is not None and not state["progress"]["memory_down"]


def _has_steps_for_a_retry(loop: Loop, state: State, *, reflects: bool) -> bool:
    """Whether LangGraph's step limit allows `actor`, `evaluator`, `learn` and any optional node."""
    reviews: bool = state["run"]["settings"]["review"] != "never"
    return state["remaining_steps"] > 3 + reflects + _has_memory(loop, state) + reviews


def _needs_a_last_reflection(loop: Loop, state: State) -> bool:
    """Whether memory can use a reflection on the last attempt: only for a new kind of failure."""
    reflects = loop.reflector is not None and strategy_of(state) in ("reflexion", "search")
    learns = _has_memory(loop, state) and not (loop.learner and loop.learner.memory.is_frozen)
    if not (reflects and learns) or state["progress"].get("correction_follows"):
        return False
    explained = {key for x in state["attempts"] if x["reflection"] for key in _mistakes(x)}
    affordable = state["remaining_steps"] > 2 and not reached(state, loop.limits)
    return affordable and not _mistakes(latest_failure(state)) <= explained


def _mistakes(attempt: AttemptRecord) -> set[tuple[str, str]]:
    return {(x["name"], key) for x in failures(attempt) for key in x["mistakes"] or [""]}


def _empty_graph(loop: Loop) -> Builder:
    """A graph whose schemas also hold the loop's `output_key` and the actor's own keys."""
    typed_dict: Any = TypedDict
    key, own = loop.output_key, loop.keys

    def widened(name: str, base: type, keys: Iterable[str], **more: Any) -> Any:
        added = {key: NotRequired[own.types[key]] for key in keys} | more
        return typed_dict(name, {**base.__annotations__, **added}) if added else base

    return StateGraph(
        widened("State", State if loop.candidates == 1 else Branching, own.types),
        typed_dict("Context", {key: loop.settings_schema}, total=False),
        input_schema=widened("Input", Input, own.inputs),
        output_schema=widened("Output", Conversation, own.outputs, **{key: dict[str, Any] | None}),
    )
