"""The layouts that conversations come in. Each is turned into OpenAI's chat messages."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from langgraph_reflexion.core.conversation.chat import (
    ROLES,
    Turn,
    call,
    framed_chat,
    framed_content,
    is_chat,
    read_chat,
    result,
)
from langgraph_reflexion.core.conversation.gemini import frame_gemini, is_gemini, read_gemini
from langgraph_reflexion.core.conversation.vercel import (
    frame_vercel,
    is_vercel_model,
    is_vercel_ui,
    read_vercel,
)

_PYDANTIC_UNREAD = ("thinking", "file", "compaction", "instruction")

_SHAREGPT_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "function"), "tool"),
}
_SHAREGPT_CALL, _SHAREGPT_RESULT = (
    re.compile(rf"<{tag}>((?:(?!<{tag}>).)*?)</{tag}>", re.DOTALL)
    for tag in ("tool_call", "tool_response")
)

_OTEL_CALLS = ("tool_call", "server_tool_call")
_OTEL_RESULTS = ("tool_call_response", "server_tool_call_response")
_OTEL_UNREAD = ("reasoning", "thinking", "blob", "file", "uri", "binary", "image-url", "compaction")

# OpenAI runs these itself, and one item holds both the call and its result.
_HOSTED = ("mcp_call", "web_search_call", "file_search_call", "code_interpreter_call")
# For each call that the caller runs, the field with its arguments.
_ARGUMENTS = {
    **dict.fromkeys(("shell_call", "local_shell_call", "computer_call"), "action"),
    **{"function_call": "arguments", "custom_tool_call": "input", "apply_patch_call": "operation"},
}
_OUTPUTS = tuple(f"{kind}_output" for kind in _ARGUMENTS)
_SILENT = (
    *("reasoning", "compaction", "item_reference", "image_generation_call", "mcp_list_tools"),
    *("mcp_approval_request", "mcp_approval_response", "tool_search_call", "tool_search_output"),
)


def _is_langchain(item: Turn) -> bool:
    """LangChain's messages, as `model_dump`, `messages_to_dict` and `dumpd` save them."""
    return _kind(item) in (*ROLES, "chat") and (
        "role" not in item or item.get("type") in ("chat", "ChatMessageChunk")
    )


def _read_langchain(item: Turn) -> Iterator[Turn]:
    fields = {"role": _kind(item), **(item.get("kwargs") or item.get("data") or item)}
    chunks = fields.pop("tool_call_chunks", None)
    if chunks and not fields.get("tool_calls") and not fields.get("invalid_tool_calls"):
        fields["tool_calls"] = chunks
    yield fields


def _frame_langchain(item: Turn, before: str, after: str) -> Turn:
    for name in (name for name in ("kwargs", "data") if item.get(name)):
        return {**item, name: framed_chat(item[name], before, after)}
    return framed_chat(item, before, after)


def _kind(item: Turn) -> str:
    """A LangChain message's type, such as `ai` for an `AIMessageChunk`."""
    name = item.get("type")
    if name == "constructor" and isinstance(path := item.get("id"), list) and path:
        name = path[-1] if "Message" in str(path[-1]) else None
    return str(name).partition("Message")[0].lower()


def _is_pydantic_ai(item: Turn) -> bool:
    """pydantic-ai's requests and responses, as objects or as `all_messages_json()` gives them."""
    return item.get("kind") in ("request", "response") and "parts" in item


def _read_pydantic_ai(item: Turn) -> Iterator[Turn]:
    texts, calls = [], []
    for part in item["parts"]:
        kind, id, content = part["part_kind"], part.get("tool_call_id"), part.get("content")
        if kind == "text":
            texts.append(content)
        elif kind == "tool-call":
            calls += call(id, part["tool_name"], part.get("args"))["tool_calls"]
        elif kind == "builtin-tool-call":
            yield call(id, part["tool_name"], part.get("args"))
        elif kind in ("tool-return", "builtin-tool-return"):
            yield result(id, content, failed=part.get("outcome", "success") != "success")
        elif kind == "retry-prompt" and part.get("tool_name"):
            yield result(id, content, failed=True)
        elif kind == "retry-prompt":  # a validator's complaint, and no word of the user's
            yield {"role": "user", "content": str(content), "lc_source": kind}
        elif kind in ("user-prompt", "system-prompt"):
            said = {"role": kind.partition("-")[0], "content": _text(content)}
            yield {**said, "timestamp": part.get("timestamp")}
        elif kind not in _PYDANTIC_UNREAD:
            raise ValueError(f"it has a part of an unknown kind: {kind}.")
    if item["kind"] == "response":
        reply = {"role": "assistant", "content": "".join(texts), "tool_calls": calls}
        yield {**reply, "finish_reason": item.get("finish_reason")}


def _frame_pydantic_ai(item: Turn, before: str, after: str) -> Turn:
    parts = list(item["parts"])
    place = max(n for n, part in enumerate(parts) if part["part_kind"] == "user-prompt")
    said = parts[place]["content"]
    texts = [x for x in (before, *said, after) if x] if isinstance(said, list) else None
    parts[place] = {**parts[place], "content": texts or framed_content(said, before, after)}
    return {**item, "parts": parts}


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("content") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))


def _is_sharegpt(item: Turn) -> bool:
    """ShareGPT's turns, with tool calls as LLaMA-Factory and Hermes write them."""
    return isinstance(item.get("from"), str) and "value" in item


