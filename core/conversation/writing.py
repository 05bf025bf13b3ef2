"""Put advice into a caller's messages, and leave the rest of them as they were sent.

Providers demand fields that LangChain's messages do not keep, such as a signature on a call. So
nothing is written back from what was read.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, convert_to_openai_messages
from pydantic import BaseModel

from langgraph_reflexion.core.conversation.layouts import CHAT, RESPONSES
from langgraph_reflexion.core.conversation.reading import as_messages, layout_of
from langgraph_reflexion.core.conversation.requests import last_request

_OPENAI_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_OPENAI_BLOCKS = ("text", "image_url", "file", "refusal", "input_", "output_")


class Item(NamedTuple):
    """A message as it is sent on, and what was read from it."""

    fields: dict[str, Any]
    messages: Sequence[BaseMessage]


def as_sent(given: Sequence[Mapping[str, Any]]) -> list[Item]:
    return [Item(dict(fields), as_messages([fields])) for fields in given]


def as_openais(given: Sequence[Any]) -> list[Item]:
    """The messages as OpenAI's dicts. Only one in another layout is converted."""
    items = []
    for one in given:
        messages = as_messages([one])
        from_an_sdk = isinstance(one, BaseModel) and not isinstance(one, BaseMessage)
        fields = one.model_dump(mode="json", exclude_none=True) if from_an_sdk else one
        if isinstance(fields, Mapping) and _is_openais(fields):
            items.append(Item(dict(fields), messages))
        else:
            items += [Item(_converted(message), [message]) for message in messages]
    return items


def takes_turns(items: Sequence[Item]) -> bool:
    """Whether the layout can be given more turns as a plain `role` and `content`."""
    return layout_of(items[_request_in(items)].fields) in (CHAT, RESPONSES)


def with_advice(
    items: Sequence[Item], opening: Sequence[str], before: str, after: str
) -> list[dict[str, Any]]:
    """The items with text around the user's last request, and with turns that open the chat."""
    written, place = [item.fields for item in items], _request_in(items)
    if before or after:
        written[place] = dict(layout_of(written[place]).framed(written[place], before, after))
    start = next(n for n, x in enumerate(items) if any(m.type != "system" for m in x.messages))
    roles = ("user", "assistant")
    written[start:start] = [{"role": roles[n % 2], "content": x} for n, x in enumerate(opening)]
    return written


def _request_in(items: Sequence[Item]) -> int:
    places = [place for place, item in enumerate(items) for _ in item.messages]
    return places[last_request([message for item in items for message in item.messages])]


def _is_openais(fields: Mapping[str, Any]) -> bool:
    """Whether it is a chat message or an item of the Responses API. A whole reply is neither."""
    layout, content = layout_of(fields), fields.get("content") or ""
    if layout not in (CHAT, RESPONSES) or "object" in fields or "stop_reason" in fields:
        return False
    if "role" not in fields:
        return True
    blocks = [] if isinstance(content, str) else content
    kinds = (block.get("type") if isinstance(block, Mapping) else None for block in blocks)
    calls = all("function" in x or "custom" in x for x in fields.get("tool_calls") or ())
    known = isinstance(blocks, list) and all(str(x).startswith(_OPENAI_BLOCKS) for x in kinds)
    return fields["role"] in _OPENAI_ROLES and known and calls


def _converted(message: BaseMessage) -> dict[str, Any]:
    """A message as OpenAI's dict, with the broken calls that LangChain would drop."""
    fields: dict[str, Any] = convert_to_openai_messages(message)
    for call in getattr(message, "invalid_tool_calls", ()):
        function = {"name": call["name"], "arguments": call["args"] or ""}
        broken = {"type": "function", "id": call["id"], "function": function}
        fields.setdefault("tool_calls", []).append(broken)
    return fields
