"""Clean text on its way into the store: remove secrets, and apply a caller's `redact`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar, cast

from langgraph_reflexion.core.conversation import ToolCall
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory.lesson import Stored
from langgraph_reflexion.memory.privacy.secrets import SECRET, secrets_in

T = TypeVar("T")
Redact = Callable[[str], str]

_NOT_TEXT = {
    *("id", "run_id", "task_id", "request_id", "content_id", "from_run", "withheld", "holdout"),
    *("user", "by", "namespace", "created_at", "check", "name", "role", "kind", "status", "author"),
    *("strategy", "trust", "details", "earlier_draws", "audience", "tool", "digest"),
    *("repeated_at", "point", "overrides", "expires", "stale", "answers", "compatible"),
}


def checked_redact(redact: Redact | None) -> Redact | None:
    """Wrap `redact` to give clear errors. Its own might quote the text, so they are hidden."""
    if redact is None:
        return None
    if not callable(redact):
        raise InputError(f"redact is {redact!r}. Use a function from text to text.")

    def checking(text: str) -> str:
        try:
            clean = redact(text) if text else text
        except Exception as error:
            raise InputError(f"redact raised {type(error).__name__}. Nothing was stored.") from None
        if not isinstance(clean, str):
            raise InputError(f"redact returned a {type(clean).__name__}. Return text.")
        return clean

    return checking


def redacted(value: T, redact: Redact | None) -> T:
    """A clean copy of a text, a trace or a row. Ids and the format's own words stay.

    A secret goes from all of it, since an answer may repeat one without calling it a password.
    """
    secrets = set[str]()

    @cache
    def noting_secrets(text: str) -> str:
        text = redact(text) if redact else text
        secrets.update(secrets_in(text))
        return text

    value = _walk(value, noting_secrets)
    return cast(T, _walk(value, partial(_without, secrets)) if secrets else value)


def _without(secrets: Collection[str], text: str) -> str:
    for secret in sorted((x for x in secrets if x in text), key=len, reverse=True):
        text = text.replace(secret, SECRET)
    return text


def _walk(value: Any, redact: Redact) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_walk(x, redact) for x in value)
    if isinstance(value, Stored | ToolCall):
        return replace(value, **_walk(vars(value), redact))
    if not isinstance(value, Mapping):
        return value
    clean = {name: x if name in _NOT_TEXT else _walk(x, redact) for name, x in value.items()}
    for name in (x for x in ("mistakes", "arguments", "args") if isinstance(value.get(x), Mapping)):
        clean[name] = _data(value[name], redact)
    if "action" in value and "arguments" in value:
        clean["action"] = ToolCall(value["tool"], clean["arguments"]).action
    return clean


def _data(value: Any, redact: Redact) -> Any:
    """Redact free-form data, in which keys and numbers may be private too."""
    if isinstance(value, Mapping):
        return {redact(name): _data(item, redact) for name, item in value.items()}
    if isinstance(value, list):
        return [_data(item, redact) for item in value]
    return value if (clean := redact(str(value))) == str(value) else clean
