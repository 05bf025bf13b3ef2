"""Recognise a chat model, and adjust one for a particular call."""

import inspect
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable

from langgraph_reflexion.models.deferred import DeferredModel
from langgraph_reflexion.models.scripted import ScriptedChatModel

Model = Runnable[Any, Any]

EMBEDDED = "reflexion_embedded_model"
CONTEXT_TOKENS = 8192  # of an embedded model
_STRUCTURED = "ls_structured_output_format"
SAMPLING_TEMPERATURE = 0.8
_TOOLS = ("tools", "tool_choice", "tool_config", "parallel_tool_calls", "functions", "mcp_servers")
# Arguments that were bound for an actor's sake, and would compete with a schema.
_OUTPUT_ARGUMENTS = {
    *(*_TOOLS, "stop"),
    *("response_format", "format", "response_mime_type", "response_schema", "response_json_schema"),
}


def is_model(candidate: object) -> bool:
    """True for a chat model, also inside `bind`, `with_retry`, `with_fallbacks` or a pipe."""
    if isinstance(candidate, BaseChatModel | DeferredModel):
        return True
    if not isinstance(candidate, Runnable):
        return False
    if type(candidate).__module__.startswith("langchain.chat_models"):  # a configurable model
        return True
    inner = (vars(candidate).get(name) for name in ("bound", "runnable", "first", "default"))
    return any(is_model(part) for part in inner)


def is_structured(candidate: object) -> bool:
    """True for a model that came from `with_structured_output`."""
    head = candidate.first if isinstance(candidate, RunnableSequence) else None
    return isinstance(head, RunnableBindingBase) and _STRUCTURED in head.kwargs


def unstructured(model: Model) -> Model:
    """The chat model inside one from `with_structured_output`, for replies in plain text."""
    if not is_structured(model):
        return model
    return without_arguments(model.first, {*_OUTPUT_ARGUMENTS, _STRUCTURED})  # type: ignore[attr-defined]


def without_tools(model: Model) -> Model:
    """The model without any tools that were bound to it, which a provider may run itself."""
    return map_parts(model, lambda part: without_arguments(part, _TOOLS))


def terse(model: Model, tokens: int, stop: list[str] | None = None) -> Model:
    """Cap the embedded model's reply, since it rambles. Other models stay as they are.

    A cap would break a reasoning model.
    """
    return _update_embedded(model, lambda _: {"max_tokens": tokens, "stop": stop})


def held_to(model: Model, grammar: str) -> Model:
    """Constrain the embedded model to a GBNF grammar. Other models stay as they are."""

    def settings(part: Model) -> dict[str, Any]:
        return {"extra_body": {**(getattr(part, "extra_body", None) or {}), "grammar": grammar}}

    return _update_embedded(model, settings)


def reads_slowly(model: Model) -> bool:
    """True for the embedded model, which takes a minute to read a long conversation."""
    return model.embedded if isinstance(model, DeferredModel) else is_embedded(model)


def is_smollm2(model: Model) -> bool:
    return str(getattr(model, "model_name", "")).startswith("SmolLM2")


def sampling(model: Model) -> Model:
    """The model with no cache and enough temperature that a fresh attempt can differ."""

    def warmed(part: Model) -> Model:
        if isinstance(part, BaseChatModel):
            return part.model_copy(update={"cache": False, **_raised_temperatures(vars(part))})
        if isinstance(part, RunnableBindingBase):
            return part.model_copy(
                update={"kwargs": {**part.kwargs, **_raised_temperatures(part.kwargs)}}
            )
        return part

    return map_parts(model, warmed)


def unstreamed(model: Model) -> Model:
    """The model with streaming turned off."""

    def whole(part: Model) -> Model:
        if isinstance(part, BaseChatModel):
            return part.model_copy(update={"disable_streaming": True})
        return part

    return map_parts(model, whole)


def constrained(model: Model, schema: dict[str, Any]) -> Model:
    """The model with the JSON schema enforced, if its provider offers that.

    It replies with a message. An unfamiliar class may give a dict of `raw` and `parsed` instead.
    """
    if isinstance(model, DeferredModel):
        return model.then(lambda chosen: constrained(chosen, schema))
    if isinstance(model, RunnableBindingBase | RunnableWithFallbacks):
        # Asked directly, a wrapper would drop its arguments, its retries or the schema.
        return map_wrapped(
            without_arguments(model, _OUTPUT_ARGUMENTS), lambda inner: constrained(inner, schema)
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


def without_arguments(model: Model, names: Container[str]) -> Model:
    """Drop these arguments from a model that came from `bind`. Return any other as it is."""
    if not isinstance(model, RunnableBindingBase):
        return model
    kept = {name: value for name, value in model.kwargs.items() if name not in names}
    return model.model_copy(update={"kwargs": kept})


def _update_embedded(model: Model, settings: Callable[[Model], dict[str, Any]]) -> Model:
    def update(part: Any) -> Any:
        return part.model_copy(update=settings(part)) if is_embedded(part) else part

    return map_parts(model, update)


def map_parts(model: Model, change: Callable[[Model], Model]) -> Model:
    """A copy with `change` applied to each chat model in it, and to each wrapper."""
    if isinstance(model, DeferredModel):
        return model.then(lambda chosen: map_parts(chosen, change))
    return change(map_wrapped(model, lambda inner: map_parts(inner, change)))


def map_wrapped(wrapper: Model, change: Callable[[Any], Model]) -> Model:
    """Copy a wrapper, with `change` applied to what it wraps. Return a bare model as it is."""
    if isinstance(wrapper, RunnableBindingBase):
        return wrapper.model_copy(update={"bound": change(wrapper.bound)})
    if isinstance(wrapper, RunnableWithFallbacks):
        first, *others = map(change, wrapper.runnables)
        return wrapper.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(wrapper, RunnableSequence):
        return wrapper.model_copy(update={"first": change(wrapper.first)})
    if isinstance(wrapper, DynamicRunnable):
        return wrapper.model_copy(update={"default": change(wrapper.default)})
    return wrapper


def _raised_temperatures(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The updates that raise any temperature in `settings`. None is added, as models may refuse."""
    changes: dict[str, Any] = {
        name: {**nested, **_raised_temperatures(nested)}
        for name in ("options", "generation_config", "model_kwargs", "extra_body")
        if isinstance(nested := settings.get(name), Mapping)
    }
    if (temperature := settings.get("temperature")) is not None:
        changes["temperature"] = max(temperature, SAMPLING_TEMPERATURE)
    return changes


def is_embedded(model: Model) -> bool:
    return isinstance(model, BaseChatModel) and EMBEDDED in (model.metadata or {})


def _is_anthropic(model: Model) -> bool:
    return any(kind.__name__ == "ChatAnthropic" for kind in type(model).__mro__)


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


def _without_lengths(schema: Any) -> Any:
    """Drop `maxLength` from a schema, since Azure and fine-tuned models refuse it when strict."""
    if not isinstance(schema, dict):
        return schema
    kept = (name for name in schema if name != "maxLength" or isinstance(schema[name], dict))
    return {name: _without_lengths(schema[name]) for name in kept}
