"""Turn a model's name into a model."""

import os
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings
from langgraph_reflexion.models.wrappers import Model, is_model

TIMEOUT_SECONDS = 120
CHOICES = (
    "local, local:NAME, local:FILE.gguf, local:HUB/REPO/FILE.gguf, local:HUB/REPO:QUANTIZATION, "
    "openai:NAME or PROVIDER:NAME"
)


def load_model(name: str, **options: Any) -> BaseChatModel:
    """Return the chat model that `name` stands for, with a request timeout.

    Args:
        name: `local`, `local:NAME`, `local:FILE.gguf`, `local:HUB/REPO/FILE.gguf`,
            `local:HUB/REPO:QUANTIZATION`, `openai:NAME`, or any other `provider:name` when
            `langchain` is installed.
        **options: Passed to the model's class, such as `temperature` or `timeout`.

    Example:
        >>> load_model("openai:gpt-5-mini", api_key="...", timeout=30).request_timeout
        30.0
    """
    provider, _, model = name.partition(":")
    if provider == "local":
        from langgraph_reflexion.models.embedded.serving import local_model

        return local_model(model, **options)
    if not provider or not model:
        raise InputError(f"Unknown model {name!r}. Use {CHOICES}.")
    options = {"timeout": TIMEOUT_SECONDS, **options}
    if provider == "ollama":  # its class ignores `timeout`, and its client has none by default
        timeout = options.pop("timeout")
        options["client_kwargs"] = {"timeout": timeout, **(options.get("client_kwargs") or {})}
    if provider == "openai":
        from langchain_openai import ChatOpenAI

        if os.environ.get("OPENAI_BASE_URL"):
            # Compatible servers seldom have the Responses API, and stream no usage unless asked.
            options = {"use_responses_api": False, "stream_usage": True, **options}
        return ChatOpenAI(model=model, **{**_openai_access(name, options), **options})
    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        raise InputError(f"The model {name!r} needs LangChain: pip install langchain") from None
    try:
        loaded: BaseChatModel = init_chat_model(model, model_provider=provider, **options)
    except Exception as error:  # each provider has its own class for a missing setting
        raise InputError(f"Cannot load the model {name!r}. {describe(error)}") from error
    return loaded


def as_model(value: object, argument: str) -> Model:
    """Accept a chat model or load one by name. An error names `argument`."""
    model = load_model(value) if isinstance(value, str) else value
    if isinstance(model, Runnable) and is_model(model):
        return model
    raise InputError(f"{argument} is {value!r}. Use a chat model or a model's name.")


def load_embeddings(name: str) -> Embeddings:
    """Return the embedding model for `default` or `openai:NAME`."""
    provider, _, model = name.partition(":")
    if name == "default":
        return MultilingualEmbeddings()
    if provider != "openai" or not model:
        raise InputError(f"Unknown embeddings {name!r}. Use default or openai:NAME.")
    from langchain_openai import OpenAIEmbeddings
    from openai import DefaultHttpxClient

    access = _openai_access(name, {})
    if "base_url" in access and not os.environ.get("OPENAI_PROXY"):  # it forbids our own client
        access["http_client"] = DefaultHttpxClient(event_hooks={"response": [_correct_status]})
    # The length check would send token ids, which compatible servers refuse.
    return OpenAIEmbeddings(model=model, timeout=30, check_embedding_ctx_length=False, **access)


def _correct_status(response: Any) -> None:
    """Give status 400 to an error that came with 200, or OpenAI's client drops its message."""
    if response.status_code == 200 and b'"embedding"' not in response.read():
        response.status_code = 400


def _openai_access(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """The URL and key that the client needs. A user's own server gets a dummy key."""
    url = os.environ.get("OPENAI_BASE_URL")
    access = {"base_url": url} if url else {}
    if os.environ.get("OPENAI_API_KEY") or "api_key" in options:
        return access
    if not url and "base_url" not in options:
        raise InputError(f"{name!r} needs OPENAI_API_KEY, or OPENAI_BASE_URL for your own server.")
    return {**access, "api_key": "unused"}
