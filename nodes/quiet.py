"""Keep a node's model output out of `stream_mode="messages"`. Traces still have it."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM


@contextmanager
def quietly() -> Iterator[None]:
    config = get_config().copy()
    if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        config["callbacks"] = callbacks = callbacks.copy()
        callbacks.add_tags([TAG_NOSTREAM])
        # The tag hides tokens, but not the messages that a wrapped agent's own nodes return.
        for handler in list(callbacks.handlers):
            if getattr(handler, "subgraphs", None) is True:
                callbacks.remove_handler(handler)
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
