"""`compare`: run the same tasks under each strategy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.result import Result
from langgraph_reflexion.experiments.batch.corrections import correct, require_references
from langgraph_reflexion.experiments.batch.journal import Journal
from langgraph_reflexion.experiments.batch.task import Task, as_tasks, check_tasks
from langgraph_reflexion.experiments.batch.workers import work_through
from langgraph_reflexion.experiments.comparison.figures import Comparison
from langgraph_reflexion.experiments.comparison.nearest import SHOWN, Nearest
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed
from langgraph_reflexion.nodes.evaluators.judge import name_of
from langgraph_reflexion.nodes.start import SharedAttempt

ARMS = ("single", "resample", "refine", "reflexion", "refine+memory", "reflexion+memory")
NEAREST = "nearest"  # it runs only when it is named, or with `reveal`
_IN_ORDER = (*ARMS[:4], NEAREST, *ARMS[4:], "auto+memory")


def compare(
    actor: Any,
    evaluators: Evaluators,
    tasks: Iterable[str | Mapping[str, Any]],
    *,
    recipe: Callable[..., Graph] = create_reflexion,
    arms: Sequence[str] = ARMS,
    reveal: bool = False,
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
        recipe: The factory that builds each arm's graph.
        arms: Those to run. Arms without memory share first attempts, and each is charged for them.
        reveal: Whether arms that learn are shown a task's reference after a wrong answer.
        concurrency: How many tasks run at once.
        out: A JSON Lines file that gets each result as it finishes. A second call resumes it.
        memory: Where memory arms learn, each in a new namespace. By default beside `out`.
        settings: JSON that describes the set-up. Resuming is refused when it has changed.
        on_result: Called with the arm and the result as each run finishes, or is found done.
        **options: As in `create_reflexion`, the same for every arm.
    """
    arms, batch = chosen_arms(arms, reveal), as_tasks(tasks)
    if reveal:
        require_references(batch)
    for name in {"strategy", "review", "output_key", "checkpointer"} & set(options):
        raise InputError(f"compare sets {name} itself. Leave it out.")
    settings = settings or _describe(actor, evaluators, recipe, options)
    settings = {**settings, "reveal": True} if reveal else settings
    actor = as_model(actor, "actor") if isinstance(actor, str) else actor

    with ExitStack() as stack:
        journal = stack.enter_context(Journal(Path(out) if out else None, batch, settings))
        stores = {}
        for arm in (arm for arm in arms if arm.endswith("+memory")):
            location = f"{out}.memory" if out else None
            if not memory:  # it needs no holdout, since the other arms are its control
                memory = LessonStore(location, examples=SHOWN * reveal, holdout=0)
                stack.enter_context(memory)
            stores[arm] = memory.scoped(f"compare/{journal.id}/{arm}")
        graphs = {
            arm: recipe(actor, evaluators, **options | _options(arm), memory=stores.get(arm))
            for arm in dict.fromkeys(["single", *arms])
        }
        check_tasks(graphs["single"], batch)
        embeddings = memory.embeddings if memory else MultilingualEmbeddings()
        nearest, learners = Nearest(embeddings, reveal=reveal), {*stores, NEAREST}

        def run_arm(arm: str, task: Task, single: Result | None) -> Result:
            given = nearest.prepared(task) if arm == NEAREST else task
            result = _run(graphs[arm], given, None if arm in learners else single)
            if reveal and arm in stores:
                correct(stores[arm], task, result)
            journal.add(result, arm)
            return result

        def run_arms(task: Task) -> dict[str, Result]:
            results: dict[str, Result] = {}
            for arm in arms if set(arms) <= learners else graphs:
                result = journal.finished(task, arm) or run_arm(arm, task, results.get("single"))
                results[arm] = result
                if arm == NEAREST:
                    nearest.learn(task, result)
                if on_result and arm in arms:
                    on_result(arm, result)
            return results

        rows = work_through(batch, run_arms, concurrency)
        lessons = {arm: store.lessons() for arm, store in stores.items()}
    return Comparison({arm: [row[arm] for row in rows] for arm in arms}, lessons, settings)


def chosen_arms(arms: Sequence[str], reveal: bool = False) -> list[str]:
    if arms is ARMS and reveal:
        return list(_IN_ORDER)
    names = [name.strip() for name in (arms.split(",") if isinstance(arms, str) else arms)]
    if not names or not set(names) <= set(_IN_ORDER):
        raise InputError(f"arms is {arms!r}. Choose from {', '.join(_IN_ORDER)}.")
    return [arm for arm in _IN_ORDER if arm in names]


def _options(arm: str) -> dict[str, Any]:
    if arm == "single":
        return {"strategy": "refine", "max_attempts": 1}
    return {"strategy": "refine" if arm == NEAREST else arm.removesuffix("+memory")}


def _run(graph: Graph, task: Task, single: Result | None) -> Result:
    if single and single["stop_reason"] == "error":
        return single
    context = {"shared_attempt": SharedAttempt(task.id, single["attempts"][0])} if single else None
    try:
        result: Result = graph.invoke(task.input, context=context)["reflexion"]
    except Exception as error:
        return task.failed(error)
    return result


def _describe(
    actor: Any, evaluators: Evaluators, recipe: Callable[..., Graph], options: Mapping[str, Any]
) -> dict[str, Any]:
    """As much of the set-up as can be told from outside."""
    plain = {k: v for k, v in options.items() if isinstance(v, str | int | float)}
    return {
        "model": actor if isinstance(actor, str) else getattr(actor, "model_name", name_of(actor)),
        "recipe": name_of(recipe),
        "evaluators": [name_of(evaluator) for evaluator in listed(evaluators)],
        **({"limits": repr(options["limits"])} if options.get("limits") else {}),
        **plain,
    }
