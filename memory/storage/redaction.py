"""Pass a caller's `redact` over all text, before it is stored or embedded."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

from langgraph_reflexion.core.conversation.calls import ToolCall
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory.lesson import Stored

T = TypeVar("T")
Redact = Callable[[str], str]

_IDS = {"id", "run_id", "task_id", "request_id", "content_id", "from_run", "withheld", "holdout"}
_NOT_TEXT = _IDS | {
    *("user", "namespace", "created_at", "check", "name", "role", "kind", "status", "author"),
    *("strategy", "trust", "details", "earlier_draws"),
    *("repeated_at", "point", "overrides", "expires", "stale"),
    *("tool", "digest"),
}


def checked(redact: Redact | None) -> Redact | None:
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
    """A redacted copy of a text, a trace or a row. Ids and the format's own words stay."""
    return cast(T, _walk(value, redact)) if redact else value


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
