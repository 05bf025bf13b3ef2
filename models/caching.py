"""Mark a prompt's stable part for Anthropic, which caches only on request.

Anthropic refuses a fifth mark, and a short-lived one before a longer-lived one. So ours goes only
into a request that has no other. Any later middleware may add one, or change the model, and only a
callback sees the request as it is finally sent.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.tracers.context import register_configure_hook

from langgraph_reflexion.core.prompting import STABLE_UP_TO_HERE


class _Marker(BaseCallbackHandler):
    """Adds `cache_control` to the stable message just before the request is sent."""

    run_inline = ignore_chain = True

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **details: Any
    ) -> None:
        settings, (prompt, *_) = details.get("invocation_params") or {}, messages
        for message in filter(_is_stable, prompt):  # made by memory, and never the caller's
            message.content = text = str(message.text)  # clears the mark of an earlier try
            others = [settings, *([x.content, x.additional_kwargs] for x in prompt)]
            if settings.get("_type") == "anthropic-chat" and not _has_mark(others):
                mark = {"type": "ephemeral"}
                message.content = [{"type": "text", "text": text, "cache_control": mark}]


_marker: ContextVar[_Marker | None] = ContextVar("reflexion_caching", default=None)
register_configure_hook(_marker, inheritable=False)


@contextmanager
def caching(prompt: Sequence[BaseMessage]) -> Iterator[None]:
    """Wrap a model call in this, to have Anthropic cache the stable part of `prompt`."""
    token = _marker.set(_Marker() if any(map(_is_stable, prompt)) else None)
    try:
        yield
    finally:
        _marker.reset(token)


def _is_stable(message: BaseMessage) -> bool:
    return STABLE_UP_TO_HERE in message.response_metadata


def _has_mark(value: object) -> bool:
    if isinstance(value, Mapping):
        return bool(value.get("cache_control")) or _has_mark(list(value.values()))
    return isinstance(value, list | tuple) and any(map(_has_mark, value))
