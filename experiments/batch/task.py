"""One task of a batch, and how it is run."""

import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import Result
from langgraph_reflexion.core.text import clip, headline
from langgraph_reflexion.graphs.reflexion import Graph
from langgraph_reflexion.models.meter import no_usage


@dataclass(frozen=True)
class Task:
    """`repeat` counts the earlier tasks with the same id, as when one is asked twice."""

    id: str
    text: str
    data: dict[str, Any]
    repeat: int = 0

    @property
    def input(self) -> dict[str, Any]:
        return {"messages": self.text, "task_data": self.data, "task_id": self.id}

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


def as_tasks(items: Iterable[str | Mapping[str, Any]]) -> list[Task]:
    """From texts, or from mappings with `task`, an optional `id`, and the rest as `task_data`."""
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"tasks is {clip(repr(items), 80)}. Use a list of tasks.")
    tasks, texts, seen = [], dict[str, str](), Counter[str]()
    for number, item in enumerate(items, 1):
        data = dict(item) if isinstance(item, Mapping) else {"task": item}
        text, given = data.pop("task", None), data.pop("id", None)
        if not isinstance(text, str) or not text.strip():
            raise InputError(f'Task {number} has {clip(repr(text), 80)} as "task". Use some text.')
        id = digest(text) if given in (None, "") else str(given)
        if texts.setdefault(id, text) != text:
            raise InputError(f"Task {number} has the id {id!r} of another task. Give each its own.")
        tasks.append(Task(id, text, data, seen[id]))
        seen[id] += 1
    if not tasks:
        raise InputError("There are no tasks.")
    return tasks


def check_tasks(graph: Graph, tasks: Iterable[Task]) -> None:
    """Run only `start` for each, so that bad input is found before anything is paid for."""
    for task in tasks:
        try:
            graph.invoke(task.input, interrupt_after=["start"])
        except InputError as error:
            raise InputError(f"The task {headline(task.text, 40)!r} ({task.id}): {error}") from None
