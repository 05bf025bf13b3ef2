"""A task that is a conversation, as OpenAI's evals and LangSmith write it."""

from typing import Any

from langchain_core.messages import convert_to_messages, convert_to_openai_messages

from langgraph_reflexion.cli.tasks.entry import Entry
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import headline

# OpenAI's evals write few-shot turns as system messages with these names.
_EXAMPLES = {"example_user": "user", "example_assistant": "assistant"}


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def read_chat(entry: Entry, given: list[dict[str, Any]]) -> None:
    """The last request is the task. Replies after it are the reference, and leave the prompt."""
    turns = turns_of(given, entry.where)
    asked = [n for n, turn in enumerate(turns) if turn["role"] == "user"]
    if turns[-1]["role"] == "system" and (not asked or turns[-2]["role"] == "assistant"):
        turns[-1], asked = {**turns[-1], "role": "user"}, [len(turns) - 1]
    if not asked or not (text := text_of(turns[asked[-1]]).strip()):
        raise InputError(f"{entry.where} has a conversation in which the user asks nothing.")
    *earlier, request = turns[: asked[-1] + 1]
    later = turns[asked[-1] + 1 :]
    earlier += [turn for turn in later if turn["role"] == "system"]
    if replies := [turn for turn in later if turn["role"] == "assistant"]:
        entry.fields[f"{entry.roles['task'][0]}.reply"] = text_of(replies[-1])
    entry.text = text
    entry.chat = [*earlier, request] if earlier or isinstance(request["content"], list) else ()


def turns_of(given: list[dict[str, Any]], where: str) -> list[dict[str, Any]]:
    try:
        messages = convert_to_messages([_plain(message) for message in given])
        turns: list[dict[str, Any]] = convert_to_openai_messages(messages)
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
        cause = headline(str(error), 160)
        raise InputError(f"{where} has a message that cannot be read: {cause}") from None
    return [{**x, "role": "system"} if x["role"] == "developer" else x for x in turns]


def text_of(turn: dict[str, Any]) -> str:
    content = turn["content"] or ""
    return content if isinstance(content, str) else "\n".join(x.get("text", "") for x in content)


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    typed = item.get("type") in ("human", "ai", "system", "tool")
    return ("role" in item and ("content" in item or "tool_calls" in item)) or typed


def _plain(message: dict[str, Any]) -> dict[str, Any]:
    if isinstance(message.get("data"), dict):
        return {**message["data"], "type": message["type"]}
    if role := _EXAMPLES.get(str(message.get("name"))):
        return {"role": role, "content": message["content"]}
    return {"content": "", **message}
