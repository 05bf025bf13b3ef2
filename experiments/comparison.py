"""`compare`: run the same tasks under each strategy, and under the nearest-examples baseline."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import Result
from langgraph_reflexion.core.trace import right_answer, trace_of_result
from langgraph_reflexion.experiments.arms import (
    ARMS,
    DEFAULT_ARMS,
    SHOWN,
    chosen_arms,
    repeats_tasks,
)
from langgraph_reflexion.experiments.batch import (
    LastTurn,
    Task,
    as_tasks,
    check_tasks,
    context_for,
    new_thread,
    play_earlier_turns,
    require_references,
    reveal_reference,
    work_through,
)
from langgraph_reflexion.experiments.figures import Comparison
from langgraph_reflexion.experiments.journal import Journal
from langgraph_reflexion.graphs import Limits
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.memory.storage.similarity import Vector
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.nodes.actors.effects import in_arms
from langgraph_reflexion.nodes.actors.wrapped import tools_of
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed
from langgraph_reflexion.nodes.evaluators.protocol import name_of
from langgraph_reflexion.nodes.start import IN_SEVERAL_ARMS, SharedAttempt
from langgraph_reflexion.nodes.state import Left


def compare(
    actor: Any,
    evaluators: Evaluators,
    tasks: Iterable[str | Mapping[str, Any]],
    *,
    recipe: Callable[..., Graph] = create_reflexion,
    arms: Sequence[str] = DEFAULT_ARMS,
    reveal: bool = False,
    allow_irreversible: bool = False,
    concurrency: int = 1,
    out: str | PathLike[str] | None = None,
    memory: LessonStore | None = None,
    settings: Mapping[str, Any] | None = None,
    on_result: Callable[[str, Result], None] | None = None,
    **options: Any,
) -> Comparison:
    """Measure whether reflection and memory beat plain retrying on these tasks.

    Args:
        actor: As the recipe takes it.
        evaluators: As the recipe takes them.
        tasks: Texts, or mappings with `task`, an optional `id`, and the rest as `task_data`.
            In place of `task`: the `messages` of a chat so far, or the user's `turns` to play.
        recipe: The factory that builds each arm's graph.
        arms: Those to run. Arms without memory share first attempts, and each is charged for them.
        reveal: Whether arms that learn are shown a task's reference after a wrong answer.
        allow_irreversible: Whether each arm may call tools that are not repeatable.
        concurrency: How many tasks run at once.
        out: A JSON Lines file that gets each result as it finishes. A second call resumes it.
        memory: Where memory arms learn, each in a new namespace. By default beside `out`.
            With the arm `frozen`, it is the memory to measure, and nothing is written to it.
        settings: JSON that describes the set-up. Resuming is refused when it has changed.
        on_result: Called with the arm and the result as each run finishes, or is found done.
        **options: As in `create_reflexion`, the same for every arm.
    """
    arms, batch = chosen_arms(arms, reveal), as_tasks(tasks)
    if reveal:
        require_references(batch)
    for name in {"strategy", "review", "output_key", "checkpointer"} & set(options):
        raise InputError(f"compare sets {name} itself. Leave it out.")
    if not allow_irreversible:
        refuse_side_effects(actor, options.get("limits"), arms)
    guarded = {IN_SEVERAL_ARMS: repeats_tasks(arms) and not allow_irreversible}
    settings = settings or _describe(actor, evaluators, recipe, options)
    settings = {**settings, "reveal": True} if reveal else settings
    stores, embeddings = {}, memory.embeddings if memory else MultilingualEmbeddings()
    settings = with_frozen(settings, arms, memory)
    if memory and "frozen" in arms:
        stores["frozen"], memory = memory.frozen(), None
    actor = as_model(actor, "actor") if isinstance(actor, str) else actor

    def build(evaluators: Evaluators, **more: Any) -> Graph:
        return recipe(actor, evaluators, **options | more)

    with ExitStack() as stack:
        journal = stack.enter_context(Journal(Path(out) if out else None, batch, settings))
        for arm in (arm for arm in arms if ARMS[arm].advice == "learns"):
            if not memory:  # it needs no holdout, since the other arms are its control
                shown = stores["frozen"].examples_shown if "frozen" in stores else SHOWN * reveal
                own: dict[str, Any] = {"embeddings": embeddings, "examples": shown, "holdout": 0}
                memory = stack.enter_context(LessonStore(f"{out}.memory" if out else None, **own))
            stores[arm] = memory.scoped(f"compare/{journal.id}/{arm}")
        graphs = {
            arm: build(evaluators, **ARMS[arm].options, memory=stores.get(arm))
            for arm in dict.fromkeys(["single", *arms])
        }
        check_tasks(graphs["single"], batch)
        nearest = Nearest(embeddings, reveal=reveal)
        shares_attempts = not all(ARMS[arm].advice for arm in arms)

        def run_arm(
            arm: str, task: Task, single: _Run | None, shared: Callable[[], LastTurn]
        ) -> _Run:
            given = nearest.prepared(task) if arm == "nearest" else task
            if ARMS[arm].advice:
                single = None
                shared = partial(play_earlier_turns, given, build, stores.get(arm), guarded)
            context = context_for(given, reveal=reveal) | guarded
            run = _run(graphs[arm], given, shared, single, context)
            if reveal and arm in stores:
                reveal_reference(stores[arm], task, run.result)
            journal.add(run.result, arm)
            return run

        def run_arms(task: Task) -> dict[str, Result]:
            runs: dict[str, _Run] = {}
            shared = cache(partial(play_earlier_turns, task, build, None, guarded))
            for arm in graphs if shares_attempts else arms:  # `graphs` begins with `single`
                done = journal.finished(task, arm)
                runs[arm] = _Run(done) if done else run_arm(arm, task, runs.get("single"), shared)
                if arm == "nearest":
                    nearest.learn(task, runs[arm].result)
                if on_result and arm in arms:
                    on_result(arm, runs[arm].result)
            return {arm: run.result for arm, run in runs.items()}

        rows = work_through(batch, run_arms, concurrency)
        lessons = {arm: store.lessons() for arm, store in stores.items()}
    results = {arm: [row[arm] for row in rows] for arm in arms}
    examples = memory.examples_shown if memory else 0
    return Comparison(results, lessons, settings, [task.accepted for task in batch], examples)


def refuse_side_effects(actor: object, limits: Limits | None, arms: Sequence[str]) -> None:
    """Refuse an agent whose tools with side effects would run in more than one arm."""
    limits = limits if isinstance(limits, Limits) else Limits()
    tools = tools_of(actor, limits).with_side_effects
    if tools and (limits.irreversible_tools or repeats_tasks(arms)):
        raise in_arms(tools)


def with_frozen(
    settings: Mapping[str, Any], arms: Sequence[str], memory: LessonStore | None
) -> Mapping[str, Any]:
    """Add a digest of the frozen memory to the settings, so that resuming notices a change."""
    if "frozen" not in arms:
        return settings
    held = memory.records().all_lessons() if memory else []
    if not (used := [(x.id, x.text) for x in held if x.reach != "nothing"]):
        where = f"The namespace {memory.namespace!r} has none." if memory else "Pass memory=."
        raise InputError(f"The arm frozen needs a memory with lessons in use. {where}")
    return {**settings, "frozen": digest(used)}


class _Run(NamedTuple):
    """A result. `left` has its first attempt's messages and state, for arms that go on from it."""

    result: Result
    left: Left | None = None


