"""Who is calling a served graph, the caps that they are held to, and the content it accepts.

A server's caller can forge any state key, so the caps are checked in every node.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from langgraph.runtime import Runtime, get_runtime

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import private_namespace
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.nodes.settings import Settings, settings_in, validated

Tenant = Callable[[Any], str]

_settings: ContextVar[Mapping[str, Any]] = ContextVar("reflexion_settings")
_UNSENT = {"id", "response_metadata", "usage_metadata"}  # fields of a message that no model gets

_TEXTS = {
    *("text", "input_text", "output_text", "refusal", "reasoning", "thinking", "redacted_thinking"),
    *("tool_call", "tool_use", "function_call", "tool_result"),
}
_IMAGES = {"image", "image_url", "input_image", "media"}
_FILES = {"file", "input_file", "document", "text-plain", "audio", "input_audio", "video"}
_NEVER_FETCHED = {"input", "args", "annotations", "citations"}
_POINTER = re.compile(r"url|uri|path|location|file_?id", re.IGNORECASE)
_PAYLOAD = {"data", "base64", "file_data"}
_INLINE = re.compile(r"(?:data:[\w.+/=;-]+;base64,)?([A-Za-z0-9+/\r\n]*+={0,2})\s*")
_LINK = "This server takes text and inline data, not links to files or URLs."


@dataclass(frozen=True)
class Caller:
    """Who is calling. `trust` is set where strangers or a tenant's users share the namespace.

    A server's caller chooses the context and can forge any state key, so derive this at each use.
    """

    namespace: str
    user: str | None
    trust: Literal["anonymous", "shared"] | None = None

    def signing(self, trace: Trace) -> Trace:
        """A copy of the trace, attributed to this caller."""
        trace = {**trace, "user": self.user}
        return {**trace, "trust": self.trust} if self.trust else trace


def caller(
    namespace: str,
    user: str | None = None,
    tenant: Tenant | None = None,
    runtime: Runtime[Any] | None = None,
) -> Caller:
    """The requested namespace and user, overridden by a server's authentication if it has any."""
    if not (server := (runtime or get_runtime()).server_info):
        return Caller(namespace, user)
    if not (server.user and (identity := server.user.identity)):
        return Caller(namespace, user, "anonymous")
    if tenant:
        return Caller(tenant(server.user), identity, "shared")
    return Caller(private_namespace(identity, namespace), identity)


def caller_of(runtime: Runtime[Any], namespace: str, tenant: Tenant | None) -> Caller:
    """The caller for the `namespace` and `user` in the context's `reflexion` settings."""
    asked = settings_in(runtime.context, "reflexion")
    given: dict[str, Any] = {name: asked[name] for name in ("namespace", "user") if name in asked}
    settings = validated(Settings, {"namespace": namespace, **given})
    return caller(settings["namespace"], settings["user"], tenant, runtime)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Caps for a graph that strangers can call.

    Attributes:
        max_attempts: No setting and no reviewer's feedback gets a run past it.
        max_input_characters: For the conversation and `task_data` together, and for a reply.
        max_image_bytes: For all of the conversation's inline images, which count as no characters.
        settings: The class that validates a run's settings.
    """

    max_attempts: int = 5
    max_input_characters: int = 20_000
    max_image_bytes: int = 5_000_000
    settings: type[Settings] = Settings

    def __post_init__(self) -> None:
        for name in ("max_attempts", "max_input_characters", "max_image_bytes"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise InputError(f"Policy.{name} is {value!r}. Use a whole number from 1.")

    def check_size(self, what: str, value: Any, allowance: int = 1, *, free: int = 0) -> None:
        """Refuse JSON longer than `allowance` times the cap, not counting `free` characters."""
        size, limit = len(json.dumps(value, ensure_ascii=False)) - free, self.max_input_characters
        if size > limit * allowance:
            raise InputError(
                f"{what} has {size} characters. This server takes {limit * allowance}."
            )

    @contextmanager
    def enforced(self, state: Mapping[str, Any]) -> Iterator[None]:
        """Refuse a state that exceeds the caps. Inside, `run_settings` gives its settings."""
        run, messages = state["run"], state["messages"]
        settings = validated(self.settings, run["settings"])
        if (attempts := max(settings["max_attempts"], len(state["attempts"]))) > self.max_attempts:
            raise InputError(f"max_attempts is {attempts}. This server allows {self.max_attempts}.")
        images = sum(_image_characters(message.content) for message in messages)
        if (size := images * 3 // 4) > self.max_image_bytes:
            raise InputError(
                f"The images have {size} bytes. This server takes {self.max_image_bytes}."
            )
        said = [m.model_dump(exclude_defaults=True, exclude=_UNSENT) for m in messages]
        self.check_size("The input", [said, run["data"]], free=images)
        self.check_size("The task", run["task"])
        self.check_size("The settings", settings)
        for part in (*state["attempts"], state["progress"]):
            self.check_size("An attempt", part, allowance=5)
        for addition in (state.get("reflexion_added") or {}).values():
            self.check_size("A turn's advice", addition, allowance=5)
        token = _settings.set(settings)
        try:
            yield
        finally:
            _settings.reset(token)


def run_settings() -> Mapping[str, Any]:
    """The validated settings of the run, inside a node of a graph that has a policy."""
    return _settings.get({})


def _image_characters(content: str | list[Any]) -> int:
    """The length of the content's inline images. Raises for a link or an unknown kind of block.

    A model's client or server would fetch what a block points at, with the operator's rights.
    """
    total = 0
    for block in [] if isinstance(content, str) else content:
        if not isinstance(block, dict):
            continue
        kind = str(block.get("type"))
        if kind not in _TEXTS | _IMAGES | _FILES:
            raise InputError(f"A content block has the type {clip(kind, 40)!r}. {_LINK}")
        if kind == "tool_result" and isinstance(block.get("content"), list):
            total += _image_characters(block["content"])
            block = {**block, "content": None}
        payloads = list(_payloads(block))
        if kind in _IMAGES and str(block.get("mime_type", "image/")).startswith("image/"):
            # Ollama's client opens a file if the data is its path. A JPEG starts with /9j/.
            if not payloads or any(re.match("/(?!9j/)", data) for data in payloads):
                raise InputError(_LINK)
            total += sum(map(len, payloads))
    return total


def _payloads(value: Any) -> Iterator[str]:
    """A block's base64 data, at any depth since providers' layouts differ. Raises for a link."""
    if isinstance(value, list):
        for item in value:
            yield from _payloads(item)
    if not isinstance(value, dict):
        return
    if value.get("source_type") not in (None, "base64", "text"):
        raise InputError(_LINK)
    for key, item in value.items():
        if not item or key in _NEVER_FETCHED or (key == "data" and value.get("type") == "text"):
            continue
        points = _POINTER.search(key)
        if isinstance(item, dict) or not (points or key in _PAYLOAD):
            yield from _payloads(item)
        elif (inline := _INLINE.fullmatch(str(item))) and (inline.start(1) or not points):
            yield inline[1]
        else:
            raise InputError(_LINK)
