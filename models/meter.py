"""Count the model calls, and collect the warnings, of whatever runs inside a node."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from langgraph_reflexion.core.result import Usage
from langgraph_reflexion.models.prices import price_of


class Meter(BaseCallbackHandler):
    """A callback that adds up the usage of model calls, and keeps the last reply."""

    run_inline = True
    ignore_chain = True

    def __init__(self) -> None:
        self.usage = no_usage()
        self.warnings: list[str] = []
        self.last_reply: BaseMessage | None = None
        self._lock = threading.Lock()

    def on_chat_model_start(self, *arguments: Any, **options: Any) -> None:
        self._add({"calls": 1, "input_tokens": 0, "output_tokens": 0})

    on_llm_start = on_chat_model_start

    def on_llm_end(self, response: LLMResult, **options: Any) -> None:
        # Each of a request's choices repeats the request's usage.
        replies = [
            getattr(choices[0], "message", None) for choices in response.generations if choices
        ]
        self.last_reply = replies[-1] if replies else None
        self._add({**_reported(replies), "calls": 0})

    def at_least(self, replies: Sequence[BaseMessage]) -> None:
        """Use the usage that these replies report, if they show more calls than were counted.

        No callback sees a call on a remote graph, or one from before an interrupt.
        """
        reported = _reported(replies)
        if reported["calls"] > self.usage["calls"]:
            self.usage = reported

    def _add(self, usage: Usage) -> None:
        with self._lock:
            self.usage = total(self.usage, usage)


_current: ContextVar[Meter | None] = ContextVar("reflexion_meter", default=None)
register_configure_hook(_current, inheritable=True)


@contextmanager
def metering() -> Iterator[Meter]:
    """Count every model call inside the block, whoever makes it."""
    meter = Meter()
    token = _current.set(meter)
    try:
        yield meter
    finally:
        _current.reset(token)


def current_meter() -> Meter:
    """The meter of the enclosing `metering` block. Outside any, a new one that nobody reads."""
    return _current.get() or Meter()


def warn(text: str) -> None:
    """Add a line to the run's `warnings`."""
    current_meter().warnings.append(text)


def no_usage() -> Usage:
    return {"calls": 0, "input_tokens": 0, "output_tokens": 0}


def total(*usages: Usage) -> Usage:
    found = no_usage()
    for usage in usages:
        found["calls"] += usage["calls"]
        found["input_tokens"] += usage["input_tokens"]
        found["output_tokens"] += usage["output_tokens"]
        if cached := usage.get("cached_tokens"):
            found["cached_tokens"] = found.get("cached_tokens", 0) + cached
        if priced := usage.get("priced_tokens"):
            found["priced_tokens"] = found.get("priced_tokens", 0) + priced
            found["cost"] = found.get("cost", 0) + usage.get("cost", 0)
    return found


def tokens(usage: Usage) -> int:
    return usage["input_tokens"] + usage["output_tokens"]


def _reported(replies: Sequence[object]) -> Usage:
    calls: list[Any] = []
    for reply in replies:
        if usage := getattr(reply, "usage_metadata", None):
            cached = (usage.get("input_token_details") or {}).get("cache_read")
            calls.append({**usage, "calls": 1, "cached_tokens": cached})
            if (cost := price_of(reply)) is not None:
                calls[-1] |= {"cost": cost, "priced_tokens": tokens(usage)}
    return total(*calls)


def origin(reply: object) -> BaseMessage | None:
    """The message behind a reply. For bare text, that is the last model reply that contains it."""
    if isinstance(reply, BaseMessage):
        return reply
    last = current_meter().last_reply
    return last if last and isinstance(reply, str) and reply.strip() in last.text else None