def _run(
    graph: Graph,
    task: Task,
    before: Callable[[], LastTurn],
    single: _Run | None,
    context: dict[str, Any],
) -> _Run:
    """Run one task in one arm, from the first attempt of `single` if that is given."""
    if single and single.result["stop_reason"] == "error":
        return single
    if single:
        first = single.result["attempts"][0].copy()
        first.pop("round", None)  # the round's other candidates have not run yet
        context["shared_attempt"] = SharedAttempt(task.id, first, single.left)
    try:
        earlier = before()
        *_, last_step, end = graph.stream(
            earlier.input, new_thread(), context=context, stream_mode="values"
        )
        left = next(iter(last_step["reflexion_left"]), None)
        return _Run(earlier.charged(end["reflexion"]), left)
    except Exception as error:
        return _Run(task.failed(error))


def _describe(
    actor: Any, evaluators: Evaluators, recipe: Callable[..., Graph], options: Mapping[str, Any]
) -> dict[str, Any]:
    """The default `settings`: as much of the set-up as the arguments show."""
    again = getattr(options.get("limits"), "repeatable_tools", ())
    plain = {k: v for k, v in options.items() if isinstance(v, str | int | float)}
    return {
        "model": actor if isinstance(actor, str) else getattr(actor, "model_name", name_of(actor)),
        "recipe": name_of(recipe),
        "evaluators": [name_of(evaluator) for evaluator in listed(evaluators)],
        **({"limits": repr(options["limits"])} if options.get("limits") else {}),
        **({"repeatable": again if again == "all" else sorted(again)} if again else {}),
        **plain,
    }


class Nearest:
    """The solved tasks of the arm `nearest`. It has no similarity floor, rules or budget."""

    def __init__(self, embeddings: Embeddings, *, reveal: bool) -> None:
        self._embeddings, self._reveal = embeddings, reveal
        self._solved: dict[str, tuple[Vector, str]] = {}
        self._vector = cache(self._embed)  # a task is looked up, and then kept
        self._lock = threading.Lock()

    def prepared(self, task: Task) -> Task:
        """The task with its examples before it, the most similar last."""
        vector = self._vector(task.text)
        with self._lock:
            solved = dict(self._solved)
        nearest = sorted(solved, key=lambda text: float(solved[text][0] @ vector))[-SHOWN:]
        turns = [
            {"role": role, "content": content}
            for text in nearest
            for role, content in (("user", text), ("assistant", solved[text][1]))
        ]
        chat = task.chat or [{"role": "user", "content": task.text}]
        start = next(place for place, turn in enumerate(chat) if turn["role"] != "system")
        return replace(task, chat=[*chat[:start], *turns, *chat[start:]])

    def learn(self, task: Task, result: Result) -> None:
        """Keep the task's right answer, if the run gave it or it is revealed."""
        right = task.correction(result) if self._reveal else None
        if right := right or right_answer(trace_of_result(result)):
            vector = self._vector(task.text)
            with self._lock:
                self._solved[task.text] = vector, right

    def _embed(self, text: str) -> Vector:
        vector = np.asarray(self._embeddings.embed_query(text), dtype=np.float32)
        return vector / (np.linalg.norm(vector) or np.float32(1))
