"""Recognise a chat model, and adjust one for a particular call."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from langgraph_reflexion.models.deferred import DeferredModel

Model = Runnable[Any, Any]

EMBEDDED = "reflexion_embedded_model"
SAMPLING_TEMPERATURE = 0.8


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


def terse(model: Model, tokens: int, stop: list[str] | None = None) -> Model:
    """Cut the embedded model short, since it rambles. A cap would break a reasoning model."""
    if isinstance(model, DeferredModel):
        return model.then(lambda chosen: terse(chosen, tokens, stop))
    if isinstance(model, BaseChatModel) and EMBEDDED in (model.metadata or {}):
        return model.model_copy(update={"max_tokens": tokens, "stop": stop})
    return model


def is_default_model(model: Model) -> bool:
    return str(getattr(model, "model_name", "")).startswith("SmolLM2")


def sampling(model: Model) -> Model:
    """The model with no cache and enough temperature that a fresh attempt can differ."""
    if isinstance(model, DeferredModel):
        return model.then(sampling)
    if not isinstance(model, BaseChatModel):
        return model
    temperature = getattr(model, "temperature", None)
    warmer = {} if temperature is None else {"temperature": max(temperature, SAMPLING_TEMPERATURE)}
    return model.model_copy(update={"cache": False, **warmer})
