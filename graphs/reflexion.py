"""`create_reflexion`, which checks its arguments and builds the loop."""

from collections.abc import Callable
from typing import Any, Literal, get_args

from langchain_core.runnables import Runnable
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.graphs.wiring import wire
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.learner import as_learner, checked_reach
from langgraph_reflexion.memory.learning.context import FeedbackReach
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model, is_model, unstructured, without_tools
from langgraph_reflexion.nodes.actors.effects import in_candidates
from langgraph_reflexion.nodes.actors.environment import EnvironmentActor
from langgraph_reflexion.nodes.actors.protocol import Actor
from langgraph_reflexion.nodes.actors.wrapped import adapt, own_checkpointer, own_keys, tools_of
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, Grader, When, graders
from langgraph_reflexion.nodes.evaluators.protocol import Evaluator
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.policy import Policy
from langgraph_reflexion.nodes.settings import Limits, Review, Settings, Strategy, validated
from langgraph_reflexion.nodes.state import Opening

Graph = CompiledStateGraph[Any, Any, Any, Any]
OutputMode = Literal["last_message", "full_history"]
Reflector = Model | str | Callable[..., Any]
Results = list[dict[str, Any]]


def create_reflexion(
    actor: str | Runnable[Any, Any] | Callable[..., Any] | Actor,
    evaluators: Evaluators,
    *,
    instructions: str | None = None,
    model: Model | str | None = None,
    reflector: Reflector | None = None,
    memory: LessonStore | Learner | None = None,
    threshold: float = 0.8,
    max_attempts: int | None = None,
    limits: Limits | None = None,
    strategy: Strategy = "reflexion",
    candidates: int = 1,
    review: Review = "never",
    feedback_reach: FeedbackReach = "similar",
    hidden: Evaluator | When | None = None,
    policy: Policy | None = None,
    stream_drafts: bool = False,
    output_mode: OutputMode = "last_message",
    output_key: str = "reflexion",
    checkpointer: Checkpointer = None,
    name: str | None = None,
) -> Graph:
    """Wrap an actor in a loop of attempt, evaluate, reflect and retry.

    Args:
        actor: A model's name, a chat model, a graph or runnable over `messages`, a function from
            a list of messages to text or a message, or an `Actor`.
        evaluators: One or a list. Each is a function from an `Attempt` to a bool, a float from 0
            to 1, a `Score` or a list of scores.
        instructions: The actor's system prompt.
        model: Reflects, writes rules, rewrites an answer after a side effect, and by default
            judges. By default the actor, if a model.
        reflector: Another model for reflecting, or a function from the failed `Attempt` and its
            list of `Score`s to text.
        memory: A store, or a `Learner` with one. Without it, reflections last for the run.
        threshold: The value at which a score that does not state `passed` passes.
        max_attempts: How many attempts a run may make in all. By default 3, or `candidates`.
        limits: When to stop earlier than that, and which tools a retry may run again.
        strategy: `reflexion`, `refine` (feedback, no reflector), `resample` (a fresh attempt),
            `search` (a repair or a fresh start, by the kind of failure), or `auto`, which takes
            whichever of those has done best in memory's record.
        candidates: How many attempts are made at once. Where checks cannot tell them apart, the
            answer that most agree on wins.
        review: When the run pauses for a person: `never`, `on_failure` or `always`.
        feedback_reach: Whether a reviewer's feedback is recalled for `similar` tasks or `all`.
        hidden: An evaluator that grades only the final answer, and steers nothing.
        policy: Caps, for a graph that strangers can call.
        stream_drafts: Whether attempts' tokens show in `stream_mode="messages"`.
        output_mode: With `full_history`, the winning attempt's tool messages come back too.
        output_key: The result's key, and the key of this loop's settings in the context.
        checkpointer: As in LangGraph. Review needs one, here or in a parent graph. By default it
            is the wrapped agent's own.
        name: As in LangGraph.

    Returns:
        A compiled graph from `messages`, `task_data` and `task_id` to `messages` and the result.

    Example:
        >>> from langgraph_reflexion.models import ScriptedChatModel
        >>> model = ScriptedChatModel(["Lyon", "Lyon is not the capital.", "Paris"])
        >>> graph = create_reflexion(model, lambda attempt: attempt.answer == "Paris")
        >>> graph.invoke({"messages": "The capital of France?"})["reflexion"]["best"]
        2
    """
    if type(candidates) is not int or candidates < 1:
        raise InputError(f"candidates is {candidates!r}. Use a whole number from 1.")
    defaults = validated(
        Settings,
        {
            "threshold": threshold,
            "max_attempts": max(3, candidates) if max_attempts is None else max_attempts,
            "strategy": strategy,
            "review": review,
        },
    )
    _expect("instructions", instructions, str)
    _expect("limits", limits, Limits)
    _expect("policy", policy, Policy)
    checked_reach("feedback_reach", feedback_reach)
    if not str(output_key).isidentifier() or output_key in Opening.__annotations__:
        taken = ", ".join(Opening.__annotations__)
        raise InputError(f"output_key is {output_key!r}. Use an identifier other than {taken}.")

    if output_mode not in get_args(OutputMode):
        raise InputError(f"output_mode is {output_mode!r}. Use 'last_message' or 'full_history'.")
    tools = tools_of(actor, limits := limits or Limits())
    if tools.with_side_effects and candidates > 1:
        raise in_candidates(tools.with_side_effects)

    actor = as_model(actor, "actor") if isinstance(actor, str) else actor
    model = model or (actor.model if isinstance(actor, EnvironmentActor) else None)
    model = model or (actor if is_model(actor) else None)  # type: ignore[assignment]
    model = without_tools(unstructured(as_model(model, "model"))) if model else None
    reflecting = model if reflector is None else as_reflector(reflector)
    rule_writer = model or (reflecting if isinstance(reflecting, Runnable) else None)
    learner = None if memory is None else as_learner(memory, rule_writer, feedback_reach)
    loop = Loop(
        act=adapt(actor, save_each_step=bool(tools.with_side_effects)),
        graders=graders(evaluators, model),
        hidden=Grader.of(hidden, model) if hidden else None,
        instructions=instructions,
        reflector=reflecting,
        learner=learner,
        defaults={**defaults, "namespace": learner.memory.namespace if learner else "default"},
        limits=limits,
        policy=policy,
        stream_drafts=stream_drafts,
        output_key=output_key,
        full_history=output_mode == "full_history",
        keys=own_keys(actor, output_key),
        candidates=candidates,
        tools=tools,
        rewriter=rule_writer,
    )
    loop.settings({})  # refuses a default strategy that this loop cannot run
    if learner and not (reflecting or learner.model):
        raise InputError(
            "memory needs a model to write rules, and the actor is not one. Pass model=."
        )
    if policy and learner:  # it is served, and its first request should not wait
        learner.memory.warm_up()
    saver = own_checkpointer(actor) if checkpointer is None else checkpointer
    graph = wire(loop).compile(saver, name=name or "reflexion")
    if isinstance(actor, Pregel):  # for Studio and `get_state`, which cannot see into a function
        graph.nodes["actor" if candidates == 1 else "candidate"].subgraphs = [actor]
    # LangGraph's own pool has only a few threads more than the machine has cores.
    return graph if candidates == 1 else graph.with_config(max_concurrency=candidates + 16)


def merge_results(known: Results | None, new: Results | dict[str, Any] | None) -> Results:
    """A reducer for a parent graph that runs the loop several times at once.

    It keeps one result for each run: `reflexion: Annotated[list, merge_results]`.
    """
    added = [new] if isinstance(new, dict) else new or []
    return list({result["run_id"]: result for result in [*(known or []), *added]}.values())


def as_reflector(given: Reflector) -> Model | Callable[..., Any]:
    if callable(given) and not isinstance(given, Runnable):
        return given
    return as_model(given, "reflector")


def _expect(argument: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise InputError(f"{argument} is {value!r}. Use a {kind.__name__}.")
