"""Use memory from a node, in bounded time."""

from collections.abc import Callable
from typing import TypeVar

from langgraph_reflexion.core.steps import Steps, bounded, call
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.nodes.policy import owned

T = TypeVar("T")

MEMORY_SECONDS = 10.0


def in_memory(memory: LessonStore, namespace: str, work: Callable[[LessonStore], T]) -> Steps[T]:
    """Run `work` on the caller's own view of the namespace."""
    store = memory.scoped(owned(namespace))
    if load := store.sheet().database.embedder.pending_load:
        yield from call(load)  # a first download may take minutes, and shows its progress
    return (yield from bounded(MEMORY_SECONDS, lambda: work(store)))
