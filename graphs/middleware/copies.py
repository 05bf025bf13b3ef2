"""Keep a value that the model has copied from a recalled procedure away from the tools."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage, ToolCall, ToolMessage

from langgraph_reflexion.core.conversation import as_json, full_text
from langgraph_reflexion.core.conversation.messages import NOT_CALLED
from langgraph_reflexion.memory.recall.procedures import is_shown, stand_ins


def shown_values(advised: ModelRequest[Any], own: ModelRequest[Any]) -> list[str]:
    """The stand-ins in the procedures' calls, but for any that the agent's own prompt has too."""
    calls = (x for message in advised.messages for x in getattr(message, "tool_calls", ()))
    shown = stand_ins(as_json(call["args"]) for call in calls if is_shown(call))
    orders = [full_text(own.system_message)] if shown and own.system_message else []
    return sorted(shown - stand_ins(orders))


def refusal(
    call: ToolCall, shown: Collection[str], chat: Sequence[BaseMessage]
) -> ToolMessage | None:
    """The error for a copied stand-in. It omits the value, which would then seem real."""
    for name, value in call["args"].items():
        copied = stand_ins([as_json(value)]).intersection(shown)
        if copied and copied - _given(chat):
            said = f"{NOT_CALLED} Find the real value of {name}."
            return ToolMessage(said, tool_call_id=call["id"], name=call["name"], status="error")
    return None


def _given(chat: Sequence[BaseMessage]) -> set[str]:
    """The stand-ins that the user or a tool has really said, in any case."""
    texts = [full_text(message) for message in chat if message.type != "ai"]
    return stand_ins([*texts, *map(str.title, texts)])
