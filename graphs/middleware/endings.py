"""Tells the middleware when an agent's graph has stopped.

No middleware hook does. Another's `after_agent` may come later and change the answer, and an
exception skips them all. So this listens to LangChain's callbacks, and adds no node to the graph.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt


class _Listener(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retry = True
    ignore_agent = ignore_retriever = ignore_custom_event = True

    def on_chain_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **details: Any
    ) -> None:
        if parent_run_id and details.get("name") in ("model", "tools"):
            _graphs[run_id] = parent_run_id

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        _graphs.pop(run_id, None)
        for watcher in _watchers.pop(run_id, {}).values():
            watcher.stopped(outputs if isinstance(outputs, Mapping) else {})

    def on_chain_error(
        self, error: BaseException, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        _graphs.pop(run_id, None)
        pause = isinstance(error, GraphInterrupt)
        for watcher in _watchers.get(parent_run_id, {}).values() if pause else ():
            watcher.paused()
        for watcher in _watchers.pop(run_id, {}).values():
            watcher.stopped({}) if pause else watcher.failed()


# By LangChain's ids of runs under way: each node's graph, and each graph's watchers by owner.
_graphs: dict[UUID | None, UUID] = {}
_watchers: dict[UUID | None, dict[str, Any]] = {}
_LISTENER = _Listener()
register_configure_hook(ContextVar("reflexion_endings", default=_LISTENER), inheritable=True)


def watchers() -> dict[str, Any] | None:
    """The watchers of the graph that is now calling a model or a tool, by owner.

    `None` where the listener is absent, as under a `CallbackManager` that the caller built.
    """
    graph = _graphs.get(getattr(get_config().get("callbacks"), "parent_run_id", None))
    return _watchers.setdefault(graph, {}) if graph else None
