"""What a run streams: its `custom` events, and which model output shows as `messages`.

Traces always keep all model output.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_stream_writer
from langgraph.constants import TAG_NOSTREAM

from langgraph_reflexion.nodes.state import State

EventType = Literal["recalled", "attempt", "scored", "reflected", "finished"]


def emit(type: EventType, state: State, attempt: int, **fields: Any) -> None:
    """Stream an event about the attempt with this number."""
    get_stream_writer()({"type": type, "run_id": state["run"]["id"], "attempt": attempt, **fields})


def quietly() -> AbstractContextManager[None]:
    """Keep what runs inside out of the stream."""

    def hide(callbacks: BaseCallbackManager) -> None:
        callbacks.add_tags([TAG_NOSTREAM])
        # The tag hides tokens, but not the messages that a wrapped agent's own nodes return.
        for handler in list(callbacks.handlers):
            if getattr(handler, "subgraphs", None) is True:
                callbacks.remove_handler(handler)

    return with_callbacks(hide)


def streaming() -> AbstractContextManager[None]:
    """Stream a wrapped agent's tokens like a model's, even with `subgraphs=False`."""

    def include_subgraphs(callbacks: BaseCallbackManager) -> None:
        for handler in list(callbacks.handlers):
            if getattr(handler, "subgraphs", None) is False:
                callbacks.remove_handler(handler)
                callbacks.add_handler(deeper := copy.copy(handler))
                deeper.subgraphs = True  # type: ignore[attr-defined]

    return with_callbacks(include_subgraphs)


@contextmanager
def with_callbacks(change: Callable[[BaseCallbackManager], None]) -> Iterator[None]:
    """Give what runs inside a changed copy of the node's callbacks, if it runs in a node."""
    config = var_child_runnable_config.get()
    if config and isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        change(callbacks := callbacks.copy())
        config = {**config, "callbacks": callbacks}
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
