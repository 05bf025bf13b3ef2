"""The tasks of a batch, their check before it starts, and how many are run at once."""

import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeGuard, TypeVar

from langchain_core.messages import HumanMessage, convert_to_messages, convert_to_openai_messages
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph

from langgraph_reflexion.core.conversation import as_messages, last_request, task_id_of, task_of
from langgraph_reflexion.core.errors import InputError, StoreError, describe
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import Result, Usage
from langgraph_reflexion.core.steps import Inline
from langgraph_reflexion.core.text import clip, headline
from langgraph_reflexion.core.threads import detach
from langgraph_reflexion.graphs.reflexion import Graph
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models.meter import no_usage, total
from langgraph_reflexion.nodes.evaluators.exact_match import references_in
from langgraph_reflexion.nodes.start import CORRECTION_FOLLOWS
from langgraph_reflexion.nodes.state import Opening

_REFERENCE_KEYS = ("answer", "expected", "judged_answer")

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Task:
    """One task of a batch.

    Attributes:
        repeat: How many earlier tasks have the same id, as when one is asked twice.
        chat: The whole conversation, where there is more than `text`.
        source: A digest of its record in a task file, by which a resumed batch sees a change.
        checked: Whether `check_tasks` has passed it.
    """

    id: str
    text: str
    data: dict[str, Any]
    repeat: int = 0
    chat: Sequence[Mapping[str, Any]] = ()
    source: str = ""
    checked: bool = False

    @property
    def input(self) -> dict[str, Any]:
        """The loop's input."""
        return {
            "messages": list(self.chat) or self.text,
            "task_data": self.data,
            "task_id": self.id,
        }

    @property
    def earlier_turns(self) -> list[str]:
        """What the user says before `text`. The agent answers each."""
        turns = self.data.get("turns")
        return turns[:-1] if _is_turns(turns) and turns[-1] == self.text else []

    @property
    def reference(self) -> str | None:
        """The right answer, as a person would give it."""
        given = next((self.data[key] for key in _REFERENCE_KEYS if key in self.data), None)
        given = given[0] if isinstance(given, list) and given else given
        return None if given is None else given if isinstance(given, str) else json.dumps(given)

    @property
    def accepted(self) -> list[str]:
        """Every answer that counts as right, for a person to read."""
        found = references_in(self.data, (*_REFERENCE_KEYS, "reference_outputs"))
        return list(map(_readable, found))

    def correction(self, result: Result) -> str | None:
        """The reference, if the run gave a wrong answer."""
        return None if result["passed"] or result["stop_reason"] == "error" else self.reference

    def failed(self, error: BaseException, namespace: str = "default") -> Result:
        """The result of a run that raised before it had an attempt."""
        return {
            "run_id": str(uuid.uuid4()),
            "task": self.text,
            "task_id": self.id,
            "namespace": namespace,
            "answer": None,
            "passed": False,
            "score": None,
            "best": None,
            "error": describe(error),
            "warnings": [],
            "stop_reason": "error",
            "attempts": [],
            "usage": no_usage(),
        }


def as_tasks(items: Iterable[str | Mapping[str, Any] | Task]) -> list[Task]:
    """Make tasks from texts, or from mappings with an optional `id` and any `task_data`.

    A mapping has a `task`, the `messages` of a chat so far, or the user's `turns`.
    """
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"tasks is {clip(repr(items), 80)}. Use a list of tasks.")
    tasks, texts, seen = [], dict[str, str](), Counter[str]()
    for number, item in enumerate(items, 1):
        if isinstance(item, Task):
            tasks.append(item)
            continue
        data = dict(item) if isinstance(item, Mapping) else {"task": item}
        text, given, chat = data.pop("task", None), data.pop("id", None), []
        if isinstance(text, list) or (text is None and "messages" in data):
            messages = as_messages(text or data.pop("messages", []))
            text, chat = task_of(messages), convert_to_openai_messages(messages)
            chat, given = chat[: last_request(messages) + 1], given or task_id_of(messages)
        elif text is None and _is_turns(turns := data.get("turns")):
            text, given = turns[-1], given or digest(turns)
        if not isinstance(text, str) or not text.strip():
            raise InputError(f'Task {number} has {clip(repr(text), 80)} as "task". Use some text.')
        id = digest(text) if given in (None, "") else str(given)
        if texts.setdefault(id, text) != text:
            raise InputError(f"Task {number} has the id {id!r} of another task. Give each its own.")
        tasks.append(Task(id, text, data, seen[id], chat))
        seen[id] += 1
    if not tasks:
        raise InputError("There are no tasks.")
    return tasks


def _readable(value: object) -> str:
    if isinstance(value, dict | list):
        with suppress(TypeError, ValueError):
            return json.dumps(value, ensure_ascii=False)
    return str(value)


def _is_turns(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and bool(value) and all(isinstance(x, str) for x in value)


def check_tasks(graph: Graph, tasks: Sequence[Task]) -> list[Task]:
    """Run only `start` for each, so that bad input is found before anything is paid for."""
    node = graph.builder.nodes.get("start")
    if node is None or not isinstance(start := node.runnable, Inline):
        return list(tasks)  # a user's recipe that wraps the loop in a graph of its own

    def check_all(state: Opening) -> None:
        for task in (task for task in tasks if not task.checked):
            messages = convert_to_messages(map(dict, task.chat)) or [HumanMessage(task.text)]
            try:
                start.invoke({**task.input, "messages": messages})
            except InputError as error:
                name = f"{headline(task.text, 40)!r} ({task.id})"
                raise InputError(f"The task {name}: {error}") from None

    # `start` needs a run around it. One run serves them all, since each costs milliseconds.
    around: Any = StateGraph(Opening).add_node(check_all).add_edge(START, "check_all")
    around.compile().invoke({"messages": []})
    return [replace(task, checked=True) for task in tasks]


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
