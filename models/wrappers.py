"""Recognise a chat model inside LangChain's wrappers, and adjust a copy of it for one call."""

import asyncio
from collections.abc import Callable, Container, Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import (
    Runnable,
    RunnableConfig,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable

Model = Runnable[Any, Any]

_STRUCTURED = "ls_structured_output_format"
SAMPLING_TEMPERATURE = 0.8
_TOOLS = ("tools", "tool_choice", "tool_config", "parallel_tool_calls", "functions", "mcp_servers")
# Arguments that were bound for an actor's sake, and would compete with a schema.
OUTPUT_ARGUMENTS = {
    *(*_TOOLS, "stop"),
    *("response_format", "format", "response_mime_type", "response_schema", "response_json_schema"),
}


class DeferredModel(Runnable[Any, Any]):
    """Lets one compiled graph serve several models, and a server start before any download.

    Args:
        choose: Returns the model, at each call.
        embedded: True if that is known to be the embedded model, without loading it.
    """

    def __init__(self, choose: Callable[[], Any], *, embedded: bool = False) -> None:
        self._choose, self.embedded = choose, embedded

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return self._choose().invoke(input, config, **options)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        model = await asyncio.to_thread(self._choose)
        return await model.ainvoke(input, config, **options)

    def then(self, change: Callable[[Any], Any]) -> "DeferredModel":
        """A deferred model with `change` applied to the chosen model."""
        return DeferredModel(lambda: change(self._choose()), embedded=self.embedded)

    def with_structured_output(self, schema: Any, **options: Any) -> "DeferredModel":
        return self.then(lambda model: model.with_structured_output(schema, **options))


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
    return without_arguments(model.first, {*OUTPUT_ARGUMENTS, _STRUCTURED})  # type: ignore[attr-defined]


def without_tools(model: Model) -> Model:
    """The model without any tools that were bound to it, which a provider may run itself."""
    return map_parts(model, lambda part: without_arguments(part, _TOOLS))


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


def without_arguments(model: Model, names: Container[str]) -> Model:
    """Drop these arguments from a model that came from `bind`. Return any other as it is."""
    if not isinstance(model, RunnableBindingBase):
        return model
    kept = {name: value for name, value in model.kwargs.items() if name not in names}
    return model.model_copy(update={"kwargs": kept})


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
