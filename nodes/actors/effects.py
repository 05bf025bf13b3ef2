"""Side effects: which of an actor's tools may run again, and which ones an attempt has run."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config

from langgraph_reflexion.core.conversation import full_text, trajectory
from langgraph_reflexion.core.conversation.answers import accepts_typed_answer
from langgraph_reflexion.core.errors import InputError, ModelError, describe
from langgraph_reflexion.core.prompting import paragraphs
from langgraph_reflexion.core.result import Move
from langgraph_reflexion.memory.recall.procedures import copied
from langgraph_reflexion.nodes.settings import Limits

Refusal = Callable[[Sequence[str]], InputError]

_current: ContextVar["ToolWatch | None"] = ContextVar("reflexion_tools", default=None)
# Unlike a callback in the config, this also reaches an agent that is given callbacks of its own.
register_configure_hook(_current, inheritable=True)


@dataclass(frozen=True)
class Tools:
    """What is known of an actor's tools before it runs.

    Attributes:
        metadata: The metadata of each tool in its graph, by name.
        remote: Whether they run in another process, where they cannot be listed or stopped.
    """

    limits: Limits
    metadata: Mapping[str, Mapping[str, Any]]
    remote: bool = False

    def is_repeatable(self, name: str, metadata: Mapping[str, Any] | None = None) -> bool:
        declared = self.limits.repeatable_tools
        marked = is_read_only(metadata or self.metadata.get(name, {}))
        allowed = declared == "all" or name in declared or marked
        return allowed and name not in self.limits.irreversible_tools

    @property
    def with_side_effects(self) -> list[str]:
        """The tools that are known not to be repeatable."""
        names = dict.fromkeys([*self.metadata, *self.limits.irreversible_tools])
        unlisted = self.remote and self.limits.repeatable_tools != "all"
        found = [name for name in names if not self.is_repeatable(name)]
        return found or ["the remote graph's tools"] * unlisted


def in_candidates(tools: Sequence[str]) -> InputError:
    """The error for tools with side effects in a loop with several candidates."""
    return _would_repeat("Each candidate", tools, "leave out candidates")


def in_arms(tools: Sequence[str]) -> InputError:
    """The error for tools with side effects in a comparison of several arms."""
    remedy = "use test doubles, and pass allow_irreversible=True or --allow-irreversible"
    return _would_repeat("Each arm", tools, remedy)


def _would_repeat(who: str, tools: Sequence[str], remedy: str) -> InputError:
    return InputError(
        f"{who} could call {', '.join(tools)}, and repeat a side effect. Name the tools that are "
        f'safe to repeat, or "all", in Limits(repeatable_tools=) or --repeatable. Or {remedy}.'
    )


class RepeatedError(Exception):
    """A retry called a tool that has had its effect."""


class ToolWatch(BaseCallbackHandler):
    """Records one attempt's tool calls, also those that the actor's messages do not show.

    Args:
        refusal: If given, a tool that is not repeatable is stopped with this error.
        stand_ins: Made-up values in the prompt's examples. A call that copies one is stopped.

    Attributes:
        spent: The tools that an earlier attempt ran, and that are stopped with `RepeatedError`.
    """

    raise_error = run_inline = ignore_chain = True

    def __init__(
        self, tools: Tools, refusal: Refusal | None, stand_ins: Collection[str] = ()
    ) -> None:
        self._tools, self._refusal, self._stand_ins = tools, refusal, stand_ins
        self.spent: Collection[str] = ()
        self._inherited = get_config().get("metadata", {})
        self._calls: dict[object, Move] = {}
        self._repeatable: dict[str, bool] = {}
        self._system_prompts: dict[UUID, str] = {}
        self._replies: list[tuple[str, str]] = []  # each one's text and system prompt

    @contextmanager
    def listening(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def side_effects(self, moves: Sequence[Move]) -> list[str]:
        """The tools that were called and must not run again. A failed call may have had its effect.

        With a `refusal` it raises instead, since the actor may have caught the error at the call.
        """
        answering = {x.get("tool") for x in moves if accepts_typed_answer(x["observation"])}
        found = dict(self._repeatable)
        for move in (*moves, *self._calls.values()):
            name, known = move.get("tool"), self._tools.metadata
            made_up = known and name not in known and move.get("status") == "error"
            if name and name not in answering and not made_up:
                found.setdefault(name, self._tools.is_repeatable(name))
        names = [name for name, repeatable in found.items() if not repeatable]
        if names and self._refusal:
            raise self._refusal(names)
        return names

    @property
    def calls(self) -> list[Move]:
        return list(self._calls.values())

    def unlisted_calls(self, moves: Sequence[Move]) -> list[Move]:
        """The recorded calls of those tools that do not appear in `moves`."""
        shown = {move.get("tool") for move in moves}
        return [move for move in self._calls.values() if move["tool"] not in shown]

    def system_prompt(self, answer: str) -> str:
        """The system prompt of the model call that gave this answer, or else of the last call."""
        replies = [x for x in self._replies if x[0] == answer] or self._replies
        return replies[-1][1] if replies else ""

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        # A run's metadata is merged into the tool's, and a server's caller can set it.
        own = {k: x for k, x in (details.get("metadata") or {}).items() if k not in self._inherited}
        name = serialized["name"]
        if name in self.spent:
            raise RepeatedError(f"{name} has already run, and must not run again.")
        if made_up := copied(input_str, self._stand_ins):
            results = (move["observation"] for move in self._calls.values())
            if made_up - copied("\n".join([*results, *self._system_prompts.values()]), made_up):
                raise ModelError(
                    f"The call of {name} was stopped, as a value came from an example."
                )
        repeatable = self._tools.is_repeatable(name, own)
        self._repeatable[name] = repeatable and self._repeatable.get(name, True)
        if self._refusal and not repeatable:
            raise self._refusal([name])
        self._calls[run_id] = {
            "thought": "",
            "action": f"{name}({input_str})",
            "observation": "",
            "tool": name,
        }

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        said = full_text(output) if isinstance(output, ToolMessage) else str(output)
        self._calls[run_id]["observation"] = said

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._calls[run_id]["observation"] = f"Error: {describe(error)}"

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **_: Any
    ) -> None:
        said = (full_text(x) for x in messages[0] if isinstance(x, SystemMessage))
        self._system_prompts[run_id] = paragraphs(*said)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        """Record the reply, with any tools that the provider ran: it holds their results too."""
        for reply in (x for own in response.generations for x in own):
            if isinstance(reply, ChatGeneration):
                self._replies.append((reply.text, self._system_prompts.get(run_id, "")))
                for place, move in enumerate(trajectory([reply.message])):
                    if move.get("status") != "unanswered":
                        self._calls[run_id, place] = move


def is_read_only(metadata: Mapping[str, Any]) -> bool:
    """Whether a tool has MCP's read-only hint, which adapters spell and nest differently."""
    if metadata.get("readOnlyHint") is True or metadata.get("read_only_hint") is True:
        return True
    inner = (metadata.get(name) for name in ("mcp", "tool", "annotations"))
    return any(is_read_only(part) for part in inner if isinstance(part, Mapping))
