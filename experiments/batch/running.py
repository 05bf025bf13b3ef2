"""What `reflexion run` and `compare` do around each task, and how they run many at once."""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any, NamedTuple, TypeVar

from langchain_core.runnables import RunnableConfig

from langgraph_reflexion.core.deadline import detach
from langgraph_reflexion.core.errors import InputError, StoreError, describe
from langgraph_reflexion.core.result import Result, Usage
from langgraph_reflexion.experiments.batch.task import Task
from langgraph_reflexion.graphs.reflexion import Graph
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models.meter import no_usage, total
from langgraph_reflexion.nodes.start import CORRECTION_FOLLOWS

T = TypeVar("T")
R = TypeVar("R")


def work_through(items: Sequence[T], work: Callable[[T], R], concurrency: int) -> list[R]:
    """Return the results in order. Unlike a thread pool, it does not wait after Ctrl-C."""
    if type(concurrency) is not int or concurrency < 1:
        raise InputError(f"concurrency is {concurrency!r}. Use a whole number from 1.")
    if concurrency == 1:
        return [work(item) for item in items]
    started: list[Future[R]] = []
    running: set[Future[R]] = set()
    for item in items:
        if len(running) == concurrency:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                future.result()
        started.append(detach(partial(work, item)))
        running.add(started[-1])
    return [future.result() for future in started]


class LastTurn(NamedTuple):
    """The input for a task's last turn, and what the turns before it cost."""

    input: dict[str, Any]
    usage: Usage

    def charged(self, result: Result) -> Result:
        """Add the earlier turns' cost to the last turn's result."""
        return {**result, "usage": total(result["usage"], self.usage)}


def play_earlier_turns(
    task: Task,
    build: Callable[..., Graph],
    memory: LessonStore | None,
    context: dict[str, Any] | None = None,
) -> LastTurn:
    """Have the agent answer each turn but the last. They get advice, and teach nothing.

    `build` compiles the loop from evaluators and options.
    """
    if not task.earlier_turns:
        return LastTurn(task.input, no_usage())
    once = {"strategy": "refine", "max_attempts": 1, "output_mode": "full_history"}
    graph = build(lambda attempt: True, **once, memory=memory and memory.frozen())
    state, usage = {"messages": list(task.chat[:-1])}, no_usage()
    for turn in task.earlier_turns:
        asked = {**task.input, **state, "messages": [*state["messages"], turn]}
        state = graph.invoke(asked, new_thread(), context=context)
        usage = total(usage, state.pop("reflexion")["usage"])  # type: ignore[call-overload]
    return LastTurn({**task.input, **state, "messages": [*state["messages"], task.text]}, usage)


def new_thread() -> RunnableConfig:
    """A config with a new thread, so that an agent's own checkpointer keeps tasks apart."""
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


def require_references(tasks: Sequence[Task]) -> None:
    if not any(task.reference for task in tasks):
        raise InputError("There is nothing to reveal: no task has a reference in use.")


def context_for(task: Task, *, reveal: bool) -> dict[str, Any]:
    """The run's context. It skips the last reflection if the reference will be revealed."""
    return {CORRECTION_FOLLOWS: True} if reveal and task.reference else {}


def reveal_reference(memory: LessonStore, task: Task, result: Result) -> None:
    """After a wrong answer, give memory the reference as a correction. A failure only warns."""
    if correction := task.correction(result):
        try:
            Learner(memory).learn(result, correction=correction)
        except (StoreError, TimeoutError) as error:
            result["warnings"].append(f"The correction was not stored. {describe(error)}")