def _read_sharegpt(item: Turn) -> Iterator[Turn]:
    """Calls have no ids here, so results follow in their order."""
    speaker, text = item["from"].strip().lower(), item["value"]
    own = {name: value for name, value in item.items() if name not in ("from", "value")}
    turn = {**own, "role": _SHAREGPT_ROLES.get(speaker, speaker), "content": text}
    if speaker == "function_call":
        yield {**turn, "content": "", "tool_calls": _calls(text)}
    elif turn["role"] == "assistant" and (written := _SHAREGPT_CALL.findall(str(text))):
        calls = [call for one in written for call in _calls(one)]
        yield {**turn, "content": _SHAREGPT_CALL.sub("", text).strip(), "tool_calls": calls}
    elif turn["role"] == "tool":
        for said in _SHAREGPT_RESULT.findall(str(text)) or [text]:
            yield result("", _unwrapped(said))
    else:
        yield turn


def _frame_sharegpt(item: Turn, before: str, after: str) -> Turn:
    return {**item, "value": framed_content(item["value"], before, after)}


def _calls(written: Any) -> list[Turn]:
    found = _parsed(written)
    calls = found if isinstance(found, list) else [found]
    return [
        {"name": x["name"], "arguments": x.get("arguments")}
        if isinstance(x, dict)
        else {"name": "unknown", "arguments": x}
        for x in calls
    ]


def _unwrapped(said: Any) -> Any:
    found = _parsed(said)
    if isinstance(found, dict) and found.keys() - {"tool_call_id"} == {"name", "content"}:
        return found["content"]
    return said.strip() if isinstance(said, str) else said


def _parsed(text: Any) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(text)
    return text


def _is_opentelemetry(item: Turn) -> bool:
    """OpenTelemetry's GenAI messages: a role, and its `parts`."""
    return "role" in item and isinstance(item.get("parts"), list) and not item.get("content")


def _read_opentelemetry(item: Turn) -> Iterator[Turn]:
    texts, calls, results = [], [], []
    for part in item["parts"]:
        kind, id = part.get("type"), part.get("id")
        if kind == "text":
            texts.append(part["content"] if "content" in part else part["text"])
        elif kind in _OTEL_CALLS:
            calls += call(id, part["name"], part.get("arguments", part.get(kind)))["tool_calls"]
        elif kind in _OTEL_RESULTS:
            said = (part[name] for name in ("response", "result", kind) if name in part)
            results.append(result(id, next(said, None)))
        elif kind not in _OTEL_UNREAD:
            raise ValueError(f"it has a part of an unknown kind: {kind or ', '.join(part)}.")
    own = {name: value for name, value in item.items() if name != "parts"}
    if calls and results:  # the provider ran them, and then the model went on
        yield {"role": "assistant", "tool_calls": calls}
        calls = []
    yield from results
    if texts or calls or not results:
        yield {**own, "content": "\n".join(texts)} | ({"tool_calls": calls} if calls else {})


def _frame_opentelemetry(item: Turn, before: str, after: str) -> Turn:
    first, last = ([{"type": "text", "content": text}] if text else [] for text in (before, after))
    return {**item, "parts": [*first, *item["parts"], *last]}


def _is_responses(item: Turn) -> bool:
    """The items of OpenAI's Responses API, which its Agents SDK uses too."""
    kinds = ("message", *_HOSTED, *_ARGUMENTS, *_OUTPUTS, *_SILENT)
    return item.get("object") == "response" or item.get("type") in kinds


def _read_responses(item: Turn) -> Iterator[Turn]:
    kind = item.get("type")
    if item.get("object") == "response":
        ending = {"incomplete_details": item.get("incomplete_details")}
        yield from (turn for part in item["output"] for turn in _read_responses({**part, **ending}))
    elif kind == "message":
        cut_off = item.get("status") == "incomplete"
        yield {**item, "finish_reason": "incomplete"} if cut_off else item
    elif kind in _HOSTED:
        provider = {"model_provider": "openai"}  # so that LangChain translates it
        yield {"role": "assistant", "content": [{"id": "", **item}], "response_metadata": provider}
    elif kind in _ARGUMENTS:
        arguments = item.get(_ARGUMENTS[kind])
        arguments = {"input": arguments} if kind == "custom_tool_call" else arguments
        yield call(item.get("call_id"), item.get("name") or kind.removesuffix("_call"), arguments)
    elif kind in _OUTPUTS:
        id = item.get("call_id") or item.get("id")
        yield result(id, item.get("output"), failed=item.get("status") == "failed")
    elif kind not in _SILENT:
        raise ValueError(f"it has an item of an unknown kind: {kind}.")


def _frame_responses(item: Turn, before: str, after: str) -> Turn:
    return {**item, "content": framed_content(item["content"], before, after, "input_text")}


class Layout(NamedTuple):
    """One way to write a conversation's items.

    Attributes:
        fits: Whether an item is written in this way.
        turns: The item as OpenAI's chat messages.
        framed: A copy of a user's item, with text before and after their words.
    """

    fits: Callable[[Turn], bool]
    turns: Callable[[Turn], Iterator[Turn]]
    framed: Callable[[Turn, str, str], Turn]


CHAT = Layout(is_chat, read_chat, framed_chat)
RESPONSES = Layout(_is_responses, _read_responses, _frame_responses)
LAYOUTS = (
    Layout(_is_langchain, _read_langchain, _frame_langchain),
    Layout(_is_pydantic_ai, _read_pydantic_ai, _frame_pydantic_ai),
    Layout(_is_sharegpt, _read_sharegpt, _frame_sharegpt),
    Layout(is_gemini, read_gemini, frame_gemini),
    Layout(is_vercel_model, read_vercel, frame_vercel),
    Layout(is_vercel_ui, read_vercel, frame_vercel),
    Layout(_is_opentelemetry, _read_opentelemetry, _frame_opentelemetry),
    RESPONSES,
    CHAT,
)
