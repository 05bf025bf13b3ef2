"""What the embedded model needs: short replies, grammars, and our own chat templates.

It is small and reads slowly, so callers adjust it with these functions, which leave any other model
as it is. The modules beside this one find its files, convert them and serve them.
"""

from collections.abc import Callable, Sequence
from importlib.resources import files
from math import exp, log
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.steps import Steps, invoke
from langgraph_reflexion.models.wrappers import DeferredModel, Model, map_parts, unstreamed

EMBEDDED = "reflexion_embedded_model"  # the key in its metadata
CONTEXT_TOKENS = 8192
VOCABULARY = "vocabulary.gguf"  # the tokenizer's file in an OpenVINO model's folder


def chat_template(name: str) -> str:
    """Read one of our templates, for a model whose published one cannot carry tool calls."""
    return (files(__name__) / "templates" / name).read_text(encoding="utf-8")


def is_embedded(model: Model) -> bool:
    """True for a model from `load_model("local...")`, or a deferred one that is known to be."""
    if isinstance(model, DeferredModel):
        return model.embedded
    return isinstance(model, BaseChatModel) and EMBEDDED in (model.metadata or {})


def is_smollm2(model: Model) -> bool:
    return str(getattr(model, "model_name", "")).startswith("SmolLM2")


def terse(model: Model, tokens: int, stop: list[str] | None = None) -> Model:
    """Cap the embedded model's reply, since it rambles. A cap would break a reasoning model."""
    return _update_embedded(model, lambda _: {"max_tokens": tokens, "stop": stop})


def held_to(model: Model, grammar: str) -> Model:
    """Constrain the embedded model to a GBNF grammar."""

    def settings(part: Model) -> dict[str, Any]:
        return {"extra_body": {**(getattr(part, "extra_body", None) or {}), "grammar": grammar}}

    return _update_embedded(model, settings)


def log_odds_of_yes(model: Model, prompt: Sequence[BaseMessage]) -> Steps[float]:
    """The log odds that the embedded model's first token is "yes" rather than "no"."""
    asked = unstreamed(terse(model, 1)).bind(logprobs=True, top_logprobs=12)
    reply = yield from invoke(asked, list(prompt))
    chances = {"yes": 1e-9, "no": 1e-9}
    for option in reply.response_metadata["logprobs"]["content"][0]["top_logprobs"]:
        if (word := option["token"].strip().lower()) in chances:
            chances[word] += exp(option["logprob"])
    return log(chances["yes"] / chances["no"])


def _update_embedded(model: Model, settings: Callable[[Model], dict[str, Any]]) -> Model:
    def update(part: Any) -> Any:
        return part.model_copy(update=settings(part)) if is_embedded(part) else part

    return map_parts(model, update)
