"""OpenAI's chat messages, and Anthropic's, which hold calls and their results as blocks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.output_parsers.openai_tools import make_invalid_tool_call, parse_tool_call

from langgraph_reflexion.core.conversation.answers import ENDING_FIELDS
from langgraph_reflexion.core.conversation.messages import TEXT_BLOCKS
from langgraph_reflexion.core.text import as_json

Turn = Mapping[str, Any]

ROLES = {
    **{role: role for role in ("user", "assistant", "system", "developer", "tool")},
    **{"human": "user", "ai": "assistant", "function": "tool"},
}
_CALLS, _RESULTS = ("tool_use", "tool_call"), ("tool_result",)
_CONTENT_BLOCKS = (
    *(*TEXT_BLOCKS, "image", "image_url", "input_image", "audio", "input_audio", "video"),
    *("file", "input_file", "document"),
)
_PAYLOADS = ("text", "source", "data", "base64", "url", "image_url", "file_data", "file_id")
_SAYS = ("content", "tool_calls", "function_call", "refusal")
_LABELS = {"role", "type", "id", "name", "tool_call_id", "status"}
_ENDING = (*ENDING_FIELDS, "stop_details", "incomplete_details")


def is_chat(item: Turn) -> bool:
    return isinstance(item.get("role"), str) or item.get("object") == "chat.completion"


def read_chat(item: Turn) -> Iterator[Turn]:
    """A whole completion gives its first choice. The others are alternatives."""
    if "role" not in item:
        choice = item["choices"][0]
        item = {**choice["message"], "finish_reason": choice.get("finish_reason")}
    yield item


def framed_chat(item: Turn, before: str, after: str) -> Turn:
    return {**item, "content": framed_content(item["content"], before, after)}


def framed_content(content: Any, before: str, after: str, kind: str = "text") -> Any:
    """The content with text around it. New blocks have the type `kind`, or that of Responses."""
    content = [content] if _is_block(content) else content
    if not isinstance(content, list):
        return "\n\n".join(filter(None, (before, _content(content), after)))
    kinds = [block.get("type") if isinstance(block, Mapping) else "text" for block in content]
    kind = "input_text" if {"input_text", "input_image", "input_file"} & set(kinds) else kind
    first, last = ([{"type": kind, "text": text}] if text else [] for text in (before, after))
    # Anthropic demands that the results of tools come first.
    start = max((place + 1 for place, x in enumerate(kinds) if x in _RESULTS), default=0)
    return [*content[:start], *first, *content[start:], *last]


def call(id: Any, name: Any, arguments: Any) -> Turn:
    return {"role": "assistant", "tool_calls": [{"id": id, "name": name, "args": arguments}]}


def result(id: Any, content: Any, *, failed: object = False) -> Turn:
    return {"role": "tool", "tool_call_id": id, "content": content, "is_error": bool(failed)}


def spoken(own: Turn, parts: Sequence[Turn]) -> Iterator[Turn]:
    """A message's parts as turns. Each part is a block of content, a `call` or a `result`.

    A result ends the turn before it, so that only the text after the last is the answer.
    """
    blocks, calls = list[Turn](), list[Turn]()

    def turn() -> Turn:
        texts = [x["text"] for x in blocks if x["type"] == "text"]
        content = "\n".join(texts) if len(texts) == len(blocks) else blocks
        return {**own, "content": content} | ({"tool_calls": calls} if calls else {})

    for part in parts:
        if "tool_calls" in part:
            calls += part["tool_calls"]
        elif "tool_call_id" in part:
            yield from [turn()] if blocks or calls else []
            yield part
            blocks, calls = [], []
        else:
            blocks.append(part)
    if blocks or calls or (not parts and own["role"] == "assistant"):
        yield turn()


def hides_tools(message: BaseMessage) -> bool:
    """Whether it has calls or results that only its blocks show."""
    kinds = _RESULTS if getattr(message, "tool_calls", None) else (*_CALLS, *_RESULTS)
    blocks = message.content if message.type != "tool" else ()
    return any(isinstance(block, dict) and block.get("type") in kinds for block in blocks)


def chat_messages(turn: Turn) -> Iterator[BaseMessage]:
    if not (role := ROLES.get(str(turn["role"]).strip().lower())):
        raise ValueError(f"its role is {turn['role']!r}. Use user, assistant, system or tool.")
    if not any(name in turn for name in _SAYS) and turn.keys() - _LABELS:
        raise ValueError(f"it has no 'content'. Its fields are {', '.join(map(repr, turn))}.")
    if _is_users_own_tool(turn, role):
        return
    fields = {x: value for x, value in turn.items() if value is not None and x not in _SAYS[:3]}
    fields |= {"role": role}
    fields.pop("type", None)
    if role == "tool":
        yield _tool_message(fields, turn.get("content"))
        return
    content = _content(turn.get("content"))
    if role == "assistant":
        yield _reply(turn, fields, content)
        return
    if results := _blocks(content, _RESULTS):
        for block in results:
            own = result(block["tool_use_id"], block.get("content"), failed=block.get("is_error"))
            yield from chat_messages(own)
        # Coding agents put their own reminders beside the results.
        content = [
            block
            for block in content
            if block not in results and not block.get("text", "").startswith("<system-reminder>")
        ]
    if content or not results:
        yield from convert_to_messages([{**fields, "content": content}])


def _is_users_own_tool(turn: Turn, role: str) -> bool:
    """Whether it is a call that the user made, or its result. The agent sees neither."""
    if role == "user":
        return bool(turn.get("tool_calls")) and not turn.get("content")
    return role == "tool" and turn.get("requestor") == "user"


def _content(given: Any) -> Any:
    given = [given] if _is_block(given) else given
    if isinstance(given, list):
        return list(map(_block, given))
    return given or "" if isinstance(given, str | None) else as_json(given)


def _is_block(content: Any) -> bool:
    """Whether it is one block that stands outside a list. Any other object is a typed answer."""
    if not isinstance(content, Mapping) or content.get("type") not in _CONTENT_BLOCKS:
        return False
    return any(name in content for name in (content["type"], *_PAYLOADS))


def _block(given: Any) -> Any:
    """A block that may hold a call or its result must be one that is read."""
    if isinstance(given, str):
        return {"type": "text", "text": given}
    kind = given.get("type", "text" if "text" in given else None)
    if kind in TEXT_BLOCKS:
        return {**given, "type": "text", "text": given["text"]}
    unread = ("tool-", "function_call_output", "tool_call_response", "tool_response")
    if not isinstance(kind, str) or kind.startswith(unread):
        raise ValueError(f"it has a block of an unknown kind: {kind or ', '.join(given)}.")
    return given


def _blocks(content: Any, kinds: tuple[str, ...]) -> list[Any]:
    return [x for x in content if x["type"] in kinds] if isinstance(content, list) else []


def _reply(turn: Turn, fields: dict[str, Any], content: Any) -> BaseMessage:
    metadata = {name: fields.pop(name) for name in _ENDING if name in fields}
    if _blocks(content, ("server_tool_use", "mcp_tool_use")):
        metadata["model_provider"] = "anthropic"  # so that LangChain translates these
    fields["response_metadata"] = metadata | fields.get("response_metadata", {})
    invalid = fields.pop("invalid_tool_calls", [])
    (reply,) = convert_to_messages([{**fields, "content": content}])
    assert isinstance(reply, AIMessage)
    # An old function call has no id, and its result names the function.
    old = [{"id": x["name"], "function": x} for x in filter(None, [turn.get("function_call")])]
    valid = []
    for raw in map(_raw_call, turn.get("tool_calls") or old or _blocks(content, _CALLS)):
        try:
            parsed: Any = parse_tool_call(raw)
        except OutputParserException:
            invalid = [*invalid, make_invalid_tool_call(raw, None)]
        else:
            is_object = isinstance(parsed["args"], dict)
            valid.append(parsed if is_object else {**parsed, "args": {"input": parsed["args"]}})
    return AIMessage(**{**dict(reply), "tool_calls": valid, "invalid_tool_calls": invalid})


def _raw_call(given: Turn) -> dict[str, Any]:
    """A call in OpenAI's form for functions. A custom tool's free text becomes its `input`."""
    if custom := given.get("custom"):
        given = {**given, "function": {"name": custom["name"], "args": {"input": custom["input"]}}}
    own = given.get("function") or given
    arguments = next((own[x] for x in ("arguments", "args", "input") if own.get(x)), "")
    text = arguments if isinstance(arguments, str) else as_json(arguments)
    function = {"name": own["name"], "arguments": text.strip()}
    return {"id": str(given.get("id") or ""), "function": function}


def _tool_message(fields: dict[str, Any], content: Any) -> BaseMessage:
    content = [content] if _is_block(content) else content
    shows = isinstance(content, list) and all(
        isinstance(x, Mapping) and x.get("type") in _CONTENT_BLOCKS for x in content
    )
    if not (isinstance(content, str | None) or (content and shows)):
        content = as_json(content)
    flags = (fields.pop("is_error", None), fields.get("error"))
    failed = True in flags or fields.get("status") == "error"
    named = (fields[x] for x in ("tool_call_id", "id", "name") if x in fields)
    fields |= {"tool_call_id": str(next(named, "")), "status": "error" if failed else "success"}
    return convert_to_messages([{**fields, "content": _content(content)}])[0]
