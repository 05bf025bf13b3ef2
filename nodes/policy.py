"""What a server's operator allows.

A server's caller can forge any state key, so caps and identity are applied in every node.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from langchain_core.messages import BaseMessage
from langgraph.runtime import get_runtime

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.nodes.settings import Settings, checked

_settings: ContextVar[Mapping[str, Any]] = ContextVar("reflexion_settings")


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Caps for a graph that strangers can call.

    Attributes:
        max_attempts: No setting and no reviewer's feedback gets a run past it.
        max_input_characters: For the conversation and `task_data` together, and for a reply.
        settings: The class that validates a run's settings.
    """

    max_attempts: int = 5
    max_input_characters: int = 20_000
    settings: type[Settings] = Settings

    def __post_init__(self) -> None:
        for name in ("max_attempts", "max_input_characters"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise InputError(f"Policy.{name} is {value!r}. Use a whole number from 1.")

    def check_size(self, what: str, value: Any, allowance: int = 1) -> None:
        size, limit = len(json.dumps(value, ensure_ascii=False)), self.max_input_characters
        if size > limit * allowance:
            raise InputError(
                f"{what} has {size} characters. This server takes {limit * allowance}."
            )

    @contextmanager
    def enforced(self, state: Mapping[str, Any]) -> Iterator[None]:
        """Refuse a state that is beyond the caps, then offer its settings to `run_settings`."""
        run, messages = state["run"], state["messages"]
        settings = checked(self.settings, run["settings"])
        if (attempts := max(settings["max_attempts"], len(state["attempts"]))) > self.max_attempts:
            raise InputError(f"max_attempts is {attempts}. This server allows {self.max_attempts}.")
        for message in messages:
            _refuse_links(message)
        said = [m.model_dump(exclude_defaults=True, exclude=_UNSENT) for m in messages]
        self.check_size("The input", [said, run["data"]])
        self.check_size("The task", run["task"])
        self.check_size("The settings", settings)
        for part in (*state["attempts"], state["progress"]):
            self.check_size("An attempt", part, allowance=5)
        token = _settings.set(settings)
        try:
            yield
        finally:
            _settings.reset(token)


_UNSENT = {"id", "response_metadata", "usage_metadata"}


def run_settings() -> Mapping[str, Any]:
    """The validated settings of the run, inside a node of a graph that has a policy."""
    return _settings.get({})


def owned(namespace: str) -> str:
    """With an authenticated caller, the namespace within that caller's own space."""
    server = get_runtime().server_info
    identity = server.user.identity if server and server.user else None
    prefix = f"user:{quote(identity, safe='')}/" if identity else ""
    return namespace if namespace.startswith(prefix) else prefix + namespace


def _refuse_links(message: BaseMessage) -> None:
    """A model server would fetch what a content block points at."""
    for block in [] if isinstance(message.content, str) else message.content:
        if isinstance(block, str) or (block.get("type") == "text" and set(block) <= _TEXT_KEYS):
            continue
        image = block.get("image_url")
        url = image.get("url") if isinstance(image, dict) else image
        inline = set(block) == {"type", "image_url"} and str(url).startswith("data:image/")
        if not inline and set(block) != {"type", "base64", "mime_type"}:
            raise InputError("This server takes text and inline data, not links to files or URLs.")


_TEXT_KEYS = {"type", "text", "id", "index", "annotations", "extras"}
