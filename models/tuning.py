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
_RIVALS = {
    *(*_TOOLS, "stop"),
    *("response_format", "format", "response_mime_type", "response_schema", "response_json_schema"),
}


def is_model(candidate: object) -> bool:
    """A chat model, also behind `bind`, `with_retry`, `with_fallbacks` or at a pipe's head."""
    if isinstance(candidate, BaseChatModel | DeferredModel):
        return True
    if not isinstance(candidate, Runnable):
        return False
    if type(candidate).__module__.startswith("langchain.chat_models"):  # a configurable model
        return True
    inner = (vars(candidate).get(name) for name in ("bound", "runnable", "first", "default"))
    return any(is_model(part) for part in inner)


def is_structured(candidate: object) -> bool:
    """Whether it came from `with_structured_output`."""
    head = candidate.first if isinstance(candidate, RunnableSequence) else None
    return isinstance(head, RunnableBindingBase) and _STRUCTURED in head.kwargs


def unstructured(model: Model) -> Model:
    """The chat model inside one from `with_structured_output`, for replies in plain text."""
    if not is_structured(model):
        return model
    return _unbound(model.first, {*_RIVALS, _STRUCTURED})  # type: ignore[attr-defined]


def without_tools(model: Model) -> Model:
    """The model without any tools that were bound to it, which a provider may run itself."""
    return _rebuilt(model, lambda part: _unbound(part, _TOOLS))


def terse(model: Model, tokens: int, stop: list[str] | None = None) -> Model:
    """Cut the embedded model short, since it rambles. A cap would break a reasoning model."""
    return _if_embedded(model, max_tokens=tokens, stop=stop)


def held_to(model: Model, grammar: str) -> Model:
    """Hold the embedded model to a grammar in llama.cpp's GBNF. Other models take none."""

    def held(part: Model) -> Model:
        body = getattr(part, "extra_body", None) or {}
        return _if_embedded(part, extra_body={**body, "grammar": grammar})

    return _rebuilt(model, lambda part: held(part) if is_embedded(part) else part)


def reads_slowly(model: Model) -> bool:
    """Whether it is the embedded model, which takes a minute for a long conversation."""
    return model.embedded if isinstance(model, DeferredModel) else is_embedded(model)


def is_smollm2(model: Model) -> bool:
    return str(getattr(model, "model_name", "")).startswith("SmolLM2")


def sampling(model: Model) -> Model:
    """The model with no cache and enough temperature that a fresh attempt can differ."""

    def warmed(part: Model) -> Model:
        if isinstance(part, BaseChatModel):
            return part.model_copy(update={"cache": False, **_warmer(vars(part))})
        if isinstance(part, RunnableBindingBase):
            return part.model_copy(update={"kwargs": {**part.kwargs, **_warmer(part.kwargs)}})
        return part

    return _rebuilt(model, warmed)


def unstreamed(model: Model) -> Model:
    def whole(part: Model) -> Model:
        if isinstance(part, BaseChatModel):
            return part.model_copy(update={"disable_streaming": True})
        return part

    return _rebuilt(model, whole)


def constrained(model: Model, schema: dict[str, Any]) -> Model:
    """The model, held to the schema if its provider offers that.

    It replies with a message, except for a class that is unknown here, which may give a dict.
    """
    if isinstance(model, DeferredModel):
        return model.then(lambda chosen: constrained(chosen, schema))
    if isinstance(model, RunnableBindingBase | RunnableWithFallbacks):
        # Asked directly, a wrapper would drop its arguments, its retries or the schema.
        return _around(_unbound(model, _RIVALS), lambda inner: constrained(inner, schema))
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
        # Without its parser, which completes JSON that was cut off, and hides why a reply ended.
        if isinstance(chain, RunnableSequence) and is_model(chain.first):
            return chain.first
        return structure(titled, include_raw=True, **options)
    return model


def _unbound(model: Model, names: Container[str]) -> Model:
    """A binding without these arguments. Anything else stays as it is."""
    if not isinstance(model, RunnableBindingBase):
        return model
    kept = {name: value for name, value in model.kwargs.items() if name not in names}
    return model.model_copy(update={"kwargs": kept})


def _if_embedded(model: Model, **settings: Any) -> Model:
    return _rebuilt(
        model,
        lambda part: part.model_copy(update=settings) if is_embedded(part) else part,  # type: ignore[attr-defined]
    )


def _rebuilt(model: Model, change: Callable[[Model], Model]) -> Model:
    """A copy with `change` applied to each chat model in it, and to each wrapper."""
    if isinstance(model, DeferredModel):
        return model.then(lambda chosen: _rebuilt(chosen, change))
    return change(_around(model, lambda inner: _rebuilt(inner, change)))


def _around(wrapper: Model, change: Callable[[Any], Model]) -> Model:
    """The same wrapper around changed models. What wraps nothing stays as it is."""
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


def _warmer(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What raises a temperature that is set. Some models refuse one, so none is added."""
    changes: dict[str, Any] = {
        name: {**nested, **_warmer(nested)}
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
    """Whether it is known to accept earlier tool calls that come with no reasoning.

    Other servers copy OpenAI's and Anthropic's protocols, and some refuse those in thinking mode.
    """
    if isinstance(model, RunnableBindingBase):
        return takes_made_up_calls(model.bound)
    openai = getattr(getattr(model, "root_client", None), "base_url", None)
    host = urlsplit(str(openai or getattr(model, "anthropic_api_url", ""))).hostname
    ours = is_embedded(model) or isinstance(model, ScriptedChatModel)
    return ours or host in ("api.openai.com", "api.anthropic.com")


def _without_lengths(schema: Any) -> Any:
    """`maxLength` is for the embedded model. Azure and fine-tuned models refuse it when strict."""
    if not isinstance(schema, dict):
        return schema
    kept = (name for name in schema if name != "maxLength" or isinstance(schema[name], dict))
    return {name: _without_lengths(schema[name]) for name in kept}
