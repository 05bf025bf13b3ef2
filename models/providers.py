"""Where providers differ: prompt caching, enforced schemas and earlier tool calls."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tracers.context import register_configure_hook

from langgraph_reflexion.core.prompting import STABLE_UP_TO_HERE
from langgraph_reflexion.models.embedded import is_embedded
from langgraph_reflexion.models.scripted import ScriptedChatModel
from langgraph_reflexion.models.wrappers import (
    OUTPUT_ARGUMENTS,
    DeferredModel,
    Model,
    is_model,
    map_wrapped,
    without_arguments,
)


class _Marker(BaseCallbackHandler):
    """Adds `cache_control` to a prompt's stable message, since Anthropic caches only on request.

    Anthropic refuses a fifth mark, and a short-lived one before a longer-lived one. So ours goes
    only into a request that has no other. Any later middleware may add one, or change the model,
    and only a callback sees the request as it is finally sent.
    """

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


def constrained(model: Model, schema: dict[str, Any]) -> Model:
    """The model with the JSON schema enforced, if its provider offers that.

    It replies with a message. An unfamiliar class may give a dict of `raw` and `parsed` instead.
    """
    if isinstance(model, DeferredModel):
        return model.then(lambda chosen: constrained(chosen, schema))
    if isinstance(model, RunnableBindingBase | RunnableWithFallbacks):
        # Asked directly, a wrapper would drop its arguments, its retries or the schema.
        return map_wrapped(
            without_arguments(model, OUTPUT_ARGUMENTS), lambda inner: constrained(inner, schema)
        )
    with suppress(NotImplementedError, AttributeError):
        structure: Callable[..., Model] = model.with_structured_output  # type: ignore[attr-defined]
        options: dict[str, Any] = {}
        if "strict" in inspect.signature(structure).parameters:
            options["strict"] = True  # without it OpenAI takes the schema as a hint
            schema = schema if is_embedded(model) else _without_lengths(schema)
        elif _is_anthropic(model):
            options["method"] = "json_schema"  # its default, a tool call, is not enforced
        titled = {"title": "reply", "description": "The reply.", **schema}
        chain = structure(titled, **options)
        # Drop the parser: it completes JSON that was cut off, and hides why a reply ended.
        if isinstance(chain, RunnableSequence) and is_model(chain.first):
            return chain.first
        return structure(titled, include_raw=True, **options)
    return model


def takes_made_up_calls(model: Model) -> bool:
    """True if the model is known to accept earlier tool calls that come with no reasoning.

    Other servers copy OpenAI's and Anthropic's protocols, and some refuse those in thinking mode.
    """
    if isinstance(model, RunnableBindingBase):
        return takes_made_up_calls(model.bound)
    openai = getattr(getattr(model, "root_client", None), "base_url", None)
    host = urlsplit(str(openai or getattr(model, "anthropic_api_url", ""))).hostname
    ours = is_embedded(model) or isinstance(model, ScriptedChatModel)
    return ours or host in ("api.openai.com", "api.anthropic.com")


def _is_anthropic(model: Model) -> bool:
    return any(kind.__name__ == "ChatAnthropic" for kind in type(model).__mro__)


def _without_lengths(schema: Any) -> Any:
    """Drop `maxLength` from a schema, since Azure and fine-tuned models refuse it when strict."""
    if not isinstance(schema, dict):
        return schema
    kept = (name for name in schema if name != "maxLength" or isinstance(schema[name], dict))
    return {name: _without_lengths(schema[name]) for name in kept}
